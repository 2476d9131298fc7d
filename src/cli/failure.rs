//! Failures and their exit codes.

use std::fmt::Display;
use std::process::ExitCode;

use serde_json::json;

use super::Output;
use crate::client;
use crate::config::ConfigError;
use crate::daemon::DaemonError;
use crate::message::RequestId;
use crate::store::OpenError;

pub struct Failure {
    code: u8,
    message: String,
    request: Option<RequestId>,
    /// The code with which an application refused.
    refusal: Option<String>,
    /// The command has printed its result, which is all that standard output may hold.
    reported: bool,
}

impl Failure {
    fn new(code: u8, message: impl Display) -> Self {
        Self { code, message: message.to_string(), request: None, refusal: None, reported: false }
    }

    pub fn no(message: impl Display) -> Self {
        Self::new(1, message)
    }

    pub fn usage(message: impl Display) -> Self {
        Self::new(2, message)
    }

    pub fn no_quorum(message: impl Display) -> Self {
        Self::new(3, message)
    }

    pub fn after_result(self) -> Self {
        Self { reported: true, ..self }
    }

    pub fn report(self, output: Output) -> ExitCode {
        output.notice(format_args!("quorate: {self}"));
        if output.json && !self.reported {
            let request = self.request.map(|id| id.to_string());
            let _ = output.result(json!({"error": self.message, "code": self.refusal, "request": request}), "");
        }
        self.code.into()
    }
}

impl Display for Failure {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.message)
    }
}

impl From<ConfigError> for Failure {
    fn from(error: ConfigError) -> Self {
        Self::usage(error)
    }
}

impl From<OpenError> for Failure {
    fn from(error: OpenError) -> Self {
        Self::usage(error)
    }
}

impl From<DaemonError> for Failure {
    fn from(error: DaemonError) -> Self {
        match error {
            // A restart may help with these, and will not with the rest.
            DaemonError::Store(_)
            | DaemonError::NoNetwork(_)
            | DaemonError::NoRoom { .. }
            | DaemonError::Runtime(_) => Self::no(error),
            _ => Self::usage(error),
        }
    }
}

impl From<client::Error> for Failure {
    fn from(error: client::Error) -> Self {
        use client::Error::*;
        match error {
            OutcomeUnknown(id) => {
                let message =
                    format!("no quorum answered in time, so the outcome is unknown. Ask later: quorate request {id}");
                Self { request: Some(id), ..Self::no_quorum(message) }
            }
            Revoked(id) => Self { request: Some(id), ..Self::no_quorum(error) },
            Rejected(ref why) => Self { refusal: Some(why.code().into()), ..Self::no(&error) },
            NotSent | Stopped | NoAnswer | TooFewAnswers { .. } => Self::no_quorum(error),
            TooLarge(_) | Mismatch(_) => Self::usage(error),
            _ => Self::no(error),
        }
    }
}
