//! Keeps each peer's latest stamp, and echoes it. `rollback.rs` has the other side.

use std::collections::BTreeMap;

use quorate_consensus::Record;
use quorate_consensus::stamp::{self, Position, Stamp};
use quorate_types::ReplicaId;

type Stamps = BTreeMap<ReplicaId, Stamp>;

pub struct Witness {
    latest: Stamps,
    writing: Stamps,
    /// Only these are echoed, since an echo promises to remember.
    synced: Stamps,
    /// Those who wait for an echo, and whether that must wait for a write.
    owed: BTreeMap<ReplicaId, bool>,
    /// Those who have caused an echo in this tick, and how often.
    asked: BTreeMap<ReplicaId, usize>,
    write_due: bool,
}

/// One for the stamp that it holds, one for the stamp that replaces it, and one to spare.
const ECHOES_PER_TICK: usize = 3;

impl Witness {
    pub fn restore(records: &[Record]) -> Self {
        let latest = stamp::Stamps::stored_in(records).peers;
        let (writing, synced, (owed, asked)) = (latest.clone(), latest.clone(), Default::default());
        Self { latest, writing, synced, owed, asked, write_due: false }
    }

    /// A stamp of another start is given up only once its author has seen it, or a rolled-back store could erase it.
    pub fn heard(&mut self, peer: ReplicaId, stamp: Stamp, replaces: Option<Position>, wants_echo: bool) {
        let held = self.latest.get(&peer).map(|held| held.position);
        let taken = held.is_none_or(|held| stamp.position.covers(held) || replaces.is_some_and(|it| it.covers(held)));
        if taken {
            self.latest.insert(peer, stamp);
        }
        let asked = self.asked.entry(peer).or_default();
        if (wants_echo || !taken) && *asked < ECHOES_PER_TICK {
            *asked += 1;
            let start = |stamps: &Stamps| stamps.get(&peer).map(|stamp| stamp.position.incarnation);
            let unwritten = start(&self.latest) != start(&self.synced)
                || (!taken && self.latest.get(&peer) != self.synced.get(&peer));
            self.write_due |= unwritten;
            self.owed.insert(peer, unwritten);
        }
    }

    /// Stamps ride on other writes, and wait a tick at most for one.
    pub fn tick(&mut self, is_member: impl Fn(ReplicaId) -> bool) {
        self.asked.clear();
        self.latest.retain(|&peer, _| is_member(peer));
        self.flush();
    }

    pub fn flush(&mut self) {
        self.write_due |= self.latest != self.writing;
    }

    pub fn needs_write(&self) -> bool {
        self.write_due
    }

    pub fn begin_write(&mut self) -> Stamps {
        (self.writing, self.write_due) = (self.latest.clone(), false);
        self.writing.clone()
    }

    pub fn write_synced(&mut self) {
        self.synced.clone_from(&self.writing);
        self.owed.values_mut().for_each(|waits| *waits &= self.write_due);
    }

    pub fn take_echoes(&mut self) -> Vec<(ReplicaId, Stamp)> {
        let due = self.owed.extract_if(.., |_, waits| !*waits);
        due.filter_map(|(peer, _)| Some((peer, *self.synced.get(&peer)?))).collect()
    }
}
