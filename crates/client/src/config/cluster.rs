//! `cluster.toml`: the genesis, where its replicas listen, and each change since. It holds no secret.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use quorate_types::crypto::{Digest, Invalid, PublicKey, Signature};
use quorate_types::document::{self, FORMAT, hexadecimal};
use quorate_types::limits::MAX_KEPT_CHANGES;
use quorate_types::membership::{ClientPolicy, Genesis, Lease, Membership, Mode, Origin, Rules};
use quorate_types::message::{Approvals, EpochChangeProof, Retirement};
use quorate_types::proof::EpochChain;
use quorate_types::proof::text_forms::{EpochChangeFile, Hex32, NamesFile};
use quorate_types::{Address, Addresses, Epoch, Height, Millis, Name, Names, ReplicaId, Versions, codec};
use serde::{Deserialize, Serialize};

use super::learnt::Learnt;
use super::{ConfigError, read_text};
use crate::atomic_file::AtomicFile;

const KIND: &str = "cluster";

/// A cluster's members and their addresses. Whoever writes this file chooses whom a client trusts.
#[derive(Clone, Debug)]
pub struct Cluster {
    pub(super) epoch_chain: EpochChain,
    /// Of the founding members.
    pub(super) addresses: Arc<BTreeMap<ReplicaId, Addresses>>,
    /// Those that the founders' cards gave.
    pub(super) names: Arc<Names>,
    /// The founding members of each cluster that this one carries on for, the oldest first.
    pub(super) predecessors: Vec<Arc<Membership>>,
    pub(super) retirement: Option<Retirement>,
    /// Where it was read from.
    pub(super) path: Option<Arc<Path>>,
    pub(super) learnt: Arc<Learnt>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct ClusterFile {
    kind: String,
    format: u32,
    mode: Mode,
    nonce: Hex32,
    #[serde(default)]
    testnet: bool,
    #[serde(default)]
    admins: Vec<Key>,
    threshold: u16,
    #[serde(default)]
    clients: Vec<Key>,
    /// Any key may be a client.
    #[serde(default)]
    open: bool,
    rules: RulesFile,
    origin: Option<OriginFile>,
    versions: Versions,
    #[serde(default, skip_serializing_if = "NamesFile::is_empty")]
    names: NamesFile,
    replica: Vec<ReplicaFile>,
    #[serde(default, skip_serializing)]
    change: Vec<EpochChangeFile>,
    #[serde(default, skip_serializing)]
    retirement: Vec<ApprovalFile>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ApprovalFile {
    key: Key,
    #[serde(with = "hexadecimal")]
    signature: [u8; 64],
}

impl ApprovalFile {
    pub fn list(approvals: &Approvals) -> Vec<Self> {
        approvals.iter().map(|(&key, signature)| Self { key: Key(key), signature: signature.0 }).collect()
    }

    pub fn approvals(list: &[Self]) -> Approvals {
        list.iter().map(|each| (each.key.0, Signature(each.signature))).collect()
    }
}

#[derive(Serialize, Deserialize)]
struct EncodedGenesis(#[serde(with = "hexadecimal")] Vec<u8>);

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct OriginFile {
    cluster: Hex32,
    height: Height,
    checkpoint: Hex32,
    /// That cluster's, and then that of each cluster before it. Their digests are their ids, so they add no trust.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    geneses: Vec<EncodedGenesis>,
}

/// None has a default: these are part of the cluster's id, which a later default would change.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct RulesFile {
    checkpoint_interval: u64,
    #[serde(with = "humantime_serde")]
    clock_bound: Duration,
    #[serde(with = "humantime_serde")]
    max_lifetime: Duration,
    #[serde(with = "humantime_serde")]
    id_retention: Duration,
    #[serde(with = "humantime_serde")]
    lease: Duration,
    #[serde(with = "humantime_serde")]
    lease_margin: Duration,
    #[serde(with = "humantime_serde")]
    rejoin_period: Duration,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct ReplicaFile {
    id: ReplicaId,
    key: Key,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    learner: bool,
    peers: Address,
    clients: Address,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Key(pub PublicKey);

impl TryFrom<String> for Key {
    type Error = quorate_types::crypto::KeyError;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse().map(Self)
    }
}

impl From<Key> for String {
    fn from(key: Key) -> Self {
        key.0.to_string()
    }
}

impl Cluster {
    /// Reads a `cluster.toml`.
    pub fn load(path: impl AsRef<Path>) -> Result<Self, ConfigError> {
        Self::read_from(path.as_ref(), &read_text(path.as_ref())?)
    }

    #[doc(hidden)]
    pub fn read_from(path: &Path, text: &str) -> Result<Self, ConfigError> {
        let cluster = Self::parse(text).map_err(|cause| ConfigError::at(path, cause))?;
        let path = std::path::absolute(path).map_err(|error| ConfigError::at(path, error))?;
        let learnt = Arc::new(Learnt::of(&path, cluster.members().cluster()));
        Ok(Self { path: Some(path.into()), learnt, ..cluster })
    }

    #[doc(hidden)]
    pub fn parse(text: &str) -> Result<Self, String> {
        let (mut file, changes): (ClusterFile, _) = document::from_toml_with_list(text, KIND, "change")?;
        file.change.extend(changes);
        if file.open && !file.clients.is_empty() {
            return Err("with open = true any key is a client, so the clients list must be empty".into());
        }
        let (mut voters, mut learners, mut addresses) = (BTreeMap::new(), BTreeMap::new(), BTreeMap::new());
        for ReplicaFile { id, key, learner, peers, clients } in file.replica {
            let group = if learner { &mut learners } else { &mut voters };
            if group.insert(id, key.0).is_some() {
                return Err(format!("two replicas have the id {id}"));
            }
            addresses.insert(id, Addresses { peers, clients });
        }
        let millis = |duration: Duration| Millis::try_from(duration.as_millis()).unwrap_or(Millis::MAX);
        let keys = |list: &str, keys: Vec<Key>| {
            let mut set = BTreeSet::new();
            let twice = keys.into_iter().find(|key| !set.insert(key.0));
            twice.map_or(Ok(set), |key| Err(format!("the key {:.16} is twice among the {list}", key.0)))
        };
        let genesis = Genesis {
            nonce: file.nonce.0,
            mode: file.mode,
            testnet: file.testnet,
            voters,
            learners,
            admins: keys("admins", file.admins)?,
            threshold: file.threshold,
            versions: file.versions,
            clients: if file.open {
                ClientPolicy::Anyone
            } else {
                ClientPolicy::Listed(keys("clients", file.clients)?)
            },
            rules: Rules {
                checkpoint_interval: file.rules.checkpoint_interval,
                clock_bound: millis(file.rules.clock_bound),
                max_lifetime: millis(file.rules.max_lifetime),
                id_retention: millis(file.rules.id_retention),
                lease: Lease { length: millis(file.rules.lease), margin: millis(file.rules.lease_margin) },
                rejoin_period: millis(file.rules.rejoin_period),
            },
            origin: file.origin.as_ref().map(|OriginFile { cluster, height, checkpoint, .. }| Origin {
                cluster: Digest(cluster.0),
                height: *height,
                checkpoint: Digest(checkpoint.0),
            }),
        };
        let mut cluster = Self::new(genesis, addresses)?.named(file.names.into());
        for EncodedGenesis(bytes) in file.origin.into_iter().flat_map(|origin| origin.geneses) {
            let successor = cluster.predecessors.first().unwrap_or(cluster.epoch_chain.first());
            let members = codec::decode(&bytes).ok().and_then(|genesis| Membership::new(genesis).ok());
            let members =
                members.filter(|it| successor.genesis().origin.is_some_and(|origin| origin.cluster == it.cluster()));
            cluster
                .predecessors
                .insert(0, Arc::new(members.ok_or("origin.geneses are not those of the earlier clusters")?));
        }
        let read = |(number, change)| {
            EpochChangeProof::try_from(change).map_err(|cause| format!("in change {number}, {cause}"))
        };
        let changes = (1u64..).zip(file.change).map(read).collect::<Result<Vec<_>, _>>()?;
        // A file keeps only the latest changes, so it may begin after the first.
        if changes.first().is_some_and(|oldest| oldest.next.number > 1) {
            cluster
                .epoch_chain
                .resume(&changes)
                .map_err(|flaw| format!("its changes do not follow from each other: {flaw}"))?;
        }
        let resumed = if cluster.members().epoch() > Epoch::FIRST { changes.len() } else { 0 };
        for (number, epoch_change) in (1..).zip(changes).skip(resumed) {
            let in_turn = epoch_change.next.number == number && epoch_change.closing.epoch >= cluster.members().epoch();
            let followed = Invalid::unless(in_turn, "a change is missing")
                .and_then(|()| cluster.epoch_chain.extend([&epoch_change]));
            followed.map_err(|flaw| format!("change {number} does not follow from what is above it: {flaw}"))?;
        }
        if !file.retirement.is_empty() {
            let retirement = Retirement { approvals: ApprovalFile::approvals(&file.retirement) };
            if !cluster.epoch_chain.epochs().any(|members| retirement.check(members).is_ok()) {
                return Err("its retirement is not approved by enough of the admins".into());
            }
            cluster.retirement = Some(retirement);
        }
        Ok(Self { epoch_chain: cluster.epoch_chain.pin(), ..cluster })
    }

    #[doc(hidden)]
    pub fn new(genesis: Genesis, addresses: BTreeMap<ReplicaId, Addresses>) -> Result<Self, String> {
        let members = Membership::new(genesis).map_err(|error| error.to_string())?;
        members.check_limits()?;
        members.rules().check_rejoin_period().map_err(|error| error.to_string())?;
        if let Some(repeated) = Addresses::repeated(addresses.values()) {
            return Err(format!("the address {repeated} is given twice"));
        }
        Ok(Self::of(EpochChain::new(Arc::new(members)), addresses))
    }

    /// It can only verify.
    #[doc(hidden)]
    pub fn without_addresses(epoch_chain: EpochChain) -> Self {
        Self::of(epoch_chain, BTreeMap::new())
    }

    #[doc(hidden)]
    pub fn of(epoch_chain: EpochChain, addresses: BTreeMap<ReplicaId, Addresses>) -> Self {
        Self {
            epoch_chain,
            addresses: Arc::new(addresses),
            names: Arc::default(),
            predecessors: Vec::new(),
            retirement: None,
            path: None,
            learnt: Arc::default(),
        }
    }

    #[doc(hidden)]
    pub fn named(self, founders: Names) -> Self {
        Self { names: Arc::new(founders), ..self }
    }

    /// The latest that is known, of a member, an admin or a founding client.
    #[doc(hidden)]
    pub fn name(&self, key: &PublicKey) -> Option<&Name> {
        self.epoch_chain
            .epochs()
            .rev()
            .find_map(|members| members.charter().extension.names.get(key))
            .or(self.names.get(key))
    }

    #[doc(hidden)]
    pub fn member_name(&self, id: ReplicaId) -> Option<&Name> {
        self.name(&self.epoch_chain.epochs().rev().find_map(|members| members.charter().key(id))?)
    }

    #[doc(hidden)]
    pub fn carrying_on_for(self, old: &Self) -> Self {
        Self { predecessors: old.succession(), ..self }
    }

    /// The founding members of each earlier cluster that the file names, and then this one's.
    #[doc(hidden)]
    pub fn succession(&self) -> Vec<Arc<Membership>> {
        self.predecessors.iter().chain([self.epoch_chain.first()]).cloned().collect()
    }

    #[doc(hidden)]
    pub fn retirement(&self) -> Option<&Retirement> {
        self.retirement.as_ref()
    }

    /// For a retirement that the newest admins have approved. It is obeyed even if the file cannot take it.
    #[doc(hidden)]
    pub fn retire(&mut self, retirement: Retirement) -> Result<(), ConfigError> {
        self.retirement = Some(retirement);
        self.remember();
        let Some(path) = self.path.as_ref().filter(|path| path.is_file()) else { return Ok(()) };
        let text = read_text(path)?;
        let written = Self::parse(&text).map_err(|cause| ConfigError::at(path, cause))?;
        // The new cluster's file may have taken its place.
        if written.members().cluster() != self.members().cluster() || written.retirement.is_some() {
            return Ok(());
        }
        let text = self.update(text, &written) + &self.retirement_tables();
        AtomicFile::rewrite(path, &text).map_err(|error| ConfigError::at(path, format!("cannot write it: {error}")))
    }

    fn retirement_tables(&self) -> String {
        #[derive(Serialize)]
        struct Addition {
            retirement: Vec<ApprovalFile>,
        }
        let text = |retirement: &Retirement| {
            let tables = toml::to_string(&Addition { retirement: ApprovalFile::list(&retirement.approvals) });
            format!("\n# The admins have retired this cluster.\n{}", tables.expect("every field has a TOML form"))
        };
        self.retirement.as_ref().map(text).unwrap_or_default()
    }

    /// The text of a file, made to pin the newest epoch. It only grows, so comments stay, until it has twice the changes
    /// that are kept. It is then written afresh.
    #[doc(hidden)]
    pub fn update(&self, text: String, written: &Self) -> String {
        let oldest = self.epoch_chain.epoch_changes().next().map_or(0, |oldest| oldest.next.number);
        let follows_on = oldest <= written.members().charter().number + 1;
        let longer = text + &self.changes_after(written.epoch_chain.pinned());
        if follows_on && (oldest <= 1 || longer.matches("[[change]]").count() <= 2 * MAX_KEPT_CHANGES) {
            longer
        } else {
            Self { epoch_chain: self.epoch_chain.clone(), ..written.clone() }.to_toml_with_changes()
        }
    }

    #[doc(hidden)]
    pub fn to_toml_with_changes(&self) -> String {
        self.to_toml() + &self.changes_after(Epoch::FIRST) + &self.retirement_tables()
    }

    /// What to add to the text of a file that is pinned at this epoch, to pin the newest.
    fn changes_after(&self, pinned: Epoch) -> String {
        #[derive(Serialize)]
        struct Addition {
            change: [EpochChangeFile; 1],
        }
        let text = |epoch_change: &EpochChangeProof| {
            let (epoch, addition) = (epoch_change.closing.epoch.next(), Addition { change: [epoch_change.into()] });
            let table = toml::to_string(&addition).expect("every field has a TOML form");
            format!("\n# From epoch {epoch}: {}.\n{table}", self.epoch_chain.as_of(epoch))
        };
        self.epoch_chain
            .changes_through(Epoch::MAX)
            .iter()
            .filter(|epoch_change| epoch_change.closing.epoch >= pinned)
            .map(text)
            .collect()
    }

    /// The genesis alone.
    #[doc(hidden)]
    pub fn to_toml(&self) -> String {
        let first = self.epoch_chain.first();
        let Genesis { nonce, mode, testnet, admins, threshold, versions, clients, rules, origin, .. } = first.genesis();
        let replica = |(id, key)| {
            let Addresses { peers, clients } = self.addresses[&id].clone();
            ReplicaFile { id, key: Key(key), learner: !first.is_voter(id), peers, clients }
        };
        let file = ClusterFile {
            kind: KIND.into(),
            format: FORMAT,
            mode: *mode,
            nonce: Hex32(*nonce),
            testnet: *testnet,
            admins: admins.iter().copied().map(Key).collect(),
            threshold: *threshold,
            versions: versions.clone(),
            clients: match clients {
                ClientPolicy::Anyone => Vec::new(),
                ClientPolicy::Listed(keys) => keys.iter().copied().map(Key).collect(),
            },
            open: *clients == ClientPolicy::Anyone,
            rules: RulesFile {
                checkpoint_interval: rules.checkpoint_interval,
                clock_bound: Duration::from_millis(rules.clock_bound),
                max_lifetime: Duration::from_millis(rules.max_lifetime),
                id_retention: Duration::from_millis(rules.id_retention),
                lease: Duration::from_millis(rules.lease.length),
                lease_margin: Duration::from_millis(rules.lease.margin),
                rejoin_period: Duration::from_millis(rules.rejoin_period),
            },
            origin: origin.map(|Origin { cluster, height, checkpoint }| OriginFile {
                cluster: Hex32(cluster.0),
                height,
                checkpoint: Hex32(checkpoint.0),
                geneses: self.predecessors.iter().rev().map(|it| EncodedGenesis(codec::encode(it.genesis()))).collect(),
            }),
            names: (&*self.names).into(),
            replica: first.all().map(replica).collect(),
            change: Vec::new(),
            retirement: Vec::new(),
        };
        let body = toml::to_string(&file).expect("every field has a TOML form");
        let names = if self.names.is_empty() { "" } else { ", and the table of names," };
        format!(
            "# The founding members' addresses{names} may be edited. Everything else is signed, or makes up the cluster's id.\n{body}"
        )
    }

    #[doc(hidden)]
    pub fn epoch_chain(&self) -> &EpochChain {
        &self.epoch_chain
    }

    #[doc(hidden)]
    pub fn epoch_chain_mut(&mut self) -> &mut EpochChain {
        &mut self.epoch_chain
    }

    /// Of the newest epoch.
    #[doc(hidden)]
    pub fn members(&self) -> &Arc<Membership> {
        self.epoch_chain.newest()
    }

    /// Those before the latest, if the admins have moved it.
    #[doc(hidden)]
    pub fn earlier_addresses(&self, id: ReplicaId) -> Option<&Addresses> {
        let set = self.epoch_chain.epochs().rev().filter_map(|members| members.charter().addresses.get(&id));
        set.chain(self.addresses.get(&id)).find(|its| *its != self.addresses(id))
    }

    /// The latest that are known. The id must be that of a member of some epoch.
    #[doc(hidden)]
    pub fn addresses(&self, id: ReplicaId) -> &Addresses {
        let set = self.epoch_chain.epochs().rev().find_map(|members| members.charter().addresses.get(&id));
        set.unwrap_or_else(|| &self.addresses[&id])
    }
}
