//! A client's connections: one to each replica, redialled for as long as they are wanted.

use std::collections::BTreeMap;
use std::sync::Arc;

use quorate_types::ReplicaId;
use quorate_types::crypto::SecretKey;
use quorate_types::limits::{MAX_REPLY_FRAME_BYTES, MIB};
use quorate_types::membership::ClusterTag;
use tokio::sync::{Notify, mpsc};
use tokio::task::AbortHandle;

use crate::dial::{Link, REDIAL_PAUSE};
use crate::frame::{Budget, read_frames};
use crate::{CloseReason, Destination, DialError, Dialer, Outbox, Port, Received};

const INBOUND_FRAMES: usize = 256;
const OUTBOUND_BYTES: usize = 16 * MIB;
const OUTBOUND_FRAMES: usize = 16_384;

pub enum LinkEvent {
    Up(Outbox),
    Frame(Received),
    /// A dial failed, or a connection ended.
    Down(DialError),
}

/// With the link that it is about, since a replica's old link may still have events in the queue.
type Report = (ReplicaId, Arc<Destination>, LinkEvent);

/// The connections last until this is dropped.
pub struct ReplicaLinks {
    dialer: Arc<Dialer>,
    links: BTreeMap<ReplicaId, Dialling>,
    reports: (mpsc::UnboundedSender<Report>, mpsc::UnboundedReceiver<Report>),
    redial: Redial,
}

/// Cuts short the pause after a replica has not known the key, which may have been granted since.
#[derive(Clone, Default)]
pub struct Redial(Arc<Notify>);

impl Redial {
    pub fn now(&self) {
        self.0.notify_waiters();
    }
}

struct Dialling(Arc<Destination>, AbortHandle);

impl Drop for Dialling {
    fn drop(&mut self) {
        self.1.abort();
    }
}

impl ReplicaLinks {
    pub fn new(cluster: ClusterTag, key: &SecretKey) -> Self {
        let dialer = Arc::new(Dialer::new(Port::Clients, cluster, key.clone()));
        Self { dialer, links: BTreeMap::new(), reports: mpsc::unbounded_channel(), redial: Redial::default() }
    }

    pub fn redial(&self) -> &Redial {
        &self.redial
    }

    /// From now on these are the replicas. Returns those whose link has been cut.
    pub fn connect(&mut self, wanted: BTreeMap<ReplicaId, Destination>) -> Vec<ReplicaId> {
        let cut = self.links.extract_if(.., |id, link| wanted.get(id) != Some(&link.0)).map(|(id, _)| id).collect();
        for (id, destination) in wanted {
            self.links.entry(id).or_insert_with(|| {
                let destination = Arc::new(destination);
                let task = keep_dialling(
                    self.dialer.clone(),
                    id,
                    destination.clone(),
                    self.reports.0.clone(),
                    self.redial.clone(),
                );
                Dialling(destination, tokio::spawn(task).abort_handle())
            });
        }
        cut
    }

    pub async fn next(&mut self) -> (ReplicaId, LinkEvent) {
        loop {
            let (id, destination, event) = self.reports.1.recv().await.expect("it holds a sender itself");
            if self.links.get(&id).is_some_and(|link| Arc::ptr_eq(&link.0, &destination)) {
                return (id, event);
            }
        }
    }
}

async fn keep_dialling(
    dialer: Arc<Dialer>,
    id: ReplicaId,
    to: Arc<Destination>,
    reports: mpsc::UnboundedSender<Report>,
    redial: Redial,
) {
    let report = |event| drop(reports.send((id, to.clone(), event)));
    let inbound = Budget::new(2 * MAX_REPLY_FRAME_BYTES, INBOUND_FRAMES);
    let mut failures = 0u32;
    loop {
        let dialled = dialer.reach(&to, failures).await;
        failures = if dialled.is_ok() { 0 } else { failures.wrapping_add(1) };
        let error = match dialled {
            Ok(link) => serve(link, inbound.clone(), &report).await,
            Err(error) => error,
        };
        let wanted = redial.0.notified();
        report(LinkEvent::Down(error.clone()));
        tokio::select! {
            () = error.pause() => {}
            _ = async { tokio::join!(wanted, tokio::time::sleep(REDIAL_PAUSE)) },
                if error == DialError::Refused(CloseReason::UnknownKey) => {}
        }
    }
}

async fn serve(
    Link { connection, mut streams, wire_version }: Link,
    inbound: Budget,
    report: impl Fn(LinkEvent),
) -> DialError {
    let (send, receive) = streams.remove(0);
    let (outbox, writer) = Outbox::open(send, wire_version, Budget::new(OUTBOUND_BYTES, OUTBOUND_FRAMES));
    report(LinkEvent::Up(outbox));
    tokio::select! {
        _ = read_frames(receive, MAX_REPLY_FRAME_BYTES, inbound, |frame| report(LinkEvent::Frame(frame))) => {}
        _ = writer => {}
    }
    DialError::ending(&connection)
}
