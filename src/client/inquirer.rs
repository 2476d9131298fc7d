//! Puts one question about blocks to one replica. What comes back is only that replica's word.

use std::collections::{BTreeMap, HashMap};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use borsh::BorshDeserialize;
use tokio::sync::{oneshot, watch};
use tokio::task::JoinSet;

use crate::config::Cluster;
use crate::crypto::SecretKey;
use crate::message::{Ask, Lack, Part, Query, ToClient, ToReplica};
use crate::net::{self, DialError, Frame, LinkEvent, Outbox};
use crate::types::limits::{MAX_ANSWER_BYTES, MAX_PART_BYTES};
use crate::types::{ReplicaId, codec};

/// For each part of an answer.
pub const PATIENCE: Duration = Duration::from_secs(5);

/// Why a replica gave nothing of use.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Miss {
    Lack(Lack),
    Link(DialError),
    /// Its answer was malformed, or did not verify.
    False,
}

/// `None` until the first dial has ended.
type Link = Option<Result<Outbox, DialError>>;
type Waiting = HashMap<(ReplicaId, u64), oneshot::Sender<Result<Part, Lack>>>;

pub struct Inquirer {
    links: BTreeMap<ReplicaId, watch::Sender<Link>>,
    waiting: Arc<Mutex<Waiting>>,
    tags: AtomicU64,
    _tasks: JoinSet<()>,
}

impl Inquirer {
    pub fn new(cluster: &Cluster, key: &SecretKey) -> Self {
        let (mut tasks, mut events) = net::dial_replicas(cluster, key, |_| true);
        let links: BTreeMap<_, _> = cluster.members().all().map(|(id, _)| (id, watch::Sender::new(None))).collect();
        let waiting = Arc::<Mutex<Waiting>>::default();
        let (states, askers) = (links.clone(), waiting.clone());
        tasks.spawn(async move {
            while let Some((replica, event)) = events.recv().await {
                let mut askers = askers.lock().expect("nothing panics while it is held");
                match event {
                    LinkEvent::Up(outbox) => drop(states[&replica].send_replace(Some(Ok(outbox)))),
                    LinkEvent::Down(error) => {
                        states[&replica].send_replace(Some(Err(error)));
                        askers.retain(|&(asked, _), _| asked != replica);
                    }
                    LinkEvent::Frame(frame) => {
                        if let Ok(ToClient::Part(tag, part)) = codec::decode(&frame.bytes) {
                            askers.remove(&(replica, tag)).map(|asker| asker.send(part));
                        }
                    }
                }
            }
        });
        Self { links, waiting, tags: AtomicU64::new(0), _tasks: tasks }
    }

    pub async fn ask<T: BorshDeserialize>(&self, replica: ReplicaId, query: Query) -> Result<T, Miss> {
        let mut whole = Vec::new();
        loop {
            let part = tokio::time::timeout(PATIENCE, self.part(replica, query, whole.len() as u32)).await;
            let Part { total, bytes } = part.map_err(|_| Miss::Link(DialError::TimedOut))??;
            whole.extend_from_slice(&bytes);
            if whole.len() >= total as usize {
                return codec::decode(&whole).map_err(|_| Miss::False);
            }
            if bytes.len() != MAX_PART_BYTES || total as usize > MAX_ANSWER_BYTES {
                return Err(Miss::False);
            }
        }
    }

    async fn part(&self, replica: ReplicaId, query: Query, skip: u32) -> Result<Part, Miss> {
        let (mut link, tag) = (self.links[&replica].subscribe(), self.tags.fetch_add(1, Ordering::Relaxed));
        let _ = link.wait_for(Option::is_some).await;
        let current = || link.borrow().clone().expect("a dial has ended").map_err(Miss::Link);
        let (answer, answered) = oneshot::channel();
        {
            let mut waiting = self.waiting.lock().expect("nothing panics while it is held");
            waiting.retain(|_, asker| !asker.is_closed());
            waiting.insert((replica, tag), answer);
        }
        current()?.push(&Frame::of(&ToReplica::Ask(Ask { tag, query, skip })));
        answered.await.map_err(|_| current().err().unwrap_or(Miss::Link(DialError::Closed)))?.map_err(Miss::Lack)
    }
}
