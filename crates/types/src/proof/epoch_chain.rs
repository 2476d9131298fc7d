//! A cluster's epochs, each vouched for by the one before it.
//!
//! Whoever holds one trusts the keys of its pinned epoch, and of those after it. The earlier proofs only
//! tie that epoch to the genesis, and are handed on to those who have pinned an earlier one. From version 2 only the
//! latest are kept, and the oldest of them is then taken on the word of whoever kept it.

use std::sync::Arc;

use crate::crypto::{Digest, Domain, Invalid, verify_singly};
use crate::limits::{MAX_CHANGES_AT_ONCE, MAX_KEPT_CHANGES, MAX_RECEIPT_CHANGES};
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
    #[error("it was signed in epoch {0}, whose keys are older than any change that the cluster file keeps")]
    Forgotten(Epoch),
    #[error(
        "the cluster file ends at change {known}, and its keys did not sign change {next}, so it may be out of date. \
         To update it: quorate admin pin"
    )]
    Outdated { known: u64, next: u64 },
    #[error("in its changes of membership, {0}")]
    Unsound(#[from] Invalid),
}

/// Or a liar could keep a replica from the rules of its epoch.
fn require_whole(epoch_change: &EpochChangeProof) -> Result<(), Invalid> {
    Invalid::unless(!epoch_change.next.is_abridged(), "it lacks its extension, as an earlier release writes it")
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

    /// Whether it has dropped the change that made this epoch's keys.
    fn has_forgotten(&self, epoch: Epoch) -> bool {
        self.later.first().is_some_and(|oldest| oldest.members.charter().number > 1 && epoch < oldest.members.epoch())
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

    /// For people to compare. It covers the genesis, and each header that has named a charter since and is kept.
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
                false => require_whole(epoch_change).and_then(|()| self.push(epoch_change, false)),
            }
        })
    }

    /// The same, for proofs that this user has verified and kept. If they begin too late to follow on, they are believed.
    pub fn resume(&mut self, kept: &[EpochChangeProof]) -> Result<(), Invalid> {
        let lacking = |oldest: &&EpochChangeProof| oldest.next.number > self.newest().charter().number + 1;
        let is_full = |oldest: &&EpochChangeProof| {
            kept[kept.len() - 1].next.number.saturating_sub(oldest.next.number) >= MAX_KEPT_CHANGES as u64 - 1
        };
        if let Some(oldest) = kept.first().filter(lacking).filter(is_full) {
            oldest.check_shape().and_then(|()| require_whole(oldest))?;
            *self = Self { later: Arc::new(vec![self.proved(oldest, true)?]), ..self.clone() }.pin();
        }
        self.extend(kept)
    }

    /// With the proofs that a file brings to show who signed it in this epoch. They may leave out changes that kept the
    /// voters, so the result is fit only for verifying.
    pub fn extended_to(&self, epoch: Epoch, epoch_changes: &[EpochChangeProof]) -> Result<Self, Unreached> {
        let ends = epoch_changes.iter().map(|epoch_change| epoch_change.closing.epoch).chain([epoch]);
        Invalid::unless(ends.is_sorted_by(|a, b| a < b), "the epochs are out of order")?;
        if self.has_forgotten(epoch) {
            let from_genesis = Self { later: Arc::default(), ..self.clone() }.extended_to(epoch, epoch_changes);
            // With no change to show, it is tried on the founders' keys, as a file with only the genesis would try it.
            return from_genesis.map_err(|_| Unreached::Forgotten(epoch));
        }
        let mut extended = self.clone();
        for epoch_change in epoch_changes {
            let (ended, known, next) =
                (epoch_change.closing.epoch, extended.newest().charter().number, epoch_change.next.number);
            if ended >= extended.newest().epoch() {
                let outdated = |flaw| {
                    if next > known + 1 { Unreached::Outdated { known, next } } else { Unreached::Unsound(flaw) }
                };
                extended.push(epoch_change, true).map_err(outdated)?;
            } else if !self.has_forgotten(ended) && !self.epoch_changes().any(|own| own == epoch_change) {
                verify_singly(&self.as_of(ended), epoch_change)?;
            }
        }
        Ok(extended)
    }

    /// Refuses an epoch whose keys are no longer to be trusted.
    pub fn require_trusted(&self, epoch: Epoch) -> Result<(), Unreached> {
        if epoch < self.pinned { Err(Unreached::Retired { epoch, pinned: self.pinned }) } else { Ok(()) }
    }

    /// Rejoins may have ended epochs in between, so the newest keys are tried on any later epoch.
    fn push(&mut self, epoch_change: &EpochChangeProof, may_skip: bool) -> Result<(), Invalid> {
        let (newest, Header { epoch, height, .. }) = (self.newest().clone(), epoch_change.closing.body);
        let (amends, number) = (epoch_change.next != *newest.charter(), epoch_change.next.number);
        let step = number.saturating_sub(newest.charter().number);
        let follows = !amends || step == 1 || (may_skip && step > 1);
        Invalid::unless(follows && height > newest.start(), "a change is missing")?;
        verify_singly(&newest.signing_in(epoch), epoch_change)?;
        let proved = self.proved(epoch_change, amends)?;
        let (drops_old, later) = (proved.members.version() >= 2, Arc::make_mut(&mut self.later));
        later.push(proved);
        if let Some(old) = later.len().checked_sub(RECENT_CHANGES + 1).filter(|&old| !later[old].amends) {
            later.remove(old);
        }
        if drops_old {
            let surplus = later.iter().filter(|proved| proved.amends).count().saturating_sub(MAX_KEPT_CHANGES);
            later.drain(..surplus);
        }
        Ok(())
    }

    fn proved(&self, epoch_change: &EpochChangeProof, amends: bool) -> Result<ProvedEpoch, Invalid> {
        let Header { epoch, height, .. } = epoch_change.closing.body;
        let members = self.first.later(epoch.next(), height, epoch_change.next.clone());
        let members = Arc::new(members.map_err(|_| Invalid::Shape("the members cannot make up a cluster"))?);
        Ok(ProvedEpoch { epoch_change: Arc::new(epoch_change.clone()), members, amends })
    }

    pub fn epoch_changes(&self) -> impl Iterator<Item = &EpochChangeProof> {
        self.later.iter().map(|proved| &*proved.epoch_change)
    }

    /// The proofs that lead to the keys of this epoch, as far back as they are kept.
    pub fn changes_through(&self, epoch: Epoch) -> Vec<EpochChangeProof> {
        let needed = self.later.iter().filter(|proved| proved.amends && proved.members.epoch() <= epoch);
        needed.map(|proved| EpochChangeProof::clone(&proved.epoch_change)).collect()
    }

    /// Those that a receipt of this epoch carries: every one up to the last that changed who signs, or if those are too
    /// many, the last few of that kind. Version 1 needs every one.
    pub fn changes_for_receipt(&self, epoch: Epoch) -> Vec<EpochChangeProof> {
        if self.as_of(epoch).version() < 2 {
            return self.changes_through(epoch);
        }
        let signers = |members: &Membership| (members.charter().voters.clone(), members.mode());
        let steps =
            self.epochs().zip(self.later.iter()).filter(|(_, proved)| proved.amends && proved.members.epoch() <= epoch);
        let mut needed =
            Vec::from_iter(steps.map(|(before, proved)| (signers(before) != signers(&proved.members), proved)));
        while needed.pop_if(|(changes_signers, _)| !*changes_signers).is_some() {}
        if needed.len() > MAX_RECEIPT_CHANGES {
            needed.retain(|(changes_signers, _)| *changes_signers);
        }
        let latest = &needed[needed.len().saturating_sub(MAX_RECEIPT_CHANGES)..];
        latest.iter().map(|(_, proved)| proved.epoch_change.abridged()).collect()
    }

    /// For someone whose newest epoch is `known`.
    pub fn page_after(&self, known: Epoch) -> EpochChanges {
        // A replica of version 1 must be able to read the page that tells it of the upgrade.
        let version = self.as_of(known).version();
        let epoch_changes = self.epoch_changes().filter(|epoch_change| epoch_change.closing.epoch >= known);
        let epoch_changes = (0..MAX_CHANGES_AT_ONCE).zip(epoch_changes);
        let epoch_changes =
            epoch_changes.take_while(|(place, it)| *place == 0 || it.next.versions.own() == version).map(|(_, it)| it);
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

#[cfg(test)]
mod tests;
