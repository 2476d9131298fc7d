//! What a command prints. A reader that has gone away is never an error.

use std::fmt::Display;
use std::io::{self, IsTerminal, Write};

use quorate_client::Reply;
use quorate_types::text::printable;
use serde::Serialize;
use serde_json::Value;

use super::Failure;
use super::output_file::stdout_is_taken;

#[derive(Clone, Copy)]
pub struct Output {
    pub json: bool,
}

impl Output {
    /// Prints one form or the other, and a newline. False if nobody reads any more.
    pub fn line(self, json: &impl Serialize, plain: impl AsRef<[u8]>) -> Result<bool, Failure> {
        let json = self.json.then(|| serde_json::to_vec(json).expect("every result has a JSON form"));
        let line = [json.as_deref().unwrap_or(plain.as_ref()), b"\n"].concat();
        match if stdout_is_taken() { io::stderr().write_all(&line) } else { io::stdout().write_all(&line) } {
            Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
                Err(Failure::usage(format!("cannot write the result: {error}"), "Check where standard output goes")
                    .after_result())
            }
            written => Ok(written.is_ok()),
        }
    }

    /// For a person or a spreadsheet, and nothing under `--json`. False if nobody reads any more.
    pub fn lines(self, lines: Vec<String>) -> Result<bool, Failure> {
        if self.json || lines.is_empty() { Ok(true) } else { self.line(&(), lines.join("\n")) }
    }

    pub fn result(self, json: Value, plain: impl AsRef<[u8]>) -> Result<(), Failure> {
        self.line(&json, plain).map(drop)
    }

    /// For a command that has nothing to tell a person.
    pub fn done(self, json: Value) -> Result<(), Failure> {
        if self.json { self.result(json, "") } else { Ok(()) }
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
            self.notice(format_args!("More follow. Continue with --from {next}"));
        }
        Ok(())
    }

    /// For the person, on standard error.
    pub fn notice(self, words: impl Display) {
        let _ = writeln!(io::stderr(), "{words}");
    }

    pub fn warn(self, words: impl Display) {
        self.notice(format_args!("quorate: warning: {words}"));
    }

    /// Stored bytes as they are, unless they would reach a terminal.
    pub fn raw(bytes: &[u8]) -> Vec<u8> {
        if io::stdout().is_terminal() { printable(bytes).into() } else { bytes.into() }
    }
}
