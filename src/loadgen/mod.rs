//! A load generator. It counts only operations whose result the client accepted, and then checks that count.

mod generator;
mod load;
mod tally;
mod task;

use std::time::Duration;

use futures_util::future::try_join_all;
use futures_util::stream::{self, StreamExt, TryStreamExt};
pub use generator::{Generator, Performed, Service};
pub use load::{Load, Workload};
use quorate_client::config::Cluster;
use quorate_client::{Client, Error};
use quorate_types::crypto::SecretKey;
use quorate_types::message::{Fate, OpResult, RequestId};
pub use tally::{Report, Slice};
pub use task::{Task, key_name};

const LOOKUPS_AT_ONCE: usize = 1024;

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
    let _ = tokio::time::timeout(load.duration, generator.until_ended(load.operations.unwrap_or(u64::MAX))).await;
    generator.report()
}

/// How many of the operations that were counted the replicated state has no successful result for.
pub async fn missing(client: &Client, counted: impl IntoIterator<Item = (RequestId, u64)>) -> Result<u64, Error> {
    let lacking = async |(id, operations): (RequestId, u64)| {
        let succeeded = |result: &&OpResult| !matches!(result, OpResult::Rejected(_) | OpResult::NoRoom);
        Ok(match client.lookup(id).await? {
            Fate::Ran { results, .. } => operations.saturating_sub(results.iter().filter(succeeded).count() as u64),
            Fate::TooOld => 0,
            _ => operations,
        })
    };
    let answers = stream::iter(counted).map(lacking).buffer_unordered(LOOKUPS_AT_ONCE);
    answers.try_fold(0, async |sum, lacking| Ok(sum + lacking)).await
}
