//! One whole node, with no socket, file or clock. The daemon and the simulator both drive it.
//!
//! Whatever the core sends passes through the durability gate. Each slot goes to the worker once and
//! in order, whether the core decided it or a peer supplied it with its certificate.

mod admission;
mod archive;
mod backfill;
mod catch_up;
mod checkpoints;
mod clients;
mod clock;
mod delivery;
mod disk;
mod epochs;
pub mod execution;
mod gate;
mod health;
mod interface;
mod job;
mod outlook;
mod peer;
mod pool;
mod queries;
mod ration;
mod reads;
mod rejoin;
mod repair;
mod replies;
mod retirement;
mod rollback;
mod rota;
mod scrub;
mod shares;
mod shelf;
mod sources;
mod space;
mod stamps;
mod time;
mod transfer;
mod transfer_pace;
mod waste;
mod watch;
mod witness;
mod worker;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

pub use archive::{Failure as BlockFailure, StoredBlocks};
pub use clients::FRAME_WORK;
pub use clock::{ChainTime, ClockReading, ClusterClock};
pub use disk::{Disk, recover};
pub use health::Footprint;
pub use interface::{Action, ConnectionId, Divergence, Input, Node};
pub use job::{Condition, Done, Job};
pub use outlook::Outlook;
pub use peer::{Fetch, PeerMessage, Progress};
use pool::Pool;
use quorate_consensus::stamp::Doubt;
use quorate_consensus::{Consensus, Demand, Effect, Reads, Record, To, Tuning};
use quorate_types::crypto::{Domain, PublicKey, SecretKey, Signer, Verified};
use quorate_types::limits::{MAX_CHUNK_BYTES, MAX_POOL_REQUESTS};
use quorate_types::membership::Membership;
use quorate_types::message::{Batch, Dropped, Evidence, Header, Leadership, ToClient};
use quorate_types::proof::Lineage;
use quorate_types::{
    Duty, Event, Height, HeightSet, Millis, Nonce, Now, ReplicaId, TICKS_PER_TIMEOUT, Ticks, Versions,
};
pub use replies::Block;
pub use worker::Worker;

use crate::execution::Roster;

/// What each node may choose for itself.
#[derive(Clone, Copy, Debug)]
pub struct Settings {
    pub tuning: Tuning,
    /// How many blocks to keep below the stable checkpoint. `None` keeps all.
    pub retain_blocks: Option<Height>,
    pub chunk_bytes: usize,
    pub pool_requests: usize,
    /// For a faulty replica of a test, which must go on voting though it has a twin or forgets.
    pub ignores_echoes: bool,
    /// Off only for a benchmark's baseline, and for tests of what else finds damage.
    pub scrubs: bool,
}

impl Default for Settings {
    fn default() -> Self {
        let tuning = Tuning { pipeline: 2, reads: Reads::default() };
        Self {
            tuning,
            retain_blocks: None,
            chunk_bytes: MAX_CHUNK_BYTES,
            pool_requests: MAX_POOL_REQUESTS,
            ignores_echoes: false,
            scrubs: true,
        }
    }
}

/// Who a replica is, and in which cluster.
#[derive(Clone)]
pub struct Seat {
    /// As its cluster file has it.
    pub lineage: Lineage,
    pub id: ReplicaId,
    pub key: SecretKey,
    pub settings: Settings,
}

/// What the worker and the two stores held at start-up.
pub struct Stored {
    pub records: Vec<Record>,
    /// Drawn for this start.
    pub nonce: Nonce,
    pub head: Header,
    pub missing: HeightSet,
    pub roster: Arc<Roster>,
    /// The newest that the worker can run.
    pub known_versions: Versions,
}

pub struct Replica {
    /// Of the epoch that it is in, as are the next three.
    members: Arc<Membership>,
    signer: Signer,
    duty: Duty,
    core: Box<dyn Consensus>,
    epochs: epochs::Epochs,
    outlook: Arc<Outlook>,
    key: SecretKey,
    health: health::Health,
    settings: Settings,
    known_versions: Versions,
    gate: gate::Gate,
    guard: rollback::RollbackGuard,
    witness: witness::Witness,
    clock: clock::ClusterClock,
    /// The cluster time as last told to clients, and the steady time then.
    time_told: (Millis, Millis),
    actions: Vec<Action>,
    ticks: Ticks,
    halted: bool,
    dropped: Dropped,
    /// One proof for each member and kind of statement.
    evidence: BTreeMap<(ReplicaId, Domain), Evidence>,

