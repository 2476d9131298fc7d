//! Finds out whether this replica's vote store has gone back in time, before it votes.
//!
//! Each start draws a nonce, and each write counts up. Peers durably keep the latest stamp of both, and echo it.
//! A replica votes only once enough peers for a quorum hold this start's nonce, so that any later start leaves
//! witnesses. An echo of a stamp that the store does not hold proves that it has lost writes.
//!
//! Two quorums may share no honest voter but this one. So a store that looks copied needs every voter's echo.

use std::collections::BTreeMap;

use quorate_consensus::Record;
use quorate_consensus::stamp::{Doubt, Incarnations, Memory, Position, Stamp, Stamps};
use quorate_types::crypto::{Digest, Domain, SecretKey};
use quorate_types::membership::Membership;
use quorate_types::message::Rejoin;
use quorate_types::{Epoch, Nonce, ReplicaId, Timestamp};

use crate::PeerMessage;

/// A peer that has been away for more starts than this cannot show what was lost before them.
const LISTED_INCARNATIONS: usize = 256;

pub enum Verdict {
    Confirmed,
    Forgot { witness: ReplicaId },
}

#[derive(Default)]
struct Peer {
    /// The latest stamp that it says that it holds.
    echo: Option<Stamp>,
    memory: Memory,
    /// What it may give up for a stamp of this start.
    replaceable: Option<Position>,
    holds_this_start: bool,
    sent: Option<Position>,
}

pub struct RollbackGuard {
    secret: [u8; 32],
    cluster: Digest,
    incarnations: Incarnations,
    unsaved: bool,
    /// With the write that is under way.
    written: Position,
    writing: Option<Position>,
    /// `None` until the nonce is durable. No stamp may be ahead of the store.
    synced: Option<Position>,
    peers: BTreeMap<ReplicaId, Peer>,
    confirmed: bool,
}

impl RollbackGuard {
    pub fn restore(records: &[Record], nonce: Nonce, key: &SecretKey, cluster: Digest) -> Self {
        let mut incarnations = Incarnations::stored_in(records);
        incarnations.pristine |= records.is_empty();
        let written = Position { incarnation: incarnations.current, writes: Stamps::stored_in(records).writes };
        let mut guard = Self {
            secret: key.derive("vote store stamps"),
            cluster,
            incarnations,
            unsaved: false,
            written,
            writing: None,
            synced: None,
            peers: BTreeMap::new(),
            confirmed: false,
        };
        guard.begin_incarnation(nonce);
        guard
    }

    fn begin_incarnation(&mut self, nonce: Nonce) {
        let Incarnations { past, unlisted, current, .. } = &mut self.incarnations;
        past.push(self.written);
        if past.len() > LISTED_INCARNATIONS {
            *unlisted = past.remove(0).writes;
        }
        (*current, self.written.incarnation) = (nonce, nonce);
        (self.synced, self.confirmed, self.unsaved) = (None, false, true);
        self.peers.clear();
    }

    /// Returns a nonce to rejoin with. The inputs make it new even in a virtual machine that was resumed twice.
    pub fn forget(&mut self, voted_in: Epoch, wall: Timestamp) -> Nonce {
        let echoes = Vec::from_iter(self.peers.values().map(|peer| peer.echo));
        let nonce = *Digest::of(Domain::Nonce, &(self.written, echoes, wall)).0.first_chunk().expect("it has 32 bytes");
        let original = self.is_original();
        (self.incarnations.doubt, self.incarnations.rejoin) = (Some(Doubt::Forgot(original.then_some(voted_in))), None);
        self.begin_incarnation(nonce);
        nonce
    }

    /// False for a copy, and for a founder's new folder. Those stand in for the store that voted.
    pub fn is_original(&self) -> bool {
        self.doubt() != Some(Doubt::Copied) && !self.incarnations.pristine
    }

    pub fn doubt(&self) -> Option<Doubt> {
        self.incarnations.doubt
    }

    pub fn rejoin_nonce(&self) -> Option<Nonce> {
        self.incarnations.rejoin
    }

    pub fn is_confirmed(&self) -> bool {
        self.confirmed
    }

    pub fn take_record(&mut self) -> Option<Record> {
        std::mem::take(&mut self.unsaved).then(|| Record::Incarnations(self.incarnations.clone()))
    }

    /// Returns the count that the write must store.
    pub fn begin_write(&mut self, counts: bool) -> u64 {
        self.written.writes += u64::from(counts);
        self.writing = Some(self.written);
        self.written.writes
    }

