//! The event loop. [`Node::handle`] passes each input to the part that it is for, and [`Node::finish_turn`] does what
//! a run of inputs has made due.
//!
//! Whatever the core sends passes through the durability gate. Each slot goes to the worker once and in order, whether
//! the core decided it or a peer supplied it with its certificate.

/// Borrows field by field, so that the part which is called stays free to change.
macro_rules! context {
    ($replica:ident) => {
        $crate::context::ReplicaContext {
            ticks: $replica.ticks,
            may_vote: $replica.durability.may_vote(&$replica.epochs),
            leadership: $replica.leadership,
            settings: &$replica.settings,
            epochs: &$replica.epochs,
            apply_queue: &$replica.apply_queue,
            clock: &$replica.clock,
            core: &mut *$replica.core,
            fetch_limiter: &mut $replica.fetch_limiter,
            outbox: &mut $replica.outbox,
        }
    };
}

mod own_requests;
mod status;
mod transitions;

use std::collections::BTreeMap;
use std::sync::Arc;

use quorate_consensus::stamp::Doubt;
use quorate_consensus::{Consensus, Effect, PendingWork, Record, To};
use quorate_types::crypto::{Domain, PublicKey, Verified};
use quorate_types::limits::MAX_ADMINS;
use quorate_types::message::{Batch, Evidence, Leadership, Request, ToClient, ToReplica};
use quorate_types::{Event, Height, Now, ReplicaId, TICKS_PER_TIMEOUT, Ticks, Timestamp, Versions, codec};
pub use status::Footprint;

use crate::apply_queue::{ApplyQueue, Pending};
use crate::checkpoints::Checkpoints;
use crate::clients::{self, ClientService, SIGNATURE_WORK};
use crate::disk_reporter::DiskReporter;
use crate::dispersal::{self, Dispersal, Shard};
use crate::durability::Durability;
use crate::epochs::Epochs;
use crate::execution::AccessControl;
use crate::fairness::{FetchLimiter, RequestScheduler};
use crate::health::Health;
use crate::outbox::Outbox;
use crate::retention::Retention;
use crate::sync::StateSync;
use crate::tick_requester::TickRequester;
use crate::{
    Action, Block, ChainTime, ClusterClock, ConnectionId, CoreStep, Done, Input, Node, PeerMessage, Progress,
    RecoveredState, ReplicaConfig, Settings,
};

pub struct Replica {
    settings: Settings,
    known_versions: Versions,
    ticks: Ticks,
    /// The machine's clock at the latest input.
    wall: Timestamp,
    /// As last told to clients.
    leadership: Leadership,
    /// One proof for each member and kind of statement.
    evidence: BTreeMap<(ReplicaId, Domain), Evidence>,

    clients: ClientService,
    scheduler: RequestScheduler,
    core: Box<dyn Consensus>,
    dispersal: Dispersal,
    durability: Durability,
    apply_queue: ApplyQueue,
    checkpoints: Checkpoints,
    retention: Retention,
    sync: StateSync,
    fetch_limiter: FetchLimiter,
    epochs: Epochs,
    clock: ClusterClock,
    disk_reporter: DiskReporter,
    tick_requester: TickRequester,
    health: Health,
    outbox: Outbox,
}

impl Node for Replica {
    fn handle(&mut self, input: Input, now: Now) {
        if self.outbox.is_halted() {
            return;
        }
        let now = self.read_clock(now);
        match input {
            Input::Tick => self.tick(now),
            Input::Peer(from, message) => self.on_peer(from, message, now),
            Input::Client(connection, message) => self.on_client(connection, message.into_inner(), now),
            Input::Connected(connection, key) => self.clients.connect(&mut context!(self), connection, key),
            Input::Disconnected(connection) => self.clients.disconnect(connection),
            Input::Synced => self.durability.synced(&self.epochs, &mut self.outbox),
            Input::Condition(condition) => self.sync.on_condition(&mut context!(self), condition),
            Input::DiskLow(low) => self.disk_reporter.measured(low),
            Input::Done(done) => self.on_done(done),
            Input::Checkpointed(checkpoint) => {
                let evidence = self.checkpoints.on_own(&mut context!(self), checkpoint);
                evidence.into_iter().for_each(|evidence| self.accuse(evidence));
            }
            Input::Malformed => self.outbox.dropped.malformed += 1,
            Input::Forged => self.outbox.dropped.forged += 1,
            Input::Stale => self.outbox.note(Event::Stale),
            Input::Shutdown => {
                self.core.hand_over();
                self.durability.shut_down();
            }
        }
        self.drain_core(now);
    }

