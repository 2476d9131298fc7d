//! Carries each message to its hosts or its user, and shows it to the checkers.

use borsh::BorshDeserialize;
use quorate_replica::dispersal::Shards;
use quorate_replica::{ConnectionId, Input, PeerMessage};
use quorate_types::crypto::{Invalid, Verifiable, Verified};
use quorate_types::message::{Outcome, ToClient, ToReplica};
use quorate_types::{Epoch, Millis, ReplicaId, codec};

use super::World;
use crate::fault::{Fault, HostId, Traffic};
use crate::plan::Role;
use crate::timeline::SimEvent;

impl World {
    fn receive<T: BorshDeserialize + Verifiable>(
        &mut self,
        from: HostId,
        bytes: &[u8],
        epoch: Option<Epoch>,
    ) -> Result<Verified<T>, Invalid> {
        if self.network.signatures.has_a_batch() {
            self.check_deferred_signatures();
        }
        let members = epoch.map_or(Some(&*self.members), |epoch| self.checkers.members_of(epoch));
        self.network.receive(bytes, members, self.trusted(from))
    }

    /// That host or user, if its signatures may be checked later.
    pub(super) fn trusted(&self, from: HostId) -> Option<HostId> {
        let is_honest_user = || from - self.hosts.len() < self.plan.clients;
        let honest = self.hosts.get(from).map_or_else(is_honest_user, |host| host.role == Role::Honest);
        (honest && self.network.defers_checks).then_some(from)
    }

    pub fn check_deferred_signatures(&mut self) {
        self.network.signatures.forger(&self.members).into_iter().for_each(|host| self.checkers.forged(host));
    }

    /// Sends as that host, whether or not it is up. A script speaks for a faulty replica with this.
    pub fn send(&mut self, from: HostId, to: &[ReplicaId], message: &PeerMessage) {
        let (bytes, mut dice) = self.network.launch(self.now, from, to, message);
        let shards = self.hosts[from].node().and_then(|node| node.replica().shards_for(to, message));
        let (sender, verdict) = (self.hosts[from].id(), self.receive::<PeerMessage>(from, &bytes, message.epoch()));
        self.checkers.sent(sender, message, verdict.as_ref().err(), &self.hosts[from].disk);
        self.marks.count_if(verdict.is_err(), "forged message dropped");
        if let Some(shards) = shards {
            return shards.into_iter().for_each(|(backup, its)| self.send(from, &[backup], &PeerMessage::Shard(its)));
        }
        let input = verdict.map_or(Input::Forged, |message| Input::Peer(sender, message));
        let traffic = Traffic::of(message);
        for host in 0..self.hosts.len() {
            if !to.contains(&self.hosts[host].id()) {
                continue;
            }
            let linked = self.hosts[from].accepts(&self.hosts[host]) && self.hosts[host].accepts(&self.hosts[from]);
            let passes = self.network.filter.as_mut().is_none_or(|filter| filter(from, host, message)) && linked;
            let withheld = matches!(message, PeerMessage::Blocks(_)) && self.faults.has(Fault::WithheldBlocks { host });
            let passes = passes && !withheld;
            let delays = if passes {
                self.faults.delays((from, host), traffic, self.plan.latency, &mut dice)
            } else {
                Vec::new()
            };
            self.trace.message(self.now, (from, host), traffic, &delays, || crate::trace::describe(message));
            self.deliver(host, &input, delays);
        }
    }

    pub(super) fn join(&mut self, host: HostId, primary: ReplicaId, shards: Shards) {
        let (bytes, origin) = (shards.join(), usize::from(primary));
        let epoch = codec::decode::<PeerMessage>(&bytes).ok().and_then(|message| message.epoch());
        let verdict = self.receive::<PeerMessage>(origin, &bytes, epoch);
        self.marks.count(if verdict.is_ok() { "proposal rebuilt from shards" } else { "spoilt shards rejected" });
        self.checkers.joined(primary, verdict.as_ref().err());
        self.deliver(host, &verdict.map_or(Input::Forged, |message| Input::Peer(primary, message)), vec![1]);
    }

    pub fn send_as_user(&mut self, user: usize, to: &[ReplicaId], message: &ToReplica) {
        let from = self.hosts.len() + user;
        let (bytes, mut dice) = self.network.launch(self.now, from, to, message);
        let verdict = self.receive::<ToReplica>(from, &bytes, None);
        for host in 0..self.hosts.len() {
            if to.contains(&self.hosts[host].id()) {
                let delays = self.faults.delays((from, host), Traffic::Request, self.plan.latency, &mut dice);
                if let ToReplica::Submit(request) | ToReplica::Read(request) = message {
                    self.trace.message(self.now, (from, host), Traffic::Request, &delays, || format!("{request:?}"));
                }
                let input =
                    verdict.clone().map_or(Input::Forged, |sound| Input::Client(self.connection(user, host), sound));
                self.deliver(host, &input, delays);
            }
        }
    }

    fn deliver(&mut self, host: HostId, input: &Input, delays: Vec<Millis>) {
        for delay in delays {
            self.after(delay, SimEvent::Arrival { host, life: self.hosts[host].life, input: input.clone() });
        }
    }

    pub fn reply(&mut self, host: HostId, connection: ConnectionId, message: ToClient) {
        let (user, from) =
            (connection as usize % self.users.len(), (self.hosts[host].id(), self.hosts[host].config.key.public()));
        let (bytes, mut dice) = self.network.launch(self.now, host, connection, &message);
        let to = self.hosts.len() + user;
        let delays = self.faults.delays((host, to), Traffic::Reply, self.plan.latency, &mut dice);
        let source = match &message {
            ToClient::Replies(replies) => Some((replies.header.epoch, replies.header.body.height)),
            ToClient::Read(_, epoch, Outcome::Ran { height, .. }) => Some((*epoch, *height)),
            _ => None,
        };
        self.marks.count_if(matches!(message, ToClient::Read(..)), "read answered without ordering");
        if let Some((epoch, height)) = source {
            let describe = || format!("reply in epoch {epoch}, from block {height}");
            self.trace.message(self.now, (host, to), Traffic::Reply, &delays, describe);
        }
        for (delay, message) in delays.into_iter().filter_map(|delay| Some((delay, codec::decode(&bytes).ok()?))) {
            self.after(delay, SimEvent::Answer { user, from, message });
        }
    }
}
