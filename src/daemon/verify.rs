//! Threads that turn frames into verified inputs.
//!
//! Each peer has its own, so one that sends rubbish delays only itself. Whatever has queued up is
//! checked as one batch.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, Sender};

use borsh::BorshDeserialize;
use tokio::sync::watch;

use super::{Desk, Wake, named};
use crate::crypto::{Membership, Verifiable, Verified, Verifier};
use crate::net::{ClientEvent, PeerEvent, Received};
use crate::replica::{ConnectionId, Input, Outlook};
use crate::system::random_bytes;
use crate::types::{ReplicaId, codec};

const MAX_BATCH_FRAMES: usize = 256;

/// Connection events take the same road as frames, so that they stay in order.
enum Arrival<From> {
    Frame(From, Received),
    Other(Wake),
}

/// It holds one from the replica's first turn on, and no frame arrives before that.
pub type Outlooks = watch::Receiver<Option<Arc<Outlook>>>;

/// How the frames of one port are checked, and given to the replica.
struct Lane<From, T> {
    members_for: for<'a> fn(&'a Outlook, &T) -> Option<&'a Arc<Membership>>,
    input: fn(From, Verified<T>) -> Input,
}

pub fn for_peer(id: ReplicaId, outlooks: Outlooks, desk: Desk) -> impl Fn(PeerEvent) + use<> {
    let arrivals =
        start(format!("verify-{id}"), outlooks, desk, Lane { members_for: Outlook::members_for, input: Input::Peer });
    move |event| {
        let _ = arrivals.send(match event {
            PeerEvent::Frame(frame) => Arrival::Frame(id, frame),
            PeerEvent::Oversized => Arrival::Other(Wake::Inputs(vec![Input::Malformed])),
        });
    }
}

pub fn for_clients(outlooks: Outlooks, desk: Desk) -> impl Fn(ConnectionId, ClientEvent) {
    let lane = Lane { members_for: |outlook, _| Some(&outlook.members), input: Input::Client };
    let arrivals = start("verify-clients".into(), outlooks, desk, lane);
    move |connection, event| {
        let _ = arrivals.send(match event {
            ClientEvent::Frame(frame) => Arrival::Frame(connection, frame),
            ClientEvent::Oversized => Arrival::Other(Wake::Inputs(vec![Input::Malformed])),
            ClientEvent::Connected(key, outbox) => Arrival::Other(Wake::Connected(connection, key, outbox)),
            ClientEvent::Disconnected => Arrival::Other(Wake::Disconnected(connection)),
        });
    }
}

fn start<From: Send + 'static, T: BorshDeserialize + Verifiable + 'static>(
    name: String,
    outlooks: Outlooks,
    desk: Desk,
    lane: Lane<From, T>,
) -> Sender<Arrival<From>> {
    let (arrivals, queue) = mpsc::channel();
    named(name).spawn(move || verify(&queue, &outlooks, &desk, &lane)).expect("a thread can be started");
    arrivals
}

fn verify<From, T: BorshDeserialize + Verifiable>(
    queue: &Receiver<Arrival<From>>,
    outlooks: &Outlooks,
    desk: &Desk,
    lane: &Lane<From, T>,
) {
    let mut verifier = Verifier::new(random_bytes());
    while let Ok(first) = queue.recv() {
        let (mut messages, mut inputs, mut permits) = (VecDeque::new(), Vec::new(), Vec::new());
        let mut other = None;
        for arrival in std::iter::once(first).chain(queue.try_iter()).take(MAX_BATCH_FRAMES) {
            let (from, frame) = match arrival {
                Arrival::Frame(from, frame) => (from, frame),
                Arrival::Other(event) => {
                    other = Some(event);
                    break;
                }
            };
            permits.push(frame.permit);
            match codec::decode(&frame.bytes) {
                Ok(message) => messages.push_back((from, message)),
                Err(_) => inputs.push(Input::Malformed),
            }
        }
        let outlook = outlooks.borrow().clone().expect("the ports open after the first turn");
        lane.judge(&outlook, &mut verifier, messages, &mut inputs);
        for event in std::iter::once(Wake::Inputs(inputs)).chain(other) {
            desk.take_turn(event);
        }
        // Only now may their senders send more.
        drop(permits);
    }
}

impl<From, T: Verifiable> Lane<From, T> {
    /// Each run of messages from one epoch is one batch.
    fn judge(
        &self,
        outlook: &Outlook,
        verifier: &mut Verifier,
        mut messages: VecDeque<(From, T)>,
        inputs: &mut Vec<Input>,
    ) {
        let epoch_of = |message: &T| (self.members_for)(outlook, message).map(|members| members.epoch());
        while let Some((_, first)) = messages.front() {
            let (members, epoch) = ((self.members_for)(outlook, first), epoch_of(first));
            let run = std::iter::from_fn(|| messages.pop_front_if(|(_, message)| epoch_of(message) == epoch));
            let (senders, run): (Vec<_>, Vec<_>) = run.unzip();
            let Some(members) = members else {
                inputs.extend(run.iter().map(|_| Input::Stale));
                continue;
            };
            let verdicts = senders.into_iter().zip(verifier.verify_all(members, run));
            inputs.extend(
                verdicts.map(|(from, verdict)| verdict.map_or(Input::Forged, |sound| (self.input)(from, sound))),
            );
        }
    }
}
