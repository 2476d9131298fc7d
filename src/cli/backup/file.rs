//! Reads a backup file, for `backup`, `genesis` and `node init`.

use std::fs::File;
use std::io::BufReader;
use std::path::Path;

use clap::Args;

use crate::backup::{Backup, BackupError};
use crate::cli::Failure;
use crate::cli::files::CHECK_PATH;
use crate::cli::progress;
use crate::proof::Lineage;
use crate::store::NewFolder;
use crate::types::Height;

#[derive(Args, Clone, Copy)]
pub struct Trust {
    /// Take a backup from before the last change that the cluster file pins, which is safe only if nobody else could alter the file
    #[arg(long)]
    trust_retired_keys: bool,
}

impl Trust {
    pub fn require(self, path: &Path, lineage: &Lineage) -> Result<(), Failure> {
        let backup = open(path, lineage)?;
        let (epoch, own) = (backup.offer().certificate.epoch, backup.as_origin().cluster == lineage.first().cluster());
        match own && epoch < lineage.pinned() && !self.trust_retired_keys {
            true => Err(Failure::no(
                format!(
                    "{} was signed in epoch {epoch}, by keys that the cluster file has retired, so whoever holds those \
                 could have made it",
                    path.display()
                ),
                "Use a later backup, or if you have kept this one safe yourself: --trust-retired-keys",
            )),
            false => Ok(()),
        }
    }
}

fn refusal(path: &Path) -> impl Fn(BackupError) -> Failure {
    move |error| match error {
        BackupError::Io(_) => Failure::at(path, error, CHECK_PATH),
        BackupError::Store(_) => Failure::at(path, error, "Check that the data folder's disk has room"),
        _ => Failure::no(
            format!("{} cannot be used: {error}", path.display()),
            "Check the cluster file, or use another file from `quorate backup save`",
        ),
    }
}

type Opened = Backup<BufReader<File>>;

fn open(path: &Path, lineage: &Lineage) -> Result<Opened, Failure> {
    let file = File::open(path).map(BufReader::new).map_err(BackupError::Io);
    file.and_then(|file| Backup::open(file, lineage)).map_err(refusal(path))
}

pub fn check(path: &Path, lineage: &Lineage) -> Result<Opened, Failure> {
    let mut backup = open(path, lineage)?;
    let bar = progress::counting("entries", backup.offer().certificate.body.entries);
    let take = |entries: &[_]| {
        bar.inc(entries.len() as u64);
        Ok(())
    };
    backup.read(take).map_err(refusal(path))?;
    Ok(backup)
}

pub fn fill(folder: &NewFolder, path: &Path, lineage: &Lineage) -> Result<Height, Failure> {
    let (mut backup, (votes, state)) = (open(path, lineage)?, folder.open()?);
    let bar = progress::counting("entries", backup.offer().certificate.body.entries);
    let disk = state.disk(&votes).map_err(BackupError::from);
    disk.and_then(|mut disk| backup.install(&mut disk, |more| bar.inc(more as u64))).map_err(refusal(path))?;
    Ok(backup.offer().header.height)
}
