//! A testnet's files: an `init` folder whose replicas listen behind the relay, and keys for those who use it.

use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{fs, io};

use quorate_client::config::{Cluster, load_key};
use quorate_client::entropy::random_bytes;
use quorate_consensus::{Record, Standing};
use quorate_sim::adversary::hog;
use quorate_types::crypto::SecretKey;
use quorate_types::limits::{MAX_BATCH_BYTES, MIB};
use quorate_types::membership::{ClientPolicy, Mode, Rules};
use quorate_types::{Address, Height, ReplicaId, SYSTEM, Version};
use tempfile::TempDir;
use walkdir::WalkDir;

use super::TestnetError;
use super::ports::{METRICS, PortRange, REAL, TWIN, TWIN_METRICS, address};
use crate::config::NodeConfig;
use crate::config::layout::{ClusterSpec, Layout, write_key};
use crate::store::{NewDataDir, Owner, free_bytes};

const PROBES: usize = 3;
/// For each replica, beyond its blocks: its logs, its tables, and the free space that it stops at.
const SPARE_BYTES: u64 = 1024 * MIB as u64;

pub struct Shape {
    pub mode: Mode,
    pub founders: ReplicaId,
    /// With those that will be added.
    pub room: ReplicaId,
    pub view_timeout: Duration,
    pub retain_blocks: u64,
    pub load_keys: usize,
    pub rules: Rules,
    pub rules_version: Version,
}

impl Shape {
    pub fn first_retained(&self, head: Height) -> Height {
        (head + 1).saturating_sub(self.retain_blocks).max(Height(1))
    }
}

pub struct TestnetFolder {
    pub layout: Layout,
    pub twins: Layout,
    pub ports: PortRange,
    pub shape: Shape,
    pub cluster: Cluster,
    pub admin: SecretKey,
    pub monitor: SecretKey,
    /// They are admins, so that each can issue its own money.
    pub probes: Vec<SecretKey>,
    pub load: Vec<SecretKey>,
}

pub fn new_key() -> SecretKey {
    SecretKey::from_seed(random_bytes())
}

/// Files are overwritten in place, so that a replica can no more tell than after its whole volume was restored.
fn mirror(from: &Path, to: &Path) -> io::Result<()> {
    let twin = |path: &Path, root, other: &Path| other.join(path.strip_prefix::<&Path>(root).expect("it is inside"));
    for entry in WalkDir::new(to).contents_first(true) {
        let entry = entry?;
        if !twin(entry.path(), to, from).exists() {
            if entry.file_type().is_dir() { fs::remove_dir(entry.path())? } else { fs::remove_file(entry.path())? }
        }
    }
    for entry in WalkDir::new(from) {
        let entry = entry?;
        let target = twin(entry.path(), from, to);
        if entry.file_type().is_dir() { fs::create_dir_all(target)? } else { _ = fs::copy(entry.path(), target)? }
    }
    Ok(())
}

impl TestnetFolder {
    /// In a folder that exists.
    pub fn create(folder: &Path, shape: Shape) -> Result<Self, TestnetError> {
        let needed = u64::from(shape.room) * (SPARE_BYTES + shape.retain_blocks * MAX_BATCH_BYTES as u64);
        if free_bytes(folder)? < needed {
            let (folder, needed) = (folder.display(), needed / MIB as u64);
            return Err(TestnetError::Other(format!(
                "this needs {needed} MiB free in {folder}; make room, or retain fewer blocks"
            )));
        }
        let (layout, ports) = (Layout(std::path::absolute(folder)?), PortRange::reserve(shape.room)?);
        let keys = |count| Vec::from_iter(std::iter::repeat_with(new_key).take(count));
        let (monitor, attack_client, probes, load) = (new_key(), new_key(), keys(PROBES), keys(shape.load_keys));
        let spec = ClusterSpec::new(shape.mode, shape.founders, ports.base);
        let cluster =
            layout.create_amended(ClusterSpec { testnet: true, rules: shape.rules, ..spec }, |genesis, replicas| {
                genesis.versions.0.insert(SYSTEM, shape.rules_version);
                genesis.admins.extend(probes.iter().map(SecretKey::public));
                if let ClientPolicy::Listed(clients) = &mut genesis.clients {
                    clients.extend(load.iter().chain([&monitor, &attack_client]).map(SecretKey::public));
                    clients.extend(replicas.iter().map(|(_, key)| hog::accomplice(key).public()));
                }
            })?;
        let (admin, twins) = (load_key(layout.admin_key())?, Layout(layout.0.join("twins")));
        let created = Self { layout, twins, ports, shape, cluster, admin, monitor, probes, load };
        write_key(&created.attack_key(), &attack_client)?;
        (0..created.shape.founders).try_for_each(|id| created.configure(&created.layout, id, [REAL, METRICS]))?;
        Ok(created)
    }

