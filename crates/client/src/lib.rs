//! Talks to a cluster, and trusts no more replicas than its mode allows.

mod admission;
mod archive;
pub mod atomic_file;
mod call;
pub mod clock;
pub mod config;
pub mod connections;
mod driver;
pub mod entropy;
mod error;
mod event_follower;
mod follower;
mod in_order;
mod lookup;
mod operation;
mod operation_id;
mod query_client;
mod readings;
mod redial;
mod reply_channel;
pub mod session;
pub mod snapshot;
pub mod survey;

use std::time::Duration;

pub use archive::Archive;
use call::Call;
use driver::Driver;
pub use error::Error;
pub use event_follower::EventFollower;
pub use follower::Follower;
use operation::Access;
pub use operation::Operation;
pub use operation_id::OperationId;
use quorate_types::Height;
use quorate_types::crypto::{PublicKey, SecretKey, Verifier};
use quorate_types::message::{Consent, Fate, Rejection, RequestId};
use quorate_types::proof::{Receipt, ReceiptError};
use reply_channel::{Answer, Answered, FirstAnswer, in_turn, wait};
use tokio::sync::mpsc;
use tokio::time::Instant;

use crate::config::Cluster;
use crate::entropy::random_bytes;

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_TIMEOUT: Duration = Duration::from_secs(24 * 3600);

/// A connection to every member of a cluster, which follows it through changes of members and of mode.
///
/// Under PBFT, each call returns once f+1 replicas have signed the same result. Under Paxos, one reply is
/// enough. Calls made at the same time share one signed request, and have no order among them. Clones share
/// the connections, and any number of processes may use one key.
#[derive(Clone, Debug)]
pub struct Client {
    calls: mpsc::UnboundedSender<Call>,
    key: PublicKey,
    timeout: Duration,
}

/// The result of an operation that ran.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Reply<T> {
    /// The block in which it ran. For a read that was not ordered, a block that the cluster had reached.
    pub height: u64,
    /// The request that carried it, perhaps with others.
    pub request: RequestId,
    /// What the operation gave.
    pub result: T,
    earlier_records: u64,
}

impl<T> Reply<T> {
    #[doc(hidden)]
    pub fn new(height: Height, request: RequestId, result: T) -> Self {
        Self { height: height.0, request, result, earlier_records: 0 }
    }
}

/// An operation's result or error, with the id to look it up by.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Tracked<T> {
    /// `None` if it was never sent.
    pub id: Option<OperationId>,
    /// As [`Client::run`] gives it.
    pub result: Result<Reply<T>, Error>,
}

/// An operation's result, or its refusal, with the proof of it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Proven<T> {
    /// A refusal is [`Error::Rejected`].
    pub result: Result<T, Error>,
    /// It proves the refusal as well as the result.
    pub receipt: Receipt,
}

impl Client {
    /// Starts connecting, and keeps reconnecting. It must be called within a tokio runtime.
    pub fn new(cluster: &Cluster, key: SecretKey) -> Self {
        Self::packing(cluster, key, driver::MAX_PACKED_OPERATIONS)
    }

    #[doc(hidden)]
    pub fn packing(cluster: &Cluster, key: SecretKey, operations_per_request: usize) -> Self {
        let ((calls, queue), public) = (mpsc::unbounded_channel(), key.public());
        tokio::spawn(Driver::run(cluster.clone(), key, operations_per_request, queue));
        Self { calls, key: public, timeout: DEFAULT_TIMEOUT }
    }

    /// Sets how long each call waits: 10 seconds by default, and a day at most.
    #[must_use]
    pub fn with_timeout(self, timeout: Duration) -> Self {
        Self { timeout: timeout.min(MAX_TIMEOUT), ..self }
    }

    /// Runs any operation, at most once.
    pub async fn run<T>(&self, operation: Operation<T>) -> Result<Reply<T>, Error> {
        self.track(operation).await.result
    }

    /// The same, with the operation's id for [`Self::fate_of`] and [`Self::receipt_of`], even if it fails.
    pub async fn track<T>(&self, operation: Operation<T>) -> Tracked<T> {
        self.start(operation, Instant::now()).await.finish().await
    }

    /// Runs many operations at once, for less CPU than a task for each would take.
    ///
    /// They share one timeout. As with separate calls, each has its own result, and they have no order among them.
    pub async fn run_all<T>(&self, operations: Vec<Operation<T>>) -> Vec<Result<Reply<T>, Error>> {
        let now = Instant::now();
        let started = Vec::from_iter(operations.into_iter().map(|operation| self.start(operation, now)));
        in_turn(in_turn(started).await.into_iter().map(async |first| first.finish().await.result)).await
    }

    /// It is sent at once, whether or not the future is polled.
    fn start<T>(&self, operation: Operation<T>, made: Instant) -> impl Future<Output = FirstAnswer<T>> {
        let (decode, may_lapse) = (operation.decode, operation.may_lapse);
        let again = may_lapse.map(|_| {
            let (access, bytes) = (Access::OrderedRead, operation.bytes.clone());
            Box::new(Operation { access, bytes, idempotency_key: None, ..operation })
        });
        let answer = self.call(operation, made);
        async move {
            let finished = wait(answer).await;
            let again = may_lapse.zip(again).filter(|_| finished.answered.as_ref().is_ok_and(|it| !it.is_current));
            match (again, finished.typed(decode)) {
                (Some((may_lapse, again)), Tracked { result: Ok(reply), .. }) if may_lapse(&reply.result) => {
                    FirstAnswer::Repeated(self.call(*again, made), decode)
                }
                (_, tracked) => FirstAnswer::Final(tracked),
            }
        }
    }

