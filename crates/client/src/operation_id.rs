//! Names one operation, when its request carries several.

use std::fmt;
use std::str::FromStr;

use quorate_types::message::{RequestId, RequestIdError};

/// One operation of a request. Its text form is the request's id, and then `.` and the index if it has one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct OperationId {
    /// The request that carried it.
    pub request: RequestId,
    /// Its place among several, from 0. With none, this names the whole request.
    pub index: Option<u32>,
}

impl From<RequestId> for OperationId {
    fn from(request: RequestId) -> Self {
        Self { request, index: None }
    }
}

impl fmt::Display for OperationId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.request.fmt(f)?;
        self.index.iter().try_for_each(|index| write!(f, ".{index}"))
    }
}

impl FromStr for OperationId {
    type Err = RequestIdError;

    fn from_str(text: &str) -> Result<Self, RequestIdError> {
        match text.trim().split_once('.') {
            Some((request, index)) => Ok(Self {
                request: request.parse()?,
                index: Some(index.parse().map_err(|_| RequestIdError::default())?),
            }),
            None => text.parse().map(RequestId::into),
        }
    }
}
