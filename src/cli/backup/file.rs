//! Reads backup files, for `backup`, `genesis` and `node init`.

use std::path::{Path, PathBuf};

use clap::Args;
use indicatif::ProgressBar;
use quorate_app::Applications;
use quorate_client::config::Cluster;
use quorate_replica::Disk;
use quorate_replica::execution::{StoreError, Tip};
use quorate_types::crypto::merkle::Frontier;
use quorate_types::membership::Origin;
use quorate_types::message::{Offer, StateEntry};
use quorate_types::proof::{Block, EpochChain};
use quorate_types::{Height, HeightSet};

use super::source::{Opened, Source};
use crate::audit::{AuditError, Rerun};
use crate::backup::{BackupError, Corroboration, Sink};
use crate::cli::files::CHECK_PATH;
use crate::cli::{Failure, progress};
use crate::render::chain;
use crate::store::NewDataDir;

#[derive(Args, Clone, Default)]
pub struct Earlier {
    /// A backup that this one extends, for its blocks; give each, in any order
    #[arg(long = "extends", value_name = "FILE")]
    files: Vec<PathBuf>,
}

/// A backup, and those that it extends.
pub struct Series {
    last: Source,
    earlier: Vec<Source>,
}

impl Series {
    pub fn new(last: &Path, earlier: &Earlier) -> Result<Self, Failure> {
        Ok(Self {
            last: Source::new(last)?,
            earlier: earlier.files.iter().map(|path| Source::new(path)).collect::<Result<_, _>>()?,
        })
    }

    pub fn of(last: Source) -> Self {
        Self { last, earlier: Vec::new() }
    }

    pub fn rereadable(self, near: &Path) -> Result<Self, Failure> {
        let earlier = self.earlier.into_iter().map(|source| source.rereadable(near)).collect::<Result<_, _>>()?;
        Ok(Self { last: self.last.rereadable(near)?, earlier })
    }
}

#[derive(Args, Clone, Copy)]
pub struct Trust {
    /// Take a backup from before the last change that the cluster file pins, which is safe only if nobody else could alter the file
    #[arg(long)]
    trust_retired_keys: bool,
    /// Take a backup from one replica's folder whose state nothing else proves
    #[arg(long)]
    trust_replica: bool,
}

/// A sound backup.
pub struct Checked {
    pub offer: Offer,
    pub origin: Origin,
    /// The cluster file's epochs, and any later ones that the backup has proved.
    pub epoch_chain: EpochChain,
    pub blocks: HeightSet,
    pub rests_on: String,
    /// False if its state is one replica's word.
    pub proved: bool,
    /// Whether it ends with blocks that one replica had only voted for.
    pub undecided: bool,
}

impl Trust {
    pub fn require(self, path: &Path, backup: &Checked) -> Result<(), Failure> {
        let (epoch, own) =
            (backup.offer.certificate.epoch, backup.origin.cluster == backup.epoch_chain.first().cluster());
        if own && epoch < backup.epoch_chain.pinned() && !self.trust_retired_keys {
            return Err(Failure::no(
                format!(
                    "{} was signed in epoch {epoch}, by keys that the cluster file has retired, so whoever holds those \
                     could have made it",
                    path.display()
                ),
                "Use a later backup, or if you have kept this one safe yourself: --trust-retired-keys",
            ));
        }
        if !backup.proved && !self.trust_replica {
            return Err(Failure::no(
                format!("{} is not proved. {}", path.display(), backup.rests_on.trim_end_matches('.')),
                "Use another backup, or if every party takes that replica's word: --trust-replica",
            ));
        }
        Ok(())
    }
}

pub(super) fn refusal(path: &Path) -> impl Fn(BackupError) -> Failure {
    move |error| match error {
        BackupError::Io(_) => Failure::at(path, error, CHECK_PATH),
        BackupError::Store(_) | BackupError::Replay(AuditError::Store(_)) => {
            Failure::at(path, error, "Check that the data folder and the temporary folder have room")
        }
        _ => Failure::no(
            format!("{} cannot be used: {error}", path.display()),
            "Check the cluster file, or use another file from `quorate backup save`",
        ),
    }
}

/// Counts what passes, and keeps the entries of the earlier files from the sink.
struct Passage<'a, S> {
    sink: &'a mut S,
    is_last: bool,
    held: HeightSet,
    bar: ProgressBar,
}

impl<S: Sink> Sink for Passage<'_, S> {
    fn entries(&mut self, entries: &[StateEntry]) -> Result<(), BackupError> {
        self.bar.inc(if self.is_last { entries.len() as u64 } else { 0 });
        if self.is_last { self.sink.entries(entries) } else { Ok(()) }
    }

    fn blocks(&mut self, history: Frontier, blocks: &[Block]) -> Result<(), BackupError> {
        self.bar.inc(blocks.len() as u64);
        blocks.iter().for_each(|block| self.held.insert(block.header.height..=block.header.height));
        self.sink.blocks(history, blocks)
    }
}

