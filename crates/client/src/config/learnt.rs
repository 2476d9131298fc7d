//! Keeps the changes and the retirement that a client has verified, so that no later start trusts retired keys again.
//!
//! They go in a file of their own. The cluster file may be read-only, and a replica that shares it must not be pinned
//! before its operator means it to be. They belong to that path, so a copy that is kept for old receipts stays as it was.

use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard};

use quorate_types::crypto::Digest;
use quorate_types::message::Retirement;
use quorate_types::proof::EpochChain;

use super::{Cluster, read_text, variable};
use crate::atomic_file::{self, AtomicFile, PUBLIC};

type Known = (EpochChain, Option<Retirement>);

/// Shared by the clones of one [`Cluster`], so it holds within a process even if no file can be written.
#[derive(Debug, Default)]
pub struct Learnt {
    /// Beside the cluster file, and then in the user's state folder, for when that is read-only.
    places: Vec<PathBuf>,
    /// `None` until the places have been read.
    known: Mutex<Option<Known>>,
}

impl Learnt {
    pub fn of(cluster_file: &Path, cluster: Digest) -> Self {
        let state = variable("STATE_DIRECTORY").or_else(|| Some(variable("XDG_STATE_HOME")?.join("quorate")));
        let state = state.or_else(|| Some(std::env::home_dir()?.join(".local/state/quorate")));
        let (name, path) = (format!("{cluster:.16}.learnt"), blake3::hash(cluster_file.as_os_str().as_encoded_bytes()));
        let in_state = state.map(|folder| folder.join(format!("{:.16}.{name}", path.to_hex())));
        let places = [cluster_file.is_file().then(|| cluster_file.with_added_extension(&name)), in_state];
        Self {
            places: places.into_iter().flatten().filter(|place| place.is_absolute()).collect(),
            known: Mutex::default(),
        }
    }

    fn known(&self) -> MutexGuard<'_, Option<Known>> {
        self.known.lock().expect("nothing panics while it is held")
    }
}

impl Cluster {
    /// With whatever has been learnt since its file was written.
    #[doc(hidden)]
    pub fn recalled(&self) -> Self {
        let (epoch_chain, retirement) = self.learnt.known().get_or_insert_with(|| self.read_learnt()).clone();
        let epoch_chain =
            if epoch_chain.pinned() > self.epoch_chain.pinned() { epoch_chain } else { self.epoch_chain.clone() };
        Self { epoch_chain, retirement: self.retirement.clone().or(retirement), ..self.clone() }
    }

    /// Only what follows from the keys that it trusts counts.
    fn read_learnt(&self) -> Known {
        let (mut epoch_chain, mut retirement) = (self.epoch_chain.clone(), self.retirement.clone());
        for place in self.learnt.places.iter().filter(|place| place.is_file()) {
            let read = read_text(place).map_err(|error| error.to_string()).and_then(|text| Self::parse(&text));
            let followed = read.and_then(|learnt| {
                let changes = Vec::from_iter(learnt.epoch_chain.epoch_changes().cloned());
                let followed =
                    if self.believes(place) { epoch_chain.resume(&changes) } else { epoch_chain.extend(&changes) };
                retirement =
                    retirement.take().or(learnt.retirement.filter(|its| its.check(epoch_chain.newest()).is_ok()));
                followed.map_err(|flaw| format!("it does not follow from the cluster file: {flaw}"))
            });
            followed.unwrap_or_else(|cause| tracing::warn!("{} is ignored: {cause}", place.display()));
        }
        (epoch_chain.pin(), retirement)
    }

    /// Whether its owner could as well have chosen the cluster file.
    fn believes(&self, place: &Path) -> bool {
        let owner = |path: &Path| path.symlink_metadata().ok().map(|file| file.uid());
        let trusted = [Some(rustix::process::geteuid().as_raw()), self.path.as_deref().and_then(owner)];
        owner(place).is_some_and(|its| trusted.contains(&Some(its)))
    }

    /// Once a change of charter, or the retirement, has been verified.
    #[doc(hidden)]
    pub fn remember(&mut self) {
        self.epoch_chain = self.epoch_chain.clone().pin();
        // Another client, in this process or another, may have got further.
        let (epoch_chain, retirement) = self.recalled().read_learnt();
        *self.learnt.known() = Some((epoch_chain.clone(), retirement.clone()));
        let whole = Self { epoch_chain, retirement, ..self.clone() };
        let text = format!(
            "# What quorate has verified since the cluster file was written. Without this, it trusts retired keys again.\n{}",
            whole.to_toml_with_changes(),
        );
        let mut failures = Vec::new();
        for place in &self.learnt.places {
            let Err(error) = write(place, &text) else { return };
            failures.push(format!("{}: {error}", place.display()));
        }
        if !failures.is_empty() {
            let failures = failures.join("; ");
            tracing::warn!(
                "the cluster has changed, and that cannot be recorded ({failures}). Get its new cluster file"
            );
        }
    }
}

fn write(place: &Path, text: &str) -> io::Result<()> {
    place.parent().map_or(Ok(()), atomic_file::create_folder)?;
    let mut file = AtomicFile::begin(place, PUBLIC)?;
    file.write(text.as_bytes()).and_then(|()| file.finish(|_| true))
}