    fn finish_turn(&mut self, now: Now) -> Vec<Action> {
        self.finish_turn_proposing(now, |batch| batch)
    }

    fn replica(&self) -> &Replica {
        self
    }
}

impl Replica {
    pub fn new(config: ReplicaConfig, recovered: RecoveredState) -> Self {
        let ReplicaConfig { epoch_chain, id, key, settings } = config;
        let RecoveredState { records, nonce, head, missing, access, known_versions } = recovered;
        let apply_queue = ApplyQueue::new(head, access);
        let epochs = Epochs::restore(id, key, epoch_chain, &records, &apply_queue);
        let evidence = BTreeMap::from_iter(records.iter().filter_map(|record| match record {
            Record::Evidence(evidence) => Some((evidence.charge(), evidence.clone())),
            _ => None,
        }));
        let members = epochs.members().clone();
        let core = quorate_consensus::learner(&members, head.height);
        let mut replica = Self {
            settings,
            known_versions,
            ticks: 0,
            wall: Timestamp::ZERO,
            leadership: core.leadership(),
            evidence,
            clients: ClientService::new(),
            scheduler: RequestScheduler::new(&settings, head.height),
            core,
            dispersal: Dispersal::default(),
            durability: Durability::restore(records, nonce, &epochs, settings.ignores_echoes),
            apply_queue,
            checkpoints: Checkpoints::default(),
            retention: Retention::default(),
            sync: StateSync::new(missing),
            fetch_limiter: FetchLimiter::default(),
            epochs,
            clock: ClusterClock::default(),
            disk_reporter: DiskReporter::default(),
            tick_requester: TickRequester::default(),
            health: Health::default(),
            outbox: Outbox::default(),
        };
        if replica.durability.doubt() == Some(Doubt::Copied) {
            replica.outbox.note(Event::StoreCopied);
        }
        replica.enter(members.clone(), replica.duty_in(&members));
        replica.follow_epochs();
        replica
    }

    /// Delivers, proposes, replies and starts a write. `change` lets a faulty leader of a test alter its batches.
    pub fn finish_turn_proposing(&mut self, now: Now, mut change: impl FnMut(Batch) -> Batch) -> Vec<Action> {
        if !self.outbox.is_halted() {
            let now = self.read_clock(now);
            self.deliver();
            self.clients.run_jobs(&mut context!(self), self.checkpoints.offered());
            while self.may_vote()
                && self.core.can_propose(now)
                && let Some(batch) = self.scheduler.next_batch(self.epochs.id(), now.wall)
            {
                self.core.propose(change(batch));
            }
            self.drain_core(now);
            self.sync.fetch_blocks(&mut context!(self));
            self.clients.send_replies(&mut context!(self));
            self.durability.finish_turn(&self.epochs, &mut self.outbox);
        }
        self.outbox.take()
    }

    /// One for each of these peers, if the message is better sent so.
    pub fn shards_for(&self, to: &[ReplicaId], message: &PeerMessage) -> Option<Vec<(ReplicaId, Shard)>> {
        dispersal::split((to, message), self.epochs.members(), &self.settings)
    }

