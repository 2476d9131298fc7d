//! `backup`.

use std::fs::File;
use std::io::BufReader;
use std::path::{Path, PathBuf};

use clap::{Args, Subcommand};
use serde_json::json;

use super::draft::{Draft, PRIVATE};
use super::progress::Progress;
use super::{Failure, Output, Target, node, on_one_thread, until_stopped};
use crate::backup::{Backup, BackupError, SaveError, Saving};
use crate::client::snapshot::SnapshotError;
use crate::client::{Archive, Error, Operation, survey};
use crate::config::{ConfigError, NodeConfig};
use crate::message::Offer;
use crate::proof::Lineage;
use crate::store::NewFolder;
use crate::types::{Height, ReplicaId};
use crate::view::{chain, time};

#[derive(Args)]
pub struct Backups {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    target: Target,
}

#[derive(Subcommand)]
enum Command {
    /// Save the state from the running cluster, checked against its certificate
    Save {
        /// The file to write; it is never overwritten
        file: PathBuf,
        /// The replica to read [default: the first that gives a sound one, learners first]
        #[arg(long, value_name = "ID")]
        replica: Option<ReplicaId>,
    },
    /// Check a backup offline, or every value that a running replica holds
    Verify {
        #[arg(required_unless_present = "replica", conflicts_with = "replica")]
        file: Option<PathBuf>,
        #[arg(long, value_name = "ID")]
        replica: Option<ReplicaId>,
    },
    /// Give a stopped replica the backup's state; it then rejoins
    Restore {
        file: PathBuf,
        /// The replica's node.toml
        config: PathBuf,
        #[command(flatten)]
        trust: Trust,
    },
}

#[derive(Args, Clone, Copy)]
pub struct Trust {
    /// Take a backup from before the last change that the cluster file pins, which is safe only if nobody else could alter the file
    #[arg(long)]
    trust_retired_keys: bool,
}

impl Trust {
    pub fn require(self, path: &Path, lineage: &Lineage) -> Result<(), Failure> {
        let (backup, _) = open(path, lineage)?;
        let (epoch, own) = (backup.offer().certificate.epoch, backup.as_origin().cluster == lineage.first().cluster());
        match own && epoch < lineage.pinned() && !self.trust_retired_keys {
            true => Err(Failure::no(format!(
                "{} was signed in epoch {epoch}, by keys that the cluster file has retired, so whoever holds those \
                 could have made it. Use a later backup, or if you have kept this one safe yourself: --trust-retired-keys",
                path.display()
            ))),
            false => Ok(()),
        }
    }
}

impl Backups {
    pub fn run(self, output: Output) -> Result<(), Failure> {
        let fetch = |file, replica| {
            on_one_thread(until_stopped(fetch(&self.target, file, replica, output), Err(Failure::no("interrupted"))))
        };
        match &self.command {
            Command::Save { file, replica } => fetch(Some(file), *replica),
            Command::Verify { file: None, replica } => fetch(None, *replica),
            Command::Verify { file: Some(file), .. } => {
                let backup = check(file, self.target.cluster()?.lineage())?;
                let rests_on = match backup.lineage.first().genesis().origin == Some(backup.as_origin()) {
                    true => "This rests on the cluster file, which names that very state as its start.".into(),
                    false => chain::rests_on(&backup.lineage, backup.offer().certificate.epoch),
                };
                report("The backup holds", backup.offer(), &rests_on, output)
            }
            Command::Restore { file, config, trust } => {
                let config = NodeConfig::load(config)?;
                node::require_others(&config)?;
                trust.require(file, config.cluster.lineage())?;
                let folder = NewFolder::begin(&config.data, config.owner(), &[node::rejoining()])?;
                let height = fill(&folder, file, config.cluster.lineage())?;
                node::report(
                    &config,
                    folder.finish()?,
                    &format!("a data folder with the state after block {height}"),
                    output,
                )
            }
        }
    }
}

fn refusal(path: &Path) -> impl Fn(BackupError) -> Failure {
    move |error| match error {
        BackupError::Io(_) | BackupError::Store(_) => ConfigError::at(path, error).into(),
        _ => Failure::no(format!("{} cannot be used: {error}", path.display())),
    }
}

type Opened = Backup<BufReader<File>>;

fn open(path: &Path, lineage: &Lineage) -> Result<(Opened, impl FnMut(usize) + use<>), Failure> {
    let file = File::open(path).map(BufReader::new).map_err(BackupError::Io);
    let backup = file.and_then(|file| Backup::open(file, lineage)).map_err(refusal(path))?;
    let (mut progress, mut done) = (Progress::new("entries", backup.offer().certificate.body.entries), 0);
    Ok((backup, move |more| {
        done += more as u64;
        progress.reach(done);
    }))
}

