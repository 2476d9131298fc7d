//! Turns one replica's snapshot into the bytes of a backup, and checks them as they pass.

use super::{FORMAT, MAGIC, Preamble, Tally};
use crate::audit::file;
use crate::client::Archive;
use crate::client::snapshot::SnapshotError;
use crate::message::Offer;
use crate::types::{Height, ReplicaId};

#[derive(Debug, thiserror::Error)]
pub enum SaveError {
    #[error(transparent)]
    Source(#[from] SnapshotError),
    #[error(
        "its state at height {0} is not the certified one, so its disk is damaged or it lies. To repair it: quorate rejoin NODE.toml"
    )]
    Differs(Height),
}

pub struct Saving<'a> {
    archive: &'a Archive,
    source: ReplicaId,
    tally: Tally,
}

impl<'a> Saving<'a> {
    /// Returns the file's first bytes too.
    pub async fn begin(
        archive: &'a Archive,
        source: ReplicaId,
        at_least: Height,
    ) -> Result<(Self, Vec<u8>), SaveError> {
        let (offer, cluster) = (archive.offer(source, at_least).await?, archive.cluster());
        let changes = cluster.lineage().changes_through(offer.certificate.epoch);
        let mut bytes = [&MAGIC[..], &FORMAT.to_le_bytes()].concat();
        file::append(&mut bytes, &Preamble { cluster: cluster.members().cluster(), changes, offer: offer.clone() });
        Ok((Self { archive, source, tally: Tally::new(offer) }, bytes))
    }

    pub fn offer(&self) -> &Offer {
        &self.tally.download.offer
    }

    /// The file's next bytes, and how many entries it then has. `None` means that it is whole and sound.
    pub async fn next(&mut self) -> Result<Option<(Vec<u8>, u64)>, SaveError> {
        let (height, download) = (self.offer().header.height, &self.tally.download);
        if download.is_complete() {
            return self.tally.tip().map(|_| None).ok_or(SaveError::Differs(height));
        }
        let entries = self.archive.entries(self.source, height, download.next_key.clone()).await?;
        self.tally.take(&entries).ok_or(SaveError::Differs(height))?;
        let mut bytes = Vec::new();
        file::append(&mut bytes, &entries);
        Ok(Some((bytes, self.tally.sum.entries())))
    }
}