    fn tick(&mut self, now: Now) {
        self.ticks += 1;
        self.deliver();
        self.fetch_limiter.tick();
        self.scheduler.tick(&mut context!(self));
        self.clients.tick(&mut context!(self));
        let (executed, executing) = (self.apply_queue.head().height, self.apply_queue.len() > 0);
        let arriving = self.dispersal.tick(&context!(self));
        if self.core_may_run() {
            let (oldest, stalled_locally) = (self.scheduler.timed_request(), self.is_stalled_locally());
            self.core.tick(PendingWork { oldest, stalled_locally, executing, executed, arriving }, now);
        }
        self.checkpoints.tick(&mut context!(self), self.sync.peers());
        self.sync.tick_catch_up(&mut context!(self), self.checkpoints.offered());
        self.epochs.tick(
            self.sync.peers(),
            &self.apply_queue,
            self.core.stable().is_some(),
            self.ticks,
            &mut self.outbox,
        );
        self.ask_to_rejoin();
        self.ask_to_take_over();
        self.health.tick(
            self.durability.gate().writing(),
            executing.then_some(executed),
            self.catch_up_goal(),
            self.ticks,
        );
        self.durability.tick(&self.epochs, self.ticks, &mut self.outbox);
        self.clock.tick(self.epochs.members());
        self.clients.tell_time_if_due(self.clock.request_time(), now.steady, &mut self.outbox);
        self.report_clock();
        self.report_disk();
        self.ask_for_tick();
        self.sync.tick_repair(&mut context!(self));

        let (stable, epoch) = (self.core.stable_height(), self.epochs.chain().newest().epoch());
        let progress =
            Progress { first_block: self.missing_blocks().end(), executed, stable, epoch, votes: self.may_vote() };
        self.outbox.send_to_all(self.epochs.peers(), PeerMessage::Progress(progress));
        if self.ticks.is_multiple_of(TICKS_PER_TIMEOUT) {
            let offered = self.checkpoints.offered().map_or(Height::ZERO, |offered| offered.body.height);
            self.retention.prune(&mut context!(self), offered, &self.sync);
        }
    }

    fn on_client(&mut self, connection: ConnectionId, message: ToReplica, now: Now) {
        let cx = &mut context!(self);
        let answer = match message {
            ToReplica::Submit(request) | ToReplica::Read(request)
                if !self.clients.authorize(cx, connection, &request) =>
            {
                return;
            }
            ToReplica::Submit(request) => return self.clients.submit(cx, &mut self.scheduler, connection, request),
            ToReplica::Read(request) => return self.clients.read(cx, &mut self.scheduler, connection, request, now),
            ToReplica::Await(id) => return self.clients.await_outcome(cx, connection, id),
            ToReplica::QueryRequest(query) => return self.clients.query(cx, connection, query),
            ToReplica::EpochChanges(known) => {
                let page = ToClient::EpochChanges(self.epochs.chain().page_after(known));
                clients::answer(&mut self.outbox, connection, page);
                // A client that was behind could not check it until now.
                let Some(retirement) = self.epochs.retirement() else { return };
                ToClient::Retired(retirement.clone())
            }
            ToReplica::Retire(retirement) => {
                self.outbox.wasted(connection, SIGNATURE_WORK * (1 + retirement.approvals.len().min(MAX_ADMINS)));
                self.retire(retirement);
                ToClient::Report(self.report())
            }
            ToReplica::Attest(proposal) => {
                self.outbox.wasted(connection, SIGNATURE_WORK);
                let asker_is_admin = self.clients.key_of(connection).is_some_and(|key| self.access().is_admin(key));
                let willing = asker_is_admin && self.is_ready_for(&proposal);
                ToClient::Attested(willing.then(|| proposal.approve(self.epochs.key()).1))
            }
            ToReplica::HandOver => {
                // One admin of several could otherwise keep the cluster changing views.
                let may_ask = |key: &PublicKey| *key == self.epochs.key().public() || self.access().acts_alone(key);
                if !self.clients.key_of(connection).is_some_and(may_ask) {
                    return;
                }
                self.core.hand_over();
                ToClient::Report(self.report())
            }
            ToReplica::Status => ToClient::Status(self.status().in_wire_version_1()),
            ToReplica::Report => ToClient::Report(self.report()),
            ToReplica::Versions => ToClient::Versions(self.known_versions.clone()),
            ToReplica::Evidence => ToClient::Evidence(codec::encode(&Vec::from_iter(self.evidence.values()))),
        };
        clients::answer(&mut self.outbox, connection, answer);
    }

