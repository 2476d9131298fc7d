//! Where each replica stands, and what that means for the cluster.

use std::fmt;

use quorate_client::survey::Survey;
use quorate_types::crypto::PublicKey;
use quorate_types::membership::{Membership, Mode};
use quorate_types::message::{Dropped, Hindrance, ReplicaReport};
use quorate_types::{Duty, Epoch, Height, HeightSet, Name, ReplicaId, Version, Versions, View};
use serde::Serialize;
use utoipa::openapi::{RefOr, Schema};
use utoipa::{PartialSchema, ToSchema};

use super::evidence::Charges;
use super::health::{Judgement, fault};

#[derive(ToSchema)]
#[schema(as = Mode, rename_all = "lowercase")]
#[expect(dead_code, reason = "it is only a schema")]
pub enum ModeName {
    Pbft,
    Paxos,
}

#[derive(ToSchema)]
#[schema(as = Duty, rename_all = "lowercase")]
#[expect(dead_code, reason = "it is only a schema")]
enum DutyName {
    Voter,
    Learner,
    Rejoining,
    Behind,
    Retired,
}

#[derive(Serialize, ToSchema)]
pub struct Status {
    pub cluster: String,
    #[schema(value_type = ModeName)]
    pub mode: Mode,
    #[schema(value_type = u64)]
    pub epoch: Epoch,
    pub replicas: Vec<Replica>,
    #[serde(flatten)]
    pub judgement: Judgement,
    /// How many of the members that answer hold every block.
    pub whole_chain: usize,
    /// Whether the cluster stores no new data, because disks are nearly full.
    pub disk_alarm: bool,
    /// The version of Quorate's rules that the cluster runs.
    #[schema(value_type = u32)]
    pub rules: Version,
}

#[derive(Serialize, ToSchema)]
pub struct Replica {
    pub id: ReplicaId,
    #[schema(value_type = Option<String>)]
    pub name: Option<Name>,
    pub learner: bool,
    /// The member whose place this learner takes once it has caught up.
    #[serde(skip_serializing_if = "Option::is_none")]
    replaces: Option<ReplicaId>,
    reachable: bool,
    /// Why it cannot be counted on, for people. It is null if it can.
    pub fault: Option<String>,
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
    #[schema(inline, value_type = DutyName)]
    duty: Duty,
    /// What keeps it from doing its part, for people.
    hindrance: Option<String>,
    #[serde(skip)]
    unwell: bool,
    #[serde(skip)]
    waits: bool,
    #[schema(value_type = u64)]
    epoch: Epoch,
    /// It does not hear from a quorum of voters.
    pub cut_off: bool,
    pub leader: bool,
    #[schema(value_type = u64)]
    pub view: View,
    pub height: u64,
    /// How many blocks it is behind a height that an honest voter has reached.
    pub lag: u64,
    pub stable_checkpoint: u64,
    /// It holds every block from this one on.
    first_block: u64,
    /// The first and last height of each range of blocks that it has pruned, or has yet to fetch.
    gaps: Vec<[u64; 2]>,
    head: String,
    #[schema(value_type = Object)]
    dropped: Dropped,
}

impl Status {
    /// `key` has asked. If the evidence could not be had, nobody is taken for a liar.
    pub fn new(survey: &Survey<ReplicaReport>, key: &PublicKey, charges: Option<&Charges>) -> Self {
        let Survey { cluster, answers } = survey;
        let has_lied =
            |id| charges.zip(cluster.members().charter().key(id)).is_some_and(|(charges, key)| charges.names(&key));
        let members = cluster.members();
        let mut heights: Vec<_> = members.voters().filter_map(|id| Some(answers[&id].as_ref().ok()?.height)).collect();
        heights.sort_unstable();
        let reached = heights.iter().rev().nth(members.faults().weak_quorum() - 1).copied().unwrap_or(Height::ZERO);
        let cut_off = |status: &ReplicaReport| usize::from(status.voters_heard) < members.faults().quorum();
        let voters = || members.voters().filter_map(|id| answers[&id].as_ref().ok()).filter(|status| status.votes);
        let report = |id, status: &ReplicaReport| Report {
            voting: status.leadership.active && status.votes,
            duty: status.duty,
            hindrance: status.hindrance.map(|hindrance| hindrance.to_string()),
            unwell: matches!(
                status.hindrance,
                Some(Hindrance::SlowSync | Hindrance::SlowExecution | Hindrance::CatchingUp | Hindrance::Damaged)
            ) || (status.duty == Duty::Voter && !status.votes),
            waits: status.duty == Duty::Voter && !status.votes,
            epoch: status.epoch,
            cut_off: cut_off(status),
            leader: status.votes && status.leadership.active && status.leadership.leader == id,
            view: status.leadership.view,
            height: status.height.0,
            lag: reached.since(status.height),
            stable_checkpoint: status.stable_checkpoint.0,
            first_block: status.first_block.0,
            gaps: status.missing.ranges().map(|gap| [gap.start().0, gap.end().0]).collect(),
            head: status.head.to_string(),
            dropped: status.dropped,
        };
        let replicas = answers.iter().map(|(&id, answer)| Replica {
            id,
            name: cluster.member_name(id).cloned(),
            learner: !members.is_voter(id),
            replaces: members.charter().extension.replaces.get(&id).copied(),
            reachable: answer.is_ok(),
            fault: fault(survey, id, has_lied(id)),
            error: answer.as_ref().err().map(ToString::to_string),
            report: answer.as_ref().ok().map(|status| report(id, status)),
        });
        let replicas: Vec<_> = replicas.collect();
        let disk_alarm = voters().filter(|status| status.disk_alarm).count() >= members.faults().weak_quorum();
        Self {
            judgement: Judgement::new(survey, key, &replicas, disk_alarm),
            cluster: members.cluster().to_string(),
            mode: members.mode(),
            epoch: members.epoch(),
            replicas,
            whole_chain: answers.values().flatten().filter(|status| status.missing.is_empty()).count(),
            disk_alarm,
            rules: members.version(),
        }
    }

