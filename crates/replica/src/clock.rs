//! This replica's estimate of the cluster time, by which it dates and judges batches.
//!
//! That is the wall clock plus the replicated offset, except that a leap forward is left out. A leap shows against
//! the steady clock, so only a running replica sees one: after a restart it cannot be told from an outage. Voters that
//! agree on a leap have the offset moved, and `execution/clock.rs` has that side.

use std::collections::BTreeMap;

use borsh::{BorshDeserialize, BorshSerialize};
use quorate_types::membership::Membership;
use quorate_types::{Millis, Now, ReplicaId, TICKS_PER_TIMEOUT, Ticks, Timestamp};

const READING_LIFETIME: Ticks = 3 * TICKS_PER_TIMEOUT;

/// A voter's own word.
#[derive(Clone, Copy, Debug, BorshSerialize, BorshDeserialize)]
pub struct ClockReading {
    /// The cluster time as its steady clock has counted it.
    pub counted: Timestamp,
    pub wanted_offset: Option<i64>,
}

/// What the last block says of the time.
#[derive(Clone, Copy, Default)]
pub struct ChainTime {
    pub time: Timestamp,
    pub offset: i64,
}

#[derive(Default)]
pub struct ClusterClock {
    now: Now,
    chain: ChainTime,
    bound: Millis,
    /// `None` under version 1, whose votes go by the wall clock alone.
    counted: Option<Timestamp>,
    /// Each with the steady time at which it came, and its age.
    peers: BTreeMap<ReplicaId, (ClockReading, Millis, Ticks)>,
}

impl ClusterClock {
    pub fn advance(&mut self, now: Now, chain: ChainTime, members: &Membership) {
        let elapsed = now.steady.saturating_sub(self.now.steady);
        (self.now, self.chain, self.bound) = (now, chain, members.rules().clock_bound);
        let by_wall = self.by_wall();
        let counted = self.counted.map_or(by_wall.max(chain.time), |counted| counted.saturating_add(elapsed));
        let counted = counted.max(self.least_count());
        // A count above a wall clock that is believed would hide a later leap, up to that count.
        let believed = by_wall <= counted.saturating_add(self.bound) && !self.is_behind_chain();
        let counted = if believed || counted.abs_diff(by_wall) <= self.bound { by_wall } else { counted };
        self.counted = (members.version() >= 2).then_some(counted);
    }

    fn by_wall(&self) -> Timestamp {
        self.now.wall.saturating_add_signed(self.chain.offset)
    }

    /// No block is more than the bound ahead of an honest voter, so a primary cannot ratchet this up.
    fn least_count(&self) -> Timestamp {
        self.by_wall().min(self.chain.time.saturating_sub(self.bound))
    }

    fn is_behind_chain(&self) -> bool {
        self.by_wall().saturating_add(2 * self.bound) < self.chain.time
    }

    /// As the core is to see it. A wall clock that went back is believed: the time then stands still, which is safe.
    pub fn now(&self) -> Now {
        Now { wall: self.by_wall().min(self.counted.unwrap_or(Timestamp::MAX)), ..self.now }
    }

    /// What a new request's lifetime should count from.
    pub fn request_time(&self) -> Timestamp {
        self.now().wall.max(self.chain.time)
    }

    pub fn reading(&self) -> Option<ClockReading> {
        let (counted, by_wall) = (self.counted?, self.by_wall());
        let leapt = by_wall > counted.saturating_add(self.bound) || self.is_behind_chain();
        let wanted = counted.max(self.chain.time).0.checked_signed_diff(self.now.wall.0).filter(|_| leapt);
        // With no offset, a client that goes by its own clock works again.
        let wanted_offset = wanted.map(|offset| if offset.unsigned_abs() <= self.bound { 0 } else { offset });
        Some(ClockReading { counted, wanted_offset })
    }

    pub fn heard(&mut self, voter: ReplicaId, reading: ClockReading) {
        self.peers.insert(voter, (reading, self.now.steady, 0));
    }

    /// Each reading is late by its way here.
    pub fn peer_offsets(&self) -> impl Iterator<Item = (ReplicaId, i64)> {
        self.peers.iter().filter_map(|(&peer, (reading, at, _))| {
            // One that has leapt goes on counting, and its wall clock shows in the offset that it wants.
            let its_wall = reading.counted.saturating_sub_signed(reading.wanted_offset.unwrap_or(self.chain.offset));
            let its_wall = its_wall.saturating_add(self.now.steady.saturating_sub(*at));
            Some((peer, its_wall.0.checked_signed_diff(self.now.wall.0)?))
        })
    }

    /// Replicas that started at different moments of a leap count differently, and must come to agree.
    pub fn tick(&mut self, members: &Membership) {
        self.peers.values_mut().for_each(|(.., age)| *age += 1);
        self.peers.retain(|&peer, (.., age)| *age <= READING_LIFETIME && members.is_voter(peer));
        let (Some(own), faults) = (self.counted, members.faults()) else { return };
        let as_of_now = |(reading, at, _): &(ClockReading, Millis, _)| {
            reading.counted.saturating_add(self.now.steady.saturating_sub(*at))
        };
        let mut theirs = Vec::from_iter(self.peers.values().map(as_of_now));
        theirs.sort_unstable();
        let near = |time: Timestamp| theirs.iter().filter(|other| other.abs_diff(time) <= self.bound).count();
        // One that an honest voter has reached.
        let Some(&reached) = theirs.iter().nth_back(faults.weak_quorum() - 1) else { return };
        // One that has started since a leap joins those who saw it.
        let saw_leap = |peer: &&(ClockReading, Millis, Ticks)| {
            peer.0.wanted_offset.is_some_and(|wanted| wanted < self.chain.offset)
                && as_of_now(peer).abs_diff(reached) <= self.bound
        };
        let joins = reached < own && self.peers.values().filter(saw_leap).count() + 1 >= faults.quorum();
        if near(own) + 1 < faults.quorum() {
            let outvoted = joins || near(reached) >= faults.quorum();
            // Voters that took each other's old counts over the chain's time would keep it still for ever.
            let joined = reached.max(self.least_count());
            self.counted = Some(if outvoted { joined } else { own.max(reached.min(self.by_wall())) });
        }
    }

    /// The offset to ask for, if a quorum wants to move it the same way. One wrong clock thus makes no block.
    pub fn offset_to_report(&self, members: &Membership) -> Option<i64> {
        let own = self.reading()?.wanted_offset?;
        let theirs = self.peers.values().filter_map(|(reading, ..)| reading.wanted_offset);
        let agreeing = theirs.filter(|wanted| wanted.cmp(&self.chain.offset) == own.cmp(&self.chain.offset)).count();
        (agreeing + 1 >= members.faults().quorum()).then_some(own)
    }
}

#[cfg(test)]
mod tests;