    fn on_peer(&mut self, from: ReplicaId, message: Verified<PeerMessage>, now: Now) {
        // The epoch may have ended since the message was verified.
        if !self.epochs.is_peer(from) || self.epochs.peer_set().members_for(&message).is_none() {
            return self.outbox.note(Event::Stale);
        }
        #[expect(clippy::result_large_err, reason = "it is the message itself, moved once")]
        let for_core = |message| match message {
            PeerMessage::Consensus(_, message) => Ok(message),
            other => Err(other),
        };
        let from_voter = self.epochs.members().is_voter(from);
        let message = match message.part(for_core) {
            Ok(message) if from_voter && self.core_may_run() => return self.core.receive(from, message, now),
            Ok(_) => return,
            Err(other) => other,
        };
        match message {
            PeerMessage::Shard(shard) => self.dispersal.on_shard(&mut context!(self), from, shard),
            PeerMessage::Forward(request) => self.on_forward(from, request),
            PeerMessage::Body(slot, batch) => self.on_body(slot, batch),

            // Its own CHECKPOINT, replayed by a peer, may be of a state that a rollback has lost.
            PeerMessage::Checkpoint(vote) if vote.signer == self.epochs.id() => self.outbox.note(Event::Stale),
            PeerMessage::Checkpoint(vote) => {
                let evidence = self.checkpoints.on_vote(&mut context!(self), vote);
                evidence.into_iter().for_each(|evidence| self.accuse(evidence));
            }
            PeerMessage::Stable(certificate) => self.core.stabilize(certificate),

            PeerMessage::Progress(claim) => {
                if self.sync.on_progress(&mut context!(self), from, claim) {
                    self.durability.announce(|peer| peer == from, &self.epochs, &mut self.outbox);
                }
            }
            // It might take a later version's state for a damaged one.
            PeerMessage::Offer(offer) if self.halt_if_outdated(&self.epochs.chain().as_of(offer.certificate.epoch)) => {
            }
            PeerMessage::Fetch(_)
            | PeerMessage::Blocks(_)
            | PeerMessage::HistoryProof(_)
            | PeerMessage::Offer(_)
            | PeerMessage::Chunk(_)
            | PeerMessage::NoSnapshot
            | PeerMessage::Holdings { .. }
            | PeerMessage::History { .. } => {
                self.sync.on_peer(&mut context!(self), from, message, self.checkpoints.offered())
            }

            PeerMessage::EpochEnd(vote) => {
                let proof = self.epochs.on_closing(vote, &self.apply_queue);
                self.extend_epoch_chain(proof.as_slice());
            }
            PeerMessage::EpochChanges(page) if self.epochs.may_verify_from(from) => {
                self.extend_epoch_chain(&page.epoch_changes)
            }
            PeerMessage::Retirement(retirement) if self.epochs.may_verify_from(from) => self.retire(retirement),

            PeerMessage::Stamp(stamp) => self.durability.on_stamp(from, stamp, None, false),
            PeerMessage::Announce { stamp, replaces } => self.durability.on_stamp(from, stamp, replaces, true),
            PeerMessage::StampEcho { stamp, memory } => self.on_echo(from, stamp, memory),

            PeerMessage::Clock(reading) if from_voter => self.clock.heard(from, reading),
            PeerMessage::Consensus(..)
            | PeerMessage::EpochChanges(_)
            | PeerMessage::Retirement(_)
            | PeerMessage::Clock(_) => {}
        }
    }

    fn on_done(&mut self, done: Done) {
        let cx = &mut context!(self);
        match done {
            Done::Executed(block, access) => self.on_executed(block, access),
            Done::Read { connection, request, epoch, outcome, extra_fuel } => {
                let answer = outcome.map(|outcome| (epoch, outcome));
                self.clients.read_done(cx, &mut self.scheduler, connection, (request, extra_fuel), answer);
            }
            Done::Answered { connection, asker, tag, part } => {
                let answer = part.map_err(|error| self.sync.repair().unless_backfilling(cx, error));
                self.clients.query_done(cx, (connection, asker), tag, answer);
            }
            Done::Served { peer, answer } => {
                if let Some(PeerMessage::Body(slot, batch)) = self.sync.on_served(cx, peer, answer) {
                    self.on_body(slot, batch);
                }
            }
            Done::Staged | Done::Backfilled(_) | Done::Scrubbed { .. } => self.sync.on_done(cx, done),
            Done::Installed(installed) => self.on_installed(installed),
            Done::Pruned => self.retention.pruned(),
            Done::CheckpointBegun => self.checkpoints.begun(),
            Done::Blocked => {}
        }
    }

    fn on_forward(&mut self, from: ReplicaId, request: Request) {
        // If the backup is past the block that ran it, it is proposed again, or the backup's timer would depose the leader.
        let its_height = self.peer_heights().find(|(peer, _)| *peer == from).map_or(Height::ZERO, |(_, height)| height);
        let sender_will_run_it = self.clients.answered_at(request.id()).is_some_and(|height| height > its_height);
        self.scheduler.on_forward(&context!(self), from, request, sender_will_run_it);
    }

