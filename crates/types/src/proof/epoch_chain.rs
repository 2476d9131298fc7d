//! A cluster's epochs, each vouched for by the one before it.
//!
//! Whoever holds one trusts the keys of its pinned epoch, and of those after it. The earlier proofs only
//! tie that epoch to the genesis, and are handed on to those who have pinned an earlier one.

use std::sync::Arc;

use crate::crypto::{Digest, Domain, Invalid, verify_singly};
use crate::limits::MAX_CHANGES_AT_ONCE;
use crate::membership::Membership;
use crate::message::{EpochChangeProof, EpochChanges, Header};
use crate::{Epoch, Height};

/// A proof that changes no charter only says where an epoch began. That matters for the last two.
const RECENT_CHANGES: usize = 2;

/// Cheap to clone.
#[derive(Clone, Debug)]
pub struct EpochChain {
    first: Arc<Membership>,
    later: Arc<Vec<ProvedEpoch>>,
    pinned: Epoch,
}

#[derive(Clone, Debug)]
struct ProvedEpoch {
    epoch_change: Arc<EpochChangeProof>,
    members: Arc<Membership>,
    amends: bool,
}

#[derive(Clone, Copy, Debug, thiserror::Error)]
pub enum Unreached {
    #[error("it was signed in epoch {epoch}, and the cluster file trusts no keys from before epoch {pinned}")]
    Retired { epoch: Epoch, pinned: Epoch },
    #[error("in its changes of membership, {0}")]
    Unsound(#[from] Invalid),
}

impl EpochChain {
    pub fn new(first: Arc<Membership>) -> Self {
        Self { first, later: Arc::default(), pinned: Epoch::FIRST }
    }

    /// Stops trusting the keys of every charter but the newest.
    #[must_use]
    pub fn pin(self) -> Self {
        let pinned =
            self.later.iter().rfind(|proved| proved.amends).map_or(Epoch::FIRST, |proved| proved.members.epoch());
        Self { pinned, ..self }
    }

    pub fn pinned(&self) -> Epoch {
        self.pinned
    }

    pub fn first(&self) -> &Arc<Membership> {
        &self.first
    }

    pub fn newest(&self) -> &Arc<Membership> {
        self.later.last().map_or(&self.first, |proved| &proved.members)
    }

    /// Oldest first. Epochs that changed no charter may be left out.
    pub fn epochs(&self) -> impl DoubleEndedIterator<Item = &Arc<Membership>> {
        std::iter::once(&self.first).chain(self.later.iter().map(|proved| &proved.members))
    }

    /// The keys that signed in this epoch, whether or not they are still trusted.
    pub fn as_of(&self, epoch: Epoch) -> Membership {
        self.epochs().rfind(|members| members.epoch() <= epoch).unwrap_or(&self.first).signing_in(epoch)
    }

    /// An epoch is over for good once the next has ended too, since a quorum of that one has its state.
    pub fn is_over(&self, epoch: Epoch) -> bool {
        epoch < self.pinned.max(self.newest().epoch().previous())
    }

    /// Whether this epoch's voters may vouch for the state after this header: not if a later epoch made it.
    pub fn may_certify(&self, epoch: Epoch, header: &Header) -> bool {
        let end =
            self.epoch_changes().map(|epoch_change| epoch_change.closing.body).find(|closing| closing.epoch >= epoch);
        let within = |end: Header| header.height < end.height || *header == end;
        // A cluster that carries on for another starts from that one's header, of any epoch.
        let inherited = header.height > Height::ZERO && header.height == self.first.start();
        (header.epoch <= epoch || inherited) && end.is_none_or(within)
    }

    /// For people to compare. It covers the genesis, and each header that has named a charter since.
    pub fn fingerprint(&self) -> Digest {
        let closings =
            Vec::from_iter(self.changes_through(Epoch::MAX).into_iter().map(|epoch_change| epoch_change.closing.body));
        match self.first.cluster() {
            cluster if closings.is_empty() => cluster,
            cluster => Digest::of(Domain::Charter, &(cluster, closings)),
        }
    }

