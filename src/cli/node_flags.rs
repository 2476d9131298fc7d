//! What `run` and `doctor` take in place of a setting in node.toml.

use std::path::PathBuf;

use clap::Args;
use quorate_types::Address;

use crate::config::NodeConfig;

#[derive(Args)]
#[command(next_help_heading = "In place of node.toml's")]
pub struct NodeFlags {
    /// The private key
    #[arg(long, value_name = "FILE")]
    key: Option<PathBuf>,
    /// Where to listen for peers
    #[arg(long, env = "QUORATE_PEER_LISTEN", value_name = "HOST:PORT")]
    peer_listen: Option<Address>,
    /// Where to listen for clients
    #[arg(long, env = "QUORATE_CLIENT_LISTEN", value_name = "HOST:PORT")]
    client_listen: Option<Address>,
    /// Where to serve /metrics, /healthz and /readyz
    #[arg(long, env = "QUORATE_METRICS_LISTEN", value_name = "HOST:PORT")]
    metrics_listen: Option<Address>,
    /// The folder of backups, whose age is a metric
    #[arg(long, env = "QUORATE_BACKUPS", value_name = "DIR")]
    backups: Option<PathBuf>,
}

impl NodeFlags {
    pub fn apply(self, config: NodeConfig) -> NodeConfig {
        NodeConfig {
            key_file: self.key.unwrap_or(config.key_file),
            peer_listen: self.peer_listen.or(config.peer_listen),
            client_listen: self.client_listen.or(config.client_listen),
            metrics_listen: self.metrics_listen.or(config.metrics_listen),
            backups: self.backups.or(config.backups),
            ..config
        }
    }
}
