//! `genesis`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use clap::Args;
use quorate_app::Applications;
use quorate_client::config::Cluster;
use quorate_client::entropy::random_bytes;
use quorate_types::crypto::PublicKey;
use quorate_types::membership::{ClientPolicy, Genesis, Mode, Origin, Rules};
use quorate_types::{ReplicaId, Versions};

use super::files::{load_card, load_cluster, load_member_card, require_absent, write_public};
use super::{Failure, Output, backup, fingerprint};
use crate::render::time;

#[derive(Args)]
pub struct Found {
    /// The cluster file to write; it is never overwritten
    file: PathBuf,
    /// The voters' cards; ids are given in this order
    #[arg(long = "replica", value_name = "CARD", required = true, num_args = 1..)]
    replicas: Vec<PathBuf>,
    /// Cards of members that follow without a vote
    #[arg(long = "learner", value_name = "CARD", num_args = 1..)]
    learners: Vec<PathBuf>,
    /// Cards of those who approve changes
    #[arg(long = "admin", value_name = "CARD", required = true, num_args = 1..)]
    admins: Vec<PathBuf>,
    /// How many admins must approve a change [default: more than half]
    #[arg(long)]
    threshold: Option<u16>,
    /// Cards of keys that start with every right
    #[arg(long = "client", value_name = "CARD", num_args = 1..)]
    clients: Vec<PathBuf>,
    /// Any key may be a client
    #[arg(long, conflicts_with = "clients")]
    open: bool,
    /// The protocol
    #[arg(long, value_enum, default_value = "pbft")]
    mode: Mode,
    /// Mark the cluster as one for experiments
    #[arg(long)]
    testnet: bool,
    /// Carry on from this backup of a cluster that has lost its quorum for good
    #[arg(long, value_name = "FILE", requires = "old_cluster")]
    from_backup: Option<PathBuf>,
    /// That cluster's file, to check the backup against
    #[arg(long, value_name = "FILE", requires = "from_backup")]
    old_cluster: Option<PathBuf>,
    #[command(flatten)]
    earlier: backup::Earlier,
    #[command(flatten)]
    trust: backup::Trust,
}

/// The threshold unless one is given.
pub fn majority(admins: usize) -> u16 {
    admins as u16 / 2 + 1
}

/// Refuses a key that two of the cards have.
fn distinct_keys<'a>(cards: impl IntoIterator<Item = &'a PathBuf>) -> Result<Vec<PublicKey>, Failure> {
    let mut owners = BTreeMap::new();
    let load = |path: &'a PathBuf| {
        let key = load_card(path)?.key;
        let twice = |first: &PathBuf| {
            Err(Failure::at(
                path,
                if first == path {
                    "it is given twice".into()
                } else {
                    format!("it has the same key as {}", first.display())
                },
                "Give each its own, from `quorate keygen`",
            ))
        };
        owners.insert(key, path).map_or(Ok(key), twice)
    };
    cards.into_iter().map(load).collect()
}

impl Found {
    pub fn run(self, applications: Applications, output: Output) -> Result<(), Failure> {
        let mut versions = applications.versions();
        require_absent(&self.file)?;
        let members = || self.replicas.iter().chain(&self.learners);
        distinct_keys(members().chain(&self.admins))?;
        distinct_keys(members().chain(&self.clients))?;
        let (mut voters, mut learners, mut addresses) = (BTreeMap::new(), BTreeMap::new(), BTreeMap::new());
        for (id, card) in (0..=ReplicaId::MAX).zip(members()) {
            let (key, both) = load_member_card(card)?;
            if usize::from(id) < self.replicas.len() { &mut voters } else { &mut learners }.insert(id, key);
            addresses.insert(id, both);
        }
        let listed = ClientPolicy::Listed(distinct_keys(&self.clients)?.into_iter().collect());
        let inherited = self.from_backup.as_deref().zip(self.old_cluster.as_deref());
        let inherited = inherited
            .map(|(file, old_cluster)| self.inherit(file, old_cluster, applications, &mut versions))
            .transpose()?;
        let genesis = Genesis {
            nonce: random_bytes(),
            mode: self.mode,
            testnet: self.testnet,
            rules: Rules::for_voters(voters.len()),
            voters,
            learners,
            admins: distinct_keys(&self.admins)?.into_iter().collect(),
            threshold: self.threshold.unwrap_or(majority(self.admins.len())),
            versions,
            clients: if self.open { ClientPolicy::Anyone } else { listed },
            origin: inherited.as_ref().map(|(origin, ..)| *origin),
        };
        let mut cluster = Cluster::new(genesis, addresses).map_err(|cause| {
            Failure::at(&self.file, cause, "Nothing was written: correct the cards or flags, and run this again")
        })?;
        if let Some((_, old, _)) = &inherited {
            cluster = cluster.carrying_on_for(old);
        }
        write_public(&self.file, &cluster.to_toml())?;
        cluster.members().faults().warning().iter().for_each(|warning| output.warn(warning));
        inherited.iter().for_each(|(.., loss)| output.notice(loss));
        fingerprint::describe(&cluster, output)
    }

    /// With the old cluster, and what is given up, in words. The state may need versions that this program lacks.
    fn inherit(
        &self,
        file: &Path,
        old_cluster: &Path,
        applications: Applications,
        versions: &mut Versions,
    ) -> Result<(Origin, Cluster, String), Failure> {
        let old = load_cluster(old_cluster)?;
        let checked = backup::check(file, &self.earlier, &old, applications)?;
        self.trust.require(file, &checked)?;
        if checked.origin.cluster != old.members().cluster() {
            return Err(Failure::at(
                file,
                "it is the backup that the old cluster itself started from",
                "Give --old-cluster the file of the cluster that it was saved from",
            ));
        }
        versions.raise(&checked.epoch_chain.as_of(checked.offer.certificate.epoch).charter().versions);
        let loss = format!(
            "The new cluster starts from the backup's state, after block {}, of {}. {} {}\nThis is given up:\n\
             - Every write after that block, even if it was acknowledged and has a receipt. Transfer ids from then can be used again.\n\
             - The old members, admins and genesis clients. Grants and revocations up to that block stay.\n\
             The old cluster must never run again, or there will be two ledgers. Have its admins sign: quorate admin retire\n",
            checked.origin.height,
            time(checked.offer.header.time.0),
            backup::blocks_in_words(&checked.blocks, checked.origin.height),
            checked.rests_on,
        );
        Ok((checked.origin, old, loss))
    }
}
