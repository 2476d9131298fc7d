//! The threads that check what peers send. Each peer has its own, so one that sends rubbish delays only itself.
//!
//! Time and the growth of the chain earn a peer credit, far more than an honest one spends. Without any, its
//! thread rests for most of the time, and flow control holds the peer back.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc::{self, Receiver};
use std::time::{Duration, Instant};

use quorate_net::PeerEvent;
use quorate_replica::{Input, PeerSet};
use quorate_types::ReplicaId;
use quorate_types::limits::KIB;
use quorate_types::message::Batch;
use rustix::time::{ClockId, clock_gettime};

use super::ingress::{Common, Ingress, MAX_BATCH_FRAMES};
use super::signatures::SignatureCache;
use super::{DriverEvent, ReplicaHandle, named};

/// A frame, a signature and this many bytes each cost one unit.
const BYTES_PER_UNIT: usize = 8 * KIB;
const UNITS_PER_MILLI: u64 = 1;
const MAX_SAVED_UNITS: u64 = 32_768;
/// With no credit, a thread rests this many times as long as it has worked.
const REST: u32 = 20;
const CUT_OFF: Duration = Duration::from_secs(1);

/// The credit that delivered blocks have earned, for any peer and for the one that leads.
#[derive(Default)]
pub struct BudgetRefill {
    each: AtomicU64,
    leader: AtomicU64,
}

impl BudgetRefill {
    pub fn add(&self, batch: &Batch, voters: usize) {
        let bytes = (batch.size() / BYTES_PER_UNIT) as u64;
        // Any peer may have had to supply the block, with its certificate.
        self.each.fetch_add(8 + voters as u64 + bytes / 2, Ordering::Relaxed);
        self.leader.fetch_add(2 * (batch.requests().len() as u64 + bytes), Ordering::Relaxed);
    }
}

struct PeerBudget {
    units: u64,
    refill: Arc<BudgetRefill>,
    counted: (Instant, u64, u64),
    /// Its thread's CPU time when it last had none.
    worked: Option<Duration>,
}

impl PeerBudget {
    /// Returns how long to rest.
    fn spend(&mut self, units: u64, proposes: bool) -> Duration {
        let (then, each, leader) = self.counted;
        let millis = then.elapsed().as_millis() as u64;
        let BudgetRefill { each: each_now, leader: leader_now } = &*self.refill;
        let (each_now, leader_now) = (each_now.load(Ordering::Relaxed), leader_now.load(Ordering::Relaxed));
        self.counted = (then + Duration::from_millis(millis), each_now, if proposes { leader_now } else { leader });
        let earned = millis * UNITS_PER_MILLI + (each_now - each) + (self.counted.2 - leader);
        self.units = (self.units + earned).min(MAX_SAVED_UNITS).saturating_sub(units);
        let worked = (self.units == 0).then(cpu_time);
        let before = std::mem::replace(&mut self.worked, worked);
        worked.zip(before).map_or(Duration::ZERO, |(now, before)| REST * (now - before))
    }
}

fn cpu_time() -> Duration {
    clock_gettime(ClockId::ThreadCPUTime).try_into().unwrap_or_default()
}

pub fn start(
    id: ReplicaId,
    common: Common,
    refill: Arc<BudgetRefill>,
    handle: ReplicaHandle,
) -> impl Fn(PeerEvent) + use<> {
    let (arrivals, queue) = mpsc::channel();
    let budget = PeerBudget { units: MAX_SAVED_UNITS, refill, counted: (Instant::now(), 0, 0), worked: None };
    let thread = move || run(id, &queue, common, budget, &handle);
    named(format!("verify-{id}")).spawn(thread).expect("a thread can be started");
    move |event| drop(arrivals.send(event))
}

fn run(id: ReplicaId, queue: &Receiver<PeerEvent>, common: Common, mut budget: PeerBudget, handle: &ReplicaHandle) {
    let mut ingress = Ingress::new(common, PeerSet::members_for, Input::Peer);
    while let Ok(first) = queue.recv() {
        let paced = ingress.peer_set().members.faults().weak_quorum() > 1;
        // So that no one rest is long.
        let most = if paced && budget.units == 0 { 1 } else { MAX_BATCH_FRAMES };
        // Work on other threads would earn it no rest.
        ingress.verifier.most_pieces = most.min(SignatureCache::most_pieces());
        let (began, checked) = (Instant::now(), ingress.verifier.checked());
        let open = |event| match event {
            PeerEvent::Frame(mut frame) => (std::mem::take(&mut frame.bytes), Some(frame)),
            PeerEvent::Relayed(join) => (join(), None),
            // No message is empty.
            PeerEvent::Oversized => (Vec::new(), None),
        };
        let events = Vec::from_iter(std::iter::once(first).chain(queue.try_iter()).take(most).map(open));
        let frames = events.iter().map(|(bytes, _)| (id, &bytes[..]));
        let bytes: usize = frames.clone().map(|(_, bytes)| bytes.len()).sum();
        let inputs = Vec::from_iter(ingress.verify(frames).into_iter().map(|(_, input)| input));
        let units = (inputs.len() + bytes / BYTES_PER_UNIT) as u64 + ingress.verifier.checked() - checked;
        let proposes = inputs.iter().any(|input| matches!(input, Input::Peer(_, message) if message.is_proposal()));
        let forged = inputs
            .iter()
            .any(|input| matches!(input, Input::Forged))
            .then(|| began.elapsed() * ingress.verifier.most_pieces as u32);
        handle.take_turn(DriverEvent::Inputs(inputs));
        let rest = budget.spend(units, proposes);
        if let Some(spent) = forged {
            tracing::warn!("cut replica {id} off for a while: it sent a message that does not verify");
            std::thread::sleep(CUT_OFF.max(REST * spent));
        } else if paced && !rest.is_zero() {
            std::thread::sleep(rest);
        }
        // Only now may the peer send more.
        drop(events);
    }
}
