//! A cluster's epochs, each vouched for by the one before it.
//!
//! Whoever holds one trusts the keys of its pinned epoch, and of those after it. The earlier steps only
//! tie that epoch to the genesis, and are handed on to those who have pinned an earlier one.

use std::sync::Arc;

use crate::crypto::{Digest, Domain, Invalid, verify_singly};
use crate::limits::MAX_CHANGES_AT_ONCE;
use crate::membership::Membership;
use crate::message::{Header, Step, Steps};
use crate::{Epoch, Height};

/// A step that changes no charter only says where an epoch began. That matters for the last two.
const RECENT_STEPS: usize = 2;

/// Cheap to clone.
#[derive(Clone, Debug)]
pub struct Lineage {
    first: Arc<Membership>,
    later: Arc<Vec<Link>>,
    pinned: Epoch,
}

#[derive(Clone, Debug)]
struct Link {
    step: Arc<Step>,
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

impl Lineage {
    pub fn new(first: Arc<Membership>) -> Self {
        Self { first, later: Arc::default(), pinned: 0 }
    }

    /// Stops trusting the keys of every charter but the newest.
    #[must_use]
    pub fn pin(self) -> Self {
        let pinned = self.later.iter().rfind(|link| link.amends).map_or(0, |link| link.members.epoch());
        Self { pinned, ..self }
    }

    pub fn pinned(&self) -> Epoch {
        self.pinned
    }

    pub fn first(&self) -> &Arc<Membership> {
        &self.first
    }

    pub fn newest(&self) -> &Arc<Membership> {
        self.later.last().map_or(&self.first, |link| &link.members)
    }

    /// Oldest first. Epochs that changed no charter may be left out.
    pub fn epochs(&self) -> impl DoubleEndedIterator<Item = &Arc<Membership>> {
        std::iter::once(&self.first).chain(self.later.iter().map(|link| &link.members))
    }

    /// The keys that signed in this epoch, whether or not they are still trusted.
    pub fn as_of(&self, epoch: Epoch) -> Membership {
        self.epochs().rfind(|members| members.epoch() <= epoch).unwrap_or(&self.first).signing_in(epoch)
    }

    /// An epoch is over for good once the next has ended too, since a quorum of that one has its state.
    pub fn is_over(&self, epoch: Epoch) -> bool {
        epoch < self.pinned.max(self.newest().epoch().saturating_sub(1))
    }

    /// Whether this epoch's voters may vouch for the state after this header: not if a later epoch made it.
    pub fn may_certify(&self, epoch: Epoch, header: &Header) -> bool {
        let end = self.steps().map(|step| step.closing.body).find(|closing| closing.epoch >= epoch);
        let within = |end: Header| header.height < end.height || *header == end;
        // A cluster that carries on for another starts from that one's header, of any epoch.
        let inherited = header.height > 0 && header.height == self.first.start();
        (header.epoch <= epoch || inherited) && end.is_none_or(within)
    }

    /// For people to compare. It covers the genesis, and each header that has named a charter since.
    pub fn fingerprint(&self) -> Digest {
        let closings = Vec::from_iter(self.changes_through(Epoch::MAX).into_iter().map(|step| step.closing.body));
        match self.first.cluster() {
            cluster if closings.is_empty() => cluster,
            cluster => Digest::of(Domain::Charter, &(cluster, closings)),
        }
    }

    /// Takes the steps beyond the newest epoch, up to the first that is unsound.
    pub fn extend<'a>(&mut self, steps: impl IntoIterator<Item = &'a Step>) -> Result<(), Invalid> {
        steps.into_iter().try_for_each(|step| match step.closing.epoch < self.newest().epoch() {
            true => Ok(()),
            false => self.push(step),
        })
    }

    /// With the steps that a file brings to show who signed it in this epoch. None of them goes unchecked.
    pub fn extended_to(&self, epoch: Epoch, steps: &[Step]) -> Result<Self, Invalid> {
        let mut extended = self.clone();
        let ends = steps.iter().map(|step| step.closing.epoch).chain([epoch]);
        Invalid::unless(ends.is_sorted_by(|a, b| a < b), "the epochs are out of order")?;
        extended.extend(steps)?;
        let mut known = steps.iter().filter(|step| step.closing.epoch < self.newest().epoch());
        known.try_for_each(|step| match self.steps().any(|own| own == step) {
            true => Ok(()),
            false => verify_singly(&self.as_of(step.closing.epoch), step).map(drop),
        })?;
        Ok(extended)
    }

    /// The same, if this epoch's keys are still to be trusted.
    pub fn reach(&self, epoch: Epoch, steps: &[Step]) -> Result<Self, Unreached> {
        let extended = self.extended_to(epoch, steps)?;
        if epoch < self.pinned { Err(Unreached::Retired { epoch, pinned: self.pinned }) } else { Ok(extended) }
    }

    /// Rejoins may have ended epochs in between, so the newest keys are tried on any later epoch.
    fn push(&mut self, step: &Step) -> Result<(), Invalid> {
        let (newest, Header { epoch, height, .. }) = (self.newest().clone(), step.closing.body);
        let amends = step.next != *newest.charter();
        let follows = !amends || step.next.number == newest.charter().number + 1;
        Invalid::unless(follows && height > newest.start(), "a change is missing")?;
        verify_singly(&newest.signing_in(epoch), step)?;
        let members = newest.later(epoch + 1, height, step.next.clone());
        let members = Arc::new(members.map_err(|_| Invalid::Shape("the members cannot make up a cluster"))?);
        let later = Arc::make_mut(&mut self.later);
        later.push(Link { step: Arc::new(step.clone()), members, amends });
        if let Some(old) = later.len().checked_sub(RECENT_STEPS + 1).filter(|&old| !later[old].amends) {
            later.remove(old);
        }
        Ok(())
    }

    pub fn steps(&self) -> impl Iterator<Item = &Step> {
        self.later.iter().map(|link| &*link.step)
    }

    /// The steps that it takes to get from the genesis to the keys of this epoch.
    pub fn changes_through(&self, epoch: Epoch) -> Vec<Step> {
        let needed = self.later.iter().filter(|link| link.amends && link.members.epoch() <= epoch);
        needed.map(|link| Step::clone(&link.step)).collect()
    }

    /// For someone whose newest epoch is `known`.
    pub fn page_after(&self, known: Epoch) -> Steps {
        let steps = self.steps().filter(|step| step.closing.epoch >= known).take(MAX_CHANGES_AT_ONCE);
        Steps { newest: self.newest().epoch(), steps: steps.cloned().collect() }
    }

    /// Takes a page, and says whether to ask its sender for more.
    pub fn follow(&mut self, page: &Steps) -> bool {
        let before = self.newest().epoch();
        let sound = self.extend(&page.steps).is_ok();
        let known = self.newest().epoch();
        sound && page.newest > known && (page.steps.is_empty() || known > before)
    }

    /// The first step whose header is at or above this height.
    pub fn step_from(&self, height: Height) -> Option<&Step> {
        self.steps().find(|step| step.closing.body.height >= height)
    }
}
