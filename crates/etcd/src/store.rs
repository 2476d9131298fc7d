//! The calls to the cluster.

use std::time::Duration;

use borsh::BorshDeserialize;
use bytes::Bytes;
use quorate_app::etcd::{FUTURE_REVISION, Op, PART_BYTES, Valued};
use quorate_client::config::Cluster;
use quorate_client::entropy::random_bytes;
use quorate_client::{Client, Error, Operation};
use quorate_types::limits::MAX_OPERATION_BYTES;
use tokio::sync::watch;
use tonic::Status;

use crate::batcher::Batcher;
use crate::errors::status_of;
use crate::proto::{KeyValue, ResponseHeader};

/// How often, and how far apart, voters are asked again for a revision that some have yet to reach.
const LAG_TRIES: usize = 500;
const LAG_PAUSE: Duration = Duration::from_millis(10);

pub struct Store {
    client: Client,
    id: u64,
    revisions: Batcher<(), i64>,
    /// The highest that any answer has shown.
    latest: watch::Sender<i64>,
}

/// Runs an operation once, in two requests if it needs them.
pub async fn run<T: BorshDeserialize>(client: &Client, operation: &Op) -> Result<T, Error> {
    let mut whole = Operation::etcd(operation);
    if whole.encoded().len() > MAX_OPERATION_BYTES {
        let (id, (first, rest)) = (random_bytes(), whole.encoded().split_at(PART_BYTES));
        client.run(Operation::<()>::etcd(&Op::Stage { id, first: first.into() })).await?;
        whole = Operation::etcd(&Op::Staged { id, rest: rest.into() });
    }
    client.run(whole).await.map(|reply| reply.result)
}

impl Store {
    pub fn new(cluster: &Cluster, client: Client) -> Self {
        let id = u64::from_be_bytes(*cluster.members().cluster().0.first_chunk().expect("a digest is longer"));
        let reader = client.clone();
        let revisions = Batcher::start(Duration::ZERO, move |askers: Vec<()>| {
            let client = reader.clone();
            async move { Ok(vec![run(&client, &Op::Revision).await?; askers.len()]) }
        });
        Self { client, id, revisions, latest: watch::Sender::new(0) }
    }

    /// Of the cluster, and of its one member.
    pub fn id(&self) -> u64 {
        self.id
    }

    pub fn client(&self) -> &Client {
        &self.client
    }

    /// Every answer has one, so this is also how the watches hear of this front end's own writes at once.
    pub fn header(&self, revision: i64) -> Option<ResponseHeader> {
        self.note(revision);
        Some(ResponseHeader { cluster_id: self.id, member_id: self.id, revision, raft_term: 1 })
    }

    fn note(&self, revision: i64) {
        self.latest.send_if_modified(|latest| std::mem::replace(latest, revision.max(*latest)) < revision);
    }

    pub fn latest(&self) -> watch::Receiver<i64> {
        self.latest.subscribe()
    }

    /// One that exists, and that no finished write is beyond.
    pub async fn revision(&self) -> Result<i64, Error> {
        self.revisions.ask(()).await.inspect(|&revision| self.note(revision))
    }

    pub async fn present(&self) -> Result<i64, Status> {
        self.revision().await.map_err(status_of)
    }

    pub async fn run<T: BorshDeserialize>(&self, operation: Op) -> Result<T, Status> {
        run(&self.client, &operation).await.map_err(status_of)
    }

    /// For a revision that is known to exist. With `by_quorum`, it sees every compaction that has finished.
    pub async fn read<T: BorshDeserialize>(&self, operation: Op, by_quorum: bool) -> Result<T, Status> {
        for _ in 0..LAG_TRIES {
            let read = Operation::etcd(&operation);
            match self.client.run(if by_quorum { read.by_quorum() } else { read }).await {
                Err(Error::Rejected(why)) if why.code() == FUTURE_REVISION => tokio::time::sleep(LAG_PAUSE).await,
                outcome => return outcome.map(|reply| reply.result).map_err(status_of),
            }
        }
        Err(status_of(Error::NoAnswer))
    }

    /// It fetches a value that its page had no room for.
    pub async fn key_value(&self, key: Bytes, (version, value): Valued, with_value: bool) -> Result<KeyValue, Status> {
        let value = match value {
            None if with_value => self.read(Op::Value(version), false).await?,
            value => value.unwrap_or_default(),
        };
        let (create_revision, mod_revision) = (version.created, version.at.revision);
        Ok(KeyValue {
            key,
            create_revision,
            mod_revision,
            version: version.number,
            value: value.into(),
            lease: version.lease,
        })
    }
}
