//! Threads that turn frames into verified inputs.
//!
//! Each peer has its own, so one that sends rubbish delays only itself. Whatever has queued up is
//! checked as one batch.

use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, Sender};

use borsh::BorshDeserialize;

use super::{Desk, Wake, named};
use crate::crypto::{Membership, Verifiable, Verified, Verifier};
use crate::net::{ClientEvent, PeerEvent, Received};
use crate::replica::{ConnectionId, Input};
use crate::system::random_bytes;
use crate::types::{ReplicaId, codec};

const MAX_BATCH_FRAMES: usize = 256;

/// Connection events take the same road as frames, so that they stay in order.
enum Arrival<From> {
    Frame(From, Received),
    Other(Wake),
}

pub fn for_peer(id: ReplicaId, members: Arc<Membership>, desk: Desk) -> impl Fn(PeerEvent) {
    let arrivals = start(format!("verify-{id}"), members, desk, Input::Peer);
    move |event| {
        let _ = arrivals.send(match event {
            PeerEvent::Frame(frame) => Arrival::Frame(id, frame),
            PeerEvent::Oversized => Arrival::Other(Wake::Inputs(vec![Input::Malformed])),
        });
    }
}

pub fn for_clients(members: Arc<Membership>, desk: Desk) -> impl Fn(ConnectionId, ClientEvent) {
    let arrivals = start("verify-clients".into(), members, desk, Input::Client);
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
    members: Arc<Membership>,
    desk: Desk,
    input: fn(From, Verified<T>) -> Input,
) -> Sender<Arrival<From>> {
    let (arrivals, queue) = mpsc::channel();
    named(name).spawn(move || verify(&queue, &members, &desk, input)).expect("a thread can be started");
    arrivals
}

fn verify<From, T: BorshDeserialize + Verifiable>(
    queue: &Receiver<Arrival<From>>,
    members: &Membership,
    desk: &Desk,
    input: fn(From, Verified<T>) -> Input,
) {
    let mut verifier = Verifier::new(random_bytes());
    while let Ok(first) = queue.recv() {
        let (mut senders, mut messages, mut inputs, mut permits) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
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
                Ok(message) => {
                    senders.push(from);
                    messages.push(message);
                }
                Err(_) => inputs.push(Input::Malformed),
            }
        }
        let verdicts = senders.into_iter().zip(verifier.verify_all(members, messages));
        inputs.extend(verdicts.map(|(from, verdict)| verdict.map_or(Input::Forged, |message| input(from, message))));
        for event in std::iter::once(Wake::Inputs(inputs)).chain(other) {
            desk.take_turn(event);
        }
        // Only now may their senders send more.
        drop(permits);
    }
}
