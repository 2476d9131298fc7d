//! Asks every replica the same question. Each answer is one replica's own word.

use std::collections::BTreeMap;
use std::time::Duration;

use quorate_net::{DialError, Frame};
use quorate_types::crypto::{SecretKey, Verifier};
use quorate_types::message::{Approvals, Evidence, Proposal, ReplicaReport, Retirement, ToClient, ToReplica};
use quorate_types::{ReplicaId, Versions, codec};
use tokio::time::{Instant, timeout_at};

use crate::Error;
use crate::config::Cluster;
use crate::connections::{ConnectionPool, Heard};
use crate::entropy::random_bytes;

/// Once a quorum has answered, the rest get only this long.
const GRACE: Duration = Duration::from_millis(500);
const POLL: Duration = Duration::from_millis(100);

pub struct Survey<T> {
    /// With any later epoch that a replica has proved.
    pub cluster: Cluster,
    /// One for each member of its newest epoch.
    pub answers: BTreeMap<ReplicaId, Result<T, DialError>>,
}

pub async fn statuses(cluster: &Cluster, key: &SecretKey, timeout: Duration) -> Survey<ReplicaReport> {
    survey(cluster, key, ToReplica::Report, timeout, report_in).await
}

/// Voters that have just started answer a moment before they vote. This waits that long for a quorum of them.
pub async fn statuses_once_voting(
    cluster: &Cluster,
    key: &SecretKey,
    timeout: Duration,
    patience: Duration,
) -> Survey<ReplicaReport> {
    let deadline = Instant::now() + patience.min(timeout);
    loop {
        let survey = statuses(cluster, key, timeout).await;
        let votes = survey.voting() >= survey.cluster.members().faults().quorum();
        if votes || survey.require_quorum().is_err() || Instant::now() >= deadline {
            return survey;
        }
        tokio::time::sleep(POLL).await;
    }
}

/// Hands the retirement to every member that can be reached.
pub async fn retire(
    cluster: &Cluster,
    key: &SecretKey,
    retirement: Retirement,
    timeout: Duration,
) -> Survey<ReplicaReport> {
    survey(cluster, key, ToReplica::Retire(retirement), timeout, report_in).await
}

/// Has one replica give up the lead, if it has it. `None` if it does not answer, or does not obey this key.
pub async fn hand_over(
    cluster: &Cluster,
    key: &SecretKey,
    leader: ReplicaId,
    timeout: Duration,
) -> Option<ReplicaReport> {
    let mut connections = ConnectionPool::new(cluster, key);
    let ask = async {
        loop {
            match connections.next().await {
                Heard::Up(id) if id == leader => {
                    connections.outbox(id).filter(|link| link.speaks(ToReplica::HandOver.wire_version()))?;
                    connections.send(id, &Frame::of(&ToReplica::HandOver));
                }
                Heard::Message(id, ToClient::Report(report)) if id == leader => return Some(report),
                _ => {}
            }
        }
    };
    tokio::time::timeout(timeout, ask).await.ok().flatten()
}

fn report_in(message: ToClient) -> Option<ReplicaReport> {
    match message {
        ToClient::Report(report) => Some(report),
        ToClient::Status(status) => Some(status.into()),
        _ => None,
    }
}

/// The signatures of the members that are running, and could do their part after this proposal.
pub async fn attestations(cluster: &Cluster, key: &SecretKey, proposal: &Proposal, timeout: Duration) -> Approvals {
    let pick = |message| if let ToClient::Attested(signature) = message { Some(signature) } else { None };
    let Survey { cluster, answers } =
        survey(cluster, key, ToReplica::Attest(Box::new(proposal.clone())), timeout, pick).await;
    let signed = cluster.members().all().filter_map(|(id, key)| Some((key, (*answers[&id].as_ref().ok()?)?)));
    signed.filter(|&signed| proposal.false_approver(&[signed].into()).is_none()).collect()
}