    /// As of `head`.
    roster: Arc<Roster>,
    clients: BTreeMap<ConnectionId, PublicKey>,
    queries: queries::Queries,
    pool: Pool,
    replies: replies::ReplyRouter,
    reads: reads::Reads,
    /// As last told to clients.
    leadership: Leadership,
    watch: watch::Watch,
    waste: waste::Waste,
    space: space::Space,
    rations: ration::Rations,
    /// The members whose own requests it has taken in this view timeout.
    own_requests: BTreeSet<ReplicaId>,

    /// The last slot handed to the worker.
    delivered: Height,
    backlog: delivery::Backlog,
    /// The last block that the worker finished.
    head: Header,
    repair: repair::Repair,
    tidying: bool,
    /// The blocks below this were past their retention when the worker last tidied.
    overdue_blocks: Height,

    checkpoints: checkpoints::Checkpoints,
    sources: sources::Sources,
    catch_up: catch_up::CatchUp,
    transfer: Option<transfer::Transfer>,
    snapshot_turns: transfer::Turns,
}

impl Replica {
    pub fn new(Seat { lineage, id, key, settings }: Seat, stored: Stored) -> Self {
        let Stored { records, nonce, head, missing, roster, known_versions } = stored;
        let guard = rollback::RollbackGuard::restore(&records, nonce, &key, lineage.first().cluster());
        let witness = witness::Witness::restore(&records);
        let evidence = records.iter().filter_map(|record| match record {
            Record::Evidence(evidence) => Some((evidence.charge(), evidence.clone())),
            _ => None,
        });
        let (evidence, epochs) = (evidence.collect(), epochs::Epochs::restore(lineage, records));
        let members = epochs.reached(roster.members());
        let core = quorate_consensus::follower(&members, head.height);
        let mut replica = Self {
            leadership: core.leadership(),
            outlook: Arc::new(Outlook::new(id, members.clone(), epochs.lineage.clone(), None)),
            signer: Signer::new(&members, id, key.clone()),
            members: members.clone(),
            key,
            duty: Duty::Behind,
            epochs,
            own_requests: BTreeSet::new(),
            guard,
            witness,
            clock: clock::ClusterClock::default(),
            time_told: (0, 0),
            health: health::Health::default(),
            settings,
            known_versions,
            core,
            gate: gate::Gate::default(),
            actions: Vec::new(),
            ticks: 0,
            halted: false,
            dropped: Dropped::default(),
            evidence,
            roster,
            clients: BTreeMap::new(),
            queries: queries::Queries::new(),
            pool: Pool::new(&settings),
            replies: replies::ReplyRouter::new(),
            reads: reads::Reads::new(),
            watch: watch::Watch::default(),
            waste: waste::Waste::new(head.height),
            space: space::Space::default(),
            rations: ration::Rations::default(),
            delivered: head.height,
            backlog: delivery::Backlog::default(),
            head,
            repair: repair::Repair::new(missing),
            tidying: false,
            overdue_blocks: 0,
            checkpoints: checkpoints::Checkpoints::default(),
            sources: sources::Sources::default(),
            catch_up: catch_up::CatchUp::default(),
            transfer: None,
            snapshot_turns: transfer::Turns::default(),
        };
        if replica.guard.doubt() == Some(Doubt::Copied) {
            replica.note(Event::StoreCopied);
        }
        replica.enter(members.clone(), replica.duty_in(&members));
        replica.follow_epochs();
        replica
    }

    pub fn roster(&self) -> &Arc<Roster> {
        &self.roster
    }

    pub fn outlook(&self) -> &Arc<Outlook> {
        &self.outlook
    }

    pub fn missing_blocks(&self) -> &HeightSet {
        self.repair.missing()
    }

    pub fn known_versions(&self) -> &Versions {
        &self.known_versions
    }

    /// For the epoch that it is in.
    pub fn signer(&self) -> &Signer {
        &self.signer
    }

    fn id(&self) -> ReplicaId {
        self.signer.id()
    }

