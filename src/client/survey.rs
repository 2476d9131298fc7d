//! Asks every replica the same question. Each answer is one replica's own word.

use std::collections::BTreeMap;
use std::time::Duration;

use tokio::time::{Instant, timeout_at};

use crate::config::Cluster;
use crate::crypto::SecretKey;
use crate::message::{ToClient, ToReplica};
use crate::net::{self, DialError, Frame, LinkEvent};
use crate::types::{ReplicaId, codec};

/// Once a quorum has answered, the rest get only this long.
const GRACE: Duration = Duration::from_millis(500);

pub async fn survey<T>(
    cluster: &Cluster,
    key: &SecretKey,
    question: ToReplica,
    timeout: Duration,
    pick: impl Fn(ToClient) -> Option<T>,
) -> BTreeMap<ReplicaId, Result<T, DialError>> {
    let (_dialling, mut events) = net::dial_replicas(cluster, key, |_| true);
    let members = cluster.members();
    let mut answers: BTreeMap<_, _> = members.all().map(|(id, _)| (id, Err(DialError::TimedOut))).collect();
    let (mut deadline, mut links) = (Instant::now() + timeout, BTreeMap::new());
    while let Ok(Some((replica, event))) = timeout_at(deadline, events.recv()).await {
        let answer = match event {
            LinkEvent::Up(outbox) => {
                outbox.push(&Frame::of(&question));
                links.insert(replica, outbox);
                None
            }
            LinkEvent::Frame(frame) => codec::decode(&frame.bytes).ok().and_then(&pick).map(Ok),
            LinkEvent::Down(error) => Some(Err(error)),
        };
        if let Some(answer) = answer.filter(|_| answers[&replica].is_err()) {
            answers.insert(replica, answer);
        }
        let settled = |id| answers[&id].as_ref().map_or_else(DialError::is_final, |_| true);
        if members.all().all(|(id, _)| settled(id)) {
            break;
        }
        if members.voters().filter(|&id| settled(id)).count() >= members.faults().quorum() {
            deadline = deadline.min(Instant::now() + GRACE);
        }
    }
    answers
}
