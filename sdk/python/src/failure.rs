//! Chooses the exception for each error.

use pyo3::prelude::*;
use quorate_client::Error;
use quorate_client::config::ConfigError;
use quorate_types::proof::{Receipt, ReceiptError};

use crate::results::{Object, ToPython};

/// An exception that has yet to be made. Its class, in `quorate.errors`, says whether the operation ran.
#[derive(Clone)]
pub struct Failure {
    class: &'static str,
    code: String,
    message: String,
    request: Option<String>,
    receipt: Option<Box<Receipt>>,
}

impl Failure {
    fn new(class: &'static str, code: &str, message: impl ToString) -> Self {
        Self { class, code: code.into(), message: message.to_string(), request: None, receipt: None }
    }

    pub fn of_write(error: Error) -> Self {
        let class = match (error.ran(), &error) {
            (None, _) => "OutcomeUnknownError",
            (Some(true), _) => "ResultLostError",
            (_, Error::Rejected(_)) => "RefusedError",
            (_, Error::UnknownKey | Error::Forbidden) => "AccessError",
            (_, Error::Mismatch(_) | Error::Token(_) | Error::Retired) => "ConfigError",
            (_, Error::NotSent | Error::Expired | Error::NoAnswer) => "UnavailableError",
            _ => "NotRunError",
        };
        Self::new(class, code(&error), &error)
    }

    /// A read changes nothing, whatever became of its request.
    pub fn of_read(error: Error) -> Self {
        let class = match error.clone().of_read() {
            Error::Stopped => return Self::closed(),
            Error::Pruned { .. } | Error::NoReceipt | Error::SharedRequest(_) => "NoReceiptError",
            error if error.ran() == Some(false) => return Self::of_write(error),
            Error::UnexpectedResult => "NotRunError",
            _ => "UnavailableError",
        };
        Self::new(class, code(&error), &error)
    }

    /// The write ran, and then this read failed.
    pub fn after_write(what: &str, error: Error) -> Self {
        let error = error.of_read();
        Self::new("ResultLostError", code(&error), format_args!("{what}: {error}"))
    }

    pub fn closed() -> Self {
        Self::new("ClosedError", "closed", "the client is closed")
    }

    pub fn forked() -> Self {
        Self::new("ClosedError", "forked", "this client was made before a fork: make a new one in each process")
    }

    /// The client's thread dropped a call.
    pub fn stopped(writes: bool) -> Self {
        let message = "the client was closed during the call, so its outcome is unknown";
        if writes { Self::new("OutcomeUnknownError", "closed", message) } else { Self::closed() }
    }

    pub fn with_proof(self, request: Option<String>, receipt: Option<Box<Receipt>>) -> Self {
        Self { request, receipt, ..self }
    }
}

fn code(error: &Error) -> &str {
    match error {
        Error::Rejected(why) => why.code(),
        Error::OutcomeUnknown(_) => "outcome_unknown",
        Error::NotSent => "not_sent",
        Error::Expired => "expired",
        Error::Misdated(_) => "misdated",
        Error::ResultForgotten(_) => "result_forgotten",
        Error::TooLarge(_) => "too_large",
        Error::Token(_) => "token",
        Error::Retired => "retired",
        Error::UnknownKey => "unknown_key",
        Error::Revoked(_) => "revoked",
        Error::AllowanceSpent(_) => "allowance_spent",
        Error::DiskFull(_) => "disk_full",
        Error::Forbidden => "forbidden",
        Error::Pruned { .. } => "pruned",
        Error::NoReceipt => "no_receipt",
        Error::SharedRequest(_) => "shared_request",
        Error::NoAnswer => "no_answer",
        Error::Mismatch(_) => "mismatch",
        Error::UnexpectedResult => "unexpected_result",
        Error::Stopped => "closed",
        _ => "failed",
    }
}

impl From<ConfigError> for Failure {
    fn from(error: ConfigError) -> Self {
        Self::new("ConfigError", "bad_file", error)
    }
}

impl From<ReceiptError> for Failure {
    fn from(error: ReceiptError) -> Self {
        Self::new("InvalidReceiptError", "invalid_receipt", format_args!("the receipt proves nothing: {error}"))
    }
}

impl ToPython for Failure {
    fn to_python(self, py: Python<'_>) -> Object<'_> {
        let fields = (self.message, self.code, self.request, self.receipt.to_python(py)?);
        py.import("quorate.errors")?.getattr(self.class)?.call1(fields)
    }
}

impl From<Failure> for PyErr {
    fn from(failure: Failure) -> Self {
        Python::attach(|py| failure.to_python(py).map_or_else(|error| error, Self::from_value))
    }
}
