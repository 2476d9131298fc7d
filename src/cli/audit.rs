//! `export` and `audit`.

use std::io::BufReader;
use std::path::PathBuf;

use clap::Args;
use quorate_app::Applications;
use quorate_types::Height;
use serde_json::json;

use super::files::CHECK_PATH;
use super::output_file::OutputFile;
use super::{Failure, Output, Target, progress};
use crate::audit::{Audit, AuditError, Export};

#[derive(Args)]
pub struct Save {
    /// The file to write, or - for standard output; it is never overwritten
    file: PathBuf,
    /// The first block; `audit` can replay only an export that starts at 1
    #[arg(long, value_name = "HEIGHT", default_value_t = 1, value_parser = clap::value_parser!(u64).range(1..))]
    from: u64,
    #[command(flatten)]
    target: Target,
}

impl Save {
    pub async fn run(self, output: Output) -> Result<(), Failure> {
        let mut file = OutputFile::begin_binary(&self.file)?;
        let mut export = Export::begin(self.target.archive()?, Height(self.from)).await?;
        let (first, last) = export.heights().into_inner();
        if first > last {
            return Err(Failure::no(
                format!("there is no block {first} to export: the chain is at height {last}"),
                "Give a lower --from, or write something first",
            ));
        }
        let bar = progress::counting("blocks", last + 1 - first);
        while let Some((bytes, height)) = export.next().await? {
            file.write(&bytes)?;
            bar.set_position(height + 1 - first);
        }
        file.finish()?;
        drop(bar);
        output.result(json!({"first": first, "last": last}), format!("Saved blocks {first} to {last}."))
    }
}

#[derive(Args)]
pub struct Check {
    /// A file from `export`
    file: PathBuf,
    /// Where to keep the replayed state meanwhile [default: the temporary folder]
    #[arg(long, value_name = "DIR")]
    scratch: Option<PathBuf>,
    /// Take an export that only keys which the cluster file has retired have signed
    #[arg(long)]
    trust_retired_keys: bool,
    #[command(flatten)]
    target: Target,
}

impl Check {
    pub async fn run(self, applications: Applications, output: Output) -> Result<(), Failure> {
        let failure = |error: AuditError| match error {
            AuditError::Io(_) => Failure::at(&self.file, error, CHECK_PATH),
            AuditError::Store(_) => Failure::at(&self.file, error, "Give --scratch a folder with more room"),
            AuditError::Retired(_) => Failure::no(
                format!("{} fails the audit: {error}", self.file.display()),
                "Make another with `quorate export`, or if you have kept this one safe yourself: --trust-retired-keys",
            ),
            _ => Failure::no(
                format!("{} fails the audit: {error}", self.file.display()),
                "Do not rely on it: check --cluster, or make another with `quorate export`",
            ),
        };
        let (cluster, file) = (self.target.cluster()?.recalled(), quorate_client::config::open(&self.file));
        let file = BufReader::new(file.map_err(AuditError::Io).map_err(failure)?);
        let parent = self.scratch.clone().unwrap_or_else(tempfile::env::temp_dir);
        let scratch = tempfile::tempdir_in(&parent).map_err(|error| {
            Failure::at(&parent, format!("cannot write in it: {error}"), "Give --scratch another folder")
        })?;
        let mut audit =
            Audit::open(file, (&cluster, self.trust_retired_keys), applications, scratch.path()).map_err(failure)?;
        let (first, last) = audit.heights().into_inner();
        let bar = progress::counting("blocks", last + 1 - first);
        while let Some(height) = audit.check_next_frame().map_err(failure)? {
            bar.set_position(height + 1 - first);
            // Lets Ctrl-C be noticed.
            tokio::task::yield_now().await;
        }
        drop(bar);
        let (operations, state) = (audit.operations, audit.state().map(|checkpoint| checkpoint.state.to_string()));
        let replay = state.as_ref().map_or(
            "They were NOT replayed, since the export or the cluster file does not reach back to block 1.".into(),
            |state| format!("Replay gives the same results, and state {state:.16}."),
        );
        let json = json!({"valid": true, "first": first, "last": last, "operations": operations, "replayed": state.is_some(), "state": state});
        output.result(
            json,
            format!("Blocks {first} to {last}, with {operations} operations, are signed and linked. {replay}"),
        )
    }
}