/// The earlier files need no signatures, since the last one's header commits to all that they hold.
fn read_all(series: &Series, last: Opened, sink: &mut impl Sink) -> Result<(Tip, HeightSet), Failure> {
    let opened = series.earlier.iter().map(|source| Ok((source.path.as_path(), source.open()?)));
    let mut files = opened.collect::<Result<Vec<_>, Failure>>()?;
    files.sort_by_key(|(_, backup)| (backup.offer().header.height, backup.extends()));
    let checkpoint = last.offer().certificate.body;
    let bar = progress::counting("entries and blocks", checkpoint.entries.saturating_add(checkpoint.height.0));
    let (mut passage, mut before) = (Passage { sink, is_last: false, held: HeightSet::default(), bar }, None);
    let mut read = |path, mut backup: Opened, is_last| {
        passage.is_last = is_last;
        let earlier = before.replace(backup.offer().clone());
        backup.read(earlier.as_ref(), &mut passage).map_err(refusal(path))
    };
    files.into_iter().try_for_each(|(path, backup)| read(path, backup, false).map(drop))?;
    Ok((read(&series.last.path, last, true)?, passage.held))
}

pub fn check(series: &Series, cluster: &Cluster, applications: Applications) -> Result<Checked, Failure> {
    let (path, backup) = (&series.last.path, series.last.open()?);
    let epoch_chain = backup.check_signatures(cluster.recalled().epoch_chain()).map_err(refusal(path))?;
    let (offer, origin, testimony) = (backup.offer().clone(), backup.as_origin(), backup.testimony().cloned());
    let (members, is_origin) =
        (epoch_chain.as_of(offer.certificate.epoch), epoch_chain.first().genesis().origin == Some(origin));
    let (faults, voters) =
        (members.faults(), offer.certificate.signatures.keys().filter(|&&id| members.is_voter(id)).count());
    let certified = is_origin || voters >= faults.weak_quorum();
    let undecided = !is_origin && testimony.as_ref().is_some_and(|testimony| testimony.decided < offer.header.height);

    let mut scratch = None;
    let corroborate = |testimony| {
        let folder =
            tempfile::tempdir().map_err(|error| StoreError::Failed(format!("in the temporary folder: {error}")))?;
        let rerun = Rerun::new(cluster, applications, scratch.insert(folder).path())?;
        Corroboration::new(testimony, members, rerun)
            .map_err(|flaw| BackupError::Damaged(format!("in its votes, {flaw}")))
    };
    let corroboration = testimony.clone().filter(|_| !certified).map(corroborate).transpose();
    let mut corroboration = corroboration.map_err(refusal(path))?;
    let (tip, blocks) = read_all(series, backup, &mut corroboration)?;
    let replayed = corroboration.and_then(|it| it.state()).filter(|state| state.height == tip.header.height);
    if replayed.is_some_and(|state| state != tip.checkpoint()) {
        return Err(refusal(path)(BackupError::Damaged("its state is not the one that its blocks lead to".into())));
    }

    let usual = chain::rests_on(&epoch_chain, offer.certificate.epoch);
    let rests_on = match testimony {
        _ if is_origin => "This rests on the cluster file, which names that very state as its start.".into(),
        None => usual,
        Some(testimony) => {
            let (id, last) = (testimony.replica, offer.header.height);
            let proof = match (certified, replayed) {
                _ if voters >= faults.quorum() => format!("A quorum signed that state. {usual}"),
                (true, _) => format!("Enough voters signed that state for one to be honest. {usual}"),
                (false, Some(_)) => {
                    format!("A quorum's signatures cover every block, and running them all gives that state. {usual}")
                }
                (false, None) => "Only its own signature covers that state, and the chain is too incomplete to run \
                    again. So this rests on that replica not lying."
                    .into(),
            };
            let voted = HeightSet::of(testimony.decided.saturating_add(1)..=last);
            let voted = (!voted.is_empty()).then(|| {
                format!(" It had voted for blocks {voted}, and not yet run them. They are kept, since others may have acknowledged them.")
            });
            format!("It was read from the folder of replica {id}. {proof}{}", voted.unwrap_or_default())
        }
    };
    Ok(Checked { offer, origin, epoch_chain, blocks, rests_on, proved: certified || replayed.is_some(), undecided })
}

struct Filling<D>(D);

impl<D: Disk> Sink for Filling<D> {
    fn entries(&mut self, entries: &[StateEntry]) -> Result<(), BackupError> {
        Ok(self.0.stage(entries)?)
    }

    fn blocks(&mut self, history: Frontier, blocks: &[Block]) -> Result<(), BackupError> {
        Ok(self.0.backfill(history, blocks)?)
    }
}

/// Returns the state's height, and the blocks that the files hold.
pub fn fill(folder: &NewDataDir, series: &Series, epoch_chain: &EpochChain) -> Result<(Height, HeightSet), Failure> {
    let (path, backup, state) = (&series.last.path, series.last.open()?, folder.open()?.1);
    backup.check_signatures(epoch_chain).map_err(refusal(path))?;
    let (height, unstored) = (backup.offer().header.height, |error: StoreError| refusal(path)(error.into()));
    let mut filling = Filling(state.disk(None).map_err(unstored)?);
    filling.0.mark_missing(Height(1)..=height).map_err(unstored)?;
    let (tip, blocks) = read_all(series, backup, &mut filling)?;
    filling.0.install(Some(&tip)).map(|()| (height, blocks)).map_err(unstored)
}
