//! Ends one epoch and enters the next.
//!
//! - No slot is delivered after one that may end the epoch, until that has run. So each slot has one epoch.
//! - A replica leaves an epoch, and frees its votes, only with the state of its last block synced. Until
//!   then it keeps voting there, so the others can still decide that block if the first to run it dies.
//! - It enters an epoch only with the epoch change proof that leads there, which is stored before any vote in it.
//! - It stops at the start of an epoch whose versions it does not know, with no vote cast or block run there.

mod peer_set;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

pub use peer_set::PeerSet;
use quorate_consensus::Record;
use quorate_types::crypto::{Certificate, SecretKey, Signed, Signer};
use quorate_types::membership::Membership;
use quorate_types::message::{EpochChangeProof, Header, Retirement};
use quorate_types::proof::EpochChain;
use quorate_types::{Duty, Height, ReplicaId, TICKS_PER_TIMEOUT, Ticks};

use crate::PeerMessage;
use crate::apply_queue::ApplyQueue;
use crate::outbox::Outbox;
use crate::sync::SyncPeers;

pub struct Epochs {
    key: SecretKey,
    /// Of the epoch that the replica is in, as are the next three.
    members: Arc<Membership>,
    signer: Signer,
    duty: Duty,
    closings: BTreeMap<ReplicaId, Signed<Header>>,
    /// It may reach further, while the replica's state is behind.
    chain: EpochChain,
    /// The epoch before this one, and when it was left, until a quorum of this one has the state.
    left: Option<(Arc<Membership>, Ticks)>,
    peer_set: Arc<PeerSet>,
    retirement: Option<Retirement>,
    /// The peers whose proofs have been checked in this tick.
    checked: BTreeSet<ReplicaId>,
}

/// What the vote store allows in an epoch.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Eligibility {
    MayVote,
    /// It has voted in a later epoch, or another store has taken its place.
    Overtaken,
    /// It may have forgotten a vote of this epoch.
    MustRejoin,
}

impl Epochs {
    pub fn restore(
        id: ReplicaId,
        key: SecretKey,
        mut chain: EpochChain,
        records: &[Record],
        apply_queue: &ApplyQueue,
    ) -> Self {
        Record::extend_epoch_chain(records, &mut chain);
        let retirement = records
            .iter()
            .find_map(|record| if let Record::Retirement(its) = record { Some(its.clone()) } else { None });
        // One that it took while it lagged may be by admins who had been replaced.
        let retirement = retirement.filter(|retirement| retirement.check(chain.newest()).is_ok());
        let members = reached(&chain, apply_queue);
        Self {
            signer: Signer::new(&members, id, key.clone()),
            peer_set: Arc::new(PeerSet::new(id, members.clone(), chain.clone(), None)),
            key,
            members,
            duty: Duty::Behind,
            closings: BTreeMap::new(),
            chain,
            left: None,
            retirement,
            checked: BTreeSet::new(),
        }
    }

    pub fn id(&self) -> ReplicaId {
        self.signer.id()
    }

    pub fn key(&self) -> &SecretKey {
        &self.key
    }

    pub fn members(&self) -> &Arc<Membership> {
        &self.members
    }

    pub fn signer(&self) -> &Signer {
        &self.signer
    }

    pub fn duty(&self) -> Duty {
        self.duty
    }

    pub fn is_voter(&self) -> bool {
        self.duty == Duty::Voter
    }

    pub fn chain(&self) -> &EpochChain {
        &self.chain
    }

    pub fn peer_set(&self) -> &Arc<PeerSet> {
        &self.peer_set
    }

    pub fn peers(&self) -> impl Iterator<Item = ReplicaId> {
        self.peer_set.peers.keys().copied()
    }

    pub fn is_peer(&self, id: ReplicaId) -> bool {
        self.peer_set.peers.contains_key(&id)
    }

    pub fn retirement(&self) -> Option<&Retirement> {
        self.retirement.as_ref()
    }

    /// The highest block that is proved to be in an honest replica's state.
    pub fn catch_up_goal(&self, stable: Height) -> Height {
        stable.max(self.chain.newest().start())
    }

    /// Whether an epoch change proof has another header at this one's height.
    pub fn contradicts(&self, head: &Header) -> bool {
        let certified = self.chain.change_from(head.height).map(|change| change.closing.body);
        certified.is_some_and(|header| header.height == head.height && header != *head)
    }

    /// The epoch that the replica should be in.
    pub fn reached(&self, apply_queue: &ApplyQueue) -> Arc<Membership> {
        reached(&self.chain, apply_queue)
    }

    pub fn duty_in(&self, members: &Membership, executed: Height, eligibility: Eligibility) -> Duty {
        let (id, key) = (self.id(), Some(self.key.public()));
        let is_member = members.charter().key(id) == key;
        if (!is_member && self.chain.newest().charter().key(id) != key) || self.retirement.is_some() {
            Duty::Retired
        } else if !is_member
            || eligibility == Eligibility::Overtaken
            || self.chain.is_over(members.epoch())
            || executed < members.start()
        {
            Duty::Behind
        } else if eligibility == Eligibility::MustRejoin {
            Duty::Rejoining
        } else if members.is_voter(id) {
            Duty::Voter
        } else {
            Duty::Learner
        }
    }