    pub fn attack_key(&self) -> PathBuf {
        self.layout.0.join("attack.pem")
    }

    pub fn data(&self, id: ReplicaId) -> PathBuf {
        self.layout.node(id).join("data")
    }

    pub fn owner(&self, id: ReplicaId) -> Owner {
        Owner { cluster: self.cluster.members().tag(), id }
    }

    pub fn address(&self, id: ReplicaId, offset: u16) -> Address {
        Address::loopback(address(self.ports.base, id, offset).port())
    }

    fn configure(&self, layout: &Layout, id: ReplicaId, [port, metrics]: [u16; 2]) -> Result<(), TestnetError> {
        let paths = [&*self.layout.cluster_file(), &self.layout.node(id).join("key.pem"), Path::new("data")];
        let text = format!(
            "{}retain_blocks = {}\nview_timeout = \"{}\"\npeer_listen = \"{}\"\nclient_listen = \"{}\"\n",
            NodeConfig::template(id, paths, &self.address(id, metrics))?,
            self.shape.retain_blocks,
            humantime::format_duration(self.shape.view_timeout),
            self.address(id, port),
            self.address(id, port + 1),
        );
        Ok(fs::write(layout.node_file(id), text)?)
    }

    fn replace_data(&self, layout: &Layout, id: ReplicaId, records: &[Record]) -> Result<(), TestnetError> {
        let old = NewDataDir::begin(&layout.node(id).join("data"), self.owner(id), records)?.finish()?;
        Ok(old.map_or(Ok(()), fs::remove_dir_all)?)
    }

    /// As `rejoin` leaves it.
    pub fn wipe(&self, id: ReplicaId) -> Result<(), TestnetError> {
        self.replace_data(&self.layout, id, &[Record::Standing(Standing::Rejoining(random_bytes()))])
    }

    pub fn copy_data(&self, id: ReplicaId) -> io::Result<TempDir> {
        let copy = tempfile::tempdir_in(self.layout.node(id))?;
        mirror(&self.data(id), copy.path()).map(|()| copy)
    }

    pub fn roll_back(&self, id: ReplicaId, copy: &Path) -> io::Result<()> {
        mirror(copy, &self.data(id))
    }

    pub fn prepare_newcomer(&self, id: ReplicaId, key: &SecretKey) -> Result<(), TestnetError> {
        self.wipe(id)?;
        write_key(&self.layout.node(id).join("key.pem"), key)?;
        self.configure(&self.layout, id, [REAL, METRICS])
    }

    /// It starts as a founder would, and so votes as if its key had never done so.
    pub fn prepare_twin(&self, id: ReplicaId) -> Result<(), TestnetError> {
        self.replace_data(&self.twins, id, &[])?;
        self.configure(&self.twins, id, [TWIN, TWIN_METRICS])
    }

    /// Rewrites the cluster file, as `admin` does.
    pub fn pin(&mut self, later: Cluster) -> Result<(), TestnetError> {
        let (file, draft) = (self.layout.cluster_file(), self.layout.0.join("cluster.toml.new"));
        fs::write(&draft, later.to_toml_with_changes())?;
        self.cluster = later;
        Ok(fs::rename(draft, file)?)
    }
}