    /// Takes the proofs beyond the newest epoch, up to the first that is unsound.
    pub fn extend<'a>(&mut self, epoch_changes: impl IntoIterator<Item = &'a EpochChangeProof>) -> Result<(), Invalid> {
        epoch_changes.into_iter().try_for_each(|epoch_change| {
            match epoch_change.closing.epoch < self.newest().epoch() {
                true => Ok(()),
                false => self.push(epoch_change),
            }
        })
    }

    /// With the proofs that a file brings to show who signed it in this epoch. None of them goes unchecked.
    pub fn extended_to(&self, epoch: Epoch, epoch_changes: &[EpochChangeProof]) -> Result<Self, Invalid> {
        let mut extended = self.clone();
        let ends = epoch_changes.iter().map(|epoch_change| epoch_change.closing.epoch).chain([epoch]);
        Invalid::unless(ends.is_sorted_by(|a, b| a < b), "the epochs are out of order")?;
        extended.extend(epoch_changes)?;
        let mut known = epoch_changes.iter().filter(|epoch_change| epoch_change.closing.epoch < self.newest().epoch());
        known.try_for_each(|epoch_change| match self.epoch_changes().any(|own| own == epoch_change) {
            true => Ok(()),
            false => verify_singly(&self.as_of(epoch_change.closing.epoch), epoch_change).map(drop),
        })?;
        Ok(extended)
    }

    /// The same, if this epoch's keys are still to be trusted.
    pub fn reach(&self, epoch: Epoch, epoch_changes: &[EpochChangeProof]) -> Result<Self, Unreached> {
        let extended = self.extended_to(epoch, epoch_changes)?;
        if epoch < self.pinned { Err(Unreached::Retired { epoch, pinned: self.pinned }) } else { Ok(extended) }
    }

    /// Rejoins may have ended epochs in between, so the newest keys are tried on any later epoch.
    fn push(&mut self, epoch_change: &EpochChangeProof) -> Result<(), Invalid> {
        let (newest, Header { epoch, height, .. }) = (self.newest().clone(), epoch_change.closing.body);
        let amends = epoch_change.next != *newest.charter();
        let follows = !amends || epoch_change.next.number == newest.charter().number + 1;
        Invalid::unless(follows && height > newest.start(), "a change is missing")?;
        verify_singly(&newest.signing_in(epoch), epoch_change)?;
        let members = newest.later(epoch.next(), height, epoch_change.next.clone());
        let members = Arc::new(members.map_err(|_| Invalid::Shape("the members cannot make up a cluster"))?);
        let later = Arc::make_mut(&mut self.later);
        later.push(ProvedEpoch { epoch_change: Arc::new(epoch_change.clone()), members, amends });
        if let Some(old) = later.len().checked_sub(RECENT_CHANGES + 1).filter(|&old| !later[old].amends) {
            later.remove(old);
        }
        Ok(())
    }

    pub fn epoch_changes(&self) -> impl Iterator<Item = &EpochChangeProof> {
        self.later.iter().map(|proved| &*proved.epoch_change)
    }

    /// The proofs that it takes to get from the genesis to the keys of this epoch.
    pub fn changes_through(&self, epoch: Epoch) -> Vec<EpochChangeProof> {
        let needed = self.later.iter().filter(|proved| proved.amends && proved.members.epoch() <= epoch);
        needed.map(|proved| EpochChangeProof::clone(&proved.epoch_change)).collect()
    }

    /// For someone whose newest epoch is `known`.
    pub fn page_after(&self, known: Epoch) -> EpochChanges {
        let epoch_changes =
            self.epoch_changes().filter(|epoch_change| epoch_change.closing.epoch >= known).take(MAX_CHANGES_AT_ONCE);
        EpochChanges { newest: self.newest().epoch(), epoch_changes: epoch_changes.cloned().collect() }
    }

    /// Takes a page, and says whether to ask its sender for more.
    pub fn follow(&mut self, page: &EpochChanges) -> bool {
        let before = self.newest().epoch();
        let sound = self.extend(&page.epoch_changes).is_ok();
        let known = self.newest().epoch();
        sound && page.newest > known && (page.epoch_changes.is_empty() || known > before)
    }

    /// The first proof whose header is at or above this height.
    pub fn change_from(&self, height: Height) -> Option<&EpochChangeProof> {
        self.epoch_changes().find(|epoch_change| epoch_change.closing.body.height >= height)
    }
}
