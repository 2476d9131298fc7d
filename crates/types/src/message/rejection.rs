//! Why an operation was refused. It is a result like any other, so replicas must word it alike.

use std::fmt;

use borsh::{BorshDeserialize, BorshSerialize};

const AWAITING: &str = "it waits for approvals: ";

/// Why an operation was refused: a code for programs, and a reason for people.
#[derive(Clone, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize, thiserror::Error)]
#[error("{reason}")]
pub struct Rejection {
    code: String,
    reason: String,
}

impl Rejection {
    /// The code is a short name, such as `overdraft`.
    pub fn new(code: &str, reason: impl fmt::Display) -> Self {
        Self { code: code.into(), reason: reason.to_string() }
    }

    /// A short name that programs may match on.
    pub fn code(&self) -> &str {
        &self.code
    }

    /// It may quote what a client sent, so escape it before showing it.
    pub fn reason(&self) -> &str {
        &self.reason
    }

    /// At most this many bytes in all.
    #[doc(hidden)]
    pub fn cut_to(&self, bytes: usize) -> Self {
        let code = &self.code[..self.code.floor_char_boundary(bytes)];
        Self::new(code, &self.reason[..self.reason.floor_char_boundary(bytes - code.len())])
    }

    /// With the code `invalid`.
    pub fn invalid(reason: impl fmt::Display) -> Self {
        Self::new("invalid", reason)
    }

    #[doc(hidden)]
    pub fn disk_full() -> Self {
        Self::new("disk_full", super::Refusal::DiskFull)
    }

    #[doc(hidden)]
    pub fn unknown_module(name: super::ModuleName) -> Self {
        Self::new("unknown_module", format_args!("this cluster has no module {name}"))
    }

    #[doc(hidden)]
    pub fn awaiting_approval(count: usize, threshold: u16) -> Self {
        let rest = format!("{count} of the party's keys have sent it, and it runs once {threshold} have, within a day");
        Self::new("awaiting_approval", [AWAITING, &rest].concat())
    }

    /// Whether it is the cluster's own word that the operation may run if it is sent again.
    pub(super) fn is_passing(&self) -> bool {
        *self == Self::disk_full() || (self.code == "awaiting_approval" && self.reason.starts_with(AWAITING))
    }

    /// With the code `permission_denied`.
    pub fn denied(reason: impl fmt::Display) -> Self {
        Self::new("permission_denied", reason)
    }
}
