//! Money is neither made nor lost: each balance is what the posted transfers add up to, each whole and counted once.
//!
//! It also judges each result by the ones before it: who may spend, accept and settle, and how much may be paid back.

use std::collections::{BTreeMap, BTreeSet};
use std::num::Wrapping;

use quorate_app::ledger::{self, Account, Amount, Op, Ref, Reversal, Standing, Status, Step, Transfer};
use quorate_replica::execution::StateReader;
use quorate_types::crypto::PublicKey;
use quorate_types::message::{Batch, OpResult, Outcome, Request, RequestId};
use quorate_types::{Height, ReplicaId, codec};

use super::Finding;

#[derive(Default)]
pub struct Conservation {
    seen_through: Height,
    owners: BTreeMap<String, PublicKey>,
    /// Each sender's first transfer with each id.
    transfers: BTreeMap<Ref, Made>,
}

struct Made {
    sender: PublicKey,
    /// Once it is posted, with the amounts that were paid.
    transfer: Transfer,
    posted: Option<Height>,
    is_voided: bool,
    accepted: BTreeSet<PublicKey>,
    reversed: BTreeMap<usize, Amount>,
}

/// With their results.
pub fn ledger_operations<'a>(request: &'a Request, outcome: &'a Outcome) -> impl Iterator<Item = (Op, &'a OpResult)> {
    let in_ledger = request.operations().iter().zip(outcome.results()).filter(|((app, _), _)| *app == ledger::ID);
    in_ledger.filter_map(|((_, operation), result)| Some((codec::decode(operation).ok()?, result)))
}

impl Conservation {
    /// Whichever honest replica runs a block first.
    pub fn executed(&mut self, height: Height, batch: &Batch, outcomes: &[(RequestId, Outcome)]) -> Finding {
        if height != self.seen_through + 1 {
            return Ok(());
        }
        self.seen_through = height;
        let requests = batch.requests().iter().zip(outcomes);
        let mut fresh =
            requests.filter(|(_, (_, it))| matches!(it, Outcome::Ran { height: ran, .. } if *ran == height));
        fresh.try_for_each(|(request, (_, outcome))| self.ran(request, outcome))
    }

    pub fn ran(&mut self, request: &Request, outcome: &Outcome) -> Finding {
        let caller = *request.client();
        for (operation, result) in ledger_operations(request, outcome) {
            let standing = if let OpResult::Value(bytes) = result { codec::decode(bytes).ok() } else { None };
            match (operation, standing) {
                (Op::Open(account), _) if *result == OpResult::Done => {
                    self.owners.insert(account.name, account.owner.unwrap_or(caller));
                }
                (Op::Transfer(transfer), Some(standing)) => self.made(caller, transfer, standing)?,
                (Op::Post { id }, Some(standing)) => {
                    self.settled(caller, Ref::of(&caller, &id), Step::Post(None), standing)?
                }
                (Op::Void { id }, Some(standing)) => {
                    self.settled(caller, Ref::of(&caller, &id), Step::Void, standing)?
                }
                (Op::Settle { transfer, step }, Some(standing)) => self.settled(caller, transfer, step, standing)?,
                _ => {}
            }
        }
        Ok(())
    }

    fn made(&mut self, sender: PublicKey, mut transfer: Transfer, standing: Standing) -> Finding {
        let reference = Ref::of(&sender, &transfer.id);
        if self.transfers.contains_key(&reference) {
            return Ok(());
        }
        if let Some(reversal) = transfer.reverses {
            transfer = self.paid_back(sender, reversal, transfer)?;
        }
        let (accepted, reversed) = ([sender].into(), BTreeMap::new());
        self.transfers.insert(reference, Made { sender, transfer, posted: None, is_voided: false, accepted, reversed });
        self.post(reference, standing)
    }

