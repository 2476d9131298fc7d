//! Carries messages through the real codec and verifier, and loses, delays and repeats them.

use std::collections::HashSet;

use borsh::{BorshDeserialize, BorshSerialize};
use quorate_replica::{ConnectionId, Input, PeerMessage};
use quorate_types::crypto::{Digest, Invalid, Verifiable, Verified, Verifier};
use quorate_types::message::{Outcome, ToClient, ToReplica};
use quorate_types::{Epoch, Millis, ReplicaId, codec};
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::fault::{Fault, HostId, Traffic};
use crate::world::{Happening, World};

/// Says whether a message from one host to another gets through.
pub type Filter = Box<dyn FnMut(HostId, HostId, &PeerMessage) -> bool>;

pub struct Network {
    /// For scripted scenarios. It sees every message between replicas.
    pub filter: Option<Filter>,
    /// A verdict is the same wherever it is reached, so each is reached once.
    verifier: Verifier,
    history: blake3::Hasher,
}

impl Network {
    pub(super) fn new() -> Self {
        let verifier = Verifier::new([0; 32]).helped_by(HashSet::new());
        Self { filter: None, verifier, history: blake3::Hasher::new() }
    }

    pub(super) fn verifier(&mut self) -> &mut Verifier {
        &mut self.verifier
    }

    /// Covers every message sent so far, with its sender and time.
    pub fn digest(&self) -> Digest {
        Digest(self.history.finalize().into())
    }
}

impl World {
    /// Returns the message's bytes, and dice that depend on nothing else that has happened.
    ///
    /// So taking one fault out of a schedule changes little else, which is what lets it shrink.
    fn launch(
        &mut self,
        from: HostId,
        to: impl BorshSerialize,
        message: &impl BorshSerialize,
    ) -> (Vec<u8>, ChaCha8Rng) {
        let bytes = codec::encode(message);
        let stamp = codec::encode(&(self.plan.seed, self.now, from as u64, to));
        let digest = blake3::Hasher::new().update(&stamp).update(&bytes).finalize();
        self.network.history.update(digest.as_bytes());
        (bytes, ChaCha8Rng::from_seed(digest.into()))
    }

    fn receive<T: BorshDeserialize + Verifiable>(
        &mut self,
        bytes: &[u8],
        epoch: Option<Epoch>,
    ) -> Result<Verified<T>, Invalid> {
        let message = codec::decode(bytes).map_err(|_| Invalid::Shape("it does not decode"))?;
        let members = epoch.map_or(Some(&*self.members), |epoch| self.checkers.members_of(epoch));
        self.network.verifier.verify(members.ok_or(Invalid::OtherEpoch)?, message)
    }

    /// The delay of each copy that arrives.
    fn route(&mut self, from: HostId, to: HostId, traffic: Traffic, dice: &mut ChaCha8Rng) -> Vec<Millis> {
        let (mut copies, mut lost, mut lag, mut longest) = (1, false, 0, self.plan.latency);
        for fault in self.faults.values() {
            match *fault {
                Fault::Loss { percent } => lost |= dice.random_ratio(percent, 100),
                Fault::Duplication { percent } => copies += usize::from(dice.random_ratio(percent, 100)),
                Fault::Delay { up_to } => longest += up_to,
                Fault::Lag { from: slow, traffic: kind, by } if slow.has(from) && kind == traffic => lag += by,
                other => lost |= other.blocks(from, to, traffic),
            }
        }
        (0..if lost { 0 } else { copies }).map(|_| lag + dice.random_range(1..=longest)).collect()
    }

    /// Sends as that host, whether or not it is up. A script speaks for a faulty replica with this.
    pub fn send(&mut self, from: HostId, to: &[ReplicaId], message: &PeerMessage) {
        let (bytes, mut dice) = self.launch(from, to, message);
        let (sender, verdict) = (self.hosts[from].id(), self.receive::<PeerMessage>(&bytes, message.epoch()));
        self.checkers.sent(sender, message, verdict.as_ref().err(), &self.hosts[from].disk);
        self.marks.count_if(verdict.is_err(), "forged message dropped");
        let input = verdict.map_or(Input::Forged, |message| Input::Peer(sender, message));
        let traffic = Traffic::of(message);
        for host in 0..self.hosts.len() {
            if !to.contains(&self.hosts[host].id()) {
                continue;
            }
            let linked = self.hosts[from].accepts(&self.hosts[host]) && self.hosts[host].accepts(&self.hosts[from]);
            let passes = self.network.filter.as_mut().is_none_or(|filter| filter(from, host, message)) && linked;
            let withheld = matches!(message, PeerMessage::Blocks(_)) && self.suffers(Fault::WithheldBlocks { host });
            let passes = passes && !withheld;
            let delays = if passes { self.route(from, host, traffic, &mut dice) } else { Vec::new() };
            self.trace.message(self.now, (from, host), traffic, &delays, || super::trace::describe(message));
            self.deliver(host, &input, delays);
        }
    }

    pub fn send_as_user(&mut self, user: usize, to: &[ReplicaId], message: &ToReplica) {
        let from = self.hosts.len() + user;
        let (bytes, mut dice) = self.launch(from, to, message);
        let verdict = self.receive::<ToReplica>(&bytes, None);
        for host in 0..self.hosts.len() {
            if to.contains(&self.hosts[host].id()) {
                let delays = self.route(from, host, Traffic::Request, &mut dice);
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
            self.after(delay, Happening::Arrival { host, life: self.hosts[host].life, input: input.clone() });
        }
    }

    pub fn reply(&mut self, host: HostId, connection: ConnectionId, message: ToClient) {
        let (user, from) =
            (connection as usize % self.users.len(), (self.hosts[host].id(), self.hosts[host].seat.key.public()));
        let (bytes, mut dice) = self.launch(host, connection, &message);
        let to = self.hosts.len() + user;
        let delays = self.route(host, to, Traffic::Reply, &mut dice);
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
            self.after(delay, Happening::Answer { user, from, message });
        }
    }
}
