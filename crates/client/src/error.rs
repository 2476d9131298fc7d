//! Why a call did not return a result.

use quorate_net::{CloseReason, DialError};
use quorate_types::message::{Rejection, RequestId};
use quorate_types::text::printable;

/// Why a call did not return a result. Each variant says whether the operation ran.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The operation was refused, and did not run. With the code `awaiting_approval`, it counts towards a threshold.
    #[error("refused: {}", printable(.0.reason().as_bytes()))]
    Rejected(Rejection),
    /// The operation may have run, or may yet. [`Client::lookup`](super::Client::lookup) tells.
    #[error("no quorum answered in time, so the outcome of request {0} is unknown")]
    OutcomeUnknown(RequestId),
    /// The timeout passed while the operation was queued in this process. It will never run.
    #[error("the cluster was too slow to take the operation in time; it was not sent")]
    NotSent,
    /// The request passed its expiry without running, and never will.
    #[error("the request expired without running")]
    Expired,
    /// The request's expiry is too far from the cluster's time to give an outcome. It may have run, or may yet.
    #[error("request {0} is dated too far from the cluster's time to give an outcome")]
    Misdated(RequestId),
    /// The operation ran, in this block, but its reply was lost and its result was too large to keep.
    #[error("the operation ran in block {0}, but its result was too large to be remembered")]
    ResultForgotten(u64),
    /// The operation was not sent. The text states the limit.
    #[error("{0}")]
    TooLarge(String),
    /// The key is in a PKCS#11 token, which has failed. The operation was not sent.
    #[error("the key's token does not sign: {0}")]
    Token(String),
    /// The admins have ended this cluster for good. The operation was not sent.
    #[error("the admins have retired this cluster")]
    Retired,
    /// The operation did not run.
    #[error("this key may not use the cluster")]
    UnknownKey,
    /// The key was turned away after the operation had been sent, so that may have run.
    #[error("this key may no longer use the cluster, so the outcome of request {0} is unknown")]
    Revoked(RequestId),
    /// The replicas turned the request away until the timeout. A copy that one of them took may still run.
    #[error("this key has used up its allowance, so request {0} was turned away")]
    AllowanceSpent(RequestId),
    /// The replicas turned the request away. A copy that one of them took may still run.
    #[error("the replicas' disks are nearly full, so the cluster stores no new data, and turned request {0} away")]
    DiskFull(RequestId),
    /// The key is known, but may not read blocks or other keys' receipts.
    #[error("this key has no permission to read blocks, or other keys' receipts")]
    Forbidden,
    /// The block that was asked for is before this one.
    #[error("that block has been pruned; the first one kept is {first_kept}")]
    Pruned {
        /// The lowest height that can still be had.
        first_kept: u64,
    },
    /// No block that is still kept holds the request.
    #[error("no replica has that request in a block: it has not run so far, or its block has been pruned")]
    NoReceipt,
    /// The operation shares its request with others, which its receipt would show.
    #[error("that operation shares its request, so its receipt would show the others; ask for request {0} to see all")]
    SharedRequest(RequestId),
    /// The header that was to prove a request is before its block, or does not exist yet.
    #[error("header {0} cannot prove that request: it must be from the request's block up to the head")]
    NoSuchHeader(u64),
    /// Too few replicas answered a question that changes nothing.
    #[error("no quorum answered in time")]
    NoAnswer,
    /// Too few voters answered a question that was put to each of them.
    #[doc(hidden)]
    #[error("{answered} of the voters answered, and a quorum is {quorum}")]
    TooFewAnswers {
        /// How many voters did.
        answered: usize,
        /// How many it takes.
        quorum: usize,
    },
    /// f+1 replicas are not the ones that the cluster file describes, or speak another version. Nothing was sent.
    #[error("{0}")]
    Mismatch(String),
    /// The operation ran, and its result is not of the type that this client expects.
    #[error("the result is not in a form that this client knows")]
    UnexpectedResult,
    /// The runtime that drove this client has shut down. The outcome is unknown.
    #[error("the client has stopped")]
    Stopped,
}

impl Error {
    /// Whether the operation that gave this error ran. `None` if it may have, or may yet.
    pub fn ran(&self) -> Option<bool> {
        match self {
            Self::ResultForgotten(_) | Self::UnexpectedResult => Some(true),
            Self::OutcomeUnknown(_) | Self::Misdated(_) | Self::Revoked(_) | Self::Stopped => None,
            Self::AllowanceSpent(_) | Self::DiskFull(_) => None,
            _ => Some(false),
        }
    }

    /// Whether the cluster only failed to answer, so that a read is worth repeating.
    #[doc(hidden)]
    pub fn is_outage(&self) -> bool {
        matches!(self, Self::OutcomeUnknown(_) | Self::NotSent | Self::NoAnswer | Self::Expired | Self::Misdated(_))
    }

    /// Whether a read ran is of no interest, so this leaves its id out.
    #[doc(hidden)]
    pub fn of_read(self) -> Self {
        match self {
            Self::OutcomeUnknown(_) | Self::NotSent => Self::NoAnswer,
            Self::Revoked(_) => Self::UnknownKey,
            other => other,
        }
    }

    /// Whether the cluster's rules are too old to know the operation.
    #[doc(hidden)]
    pub fn needs_upgrade(&self) -> bool {
        const OF_VERSION_1: [&str; 4] = [
            "not a system operation",
            "not a ledger operation",
            "this cluster has no application 4",
            "this cluster has no application 5",
        ];
        matches!(self, Self::Rejected(why) if OF_VERSION_1.contains(&why.reason()))
    }

    /// From a dial that would only fail again.
    pub(super) fn refused(error: &DialError) -> Self {
        match error {
            DialError::Refused(CloseReason::UnknownKey) => Self::UnknownKey,
            _ => Self::Mismatch(format!("a replica is not the one in the cluster file: {error}")),
        }
    }
}
