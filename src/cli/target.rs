//! The flags that every client command takes.

use std::path::PathBuf;
use std::sync::OnceLock;
use std::time::Duration;

use clap::Args;
use quorate_client::config::Cluster;
use quorate_client::survey::{self, Survey};
use quorate_client::{Archive, Client};
use quorate_types::crypto::SecretKey;
use quorate_types::message::ReplicaReport;
use quorate_types::text::parse_duration;

use super::{Failure, files};

/// Which cluster to talk to, and as whom.
#[derive(Args)]
#[command(next_help_heading = "Cluster")]
pub struct Target {
    /// The cluster file
    #[arg(long, global = true, env = "QUORATE_CLUSTER", value_name = "FILE")]
    cluster: Option<PathBuf>,
    /// The private key to act with: a file, or a pkcs11: URI
    #[arg(long = "key", global = true, env = "QUORATE_KEY", hide_env_values = true, value_name = "FILE")]
    key_file: Option<PathBuf>,
    /// How long to wait for a quorum
    #[arg(long, global = true, default_value = "10s", value_name = "DURATION", value_parser = parse_duration)]
    pub timeout: Duration,
    /// Each is read once, since it may be a pipe, or need a passphrase.
    #[arg(skip)]
    loaded: Box<(OnceLock<Cluster>, OnceLock<SecretKey>)>,
}

pub fn once<T: Clone>(cell: &OnceLock<T>, load: impl FnOnce() -> Result<T, Failure>) -> Result<T, Failure> {
    cell.get().cloned().map_or_else(|| load().map(|value| cell.get_or_init(|| value).clone()), Ok)
}

impl Target {
    pub fn cluster_file(&self) -> Result<&PathBuf, Failure> {
        self.cluster.as_ref().ok_or(Failure::usage(
            "no cluster is named",
            "Give --cluster FILE, or set QUORATE_CLUSTER; `quorate dev` starts one to try",
        ))
    }

    pub fn cluster(&self) -> Result<Cluster, Failure> {
        once(&self.loaded.0, || files::load_cluster(self.cluster_file()?))
    }

    pub fn key_file(&self) -> Result<&PathBuf, Failure> {
        self.key_file.as_ref().ok_or(Failure::usage("no key is named", "Give --key FILE, or set QUORATE_KEY"))
    }

    pub fn key(&self) -> Result<SecretKey, Failure> {
        once(&self.loaded.1, || files::load_key(self.key_file()?))
    }

    pub fn client(&self) -> Result<Client, Failure> {
        Ok(Client::new(&self.cluster()?, self.key()?).with_timeout(self.timeout))
    }

    pub fn archive(&self) -> Result<Archive, Failure> {
        Ok(Archive::new(&self.cluster()?, &self.key()?).with_timeout(self.timeout))
    }

    pub async fn survey(&self) -> Result<Survey<ReplicaReport>, Failure> {
        Ok(survey::statuses(&self.cluster()?, &self.key()?, self.timeout).await)
    }
}
