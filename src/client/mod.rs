//! Talks to a cluster, and trusts no more replicas than its mode allows.

mod driver;
mod error;
pub mod session;
pub mod survey;

use std::time::Duration;

use borsh::BorshDeserialize;
use driver::{Access, Call, Driver};
pub use error::Error;
use tokio::sync::{mpsc, oneshot};
use tokio::time::Instant;

use crate::app::kv::{self, Page};
use crate::app::{self, log};
use crate::config::Cluster;
use crate::crypto::SecretKey;
use crate::message::{AppId, Fate, RequestId, SystemOp, TooLarge};
use crate::types::limits::MAX_OPERATION_BYTES;
use crate::types::{Height, codec};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_TIMEOUT: Duration = Duration::from_secs(24 * 3600);

/// A connection to every voter of a cluster.
///
/// Under PBFT, each call returns once f+1 replicas have signed the same result. Under Paxos, one reply is
/// enough. Calls made at the same time share one signed request, and have no order among them. Clones share
/// the connections, and any number of processes may use one key.
///
/// ```no_run
/// # async fn example() -> Result<(), Box<dyn std::error::Error>> {
/// let cluster = quorate::Cluster::load("demo/cluster.toml")?;
/// let client = quorate::Client::new(&cluster, quorate::load_key("demo/client.pem")?);
/// client.put("colour", "green").await?;
/// assert_eq!(client.get("colour").await?.as_deref(), Some(&b"green"[..]));
/// # Ok(()) }
/// ```
#[derive(Clone, Debug)]
pub struct Client {
    calls: mpsc::UnboundedSender<Call>,
    timeout: Duration,
}

/// The result of an operation that ran.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Reply {
    /// The block in which it ran.
    pub height: Height,
    /// What the application returned.
    pub result: Vec<u8>,
}

impl Client {
    /// Starts connecting, and keeps reconnecting. It must be called within a tokio runtime.
    pub fn new(cluster: &Cluster, key: SecretKey) -> Self {
        Self::packing(cluster, key, driver::MAX_PACKED_OPERATIONS)
    }

    pub(crate) fn packing(cluster: &Cluster, key: SecretKey, operations_per_request: usize) -> Self {
        let (calls, queue) = mpsc::unbounded_channel();
        tokio::spawn(Driver::run(cluster.clone(), key, operations_per_request, queue));
        Self { calls, timeout: DEFAULT_TIMEOUT }
    }

    /// Sets how long each call waits: 10 seconds by default, and a day at most.
    #[must_use]
    pub fn with_timeout(self, timeout: Duration) -> Self {
        Self { timeout: timeout.min(MAX_TIMEOUT), ..self }
    }

    /// Sets a key, and returns the height of its block.
    pub async fn put(&self, key: impl Into<Vec<u8>>, value: impl Into<Vec<u8>>) -> Result<Height, Error> {
        let put = codec::encode(&kv::Op::Put { key: key.into(), value: value.into() });
        Ok(self.execute(kv::ID, put).await?.height)
    }

    /// Reads a key. It sees every write that finished before it began.
    pub async fn get(&self, key: impl Into<Vec<u8>>) -> Result<Option<Vec<u8>>, Error> {
        self.kv(kv::Op::Get { key: key.into() }).await
    }

    /// Removes a key, and returns whether it existed.
    pub async fn delete(&self, key: impl Into<Vec<u8>>) -> Result<bool, Error> {
        self.kv(kv::Op::Delete { key: key.into() }).await
    }

    /// Adds to a decimal integer, which starts at 0, and returns the sum.
    pub async fn add(&self, key: impl Into<Vec<u8>>, amount: i64) -> Result<i64, Error> {
        self.kv(kv::Op::Add { key: key.into(), amount }).await
    }

    /// Sets a key only if it holds `expected`, or is absent if that is `None`. Returns whether it did.
    pub async fn compare_and_set(
        &self,
        key: impl Into<Vec<u8>>,
        expected: Option<&[u8]>,
        value: impl Into<Vec<u8>>,
    ) -> Result<bool, Error> {
        self.kv(kv::Op::Cas { key: key.into(), expected: expected.map(Vec::from), value: value.into() }).await
    }

    /// Lists up to `limit` keys that start with `prefix`, from `from` on. The limit is at most 10,000.
    pub async fn scan(&self, prefix: impl Into<Vec<u8>>, from: impl Into<Vec<u8>>, limit: u32) -> Result<Page, Error> {
        self.kv(kv::Op::Scan { prefix: prefix.into(), from: from.into(), limit }).await
    }

    /// Adds a record to the log, and returns the height of its block.
    pub async fn append(&self, record: impl Into<Vec<u8>>) -> Result<Height, Error> {
        Ok(self.execute(log::ID, record.into()).await?.height)
    }

    /// Finds out what became of a request, such as one that timed out.
    pub async fn lookup(&self, id: RequestId) -> Result<Fate, Error> {
        typed(self.call(app::SYSTEM, codec::encode(&SystemOp::Lookup(id)), Access::OrderedRead).await?)
    }

    /// Runs one operation of any application, at most once.
    pub async fn execute(&self, application: AppId, operation: Vec<u8>) -> Result<Reply, Error> {
        self.call(application, operation, Access::Write).await
    }

    async fn kv<T: BorshDeserialize>(&self, op: kv::Op) -> Result<T, Error> {
        let access = if matches!(op, kv::Op::Get { .. } | kv::Op::Scan { .. }) { Access::Read } else { Access::Write };
        typed(self.call(kv::ID, codec::encode(&op), access).await?)
    }

    async fn call(&self, app: AppId, operation: Vec<u8>, access: Access) -> Result<Reply, Error> {
        if operation.len() > MAX_OPERATION_BYTES {
            return Err(Error::TooLarge(TooLarge::Operation(operation.len()).to_string()));
        }
        let (answer, answered) = oneshot::channel();
        let call = Call { app, operation, access, deadline: Instant::now() + self.timeout, answer };
        self.calls.send(call).map_err(|_| Error::Stopped)?;
        answered.await.map_err(|_| Error::Stopped)?
    }
}

fn typed<T: BorshDeserialize>(reply: Reply) -> Result<T, Error> {
    codec::decode(&reply.result).map_err(|_| Error::UnexpectedResult)
}
