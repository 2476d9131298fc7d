//! The thread that checks what clients send. Connection events take the same road, so that they stay in order.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver};

use quorate_net::{Account, ClientEvent};
use quorate_replica::{ConnectionId, FRAME_WORK, Input};

use super::lane::{Common, Lane, MAX_BATCH_FRAMES};
use super::{Desk, Wake, named};

type Arrival = (ConnectionId, Arc<Account>, ClientEvent);

pub fn start(common: Common, desk: Desk) -> impl Fn(ConnectionId, &Arc<Account>, ClientEvent) {
    let (arrivals, queue) = mpsc::channel();
    named("verify-clients").spawn(move || run(&queue, common, &desk)).expect("a thread can be started");
    move |connection, account, event| drop(arrivals.send((connection, account.clone(), event)))
}

fn run(queue: &Receiver<Arrival>, common: Common, desk: &Desk) {
    let mut lane = Lane::new(common, |outlook, _| Some(&outlook.members), Input::Client);
    while let Ok(first) = queue.recv() {
        let (mut frames, mut accounts, mut other) = (Vec::new(), BTreeMap::new(), None);
        for (connection, account, event) in std::iter::once(first).chain(queue.try_iter()).take(MAX_BATCH_FRAMES) {
            other = Some(match event {
                ClientEvent::Frame(_) if account.is_cut_off() => continue,
                ClientEvent::Frame(frame) => {
                    frames.push((connection, frame));
                    accounts.insert(connection, account);
                    continue;
                }
                ClientEvent::Oversized => Wake::Inputs(vec![Input::Malformed]),
                ClientEvent::Connected(key, outbox) => Wake::Connected(connection, key, outbox, account),
                ClientEvent::Disconnected => Wake::Disconnected(connection),
            });
            break;
        }
        let inputs = lane.judge(frames.iter().map(|(connection, frame)| (*connection, &frame.bytes[..])));
        for (connection, input) in &inputs {
            if matches!(input, Input::Forged) && accounts[connection].cut_off() {
                tracing::warn!("cut a client's key off for a while: it sent a request that does not verify");
            }
        }
        let malformed =
            |connection| inputs.iter().any(|it| matches!(it, (from, Input::Malformed) if from == connection));
        if inputs.iter().any(|(_, input)| matches!(input, Input::Malformed)) {
            let suspect = frames.iter().filter(|(connection, _)| malformed(connection));
            suspect.for_each(|(connection, frame)| accounts[connection].wasted(FRAME_WORK + frame.bytes.len()));
        }
        let inputs = Wake::Inputs(inputs.into_iter().map(|(_, input)| input).collect());
        std::iter::once(inputs).chain(other).for_each(|wake| desk.take_turn(wake));
        // Only now may their senders send more.
        drop(frames);
    }
}
