//! Takes requests from clients, and sees that the leader gets them.

use super::replies::Awaited;
use super::{Action, ConnectionId, PeerMessage, Replica};
use crate::message::{Refusal, Request, RequestId, ToClient, ToReplica};
use crate::types::{Event, Now, ReplicaId, TICKS_PER_TIMEOUT, Ticks, codec};

const FORWARD_PERIOD: Ticks = 3;
/// A client that still wants an answer asks again far sooner than this.
const ABANDONED_AFTER: Ticks = 30 * TICKS_PER_TIMEOUT;

impl Replica {
    pub(super) fn on_client(&mut self, connection: ConnectionId, message: ToReplica, now: Now) {
        match message {
            ToReplica::Submit(request) | ToReplica::Read(request) if !self.roster.knows(request.client()) => {
                // One that does not vote may be far behind, and its word alone would end a Paxos client's call.
                if self.votes() {
                    self.reply(connection, ToClient::Refused(request.id(), Refusal::UnknownKey));
                }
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
            ToReplica::Steps(known) => self.reply(connection, ToClient::Steps(self.epochs.lineage.page_after(known))),
            ToReplica::Status => {
                self.health.time = now.wall;
                self.reply(connection, ToClient::Status(self.status()));
            }
            ToReplica::Evidence => {
                let evidence = codec::encode(&self.evidence.values().collect::<Vec<_>>());
                self.reply(connection, ToClient::Evidence(evidence));
            }
        }
    }

    pub(super) fn on_submit(&mut self, connection: ConnectionId, request: Request) {
        let id = request.id();
        let admitted = match self.replies.await_outcome(connection, id, self.ticks) {
            Awaited::Answered => true,
            Awaited::Waiting => !self.votes() || self.backlog.holds(id) || self.pool.add(request, self.ticks),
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
        if self.leads() && self.roster.takes(&request) && self.forwarders.insert(from) {
            self.pool.add_forwarded(from, request);
        } else if self.roster.is_rejoin(&request) {
            self.on_rejoin(from, request);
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
        if self.core.leadership() != self.leadership {
            self.announce_leader();
        }
    }

    pub(super) fn announce_leader(&mut self) {
        (self.leadership, self.watched) = (self.core.leadership(), None);
        self.pool.leader_changed();
        self.order_waiting_reads();
        if self.votes() {
            let notices = self.replies.connections().map(|to| Action::Reply(to, ToClient::Leader(self.leadership)));
            self.actions.extend(notices);
        }
    }
}
