//! What the data commands share: a value to send, and a receipt to save. `call` is those and nothing else.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use clap::Args;
use quorate_app::modules::Callee;
use quorate_client::{Client, Error, Operation, Reply, config};
use quorate_types::Height;
use quorate_types::document::{self, kind_of_json};
use quorate_types::limits::MAX_OPERATION_BYTES;
use quorate_types::proof::Receipt;
use serde_json::json;

use super::files::{ANOTHER_NAME, advise, read_text};
use super::output_file::{OutputFile, PRIVATE, is_stream};
use super::target::once;
use super::{Failure, Output, Target};
use crate::render::Bytes;

#[derive(Args)]
pub struct Payload {
    /// Any bytes; put -- before one that starts with a dash
    #[arg(allow_negative_numbers = true, required_unless_present = "file", conflicts_with = "file")]
    value: Option<OsString>,
    /// Take the value from a file, or with - from standard input
    #[arg(long)]
    file: Option<PathBuf>,
}

impl Payload {
    pub fn read(self) -> Result<Vec<u8>, Failure> {
        let Some(path) = self.file else { return Ok(self.value.unwrap_or_default().into_vec()) };
        config::read_at_most(&path, MAX_OPERATION_BYTES)
            .map_err(advise("Check the path, and send at most 1 MiB at once"))
    }
}

#[derive(Args)]
pub struct Caller {
    /// Save the proof of the result, or of the refusal, which `verify` checks offline
    #[arg(long, global = true, value_name = "FILE")]
    receipt: Option<PathBuf>,
    #[command(flatten)]
    pub target: Target,
    #[arg(skip)]
    client: OnceLock<Client>,
}

impl Caller {
    /// It is made before anything is sent, so that a bad path loses no receipt.
    pub fn receipt_file(&self) -> Result<Option<OutputFile>, Failure> {
        let Some(path) = &self.receipt else { return Ok(None) };
        let expendable = |text: String| text.is_empty() || document::kind_of_json(&text).as_deref() == Some("receipt");
        if !is_stream(path) && path.exists() && !(path.is_file() && read_text(path).is_ok_and(expendable)) {
            return Err(Failure::at(
                path,
                "it exists already and is not a receipt, so it is not overwritten",
                ANOTHER_NAME,
            ));
        }
        // The cluster can give a receipt again. Any other file is more likely a slip.
        let is_receipt =
            |path: &Path| read_text(path).is_ok_and(|text| kind_of_json(&text).as_deref() == Some("receipt"));
        Ok(Some(OutputFile::begin(path, PRIVATE, is_receipt)?))
    }

    /// For a command that shares the flag with its group, and runs no operation.
    pub fn refuse_receipt(&self) -> Result<(), Failure> {
        match self.receipt {
            Some(_) => Err(Failure::usage(
                "this command has no receipt",
                "Leave out --receipt; `quorate export` saves blocks with their proof",
            )),
            None => Ok(()),
        }
    }

    /// All of a command's operations share it.
    pub fn client(&self) -> Result<Client, Failure> {
        once(&self.client, || self.target.client())
    }

    /// With no receipt.
    pub async fn read<T>(&self, operation: Operation<T>) -> Result<Reply<T>, Failure> {
        Ok(self.client()?.run(operation).await.map_err(Error::of_read)?)
    }

    pub async fn run<T>(&self, operation: Operation<T>) -> Result<Reply<T>, Failure> {
        let (client, reads) = (self.client()?, operation.only_reads());
        let failure = |error: Error| Failure::from(if reads { error.of_read() } else { error });
        let Some(file) = self.receipt_file()? else { return client.run(operation).await.map_err(failure) };
        let proven = client.prove(operation).await.map_err(failure)?;
        let (height, request) = (proven.receipt.height(), proven.receipt.request());
        let again = format!("It ran. For its receipt: quorate request {request} --receipt FILE");
        save(&proven.receipt, file).map_err(|error| Failure::usage(error, again))?;
        Ok(Reply::new(Height(height), request, proven.result?))
    }
}

pub fn save(receipt: &Receipt, file: OutputFile) -> Result<(), Failure> {
    file.finish_with(&(receipt.to_json() + "\n"))
}

#[derive(Args)]
pub struct Call {
    /// A module's name, or an application's id
    application: Callee,
    #[command(flatten)]
    operation: Payload,
    /// It changes nothing, so it needs no block; it is refused if it writes
    #[arg(long)]
    read: bool,
    #[command(flatten)]
    caller: Caller,
}

impl Call {
    pub async fn run(self, output: Output) -> Result<(), Failure> {
        let reply = self.caller.run(Operation::to(self.application, self.operation.read()?, self.read)).await?;
        output.reply(&reply, json!({"value": Bytes::from(reply.result.clone())}), Output::raw(&reply.result))
    }
}