pub fn check(path: &Path, lineage: &Lineage) -> Result<Backup<BufReader<File>>, Failure> {
    let (mut backup, mut progress) = open(path, lineage)?;
    let take = |entries: &[_]| {
        progress(entries.len());
        Ok(())
    };
    backup.read(take).map_err(refusal(path))?;
    Ok(backup)
}

pub fn fill(folder: &NewFolder, path: &Path, lineage: &Lineage) -> Result<Height, Failure> {
    let ((mut backup, progress), (votes, state)) = (open(path, lineage)?, folder.open()?);
    let disk = state.disk(&votes).map_err(BackupError::from);
    disk.and_then(|mut disk| backup.install(&mut disk, progress)).map_err(refusal(path))?;
    Ok(backup.offer().header.height)
}

/// With no file, the state is checked and not kept.
async fn fetch(
    target: &Target,
    path: Option<&PathBuf>,
    replica: Option<ReplicaId>,
    output: Output,
) -> Result<(), Failure> {
    let draft = || path.map(|path| Draft::begin_new(path, PRIVATE)).transpose();
    draft()?;
    let (archive, survey) =
        (target.archive()?, survey::statuses(&target.cluster()?, &target.key()?, target.timeout).await);
    let members = survey.cluster.members();
    if let Some(id) = replica.filter(|id| !survey.answers.contains_key(id)) {
        return Err(Failure::usage(format!("replica {id} is not a member")));
    }
    let mut sources: Vec<_> = survey.answers.iter().filter(|(_, answer)| answer.is_ok()).map(|(&id, _)| id).collect();
    sources.retain(|&id| replica.is_none_or(|wanted| wanted == id));
    sources.sort_by_key(|&id| (members.is_voter(id), std::cmp::Reverse(id)));
    if sources.is_empty() {
        survey.require_quorum()?;
        return Err(Failure::no_quorum("that replica does not answer"));
    }
    archive.reach(members.epoch()).await?;
    let at_least = match survey.require_quorum() {
        Ok(()) => target.client()?.run(Operation::checkpoint()).await.map(|reply| reply.height).map_err(Error::of_read),
        Err(error) => Err(error),
    };
    let at_least = at_least.unwrap_or_else(|error| {
        output.notice(format_args!("quorate: warning: {error}, so this snapshot may lack the latest writes"));
        0
    });
    for &source in &sources {
        match copy(&archive, source, at_least, draft()?).await? {
            Ok(offer) => {
                let subject = if path.is_some() { "The backup holds".into() } else { format!("Replica {source} has") };
                let rests_on = chain::rests_on(archive.cluster().lineage(), offer.certificate.epoch);
                return report(&subject, &offer, &rests_on, output);
            }
            Err(SaveError::Source(SnapshotError::Refused(error))) if Some(&source) == sources.last() => {
                return Err(error.into());
            }
            Err(error) if Some(&source) == sources.last() => {
                return Err(Failure::no(format!("replica {source}: {error}")));
            }
            Err(error) => output.notice(format_args!("quorate: warning: replica {source}: {error}")),
        }
    }
    unreachable!("the last source ends the loop")
}

/// The outer error is this machine's, and the inner one the source's.
async fn copy(
    archive: &Archive,
    source: ReplicaId,
    at_least: Height,
    mut draft: Option<Draft>,
) -> Result<Result<Offer, SaveError>, ConfigError> {
    let (mut saving, mut bytes) = match Saving::begin(archive, source, at_least).await {
        Ok(begun) => begun,
        Err(error) => return Ok(Err(error)),
    };
    let mut progress = Progress::new("entries", saving.offer().certificate.body.entries);
    loop {
        draft.iter_mut().try_for_each(|draft| draft.write(&bytes))?;
        match saving.next().await {
            Ok(Some((more, entries))) => {
                bytes = more;
                progress.reach(entries);
            }
            Ok(None) => return draft.map_or(Ok(()), Draft::finish).map(|()| Ok(saving.offer().clone())),
            Err(error) => return Ok(Err(error)),
        }
    }
}

fn report(
    subject: &str,
    Offer { certificate, header, .. }: &Offer,
    rests_on: &str,
    output: Output,
) -> Result<(), Failure> {
    let checkpoint = certificate.body;
    let json = json!({
        "valid": true,
        "height": header.height,
        "time": header.time,
        "epoch": certificate.epoch,
        "state": checkpoint.state.to_string(),
        "entries": checkpoint.entries,
        "bytes": checkpoint.bytes,
        "rests_on": rests_on,
    });
    let plain = format!(
        "{subject} exactly the certified state after block {}, of {}: {} entries, {} bytes, digest {:.16}.\n{rests_on}",
        header.height,
        time(header.time),
        checkpoint.entries,
        checkpoint.bytes,
        checkpoint.state,
    );
    output.result(json, plain)
}
