//! A client's connections: one to each replica, redialled for as long as they are wanted.

use std::sync::Arc;

use tokio::sync::mpsc;
use tokio::task::JoinSet;

use super::dial::Link;
use super::frame::{Budget, read_frames};
use super::{DialError, Dialer, Outbox, Port, Received};
use crate::config::Cluster;
use crate::crypto::SecretKey;
use crate::types::ReplicaId;
use crate::types::limits::{MAX_REPLY_FRAME_BYTES, MIB};

const INBOUND_FRAMES: usize = 256;
const OUTBOUND_BYTES: usize = 16 * MIB;
const OUTBOUND_FRAMES: usize = 16_384;

pub enum LinkEvent {
    Up(Outbox),
    Frame(Received),
    /// A dial failed, or a connection ended.
    Down(DialError),
}

/// The connections last until the set of tasks is dropped.
pub fn dial_replicas(
    cluster: &Cluster,
    key: &SecretKey,
    wanted: impl Fn(ReplicaId) -> bool,
) -> (JoinSet<()>, mpsc::UnboundedReceiver<(ReplicaId, LinkEvent)>) {
    let dialer = Arc::new(Dialer::new(Port::Clients, cluster.members().tag(), key.clone()));
    let (events, receiver) = mpsc::unbounded_channel();
    let mut tasks = JoinSet::new();
    for (id, key) in cluster.members().all().filter(|&(id, _)| wanted(id)) {
        let (dialer, events, address) = (dialer.clone(), events.clone(), cluster.addresses(id).clients.clone());
        tasks.spawn(async move {
            let report = |event| drop(events.send((id, event)));
            let inbound = Budget::new(2 * MAX_REPLY_FRAME_BYTES, INBOUND_FRAMES);
            loop {
                let error = match dialer.dial(&address, key).await {
                    Ok(link) => serve(link, inbound.clone(), &report).await,
                    Err(error) => error,
                };
                report(LinkEvent::Down(error.clone()));
                error.pause().await;
            }
        });
    }
    (tasks, receiver)
}

async fn serve(Link { connection, mut streams }: Link, inbound: Budget, report: impl Fn(LinkEvent)) -> DialError {
    let (send, receive) = streams.remove(0);
    let (outbox, writer) = Outbox::open(send, Budget::new(OUTBOUND_BYTES, OUTBOUND_FRAMES));
    report(LinkEvent::Up(outbox));
    tokio::select! {
        _ = read_frames(receive, MAX_REPLY_FRAME_BYTES, inbound, |frame| report(LinkEvent::Frame(frame))) => {}
        _ = writer => {}
    }
    DialError::ending(&connection)
}