    /// Which blocks each member lacks, if any does.
    pub fn history(&self) -> Option<String> {
        let lacks = |replica: &Replica| {
            let mut missing = HeightSet::default();
            replica
                .report
                .iter()
                .flat_map(|report| &report.gaps)
                .for_each(|&[first, last]| missing.insert(Height(first)..=Height(last)));
            (!missing.is_empty()).then(|| format!("Replica {} lacks blocks {missing}.\n", replica.id))
        };
        let gaps = String::from_iter(self.replicas.iter().filter_map(lacks));
        let (whole, members) = (self.whole_chain, self.replicas.len());
        (!gaps.is_empty()).then(|| format!("{gaps}The whole chain is held by {whole} of the {members} members."))
    }
}

impl Replica {
    /// Whether it could take part in a quorum of the next epoch.
    pub fn is_sound(&self) -> bool {
        self.report.as_ref().is_some_and(|report| matches!(report.duty, Duty::Voter | Duty::Learner) && !report.unwell)
    }

    /// What holds it up, whoever is at fault.
    pub(super) fn obstacle(&self) -> Option<&String> {
        self.error.as_ref().or(self.report.as_ref().and_then(|report| report.hindrance.as_ref()))
    }

    pub(super) fn remark(&self, why: &str) -> String {
        format!(" Replica {}{}: {why}.", self.id, Name::aside(self.name.as_ref()))
    }

    pub fn role(&self) -> &'static str {
        match &self.report {
            None if self.fault.is_none() => "unknown",
            None => "unreachable",
            Some(Report { duty: Duty::Rejoining, .. }) => "rejoining",
            Some(Report { duty: Duty::Behind, .. }) => "behind",
            Some(Report { duty: Duty::Retired, .. }) => "retired",
            Some(_) if self.learner => "learner",
            Some(report) if report.cut_off => "cut off",
            Some(report) if report.waits => "waiting",
            Some(report) if report.leader => "leader",
            Some(report) if report.voting => "voter",
            Some(_) => "electing",
        }
    }
}

impl fmt::Display for Replica {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (id, role, name) = (self.id, self.role(), Name::aside(self.name.as_ref()));
        match &self.report {
            Some(Report { view, height, stable_checkpoint, head, hindrance, .. }) => {
                write!(f, "{id:>3}  {role:<9} {view:>6} {height:>10} {stable_checkpoint:>10}  {head:.16}{name}")?;
                self.fault.iter().chain(hindrance).take(1).try_for_each(|why| write!(f, "  {why}"))?;
            }
            None => write!(f, "{id:>3}  {role}: {}{name}", self.error.as_deref().unwrap_or_default())?,
        }
        self.replaces.iter().try_for_each(|old| write!(f, "  to replace replica {old}"))
    }
}

pub const UPGRADE: &str = "Once every member has this program: quorate admin upgrade";

/// Unless the cluster runs the newest rules that this program has.
pub fn older_rules(members: &Membership) -> Option<String> {
    let (running, newest) = (members.version(), Versions::built_in().own());
    (running < newest)
        .then(|| format!("The cluster runs version {running} of the rules, which lacks safeguards of version {newest}"))
}
