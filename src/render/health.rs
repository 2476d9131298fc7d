//! The one judgement of a cluster's health, which `status`, the gateway and its page all give.

use quorate_client::Error;
use quorate_client::survey::Survey;
use quorate_net::{CloseReason, DialError};
use quorate_types::ReplicaId;
use quorate_types::crypto::PublicKey;
use quorate_types::message::{Hindrance, ReplicaReport};
use serde::Serialize;
use utoipa::ToSchema;

use super::cluster::Replica;

#[derive(Clone, Copy, PartialEq, Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Health {
    /// No voter has a fault.
    Healthy,
    /// Some voter has a fault, or disks are nearly full.
    Degraded,
    /// It still writes, but more voters have failed or lied than it is sure to survive.
    Critical,
    /// Nothing can be written.
    Stuck,
    /// The replicas turn this key away, or are not the ones in the cluster file.
    Unknown,
}

/// Why a member cannot be counted on. A change of leader or of epoch is nobody's fault.
pub fn fault(survey: &Survey<ReplicaReport>, id: ReplicaId, has_lied: bool) -> Option<String> {
    let report = match &survey.answers[&id] {
        _ if has_lied => return Some("it has been proved to sign twice; see `quorate evidence`".into()),
        Ok(report) => report,
        // So many refuse the key that they are right to.
        Err(DialError::Refused(CloseReason::UnknownKey)) if survey.require_quorum() == Err(Error::UnknownKey) => {
            return None;
        }
        Err(error) => return Some(error.to_string()),
    };
    let is_own = |it: &Hindrance| !matches!(it, Hindrance::NoLeader | Hindrance::SlowLeader | Hindrance::Closing);
    let is_cut_off = usize::from(report.voters_heard) < survey.cluster.members().faults().quorum();
    match report.hindrance.filter(is_own).or(is_cut_off.then_some(Hindrance::NoQuorum)) {
        Some(hindrance) => Some(hindrance.to_string()),
        None => (!report.votes && report.duty != quorate_types::Duty::Learner).then(|| "it does not vote".into()),
    }
}

#[derive(Serialize, ToSchema)]
pub struct Judgement {
    pub health: Health,
    /// For people.
    pub verdict: String,
    /// How many voters, beyond a quorum, have no fault. It is null if too few do, or `health` is unknown.
    spare_faults: Option<usize>,
    /// Why nothing can be written just now. It is null if nothing is known to stand in the way.
    stuck: Option<String>,
}

impl Judgement {
    pub fn new(survey: &Survey<ReplicaReport>, key: &PublicKey, replicas: &[Replica], disk_alarm: bool) -> Self {
        let (faults, voters) = (survey.cluster.members().faults(), || replicas.iter().filter(|it| !it.learner));
        let (quorum, sound) = (faults.quorum(), voters().filter(|voter| voter.fault.is_none()).count());
        let is_able =
            |voter: &&Replica| survey.answers[&voter.id].as_ref().is_ok_and(|it| it.votes && it.hindrance.is_none());
        let (able, spare_faults) = (voters().filter(is_able).count(), sound.checked_sub(quorum));
        let stuck = (able < quorum).then(|| {
            let troubles = String::from_iter(voters().filter_map(|voter| voter.remark(voter.obstacle()?).into()));
            format!("It takes {quorum} voters to decide, and {able} can.{troubles}")
        });
        let causes = String::from_iter(voters().filter_map(|voter| voter.remark(voter.fault.as_ref()?).into()));
        let (health, verdict) = match (survey.require_quorum(), &stuck, spare_faults) {
            (Err(Error::UnknownKey), ..) => return Self::unknown(unknown_key(key)),
            (Err(Error::Mismatch(why)), ..) => return Self::unknown(format!("Check the cluster file: {why}.")),
            (_, Some(why), _) => (Health::Stuck, format!("The cluster is stuck, so nothing can be written. {why}")),
            (.., None) => {
                (Health::Critical, format!("More replicas have failed or lied than the cluster survives.{causes}"))
            }
            _ if disk_alarm => (Health::Degraded, format!("{DISKS_FULL}{causes}")),
            (.., Some(spare)) => {
                (if sound == faults.voters() { Health::Healthy } else { Health::Degraded }, margin(spare) + &causes)
            }
        };
        Self { health, verdict, spare_faults, stuck }
    }

    fn unknown(verdict: String) -> Self {
        Self { health: Health::Unknown, verdict, spare_faults: None, stuck: None }
    }
}

const DISKS_FULL: &str = "The replicas' disks are nearly full, so the cluster stores no new data until there is room.";

pub fn unknown_key(key: &PublicKey) -> String {
    format!("The key {key} may not use the cluster. An admin can let it: quorate admin grant {key}")
}

fn margin(spare_faults: usize) -> String {
    match spare_faults {
        0 => "The cluster survives no more faults.".into(),
        1 => "The cluster survives 1 more fault.".into(),
        _ => format!("The cluster survives {spare_faults} more faults."),
    }
}
