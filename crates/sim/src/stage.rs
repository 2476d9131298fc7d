//! A simulated cluster under a script's control.

use std::cell::RefCell;
use std::rc::Rc;

use quorate_app::kv::Op;
use quorate_consensus::paxos;
use quorate_consensus::pbft::{Complaint, Message};
use quorate_replica::{Disk, PeerMessage};
use quorate_types::crypto::{Digest, Signed, Signer, Statement};
use quorate_types::membership::Mode;
use quorate_types::message::{
    Batch, BatchBuilder, Commit, Outcome, PrePrepare, Prepare, Refusal, ReplicaStatus, Request, RequestId, Vote,
};
use quorate_types::{Duty, Epoch, Event, Height, Millis, ReplicaId, View};

use crate::world::START_TIME;
use crate::{Amendment, HostId, Plan, Role, Traffic, World, adversary, check};

/// The view timeout.
pub const T: Millis = 1000;
/// Long enough for a batch to commit, and too short for any timer.
pub const MOMENT: Millis = 30;

pub struct Stage {
    pub world: World,
    sent: Rc<RefCell<Vec<(HostId, PeerMessage)>>>,
}

pub fn pbft(message: Message) -> PeerMessage {
    PeerMessage::Consensus(Epoch::FIRST, quorate_consensus::Message::Pbft(message))
}

pub fn under_paxos(voters: usize) -> Plan {
    Plan { mode: Mode::Paxos, ..Plan::calm(voters) }
}

pub fn with_liar(replicas: usize, liar: HostId, kind: adversary::Kind) -> Plan {
    let mut plan = Plan::calm(replicas);
    plan.roles[liar] = Role::Byzantine(kind);
    plan
}

pub fn with_interval(mut plan: Plan, checkpoint_interval: u64) -> Plan {
    plan.rules.checkpoint_interval = checkpoint_interval;
    plan
}

/// Keeps no block below the stable checkpoint, so that a replica which falls behind needs a snapshot.
pub fn pruning(plan: Plan) -> Plan {
    let mut plan = with_interval(plan, 2);
    (plan.settings.retain_blocks, plan.settings.chunk_bytes) = (Some(0), 200);
    plan
}

pub fn with_spares(mut plan: Plan, spares: usize) -> Plan {
    plan.roles.extend(vec![Role::Honest; spares]);
    Plan { spares, ..plan }
}

pub fn serves_as(world: &World, host: HostId, duty: Duty) -> bool {
    world.hosts[host].status().is_some_and(|status| (status.epoch, status.duty) == (world.members.epoch(), duty))
}

pub fn leads(world: &World, host: HostId) -> bool {
    world.hosts[host]
        .status()
        .is_some_and(|status| status.leadership.active && HostId::from(status.leadership.leader) == host)
}

impl Stage {
    pub fn new(replicas: usize) -> Self {
        Self::planned(Plan::calm(replicas))
    }

    pub fn planned(plan: Plan) -> Self {
        Self::of(World::new(plan))
    }

    pub fn of(world: World) -> Self {
        let mut stage = Self { world, sent: Rc::default() };
        stage.heal();
        stage.run(200);
        stage
    }

    /// The script may sign anything with this replica's key. The replica itself carries on.
    pub fn corrupt(&mut self, host: HostId) {
        self.world.hosts[host].role = Role::Twins;
        self.world.checkers.distrust(host as ReplicaId);
    }

    /// From now on, only the script speaks for this replica.
    pub fn take_over(&mut self, host: HostId) {
        self.corrupt(host);
        self.world.crash(host);
    }

    pub fn allow(&mut self, mut passes: impl FnMut(HostId, HostId, &PeerMessage) -> bool + 'static) {
        let sent = self.sent.clone();
        self.world.network.filter = Some(Box::new(move |from, to, message| {
            if Traffic::of(message) != Traffic::Heartbeat {
                sent.borrow_mut().push((from, message.clone()));
            }
            passes(from, to, message)
        }));
    }

    pub fn block(&mut self, blocked: impl Fn(HostId, HostId, Traffic) -> bool + 'static) {
        self.allow(move |from, to, message| !blocked(from, to, Traffic::of(message)));
    }

    pub fn isolate(&mut self, host: HostId) {
        self.block(move |from, to, _| from == host || to == host);
    }

    pub fn heal(&mut self) {
        self.allow(|_, _, _| true);
    }

    #[track_caller]
    pub fn run(&mut self, duration: Millis) {
        self.world.run_for(duration).unwrap();
    }

    #[track_caller]
    pub fn within(&mut self, limit: Millis, done: impl FnMut(&World) -> bool) {
        assert!(self.world.run_until(limit, done).unwrap(), "it did not happen within {limit} ms");
    }

    /// Every request is answered, every honest replica is level and voting, and every property holds.
    #[track_caller]
    pub fn settle(&mut self) {
        check::settle(&mut self.world).unwrap();
    }

    pub fn restart(&mut self, host: HostId) {
        self.world.crash(host);
        self.world.start(host);
    }

    pub fn increment(&mut self, client: usize) -> Request {
        self.world.sign(client, &Op::Add { key: b"n".to_vec(), amount: 1 }, 120_000)
    }

    pub fn submit(&mut self) -> RequestId {
        let request = self.increment(0);
        self.world.submit(0, request.clone());
        request.id()
    }

    #[track_caller]
    pub fn outcome(&mut self, id: RequestId, limit: Millis) -> Outcome {
        self.answer(id, limit).unwrap()
    }

