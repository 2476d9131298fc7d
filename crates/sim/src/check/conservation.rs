//! Money is neither made nor lost: each balance is what the posted transfers add up to, each counted once.

use std::collections::BTreeMap;

use borsh::BorshDeserialize;
use quorate_app::ledger::{self, Account, Op, Transfer};
use quorate_replica::execution::StateReader;
use quorate_types::crypto::PublicKey;
use quorate_types::message::{Batch, OpResult, Outcome, Request, RequestId};
use quorate_types::{Height, ReplicaId, codec};

use super::Finding;

#[derive(Default)]
pub struct Conservation {
    seen_through: Height,
    /// Each sender's first transfer with each id, and when it was posted.
    transfers: BTreeMap<(PublicKey, String), (Transfer, Option<Height>)>,
}

impl Conservation {
    /// Whichever honest replica runs a block first.
    pub fn executed(&mut self, height: Height, batch: &Batch, outcomes: &[(RequestId, Outcome)]) {
        if height != self.seen_through + 1 {
            return;
        }
        self.seen_through = height;
        batch.requests().iter().zip(outcomes).for_each(|(request, (_, outcome))| self.ran(request, outcome));
    }

    pub fn ran(&mut self, request: &Request, outcome: &Outcome) {
        let Outcome::Ran { height, results } = outcome else { return };
        for ((app, operation), result) in request.operations().iter().zip(results) {
            match codec::decode(operation) {
                _ if app != ledger::ID || !matches!(result, OpResult::Value(_)) => {}
                Ok(Op::Transfer(transfer)) => {
                    let posted = transfer.hold.is_none().then_some(*height);
                    self.transfers.entry((*request.client(), transfer.id.clone())).or_insert((transfer, posted));
                }
                Ok(Op::Post { id }) => {
                    let known = self.transfers.entry((*request.client(), id));
                    known.and_modify(|(_, posted)| *posted = posted.or(Some(*height)));
                }
                _ => {}
            }
        }
    }

    /// It has been told of every transfer that there will be.
    pub fn close(&mut self) {
        self.seen_through = Height::MAX;
    }

    pub fn check(&self, replica: ReplicaId, height: Height, state: &dyn StateReader) -> Finding {
        let (prefix, mut accounts) = (quorate_app::state_key(ledger::ID, b"a"), BTreeMap::new());
        let scanned = state.scan(&prefix, &mut |key, mut row| {
            let name = key.strip_prefix(&prefix[..]).map(|name| String::from_utf8_lossy(name).into_owned());
            name.zip(Account::deserialize(&mut row).ok())
                .map(|(name, account)| accounts.insert(name, account))
                .is_some()
        });
        scanned.map_err(|error| error.to_string())?;
        let (mut sums, mut expected) = (BTreeMap::<_, i128>::new(), BTreeMap::<_, i128>::new());
        let posted = self.transfers.values().filter(|(_, posted)| posted.is_some_and(|posted| posted <= height));
        for leg in posted.flat_map(|(transfer, _)| &transfer.legs) {
            *expected.entry(&leg.from).or_default() -= i128::from(leg.amount);
            *expected.entry(&leg.to).or_default() += i128::from(leg.amount);
        }
        let wrong = |what: String| Err(format!("on replica {replica} at height {height}, {what}"));
        for (name, Account { asset, overdraft, balance, held, .. }) in &accounts {
            *sums.entry(asset).or_default() += i128::from(*balance);
            let due = expected.get(name).copied().unwrap_or(0);
            if *held < 0 || (!overdraft && balance < held) {
                return wrong(format!("account {name:?} is overdrawn, with {balance} of which {held} is held"));
            }
            if height <= self.seen_through && due != i128::from(*balance) {
                return wrong(format!("account {name:?} has {balance}, and its transfers come to {due}"));
            }
        }
        sums.into_iter()
            .find(|(_, sum)| *sum != 0)
            .map_or(Ok(()), |(asset, sum)| wrong(format!("{asset:?} sums to {sum}")))
    }
}
