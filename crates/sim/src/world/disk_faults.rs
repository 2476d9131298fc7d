//! Rolls disks back and rots them, wherever the cluster promises to survive that.

use quorate_app::kv;
use quorate_consensus::Record;
use quorate_consensus::stamp::{Incarnations, Stamps};
use quorate_types::message::Rejoin;
use quorate_types::{Epoch, Height};
use rand::Rng;

use super::World;
use crate::disk::{DiskImage, MemoryDisk};
use crate::fault::{CopyOf, HostId};
use crate::plan::Role;

/// A copy that has yet to be put back.
pub struct Copied {
    image: DiskImage,
    /// The replica's latest when the copy was made.
    rejoin: Option<Rejoin>,
}

impl World {
    pub(super) fn copy_disk(&mut self, host: HostId, copy: CopyOf, running: bool) -> Option<Copied> {
        let machine = &self.hosts[host];
        if !machine.report()?.votes || machine.rejoining || machine.role != Role::Honest {
            return None;
        }
        if copy == CopyOf::Nothing {
            let founder = machine.config.epoch_chain.newest().epoch() == Epoch::FIRST;
            return founder.then(|| Copied { image: MemoryDisk::default().image(), rejoin: None });
        }
        let rejoin = self.governance.rejoins.get(&machine.id()).copied();
        if !running {
            self.crash(host);
        }
        let image = self.hosts[host].disk.image();
        self.start(host);
        Some(Copied { image, rejoin })
    }

    pub(super) fn roll_back_if_borne(&mut self, host: HostId, copy: CopyOf, Copied { image, rejoin }: Copied) {
        let id = self.hosts[host].id();
        // That is taken for a host that has been replaced, and waits for its operator.
        let superseded = copy == CopyOf::Volume && self.governance.rejoins.get(&id).copied() != rejoin;
        let seen = copy == CopyOf::Files || self.is_witnessed(host, &image.records());
        if seen && !superseded && !self.hosts[host].rejoining && self.members.is_voter(id) && self.may_lose_disk(host) {
            let was_up = self.hosts[host].status().is_some();
            self.crash(host);
            self.trace.note(self.now, host, format!("has its disk rolled back to a copy of {copy:?}"));
            self.hosts[host].disk.roll_back(image, (copy == CopyOf::Files).then(|| self.rng.random()));
            self.checkers.stored(id, &[Record::Standing(Record::standing(&self.hosts[host].disk.records()))]);
            self.hosts[host].rolled_back = true;
            self.note_disk_fault();
            if was_up {
                self.start(host);
            }
        }
    }

    /// Whether every quorum has an honest voter that knows of a write which these records lack.
    fn is_witnessed(&self, host: HostId, records: &[Record]) -> bool {
        let (id, incarnations, writes) =
            (self.hosts[host].id(), Incarnations::stored_in(records), Stamps::stored_in(records).writes);
        let votes_from = self.governance.rejoins.get(&id).map_or(Epoch::FIRST, |rejoin| rejoin.votes_from);
        let knows = |peer| {
            let witness = &self.hosts[usize::from(peer)];
            let stamp =
                Stamps::stored_in(&witness.disk.records()).peers.remove(&id).filter(|it| it.epoch >= votes_from);
            let lacked = stamp.is_some_and(|stamp| {
                let past = incarnations.past.iter().any(|end| end.incarnation == stamp.position.incarnation);
                stamp.position.writes > writes && !past
            });
            witness.role == Role::Honest && lacked
        };
        let all_epochs = self.checkers.epochs().all(|members| members.charter() == self.members.charter());
        all_epochs && self.members.others(id).filter(|&peer| !knows(peer)).count() + 1 < self.members.faults().quorum()
    }

    pub(super) fn rot_if_borne(&mut self, host: HostId, state: bool) {
        if !self.may_lose_disk(host) {
            return;
        }
        let disk = self.hosts[host].disk.clone();
        if state {
            let shared = quorate_app::state_key(kv::ID, &self.any_key());
            disk.rot_entry(self.rng.random_ratio(2, 3).then_some(shared), self.rng.random::<u32>() as usize);
        }
        for _ in 0..if state { 0 } else { self.rng.random_range(1..=3) } {
            let choice = self.rng.random::<u32>() as usize;
            let others = Vec::from_iter(self.honest_hosts().filter(|other| other.id() != self.hosts[host].id()));
            let spare =
                |height: Height| others.iter().any(|it| it.disk.synced_height() >= height && it.disk.has_block(height));
            let spared = Vec::from_iter(Height(1).through(disk.synced_height()).filter(|&height| spare(height)));
            disk.rot_block(choice, |height| spared.contains(&height));
        }
        self.trace.note(self.now, host, "has its disk rot".into());
        self.hosts[host].rotted = true;
        self.note_disk_fault();
    }

    fn note_disk_fault(&mut self) {
        self.marks.count_once("seed with a disk rolled back, rebuilt or rotten");
    }
}
