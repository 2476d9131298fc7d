//! `status`.

use std::collections::BTreeMap;
use std::time::Duration;

use serde_json::{Value, json};

use super::{Failure, Output, Target};
use crate::client::survey::survey;
use crate::config::Cluster;
use crate::crypto::SecretKey;
use crate::message::{ReplicaStatus, ToClient, ToReplica};
use crate::net::{DialError, Rebuff};
use crate::types::ReplicaId;

pub type Answers<T> = BTreeMap<ReplicaId, Result<T, DialError>>;

pub async fn ask(cluster: &Cluster, key: &SecretKey, timeout: Duration) -> Answers<ReplicaStatus> {
    let pick = |message| if let ToClient::Status(status) = message { Some(status) } else { None };
    survey(cluster, key, ToReplica::Status, timeout, pick).await
}

pub async fn run(target: Target, output: Output) -> Result<(), Failure> {
    let cluster = target.cluster()?;
    let answers = ask(&cluster, &target.key()?, target.timeout).await;
    let members = cluster.members();
    let json = json!({
        "cluster": members.cluster().to_string(),
        "mode": members.genesis().mode,
        "epoch": members.epoch(),
        "replicas": answers.iter().map(|(&id, answer)| as_json(id, members.is_voter(id), answer)).collect::<Vec<_>>(),
    });
    let rows: String =
        answers.iter().map(|(&id, answer)| format!("\n{}", as_row(id, members.is_voter(id), answer))).collect();
    let heading = format!("{:>3}  {:<9} {:>6} {:>10} {:>10}  HEAD", "ID", "ROLE", "VIEW", "HEIGHT", "STABLE");
    output.result(json, format!("Cluster {:.16}: {members}.\n{heading}{rows}", members.cluster()))?;
    require_quorum(&cluster, &answers).map_err(Failure::after_result)
}

pub fn require_quorum<T>(cluster: &Cluster, answers: &Answers<T>) -> Result<(), Failure> {
    let members = cluster.members();
    let (faults, answered) = (members.faults(), members.voters().filter(|id| answers[id].is_ok()).count());
    let refusals: Vec<_> =
        answers.values().filter_map(|answer| answer.as_ref().err().filter(|e| e.is_final())).collect();
    match refusals.get(faults.tolerated()) {
        _ if answered >= faults.quorum() => Ok(()),
        Some(DialError::Rebuffed(Rebuff::UnknownKey)) => Err(crate::client::Error::UnknownKey.into()),
        Some(why) => Err(Failure::usage(format!("a replica is not the one in the cluster file: {why}"))),
        None => Err(Failure::no_quorum(format!("{answered} voters answered, and a quorum is {}", faults.quorum()))),
    }
}

fn leads(id: ReplicaId, status: &ReplicaStatus) -> bool {
    status.leadership.active && status.leadership.leader == id
}

fn as_json(id: ReplicaId, voter: bool, answer: &Result<ReplicaStatus, DialError>) -> Value {
    match answer {
        Err(error) => json!({"id": id, "learner": !voter, "reachable": false, "error": error.to_string()}),
        Ok(status) => json!({
            "id": id,
            "learner": !voter,
            "reachable": true,
            "voting": status.leadership.active,
            "leader": leads(id, status),
            "view": status.leadership.view,
            "height": status.height,
            "stable_checkpoint": status.stable_checkpoint,
            "first_block": status.first_block,
            "head": status.head.to_string(),
            "dropped": status.dropped,
        }),
    }
}

fn as_row(id: ReplicaId, voter: bool, answer: &Result<ReplicaStatus, DialError>) -> String {
    let status = match answer {
        Ok(status) => status,
        Err(error) => return format!("{id:>3}  unreachable: {error}"),
    };
    let role = match status.leadership.active {
        _ if !voter => "learner",
        true if leads(id, status) => "leader",
        true => "voter",
        false => "electing",
    };
    let ReplicaStatus { leadership, height, stable_checkpoint, head, .. } = status;
    format!("{id:>3}  {role:<9} {:>6} {height:>10} {stable_checkpoint:>10}  {head:.16}", leadership.view)
}