    /// Whether that has made this start's nonce durable.
    pub fn write_synced(&mut self) -> bool {
        let synced = self.writing.take().filter(|position| position.incarnation == self.written.incarnation);
        std::mem::replace(&mut self.synced, synced).is_none() && synced.is_some()
    }

    fn stamp(&self, position: Position, epoch: Epoch) -> Stamp {
        let mac = blake3::keyed_hash(&self.secret, &Digest::of(Domain::Stamp, &(self.cluster, position, epoch)).0);
        Stamp { position, epoch, tag: *mac.as_bytes().first_chunk().expect("it has 32 bytes") }
    }

    fn holds(&self, position: Position) -> bool {
        let mut known = self.incarnations.past.iter().chain([&self.written]);
        known.any(|own| own.covers(position)) || position.writes <= self.incarnations.unlisted
    }

    /// To go ahead of a vote, unless that peer has been sent the latest.
    pub fn stamp_for(&mut self, peer: ReplicaId, epoch: Epoch) -> Option<PeerMessage> {
        let position = self.synced?;
        let is_news = self.peers.entry(peer).or_default().sent.replace(position) != Some(position);
        is_news.then(|| PeerMessage::Stamp(self.stamp(position, epoch)))
    }

    pub fn awaits(&self, peer: ReplicaId) -> bool {
        self.peers.get(&peer).is_none_or(|peer| !peer.holds_this_start)
    }

    pub fn announcement_for(&self, peer: ReplicaId, epoch: Epoch) -> Option<PeerMessage> {
        let echoed = self.peers.get(&peer).and_then(|peer| peer.replaceable);
        let replaces = echoed.or(self.incarnations.past.last().copied());
        Some(PeerMessage::Announce { stamp: self.stamp(self.synced?, epoch), replaces })
    }

    /// Whether it is that peer's first since this start.
    pub fn echoed(&mut self, peer: ReplicaId, stamp: Stamp, memory: Memory) -> bool {
        let peer = self.peers.entry(peer).or_default();
        peer.memory = memory;
        peer.echo.replace(stamp).is_none()
    }

    /// Only for a voter of this epoch, whose state therefore holds its latest rejoin.
    pub fn review(&mut self, members: &Membership, me: ReplicaId, rejoin: Option<Rejoin>) -> Option<Verdict> {
        let votes_from = rejoin.map_or(Epoch::FIRST, |rejoin| rejoin.votes_from);
        for (id, echo) in Vec::from_iter(self.peers.iter().filter_map(|(&id, peer)| Some((id, peer.echo?)))) {
            // A liar cannot make a stamp, and one from before the rejoin is of votes that no longer count.
            let counts = echo.epoch >= votes_from && self.is_genuine(echo);
            if counts && !self.holds(echo.position) {
                return Some(Verdict::Forgot { witness: id });
            }
            let peer = self.peers.entry(id).or_default();
            peer.holds_this_start = counts && echo.position.incarnation == self.written.incarnation;
            peer.replaceable = Some(echo.position);
        }

        let (faults, witnesses) = (members.faults(), Vec::from_iter(members.others(me).filter(|&id| !self.awaits(id))));
        let resolved = match self.doubt() {
            None => false,
            Some(Doubt::Forgot(_)) => true,
            Some(Doubt::Copied) => {
                let rejoined =
                    rejoin.is_some_and(|it| Some(it.nonce) == self.rejoin_nonce()) && members.epoch() >= votes_from;
                // A witness may have lost its last few stamps in a crash, so a rejoin is surer wherever it can be had.
                let with = |memory| witnesses.iter().filter(|id| self.peers[id].memory == memory).count();
                let all_remember = witnesses.len() + 1 == faults.voters() && with(Memory::Lost) == 0;
                rejoined || (all_remember && with(Memory::Sound) < faults.quorum())
            }
        };
        if resolved {
            (self.incarnations.doubt, self.unsaved) = (None, true);
        }
        let confirms = !self.confirmed && self.doubt().is_none() && witnesses.len() + 1 >= faults.quorum();
        self.confirmed |= confirms;
        self.unsaved |= confirms && std::mem::take(&mut self.incarnations.pristine);
        confirms.then_some(Verdict::Confirmed)
    }

    fn is_genuine(&self, echo: Stamp) -> bool {
        aws_lc_rs::constant_time::verify_slices_are_equal(&self.stamp(echo.position, echo.epoch).tag, &echo.tag).is_ok()
    }
}
