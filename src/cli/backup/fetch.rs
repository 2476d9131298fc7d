//! Reads the certified state from a running cluster.

use std::path::PathBuf;

use super::report;
use crate::backup::{SaveError, Saving};
use crate::cli::draft::{Draft, PRIVATE};
use crate::cli::progress::Progress;
use crate::cli::{Failure, Output, Target};
use crate::client::snapshot::SnapshotError;
use crate::client::{Archive, Error, Operation};
use crate::config::ConfigError;
use crate::message::Offer;
use crate::types::{Height, ReplicaId};
use crate::view::chain;

/// With no file, the state is checked and not kept.
pub async fn fetch(
    target: &Target,
    path: Option<&PathBuf>,
    replica: Option<ReplicaId>,
    output: Output,
) -> Result<(), Failure> {
    let draft = || path.map(|path| Draft::begin_new(path, PRIVATE)).transpose();
    draft()?;
    let (archive, survey) = (target.archive()?, target.survey().await?);
    let members = survey.cluster.members();
    if let Some(id) = replica.filter(|id| !survey.answers.contains_key(id)) {
        return Err(Failure::usage(format!("replica {id} is not a member")));
    }
    let mut sources: Vec<_> = survey.answers.iter().filter(|(_, answer)| answer.is_ok()).map(|(&id, _)| id).collect();
    sources.retain(|&id| replica.is_none_or(|wanted| wanted == id));
    sources.sort_by_key(|&id| (members.is_voter(id), std::cmp::Reverse(id)));
    if sources.is_empty() {
        survey.require_quorum()?;
        return Err(Failure::no_quorum("that replica does not answer"));
    }
    archive.reach(members.epoch()).await?;
    let at_least = match survey.require_quorum() {
        Ok(()) => target.client()?.run(Operation::checkpoint()).await.map(|reply| reply.height).map_err(Error::of_read),
        Err(error) => Err(error),
    };
    let at_least = at_least.unwrap_or_else(|error| {
        output.warn(format_args!("{error}, so this snapshot may lack the latest writes"));
        0
    });
    for &source in &sources {
        match copy(&archive, source, at_least, draft()?).await? {
            Ok(offer) => {
                let subject = if path.is_some() { "The backup holds".into() } else { format!("Replica {source} has") };
                let rests_on = chain::rests_on(archive.cluster().lineage(), offer.certificate.epoch);
                return report(&subject, &offer, &rests_on, output);
            }
            Err(SaveError::Source(SnapshotError::Refused(error))) if Some(&source) == sources.last() => {
                return Err(error.into());
            }
            Err(error) if Some(&source) == sources.last() => {
                return Err(Failure::no(format!("replica {source}: {error}")));
            }
            Err(error) => output.warn(format_args!("replica {source}: {error}")),
        }
    }
    unreachable!("the last source ends the loop")
}

/// The outer error is this machine's, and the inner one the source's.
async fn copy(
    archive: &Archive,
    source: ReplicaId,
    at_least: Height,
    mut draft: Option<Draft>,
) -> Result<Result<Offer, SaveError>, ConfigError> {
    let (mut saving, mut bytes) = match Saving::begin(archive, source, at_least).await {
        Ok(begun) => begun,
        Err(error) => return Ok(Err(error)),
    };
    let mut progress = Progress::new("entries", saving.offer().certificate.body.entries);
    loop {
        draft.iter_mut().try_for_each(|draft| draft.write(&bytes))?;
        match saving.next().await {
            Ok(Some((more, entries))) => {
                bytes = more;
                progress.reach(entries);
            }
            Ok(None) => return draft.map_or(Ok(()), Draft::finish).map(|()| Ok(saving.offer().clone())),
            Err(error) => return Ok(Err(error)),
        }
    }
}
