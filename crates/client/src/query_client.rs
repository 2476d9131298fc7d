//! Puts one question about blocks to one replica. What comes back is only that replica's word.

use std::collections::{BTreeMap, HashMap};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use borsh::BorshDeserialize;
use quorate_net::{CloseReason, DialError, Frame, Outbox};
use quorate_types::crypto::SecretKey;
use quorate_types::limits::{MAX_ANSWER_BYTES, MAX_PART_BYTES};
use quorate_types::membership::Membership;
use quorate_types::message::{Query, QueryChunk, QueryError, QueryRequest, ToClient, ToReplica};
use quorate_types::{Epoch, ReplicaId, codec};
use tokio::sync::{oneshot, watch};
use tokio::task::JoinSet;

use crate::config::Cluster;
use crate::connections::{ConnectionPool, Heard};
use crate::redial::EarlyRedial;

/// For each part of an answer.
pub const PATIENCE: Duration = Duration::from_secs(5);

/// Why a replica gave nothing of use.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Miss {
    QueryError(QueryError),
    Link(DialError),
    /// Its answer was malformed, or did not verify.
    False,
}

struct Roll {
    cluster: Cluster,
    /// A member has none until its first dial has ended.
    links: BTreeMap<ReplicaId, Result<Outbox, DialError>>,
}

impl Roll {
    fn link(&self, replica: ReplicaId) -> Option<Result<Outbox, DialError>> {
        let gone = self.cluster.members().charter().key(replica).is_none();
        self.links.get(&replica).cloned().or(gone.then_some(Err(DialError::Closed)))
    }
}

type Waiting = HashMap<(ReplicaId, u64), oneshot::Sender<Result<QueryChunk, QueryError>>>;

pub struct QueryClient {
    roll: watch::Sender<Roll>,
    waiting: Arc<Mutex<Waiting>>,
    tags: AtomicU64,
    redial: EarlyRedial,
    _task: JoinSet<()>,
}

async fn listen(mut connections: ConnectionPool, roll: watch::Sender<Roll>, askers: Arc<Mutex<Waiting>>) {
    loop {
        let heard = connections.next().await;
        let mut askers = askers.lock().expect("nothing panics while it is held");
        match heard {
            Heard::Up(replica) => roll.send_modify(|roll| {
                roll.links.extend(connections.outbox(replica).map(|outbox| (replica, Ok(outbox.clone()))));
            }),
            Heard::Down(replica, error) => {
                roll.send_modify(|roll| drop(roll.links.insert(replica, Err(error))));
                askers.retain(|&(asked, _), _| asked != replica);
            }
            Heard::Moved(cut) => {
                roll.send_modify(|roll| {
                    roll.cluster = connections.cluster().clone();
                    roll.links.retain(|replica, _| !cut.contains(replica));
                });
                askers.retain(|(asked, _), _| !cut.contains(asked));
            }
            Heard::Message(replica, ToClient::QueryChunk(tag, part)) => {
                askers.remove(&(replica, tag)).map(|asker| asker.send(part));
            }
            Heard::Message(..) => {}
        }
    }
}

impl QueryClient {
    pub fn new(cluster: &Cluster, key: &SecretKey) -> Self {
        let connections = ConnectionPool::new(cluster, key);
        let roll = watch::Sender::new(Roll { cluster: connections.cluster().clone(), links: BTreeMap::new() });
        let (waiting, mut task) = (Arc::<Mutex<Waiting>>::default(), JoinSet::new());
        let redial = connections.redial().clone();
        task.spawn(listen(connections, roll.clone(), waiting.clone()));
        Self { roll, waiting, tags: AtomicU64::new(0), redial, _task: task }
    }

    pub fn cluster(&self) -> Cluster {
        self.roll.borrow().cluster.clone()
    }

    pub fn members(&self) -> Arc<Membership> {
        self.roll.borrow().cluster.members().clone()
    }

    /// `None` if the cluster turns out to have left this epoch, before the work ends or as it does.
    pub async fn while_in<T>(&self, epoch: Epoch, work: impl Future<Output = T>) -> Option<T> {
        let mut roll = self.roll.subscribe();
        tokio::select! {
            biased;
            _ = roll.wait_for(|roll| roll.cluster.members().epoch() > epoch) => None,
            done = work => Some(done).filter(|_| self.members().epoch() == epoch),
        }
    }

    pub async fn ask<T: BorshDeserialize>(&self, replica: ReplicaId, query: Query) -> Result<T, Miss> {
        let mut whole = Vec::new();
        loop {
            let part = tokio::time::timeout(PATIENCE, self.part(replica, query.clone(), whole.len() as u32)).await;
            let QueryChunk { total, bytes } = part.map_err(|_| Miss::Link(DialError::TimedOut))??;
            whole.extend_from_slice(&bytes);
            if whole.len() >= total as usize {
                return codec::decode(&whole).map_err(|_| Miss::False);
            }
            if bytes.len() != MAX_PART_BYTES || total as usize > MAX_ANSWER_BYTES {
                return Err(Miss::False);
            }
        }
    }

    async fn part(&self, replica: ReplicaId, query: Query, skip: u32) -> Result<QueryChunk, Miss> {
        let (mut roll, tag) = (self.roll.subscribe(), self.tags.fetch_add(1, Ordering::Relaxed));
        // That refusal may be from before a grant.
        let is_stale = |link: &Result<_, _>| matches!(link, Err(DialError::Refused(CloseReason::UnknownKey)));
        if self.roll.send_if_modified(|roll| {
            roll.links.get(&replica).is_some_and(is_stale) && roll.links.remove(&replica).is_some()
        }) {
            self.redial.ask();
        }
        let _ = roll.wait_for(|roll| roll.link(replica).is_some()).await;
        let current = || roll.borrow().link(replica).unwrap_or(Err(DialError::Closed)).map_err(Miss::Link);
        let (answer, answered) = oneshot::channel();
        {
            let mut waiting = self.waiting.lock().expect("nothing panics while it is held");
            waiting.retain(|_, asker| !asker.is_closed());
            waiting.insert((replica, tag), answer);
        }
        current()?.push(&Frame::of(&ToReplica::QueryRequest(QueryRequest { tag, query, skip })));
        answered.await.map_err(|_| current().err().unwrap_or(Miss::Link(DialError::Closed)))?.map_err(Miss::QueryError)
    }
}