    #[track_caller]
    pub fn answer(&mut self, id: RequestId, limit: Millis) -> Result<Outcome, Refusal> {
        let find = |world: &World| world.users.iter().find_map(|user| user.requests.get(&id)?.clone());
        self.within(limit, |world| find(world).is_some());
        find(&self.world).unwrap()
    }

    /// Makes this many writes, one after another.
    #[track_caller]
    pub fn write(&mut self, count: usize) {
        for _ in 0..count {
            let id = self.submit();
            assert!(matches!(self.outcome(id, 5 * T), Outcome::Ran { .. }));
        }
    }

    /// Has the admin make a change, and waits until a replica has the epoch change proof to the next epoch.
    #[track_caller]
    pub fn amend(&mut self, amendment: Amendment) {
        let (change, before) = (self.world.change_for(amendment).unwrap(), self.world.members.epoch());
        let id = self.world.enact(change);
        self.outcome(id, 10 * T);
        self.within(5 * T, |world| world.epoch_chain.newest().epoch() > before);
    }

    pub fn fresh_batch(&mut self, proposer: HostId) -> Batch {
        let request = self.increment(1);
        self.batch_of(proposer, &[request])
    }

    pub fn batch_of(&self, proposer: HostId, requests: &[Request]) -> Batch {
        let mut builder = BatchBuilder::default();
        assert!(requests.iter().all(|request| builder.add(request)));
        builder.build(proposer as ReplicaId, START_TIME + self.world.now)
    }

    pub fn sign<S: Statement>(&self, host: HostId, statement: S) -> Signed<S> {
        let config = &self.world.hosts[host].config;
        Signer::new(config.epoch_chain.first(), config.id, config.key.clone()).sign(statement)
    }

    pub fn say(&mut self, from: HostId, to: &[ReplicaId], message: Message) {
        self.world.send(from, to, &pbft(message));
    }

    pub fn say_paxos(&mut self, from: HostId, to: &[ReplicaId], message: paxos::Message) {
        self.world.send(from, to, &PeerMessage::Consensus(Epoch::FIRST, quorate_consensus::Message::Paxos(message)));
    }

    pub fn propose(&mut self, from: HostId, to: &[ReplicaId], (view, slot): (View, Height), batch: &Batch) -> Vote {
        let vote = Vote { view, slot, digest: batch.digest() };
        self.say(from, to, Message::PrePrepare(self.sign(from, PrePrepare(vote)), batch.clone()));
        vote
    }

    pub fn prepare(&mut self, from: HostId, to: &[ReplicaId], vote: Vote) {
        self.say(from, to, Message::Prepare(self.sign(from, Prepare(vote))));
    }

    pub fn commit(&mut self, from: HostId, to: &[ReplicaId], vote: Vote) {
        self.say(from, to, Message::Commit(self.sign(from, Commit(vote))));
    }

    /// Complaints bind nobody, so a script may make them for honest replicas too.
    pub fn complain(&mut self, by: &[HostId], view: View) {
        let everyone: Vec<_> = self.world.members.voters().collect();
        let complaints = by.iter().map(|&host| self.sign(host, Complaint { view })).collect();
        self.say(by[0], &everyone, Message::Complaints(complaints));
    }

    pub fn status(&self, host: HostId) -> ReplicaStatus {
        self.world.hosts[host].status().expect("the replica is up")
    }

    /// The view in which it votes, if it is not changing view.
    pub fn view(&self, host: HostId) -> Option<View> {
        Some(self.status(host).leadership).filter(|leadership| leadership.active).map(|leadership| leadership.view)
    }

    pub fn executed(&self, host: HostId, height: Height) -> Option<Digest> {
        self.world.hosts[host].disk.block(height).unwrap().map(|block| block.batch.digest())
    }

    pub fn noted(&self, host: HostId, wanted: impl Fn(&Event) -> bool) -> bool {
        self.world.hosts[host].events.iter().any(wanted)
    }

    /// Once for each recipient, whether or not it arrived.
    pub fn sent_by<M>(&self, host: HostId, pick: impl Fn(&Message) -> Option<M>) -> Vec<M> {
        let sent = self.sent.borrow();
        sent.iter().filter(|(from, _)| *from == host).filter_map(|(_, message)| pick(message.as_pbft()?)).collect()
    }

    pub fn prepares_by(&self, host: HostId) -> Vec<Vote> {
        self.sent_by(host, |message| if let Message::Prepare(vote) = message { Some(vote.body.0) } else { None })
    }

    pub fn commits_by(&self, host: HostId) -> Vec<Vote> {
        self.sent_by(host, |message| if let Message::Commit(vote) = message { Some(vote.body.0) } else { None })
    }

    /// With their senders, once for each recipient. Heartbeats and grants are left out.
    pub fn paxos_sent(&self) -> Vec<(HostId, paxos::Message)> {
        self.sent.borrow().iter().filter_map(|(from, message)| Some((*from, message.as_paxos()?.clone()))).collect()
    }

    /// Waits for one of these to lead.
    #[track_caller]
    pub fn leader_among(&mut self, hosts: &[HostId], limit: Millis) -> HostId {
        let find = |world: &World| hosts.iter().copied().find(|&host| leads(world, host));
        self.within(limit, |world| find(world).is_some());
        find(&self.world).unwrap()
    }

    pub fn all_sent(&self) -> Vec<PeerMessage> {
        self.sent.borrow().iter().map(|(_, message)| message.clone()).collect()
    }
}
