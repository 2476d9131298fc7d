//! `cluster.toml`: the genesis, and where each replica listens. It holds no secret.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{ConfigError, read_toml};
use crate::consensus;
use crate::crypto::{ClientPolicy, Genesis, Lease, Membership, Mode, PublicKey, Rules};
use crate::types::{Height, Millis, ReplicaId};

const FORMAT: u32 = 1;

/// A cluster's members and their addresses. Whoever writes this file chooses whom a client trusts.
#[derive(Clone, Debug)]
pub struct Cluster {
    members: Arc<Membership>,
    addresses: BTreeMap<ReplicaId, Addresses>,
}

#[derive(Clone, Debug)]
pub struct Addresses {
    pub peers: String,
    pub clients: String,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct ClusterFile {
    format: u32,
    mode: Mode,
    nonce: Nonce,
    #[serde(default)]
    testnet: bool,
    #[serde(default)]
    admins: Vec<Key>,
    #[serde(default)]
    clients: Vec<Key>,
    /// Any key may be a client.
    #[serde(default)]
    open: bool,
    rules: RulesFile,
    replica: Vec<ReplicaFile>,
}

/// None has a default: these are part of the cluster's id, which a later default would change.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct RulesFile {
    checkpoint_interval: Height,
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
struct Key(PublicKey);

impl TryFrom<String> for Key {
    type Error = crate::crypto::KeyError;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse().map(Self)
    }
}

impl From<Key> for String {
    fn from(key: Key) -> Self {
        key.0.to_string()
    }
}

#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
struct Nonce([u8; 32]);

impl TryFrom<String> for Nonce {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        hex::FromHex::from_hex(text.trim()).map(Self).map_err(|_| "the nonce is 64 hexadecimal digits")
    }
}

impl From<Nonce> for String {
    fn from(nonce: Nonce) -> Self {
        hex::encode(nonce.0)
    }
}

#[derive(Serialize, Deserialize)]
#[serde(try_from = "String")]
pub(super) struct Address(pub String);

impl TryFrom<String> for Address {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let text = text.trim();
        let is_name =
            |host: &str| !host.is_empty() && host.chars().all(|c| c.is_ascii_alphanumeric() || "-._".contains(c));
        let named_port = || text.rsplit_once(':').filter(|(host, _)| is_name(host))?.1.parse::<u16>().ok();
        match text.parse::<SocketAddr>().map(|address| address.port()).ok().or_else(named_port) {
            Some(1..) => Ok(Self(text.to_owned())),
            _ => Err("an address is HOST:PORT, such as 10.0.0.1:7100, [::1]:7100 or node.example.org:7100"),
        }
    }
}

/// A cluster file's text, without the file.
#[cfg(feature = "internals")]
pub fn parse_cluster(text: &str) -> Result<Cluster, String> {
    Cluster::from_file(toml::from_str(text).map_err(|error| error.to_string())?)
}

#[cfg(feature = "internals")]
pub fn members_of(cluster: &Cluster) -> Arc<Membership> {
    cluster.members.clone()
}

/// It has no addresses, so it can only verify.
#[cfg(feature = "internals")]
pub fn cluster_of(members: Arc<Membership>) -> Cluster {
    Cluster { members, addresses: BTreeMap::new() }
}

impl Cluster {
    /// Reads a `cluster.toml`.
    pub fn load(path: impl AsRef<Path>) -> Result<Self, ConfigError> {
        let path = path.as_ref();
        Self::from_file(read_toml(path)?).map_err(|cause| ConfigError::at(path, cause))
    }

    fn from_file(file: ClusterFile) -> Result<Self, String> {
        if file.format != FORMAT {
            return Err(format!("it is in format {}, and this program reads format {FORMAT}", file.format));
        }
        if file.open && !file.clients.is_empty() {
            return Err("with open = true any key is a client, so the clients list must be empty".into());
        }
        let (mut voters, mut learners, mut addresses) = (BTreeMap::new(), BTreeMap::new(), BTreeMap::new());
        for ReplicaFile { id, key, learner, peers, clients } in file.replica {
            let group = if learner { &mut learners } else { &mut voters };
            if group.insert(id, key.0).is_some() {
                return Err(format!("two replicas have the id {id}"));
            }
            addresses.insert(id, Addresses { peers: peers.0, clients: clients.0 });
        }
        let millis = |duration: Duration| Millis::try_from(duration.as_millis()).unwrap_or(Millis::MAX);
        let keys = |keys: Vec<Key>| keys.into_iter().map(|key| key.0).collect();
        let genesis = Genesis {
            nonce: file.nonce.0,
            mode: file.mode,
            testnet: file.testnet,
            voters,
            learners,
            admins: keys(file.admins),
            clients: if file.open { ClientPolicy::Anyone } else { ClientPolicy::Listed(keys(file.clients)) },
            rules: Rules {
                checkpoint_interval: file.rules.checkpoint_interval,
                clock_bound: millis(file.rules.clock_bound),
                max_lifetime: millis(file.rules.max_lifetime),
                id_retention: millis(file.rules.id_retention),
                lease: Lease { length: millis(file.rules.lease), margin: millis(file.rules.lease_margin) },
            },
        };
        Self::new(genesis, addresses)
    }

    pub(crate) fn new(genesis: Genesis, addresses: BTreeMap<ReplicaId, Addresses>) -> Result<Self, String> {
        let members = Membership::new(genesis).map_err(|error| error.to_string())?;
        consensus::check_limits(&members)?;
        let mut all: Vec<_> = addresses.values().flat_map(|both| [&both.peers, &both.clients]).collect();
        all.sort_unstable();
        if let Some([repeated, _]) = all.array_windows().find(|[a, b]| a == b) {
            return Err(format!("the address {repeated} is given twice"));
        }
        Ok(Self { members: Arc::new(members), addresses })
    }

    #[cfg(feature = "server")]
    pub(crate) fn to_toml(&self) -> String {
        let Genesis { nonce, mode, testnet, admins, clients, rules, .. } = self.members.genesis();
        let replica = |(id, key)| {
            let Addresses { peers, clients } = self.addresses(id).clone();
            ReplicaFile {
                id,
                key: Key(key),
                learner: !self.members.is_voter(id),
                peers: Address(peers),
                clients: Address(clients),
            }
        };
        let file = ClusterFile {
            format: FORMAT,
            mode: *mode,
            nonce: Nonce(*nonce),
            testnet: *testnet,
            admins: admins.iter().copied().map(Key).collect(),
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
            },
            replica: self.members.all().map(replica).collect(),
        };
        let body = toml::to_string(&file).expect("every field has a TOML form");
        format!("# Addresses may be changed. Everything else makes up the cluster's id.\n{body}")
    }

    pub(crate) fn members(&self) -> &Arc<Membership> {
        &self.members
    }

    /// The id must be a member's.
    pub(crate) fn addresses(&self, id: ReplicaId) -> &Addresses {
        &self.addresses[&id]
    }
}
