//! `node.toml`: one replica's files and its own settings.

use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::Deserialize;

use super::cluster::Address;
use super::{Cluster, ConfigError, load_key, read_toml};
use crate::consensus::{Reads, Tuning};
use crate::crypto::{SecretKey, Signer};
use crate::replica::Settings;
use crate::types::Height;
use crate::types::limits::MAX_PIPELINE;

const DEFAULT_VIEW_TIMEOUT: Duration = Duration::from_secs(1);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct NodeFile {
    cluster: PathBuf,
    key: PathBuf,
    data: PathBuf,
    peer_listen: Option<Address>,
    client_listen: Option<Address>,
    #[serde(default, with = "humantime_serde")]
    view_timeout: Option<Duration>,
    retain_blocks: Option<Height>,
    pipeline: Option<Height>,
    #[serde(default)]
    reads: Reads,
}

pub struct NodeConfig {
    pub path: PathBuf,
    pub cluster: Cluster,
    pub key: SecretKey,
    pub signer: Signer,
    pub data: PathBuf,
    pub peer_listen: String,
    pub client_listen: String,
    pub view_timeout: Duration,
    pub settings: Settings,
}

impl NodeConfig {
    pub fn load(path: &Path) -> Result<Self, ConfigError> {
        let file: NodeFile = read_toml(path)?;
        let view_timeout = file.view_timeout.unwrap_or(DEFAULT_VIEW_TIMEOUT);
        if !(Duration::from_millis(100)..=Duration::from_secs(60)).contains(&view_timeout) {
            return Err(ConfigError::at(path, format!("view_timeout is from 100ms to 60s, not {view_timeout:?}")));
        }
        let pipeline = file.pipeline.unwrap_or(Settings::default().tuning.pipeline);
        if !(1..=MAX_PIPELINE).contains(&pipeline) {
            return Err(ConfigError::at(path, format!("pipeline is from 1 to {MAX_PIPELINE}, not {pipeline}")));
        }

        let beside = |relative: PathBuf| path.parent().unwrap_or(path).join(relative);
        let (cluster_path, key_path) = (beside(file.cluster), beside(file.key));
        let (cluster, key) = (Cluster::load(&cluster_path)?, load_key(&key_path)?);
        let signer = Signer::new(cluster.members(), key.clone()).ok_or_else(|| {
            let cause = format!("its key, {}, is not that of any replica in {}", key.public(), cluster_path.display());
            ConfigError::at(&key_path, cause)
        })?;
        let published = cluster.addresses(signer.id()).clone();
        Ok(Self {
            path: path.to_owned(),
            data: beside(file.data),
            peer_listen: file.peer_listen.map_or(published.peers, |address| address.0),
            client_listen: file.client_listen.map_or(published.clients, |address| address.0),
            settings: Settings {
                tuning: Tuning { pipeline, reads: file.reads },
                retain_blocks: file.retain_blocks,
                ..Settings::default()
            },
            cluster,
            key,
            signer,
            view_timeout,
        })
    }
}
