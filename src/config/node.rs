//! `node.toml`: one replica's files and its own settings.

use std::path::{Path, PathBuf};
use std::time::Duration;

use quorate_client::config::{Cluster, ConfigError, read_text};
use quorate_consensus::{Reads, Tuning};
use quorate_replica::Settings;
use quorate_types::crypto::SecretKey;
use quorate_types::document::{self, FORMAT};
use quorate_types::limits::{MAX_PIPELINE, MIB};
use quorate_types::{Address, Addresses, ReplicaId};
use serde::Deserialize;

use crate::store::Owner;

const KIND: &str = "node";
const DEFAULT_VIEW_TIMEOUT: Duration = Duration::from_secs(1);
/// Room to write out every buffer, and for the compactions that follow.
const DEFAULT_MIN_FREE_MIB: u32 = 512;
const NEWER_FILE: &str = "If the members have changed since, get the cluster file that `admin` rewrote";

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct NodeFile {
    #[serde(rename = "kind")]
    _kind: Option<String>,
    #[serde(rename = "format")]
    _format: Option<u32>,
    cluster: PathBuf,
    key: PathBuf,
    data: PathBuf,
    id: ReplicaId,
    peer_listen: Option<Address>,
    client_listen: Option<Address>,
    metrics_listen: Option<Address>,
    min_free_mib: Option<u32>,
    #[serde(default, with = "humantime_serde")]
    view_timeout: Option<Duration>,
    retain_blocks: Option<u64>,
    pipeline: Option<u64>,
    #[serde(default)]
    reads: Reads,
}

pub struct NodeConfig {
    pub path: PathBuf,
    pub cluster_file: PathBuf,
    pub cluster: Cluster,
    pub id: ReplicaId,
    /// It is read only by the commands that need it.
    pub key_file: PathBuf,
    pub data: PathBuf,
    peer_listen: Option<Address>,
    client_listen: Option<Address>,
    pub metrics_listen: Option<Address>,
    pub min_free_bytes: u64,
    pub view_timeout: Duration,
    pub settings: Settings,
}

impl NodeConfig {
    pub fn load(path: &Path) -> Result<Self, ConfigError> {
        let file: NodeFile =
            document::from_toml(&read_text(path)?, KIND).map_err(|cause| ConfigError::at(path, cause))?;
        let view_timeout = file.view_timeout.unwrap_or(DEFAULT_VIEW_TIMEOUT);
        if !(Duration::from_millis(100)..=Duration::from_secs(60)).contains(&view_timeout) {
            return Err(ConfigError::at(path, format!("view_timeout is from 100ms to 60s, not {view_timeout:?}")));
        }
        let pipeline = file.pipeline.unwrap_or(Settings::default().tuning.pipeline);
        if !(1..=MAX_PIPELINE).contains(&pipeline) {
            return Err(ConfigError::at(path, format!("pipeline is from 1 to {MAX_PIPELINE}, not {pipeline}")));
        }

        let beside = |relative: PathBuf| path.parent().unwrap_or(path).join(relative);
        let cluster_file = beside(file.cluster);
        let cluster = Cluster::load(&cluster_file)?;
        if cluster.epoch_chain().epochs().all(|members| members.charter().key(file.id).is_none()) {
            let cause = format!("{} has no replica {}. {NEWER_FILE}", cluster_file.display(), file.id);
            return Err(ConfigError::at(path, cause));
        }
        Ok(Self {
            path: path.to_owned(),
            cluster_file,
            cluster,
            id: file.id,
            key_file: beside(file.key),
            data: beside(file.data),
            peer_listen: file.peer_listen,
            client_listen: file.client_listen,
            metrics_listen: file.metrics_listen,
            min_free_bytes: u64::from(file.min_free_mib.unwrap_or(DEFAULT_MIN_FREE_MIB)) * MIB as u64,
            settings: Settings {
                tuning: Tuning { pipeline, reads: file.reads },
                retain_blocks: file.retain_blocks,
                ..Settings::default()
            },
            view_timeout,
        })
    }

    /// A replaced key is let through: its replica may be the only one to have that epoch's last block.
    pub fn check_key(&self, key: &SecretKey) -> Result<(), ConfigError> {
        let key = key.public();
        if self.cluster.epoch_chain().epochs().any(|members| members.charter().key(self.id) == Some(key)) {
            return Ok(());
        }
        let cause = format!(
            "its key, {key}, is not that of replica {} in {}. {NEWER_FILE}",
            self.id,
            self.cluster_file.display()
        );
        Err(ConfigError::at(&self.key_file, cause))
    }

    /// A rejoin must be ordered without the replica that asks for it.
    pub fn can_rejoin(&self) -> bool {
        let members = self.cluster.members();
        !members.is_voter(self.id) || members.faults().voters() > members.faults().quorum()
    }

    pub fn listen(&self) -> Addresses {
        let Addresses { peers, clients } = self.cluster.addresses(self.id).clone();
        Addresses {
            peers: self.peer_listen.clone().unwrap_or(peers),
            clients: self.client_listen.clone().unwrap_or(clients),
        }
    }

    pub fn owner(&self) -> Owner {
        Owner { cluster: self.cluster.members().tag(), id: self.id }
    }

    /// The text of a new file. Its paths are taken as they are.
    pub fn template(id: ReplicaId, [cluster, key, data]: [&Path; 3], metrics: &Address) -> Result<String, ConfigError> {
        let quoted = |path: &Path| {
            let unwritable = || ConfigError::at(path, "its path is not UTF-8, so node.toml cannot name it. Rename it");
            path.to_str().map(toml::Value::from).ok_or_else(unwritable)
        };
        let (cluster, key, data) = (quoted(cluster)?, quoted(key)?, quoted(data)?);
        Ok(format!(
            "kind = \"{KIND}\"\nformat = {FORMAT}\n# Paths are relative to this file.\ncluster = {cluster}\nkey = {key}\ndata = {data}\nid = {id}\n\
             metrics_listen = \"{metrics}\"\n\n\
             # Uncomment to prune all but this many blocks below the stable checkpoint.\n# retain_blocks = 10000\n"
        ))
    }
}
