//! Checks a backup against its certificate, and hands on what it holds.

use std::collections::BTreeMap;
use std::io::{self, Read};

use quorate_replica::execution::{StoreError, Tip};
use quorate_types::crypto::merkle::Frontier;
use quorate_types::crypto::{Certificate, Claim, Claims, Digest, Invalid, Statement, Verifiable, verify_singly};
use quorate_types::membership::Origin;
use quorate_types::message::{Checkpoint, EpochChangeProof, Offer, StateEntry};
use quorate_types::proof::{Block, Chain, EpochChain, HeaderProof, Run};
use quorate_types::{Epoch, Height, ReplicaId, codec};

use super::{ChainFrame, Contents, FORMAT, MAGIC, Preamble, Tally, Testimony};
use crate::audit::AuditError;
use crate::audit::file::{self, ReadError};

#[derive(Debug, thiserror::Error)]
pub enum BackupError {
    #[error("it is not a backup")]
    NotABackup,
    #[error("it is in format {0}, and this program reads formats up to {FORMAT}")]
    Format(u32),
    #[error("it is from another cluster, {0:.16}")]
    OtherCluster(Digest),
    #[error("it holds block {found} of the old cluster, and this one was founded on another, at height {wanted}")]
    OtherOrigin { found: Height, wanted: Height },
    #[error("it does not extend the backup that ends with block {0}")]
    Unrelated(Height),
    #[error(transparent)]
    Replay(#[from] AuditError),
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

/// Takes what a backup holds. Nothing that it was given may be used unless the whole file is sound.
pub trait Sink {
    fn entries(&mut self, entries: &[StateEntry]) -> Result<(), BackupError>;
    /// Consecutive ones, with the edge of the first one's history.
    fn blocks(&mut self, history: Frontier, blocks: &[Block]) -> Result<(), BackupError>;
}

/// Its description has been read. Its entries and blocks have not.
pub struct Backup<R> {
    file: R,
    cluster: Digest,
    changes: Vec<EpochChangeProof>,
    tally: Tally,
    /// `None` in format 1.
    contents: Option<Contents>,
}

impl<R: Read> Backup<R> {
    pub fn open(mut file: R) -> Result<Self, BackupError> {
        if file::read_array(&mut file)? != *MAGIC {
            return Err(BackupError::NotABackup);
        }
        let format = u32::from_le_bytes(file::read_array(&mut file)?);
        if !(1..=FORMAT).contains(&format) {
            return Err(BackupError::Format(format));
        }
        let Preamble { cluster, changes, offer } = file::read(&mut file)?;
        offer.check_shape().map_err(damaged)?;
        let contents = (format > 1).then(|| file::read(&mut file)).transpose()?;
        Ok(Self { file, cluster, changes, tally: Tally::new(offer), contents })
    }

    /// It must be this cluster's, or the very one that this cluster was founded on. Returns the epochs that it proves.
    ///
    /// Retired keys may have signed it, since yesterday's backup must outlive today's change, and so may one replica
    /// alone, if it has a testimony. Whether to believe those is the caller's choice.
    pub fn check_signatures(&self, epoch_chain: &EpochChain) -> Result<EpochChain, BackupError> {
        match (epoch_chain.first(), self.as_origin()) {
            (first, _) if first.cluster() == self.cluster => {
                signed_under(epoch_chain, &self.changes, self.offer(), self.testimony().map(|it| it.replica))
            }
            (first, origin) if first.genesis().origin == Some(origin) => Ok(epoch_chain.clone()),
            (first, origin) if let Some(wanted) = first.genesis().origin.filter(|it| it.cluster == self.cluster) => {
                Err(BackupError::OtherOrigin { found: origin.height, wanted: wanted.height })
            }
            _ => Err(BackupError::OtherCluster(self.cluster)),
        }
    }

    pub fn offer(&self) -> &Offer {
        &self.tally.download.offer
    }

    pub fn as_origin(&self) -> Origin {
        self.offer().certificate.body.as_origin(self.cluster)
    }

    pub fn testimony(&self) -> Option<&Testimony> {
        self.contents.as_ref()?.testimony.as_ref()
    }

    /// The last block of the backup that it extends.
    pub fn extends(&self) -> Option<Height> {
        self.contents.as_ref()?.extends
    }

    /// Reads to the end, and returns the state's tip. If it is to extend `earlier`, its chain must lead on from that.
    pub fn read(&mut self, earlier: Option<&Offer>, sink: &mut impl Sink) -> Result<Tip, BackupError> {
        while !self.tally.download.is_complete() {
            let entries: Vec<StateEntry> = file::read(&mut self.file)?;
            self.tally
                .take(&entries)
                .ok_or_else(|| damaged("its entries are out of order, or more than were certified"))?;
            sink.entries(&entries)?;
        }
        let tip = self.tally.tip().ok_or_else(|| damaged("its entries are not the certified state"))?;
        let start = if self.contents.is_some() { self.read_chain(sink)? } else { None };
        if let Some(earlier) = earlier
            && start.unwrap_or_else(|| self.offer().next_history()) != earlier.next_history()
        {
            return Err(BackupError::Unrelated(earlier.header.height));
        }
        match file::read_array::<1>(&mut self.file) {
            Err(ReadError::Ended) => Ok(tip),
            Err(error) => Err(error.into()),
            Ok(_) => Err(damaged("it has stray bytes after its end")),
        }
    }

    /// Returns the edge of its first block's history.
    fn read_chain(&mut self, sink: &mut impl Sink) -> Result<Option<Frontier>, BackupError> {
        let (mut start, mut last) = (None, self.extends().unwrap_or(Height::ZERO));
        loop {
            match file::read(&mut self.file)? {
                ChainFrame::Segment(history) => {
                    start.get_or_insert_with(|| history.clone());
                    last = self.read_segment(history, last, sink)?;
                }
                ChainFrame::End => return Ok(start),
                _ => return Err(damaged(format_args!("its chain is out of order after block {last}"))),
            }
        }
    }

    /// Returns its last height.
    fn read_segment(
        &mut self,
        history: Frontier,
        mut last: Height,
        sink: &mut impl Sink,
    ) -> Result<Height, BackupError> {
        let (mut chain, mut run, mut bytes) = (Chain::after(history.clone()), (history, Vec::new()), 0);
        loop {
            match file::read(&mut self.file)? {
                ChainFrame::Block(block) if block.header.height > last => {
                    last = block.header.height;
                    chain.push(&block).map_err(|flaw| damaged(format_args!("in block {last}, {flaw}")))?;
                    bytes += codec::encoded_len(&block);
                    run.1.push(block);
                }
                ChainFrame::Path(path) => {
                    let anchor =
                        Certificate { epoch: Epoch::FIRST, body: self.offer().header, signatures: BTreeMap::new() };
                    let proved = chain.end_with(&HeaderProof { anchor, path });
                    proved.map_err(|_| damaged(format_args!("its blocks up to {last} do not lead to its state")))?;
                    return sink.blocks(run.0, &run.1).map(|()| last);
                }
                _ => return Err(damaged(format_args!("its chain is out of order after block {last}"))),
            }
            if Run::is_full(run.1.len(), bytes) {
                let (history, blocks) = std::mem::replace(&mut run, (chain.history().clone(), Vec::new()));
                sink.blocks(history, &blocks)?;
                bytes = 0;
            }
        }
    }
}

/// Those of enough voters, or that of the one member whose folder was read, which may be a learner.
struct Signatures<'a>(&'a Certificate<Checkpoint>, Option<ReplicaId>);

impl Verifiable for Signatures<'_> {
    fn claims(&self, claims: &mut Claims) -> Result<(), Invalid> {
        let (Self(certificate, alone), members) = (self, claims.members());
        let Some(id) = alone.filter(|id| certificate.signatures.keys().eq([id])) else {
            return certificate.claims(members.faults().weak_quorum(), claims);
        };
        let digest = certificate.body.signing_digest(members.cluster(), certificate.epoch);
        let key = members.charter().key(id).ok_or(Invalid::UnknownSigner)?;
        claims.push(Claim { key, digest, signature: certificate.signatures[&id] });
        Ok(())
    }
}

fn signed_under(
    pinned: &EpochChain,
    changes: &[EpochChangeProof],
    offer: &Offer,
    alone: Option<ReplicaId>,
) -> Result<EpochChain, BackupError> {
    let epoch = offer.certificate.epoch;
    let epoch_chain = pinned.extended_to(epoch, changes).map_err(damaged)?;
    if !epoch_chain.may_certify(epoch, &offer.header) {
        return Err(damaged("its block is from after the epoch that signed it"));
    }
    let members = epoch_chain.as_of(epoch);
    verify_singly(&members, Signatures(&offer.certificate, alone))
        .map_err(|flaw| damaged(format_args!("in its certificate, {flaw}")))?;
    Ok(epoch_chain)
}