    fn on_peer(&mut self, from: ReplicaId, message: Verified<PeerMessage>, now: Now) {
        // The epoch may have ended since the message was verified.
        if !self.outlook.peers.contains_key(&from) || self.outlook.members_for(&message).is_none() {
            return self.note(Event::Stale);
        }
        #[expect(clippy::result_large_err, reason = "it is the message itself, moved once")]
        let for_core = |message| match message {
            PeerMessage::Consensus(_, message) => Ok(message),
            other => Err(other),
        };
        match message.part(for_core) {
            Ok(message) if self.members.is_voter(from) && self.may_vote() && !self.gate.is_congested() => {
                self.core.receive(from, message, now)
            }
            Ok(_) | Err(PeerMessage::Consensus(..)) => {}
            Err(PeerMessage::Forward(request)) => self.on_forward(from, request),
            // A replayed vote of its own may be of a state that a rollback has taken from it.
            Err(PeerMessage::Checkpoint(vote)) if vote.signer == self.id() => self.note(Event::Stale),
            Err(PeerMessage::Checkpoint(vote)) => self.on_checkpoint(vote),
            Err(PeerMessage::Stable(certificate)) => self.core.stabilize(certificate),
            Err(PeerMessage::Progress(claim)) => self.on_progress(from, claim),
            Err(PeerMessage::Fetch(fetch)) => self.on_fetch(from, fetch),
            Err(PeerMessage::Body(slot, batch)) => self.on_body(slot, batch),
            Err(PeerMessage::Blocks(blocks)) => self.on_blocks(from, blocks),
            Err(PeerMessage::Offer(offer)) => self.on_offer(from, offer),
            Err(PeerMessage::Chunk(chunk)) => self.on_chunk(from, chunk),
            Err(PeerMessage::NoSnapshot) => self.on_no_snapshot(from),
            Err(PeerMessage::Closing(vote)) => self.on_closing(vote),
            Err(PeerMessage::Steps(page)) => self.on_steps(from, page),
            Err(PeerMessage::Ancestry(ancestry)) => self.on_ancestry(from, *ancestry),
            Err(PeerMessage::Stamp(stamp)) => self.witness.heard(from, stamp, None, false),
            Err(PeerMessage::Announce { stamp, replaces }) => self.witness.heard(from, stamp, replaces, true),
            Err(PeerMessage::Echo { stamp, memory }) => self.on_echo(from, stamp, memory),
            Err(PeerMessage::Holdings { height, missing }) => self.on_holdings(from, height, missing),
            Err(PeerMessage::History { last, skip, part }) => self.on_history(from, (last, skip), part),
            Err(PeerMessage::Clock(reading)) if self.members.is_voter(from) => self.clock.heard(from, reading),
            Err(PeerMessage::Clock(_)) => {}
            Err(PeerMessage::Retirement(retirement)) => self.on_peers_retirement(from, retirement),
        }
    }

    /// A peer that has just come into touch need not wait a view timeout for what is sent that seldom.
    fn on_progress(&mut self, from: ReplicaId, claim: Progress) {
        if self.sources.heard(from, claim) {
            self.send(from, self.holdings());
            self.announce_stamp(|peer| peer == from);
        }
    }

    fn on_done(&mut self, done: Done) {
        match done {
            Done::Executed(block, roster) => self.on_executed(block, roster),
            Done::Answered { connection, asker, tag, part } => self.on_answered((connection, asker), tag, part),
            Done::Read { connection, request, epoch, outcome } => {
                self.on_read_done(connection, request, epoch, outcome)
            }
            Done::Checkpointed(checkpoint) => self.on_own_checkpoint(checkpoint),
            Done::Served { peer, answer } => self.on_served(peer, answer),
            Done::Staged => self.on_staged(),
            Done::Installed(installed) => self.on_installed(installed),
            Done::Tidied => self.tidying = false,
            Done::Blocked => {}
            Done::Backfilled(stored) => self.on_backfilled(stored),
            Done::Scrubbed { finished } => self.on_scrubbed(finished),
        }
    }

    fn tick(&mut self, now: Now) {
        self.ticks += 1;
        self.deliver();
        self.rations.tick();
        self.tick_clients();
        self.tick_queries();
        if !self.gate.is_congested() && self.may_vote() {
            let oldest = self.watch.id().or(self.pool.first_forwarded());
            let (stalled_locally, executed) = (self.is_stalled_locally(), self.head.height);
            self.core.tick(Demand { oldest, stalled_locally, executing: self.backlog.len() > 0, executed }, now);
        }
        self.tick_checkpoints();
        self.tick_catch_up();
        self.tick_epochs();
        self.tick_rejoin();
        self.tick_health();
        self.tick_stamps();
        self.tick_time(now);
        self.tick_space();
        self.tick_repair();
        self.tick_retirement();
        let (executed, stable, epoch) = (self.head.height, self.stable_height(), self.epochs.lineage.newest().epoch());
        let (first_block, votes) = (self.repair.missing().end(), self.may_vote());
        self.send_to_peers(PeerMessage::Progress(Progress { first_block, executed, stable, epoch, votes }));
        if self.ticks.is_multiple_of(TICKS_PER_TIMEOUT) && !std::mem::replace(&mut self.tidying, true) {
            self.tidy();
        }
    }