    /// Returns whether the epoch has changed, and not only the duty.
    pub fn enter(&mut self, members: Arc<Membership>, duty: Duty, now: Ticks) -> bool {
        (self.duty, self.signer) = (duty, Signer::new(&members, self.id(), self.key.clone()));
        let before = std::mem::replace(&mut self.members, members);
        let is_new = before.epoch() != self.members.epoch();
        if is_new {
            self.left = Some((before, now));
            self.closings.clear();
        }
        self.update_peer_set();
        is_new
    }

    fn update_peer_set(&mut self) {
        let left = self.left.as_ref().map(|(left, _)| &**left);
        self.peer_set = Arc::new(PeerSet::new(self.id(), self.members.clone(), self.chain.clone(), left));
    }

    /// Signs the header that ends this epoch, once it has run. Returns the proof, if that completes it.
    pub fn close(&mut self, apply_queue: &ApplyQueue, outbox: &mut Outbox) -> Option<EpochChangeProof> {
        if !apply_queue.has_ended(self.members.epoch()) || self.closings.contains_key(&self.id()) {
            return None;
        }
        let head = *apply_queue.head();
        if head.epoch == self.members.epoch() && head.next.is_some() && self.is_voter() {
            let vote = self.signer.sign(head);
            outbox.send_to_all(self.peers(), PeerMessage::EpochEnd(vote.clone()));
            self.closings.insert(self.id(), vote);
        }
        self.gather_proof(apply_queue)
    }

    /// Returns the proof, if this vote completes it.
    pub fn on_closing(&mut self, vote: Signed<Header>, apply_queue: &ApplyQueue) -> Option<EpochChangeProof> {
        // A copy of its own vote, from before a restart, must not stand in for sending it again.
        if vote.signer == self.id() {
            return None;
        }
        self.closings.insert(vote.signer, vote);
        self.gather_proof(apply_queue)
    }

    fn gather_proof(&self, apply_queue: &ApplyQueue) -> Option<EpochChangeProof> {
        let (epoch, needed) = (self.members.epoch(), self.members.faults().weak_quorum());
        let votes = apply_queue.has_ended(epoch).then(|| self.closings.values())?;
        let closing = Certificate::gather(epoch, apply_queue.head(), votes, needed)?;
        Some(EpochChangeProof { closing, next: apply_queue.access().members().charter().clone() })
    }

    /// Checking a proof or a retirement takes signatures, so each peer gets one try in a tick.
    pub fn may_verify_from(&mut self, peer: ReplicaId) -> bool {
        self.checked.insert(peer)
    }

    /// Returns whether the chain has grown.
    pub fn extend(&mut self, proofs: &[EpochChangeProof], outbox: &mut Outbox) -> bool {
        let before = self.chain.newest().epoch();
        outbox.dropped.forged += u64::from(self.chain.extend(proofs).is_err());
        let grew = self.chain.newest().epoch() > before;
        if grew {
            self.update_peer_set();
        }
        grew
    }

    /// Returns whether it is valid, and the first.
    pub fn retire(&mut self, retirement: &Retirement) -> bool {
        let is_news = self.retirement.is_none() && retirement.check(self.chain.newest()).is_ok();
        if is_news {
            self.retirement = Some(retirement.clone());
        }
        is_news
    }

    /// `settled` is whether this epoch has a stable checkpoint.
    pub fn tick(
        &mut self,
        peers: &SyncPeers,
        apply_queue: &ApplyQueue,
        settled: bool,
        now: Ticks,
        outbox: &mut Outbox,
    ) {
        self.checked.clear();
        for (peer, claim) in peers.claims().filter(|(_, claim)| claim.epoch < self.chain.newest().epoch()) {
            outbox.send(peer, PeerMessage::EpochChanges(self.chain.page_after(claim.epoch)));
        }
        if let Some(vote) = self.closings.get(&self.id()).filter(|_| apply_queue.has_ended(self.members.epoch())) {
            outbox.send_to_all(self.peers(), PeerMessage::EpochEnd(vote.clone()));
        }
        if self.left.take_if(|(_, at)| settled && now > *at + TICKS_PER_TIMEOUT).is_some() {
            self.update_peer_set();
        }
        if let Some(retirement) = self.retirement.as_ref().filter(|_| now % TICKS_PER_TIMEOUT == 1) {
            outbox.send_to_all(self.peers(), PeerMessage::Retirement(retirement.clone()));
        }
    }
}

/// That of the state, unless the proof that leads there is still lacking.
fn reached(chain: &EpochChain, apply_queue: &ApplyQueue) -> Arc<Membership> {
    let (of_state, newest) = (apply_queue.access().members(), chain.newest());
    if of_state.epoch() <= newest.epoch() { of_state } else { newest }.clone()
}
