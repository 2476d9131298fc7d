//! No party learns another's balance, from a result or from a refusal, unless it is an auditor.

use std::collections::BTreeMap;

use quorate_app::ledger::{self, AccountPage, Details, Leg, Op};
use quorate_types::crypto::PublicKey;
use quorate_types::message::{Batch, OpResult, Outcome, Permit, Request, RequestId, SystemOp};
use quorate_types::{Height, SYSTEM, codec};

use super::Finding;
use super::conservation::ledger_operations;

/// What the admins take from a founding client, to leave it only its own accounts.
pub const AUDITING: [Permit; 2] = [Permit::Blocks, Permit::Read(Some(ledger::ID))];

#[derive(Default)]
pub struct Privacy {
    seen_through: Height,
    owners: BTreeMap<String, PublicKey>,
    /// The parties that are no auditors after this block.
    restricted: BTreeMap<PublicKey, Height>,
}

impl Privacy {
    /// Whichever honest replica runs a block first.
    pub fn executed(&mut self, height: Height, batch: &Batch, outcomes: &[(RequestId, Outcome)]) -> Finding {
        if height != self.seen_through + 1 {
            return Ok(());
        }
        self.seen_through = height;
        batch.requests().iter().zip(outcomes).try_for_each(|(request, (_, outcome))| self.ran(request, outcome))
    }

    fn ran(&mut self, request: &Request, outcome: &Outcome) -> Finding {
        let (Outcome::Ran { height, results }, caller) = (outcome, *request.client()) else { return Ok(()) };
        for ((app, operation), result) in request.operations().iter().zip(results) {
            if let (SYSTEM, Ok(SystemOp::Revoke(key, permits)), OpResult::Value(_)) =
                (app, codec::decode(operation), result)
                && permits == AUDITING
            {
                self.restricted.entry(key).or_insert(*height);
            }
        }
        let is_restricted = self.restricted.get(&caller).is_some_and(|since| since < height);
        for (operation, result) in ledger_operations(request, outcome) {
            if let (Op::Open(account), OpResult::Done) = (&operation, result) {
                self.owners.insert(account.name.clone(), account.owner.unwrap_or(caller));
            }
            let leaks = match result {
                OpResult::Value(bytes) => is_restricted && self.shows_too_much(&operation, bytes, &caller),
                // These say something of a balance, which an auditor is not told that way either.
                OpResult::Rejected(why)
                    if ["overdraft", "account_not_empty", "too_many_holds"].contains(&why.code()) =>
                {
                    self.owners
                        .iter()
                        .any(|(name, owner)| *owner != caller && why.reason().contains(&format!("\"{name}\"")))
                }
                _ => false,
            };
            if leaks {
                return Err(format!(
                    "party {caller:.8} is told of another's money, in block {height}, by {operation:?}"
                ));
            }
        }
        Ok(())
    }

    fn shows_too_much(&self, operation: &Op, result: &[u8], caller: &PublicKey) -> bool {
        let owns = |name: &String| self.owners.get(name) == Some(caller);
        match operation {
            Op::Account { name } | Op::History { name, .. } | Op::Statement { name, .. } => !owns(name),
            Op::Events { party, .. } => party.is_some_and(|party| party != *caller),
            Op::Accounts { .. } => {
                codec::decode(result).is_ok_and(|page: AccountPage| !page.accounts.iter().all(|it| owns(&it.name)))
            }
            Op::Asset { .. } => codec::decode(result).is_ok_and(|asset: ledger::Asset| asset.issued.is_some()),
            Op::Show(_) => codec::decode(result).is_ok_and(|Details { sender, transfer, .. }| {
                let pays = transfer.legs.iter().any(|Leg { from, .. }| owns(from));
                let takes_part = sender == *caller || pays || transfer.settler.as_ref().is_some_and(owns);
                !takes_part && !transfer.legs.iter().all(|Leg { to, .. }| owns(to))
            }),
            _ => false,
        }
    }
}
