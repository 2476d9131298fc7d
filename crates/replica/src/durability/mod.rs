//! Sees that a replica never contradicts a vote that it has sent, even after its vote store has gone back in time.
//!
//! The gate holds each vote until its record is synced. The rollback guard finds out whether the store has lost records,
//! and the witness helps peers do the same. A replica that may have lost some must rejoin: it draws a nonce, and has the
//! cluster order it. The epoch after that block began after the nonce was drawn, so no forgotten vote is from it.

mod gate;
mod rollback;
mod witness;

use gate::Gate;
use quorate_consensus::stamp::{Doubt, Memory, Position, Stamp, Stamps};
use quorate_consensus::{Message, Record, Standing, To};
use quorate_types::membership::Membership;
use quorate_types::message::Rejoin;
use quorate_types::{Duty, Epoch, Event, Nonce, ReplicaId, TICKS_PER_TIMEOUT, Ticks, Timestamp};
use rollback::{RollbackGuard, Verdict};
use witness::Witness;

use crate::epochs::{Eligibility, Epochs};
use crate::outbox::Outbox;
use crate::{Action, PeerMessage};

pub struct Durability {
    gate: Gate,
    guard: RollbackGuard,
    witness: Witness,
    standing: Standing,
    /// What the store held at start-up, until the replica votes.
    records: Vec<Record>,
    ignores_echoes: bool,
}

impl Durability {
    pub fn restore(records: Vec<Record>, nonce: Nonce, epochs: &Epochs, ignores_echoes: bool) -> Self {
        Self {
            gate: Gate::default(),
            guard: RollbackGuard::restore(&records, nonce, epochs.key(), epochs.chain().first().cluster()),
            witness: Witness::restore(&records),
            standing: Record::standing(&records),
            records,
            ignores_echoes,
        }
    }

    pub fn gate(&self) -> &Gate {
        &self.gate
    }

    pub fn persist(&mut self, record: Record) {
        self.gate.persist(record);
    }

    /// Until every record so far is synced.
    pub fn hold(&mut self, to: To, message: Message) {
        self.gate.send(to, message);
    }

    pub fn release(&mut self) -> Option<(To, Message)> {
        self.gate.release()
    }

    /// Sends the echoes that are due, and starts a write. That holds the stamps, so that they are atomic with the
    /// votes that they count.
    pub fn finish_turn(&mut self, epochs: &Epochs, outbox: &mut Outbox) {
        let memory = match self.standing {
            Standing::Rejoining(_) => Memory::Lost,
            _ if epochs.is_voter() && self.doubt().is_none() => Memory::Sound,
            _ => Memory::Unsure,
        };
        for (peer, stamp) in self.witness.take_echoes() {
            outbox.send(peer, PeerMessage::StampEcho { stamp, memory });
        }
        if self.gate.writing().is_some() {
            return;
        }
        self.guard.take_record().into_iter().for_each(|record| self.gate.persist(record));
        if self.gate.has_unwritten() || self.witness.needs_write() {
            let (writes, peers) = (self.guard.begin_write(self.gate.has_unwritten()), self.witness.begin_write());
            self.gate.persist(Record::Stamps(Stamps { writes, peers }));
        }
        self.gate.start_write().into_iter().for_each(|records| outbox.push(Action::Persist(records)));
    }

    pub fn synced(&mut self, epochs: &Epochs, outbox: &mut Outbox) {
        self.gate.synced();
        self.witness.write_synced();
        if self.guard.write_synced() {
            self.announce(|_| true, epochs, outbox);
        }
    }

    pub fn shut_down(&mut self) {
        self.witness.flush();
    }

    /// Drops the votes of the epoch before. A voter gets the records of this one, if it had begun to vote in it.
    pub fn enter(&mut self, epoch: Epoch, duty: Duty) -> Option<Vec<Record>> {
        self.gate.drop_held();
        let mut records = (duty == Duty::Voter).then(|| std::mem::take(&mut self.records))?;
        if self.standing != Standing::Voting(epoch) {
            records.clear();
            self.set_standing(Standing::Voting(epoch));
        }
        Some(records)
    }

    fn set_standing(&mut self, standing: Standing) {
        self.standing = standing;
        self.gate.persist(Record::Standing(standing));
    }
}

/// Stamps and echoes.
impl Durability {
    /// Whether its core may speak. Under version 1 its peers may send no echoes, so it waits for none.
    pub fn may_vote(&self, epochs: &Epochs) -> bool {
        epochs.is_voter() && (self.guard.is_confirmed() || epochs.members().version() < 2 || self.ignores_echoes)
    }

    pub fn doubt(&self) -> Option<Doubt> {
        self.guard.doubt()
    }

    pub fn on_stamp(&mut self, from: ReplicaId, stamp: Stamp, replaces: Option<Position>, wants_echo: bool) {
        self.witness.heard(from, stamp, replaces, wants_echo);
    }

