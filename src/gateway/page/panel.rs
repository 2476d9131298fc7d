//! The part of the page that changes: health, members, recent blocks and evidence.

use std::time::Duration;

use maud::{Markup, html};
use quorate_types::Name;

use super::{Detail, blocks};
use crate::gateway::Gateway;
use crate::render::cluster::Status;
use crate::render::health::Health;

/// The page is most needed when the cluster does not answer.
const PATIENCE: Duration = Duration::from_secs(2);
const RECENT_BLOCKS: u64 = 8;

pub async fn render(gateway: &Gateway, detail: Detail) -> Markup {
    let archive = gateway.archive.clone().with_timeout(PATIENCE);
    let ((cluster, status, charges), recent) =
        tokio::join!(gateway.survey(PATIENCE), blocks::up_to(&archive, u64::MAX, RECENT_BLOCKS));
    html! {
        header {
            h1 { "Quorate cluster " code { (format!("{:.16}", cluster.members().cluster())) } }
            p { (cluster.members()) "." }
        }
        (health(&status))
        h2 { "Members" }
        (members(&status))
        h2 { "Recent blocks" }
        @match recent {
            Ok(recent) => (blocks::table(&recent, detail)),
            Err(error) => p .plain { "Blocks cannot be shown: " (error) "." },
        }
        h2 { "Evidence" }
        #evidence {
            @match &charges {
                Ok(charges) if charges.evidence.is_empty() => p { (charges) },
                Ok(charges) => @for charge in &charges.evidence { p .bad { (charge) } },
                Err(error) => p .plain { "Evidence cannot be shown: " (error) "." },
            }
        }
    }
}

fn health(Status { judgement, replicas, .. }: &Status) -> Markup {
    let leaders = replicas.iter().filter_map(|it| Some((it.report.as_ref().filter(|its| its.leader)?.view, it.id)));
    let class = match judgement.health {
        Health::Healthy => "good",
        Health::Degraded => "warn",
        Health::Critical | Health::Stuck | Health::Unknown => "bad",
    };
    html! { p #health class=(class) {
        strong { (judgement.verdict) }
        @if let Some((view, id)) = leaders.max() { " Replica " (id) " leads, in view " (view) "." }
    } }
}

fn members(status: &Status) -> Markup {
    html! {
        .wide { table #members {
            tr {
                th .number { "Id" }
                th { "Role" }
                @for name in ["View", "Height", "Lag"] { th .number { (name) } }
                th .number .extra { "Stable checkpoint" }
            }
            @for replica in &status.replicas {
                tr .down[replica.fault.is_some()] {
                    td .number { (replica.id) (Name::aside(replica.name.as_ref())) }
                    td { (replica.role()) }
                    @if let Some(its) = &replica.report {
                        td .number { @if !replica.learner { (its.view) } }
                        @for figure in [its.height, its.lag] { td .number { (figure) } }
                        td .number .extra { (its.stable_checkpoint) }
                    } @else {
                        td colspan="4" {}
                    }
                }
                @if let Some(fault) = &replica.fault { tr .down .fault { td .words colspan="6" { "Replica " (replica.id) ": " (fault) } } }
            }
        } }
    }
}
