//! The part of the page that changes: health, members, recent blocks and evidence.

use std::time::Duration;

use maud::{Markup, html};
use quorate_client::{Archive, Error, survey};
use quorate_types::Name;
use quorate_types::proof::Block;

use super::Detail;
use crate::gateway::Gateway;
use crate::render::cluster::{Status, margin_in_words};
use crate::render::evidence::Charges;
use crate::render::{describe, time};

/// The page is most needed when the cluster does not answer.
const PATIENCE: Duration = Duration::from_secs(2);
const RECENT_BLOCKS: u64 = 8;
const SHOWN_CHARACTERS: usize = 140;

pub async fn render(gateway: &Gateway, detail: Detail) -> Markup {
    let (cluster, key) = (&gateway.archive.cluster(), &gateway.key);
    let archive = gateway.archive.clone().with_timeout(PATIENCE);
    let (survey, proofs, blocks) = tokio::join!(
        survey::statuses(cluster, key, PATIENCE),
        survey::evidence(cluster, key, PATIENCE),
        recent(&archive)
    );
    let status = Status::new(&survey);
    let charges = proofs.map(|(cluster, proofs)| Charges::new(cluster.epoch_chain(), &proofs));
    html! {
        (health(&status, charges.as_ref().ok(), survey.cluster.members().faults().tolerated()))
        h2 { "Members" }
        (members(&status))
        h2 { "Recent blocks" }
        @match blocks {
            Ok(blocks) if blocks.is_empty() => p { "There is no block yet." },
            Ok(blocks) => .wide { table #blocks {
                tr { th .number { "Height" } th .extra { "Time" } th .number .extra { "Operations" } th { "First operation" } }
                @for block in blocks.iter().rev() { (block_row(block, detail)) }
            } },
            Err(error) => p .warn { "Blocks cannot be shown: " (error) "." },
        }
        h2 { "Evidence" }
        #evidence {
            @match &charges {
                Ok(charges) if charges.evidence.is_empty() => p { (charges) },
                Ok(charges) => @for charge in &charges.evidence { p .bad { (charge) } },
                Err(error) => p .warn { "Evidence cannot be shown: " (error) "." },
            }
        }
    }
}

async fn recent(archive: &Archive) -> Result<Vec<Block>, Error> {
    let head = archive.head().await?;
    let from = async |first: u64| {
        let (mut follower, mut blocks) = (archive.follow(first), Vec::new());
        while first + (blocks.len() as u64) <= head.body.height.0 {
            blocks.extend(archive.in_time(follower.fetch(&head)).await?.0.blocks);
        }
        Ok(blocks)
    };
    match from(head.body.height.0.saturating_sub(RECENT_BLOCKS) + 1).await {
        Err(Error::Pruned { first_kept }) => from(first_kept).await,
        other => other,
    }
}

fn health(status: &Status, charges: Option<&Charges>, tolerated: usize) -> Markup {
    // One that answers, but has been caught lying, has used up a fault too.
    let caught = |id| charges.is_some_and(|charges| charges.evidence.iter().any(|charge| charge.culprit == id));
    let liars = status
        .replicas
        .iter()
        .filter(|replica| replica.report.as_ref().is_some_and(|its| !its.cut_off) && caught(replica.id))
        .count();
    let leaders = status
        .replicas
        .iter()
        .filter_map(|replica| Some((replica.report.as_ref().filter(|its| its.leader)?.view, replica.id)));
    let leader =
        leaders.max().map_or("No replica leads.".into(), |(view, id)| format!("Replica {id} leads, in view {view}."));
    let (class, verdict) = match status.spare_faults.map(|spare| spare.checked_sub(liars)) {
        None => ("bad", "No quorum answers and is in touch, so nothing can be written.".into()),
        Some(None) => ("bad", "More replicas have failed or lied than the cluster survives.".into()),
        Some(Some(spare)) => (if spare > 0 && spare == tolerated { "good" } else { "warn" }, margin_in_words(spare)),
    };
    html! { p #health class=(class) { strong { (verdict) } " " (leader) @if let Some(why) = &status.stuck { " " (why) } } }
}

fn members(status: &Status) -> Markup {
    html! {
        .wide { table #members {
            tr { th .number { "Id" } th { "Role" } @for name in ["View", "Height", "Lag", "Stable checkpoint"] { th .number { (name) } } }
            @for replica in &status.replicas {
                tr .down[replica.report.as_ref().is_none_or(|its| its.cut_off)] {
                    td .number { (replica.id) (Name::aside(replica.name.as_ref())) }
                    td { (replica.role()) }
                    @if let Some(its) = &replica.report {
                        td .number { @if !replica.learner { (its.view) } }
                        @for figure in [its.height, its.lag, its.stable_checkpoint] { td .number { (figure) } }
                    } @else {
                        td colspan="4" { (replica.error.as_deref().unwrap_or_default()) }
                    }
                }
            }
        } }
    }
}

fn block_row(block: &Block, detail: Detail) -> Markup {
    let first = block.operations().next().map(|operation| describe(&operation));
    let shorten = |text: &str| match text.char_indices().nth(SHOWN_CHARACTERS) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.into(),
    };
    html! {
        tr {
            td .number { (block.height()) }
            td .extra { time { (time(block.time())) } }
            td .number .extra { (block.operations().count()) }
            td .words { @if detail == Detail::Outline { "Shown only with the token." } @else if let Some((asked, outcome)) = first { (shorten(&asked)) ": " (shorten(&outcome)) } @else { "Nothing new ran." } }
        }
    }
}
