//! A load generator. It counts only operations whose result the client accepted, and then checks that count.

mod generator;
mod tally;
mod task;

use std::time::Duration;

use futures_util::future::try_join_all;
use futures_util::stream::{self, StreamExt, TryStreamExt};
pub use generator::{Generator, Performed, Service};
pub use tally::{Report, Slice};
#[cfg(feature = "internals")]
pub use task::{Task, key_name};

use crate::client::{Client, Error};
use crate::config::Cluster;
use crate::crypto::SecretKey;
use crate::message::{Fate, OpResult, RequestId};
use crate::types::limits::MAX_OPERATION_BYTES;

const LOOKUPS_AT_ONCE: usize = 1024;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Workload {
    /// Add random records to the log
    Append,
    /// Write random values to random keys
    Put,
    /// Read random keys
    Get,
    /// Move money between random accounts; it needs an admin's key
    Transfer,
}

#[derive(Clone, Copy, Debug, clap::Args)]
pub struct Load {
    #[arg(long, value_enum, default_value = "append")]
    pub workload: Workload,
    /// Connections to the cluster
    #[arg(long, default_value_t = 8, value_parser = clap::value_parser!(u32).range(1..=512))]
    pub clients: u32,
    /// Operations outstanding on each connection
    #[arg(long, default_value_t = 128, value_parser = clap::value_parser!(u32).range(1..=16_384))]
    pub inflight: u32,
    /// Bytes in each record or value
    #[arg(long, default_value_t = 128, value_parser = clap::value_parser!(u32).range(..=MAX_OPERATION_BYTES as i64))]
    pub size: u32,
    #[arg(long, default_value = "10s", value_parser = crate::cli::parse_duration)]
    pub duration: Duration,
    /// Run for this long first, and count nothing
    #[arg(long, value_parser = crate::cli::parse_duration)]
    pub warm_up: Option<Duration>,
    /// Start this many operations a second, and time each from when it was due [default: as many as finish]
    #[arg(long, value_parser = clap::value_parser!(u32).range(1..=10_000_000))]
    pub rate: Option<u32>,
    /// How many keys or accounts to draw from
    #[arg(long, default_value_t = 1_000_000, value_parser = clap::value_parser!(u64).range(1..=10_000_000_000))]
    pub keys: u64,
    /// Give every operation its own request and signature
    #[arg(long)]
    pub sign_each: bool,
    /// Every transfer pays into one account
    #[arg(long)]
    pub hot: bool,
}

impl Load {
    pub const MAX_OUTSTANDING_BYTES: u64 = 4 << 30;

    /// Roughly the memory that the generator needs.
    pub fn outstanding_bytes(&self) -> u64 {
        u64::from(self.clients) * u64::from(self.inflight) * (u64::from(self.size) + 2048)
    }
}

/// One connection for each of the load's clients, with these keys in turn.
pub fn clients(cluster: &Cluster, keys: &[SecretKey], timeout: Duration, load: Load) -> Vec<Client> {
    let connect = |key: &SecretKey| match load.sign_each {
        true => Client::packing(cluster, key.clone(), 1).with_timeout(timeout),
        false => Client::new(cluster, key.clone()).with_timeout(timeout),
    };
    keys.iter().cycle().take(load.clients as usize).map(connect).collect()
}

/// Each has had a first read answered, and what the workload needs is in place.
pub async fn connect(
    cluster: &Cluster,
    keys: &[SecretKey],
    timeout: Duration,
    load: Load,
) -> Result<Vec<Client>, Error> {
    let clients = clients(cluster, keys, timeout, load);
    try_join_all(clients.iter().map(|client| client.get(task::key_name(0)))).await?;
    if load.workload == Workload::Transfer {
        task::open_accounts(&Client::new(cluster, keys[0].clone()).with_timeout(timeout), load.keys).await?;
    }
    Ok(clients)
}

pub async fn run(cluster: &Cluster, key: &SecretKey, timeout: Duration, load: Load) -> Result<Report, Error> {
    let clients = connect(cluster, std::slice::from_ref(key), timeout, load).await?;
    let mut report = drive(&clients, load).await;
    drop(clients);
    let requests = std::mem::take(&mut report.requests);
    report.missing = missing(&Client::new(cluster, key.clone()).with_timeout(timeout), requests).await.ok();
    Ok(report)
}

pub async fn drive(clients: &[impl Service], load: Load) -> Report {
    let generator = Generator::start(clients, load);
    if let Some(warm_up) = load.warm_up {
        tokio::time::sleep(warm_up).await;
        generator.count_afresh();
    }
    tokio::time::sleep(load.duration).await;
    generator.report()
}

/// How many of the operations that were counted the replicated state has no successful result for.
pub async fn missing(client: &Client, counted: impl IntoIterator<Item = (RequestId, u64)>) -> Result<u64, Error> {
    let lacking = async |(id, operations): (RequestId, u64)| {
        let succeeded = |result: &&OpResult| !matches!(result, OpResult::Rejected(_) | OpResult::NoRoom);
        Ok(match client.lookup(id).await? {
            Fate::Ran { results, .. } => operations.saturating_sub(results.iter().filter(succeeded).count() as u64),
            Fate::TooOld => 0,
            Fate::MayStillRun | Fate::NeverRuns => operations,
        })
    };
    let answers = stream::iter(counted).map(lacking).buffer_unordered(LOOKUPS_AT_ONCE);
    answers.try_fold(0, async |sum, lacking| Ok(sum + lacking)).await
}