    fn on_body(&mut self, slot: Height, batch: Batch) {
        if self.core.offer_body(slot, batch) {
            self.outbox.note(Event::BodyRecovered { slot });
            self.deliver();
            self.sync.fetch_bodies(&mut context!(self));
        }
    }

    /// Hands the worker every slot that is decided or fetched.
    fn deliver(&mut self) {
        while !self.is_stalled_locally()
            && let Some(decided) = self.core.next_decided().or_else(|| self.sync.next_fetched(&mut context!(self)))
        {
            let from_client = self.scheduler.decided(&decided.batch, self.apply_queue.access());
            self.dispersal.has_batch(decided.slot, &decided.batch);
            self.fetch_limiter.chain_grew(decided.batch.size());
            let asks_for_checkpoint = self.apply_queue.push(Pending::new(decided, from_client), &mut self.outbox);
            self.checkpoints.delivered(&mut context!(self), asks_for_checkpoint);
        }
    }

    fn is_stalled_locally(&self) -> bool {
        self.apply_queue.is_full()
            || self.sync.awaits_snapshot()
            || self.sync.repair().blocks_execution()
            || self.apply_queue.may_end_epoch(self.epochs.members().epoch())
    }

    fn on_executed(&mut self, block: Arc<Block>, access: Arc<AccessControl>) {
        let (ran, before) = self.apply_queue.executed(block.header.body, access);
        self.scheduler.executed(&mut context!(self), &block, &ran, &before);
        self.clients.executed(block);
        self.follow_epochs();
    }

    /// Moves the core's effects into the gate, and whatever the gate lets through onwards.
    fn drain_core(&mut self, now: Now) {
        loop {
            match self.core.poll() {
                Some(Effect::Persist(record)) => {
                    match &record {
                        Record::Stable(_) => self.checkpoints.compare_with_stable(&mut context!(self)),
                        Record::Body { slot, batch } => self.dispersal.has_batch(*slot, batch),
                        _ => {}
                    }
                    // The store may hold the votes of another epoch, which this record would free.
                    if self.epochs.is_voter() {
                        context!(self).report(|| CoreStep::Persist(record.clone()));
                        self.durability.persist(record);
                    }
                }
                Some(Effect::Send(to, message)) => {
                    context!(self).report(|| CoreStep::Send(message.clone()));
                    self.durability.hold(to, message);
                }
                Some(Effect::Accuse(evidence)) => self.accuse(evidence),
                Some(Effect::Note(event)) => {
                    self.health.observe(event, self.ticks);
                    self.outbox.note(event);
                }
                None if !self.may_vote() => break,
                None => match self.durability.release() {
                    Some((to, message)) => self.dispatch(to, message, now),
                    None => break,
                },
            }
        }
        if self.core.leadership() != self.leadership {
            self.follow_leader();
        }
    }

    fn dispatch(&mut self, to: To, message: quorate_consensus::Message, now: Now) {
        let (me, members) = (self.epochs.id(), self.epochs.members());
        if to == To::Everyone || to == To::One(me) {
            self.core.receive(me, Verified::own(message.clone()), now);
        }
        let peers = match to {
            To::One(peer) if peer == me => return,
            To::One(peer) => vec![peer],
            To::Everyone | To::Others => members.others(me).collect(),
        };
        self.durability.send_stamps(&peers, members.epoch(), &mut self.outbox);
        self.outbox.push(Action::Send(peers, PeerMessage::Consensus(members.epoch(), message)));
    }

    fn may_vote(&self) -> bool {
        self.durability.may_vote(&self.epochs)
    }

    fn core_may_run(&self) -> bool {
        self.may_vote() && !self.durability.gate().is_congested()
    }

    /// Returns the time as the core is to see it.
    fn read_clock(&mut self, now: Now) -> Now {
        let access = self.apply_queue.access();
        let chain = ChainTime { time: access.time_of(self.apply_queue.head()), offset: access.clock_offset() };
        self.wall = now.wall;
        self.clock.advance(now, chain, access.members());
        self.clock.now()
    }

    fn accuse(&mut self, evidence: Evidence) {
        let charge = evidence.charge();
        if !self.evidence.contains_key(&charge) {
            self.outbox.note(Event::Accused { culprit: charge.0 });
            self.durability.persist(Record::Evidence(evidence.clone()));
            self.evidence.insert(charge, evidence);
        }
    }
}
