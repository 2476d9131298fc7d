//! `log`, `request` and `bench`.

use std::ffi::OsString;
use std::fs::File;
use std::io::Read;
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;

use clap::{Args, Subcommand};
use serde_json::{Value, json};

use super::output::printable;
use super::{Failure, Output, Target};
use crate::bench::{self, Load};
use crate::message::{Fate, OpResult, RequestId};
use crate::types::limits::MAX_OPERATION_BYTES;

#[derive(Args)]
pub struct Payload {
    /// Any bytes; put -- before one that starts with a dash
    #[arg(allow_negative_numbers = true, required_unless_present = "file", conflicts_with = "file")]
    value: Option<OsString>,
    /// Take the value from a file, or from /dev/stdin
    #[arg(long)]
    file: Option<PathBuf>,
}

impl Payload {
    pub fn read(self) -> Result<Vec<u8>, Failure> {
        let Some(path) = self.file else { return Ok(self.value.unwrap_or_default().into_vec()) };
        let mut bytes = Vec::new();
        match File::open(&path).and_then(|file| file.take(MAX_OPERATION_BYTES as u64 + 1).read_to_end(&mut bytes)) {
            Ok(..=MAX_OPERATION_BYTES) => Ok(bytes),
            Ok(_) => {
                Err(Failure::usage(format!("{}: it exceeds the limit of {MAX_OPERATION_BYTES} bytes", path.display())))
            }
            Err(error) => Err(Failure::usage(format!("{}: cannot read it: {error}", path.display()))),
        }
    }
}

#[derive(Args)]
pub struct Log {
    #[command(subcommand)]
    command: LogCommand,
    #[command(flatten)]
    target: Target,
}

#[derive(Subcommand)]
enum LogCommand {
    /// Order one record, and print the height of its block
    Append(Payload),
}

impl Log {
    pub async fn run(self, output: Output) -> Result<(), Failure> {
        let LogCommand::Append(record) = self.command;
        let height = self.target.client()?.append(record.read()?).await?;
        output.result(json!({"height": height}), height.to_string())
    }
}

#[derive(Args)]
pub struct Lookup {
    /// The id that a timeout printed
    id: RequestId,
    #[command(flatten)]
    target: Target,
}

impl Lookup {
    pub async fn run(self, output: Output) -> Result<(), Failure> {
        let (name, plain) = match self.target.client()?.lookup(self.id).await.map_err(Failure::of_read)? {
            Fate::Ran { height, results } => {
                let (json, lines): (Vec<_>, String) = results.iter().map(describe).unzip();
                let json = json!({"fate": "ran", "height": height, "results": json});
                return output.result(json, format!("It ran, in block {height}.{lines}"));
            }
            Fate::MayStillRun => ("may_still_run", "It has not run, and may still run."),
            Fate::NeverRuns => ("never_runs", "It has not run, and never will."),
            Fate::TooOld => ("too_old", "It is too old to know whether it ran."),
        };
        output.result(json!({"fate": name}), plain)
    }
}

fn describe(result: &OpResult) -> (Value, String) {
    let (json, plain) = match result {
        OpResult::Done => (json!({"status": "done", "hex": ""}), "done".into()),
        OpResult::Value(bytes) => (
            json!({"status": "done", "hex": hex::encode(bytes)}),
            format!("done, and returned 0x{}", hex::encode(bytes)),
        ),
        OpResult::Rejected(reason) => {
            (json!({"status": "refused", "reason": reason}), format!("refused: {}", printable(reason.as_bytes())))
        }
        OpResult::NoRoom => (json!({"status": "not_run"}), "not run: the reply had no room for its result".into()),
        OpResult::Forgotten(digest) => (
            json!({"status": "forgotten", "digest": digest.to_string()}),
            "its result was too large to remember".into(),
        ),
    };
    (json, format!("\n  {plain}"))
}

#[derive(Args)]
pub struct Bench {
    #[command(flatten)]
    load: Load,
    #[command(flatten)]
    target: Target,
}

impl Bench {
    pub fn run(self, output: Output) -> Result<(), Failure> {
        if self.load.outstanding_bytes() > Load::MAX_OUTSTANDING_BYTES {
            return Err(Failure::usage("clients × inflight × (size + 2 KiB) exceeds the limit of 4 GiB"));
        }
        let (cluster, key) = (self.target.cluster()?, self.target.key()?);
        let runtime = tokio::runtime::Runtime::new().map_err(Failure::no)?;
        let report = runtime.block_on(bench::run(&cluster, &key, self.target.timeout, self.load));
        let report = report.map_err(Failure::of_read)?;
        let plain = format!(
            "{} op/s; p50 {:.2} ms, p99 {:.2} ms; longest gap {:.0} ms; {} errors",
            report.ops_per_s, report.p50_ms, report.p99_ms, report.longest_gap_ms, report.errors
        );
        output.result(json!(report), plain)
    }
}
