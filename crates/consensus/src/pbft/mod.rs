//! PBFT, after Castro and Liskov (OSDI 1999). `docs/contributor/protocol.md` lists each departure from the paper.
//! A mark such as §4.2 names a section of that paper. A proposal is a PRE-PREPARE's body: a view, a slot and a digest.
//!
//! Safety rests on four invariants, each of which holds across restarts:
//! - A replica accepts one proposal for a view and slot.
//! - It sends COMMIT only for what it has prepared, and reports that in every later VIEW-CHANGE
//!   until a stable checkpoint covers it.
//! - Its view never goes down, and it votes only in that view.
//! - It enters a view only through a NEW-VIEW whose proposals it has derived itself.

mod failure_detector;
mod log;
mod message;
mod new_view_selection;
mod normal;
mod primary_monitor;
mod restore;
mod retransmit;
mod view_change;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;

use failure_detector::FailureDetector;
use log::Slot;
pub use message::{Complaint, Message, NewView, PbftRecord, Prepared, Status, ViewChange};
pub use new_view_selection::NewViewSelection;
use quorate_types::crypto::{Certificate, Digest, Signed, Signer, Verified};
use quorate_types::membership::Membership;
use quorate_types::message::{Batch, Checkpoint, Leadership};
use quorate_types::{Event, Grievance, Height, Now, ReplicaId, TICKS_PER_TIMEOUT, Ticks, View};

use crate::bodies::{Bodies, MAX_MISSING_BODIES};
use crate::watermarks::Watermarks;
use crate::{CertifiedBatch, Consensus, Effect, PendingWork, Proof, ReadIndex, To};

pub struct Pbft {
    members: Arc<Membership>,
    signer: Signer,
    /// The most slots that a primary has proposed and not delivered.
    pipeline: u64,

    view: View,
    /// False from this replica's VIEW-CHANGE until the NEW-VIEW.
    active: bool,
    watermarks: Watermarks,
    log: BTreeMap<Height, Slot>,
    bodies: Bodies,
    /// The last slot that this view's NEW-VIEW proposed: the paper's max-s.
    last_reproposed: Height,
    /// The last slot for which this replica, as this view's primary, has signed a proposal.
    proposed: Height,
    /// The next slot, if its proposal was refused for its time.
    mistimed: Option<(View, Height)>,

    /// Each member's highest.
    complaints: BTreeMap<ReplicaId, Signed<Complaint>>,
    /// Each member's highest, for views that this replica would lead.
    view_changes: BTreeMap<ReplicaId, Signed<ViewChange>>,
    own_view_change: Option<Signed<ViewChange>>,
    new_view: Option<Signed<NewView>>,

    ticks: Ticks,
    failure_detector: FailureDetector,
    lags: BTreeMap<ReplicaId, retransmit::Lag>,
    echoed: BTreeSet<ReplicaId>,
    effects: VecDeque<Effect>,
}

impl Pbft {
    fn primary(&self) -> ReplicaId {
        self.members.primary(self.view)
    }

    fn is_primary(&self) -> bool {
        self.primary() == self.signer.id()
    }

    fn next_slot(&self) -> Height {
        self.proposed.max(self.watermarks.known_decided()) + 1
    }

    fn has_room(&self) -> bool {
        let slot = self.next_slot();
        self.active
            && self.is_primary()
            && self.watermarks.may_propose(slot)
            && slot <= self.watermarks.delivered + self.pipeline
    }

    fn slot(&mut self, height: Height) -> &mut Slot {
        self.log.entry(height).or_insert_with(|| Slot { opened: self.ticks, ..Slot::default() })
    }

    /// §4.2: slots run in order. The batch must have the committed digest, whatever this replica had accepted.
    fn deliverable(&self) -> Option<CertifiedBatch> {
        let slot = self.watermarks.delivered + 1;
        let commits = self.log.get(&slot)?.decided.as_ref()?;
        let batch = self.bodies.get(slot, commits.body.0.digest)?;
        Some(CertifiedBatch { slot, batch, proof: Proof::Pbft(commits.clone()) })
    }

    /// §4.3: only slots under a stable checkpoint go. Its certificate stands in for them in every later VIEW-CHANGE.
    fn free_old_slots(&mut self) {
        let floor = self.watermarks.floor();
        while let Some(entry) = self.log.first_entry().filter(|entry| *entry.key() <= floor) {
            entry.remove();
        }
        self.bodies.free_through(floor.max(self.watermarks.delivered));
    }

    fn send(&mut self, to: To, message: Message) {
        self.effects.push_back(Effect::Send(to, super::Message::Pbft(message)));
    }

    fn persist(&mut self, record: PbftRecord) {
        self.effects.push_back(Effect::Persist(super::Record::Pbft(record)));
    }

    fn note(&mut self, event: Event) {
        self.effects.push_back(Effect::Note(event));
    }
}

