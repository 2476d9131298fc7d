//! `ledger import`.

mod amount;
mod plan;
mod sheet;

use std::io::Read;
use std::path::PathBuf;

use clap::Args;
use plan::Plan;
use quorate_client::{Error, Operation, config};
use quorate_types::limits::MIB;
use quorate_types::text::printable;
use serde_json::json;
use sheet::{Flaws, Sheet};

use crate::cli::data::Caller;
use crate::cli::files::CHECK_PATH;
use crate::cli::{Failure, Output, progress};

const MAX_FILE_BYTES: usize = 128 * MIB;
const AGAIN: &str = "Running the import again sends only what is left";

#[derive(Args)]
#[command(after_help = "\
Transfers have the columns id, from, to and amount, and optionally memo and asset.
Accounts have name and asset, and optionally owner (a public key) and overdraft (yes or no).")]
pub struct Import {
    /// With commas, semicolons or tabs
    file: PathBuf,
    /// Check every row, and send nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    units: amount::Units,
}

#[derive(Default)]
struct Tally {
    sent: usize,
    awaiting_approval: usize,
    refused: Flaws,
}

impl Import {
    fn sheet(&self) -> Result<Sheet, Failure> {
        let (mut bytes, path) = (Vec::new(), &self.file);
        let read = config::open(path).and_then(|file| file.take(MAX_FILE_BYTES as u64 + 1).read_to_end(&mut bytes));
        if read.map_err(|error| Failure::at(path, format!("cannot read it: {error}"), CHECK_PATH))? > MAX_FILE_BYTES {
            return Err(Failure::at(path, format!("it exceeds the limit of {} MiB", MAX_FILE_BYTES / MIB), "Split it"));
        }
        Sheet::parse(&bytes).map_err(|cause| Failure::at(path, cause, "Nothing was sent"))
    }

    pub async fn run(self, caller: &Caller, output: Output) -> Result<(), Failure> {
        caller.refuse_receipt()?;
        let sheet = self.sheet()?;
        if !sheet.ignored_columns.is_empty() {
            output.warn(format_args!("these columns are not imported: {}", sheet.ignored_columns.join(", ")));
        }
        if let Some(line) = sheet.doubtful_line {
            output.warn(format_args!("on line {line}, the digits after the amount's comma are a cell of their own"));
        }
        let (client, party) = (caller.client()?, caller.read(Operation::party()).await?.result);
        let (kind, Plan { groups, already, flaws }) = match sheet.has_transfers {
            true => ("transfers", Plan::for_transfers(&sheet, &self.units, &client, &party).await?),
            false => ("accounts", Plan::for_accounts(&sheet, &client).await?),
        };
        let (new, mut tally) = (groups.iter().map(Vec::len).sum::<usize>(), Tally::default());
        if flaws.is_empty() && !self.dry_run {
            let bar = progress::counting(kind, new as u64);
            for group in groups {
                let (lines, operations): (Vec<_>, Vec<_>) = group.into_iter().unzip();
                for (line, reply) in lines.into_iter().zip(client.run_all(operations).await) {
                    tally
                        .count(line, reply.map(drop))
                        .inspect_err(|_| bar.suspend(|| output.notice(format_args!("{AGAIN}."))))?;
                    bar.inc(1);
                }
                if !tally.refused.is_empty() {
                    break;
                }
            }
        }
        let Tally { sent, awaiting_approval, refused } = tally;
        let bad = Vec::from_iter(flaws.iter().chain(&refused));
        bad.iter().for_each(|(line, flaw)| output.notice(format_args!("line {line}: {flaw}")));
        let bad_rows = Vec::from_iter(bad.iter().map(|(line, flaw)| json!({"line": line, "error": flaw})));
        let json = json!({
            "kind": kind, "dry_run": self.dry_run, "new": new, "already": already, "sent": sent,
            "awaiting_approval": awaiting_approval, "bad_rows": bad_rows,
        });
        let failure = if !flaws.is_empty() {
            Failure::at(&self.file, format!("{} of its rows are bad, so nothing was sent", flaws.len()), "Correct them")
        } else if !refused.is_empty() {
            let what = format!("{} rows were refused, so it stopped with {sent} of {new} sent", refused.len());
            Failure::no(what, format_args!("A refused transfer needs a new id. {AGAIN}"))
        } else if awaiting_approval > 0 {
            let what = format!("{awaiting_approval} rows have not run yet, and wait for another of the party's keys");
            Failure::no(what, "Run the same command with --key that one")
        } else {
            let verb = if self.dry_run { "Would import" } else { "Imported" };
            return output.result(json, format!("{verb} {new} {kind}, and {already} were there already."));
        };
        output.done(json).and(Err(failure.after_result()))
    }
}

impl Tally {
    fn count(&mut self, line: usize, outcome: Result<(), Error>) -> Result<(), Error> {
        match outcome {
            Ok(()) => self.sent += 1,
            Err(Error::Rejected(why)) if why.code() == "awaiting_approval" => self.awaiting_approval += 1,
            // Every row would get the same.
            Err(Error::Rejected(why)) if why.code() != "permission_denied" => {
                self.refused.insert(line, printable(why.reason().as_bytes()));
            }
            Err(error) => return Err(error),
        }
        Ok(())
    }
}
