//! One turn of the node: gives it inputs, and carries out its actions. Nothing here waits.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::mpsc::Sender;

use super::DaemonError;
use crate::consensus::Record;
use crate::crypto::PublicKey;
use crate::execution::StoreError;
use crate::net::{ClientPort, Frame, Outbox, PeerPort};
use crate::replica::{Action, ConnectionId, Input, Job, Node};
use crate::system;
use crate::types::{Event, Grievance, Resignation};

pub enum Wake {
    Inputs(Vec<Input>),
    Connected(ConnectionId, PublicKey, Outbox),
    Disconnected(ConnectionId),
    Failed(StoreError),
    Stop,
}

pub struct Turns {
    node: Box<dyn Node>,
    peers: Arc<PeerPort>,
    client_port: Arc<ClientPort>,
    clients: HashMap<ConnectionId, Outbox>,
    writes: Sender<Vec<Record>>,
    jobs: Sender<Job>,
    handing_over: bool,
    /// A primary with a wrong clock would fill the log, so only the first in each view is a warning.
    warned_of_clock: bool,
}

impl Turns {
    pub fn new(
        node: Box<dyn Node>,
        peers: Arc<PeerPort>,
        client_port: Arc<ClientPort>,
        writes: Sender<Vec<Record>>,
        jobs: Sender<Job>,
    ) -> Self {
        Self {
            node,
            peers,
            client_port,
            clients: HashMap::new(),
            writes,
            jobs,
            handing_over: false,
            warned_of_clock: false,
        }
    }

    pub fn is_handing_over(&self) -> bool {
        self.handing_over
    }

    pub fn take(&mut self, wake: Wake) -> Result<(), DaemonError> {
        let now = system::now();
        match wake {
            Wake::Inputs(inputs) => inputs.into_iter().for_each(|input| self.node.handle(input, now)),
            Wake::Connected(connection, key, outbox) => {
                self.clients.insert(connection, outbox);
                self.node.handle(Input::Connected(connection, key), now);
            }
            Wake::Disconnected(connection) => {
                self.clients.remove(&connection);
                self.node.handle(Input::Disconnected(connection), now);
            }
            Wake::Failed(error) => return Err(error.into()),
            Wake::Stop => {
                self.handing_over = false;
                self.node.handle(Input::Shutdown, now);
            }
        }
        // Before any reply, so that a key can connect as soon as its admin has been told of the grant.
        self.client_port.admit(self.node.replica().roster());
        self.node.finish_turn(now).into_iter().try_for_each(|action| self.carry_out(action))
    }

    /// A send to a disk thread fails only after that thread has reported why.
    fn carry_out(&mut self, action: Action) -> Result<(), DaemonError> {
        match action {
            Action::Send(peers, message) => {
                let frame = Frame::of(&message);
                peers.into_iter().for_each(|peer| self.peers.send(peer, &frame, message.is_bulk()));
            }
            Action::Reply(connection, message) => {
                if let Some(outbox) = self.clients.get(&connection) {
                    outbox.push(&Frame::of(&message));
                }
            }
            Action::Persist(records) => drop(self.writes.send(records)),
            Action::Run(job) => drop(self.jobs.send(job)),
            Action::Note(event) => self.note(event),
            Action::Halt(why) => return Err(why.into()),
        }
        Ok(())
    }

    fn note(&mut self, event: Event) {
        match event {
            Event::Complained { grievance: Grievance::HandOver, .. }
            | Event::Resigned { why: Resignation::HandOver, .. } => {
                self.handing_over = true;
                tracing::info!("{event}");
            }
            Event::ViewEntered { .. } => {
                (self.handing_over, self.warned_of_clock) = (false, false);
                tracing::info!("{event}");
            }
            Event::ProposalMistimed { .. } if !self.warned_of_clock => {
                self.warned_of_clock = true;
                tracing::warn!("{event}");
            }
            Event::Complained { .. }
            | Event::Leaderless { .. }
            | Event::Resigned { .. }
            | Event::SnapshotRejected { .. }
            | Event::Accused { .. } => {
                tracing::warn!("{event}")
            }
            Event::ViewChangeStarted { .. }
            | Event::Campaigning { .. }
            | Event::Outbid { .. }
            | Event::SnapshotStarted { .. }
            | Event::SnapshotInstalled { .. }
            | Event::SourceTimedOut { .. } => tracing::info!("{event}"),
            Event::Stale | Event::Busy => tracing::trace!("{event}"),
            _ => tracing::debug!("{event}"),
        }
    }
}
