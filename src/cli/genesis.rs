//! `genesis`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use clap::Args;
use quorate_app::Applications;
use quorate_client::config::Cluster;
use quorate_client::entropy::random_bytes;
use quorate_types::membership::{ClientPolicy, Genesis, Mode, Origin, Rules};
use quorate_types::{ReplicaId, Versions};

use super::files::{load_card, load_cluster, load_member_card, require_absent, write_public};
use super::{Failure, Output, backup, fingerprint};
use crate::config::Card;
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
fn require_distinct<'a>(cards: impl Iterator<Item = &'a (&'a PathBuf, Card)>) -> Result<(), Failure> {
    let mut owners = BTreeMap::new();
    for (path, card) in cards {
        let cause = match owners.insert(card.key, path) {
            None => continue,
            Some(first) if first == path => "it is given twice".into(),
            Some(first) => format!("it has the same key as {}", first.display()),
        };
        return Err(Failure::at(path, cause, "Give each its own, from `quorate keygen`"));
    }
    Ok(())
}

fn load_all(paths: &[PathBuf]) -> Result<Vec<(&PathBuf, Card)>, Failure> {
    paths.iter().map(|path| Ok((path, load_card(path)?))).collect()
}

impl Found {
    pub fn run(self, applications: Applications, output: Output) -> Result<(), Failure> {
        let mut versions = applications.versions();
        require_absent(&self.file)?;
        let (mut members, (mut voters, mut learners, mut addresses)) =
            (Vec::new(), <(BTreeMap<_, _>, BTreeMap<_, _>, BTreeMap<_, _>)>::default());
        for (id, path) in (0..=ReplicaId::MAX).zip(self.replicas.iter().chain(&self.learners)) {
            let (card, both) = load_member_card(path)?;
            if usize::from(id) < self.replicas.len() { &mut voters } else { &mut learners }.insert(id, card.key);
            addresses.insert(id, both);
            members.push((path, card));
        }
        let (admins, clients) = (load_all(&self.admins)?, load_all(&self.clients)?);
        require_distinct(members.iter().chain(&admins))?;
        require_distinct(members.iter().chain(&clients))?;
        let names = Card::names(members.iter().chain(&clients).chain(&admins).map(|(_, card)| card));
        let listed = ClientPolicy::Listed(clients.iter().map(|(_, card)| card.key).collect());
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
            admins: admins.iter().map(|(_, card)| card.key).collect(),
            threshold: self.threshold.unwrap_or(majority(self.admins.len())),
            versions,
            clients: if self.open { ClientPolicy::Anyone } else { listed },
            origin: inherited.as_ref().map(|(origin, ..)| *origin),
        };
        let mut cluster = Cluster::new(genesis, addresses).map(|cluster| cluster.named(names)).map_err(|cause| {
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
        let checked = backup::check(&backup::Series::new(file, &self.earlier)?, &old, applications)?;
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
