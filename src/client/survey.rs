//! Asks every replica the same question. Each answer is one replica's own word.

use std::collections::BTreeMap;
use std::time::Duration;

use tokio::time::{Instant, timeout_at};

use super::Error;
use crate::config::Cluster;
use crate::consensus::Evidence;
use crate::crypto::{SecretKey, Verifier};
use crate::message::{ReplicaStatus, ToClient, ToReplica};
use crate::net::{self, DialError, Frame, LinkEvent};
use crate::system::random_bytes;
use crate::types::{ReplicaId, codec};

/// Once a quorum has answered, the rest get only this long.
const GRACE: Duration = Duration::from_millis(500);

pub type Answers<T> = BTreeMap<ReplicaId, Result<T, DialError>>;

pub async fn statuses(cluster: &Cluster, key: &SecretKey, timeout: Duration) -> Answers<ReplicaStatus> {
    let pick = |message| if let ToClient::Status(status) = message { Some(status) } else { None };
    survey(cluster, key, ToReplica::Status, timeout, pick).await
}

/// Every distinct proof of double signing that a replica offers, and that verifies.
pub async fn evidence(cluster: &Cluster, key: &SecretKey, timeout: Duration) -> Result<Vec<Evidence>, Error> {
    let pick = |message| if let ToClient::Evidence(bytes) = message { Some(bytes) } else { None };
    let answers = survey(cluster, key, ToReplica::Evidence, timeout, pick).await;
    let mut verifier = Verifier::new(random_bytes());
    let offered = answers.values().flatten().filter_map(|bytes| codec::decode::<Vec<Evidence>>(bytes).ok()).flatten();
    let sound = offered.filter_map(|evidence| verifier.verify(cluster.members(), evidence).ok());
    let distinct: BTreeMap<_, _> = sound.map(|evidence| (evidence.charge(), evidence.into_inner())).collect();
    // A proof stands by itself, but "none" means something only from a quorum.
    if distinct.is_empty() {
        require_quorum(cluster, &answers)?;
    }
    Ok(distinct.into_values().collect())
}

pub fn require_quorum<T>(cluster: &Cluster, answers: &Answers<T>) -> Result<(), Error> {
    let members = cluster.members();
    let (faults, answered) = (members.faults(), members.voters().filter(|id| answers[id].is_ok()).count());
    let mut refusals = answers.values().filter_map(|answer| answer.as_ref().err().filter(|error| error.is_final()));
    match refusals.nth(faults.tolerated()) {
        _ if answered >= faults.quorum() => Ok(()),
        Some(refusal) => Err(Error::rebuffed(refusal)),
        None => Err(Error::TooFewAnswers { answered, quorum: faults.quorum() }),
    }
}

pub async fn survey<T>(
    cluster: &Cluster,
    key: &SecretKey,
    question: ToReplica,
    timeout: Duration,
    pick: impl Fn(ToClient) -> Option<T>,
) -> Answers<T> {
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
