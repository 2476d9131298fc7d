//! The main loop: gathers inputs, gives the node a turn, and carries out its actions.

use std::collections::HashMap;
use std::sync::mpsc::{Receiver, Sender};
use std::time::{Duration, Instant};

use super::DaemonError;
use crate::consensus::Record;
use crate::execution::StoreError;
use crate::net::{Frame, Outbox, PeerPort, Permit};
use crate::replica::{Action, ConnectionId, Input, Job, Node};
use crate::system::unix_time;
use crate::types::{Event, Grievance, TICKS_PER_TIMEOUT};

const MAX_WAKES_PER_TURN: usize = 64;
const HAND_OVER_TIMEOUT: Duration = Duration::from_secs(1);

pub enum Wake {
    /// The permits hold their senders back until the inputs have been handled.
    Inputs(Vec<Input>, Vec<Permit>),
    Connected(ConnectionId, Outbox),
    Disconnected(ConnectionId),
    Failed(StoreError),
    Stop,
}

pub struct Turns<'a> {
    node: Box<dyn Node>,
    peers: &'a PeerPort,
    clients: HashMap<ConnectionId, Outbox>,
    writes: Sender<Vec<Record>>,
    jobs: Sender<Job>,
    stop_by: Option<Instant>,
    handing_over: bool,
    /// A primary with a wrong clock would fill the log, so only the first in each view is a warning.
    warned_of_clock: bool,
}

impl<'a> Turns<'a> {
    pub fn new(node: Box<dyn Node>, peers: &'a PeerPort, writes: Sender<Vec<Record>>, jobs: Sender<Job>) -> Self {
        let clients = HashMap::new();
        Self { node, peers, clients, writes, jobs, stop_by: None, handing_over: false, warned_of_clock: false }
    }

    pub fn run(mut self, wakes: &Receiver<Wake>, view_timeout: Duration) -> Result<(), DaemonError> {
        let mut next_tick = Instant::now();
        while self.stop_by.is_none_or(|deadline| self.handing_over && Instant::now() < deadline) {
            let first = wakes.recv_timeout(next_tick.saturating_duration_since(Instant::now()));
            let now = unix_time();
            for wake in first.into_iter().chain(wakes.try_iter()).take(MAX_WAKES_PER_TURN) {
                self.on_wake(wake, now)?;
            }
            // Missed ticks are not made up: after a pause of this process, nobody else has been slow.
            if Instant::now() >= next_tick {
                next_tick = Instant::now() + view_timeout / TICKS_PER_TIMEOUT as u32;
                self.node.handle(Input::Tick, now);
            }
            for action in self.node.finish_turn(now) {
                self.carry_out(action)?;
            }
        }
        Ok(())
    }

    fn on_wake(&mut self, wake: Wake, now: u64) -> Result<(), StoreError> {
        match wake {
            Wake::Inputs(inputs, _permits) => inputs.into_iter().for_each(|input| self.node.handle(input, now)),
            Wake::Connected(connection, outbox) => {
                self.clients.insert(connection, outbox);
                self.node.handle(Input::Connected(connection), now);
            }
            Wake::Disconnected(connection) => {
                self.clients.remove(&connection);
                self.node.handle(Input::Disconnected(connection), now);
            }
            Wake::Failed(error) => return Err(error),
            Wake::Stop if self.stop_by.is_none() => {
                self.stop_by = Some(Instant::now() + HAND_OVER_TIMEOUT);
                self.handing_over = false;
                self.node.handle(Input::Shutdown, now);
            }
            Wake::Stop => {}
        }
        Ok(())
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
            Event::Complained { grievance: Grievance::HandOver, .. } => {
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
            Event::Complained { .. } | Event::SnapshotRejected { .. } | Event::Accused { .. } => {
                tracing::warn!("{event}")
            }
            Event::ViewChangeStarted { .. }
            | Event::SnapshotStarted { .. }
            | Event::SnapshotInstalled { .. }
            | Event::SourceTimedOut { .. } => tracing::info!("{event}"),
            Event::Stale | Event::Busy => tracing::trace!("{event}"),
            _ => tracing::debug!("{event}"),
        }
    }
}