impl Consensus for Pbft {
    fn receive(&mut self, from: ReplicaId, message: Verified<super::Message>, now: Now) {
        let super::Message::Pbft(message) = message.into_inner() else { return };
        self.failure_detector.heard(from);
        match message {
            Message::PrePrepare(proposal, batch) => self.on_pre_prepare(proposal, batch, now.wall),
            Message::Prepare(prepare) => self.on_prepare(prepare),
            Message::Commit(commit) => self.on_commit(commit),
            Message::Decided(commits) => self.on_commit_certificate(commits),
            Message::Complaints(complaints) => self.on_complaints(complaints),
            Message::ViewChange(change) => self.on_view_change(change),
            Message::NewView(new_view) => self.on_new_view(new_view),
            Message::Status(status) => self.on_status(from, status),
            Message::Echo(sent) => self.failure_detector.primary_monitor.echoed(from, sent, now.steady),
        }
    }

    fn tick(&mut self, mut pending: PendingWork, now: Now) {
        self.ticks += 1;
        // A primary can neither make a checkpoint stable nor catch this replica up.
        pending.stalled_locally |= self.watermarks.delivered < self.watermarks.low()
            || !self.watermarks.may_propose(self.watermarks.delivered + 1);
        if let Some(grievance) = self.failure_detector.tick(self.primary(), self.active, pending, now) {
            self.complain(grievance);
        }
        let next = self.watermarks.delivered + 1;
        let slot = self.log.get(&next);
        let proposed = slot.is_some_and(|slot| slot.accepted.is_some()) || self.mistimed == Some((self.view, next));
        let open = proposed && slot.is_none_or(|slot| slot.decided.is_none());
        if self
            .failure_detector
            .is_stuck_at((open && self.active && !self.is_primary() && !pending.stalled_locally).then_some(next))
        {
            self.complain(Grievance::RequestWaiting);
        }
        let probe = (pending.oldest.is_some() || self.ticks % TICKS_PER_TIMEOUT == 1).then_some(now.steady);
        probe.inspect(|&now| self.failure_detector.primary_monitor.probed(self.members.others(self.signer.id()), now));
        let status = self.status();
        self.send(
            To::Others,
            Message::Status(Status { probe, accepted: status.accepted | pending.arriving, ..status }),
        );
        self.retransmit();
    }

    fn poll(&mut self) -> Option<Effect> {
        self.effects.pop_front()
    }

    fn leadership(&self) -> Leadership {
        Leadership { view: self.view, leader: self.primary(), active: self.active }
    }

    fn hand_over(&mut self) {
        if self.is_primary() && self.members.faults().voters() > 1 {
            self.complain(Grievance::HandOver);
        }
    }

    fn is_leaders_choice(&self, slot: Height) -> bool {
        self.active && slot > self.last_reproposed
    }

    fn complain(&mut self, grievance: Grievance) {
        Pbft::complain(self, grievance);
    }

    fn can_propose(&self, _: Now) -> bool {
        self.has_room()
    }

    fn propose(&mut self, batch: Batch) {
        assert!(self.has_room(), "the caller checks for room first");
        self.send_pre_prepare(batch);
    }

    /// §5.1. A finished write prepared at a quorum, which shares an honest voter with the quorum that a reader needs.
    fn begin_read(&mut self, _: Now) -> Option<ReadIndex> {
        let prepared =
            self.log.iter().rfind(|(_, slot)| slot.prepared.is_some()).map_or(Height::ZERO, |(&height, _)| height);
        Some(ReadIndex { height: prepared.max(self.watermarks.low()), view: self.view, round: 0 })
    }

    fn has_confirmed(&self, _: ReadIndex) -> bool {
        true
    }

    fn can_deliver(&self) -> bool {
        self.deliverable().is_some()
    }

    fn next_decided(&mut self) -> Option<CertifiedBatch> {
        let decided = self.deliverable()?;
        let slot = &self.log[&decided.slot];
        if slot.accepted.is_some() {
            self.failure_detector.delivered(self.ticks - slot.accepted_at);
        }
        self.failure_detector.primary_monitor.delivered(&decided.batch);
        self.skip_to(decided.slot);
        Some(decided)
    }

    fn skip_to(&mut self, height: Height) {
        self.watermarks.deliver_through(height);
        self.free_old_slots();
    }

    fn missing_bodies(&self) -> Vec<(Height, Digest)> {
        let next =
            self.log.range(self.watermarks.delivered + 1..=self.watermarks.delivered + MAX_MISSING_BODIES as u64);
        let expected = next.filter_map(|(&height, slot)| Some((height, slot.expected()?)));
        expected.filter(|&(height, digest)| self.bodies.get(height, digest).is_none()).collect()
    }

    fn offer_body(&mut self, slot: Height, batch: Batch) -> bool {
        let missing = self.missing_bodies().contains(&(slot, batch.digest()));
        if missing {
            self.bodies.insert(slot, batch);
        }
        missing
    }

    fn stable(&self) -> Option<&Certificate<Checkpoint>> {
        self.watermarks.stable()
    }

    fn stabilize(&mut self, checkpoint: Certificate<Checkpoint>) {
        if self.watermarks.stabilize(checkpoint, &mut self.effects) {
            self.free_old_slots();
        }
    }

    fn footprint(&self) -> (usize, usize) {
        (self.log.len(), self.bodies.bytes())
    }
}

#[cfg(test)]
mod tests;
