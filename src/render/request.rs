//! What became of a request.

use std::fmt;

use quorate_client::{Archive, Client, Error, OperationId};
use quorate_types::message::{self, OpResult};
use quorate_types::proof::{Applied, Receipt};
use serde::Serialize;
use utoipa::ToSchema;

use super::words;

/// One operation's result.
#[derive(Serialize, ToSchema)]
#[serde(tag = "status", rename_all = "snake_case")]
pub enum Outcome {
    /// It ran, and returned nothing.
    Done,
    /// It ran, and returned these bytes.
    Value {
        hex: String,
    },
    Refused {
        code: String,
        reason: String,
    },
    /// Its block had no room for it.
    NotRun,
    /// It ran, and its result was too large to remember.
    Forgotten {
        digest: String,
    },
}

impl From<&OpResult> for Outcome {
    fn from(result: &OpResult) -> Self {
        match result {
            OpResult::Done => Self::Done,
            OpResult::Value(bytes) => Self::Value { hex: hex::encode(bytes) },
            OpResult::Rejected(why) => Self::Refused { code: why.code().into(), reason: why.reason().into() },
            OpResult::Forgotten(digest) => Self::Forgotten { digest: hex::encode(digest) },
            _ => Self::NotRun,
        }
    }
}

#[derive(Serialize, ToSchema)]
#[serde(tag = "fate", rename_all = "snake_case")]
pub enum Fate {
    Ran {
        height: u64,
        results: Vec<Outcome>,
        #[serde(skip)]
        lines: Vec<String>,
    },
    MayStillRun,
    NeverRuns,
    TooOld,
    /// It has not run in this cluster. If it was sent to the one that this was recovered from, it may have run there.
    Unknown {
        /// If not, and it was sent to this cluster, it may still run.
        expired: bool,
    },
}

impl Fate {
    pub async fn of(id: OperationId, client: &Client, archive: &Archive) -> Result<Self, Error> {
        Ok(match client.fate_of(id).await? {
            message::Fate::Ran { height, results } => {
                let (results, lines) = results.iter().map(|result| (result.into(), words::result(result))).unzip();
                Self::Ran { height: height.0, results, lines }
            }
            message::Fate::MayStillRun => Self::MayStillRun,
            message::Fate::NeverRuns => Self::NeverRuns,
            message::Fate::Unknown { expired } => Self::Unknown { expired },
            // The state has forgotten it, but its block may be kept.
            _ => match archive.receipt(id.request).await {
                Ok(receipt) => Self::ran(receipt.height(), id.pick(receipt.operations())?),
                Err(_) => Self::TooOld,
            },
        })
    }

    fn ran<'a>(height: u64, operations: impl IntoIterator<Item = Applied<'a>>) -> Self {
        let (results, lines) =
            operations.into_iter().map(|each| (each.result.into(), words::describe(&each).1)).unzip();
        Self::Ran { height, results, lines }
    }
}

impl From<&Receipt> for Fate {
    fn from(receipt: &Receipt) -> Self {
        Self::ran(receipt.height(), receipt.operations())
    }
}

impl fmt::Display for Fate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Ran { height, lines, .. } => write!(f, "It ran, in block {height}.\n  {}", lines.join("\n  ")),
            Self::MayStillRun => f.write_str("It has not run, and may still run."),
            Self::NeverRuns => f.write_str("It has not run, and never will."),
            Self::Unknown { expired } => write!(
                f,
                "Its fate is unknown. If it was sent before the recovery, it may have run in the old cluster after the \
                 backup, and this cluster then lacks its effects. If it was sent to this cluster, it {}.",
                if *expired { "has expired" } else { "is still waiting" }
            ),
            Self::TooOld => f.write_str("It is too old to know whether it ran."),
        }
    }
}
