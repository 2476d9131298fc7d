//! Why a call did not return a result.

use crate::message::RequestId;
use crate::types::Height;

/// Why a call did not return a result. Each variant says whether the operation ran.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The application refused the operation, which changed nothing.
    #[error("refused: {}", .0.escape_debug())]
    Rejected(String),
    /// The operation may have run, or may yet. [`Client::lookup`](super::Client::lookup) tells.
    #[error("no quorum answered in time, so the outcome of request {0} is unknown")]
    OutcomeUnknown(RequestId),
    /// The timeout passed while the operation was queued in this process. It will never run.
    #[error("the cluster was too slow to take the operation in time; it was not sent")]
    NotSent,
    /// The request passed its expiry without running, and never will.
    #[error("the request expired without running; check this machine's clock")]
    Expired,
    /// The request's expiry is too far from the cluster's time to give an outcome.
    #[error("request {0} is dated too far from the cluster's time; check this machine's clock")]
    Misdated(RequestId),
    /// The operation ran, in this block, but its reply was lost and its result was too large to keep.
    #[error("the operation ran in block {0}, but its result was too large to be remembered")]
    ResultForgotten(Height),
    /// The operation was not sent. The text states the limit.
    #[error("{0}")]
    TooLarge(String),
    /// The operation did not run.
    #[error("this key may not use the cluster")]
    UnknownKey,
    /// f+1 replicas are not the ones that the cluster file describes, or speak another version.
    #[error("{0}")]
    Mismatch(String),
    /// The operation ran, and its result is not of the type that this client expects.
    #[error("the result is not in a form that this client knows")]
    UnexpectedResult,
    /// The runtime that drove this client has shut down. The outcome is unknown.
    #[error("the client has stopped")]
    Stopped,
}
