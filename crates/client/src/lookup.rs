//! What became of one operation, and its receipt, with nothing of the others that shared its request.

use quorate_app::ledger;
use quorate_types::crypto::PublicKey;
use quorate_types::message::{Fate, OpResult, Rejection};
use quorate_types::proof::{Applied, Receipt};
use quorate_types::{Height, codec};

use crate::{Archive, Client, Error, Operation, OperationId};

/// Under every version of the rules, a transfer that was refused for one of these is refused for good.
const FINAL_REFUSALS: [&str; 13] = [
    // Each version that gives one of these stores it.
    "overdraft",
    "unknown_account",
    "too_many_holds",
    "account_frozen",
    "account_closed",
    "over_cap",
    "rule_refused",
    // The causes of these never change.
    "id_reused",
    "not_owner",
    "mixed_assets",
    "same_account",
    "zero_amount",
    "negative_amount",
];

impl OperationId {
    /// Those of a request's results or operations that this names.
    #[doc(hidden)]
    pub fn pick<T>(self, all: impl IntoIterator<Item = T>) -> Result<Vec<T>, Error> {
        let Some(index) = self.index else { return Ok(Vec::from_iter(all)) };
        let missing = || Rejection::invalid(format_args!("request {} has no operation {index}", self.request));
        all.into_iter().nth(index as usize).map(|one| vec![one]).ok_or_else(|| Error::Rejected(missing()))
    }
}

/// Whether it is a transfer of this key's that can be sent again, with no chance of moving anything.
fn is_safe_to_repeat(applied: &Applied<'_>, key: &PublicKey) -> bool {
    let is_final = match applied.result {
        OpResult::Value(_) => true,
        OpResult::Rejected(why) => FINAL_REFUSALS.contains(&why.code()),
        _ => false,
    };
    let is_transfer = matches!(codec::decode(applied.operation), Ok(ledger::Op::Transfer(_)));
    is_final && applied.client == *key && applied.application == ledger::ID && is_transfer
}

impl Client {
    /// Like [`Self::lookup`], with only this operation's result.
    pub async fn fate_of(&self, id: OperationId) -> Result<Fate, Error> {
        Ok(match self.lookup(id.request).await? {
            Fate::Ran { height, results } => Fate::Ran { height, results: id.pick(results)? },
            other => other,
        })
    }

    /// A receipt that shows no other operation, while the block is kept.
    ///
    /// A transfer that shared its request is proved by repeating it alone, which moves nothing. So that receipt is
    /// of a new request. Any other operation that shared one gives [`Error::SharedRequest`].
    pub async fn receipt_of(&self, archive: &Archive, id: OperationId) -> Result<Receipt, Error> {
        self.receipt_from(archive, id, None).await
    }

    #[doc(hidden)]
    pub async fn receipt_from(
        &self,
        archive: &Archive,
        id: OperationId,
        anchor: Option<Height>,
    ) -> Result<Receipt, Error> {
        let receipt = archive.find_receipt(id.request, anchor).await?;
        let wanted = id.pick(receipt.operations())?;
        if wanted.len() == receipt.operations().count() {
            return Ok(receipt);
        }
        // A repeat would be in a later block than the anchor.
        if anchor.is_some() || !is_safe_to_repeat(&wanted[0], &self.key) {
            return Err(Error::SharedRequest(id.request));
        }
        let repeat = self.prove(Operation::custom(ledger::ID, wanted[0].operation)).await.map_err(Error::of_read)?;
        match (repeat.result, wanted[0].result) {
            (Ok(_), OpResult::Value(_)) => Ok(repeat.receipt),
            (Err(Error::Rejected(now)), OpResult::Rejected(then)) if now.code() == then.code() => Ok(repeat.receipt),
            // The key has lost its right to write, or the like.
            (Err(error), _) => Err(error),
            (Ok(_), _) => Err(Error::UnexpectedResult),
        }
    }
}