/// The newest that each member's program knows.
pub async fn versions(cluster: &Cluster, key: &SecretKey, timeout: Duration) -> Survey<Versions> {
    let pick = |message| if let ToClient::Versions(versions) = message { Some(versions) } else { None };
    survey(cluster, key, ToReplica::Versions, timeout, pick).await
}

/// Every distinct proof of double signing that a replica offers, and that verifies.
pub async fn evidence(
    cluster: &Cluster,
    key: &SecretKey,
    timeout: Duration,
) -> Result<(Cluster, Vec<Evidence>), Error> {
    let pick = |message| if let ToClient::Evidence(bytes) = message { Some(bytes) } else { None };
    let survey = survey(cluster, key, ToReplica::Evidence, timeout, pick).await;
    let (epoch_chain, mut verifier) = (survey.cluster.epoch_chain(), Verifier::new(random_bytes()));
    let offered = survey.answers.values().flatten().filter_map(|bytes| codec::decode::<Vec<Evidence>>(bytes).ok());
    let sound = offered.flatten().filter_map(|proof| verifier.verify(&epoch_chain.as_of(proof.epoch()), proof).ok());
    let distinct: BTreeMap<_, _> = sound.map(|evidence| (evidence.charge(), evidence.into_inner())).collect();
    // A proof stands by itself, but "none" means something only from a quorum.
    if distinct.is_empty() {
        survey.require_quorum()?;
    }
    Ok((survey.cluster, distinct.into_values().collect()))
}

impl Survey<ReplicaReport> {
    pub fn voting(&self) -> usize {
        self.answers.values().flatten().filter(|status| status.votes).count()
    }
}

impl<T> Survey<T> {
    pub fn require_quorum(&self) -> Result<(), Error> {
        let (members, answers) = (self.cluster.members(), &self.answers);
        let (faults, answered) = (members.faults(), members.voters().filter(|id| answers[id].is_ok()).count());
        let mut refusals = answers.values().filter_map(|answer| answer.as_ref().err().filter(|error| error.is_final()));
        match refusals.nth(faults.tolerated()) {
            _ if answered >= faults.quorum() => Ok(()),
            Some(refusal) => Err(Error::refused(refusal)),
            None => Err(Error::TooFewAnswers { answered, quorum: faults.quorum() }),
        }
    }
}

pub async fn survey<T>(
    cluster: &Cluster,
    key: &SecretKey,
    question: ToReplica,
    timeout: Duration,
    pick: impl Fn(ToClient) -> Option<T>,
) -> Survey<T> {
    let (mut connections, mut answers) = (ConnectionPool::new(cluster, key), BTreeMap::new());
    let latest = Instant::now() + timeout;
    let mut deadline = latest;
    while let Ok(heard) = timeout_at(deadline, connections.next()).await {
        let mut record = |replica, answer| {
            if !matches!(answers.get(&replica), Some(Ok(_))) {
                answers.insert(replica, answer);
            }
        };
        match heard {
            Heard::Up(replica) => {
                let known = connections.outbox(replica).is_some_and(|link| link.speaks(question.wire_version()));
                connections.send(replica, &Frame::of(if known { &question } else { &ToReplica::Status }));
            }
            Heard::Message(replica, message) => {
                pick(message).into_iter().for_each(|answer| record(replica, Ok(answer)))
            }
            Heard::Down(replica, error) => record(replica, Err(error)),
            Heard::Moved(cut) => {
                answers.retain(|replica, _| !cut.contains(replica));
                deadline = latest;
            }
        }
        let members = connections.cluster().members();
        let settled =
            |id| answers.get(&id).is_some_and(|answer| answer.as_ref().map_or_else(DialError::is_final, |_| true));
        if members.all().all(|(id, _)| settled(id)) {
            break;
        }
        if members.voters().filter(|&id| settled(id)).count() >= members.faults().quorum() {
            deadline = deadline.min(Instant::now() + GRACE);
        }
    }
    let cluster = connections.cluster().clone();
    let answers = cluster.members().all().map(|(id, _)| (id, answers.remove(&id).unwrap_or(Err(DialError::TimedOut))));
    Survey { answers: answers.collect(), cluster }
}
