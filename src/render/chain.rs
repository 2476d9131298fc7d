//! Blocks, and receipts that have verified.

use std::fmt;

use quorate_app::ledger::Status;
use quorate_app::log;
use quorate_client::config::Cluster;
use quorate_client::entropy::random_bytes;
use quorate_types::crypto::Verifier;
use quorate_types::membership::Membership;
use quorate_types::message::{AppId, OpResult};
use quorate_types::proof::{self, Applied, EpochChain, Receipt, ReceiptError};
use quorate_types::{Epoch, Millis, Name, ReplicaId};
use serde::Serialize;
use utoipa::ToSchema;

use super::decoded::{Decoded, standing_of};
use super::request::Outcome;
use super::{Bytes, time, words};

#[derive(Serialize, ToSchema)]
pub struct Operation {
    request: String,
    /// The key that signed it.
    client: String,
    application: AppId,
    /// The operation as it was signed.
    hex: String,
    /// Only for the log.
    #[serde(skip_serializing_if = "Option::is_none")]
    record: Option<Bytes>,
    /// Null for pages of a list, the cluster's own operations, and other applications'.
    decoded: Option<Decoded>,
    result: Outcome,
    /// For people. Its wording may change.
    words: String,
}

impl From<Applied<'_>> for Operation {
    fn from(applied: Applied<'_>) -> Self {
        let (asked, outcome) = words::describe(&applied);
        Self {
            request: applied.request.to_string(),
            client: applied.client.to_string(),
            application: applied.application,
            hex: hex::encode(applied.operation),
            record: (applied.application == log::ID).then(|| applied.operation.to_vec().into()),
            decoded: Decoded::of(&applied),
            result: applied.result.into(),
            words: format!("{asked}: {outcome}"),
        }
    }
}

#[derive(Serialize, ToSchema)]
pub struct Block {
    height: u64,
    time: Millis,
    /// The header's digest.
    digest: String,
    /// What ran in this block, in order, refusals included.
    operations: Vec<Operation>,
}

impl From<&proof::Block> for Block {
    fn from(block: &proof::Block) -> Self {
        let (digest, operations) =
            (block.header.digest().to_string(), block.operations().map(Operation::from).collect());
        Self { height: block.height(), time: block.time(), digest, operations }
    }
}

impl fmt::Display for Block {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Block {}, {}, {:.16}", self.height, time(self.time), self.digest)?;
        self.operations.iter().try_for_each(|each| write!(f, "\n  {:.8} {}", each.client, each.words))
    }
}

#[derive(Serialize, ToSchema)]
pub struct Witness {
    replica: ReplicaId,
    key: String,
    #[schema(value_type = Option<String>)]
    name: Option<Name>,
}

/// What a receipt's operations came to, taken together.
#[derive(Clone, Copy, PartialEq, Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Proved {
    /// Each is about a transfer, and each of those has been posted.
    Paid,
    /// Each ran, but some transfer is only held or offered, or is voided or expired.
    NotPaid,
    /// Each ran, and not all are about a transfer.
    Ran,
    /// None ran.
    Refused,
    PartlyRefused,
}

impl Proved {
    fn by(receipt: &Receipt) -> Self {
        let is_refused = |each: &Applied<'_>| matches!(each.result, OpResult::Rejected(_) | OpResult::NoRoom);
        let statuses = Vec::from_iter(receipt.operations().filter_map(|each| standing_of(&each)).map(|it| it.status));
        match (receipt.operations().filter(is_refused).count(), receipt.operations().count()) {
            (0, _) if statuses.iter().any(|&status| status != Status::Posted) => Self::NotPaid,
            (0, all @ 1..) if statuses.len() == all => Self::Paid,
            (0, _) => Self::Ran,
            (refused, all) if refused == all => Self::Refused,
            _ => Self::PartlyRefused,
        }
    }

    fn heading(self) -> &'static str {
        match self {
            Self::Paid | Self::Ran => "Verified. This ran",
            Self::NotPaid => "NOT PAID. The receipt is sound, but it proves no payment. This ran",
            Self::Refused => "REFUSED. The receipt is sound, and proves that this did not run. It was refused",
            Self::PartlyRefused => "PARTLY REFUSED. The receipt is sound, but only some of this ran",
        }
    }
}

/// What a sound receipt proves.
#[derive(Serialize, ToSchema)]
pub struct Verdict {
    /// Always true. A receipt that is not gives an error.
    valid: bool,
    pub outcome: Proved,
    cluster: String,
    request: String,
    client: String,
    /// The block in which it ran.
    height: u64,
    /// That of the block which answered it. A retry is answered in a later block than it ran in.
    time: Millis,
    operations: Vec<Operation>,
    /// The header that bears the signatures.
    signed_height: u64,
    /// The epoch whose voters signed it.
    #[schema(value_type = u64)]
    epoch: Epoch,
    signers: Vec<Witness>,
    pub rests_on: String,
    /// Its block is from before the cluster was recovered.
    #[serde(skip)]
    inherited: bool,
}

