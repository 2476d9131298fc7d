//! Results, failures and exit codes.

use std::fmt::Display;
use std::io::{self, Write};
use std::process::ExitCode;

use serde_json::{Value, json};

use crate::client;
use crate::config::ConfigError;
use crate::daemon::DaemonError;
use crate::message::RequestId;

pub struct Failure {
    code: u8,
    message: String,
    request: Option<RequestId>,
    /// The command has printed its result, which is all that standard output may hold.
    reported: bool,
}

impl Failure {
    fn new(code: u8, message: impl Display) -> Self {
        Self { code, message: message.to_string(), request: None, reported: false }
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

    /// Whether a read ran is of no interest, so its id is left out.
    pub fn of_read(error: client::Error) -> Self {
        match error {
            client::Error::OutcomeUnknown(_) => Self::no_quorum("no quorum answered in time"),
            other => other.into(),
        }
    }
}

impl From<ConfigError> for Failure {
    fn from(error: ConfigError) -> Self {
        Self::usage(error)
    }
}

impl From<DaemonError> for Failure {
    fn from(error: DaemonError) -> Self {
        match error {
            // A restart may help with these two, and will not with the rest.
            DaemonError::Store(_) | DaemonError::Runtime(_) => Self::no(error),
            _ => Self::usage(error),
        }
    }
}

impl From<client::Error> for Failure {
    fn from(error: client::Error) -> Self {
        match error {
            client::Error::OutcomeUnknown(id) => {
                let message =
                    format!("no quorum answered in time, so the outcome is unknown. Ask later: quorate request {id}");
                Self { request: Some(id), ..Self::no_quorum(message) }
            }
            client::Error::NotSent | client::Error::Stopped => Self::no_quorum(error),
            client::Error::TooLarge(_) | client::Error::Mismatch(_) => Self::usage(error),
            _ => Self::no(error),
        }
    }
}

#[derive(Clone, Copy)]
pub struct Output {
    pub json: bool,
}

impl Output {
    /// Prints one form or the other, and a newline.
    pub fn result(self, json: Value, plain: impl AsRef<[u8]>) -> Result<(), Failure> {
        let json = self.json.then(|| json.to_string());
        let bytes = json.as_ref().map_or(plain.as_ref(), String::as_bytes);
        match io::stdout().write_all(&[bytes, b"\n"].concat()) {
            Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
                Err(Failure::usage(format!("cannot write the result: {error}")).after_result())
            }
            _ => Ok(()),
        }
    }

    pub fn fail(self, failure: &Failure) -> ExitCode {
        let _ = writeln!(io::stderr(), "quorate: {}", failure.message);
        if self.json && !failure.reported {
            let _ =
                self.result(json!({"error": failure.message, "request": failure.request.map(|id| id.to_string())}), "");
        }
        failure.code.into()
    }
}

/// Stored bytes as one line that cannot steer a terminal.
pub fn printable(bytes: &[u8]) -> String {
    let mut text = String::new();
    for chunk in bytes.utf8_chunks() {
        for character in chunk.valid().chars() {
            match character {
                '"' | '\'' => text.push(character),
                _ if character.is_ascii() || !character.is_alphanumeric() => text.extend(character.escape_debug()),
                _ => text.push(character),
            }
        }
        text.push_str(&chunk.invalid().escape_ascii().to_string());
    }
    text
}

/// Stored bytes in JSON: a string if they are UTF-8, and otherwise `{"hex": "..."}`.
pub fn json_bytes(bytes: &[u8]) -> Value {
    str::from_utf8(bytes).map_or_else(|_| json!({"hex": hex::encode(bytes)}), Value::from)
}
