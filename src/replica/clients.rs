//! Takes requests from clients, and sees that the leader gets them.

use super::replies::Awaited;
use super::{Action, ConnectionId, PeerMessage, Replica};
use crate::message::{Refusal, ReplicaStatus, Request, RequestId, ToClient, ToReplica};
use crate::types::{Event, Now, ReplicaId, TICKS_PER_TIMEOUT, Ticks, codec};

const FORWARD_PERIOD: Ticks = 3;
/// A client that still wants an answer asks again far sooner than this.
const ABANDONED_AFTER: Ticks = 30 * TICKS_PER_TIMEOUT;

impl Replica {
    pub(super) fn on_client(&mut self, connection: ConnectionId, message: ToReplica, now: Now) {
        match message {
            ToReplica::Submit(request) | ToReplica::Read(request) if let Some(refusal) = self.refusal(&request) => {
                self.reply(connection, ToClient::Refused(request.id(), refusal));
            }
            // Another key's request would be read afresh, with that key's rights, for whoever had kept a copy.
            ToReplica::Read(request) if self.clients.get(&connection) == Some(request.client()) => {
                self.on_read(connection, request, now);
            }
            ToReplica::Ask(ask) => self.on_ask(connection, ask),
            ToReplica::Submit(request) | ToReplica::Read(request) => self.on_submit(connection, request),
            ToReplica::Await(id) => {
                if self.replies.await_outcome(connection, id, self.ticks) == Awaited::NoRoom {
                    self.turn_away(connection, id);
                }
            }
            ToReplica::Status => self.reply(connection, ToClient::Status(self.status())),
            ToReplica::Evidence => {
                let evidence = codec::encode(&self.evidence.values().collect::<Vec<_>>());
                self.reply(connection, ToClient::Evidence(evidence));
            }
        }
    }

    fn refusal(&self, request: &Request) -> Option<Refusal> {
        let stranger = (!self.roster.knows(request.client())).then_some(Refusal::UnknownKey);
        stranger.or((!self.votes()).then_some(Refusal::Learner))
    }

    pub(super) fn on_submit(&mut self, connection: ConnectionId, request: Request) {
        let id = request.id();
        let admitted = match self.replies.await_outcome(connection, id, self.ticks) {
            Awaited::Answered => true,
            Awaited::Waiting => self.backlog.holds(id) || self.pool.add(request, self.ticks),
            Awaited::NoRoom => false,
        };
        if !admitted {
            self.turn_away(connection, id);
        }
    }

    pub(super) fn turn_away(&mut self, connection: ConnectionId, id: RequestId) {
        self.note(Event::Busy);
        self.reply(connection, ToClient::Busy(id));
    }

    /// One for each peer in each tick, so that a faulty backup cannot crowd out the clients.
    pub(super) fn on_forward(&mut self, from: ReplicaId, request: Request) {
        if self.leads() && self.roster.knows(request.client()) && self.forwarders.insert(from) {
            self.pool.add_forwarded(from, request);
        }
    }

    pub(super) fn tick_clients(&mut self) {
        self.forwarders.clear();
        let oldest = self.pool.oldest().cloned();
        self.watched = match (self.watched, &oldest) {
            (Some((id, age)), Some(request)) if id == request.id() => Some((id, age + 1)),
            _ => oldest.as_ref().map(|request| (request.id(), 0)),
        };
        let due = self.watched.is_some_and(|(_, age)| age % FORWARD_PERIOD == 1);
        if let Some(request) = oldest.filter(|_| due && !self.leads()) {
            self.send(self.leadership.leader, PeerMessage::Forward(request));
        }
        if self.ticks.is_multiple_of(TICKS_PER_TIMEOUT) {
            let asked_before = self.ticks.saturating_sub(ABANDONED_AFTER);
            self.pool.drop_abandoned(asked_before);
            self.replies.drop_abandoned(asked_before);
        }
    }

    pub(super) fn announce_new_leader(&mut self) {
        let leadership = self.core.leadership();
        if leadership != std::mem::replace(&mut self.leadership, leadership) {
            self.pool.leader_changed();
            self.watched = None;
            self.order_waiting_reads();
            let notices = self.replies.connections().map(|to| Action::Reply(to, ToClient::Leader(leadership)));
            self.actions.extend(notices);
        }
    }

    pub fn status(&self) -> ReplicaStatus {
        let voters_heard = self.sources.claims().filter(|(peer, _)| self.members.is_voter(*peer)).count() as u16;
        ReplicaStatus {
            epoch: self.members.epoch(),
            leadership: self.core.leadership(),
            height: self.head.height,
            head: self.head.digest(),
            stable_checkpoint: self.stable_height(),
            first_block: self.first_block,
            voters_heard: voters_heard + u16::from(self.votes()),
            dropped: self.dropped,
        }
    }
}
