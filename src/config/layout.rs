//! The folder that `init` writes: every file of a cluster on one machine.

use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};

use quorate_client::atomic_file::{AtomicFile, PRIVATE, create_folder};
use quorate_client::config::{Cluster, ConfigError};
use quorate_client::entropy::random_bytes;
use quorate_types::crypto::SecretKey;
use quorate_types::membership::{ClientPolicy, Genesis, Mode, Rules};
use quorate_types::{Address, Addresses, ReplicaId, Versions};

use super::NodeConfig;
use crate::store::{NewDataDir, Owner};

pub const DEFAULT_BASE_PORT: u16 = 7100;
pub const PORTS_PER_REPLICA: u16 = 10;
pub const READABLE: u32 = 0o644;

#[derive(Clone, Debug)]
pub struct ClusterSpec {
    pub voters: ReplicaId,
    /// Their ids follow the voters'.
    pub learners: ReplicaId,
    pub mode: Mode,
    pub base_port: u16,
    /// One for each replica, or none for loopback.
    pub hosts: Vec<String>,
    pub testnet: bool,
    pub rules: Rules,
}

impl ClusterSpec {
    pub fn new(mode: Mode, voters: ReplicaId, base_port: u16) -> Self {
        Self {
            voters,
            learners: 0,
            mode,
            base_port,
            hosts: Vec::new(),
            testnet: false,
            rules: Rules::for_voters(voters.into()),
        }
    }
}

#[derive(Clone, Debug)]
pub struct Layout(pub PathBuf);

impl Layout {
    pub fn cluster_file(&self) -> PathBuf {
        self.0.join("cluster.toml")
    }

    pub fn client_key(&self) -> PathBuf {
        self.0.join("client.pem")
    }

    pub fn admin_key(&self) -> PathBuf {
        self.0.join("admin.pem")
    }

    pub fn node(&self, id: ReplicaId) -> PathBuf {
        self.0.join(format!("node-{id}"))
    }

    pub fn node_file(&self, id: ReplicaId) -> PathBuf {
        self.node(id).join("node.toml")
    }

    pub fn create(&self, spec: ClusterSpec) -> Result<Cluster, ConfigError> {
        self.create_amended(spec, |_, _| {})
    }

    /// Writes nothing if any of its files is there already.
    pub fn create_amended(
        &self,
        spec: ClusterSpec,
        amend: impl FnOnce(&mut Genesis, &[(ReplicaId, SecretKey)]),
    ) -> Result<Cluster, ConfigError> {
        let ClusterSpec { voters, learners, mode, base_port, hosts, testnet, rules } = spec;
        let replicas = voters + learners;
        let last_port = u32::from(base_port) + u32::from(PORTS_PER_REPLICA) * u32::from(replicas.saturating_sub(1)) + 2;
        if base_port == 0 || last_port > u16::MAX.into() {
            return Err(ConfigError::at(
                &self.0,
                format!("ports {base_port} to {last_port} are not all from 1 to 65535"),
            ));
        }
        let new_key = || SecretKey::from_seed(random_bytes());
        let (client, admin) = (new_key(), new_key());
        let keys: Vec<_> = (0..replicas).map(|id| (id, new_key())).collect();
        let public = |keys: &[(ReplicaId, SecretKey)]| keys.iter().map(|(id, key)| (*id, key.public())).collect();
        let (voters, learners) = keys.split_at(voters.into());
        let mut genesis = Genesis {
            nonce: random_bytes(),
            mode,
            testnet,
            voters: public(voters),
            learners: public(learners),
            admins: BTreeSet::from([admin.public()]),
            clients: ClientPolicy::Listed(BTreeSet::from([client.public()])),
            threshold: 1,
            versions: Versions::built_in(),
            rules,
            origin: None,
        };
        amend(&mut genesis, &keys);
        let address = |id: ReplicaId, offset| Address::loopback(base_port + PORTS_PER_REPLICA * id + offset);
        let on_host = |id: ReplicaId, offset| {
            let local = address(id, offset);
            hosts.get(usize::from(id)).map_or(Ok(local.clone()), |host| format!("{host}:{}", local.port()).parse())
        };
        let addresses =
            (0..replicas).map(|id| Ok((id, Addresses { peers: on_host(id, 0)?, clients: on_host(id, 1)? })));
        let addresses = addresses.collect::<Result<_, &str>>().map_err(String::from);
        let cluster = addresses.and_then(|addresses| Cluster::new(genesis, addresses));
        let cluster = cluster.map_err(|cause| ConfigError::at(&self.0, cause))?;

        let shared = [self.cluster_file(), self.client_key(), self.admin_key()];
        shared.into_iter().chain((0..replicas).map(|id| self.node(id))).try_for_each(|path| require_absent(&path))?;
        for (id, key) in keys {
            let folder = self.node(id);
            create_folder(&folder).map_err(|error| ConfigError::at(&folder, format!("cannot create it: {error}")))?;
            write_key(&folder.join("key.pem"), &key)?;
            let paths = ["../cluster.toml", "key.pem", "data"].map(Path::new);
            write_public(&self.node_file(id), &NodeConfig::template(id, paths, &address(id, 2))?)?;
            let fresh = NewDataDir::begin(&folder.join("data"), Owner { cluster: cluster.members().tag(), id }, &[]);
            fresh.and_then(NewDataDir::finish).map_err(|error| ConfigError::at(&folder, error))?;
        }
        write_key(&self.client_key(), &client)?;
        write_key(&self.admin_key(), &admin)?;
        // Last, so that a folder with this file is complete.
        write_public(&self.cluster_file(), &cluster.to_toml())?;
        Ok(cluster)
    }
}

pub fn write_key(path: &Path, key: &SecretKey) -> Result<(), ConfigError> {
    write_new(path, &key.to_pem(), PRIVATE)
}

pub fn write_public(path: &Path, text: &str) -> Result<(), ConfigError> {
    write_new(path, text, READABLE)
}

pub fn require_absent(path: &Path) -> Result<(), ConfigError> {
    path.symlink_metadata()
        .map_or(Ok(()), |_| Err(ConfigError::at(path, "it exists already, and is never overwritten")))
}

fn write_new(path: &Path, text: &str, mode: u32) -> Result<(), ConfigError> {
    require_absent(path)?;
    let write = || -> io::Result<()> {
        let mut file = AtomicFile::begin(path, mode)?;
        file.write(text.as_bytes())?;
        file.finish(|_| false)
    };
    write().map_err(|error| ConfigError::at(path, format!("cannot write it: {error}")))
}
