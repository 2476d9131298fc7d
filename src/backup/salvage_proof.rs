//! What proves a backup that was read from one replica's folder, where no certificate may cover the state.
//!
//! The batches determine everything else. So the state is proved if running the whole chain gives it, a certified
//! header covers that chain up to some block, and a quorum has voted for each batch after that.

use borsh::{BorshDeserialize, BorshSerialize};
use quorate_consensus::pbft::Prepared;
use quorate_types::crypto::merkle::Frontier;
use quorate_types::crypto::{Certificate, Claims, Invalid, Verifiable, verify_singly};
use quorate_types::membership::Membership;
use quorate_types::message::{Checkpoint, Commit, StateEntry, Vote};
use quorate_types::proof::Block;
use quorate_types::{Height, ReplicaId};

use super::{BackupError, Sink};
use crate::audit::{AuditError, Rerun};

#[derive(Clone, BorshSerialize, BorshDeserialize)]
pub struct Testimony {
    pub replica: ReplicaId,
    /// It had only voted for the blocks above this, which others may have decided and acknowledged.
    pub decided: Height,
    pub stable: Option<Certificate<Checkpoint>>,
    /// Under PBFT, for each block above the stable checkpoint, as far as it has them.
    pub votes: Vec<QuorumVote>,
}

#[derive(Clone, BorshSerialize, BorshDeserialize)]
pub enum QuorumVote {
    Committed(Certificate<Commit>),
    Prepared(Prepared),
}

impl QuorumVote {
    fn vote(&self) -> Vote {
        match self {
            Self::Committed(commits) => commits.body.0,
            Self::Prepared(prepared) => prepared.vote(),
        }
    }
}

impl Verifiable for &Testimony {
    fn claims(&self, claims: &mut Claims) -> Result<(), Invalid> {
        let quorum = claims.members().faults().quorum();
        self.stable.iter().try_for_each(|stable| stable.claims(quorum, claims))?;
        self.votes.iter().try_for_each(|vote| match vote {
            QuorumVote::Committed(commits) => commits.claims(quorum, claims),
            QuorumVote::Prepared(prepared) => {
                Invalid::unless(prepared.vote().slot > self.decided, "a decided block has no commit certificate")?;
                prepared.claims(claims)
            }
        })
    }
}

/// Checks a backup's chain against its testimony, one block at a time.
pub struct Corroboration {
    testimony: Testimony,
    members: Membership,
    /// `None` once something is lacking, so that the state rests on the replica's word.
    rerun: Option<Rerun>,
}

impl Corroboration {
    pub fn new(testimony: Testimony, members: Membership, rerun: Option<Rerun>) -> Result<Self, Invalid> {
        verify_singly(&members, &testimony)?;
        Ok(Self { testimony, members, rerun })
    }

    /// Returns how the block contradicts the testimony or its own replay, if it does.
    pub fn take(&mut self, block: &Block) -> Result<Option<String>, AuditError> {
        let (stable, height) = (self.testimony.stable.as_ref().map(|stable| stable.body), block.header.height);
        let base = stable
            .map_or(self.members.genesis().origin.map_or(Height::ZERO, |origin| origin.height), |stable| stable.height);
        let vote = height
            .0
            .checked_sub(base.0 + 1)
            .map(|place| self.testimony.votes.get(place as usize).map(QuorumVote::vote));
        // Slots that an epoch decided beyond its last block are void, so the votes must be of the block's own.
        let voted = vote.is_none_or(|vote| vote.is_some() && block.header.epoch == self.members.epoch());
        self.rerun.take_if(|rerun| !voted || rerun.checkpoint().height + 1 != height);
        let Some(rerun) = &mut self.rerun else { return Ok(None) };
        if vote.flatten().is_some_and(|vote| (vote.slot, vote.digest) != (height, block.header.batch)) {
            return Ok(Some("it is not the one that was voted for".into()));
        }
        let difference = rerun.run(block)?;
        let uncertified = stable.is_some_and(|stable| stable.height == height && stable != rerun.checkpoint());
        Ok(difference.or(uncertified.then(|| "it does not lead to the stable checkpoint".into())))
    }

    /// What the chain has led to, unless something was lacking.
    pub fn state(&self) -> Option<Checkpoint> {
        let checkpoint = self.rerun.as_ref()?.checkpoint();
        let covered = self.testimony.stable.as_ref().map_or(Height::ZERO, |stable| stable.body.height);
        (checkpoint.height >= covered.max(self.members.start())).then_some(checkpoint)
    }
}

impl Sink for Option<Corroboration> {
    fn entries(&mut self, _: &[StateEntry]) -> Result<(), BackupError> {
        Ok(())
    }

    fn blocks(&mut self, _: Frontier, blocks: &[Block]) -> Result<(), BackupError> {
        let Some(corroboration) = self else { return Ok(()) };
        blocks.iter().try_for_each(|block| match corroboration.take(block)? {
            Some(cause) => Err(BackupError::Damaged(format!("in block {}, {cause}", block.header.height))),
            None => Ok(()),
        })
    }
}