    /// Whether it is that peer's first since this start.
    pub fn on_echo(&mut self, from: ReplicaId, stamp: Stamp, memory: Memory) -> bool {
        self.guard.echoed(from, stamp, memory)
    }

    pub fn awaits_echo(&self, peer: ReplicaId) -> bool {
        self.guard.awaits(peer)
    }

    /// Whether the echoes so far show that the store has lost votes.
    pub fn review_echoes(&mut self, epochs: &Epochs, rejoin: Option<Rejoin>, outbox: &mut Outbox) -> bool {
        if !epochs.is_voter() || self.ignores_echoes {
            return false;
        }
        let could_vote = self.may_vote(epochs);
        let verdict = self.guard.review(epochs.members(), epochs.id(), rejoin);
        match verdict {
            Some(Verdict::Forgot { witness }) => outbox.note(Event::VotesForgotten { witness }),
            Some(Verdict::Confirmed) if !could_vote => outbox.note(Event::StoreConfirmed),
            Some(Verdict::Confirmed) | None => {}
        }
        matches!(verdict, Some(Verdict::Forgot { .. }))
    }

    /// Asks these voters for an echo.
    pub fn announce(&self, to: impl Fn(ReplicaId) -> bool, epochs: &Epochs, outbox: &mut Outbox) {
        if epochs.is_voter() && !self.ignores_echoes {
            for peer in epochs.members().others(epochs.id()).filter(|&peer| to(peer)) {
                if let Some(announcement) = self.guard.announcement_for(peer, epochs.members().epoch()) {
                    outbox.send(peer, announcement);
                }
            }
        }
    }

    /// Just before a vote goes to them.
    pub fn send_stamps(&mut self, peers: &[ReplicaId], epoch: Epoch, outbox: &mut Outbox) {
        for &peer in peers.iter().filter(|_| !self.ignores_echoes) {
            if let Some(stamp) = self.guard.stamp_for(peer, epoch) {
                outbox.send(peer, stamp);
            }
        }
    }

    /// It never stops asking, since a virtual machine that is resumed from a snapshot does not start again.
    pub fn tick(&mut self, epochs: &Epochs, now: Ticks, outbox: &mut Outbox) {
        self.witness.tick(|peer| epochs.is_peer(peer));
        self.announce(|peer| now.is_multiple_of(TICKS_PER_TIMEOUT) || self.guard.awaits(peer), epochs, outbox);
    }
}

/// Rejoining. Each `rejoin` here is the latest that the cluster has ordered for this replica.
impl Durability {
    /// Another store has taken this one's place, as when a host that was given up for lost boots again.
    pub fn is_superseded(&self, rejoin: Option<Rejoin>) -> bool {
        let (voted_in, own) = match (self.standing, self.doubt()) {
            (Standing::Voting(epoch), _) => (epoch, self.guard.rejoin_nonce()),
            (Standing::Rejoining(nonce), Some(Doubt::Forgot(Some(epoch)))) => (epoch, Some(nonce)),
            (Standing::Rejoining(_), _) => return false,
        };
        rejoin.is_some_and(|rejoin| rejoin.votes_from > voted_in && Some(rejoin.nonce) != own)
    }

    /// Whether it holds votes, and is a copy of the store that cast them or a founder's new one.
    pub fn votes_as_a_copy(&self) -> bool {
        matches!(self.standing, Standing::Voting(_)) && !self.guard.is_original()
    }

    pub fn eligibility(&self, members: &Membership, me: ReplicaId, rejoin: Option<Rejoin>) -> Eligibility {
        let is_early = |rejoin: Rejoin| members.is_voter(me) && members.epoch() < rejoin.votes_from;
        match self.standing {
            _ if self.is_superseded(rejoin) => Eligibility::Overtaken,
            Standing::Voting(epoch) if epoch > members.epoch() => Eligibility::Overtaken,
            Standing::Rejoining(nonce) if rejoin.is_none_or(|it| it.nonce != nonce || is_early(it)) => {
                Eligibility::MustRejoin
            }
            _ => Eligibility::MayVote,
        }
    }

    /// False if it had already.
    pub fn give_up_votes(&mut self, wall: Timestamp) -> bool {
        let Standing::Voting(epoch) = self.standing else { return false };
        let nonce = self.guard.forget(epoch, wall);
        self.set_standing(Standing::Rejoining(nonce));
        true
    }

    /// A copy keeps its votes while it asks, in case the others turn out to be too few.
    pub fn nonce_to_rejoin_with(&self, duty: Duty, hears_a_quorum: bool) -> Option<Nonce> {
        match (duty, self.standing, self.doubt()) {
            (Duty::Rejoining, Standing::Rejoining(nonce), _) => Some(nonce),
            (Duty::Voter, _, Some(Doubt::Copied)) if hears_a_quorum => self.guard.rejoin_nonce(),
            _ => None,
        }
    }
}