impl Verdict {
    /// Checks a receipt's JSON against a cluster file's epochs.
    pub fn of(json: &str, cluster: &Cluster) -> Result<Self, ReceiptError> {
        let receipt = Receipt::parse(json)?;
        let epoch_chain = receipt.check(cluster.epoch_chain(), &mut Verifier::new(random_bytes()))?;
        Ok(Self::new(&receipt, &epoch_chain, cluster))
    }

    /// Under the keys of its epoch, and with whether it rests on any that the file has retired.
    pub fn as_signed(receipt: &Receipt, cluster: &Cluster) -> Result<(Self, bool), ReceiptError> {
        let epoch_chain = receipt.check_as_signed(cluster.epoch_chain(), &mut Verifier::new(random_bytes()))?;
        Ok((
            Self::new(receipt, &epoch_chain, cluster),
            receipt.rests_on_retired_keys(&epoch_chain, cluster.epoch_chain()),
        ))
    }

    fn new(receipt: &Receipt, epoch_chain: &EpochChain, cluster: &Cluster) -> Self {
        let (anchor, pinned) = (&receipt.header_proof.anchor, cluster.epoch_chain());
        let members = epoch_chain.as_of(anchor.epoch);
        let witness = |&replica| {
            let key = members.voter_key(replica).expect("it has verified");
            Witness { replica, key: key.to_string(), name: cluster.name(&key).cloned() }
        };
        let rests_on = match anchor.epoch < pinned.pinned() && !receipt.rests_on_retired_keys(epoch_chain, pinned) {
            true => format!(
                "{} It was signed in epoch {}, by enough keys that still vote.",
                rests_on(pinned, pinned.pinned()),
                anchor.epoch
            ),
            false => rests_on(epoch_chain, anchor.epoch),
        };
        Self {
            valid: true,
            outcome: Proved::by(receipt),
            cluster: members.cluster().to_string(),
            request: receipt.request().to_string(),
            client: receipt.inclusion.request.client().to_string(),
            height: receipt.height(),
            time: receipt.time(),
            operations: receipt.operations().map(Operation::from).collect(),
            signed_height: anchor.body.height.0,
            epoch: anchor.epoch,
            signers: anchor.signatures.keys().map(witness).collect(),
            rests_on,
            inherited: receipt.height() <= epoch_chain.first().start().0,
        }
    }
}

/// Whose honesty a signature from this epoch depends on: that of every charter from the pinned one to its own.
pub fn rests_on(epoch_chain: &EpochChain, epoch: Epoch) -> String {
    let trusted = epoch_chain.pinned().min(epoch);
    let mut charters: Vec<_> = epoch_chain.epochs().filter(|members| members.epoch() <= epoch).collect();
    charters.dedup_by_key(|members| members.charter().number);
    charters.retain(|members| members.charter().number >= epoch_chain.as_of(trusted).charter().number);
    let honesty = |members: &Membership| match (members.faults().voters(), members.faults().weak_quorum() - 1) {
        (voters, 0) => format!("on no replica lying: a {} cluster of {voters} survives no liar", members.mode()),
        (voters, liars) => format!("on at most {liars} of its {voters} voters lying"),
    };
    let weakest = charters.iter().min_by_key(|members| members.faults().weak_quorum()).expect("one charter signed it");
    let (first, last) = (charters[0].epoch(), charters[charters.len() - 1].epoch());
    let span = match charters.len() {
        1 if first == epoch && epoch == Epoch::FIRST => String::new(),
        1 => format!(", in epoch {epoch}"),
        _ => format!(
            ". That is epoch {}, the weakest of those from {first} to {last}, whose keys must all hold, retired or not",
            weakest.epoch()
        ),
    };
    let retired = if epoch < epoch_chain.pinned() {
        " The cluster file has retired those keys since, and whoever holds enough of them now could have made this."
    } else {
        ""
    };
    format!("This rests on the cluster file being the true one, and {}{span}.{retired}", honesty(weakest))
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { cluster, request, client, height, signed_height, .. } = self;
        let forerunner = if self.inherited { "a forerunner of " } else { "" };
        writeln!(
            f,
            "{} in block {height} of {forerunner}cluster {cluster:.16}, by {}:",
            self.outcome.heading(),
            time(self.time)
        )?;
        self.operations.iter().try_for_each(|each| writeln!(f, "  {}", each.words))?;
        writeln!(f, "Asked by key {client}\n  in request {request}")?;
        writeln!(f, "Block {signed_height}, which vouches for it, is signed by:")?;
        self.signers.iter().try_for_each(|Witness { replica, key, name }| {
            writeln!(f, "  replica {replica}{}, key {key}", Name::aside(name.as_ref()))
        })?;
        f.write_str(&self.rests_on)
    }
}
