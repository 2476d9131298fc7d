//! Takes what clients send, and tells the driver of whatever was sent in vain.

use quorate_types::crypto::PublicKey;
use quorate_types::limits::MAX_ADMINS;
use quorate_types::message::{Refusal, Request, RequestId, ToClient, ToReplica};
use quorate_types::{Event, Now, TICKS_PER_TIMEOUT, Ticks, codec};

use crate::admission::Admission;
use crate::replies::Awaited;
use crate::{Action, ConnectionId, Replica};

/// A client that still wants an answer asks again far sooner than this.
const ABANDONED_AFTER: Ticks = 30 * TICKS_PER_TIMEOUT;

/// Work is counted in the time that it takes to receive one byte, which is about 4 ns.
pub const FRAME_WORK: usize = 500;
const SIGNATURE_WORK: usize = 10_000;

impl Replica {
    pub(super) fn on_connected(&mut self, connection: ConnectionId, key: PublicKey) {
        self.clients.insert(connection, key);
        self.replies.connect(connection, key);
        self.epochs.retirement.clone().into_iter().for_each(|it| self.reply(connection, ToClient::Retired(it)));
        self.reply(connection, ToClient::Time(self.clock.request_time()));
        if self.is_voter() {
            self.reply(connection, ToClient::Leader(self.leadership));
        }
    }

    pub(super) fn on_client(&mut self, connection: ConnectionId, message: ToReplica, now: Now) {
        match message {
            ToReplica::Submit(request) | ToReplica::Read(request) if !self.roster.knows(request.client()) => {
                self.waste(connection, SIGNATURE_WORK + request.size());
                // One that does not vote may be far behind, and its word alone would end a Paxos client's call.
                if self.is_voter() {
                    self.reply(connection, ToClient::Refused(request.id(), Refusal::UnknownKey));
                }
            }
            // Whoever had kept a copy of another key's request could use up that key's share, or read with its rights.
            ToReplica::Submit(request) | ToReplica::Read(request)
                if self.clients.get(&connection) != Some(request.client()) =>
            {
                self.waste(connection, SIGNATURE_WORK + request.size());
                self.on_client(connection, ToReplica::Await(request.id()), now);
            }
            ToReplica::Read(request) => self.on_read(connection, request, now),
            ToReplica::Ask(ask) => self.on_ask(connection, ask),
            ToReplica::Submit(request) => self.on_submit(connection, request),
            ToReplica::Await(id) => match self.replies.await_outcome(connection, id, self.ticks) {
                Awaited::Newly => {}
                Awaited::Already => self.waste(connection, FRAME_WORK),
                Awaited::Answered(bytes) => self.waste(connection, FRAME_WORK + bytes),
                Awaited::NoRoom => self.turn_away(connection, id, 0),
            },
            ToReplica::Steps(known) => {
                self.tell(connection, ToClient::Steps(self.epochs.lineage.page_after(known)));
                // A client that was behind could not check it until now.
                self.epochs.retirement.clone().into_iter().for_each(|it| self.tell(connection, ToClient::Retired(it)));
            }
            ToReplica::Status => self.tell(connection, ToClient::Status(self.status().in_wire_version_1())),
            ToReplica::Report => self.tell(connection, ToClient::Report(self.report())),
            ToReplica::Retire(retirement) => {
                self.waste(connection, SIGNATURE_WORK * (1 + retirement.approvals.len().min(MAX_ADMINS)));
                self.on_retirement(retirement);
                self.tell(connection, ToClient::Report(self.report()));
            }
            ToReplica::Attest(proposal) => {
                let asker_is_admin = self.clients.get(&connection).is_some_and(|key| self.roster.is_admin(key));
                let signature = (asker_is_admin && self.is_ready_for(&proposal)).then(|| proposal.approve(&self.key).1);
                self.waste(connection, SIGNATURE_WORK);
                self.tell(connection, ToClient::Attested(signature));
            }
            ToReplica::Versions => self.tell(connection, ToClient::Versions(self.known_versions.clone())),
            ToReplica::Evidence => {
                let evidence = codec::encode(&self.evidence.values().collect::<Vec<_>>());
                self.tell(connection, ToClient::Evidence(evidence));
            }
        }
    }

    pub(super) fn on_submit(&mut self, connection: ConnectionId, request: Request) {
        let (id, size) = (request.id(), request.size());
        match self.replies.await_outcome(connection, id, self.ticks) {
            Awaited::NoRoom => self.turn_away(connection, id, size),
            Awaited::Answered(bytes) => self.waste(connection, SIGNATURE_WORK + size + bytes),
            _ if !self.is_voter() || self.backlog.holds(id) => self.waste(connection, SIGNATURE_WORK + size),
            _ => match self.admission(&request) {
                Admission::Admitted => match (self.pool.get(id).is_some(), self.pool.add(request, self.ticks)) {
                    (_, false) => self.turn_away(connection, id, size),
                    (true, true) => self.waste(connection, SIGNATURE_WORK + size),
                    (false, true) => {}
                },
                Admission::Refused(refusal) => {
                    self.note(if refusal == Refusal::AllowanceSpent { Event::AllowanceSpent } else { Event::DiskFull });
                    self.waste(connection, SIGNATURE_WORK + size);
                    self.reply(connection, ToClient::Refused(id, refusal));
                }
                Admission::Busy => self.turn_away(connection, id, size),
                Admission::LeftToLeader => self.waste(connection, SIGNATURE_WORK + size),
            },
        }
    }

    pub(super) fn waste(&mut self, connection: ConnectionId, work: usize) {
        self.actions.push(Action::Wasted(connection, work));
    }

    fn tell(&mut self, connection: ConnectionId, answer: ToClient) {
        self.waste(connection, 4 * FRAME_WORK + codec::encoded_len(&answer));
        self.reply(connection, answer);
    }

    pub(super) fn turn_away(&mut self, connection: ConnectionId, id: RequestId, size: usize) {
        self.note(Event::Busy);
        self.waste(connection, SIGNATURE_WORK + size);
        self.reply(connection, ToClient::Busy(id));
    }

    pub(super) fn tick_clients(&mut self) {
        self.pool.tick();
        self.tick_watch();
        self.tick_reads();
        if self.ticks.is_multiple_of(TICKS_PER_TIMEOUT) {
            let asked_before = self.ticks.saturating_sub(ABANDONED_AFTER);
            self.pool.drop_abandoned(asked_before, self.watch.id());
            self.replies.drop_abandoned(asked_before);
            self.waste.forget_settled(self.leaders_time());
        }
    }

    pub(super) fn announce_new_leader(&mut self) {
        if self.core.leadership() != self.leadership {
            self.announce_leader();
        }
    }

    pub(super) fn announce_leader(&mut self) {
        (self.leadership, self.watch.request) = (self.core.leadership(), None);
        self.pool.leader_changed();
        self.waste.leader_changed();
        self.withdraw_undue();
        self.order_waiting_reads();
        if self.is_voter() {
            let notices = self.replies.connections().map(|to| Action::Reply(to, ToClient::Leader(self.leadership)));
            self.actions.extend(notices);
        }
    }
}
