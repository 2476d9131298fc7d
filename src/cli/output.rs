//! Results, failures and exit codes.

use std::fmt::Display;
use std::io::{self, IsTerminal, Write};
use std::process::ExitCode;

use serde::Serialize;
use serde_json::{Value, json};

use crate::client::{self, Reply};
use crate::config::ConfigError;
use crate::daemon::DaemonError;
use crate::message::RequestId;
use crate::store::OpenError;
use crate::types::text::printable;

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

#[derive(Clone, Copy)]
pub struct Output {
    pub json: bool,
}

impl Output {
    /// Prints one form or the other, and a newline. False if nobody reads any more.
    pub fn line(self, json: &impl Serialize, plain: impl AsRef<[u8]>) -> Result<bool, Failure> {
        let json = self.json.then(|| serde_json::to_vec(json).expect("every result has a JSON form"));
        match io::stdout().write_all(&[json.as_deref().unwrap_or(plain.as_ref()), b"\n"].concat()) {
            Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
                Err(Failure::usage(format!("cannot write the result: {error}")).after_result())
            }
            written => Ok(written.is_ok()),
        }
    }

    pub fn result(self, json: Value, plain: impl AsRef<[u8]>) -> Result<(), Failure> {
        self.line(&json, plain).map(drop)
    }

    /// Adds the request's id to the JSON object, and the height unless it has one.
    pub fn reply<T>(self, reply: &Reply<T>, mut json: Value, plain: impl AsRef<[u8]>) -> Result<(), Failure> {
        json["request"] = reply.request.to_string().into();
        json["height"] = json["height"].as_u64().unwrap_or(reply.height).into();
        self.result(json, plain)
    }

    pub fn page<T>(
        self,
        reply: &Reply<T>,
        json: Value,
        lines: impl Iterator<Item = String>,
        next: Option<String>,
    ) -> Result<(), Failure> {
        let lines: Vec<_> = lines.collect();
        if self.json || !lines.is_empty() {
            self.reply(reply, json, lines.join("\n"))?;
        }
        if let Some(next) = next.filter(|_| !self.json) {
            eprintln!("More follow. Continue with --from {next}");
        }
        Ok(())
    }

    /// For the person, on standard error.
    pub fn notice(self, words: impl Display) {
        let _ = writeln!(io::stderr(), "{words}");
    }

    /// Stored bytes as they are, unless they would reach a terminal.
    pub fn raw(bytes: &[u8]) -> Vec<u8> {
        if io::stdout().is_terminal() { printable(bytes).into() } else { bytes.into() }
    }

    pub fn fail(self, failure: &Failure) -> ExitCode {
        let _ = writeln!(io::stderr(), "quorate: {}", failure.message);
        if self.json && !failure.reported {
            let _ =
                self.result(json!({"error": failure.message, "code": failure.refusal, "request": failure.request.map(|id| id.to_string())}), "");
        }
        failure.code.into()
    }
}