    /// Returns the reversal with its legs.
    fn paid_back(
        &mut self,
        sender: PublicKey,
        Reversal { of, amount, .. }: Reversal,
        mut reversal: Transfer,
    ) -> Result<Transfer, String> {
        let original = self.transfers.get_mut(&of).filter(|original| original.posted.is_some());
        let original = original.ok_or_else(|| format!("transfer {of:.8} is reversed, and was never posted"))?;
        let legs = original.transfer.legs.iter().enumerate();
        for (place, leg) in legs.filter(|(_, leg)| self.owners.get(&leg.to) == Some(&sender)) {
            let reversed = original.reversed.entry(place).or_default();
            let amount = amount.unwrap_or(leg.amount - *reversed);
            *reversed += amount;
            if *reversed > leg.amount {
                return Err(format!("{reversed} is paid back of transfer {of:.8}, which paid {}", leg.amount));
            }
            reversal = reversal.leg(&leg.to, &leg.from, amount);
        }
        Ok(reversal)
    }

    fn settled(&mut self, caller: PublicKey, reference: Ref, step: Step, standing: Standing) -> Finding {
        let made = self
            .transfers
            .get_mut(&reference)
            .ok_or_else(|| format!("{reference:.8} is settled, and was never made"))?;
        let settler = made.transfer.settler.as_ref().map_or(Some(&made.sender), |name| self.owners.get(name));
        if made.transfer.hold.is_some() && settler != Some(&caller) {
            return Err(format!("hold {reference:.8} is settled by another party than its settler"));
        }
        made.is_voided |= step == Step::Void;
        made.accepted.extend((step == Step::Accept).then_some(caller));
        self.post(reference, standing)
    }

    fn post(&mut self, reference: Ref, standing: Standing) -> Finding {
        let made = self.transfers.get_mut(&reference).expect("it has been made");
        if standing.status == Status::Posted && made.posted.is_none() {
            made.posted = Some(Height(standing.height));
            made.transfer.legs.iter_mut().for_each(|leg| leg.amount = standing.part.unwrap_or(leg.amount));
            let mut payers = made.transfer.legs.iter().filter_map(|leg| self.owners.get(&leg.from));
            if payers.any(|payer| !made.accepted.contains(payer)) {
                return Err(format!("transfer {reference:.8} has spent from an owner who never accepted it"));
            }
        }
        if made.is_voided && made.posted.is_some() {
            Err(format!("{reference:.8} is both voided and posted"))
        } else {
            Ok(())
        }
    }

    /// It has been told of every transfer that there will be.
    pub fn close(&mut self) {
        self.seen_through = Height::MAX;
    }

    pub fn check(&self, replica: ReplicaId, height: Height, state: &dyn StateReader) -> Finding {
        let (prefix, mut accounts) = (quorate_app::state_key(ledger::ID, b"a"), BTreeMap::new());
        let scanned = state.scan(&prefix, &mut |key, row| {
            let name = key.strip_prefix(&prefix[..]).map(|name| String::from_utf8_lossy(name).into_owned());
            name.zip(ledger::stored_account(row)).map(|(name, account)| accounts.insert(name, account)).is_some()
        });
        scanned.map_err(|error| error.to_string())?;
        // The transfers are added in another order than they were posted in, so a sum may overflow on the way.
        let (mut sums, mut expected) = (BTreeMap::<_, Amount>::new(), BTreeMap::<_, Wrapping<Amount>>::new());
        let posted = self.transfers.values().filter(|made| made.posted.is_some_and(|posted| posted <= height));
        for leg in posted.flat_map(|made| &made.transfer.legs) {
            *expected.entry(&leg.from).or_default() -= Wrapping(leg.amount);
            *expected.entry(&leg.to).or_default() += Wrapping(leg.amount);
        }
        let wrong = |what: String| Err(format!("on replica {replica} at height {height}, {what}"));
        for (name, Account { asset, overdraft, balance, held, .. }) in &accounts {
            *sums.entry(asset).or_default() += *balance;
            let due = expected.get(name).map_or(0, |due| due.0);
            if *held < 0 || (!overdraft && balance < held) {
                return wrong(format!("account {name:?} is overdrawn, with {balance} of which {held} is held"));
            }
            if height <= self.seen_through && due != *balance {
                return wrong(format!("account {name:?} has {balance}, and its transfers come to {due}"));
            }
        }
        sums.into_iter()
            .find(|(_, sum)| *sum != 0)
            .map_or(Ok(()), |(asset, sum)| wrong(format!("{asset:?} sums to {sum}")))
    }
}