    /// Runs an operation in a request of its own, and returns its receipt too. Even a read is ordered.
    pub async fn prove<T>(&self, operation: Operation<T>) -> Result<Proven<T>, Error> {
        let (decode, now) = (operation.decode, Instant::now());
        let (mut call, answer) = Call::new(operation.alone(), now, now + self.timeout);
        call.iter_mut().for_each(|call| call.proves = true);
        self.send(call);
        let Answered { result, receipt, .. } = wait(answer).await.answered?;
        let result = result.and_then(|bytes| decode(bytes).ok_or(Error::UnexpectedResult));
        Ok(Proven { result, receipt: *receipt.expect("a call that asks for a receipt gets one") })
    }

    /// Sets a key, and returns the height of its block.
    pub async fn put(&self, key: impl Into<Vec<u8>>, value: impl Into<Vec<u8>>) -> Result<u64, Error> {
        Ok(self.run(Operation::put(key, value)).await?.height)
    }

    /// Reads a key. It sees every write that finished before it began.
    pub async fn get(&self, key: impl Into<Vec<u8>>) -> Result<Option<Vec<u8>>, Error> {
        Ok(self.run(Operation::get(key)).await?.result)
    }

    /// Adds to a decimal integer, which starts at 0, and returns the sum.
    pub async fn add(&self, key: impl Into<Vec<u8>>, amount: i64) -> Result<i64, Error> {
        Ok(self.run(Operation::add(key, amount)).await?.result)
    }

    /// Adds a record to the log, and returns the height of its block.
    pub async fn append(&self, record: impl Into<Vec<u8>>) -> Result<u64, Error> {
        Ok(self.run(Operation::append(record)).await?.height)
    }

    /// The number of the record that an [`Operation::append`] gave this reply for, among this party's records.
    ///
    /// It has none under version 1 of the rules, or if the reply was to the repeat of an idempotency key.
    pub async fn number_of(&self, appended: &Reply<()>) -> Result<Option<u64>, Error> {
        match self.run(Operation::first_record(appended.request, Height(appended.height))).await {
            Err(error) if error.needs_upgrade() => Ok(None),
            found => Ok(found?.result.map(|first| first + appended.earlier_records)),
        }
    }

    /// The party that this key acts for, by its id. Under version 1 of the rules each key is its own.
    #[doc(hidden)]
    pub async fn party_id(&self) -> Result<PublicKey, Error> {
        match self.run(Operation::party()).await {
            Err(error) if error.needs_upgrade() => Ok(self.key),
            party => Ok(party.map_err(Error::of_read)?.result.id),
        }
    }

    /// A block that is no earlier than any write which has finished. Only an ordered read can be sure of that.
    #[doc(hidden)]
    pub async fn present_height(&self) -> Result<u64, Error> {
        Ok(self.run(Operation::governance()).await.map_err(Error::of_read)?.height)
    }

    /// Or today's figures would pass for those of a block that is still to come.
    #[doc(hidden)]
    pub async fn require_block(&self, height: u64) -> Result<(), Error> {
        if self.run(Operation::party()).await.is_ok_and(|reply| reply.height >= height) {
            return Ok(());
        }
        match self.present_height().await? {
            last if last >= height => Ok(()),
            last => Err(Error::Rejected(Rejection::new(
                "unknown_block",
                format_args!("there is no block {height} yet; the last is {last}"),
            ))),
        }
    }

    /// Finds out what became of a request, such as one that timed out.
    pub async fn lookup(&self, id: RequestId) -> Result<Fate, Error> {
        Ok(self.run(Operation::lookup(id)).await?.result)
    }

    fn call<T>(&self, operation: Operation<T>, made: Instant) -> Answer {
        let (call, answer) = Call::new(operation, made, made + self.timeout);
        self.send(call);
        answer
    }

    fn send(&self, call: Option<Call>) {
        // If the driver has stopped, the call is dropped, and `wait` says so.
        call.into_iter().for_each(|call| drop(self.calls.send(call)));
    }
}

impl Cluster {
    /// Has a new key say that it may join a party, for [`KeyChange::with_key`](quorate_types::message::KeyChange::with_key).
    pub fn consent(&self, party: &PublicKey, key: &SecretKey) -> Result<Consent, Error> {
        Consent::sign(self.members().cluster(), party, key).map_err(Error::Token)
    }

    /// Reads a receipt from its JSON, and checks it against this cluster's keys, less those that its clients have seen retired. It needs no connection.
    pub fn verify_receipt(&self, json: &str) -> Result<Receipt, ReceiptError> {
        let receipt = Receipt::parse(json)?;
        receipt.check(self.recalled().epoch_chain(), &mut Verifier::new(random_bytes())).map(|_| receipt)
    }
}
