//! `admin hand-over`.

use std::time::Duration;

use quorate_client::survey::{self, Survey};
use quorate_types::message::ReplicaReport;
use quorate_types::{Name, ReplicaId};
use serde_json::json;

use crate::cli::failure::ASK_STATUS;
use crate::cli::{Failure, Output, Target};

const POLL: Duration = Duration::from_millis(50);

/// The one that a quorum of voters follow.
fn leader(Survey { cluster, answers }: &Survey<ReplicaReport>) -> Option<ReplicaId> {
    let followed =
        || answers.values().flatten().filter(|its| its.votes && its.leadership.active).map(|its| its.leadership.leader);
    followed()
        .find(|&leader| followed().filter(|&other| other == leader).count() >= cluster.members().faults().quorum())
}

async fn await_leader(
    target: &Target,
    other_than: Option<ReplicaId>,
) -> Result<(Survey<ReplicaReport>, ReplicaId), Failure> {
    let wait = async {
        loop {
            let survey = target.survey().await?;
            survey.require_quorum()?;
            match leader(&survey).filter(|&leader| Some(leader) != other_than) {
                Some(leader) => return Ok((survey, leader)),
                None => tokio::time::sleep(POLL).await,
            }
        }
    };
    tokio::time::timeout(target.timeout, wait)
        .await
        .unwrap_or_else(|_| Err(Failure::no_quorum("no new leader was chosen in time", ASK_STATUS)))
}

pub async fn run(target: &Target, output: Output) -> Result<(), Failure> {
    let ((Survey { cluster, .. }, old), key) = (await_leader(target, None).await?, target.key()?);
    let (members, named) = (cluster.members(), |id| format!("{id}{}", Name::aside(cluster.member_name(id))));
    let acts_alone = members.charter().threshold == 1 && members.charter().admins.contains(&key.public());
    match members.id_of(&key.public()) {
        Some(own) if own != old => {
            let plain = format!("Replica {} leads, so replica {} has nothing to hand over.", named(old), named(own));
            return output.result(json!({"from": null, "leader": old}), plain);
        }
        None if !acts_alone => {
            return Err(Failure::no(
                "only the leader's own key may do this, or an admin's if the threshold is 1",
                format!("Ask the operator of replica {}", named(old)),
            ));
        }
        _ if members.faults().voters() == 1 => return Err(Failure::no("there is no other voter", "Add one first")),
        _ => {}
    }
    if survey::hand_over(&cluster, &key, old, target.timeout).await.is_none() {
        return Err(Failure::no_quorum(
            format!("replica {} does not answer, or its program is too old for this", named(old)),
            ASK_STATUS,
        ));
    }
    let (_, new) = await_leader(target, Some(old)).await?;
    output.result(
        json!({"from": old, "leader": new}),
        format!("Replica {} has handed the lead to replica {}.", named(old), named(new)),
    )
}
