//! Reads the certified state, and its chain, from a running cluster.

use std::path::PathBuf;

use quorate_client::snapshot::SnapshotError;
use quorate_client::{Archive, Error, Operation};
use quorate_types::message::Offer;
use quorate_types::{Height, HeightSet, ReplicaId};

use super::report;
use crate::backup::{SaveError, Saving, Scope};
use crate::cli::failure::ASK_STATUS;
use crate::cli::output_file::{OutputFile, is_stream};
use crate::cli::{Failure, Output, Target, progress};
use crate::render::chain;

/// With no file, the state is checked and not kept.
pub async fn fetch(
    target: &Target,
    path: Option<&PathBuf>,
    (replica, scope): (Option<ReplicaId>, Scope<'_>),
    output: Output,
) -> Result<(), Failure> {
    let begin = || path.map(|path| OutputFile::begin_binary(path)).transpose();
    // It is taken once a source has written to it.
    let mut unwritten = begin()?;
    let (archive, survey) = (target.archive()?, target.survey().await?);
    let members = survey.cluster.members();
    if let Some(id) = replica.filter(|id| !survey.answers.contains_key(id)) {
        return Err(Failure::usage(format!("replica {id} is not a member"), "`quorate status` lists the ids"));
    }
    let mut sources: Vec<_> = survey.answers.iter().filter(|(_, answer)| answer.is_ok()).map(|(&id, _)| id).collect();
    sources.retain(|&id| replica.is_none_or(|wanted| wanted == id));
    sources.sort_by_key(|&id| (members.is_voter(id), std::cmp::Reverse(id)));
    if sources.is_empty() {
        survey.require_quorum()?;
        return Err(Failure::no_quorum("that replica does not answer", "Start it, or give another --replica"));
    }
    archive.reach(members.epoch()).await?;
    let at_least = match survey.require_quorum() {
        Ok(()) => target.client()?.run(Operation::checkpoint()).await.map(|reply| reply.height).map_err(Error::of_read),
        Err(error) => Err(error),
    };
    let height = *at_least.as_ref().unwrap_or(&0);
    // One replica's refusal may be a lie, so the rest are asked too. It is news only if another then obliges.
    let mut refusals = Vec::new();
    for source in sources {
        if unwritten.is_none() && path.is_some_and(|path| is_stream(path)) {
            return Err(Failure::no(
                "the stream holds part of a backup, and cannot be begun again",
                "Throw that away, and run this again with another --replica",
            ));
        }
        unwritten = unwritten.map_or_else(begin, |file| Ok(Some(file)))?;
        match copy(&archive, (source, Height(height)), scope, &mut unwritten).await? {
            Ok((offer, blocks)) => {
                refusals.iter().for_each(|(id, error)| output.warn(format_args!("replica {id}: {error}")));
                if let Err(error) = at_least {
                    output.warn(format_args!("{error}, so this snapshot may lack the latest writes"));
                }
                let subject = if path.is_some() { "The backup holds".into() } else { format!("Replica {source} has") };
                let rests_on = chain::rests_on(archive.cluster().epoch_chain(), offer.certificate.epoch);
                return report(&subject, &offer, (path.and(Some(&blocks)), &rests_on, true), output);
            }
            Err(SaveError::Source(SnapshotError::Refused(error))) => refusals.push((source, error)),
            Err(error @ SaveError::Unrelated(_)) => {
                return Err(Failure::no(
                    format!("replica {source}: {error}"),
                    "Save a whole backup, with no --extends",
                ));
            }
            // A replica that stops answering has not been shown to be unsound.
            Err(SaveError::Source(SnapshotError::Link(error))) if replica.is_some() => {
                return Err(Failure::no_quorum(format!("replica {source}: {error}"), ASK_STATUS));
            }
            Err(error) if replica.is_some() => {
                return Err(Failure::no(format!("replica {source}: {error}"), "Another --replica may do better"));
            }
            Err(error) => output.warn(format_args!("replica {source}: {error}")),
        }
    }
    Err(refusals
        .pop()
        .map_or_else(|| Failure::no("no replica gave a sound snapshot", ASK_STATUS), |(_, error)| error.into()))
}

/// The outer error is this machine's, and the inner one the source's.
async fn copy(
    archive: &Archive,
    source: (ReplicaId, Height),
    scope: Scope<'_>,
    unwritten: &mut Option<OutputFile>,
) -> Result<Result<(Offer, HeightSet), SaveError>, Failure> {
    let (mut saving, mut bytes) = match Saving::begin(archive, source, scope).await {
        Ok(begun) => begun,
        Err(error) => return Ok(Err(error)),
    };
    let (checkpoint, mut output_file) = (saving.offer().certificate.body, unwritten.take());
    let blocks = if matches!(scope, Scope::StateOnly) { 0 } else { checkpoint.height.0 };
    let bar = progress::counting("entries and blocks", checkpoint.entries + blocks);
    loop {
        output_file.iter_mut().try_for_each(|output_file| output_file.write(&bytes))?;
        bytes = match saving.next().await {
            Ok(Some(more)) => more,
            Ok(None) => {
                return output_file
                    .map_or(Ok(()), OutputFile::finish)
                    .map(|()| Ok((saving.offer().clone(), saving.blocks)));
            }
            Err(error) => return Ok(Err(error)),
        };
        bar.set_position(saving.progress());
    }
}
