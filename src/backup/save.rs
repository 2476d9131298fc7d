//! Turns a running cluster's state and blocks into the bytes of a backup, and checks them as they pass.

use quorate_client::Archive;
use quorate_client::snapshot::SnapshotError;
use quorate_types::crypto::Digest;
use quorate_types::message::Offer;
use quorate_types::{Height, HeightSet, ReplicaId};

use super::{ChainFrame, Contents, Preamble, Tally, first_bytes, frames};

#[derive(Debug, thiserror::Error)]
pub enum SaveError {
    #[error(transparent)]
    Source(#[from] SnapshotError),
    #[error("its state at height {0} is not the certified one, so its disk is damaged or it lies")]
    Differs(Height),
    #[error(
        "its chain does not lead on from block {0} of the backup to extend: that is later, or another cluster's, or the next block has been pruned"
    )]
    Unrelated(Height),
}

/// Which blocks a backup is to hold.
#[derive(Clone, Copy)]
pub enum Scope<'a> {
    StateOnly,
    WholeChain,
    /// Those after the backup with this description.
    After(&'a Offer),
}

pub struct Saving<'a> {
    archive: &'a Archive,
    source: ReplicaId,
    tally: Tally,
    scope: Scope<'a>,
    next_block: Height,
    /// What would end the open segment.
    path: Option<Vec<Digest>>,
    ended: bool,
    /// Those that it holds so far.
    pub blocks: HeightSet,
}

impl<'a> Saving<'a> {
    /// The state comes from `source`, and each run of blocks from any member. Returns the file's first bytes too.
    pub async fn begin(
        archive: &'a Archive,
        (source, at_least): (ReplicaId, Height),
        scope: Scope<'a>,
    ) -> Result<(Self, Vec<u8>), SaveError> {
        let (offer, cluster) = (archive.offer(source, at_least).await?, archive.cluster());
        let changes = cluster.epoch_chain().changes_through(offer.certificate.epoch);
        let extends = if let Scope::After(earlier) = scope { Some(earlier.header) } else { None };
        if let Some(last) = extends.filter(|last| last.height >= offer.header.height && *last != offer.header) {
            return Err(SaveError::Unrelated(last.height));
        }
        let (extends, ended) = (extends.map(|last| last.height), matches!(scope, Scope::StateOnly));
        let preamble = Preamble { cluster: cluster.members().cluster(), changes, offer: offer.clone() };
        let bytes = first_bytes(&preamble, (!ended).then_some(&Contents { extends, testimony: None }));
        let (tally, next_block, blocks) =
            (Tally::new(offer), extends.unwrap_or(Height::ZERO) + 1, HeightSet::default());
        Ok((Self { archive, source, tally, scope, next_block, path: None, ended, blocks }, bytes))
    }

    pub fn offer(&self) -> &Offer {
        &self.tally.download.offer
    }

    /// How many entries and blocks it has passed.
    pub fn progress(&self) -> u64 {
        self.tally.sum.entries() + self.next_block.0 - 1
    }

    /// The file's next bytes. `None` means that it is whole and sound.
    pub async fn next(&mut self) -> Result<Option<Vec<u8>>, SaveError> {
        let (height, download) = (self.offer().header.height, &self.tally.download);
        if !download.is_complete() {
            let entries = self.archive.entries(self.source, height, download.next_key.clone()).await?;
            self.tally.take(&entries).ok_or(SaveError::Differs(height))?;
            return Ok(Some(frames([entries])));
        }
        self.tally.tip().ok_or(SaveError::Differs(height))?;
        if self.ended {
            return Ok(None);
        }
        if self.next_block > height {
            self.ended = true;
            return Ok(Some(frames(self.path.take().map(ChainFrame::Path).into_iter().chain([ChainFrame::End]))));
        }
        self.next_run().await.map(Some)
    }

    async fn next_run(&mut self) -> Result<Vec<u8>, SaveError> {
        let (from, header) = (self.next_block, self.offer().header);
        let run = self.archive.run_under(&mut self.source, from, header).await?;
        if let Scope::After(earlier) = self.scope
            && from == earlier.header.height + 1
            && !run.as_ref().is_ok_and(|run| run.history == earlier.next_history())
        {
            return Err(SaveError::Unrelated(earlier.header.height));
        }
        Ok(match run {
            Ok(run) => {
                self.next_block += run.blocks.len() as u64;
                self.blocks.insert(from..=self.next_block - 1);
                let start = self.path.replace(run.path).is_none().then_some(ChainFrame::Segment(run.history));
                frames(start.into_iter().chain(run.blocks.into_iter().map(ChainFrame::Block)))
            }
            Err(first_kept) => {
                self.next_block = first_kept.min(header.height + 1);
                frames(self.path.take().map(ChainFrame::Path))
            }
        })
    }
}
