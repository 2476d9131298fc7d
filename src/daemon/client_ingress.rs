//! The thread that checks what clients send. Connection events take the same road, so that they stay in order.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver};

use quorate_net::{ClientEvent, ClientQuota};
use quorate_replica::{ConnectionId, FRAME_WORK, Input};

use super::ingress::{Common, Ingress, MAX_BATCH_FRAMES};
use super::{DriverEvent, ReplicaHandle, named};

type Arrival = (ConnectionId, Arc<ClientQuota>, ClientEvent);

pub fn start(common: Common, handle: ReplicaHandle) -> impl Fn(ConnectionId, &Arc<ClientQuota>, ClientEvent) {
    let (arrivals, queue) = mpsc::channel();
    named("verify-clients").spawn(move || run(&queue, common, &handle)).expect("a thread can be started");
    move |connection, quota, event| drop(arrivals.send((connection, quota.clone(), event)))
}

fn run(queue: &Receiver<Arrival>, common: Common, handle: &ReplicaHandle) {
    let mut ingress = Ingress::new(common, |peer_set, _| Some(&peer_set.members), Input::Client);
    while let Ok(first) = queue.recv() {
        let (mut frames, mut quotas, mut other) = (Vec::new(), BTreeMap::new(), None);
        for (connection, quota, event) in std::iter::once(first).chain(queue.try_iter()).take(MAX_BATCH_FRAMES) {
            other = Some(match event {
                ClientEvent::Frame(_) if quota.is_cut_off() => continue,
                ClientEvent::Frame(frame) => {
                    frames.push((connection, frame));
                    quotas.insert(connection, quota);
                    continue;
                }
                ClientEvent::Oversized => DriverEvent::Inputs(vec![Input::Malformed]),
                ClientEvent::Connected(key, outbox) => DriverEvent::Connected(connection, key, outbox, quota),
                ClientEvent::Disconnected => DriverEvent::Disconnected(connection),
            });
            break;
        }
        let inputs = ingress.verify(frames.iter().map(|(connection, frame)| (*connection, &frame.bytes[..])));
        for (connection, input) in &inputs {
            if matches!(input, Input::Forged) && quotas[connection].cut_off() {
                tracing::warn!("cut a client's key off for a while: it sent a request that does not verify");
            }
        }
        let malformed =
            |connection| inputs.iter().any(|it| matches!(it, (from, Input::Malformed) if from == connection));
        if inputs.iter().any(|(_, input)| matches!(input, Input::Malformed)) {
            let suspect = frames.iter().filter(|(connection, _)| malformed(connection));
            suspect.for_each(|(connection, frame)| quotas[connection].wasted(FRAME_WORK + frame.bytes.len()));
        }
        let inputs = DriverEvent::Inputs(inputs.into_iter().map(|(_, input)| input).collect());
        std::iter::once(inputs).chain(other).for_each(|wake| handle.take_turn(wake));
        // Only now may their senders send more.
        drop(frames);
    }
}