    /// A faulty leader of a test can change each batch that it is about to propose.
    pub fn finish_turn_proposing(&mut self, now: Now, mut change: impl FnMut(Batch) -> Batch) -> Vec<Action> {
        if !self.halted {
            let now = self.read_clock(now);
            self.deliver();
            self.run_reads();
            self.run_queries();
            while self.may_vote()
                && self.core.can_propose(now)
                && let Some(batch) = self.pool.next_batch(self.id(), now.wall)
            {
                self.core.propose(change(batch));
            }
            self.drain_core(now);
            self.announce_new_leader();
            self.fetch_blocks();
            let may_see = |connection, client: &_| {
                self.clients.get(&connection).is_some_and(|key| self.roster.may_see(key, client))
            };
            self.replies.flush(&mut self.actions, may_see);
            self.send_echoes();
            self.start_write();
        }
        std::mem::take(&mut self.actions)
    }

    /// Moves the core's effects into the gate, and whatever the gate lets through onwards.
    fn drain_core(&mut self, now: Now) {
        loop {
            match self.core.poll() {
                Some(Effect::Persist(record)) => {
                    if matches!(record, Record::Stable(_)) {
                        self.compare_with_stable();
                    }
                    // The store may hold the votes of another epoch, which this record would free.
                    if self.is_voter() {
                        self.gate.persist(record);
                    }
                }
                Some(Effect::Send(to, message)) => self.gate.send(to, message),
                Some(Effect::Accuse(evidence)) => self.accuse(evidence),
                Some(Effect::Note(event)) => self.note(event),
                None if !self.may_vote() => return,
                None => match self.gate.release() {
                    Some((to, message)) => self.dispatch(to, message, now),
                    None => return,
                },
            }
        }
    }

    fn dispatch(&mut self, to: To, message: quorate_consensus::Message, now: Now) {
        let me = self.id();
        if to == To::Everyone || to == To::One(me) {
            self.core.receive(me, Verified::own(message.clone()), now);
        }
        let peers = match to {
            To::One(peer) if peer == me => return,
            To::One(peer) => vec![peer],
            To::Everyone | To::Others => self.members.others(me).collect(),
        };
        self.stamp_votes_to(&peers);
        self.actions.push(Action::Send(peers, PeerMessage::Consensus(self.members.epoch(), message)));
    }

    fn is_voter(&self) -> bool {
        self.duty == Duty::Voter
    }

    fn leads(&self) -> bool {
        self.is_voter() && self.leadership.leader == self.id()
    }

    fn accuse(&mut self, evidence: Evidence) {
        let charge = evidence.charge();
        if !self.evidence.contains_key(&charge) {
            self.note(Event::Accused { culprit: charge.0 });
            self.gate.persist(Record::Evidence(evidence.clone()));
            self.evidence.insert(charge, evidence);
        }
    }

    fn halt(&mut self, why: Divergence) {
        if !std::mem::replace(&mut self.halted, true) {
            self.actions.push(Action::Halt(why));
        }
    }

    fn send(&mut self, to: ReplicaId, message: PeerMessage) {
        self.actions.push(Action::Send(vec![to], message));
    }

    fn send_to_peers(&mut self, message: PeerMessage) {
        self.actions.push(Action::Send(self.outlook.peers.keys().copied().collect(), message));
    }

    fn reply(&mut self, connection: ConnectionId, message: ToClient) {
        self.actions.push(Action::Reply(connection, message));
    }

    fn note(&mut self, event: Event) {
        self.dropped.stale += u64::from(event == Event::Stale);
        match event {
            Event::ProposalMistimed { .. } => self.health.mistimed = Some(self.ticks),
            Event::ViewEntered { .. } => self.health.mistimed = None,
            _ => {}
        }
        self.actions.push(Action::Note(event));
    }
}

impl Node for Replica {
    fn handle(&mut self, input: Input, now: Now) {
        if self.halted {
            return;
        }
        let now = self.read_clock(now);
        match input {
            Input::Tick => self.tick(now),
            Input::Peer(from, message) => self.on_peer(from, message, now),
            Input::Client(connection, message) => self.on_client(connection, message.into_inner(), now),
            Input::Connected(connection, key) => self.on_connected(connection, key),
            Input::Disconnected(connection) => {
                self.clients.remove(&connection);
                self.replies.disconnect(connection);
            }
            Input::Synced => self.on_synced(),
            Input::Condition(condition) => self.on_condition(condition),
            Input::DiskLow(low) => self.space.low = Some(low),
            Input::Done(done) => self.on_done(done),
            Input::Malformed => self.dropped.malformed += 1,
            Input::Forged => self.dropped.forged += 1,
            Input::Stale => self.note(Event::Stale),
            Input::Shutdown => {
                self.core.hand_over();
                self.witness.flush();
            }
        }
        self.drain_core(now);
        self.announce_new_leader();
    }

    fn finish_turn(&mut self, now: Now) -> Vec<Action> {
        self.finish_turn_proposing(now, |batch| batch)
    }

    fn replica(&self) -> &Replica {
        self
    }
}
