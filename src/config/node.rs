//! `node.toml`: one replica's files and its own settings.

use std::io;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::time::Duration;

use quorate_client::config::{Cluster, ConfigError, key_file, read_text};
use quorate_consensus::{Reads, Record, Tuning};
use quorate_net::{Port, interface};
use quorate_replica::Settings;
use quorate_types::crypto::SecretKey;
use quorate_types::document::{self, FORMAT};
use quorate_types::limits::{MAX_PIPELINE, MIB};
use quorate_types::{Address, ReplicaId};
use serde::Deserialize;

use crate::store::{Owner, VoteStore};

const KIND: &str = "node";
const DEFAULT_VIEW_TIMEOUT: Duration = Duration::from_secs(1);
/// Room to write out every buffer, and for the compactions that follow.
const DEFAULT_MIN_FREE_MIB: u32 = 512;
const NEWER_FILE: &str = "If the members have changed since, update the cluster file: quorate admin pin";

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
    metrics_tls_cert: Option<PathBuf>,
    metrics_tls_key: Option<PathBuf>,
    backups: Option<PathBuf>,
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
    pub peer_listen: Option<Address>,
    pub client_listen: Option<Address>,
    pub metrics_listen: Option<Address>,
    /// The certificate's file, and its key's.
    pub metrics_tls: Option<[PathBuf; 2]>,
    /// The folder whose newest file is the latest backup.
    pub backups: Option<PathBuf>,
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

        if file.metrics_tls_cert.is_some() != file.metrics_tls_key.is_some() {
            return Err(ConfigError::at(path, "metrics_tls_cert and metrics_tls_key go together"));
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
            key_file: if key_file::as_uri(&file.key).is_some() { file.key } else { beside(file.key) },
            data: beside(file.data),
            peer_listen: file.peer_listen,
            client_listen: file.client_listen,
            metrics_listen: file.metrics_listen,
            metrics_tls: file.metrics_tls_cert.zip(file.metrics_tls_key).map(|(cert, key)| [cert, key].map(beside)),
            backups: file.backups.map(beside),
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

    /// The replica goes by the changes that it has verified, as well as by its file.
    pub fn with_stored_changes(mut self) -> Self {
        let mut epoch_chain = self.cluster.epoch_chain().clone();
        Record::extend_epoch_chain(&VoteStore::verified_records(&self.data, self.owner()), &mut epoch_chain);
        *self.cluster.epoch_chain_mut() = epoch_chain.pin();
        self
    }

    /// A rejoin must be ordered without the replica that asks for it.
    pub fn can_rejoin(&self) -> bool {
        let members = self.cluster.members();
        !members.is_voter(self.id) || members.faults().voters() > members.faults().quorum()
    }

    /// The address that it is to bind, or the one that cannot be.
    pub fn listen(&self, port: Port) -> Result<SocketAddr, (Address, io::Error)> {
        let advertised = self.cluster.addresses(self.id);
        let (chosen, advertised) = match port {
            Port::Peers => (&self.peer_listen, &advertised.peers),
            Port::Clients => (&self.client_listen, &advertised.clients),
        };
        let bound = chosen.as_ref().map_or_else(|| interface::behind(advertised), interface::exactly);
        bound.map_err(|error| (chosen.as_ref().unwrap_or(advertised).clone(), error))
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
