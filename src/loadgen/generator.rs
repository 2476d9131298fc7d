//! Keeps operations in flight: each as soon as the last has finished, or each when it is due.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use quorate_client::entropy::random_bytes;
use quorate_client::{Client, Operation, Reply};
use quorate_types::message::RequestId;
use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;
use tokio::task::JoinSet;

use super::tally::Tally;
use super::task::Task;
use super::{Load, Report, Slice};

/// For each connection. With more operations in flight than this, each caller starts several at a time.
const MAX_CALLERS: u32 = 128;
/// At a fixed rate, an operation waits no longer than a timer's step for the rest of its group.
const LEAST_GROUPS_PER_SECOND: u32 = 1000;
const COUNTING_PERIOD: Duration = Duration::from_millis(20);

#[derive(Clone, Copy)]
pub enum Performed {
    Failed,
    In(RequestId),
    /// It succeeded, and leaves nothing to look up.
    Untraced,
}

/// One connection to whatever is being measured.
pub trait Service: Clone + Send + 'static {
    /// All at once.
    fn perform(&mut self, tasks: Vec<Task>) -> impl Future<Output = Vec<Performed>> + Send;
}

impl Service for Client {
    async fn perform(&mut self, tasks: Vec<Task>) -> Vec<Performed> {
        let reads = matches!(tasks[..], [Task::Get(_), ..]);
        let operation = |task| match task {
            Task::Append(record) => Operation::append(record),
            Task::Put(key, value) => Operation::put(key, value),
            Task::Transfer(transfer) => Operation::transfer(transfer).without_result(),
            Task::Get(key) => Operation::get(key).without_result(),
        };
        let performed = |reply: Result<Reply<()>, _>| match reply {
            Err(_) => Performed::Failed,
            Ok(_) if reads => Performed::Untraced,
            Ok(reply) => Performed::In(reply.request),
        };
        self.run_all(tasks.into_iter().map(operation).collect()).await.into_iter().map(performed).collect()
    }
}

/// The load stops when this is dropped.
pub struct Generator {
    shared: Arc<Shared>,
    _callers: JoinSet<()>,
}

struct Shared {
    load: Load,
    started: Instant,
    /// At a fixed rate: how many operations have been given a time, and how many have ended.
    scheduled: AtomicU64,
    ended: AtomicU64,
    tally: Mutex<Tally>,
}

impl Shared {
    fn tally(&self) -> MutexGuard<'_, Tally> {
        self.tally.lock().expect("no caller panics")
    }
}

impl Generator {
    pub fn start(clients: &[impl Service], load: Load) -> Self {
        let (scheduled, ended, tally) = (AtomicU64::new(0), AtomicU64::new(0), Mutex::new(Tally::new()));
        let shared = Arc::new(Shared { load, started: Instant::now(), scheduled, ended, tally });
        let (mut seeds, mut callers) = (ChaCha8Rng::from_seed(random_bytes()), JoinSet::new());
        let largest = load.rate.map_or(u32::MAX, |rate| (rate / LEAST_GROUPS_PER_SECOND).max(1));
        let group = load.inflight.div_ceil(MAX_CALLERS).min(largest);
        for first in (0..load.inflight).step_by(group as usize) {
            for client in clients {
                let (group, rng) = (group.min(load.inflight - first).into(), ChaCha8Rng::from_rng(&mut seeds));
                callers.spawn(keep_calling(client.clone(), group, rng, shared.clone()));
            }
        }
        Self { shared, _callers: callers }
    }

    pub fn count_afresh(&self) {
        *self.shared.tally() = Tally::new();
    }

    /// Returns once this many more operations have.
    pub async fn until_ended(&self, count: u64) {
        let ended = || self.shared.ended.load(Ordering::Relaxed);
        let before = ended();
        while ended() - before < count {
            tokio::time::sleep(COUNTING_PERIOD).await;
        }
    }

    /// What has finished since the last one.
    pub fn slice(&self) -> Slice {
        self.shared.tally().end_slice()
    }

    pub fn report(&self) -> Report {
        let due = |rate| (self.shared.started.elapsed().as_secs_f64() * f64::from(rate)) as u64;
        let unfinished =
            self.shared.load.rate.map(|rate| due(rate).saturating_sub(self.shared.ended.load(Ordering::Relaxed)));
        self.shared.tally().report(unfinished)
    }
}

async fn keep_calling(mut client: impl Service, group: u64, mut rng: ChaCha8Rng, shared: Arc<Shared>) {
    let (mut now, mut first) = (Instant::now(), 0);
    let due = |number| Some(shared.started + Duration::from_secs_f64(number as f64 / f64::from(shared.load.rate?)));
    loop {
        if shared.load.rate.is_some() {
            first = shared.scheduled.fetch_add(group, Ordering::Relaxed);
            tokio::time::sleep_until(due(first + group - 1).unwrap_or(now).into()).await;
        }
        let performed = client.perform((0..group).map(|_| Task::draw(&shared.load, &mut rng)).collect()).await;
        if performed.iter().any(|it| matches!(it, Performed::Failed)) {
            // A service that fails at once would otherwise keep the timer that ends the run from firing.
            tokio::task::yield_now().await;
        }
        let (began, mut tally) = (std::mem::replace(&mut now, Instant::now()), shared.tally());
        (first..).zip(performed).for_each(|(number, it)| tally.record(it, due(number).unwrap_or(began), now));
        shared.ended.fetch_add(group, Ordering::Relaxed);
    }
}
