//! Checks a backup against its certificate, and fills a new data folder from it.

use std::io::{self, Read};

use super::{FORMAT, MAGIC, Preamble, Tally};
use crate::audit::file::{self, ReadError};
use crate::crypto::{Digest, Origin, verify_singly};
use crate::execution::{StoreError, Tip};
use crate::message::{Entry, Offer, Step};
use crate::proof::Lineage;
use crate::replica::Disk;
use crate::types::Height;

#[derive(Debug, thiserror::Error)]
pub enum BackupError {
    #[error("it is not a backup")]
    NotABackup,
    #[error("it is in format {0}, and this program reads format {FORMAT}")]
    Format(u32),
    #[error("it is from another cluster, {0:.16}")]
    OtherCluster(Digest),
    #[error("it holds block {found} of the old cluster, and this one was founded on another, at height {wanted}")]
    OtherOrigin { found: Height, wanted: Height },
    #[error("it is truncated")]
    Truncated,
    #[error("it is damaged: {0}")]
    Damaged(String),
    #[error("cannot read it: {0}")]
    Io(io::Error),
    #[error("cannot store it: {0}")]
    Store(#[from] StoreError),
}

impl From<ReadError> for BackupError {
    fn from(error: ReadError) -> Self {
        match error {
            ReadError::Ended => Self::Truncated,
            ReadError::Damaged(cause) => Self::Damaged(cause),
            ReadError::Io(error) => Self::Io(error),
        }
    }
}

fn damaged(cause: impl ToString) -> BackupError {
    BackupError::Damaged(cause.to_string())
}

/// Its certificate is sound. Its entries are yet to be read.
pub struct Backup<R> {
    file: R,
    tally: Tally,
    origin: Origin,
    /// The cluster file's epochs, and any later ones that the backup has proved.
    pub lineage: Lineage,
}

impl<R: Read> Backup<R> {
    /// It must be this cluster's, or the very one that this cluster was founded on.
    ///
    /// Retired keys may have signed it, since yesterday's backup must outlive today's change. Whether to
    /// believe those is the caller's choice.
    pub fn open(mut file: R, lineage: &Lineage) -> Result<Self, BackupError> {
        if file::read_array(&mut file)? != *MAGIC {
            return Err(BackupError::NotABackup);
        }
        match u32::from_le_bytes(file::read_array(&mut file)?) {
            FORMAT => {}
            other => return Err(BackupError::Format(other)),
        }
        let Preamble { cluster, changes, offer } = file::read(&mut file)?;
        let origin = offer.certificate.body.as_origin(cluster);
        let lineage = match lineage.first() {
            first if first.cluster() == cluster => signed_under(lineage, &changes, &offer)?,
            first if first.genesis().origin == Some(origin) => {
                offer.check_shape().map(|()| lineage.clone()).map_err(damaged)?
            }
            first if let Some(wanted) = first.genesis().origin.filter(|wanted| wanted.cluster == cluster) => {
                return Err(BackupError::OtherOrigin { found: origin.height, wanted: wanted.height });
            }
            _ => return Err(BackupError::OtherCluster(cluster)),
        };
        Ok(Self { file, tally: Tally::new(offer), origin, lineage })
    }

    pub fn offer(&self) -> &Offer {
        &self.tally.download.offer
    }

    pub fn as_origin(&self) -> Origin {
        self.origin
    }

    /// Reads to the end. Nothing that `take` was given may be used unless this succeeds.
    pub fn read(&mut self, mut take: impl FnMut(&[Entry]) -> Result<(), StoreError>) -> Result<Tip, BackupError> {
        while !self.tally.download.is_complete() {
            let entries: Vec<Entry> = file::read(&mut self.file)?;
            self.tally
                .take(&entries)
                .ok_or_else(|| damaged("its entries are out of order, or more than were certified"))?;
            take(&entries)?;
        }
        match file::read_array::<1>(&mut self.file) {
            Err(ReadError::Ended) => self.tally.tip().ok_or_else(|| damaged("its entries are not the certified state")),
            Err(error) => Err(error.into()),
            Ok(_) => Err(damaged("it has stray bytes after its last entry")),
        }
    }

    pub fn install(&mut self, disk: &mut impl Disk, mut progress: impl FnMut(usize)) -> Result<(), BackupError> {
        let tip = self.read(|entries| disk.stage(entries).inspect(|()| progress(entries.len())))?;
        disk.install(&tip)?;
        Ok(disk.sync()?)
    }
}

fn signed_under(pinned: &Lineage, changes: &[Step], offer: &Offer) -> Result<Lineage, BackupError> {
    let epoch = offer.certificate.epoch;
    let lineage = pinned
        .extended_to(epoch, changes)
        .map_err(|flaw| damaged(format_args!("in its changes of membership, {flaw}")))?;
    if !lineage.may_certify(epoch, &offer.header) {
        return Err(damaged("its block is from after the epoch that signed it"));
    }
    verify_singly(&lineage.as_of(epoch), offer.clone())
        .map_err(|flaw| damaged(format_args!("in its certificate, {flaw}")))?;
    Ok(lineage)
}
