//! Where each replica stands, and who has been caught signing twice.

use std::fmt;

use serde::Serialize;
use utoipa::openapi::{RefOr, Schema};
use utoipa::{PartialSchema, ToSchema};

use crate::client::survey::Answers;
use crate::consensus::Evidence;
use crate::crypto::{Membership, Mode};
use crate::message::{Dropped, ReplicaStatus};
use crate::types::{Epoch, Height, ReplicaId, View};

#[derive(Serialize, ToSchema)]
pub struct Status {
    pub cluster: String,
    #[schema(value_type = String)]
    pub mode: Mode,
    pub epoch: Epoch,
    pub replicas: Vec<Replica>,
    /// How many voters, beyond a quorum, answer and are not cut off. It is null if too few do.
    pub spare_faults: Option<usize>,
}

#[derive(Serialize, ToSchema)]
pub struct Replica {
    pub id: ReplicaId,
    pub learner: bool,
    reachable: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    #[serde(flatten)]
    #[schema(schema_with = report_if_reachable)]
    pub report: Option<Report>,
}

fn report_if_reachable() -> RefOr<Schema> {
    let mut schema = Report::schema();
    if let RefOr::T(Schema::Object(fields)) = &mut schema {
        fields.required.clear();
    }
    schema
}

/// One replica's own word, if it is reachable.
#[derive(Serialize, ToSchema)]
pub struct Report {
    voting: bool,
    /// It does not hear from a quorum of voters.
    pub cut_off: bool,
    pub leader: bool,
    pub view: View,
    pub height: Height,
    /// How many blocks it is behind a height that an honest voter has reached.
    pub lag: Height,
    pub stable_checkpoint: Height,
    first_block: Height,
    head: String,
    #[schema(value_type = Object)]
    dropped: Dropped,
}

impl Status {
    pub fn new(members: &Membership, answers: &Answers<ReplicaStatus>) -> Self {
        let mut heights: Vec<_> = members.voters().filter_map(|id| Some(answers[&id].as_ref().ok()?.height)).collect();
        heights.sort_unstable();
        let reached = heights.iter().rev().nth(members.faults().witnesses() - 1).copied().unwrap_or(0);
        let cut_off = |status: &ReplicaStatus| usize::from(status.voters_heard) < members.faults().quorum();
        let in_touch = members.voters().filter(|id| answers[id].as_ref().is_ok_and(|status| !cut_off(status))).count();
        let report = |id, status: &ReplicaStatus| Report {
            voting: status.leadership.active,
            cut_off: cut_off(status),
            leader: status.leadership.active && status.leadership.leader == id,
            view: status.leadership.view,
            height: status.height,
            lag: reached.saturating_sub(status.height),
            stable_checkpoint: status.stable_checkpoint,
            first_block: status.first_block,
            head: status.head.to_string(),
            dropped: status.dropped,
        };
        let replicas = answers.iter().map(|(&id, answer)| Replica {
            id,
            learner: !members.is_voter(id),
            reachable: answer.is_ok(),
            error: answer.as_ref().err().map(ToString::to_string),
            report: answer.as_ref().ok().map(|status| report(id, status)),
        });
        Self {
            cluster: members.cluster().to_string(),
            mode: members.genesis().mode,
            epoch: members.epoch(),
            replicas: replicas.collect(),
            spare_faults: in_touch.checked_sub(members.faults().quorum()),
        }
    }
}

impl Replica {
    pub fn role(&self) -> &'static str {
        match &self.report {
            None => "unreachable",
            Some(_) if self.learner => "learner",
            Some(report) if report.cut_off => "cut off",
            Some(report) if report.leader => "leader",
            Some(report) if report.voting => "voter",
            Some(_) => "electing",
        }
    }
}

impl fmt::Display for Replica {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (id, role) = (self.id, self.role());
        match &self.report {
            Some(Report { view, height, stable_checkpoint, head, .. }) => {
                write!(f, "{id:>3}  {role:<9} {view:>6} {height:>10} {stable_checkpoint:>10}  {head:.16}")
            }
            None => write!(f, "{id:>3}  {role}: {}", self.error.as_deref().unwrap_or_default()),
        }
    }
}

#[derive(Serialize, ToSchema)]
pub struct Charge {
    pub culprit: ReplicaId,
    key: String,
    charge: String,
}

#[derive(Serialize, ToSchema)]
pub struct Charges {
    pub evidence: Vec<Charge>,
}

impl Charges {
    /// The proofs must have verified against these members.
    pub fn new(members: &Membership, proofs: &[Evidence]) -> Self {
        let charge = |proof: &Evidence| {
            let culprit = proof.charge().0;
            Charge {
                culprit,
                key: members.voter_key(culprit).expect("it has verified").to_string(),
                charge: proof.to_string(),
            }
        };
        Self { evidence: proofs.iter().map(charge).collect() }
    }
}

impl fmt::Display for Charge {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}, with key {}", self.charge, self.key)
    }
}

impl fmt::Display for Charges {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.evidence.is_empty() {
            true => f.write_str("No replica that answered holds evidence of double signing."),
            false => f.write_str(&self.evidence.iter().map(Charge::to_string).collect::<Vec<_>>().join("\n")),
        }
    }
}
