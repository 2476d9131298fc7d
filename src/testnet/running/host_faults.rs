//! Begins and ends the faults of disks and clocks.

use std::collections::BTreeSet;
use std::time::Duration;

use quorate_client::entropy::random_bytes;
use quorate_types::ReplicaId;
use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;
use rustix::process::Signal;

use super::{Lasting, Testnet, listed};
use crate::testnet::fault::{ClockFault, DiskFault, Store, Who};
use crate::testnet::links::End;
use crate::testnet::{TestnetError, power_cut, write_ahead};

fn dice() -> ChaCha8Rng {
    ChaCha8Rng::from_seed(random_bytes())
}

fn replicas(ids: &BTreeSet<ReplicaId>) -> String {
    let noun = if ids.len() == 1 { "replica" } else { "replicas" };
    format!("{noun} {}", listed(&ids.iter().copied().map(End::Replica).collect()))
}

fn in_words(effects: impl IntoIterator<Item = Option<String>>) -> String {
    Vec::from_iter(effects.into_iter().flatten()).join(", ")
}

fn unless_zero(time: Duration, words: &str) -> Option<String> {
    (!time.is_zero()).then(|| format!("{} {words}", humantime::format_duration(time)))
}

impl Testnet {
    fn named(&self, hosts: &Option<Vec<Who>>) -> BTreeSet<ReplicaId> {
        hosts
            .as_ref()
            .map_or_else(|| (0..self.replicas).collect(), |hosts| hosts.iter().map(|&who| self.find(who)).collect())
    }

    pub(super) fn begin_power_cut(&mut self, number: usize, hosts: &Option<Vec<Who>>) -> Result<String, TestnetError> {
        let ids = self.named(hosts);
        self.lasting.insert(number, Lasting::Down(ids.clone()));
        let at_stake = self.cut_power(&ids)?.div_ceil(1024);
        Ok(format!("the power is cut on {}, with {at_stake} KiB unsynced", replicas(&ids)))
    }

    /// On all at one moment. Returns how many bytes were not synced.
    pub fn cut_power(&mut self, ids: &BTreeSet<ReplicaId>) -> Result<u64, TestnetError> {
        self.monitor.sample();
        ids.iter().for_each(|&id| drop(self.processes.signal(id, Signal::KILL)));
        let mut at_stake = 0;
        for &id in ids {
            self.stop(id, Signal::KILL)?;
            at_stake += self.hosts[&End::Replica(id)].syncs.cut_power(&self.folder.data(id), &mut dice())?;
            if self.forgotten_vote.is_none() && !self.faulty.contains(&id) && !self.rotted.contains(&id) {
                self.forgotten_vote = write_ahead::forgotten(&self.folder, id, &self.votes.sent_by(id));
            }
        }
        Ok(at_stake)
    }

    pub(super) fn begin_disk(&mut self, number: usize, fault: &DiskFault) -> Result<String, TestnetError> {
        let ids = self.named(&fault.hosts);
        ids.iter().try_for_each(|&id| self.host(End::Replica(id)).impair(number, fault))?;
        let effects = in_words([
            unless_zero(fault.sync_delay, "for a sync"),
            fault.sync_fails.then(|| "syncs fail".into()),
            fault.free_mib.map(|free| format!("{free} MiB free")),
        ]);
        let words = format!("the disk of {}: {effects}", replicas(&ids));
        self.lasting.insert(number, Lasting::Hosts { stopped: if fault.is_fatal() { ids } else { BTreeSet::new() } });
        Ok(words)
    }

    pub(super) fn begin_clock(&mut self, number: usize, fault: &ClockFault) -> Result<String, TestnetError> {
        let ends = self.ends(fault.hosts.as_deref());
        ends.iter().try_for_each(|&end| self.host(end).skew(number, fault))?;
        self.lasting.insert(number, Lasting::Hosts { stopped: BTreeSet::new() });
        let drift = (fault.drift_percent != 0.0).then(|| format!("{:+}% drift", fault.drift_percent));
        let effects = in_words([unless_zero(fault.ahead, "ahead"), unless_zero(fault.behind, "behind"), drift]);
        Ok(format!("clocks of {}: {effects}", if fault.hosts.is_some() { listed(&ends) } else { "all".into() }))
    }

    /// What a failed sync did not write is lost, as Linux loses it. So such a host has its power cut, and boots.
    pub(super) fn end_host_fault(&mut self, number: usize, stopped: &BTreeSet<ReplicaId>) -> Result<(), TestnetError> {
        self.cut_power(stopped)?;
        self.hosts.values_mut().try_for_each(|host| host.end(number))?;
        stopped.iter().try_for_each(|&id| self.start(id))
    }

    pub(super) fn rot(&mut self, id: ReplicaId, store: Store, bits: u32) -> Result<String, TestnetError> {
        let folder = self.folder.data(id).join(store.folder());
        self.rotted.insert(id);
        let flipped = self.processes.while_frozen(id, || power_cut::flip_bits(&folder, bits, &mut dice()))??;
        Ok(format!("bits flipped in replica {id}'s {}: {flipped}", store.folder()))
    }
}
