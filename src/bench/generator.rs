//! Keeps operations in flight: each as soon as the last has finished, or each when it is due.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;
use tokio::task::JoinSet;

use super::tally::Tally;
use super::task::Task;
use super::{Load, Report, Slice};
use crate::client::{Client, Operation};
use crate::message::RequestId;
use crate::system::random_bytes;

#[derive(Clone, Copy)]
pub enum Performed {
    Failed,
    In(RequestId),
    /// It succeeded, and leaves nothing to look up.
    Untraced,
}

/// One connection to whatever is being measured.
pub trait Service: Clone + Send + 'static {
    fn perform(&mut self, task: Task) -> impl Future<Output = Performed> + Send;
}

impl Service for Client {
    async fn perform(&mut self, task: Task) -> Performed {
        let request = match task {
            Task::Append(record) => self.run(Operation::append(record)).await.map(|reply| reply.request),
            Task::Put(key, value) => self.run(Operation::put(key, value)).await.map(|reply| reply.request),
            Task::Transfer(transfer) => self.run(Operation::transfer(transfer)).await.map(|reply| reply.request),
            Task::Get(key) => return self.get(key).await.map_or(Performed::Failed, |_| Performed::Untraced),
        };
        request.map_or(Performed::Failed, Performed::In)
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
        for client in (0..load.inflight).flat_map(|_| clients) {
            callers.spawn(keep_calling(client.clone(), ChaCha8Rng::from_rng(&mut seeds), shared.clone()));
        }
        Self { shared, _callers: callers }
    }

    pub fn count_afresh(&self) {
        *self.shared.tally() = Tally::new();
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

async fn keep_calling(mut client: impl Service, mut rng: ChaCha8Rng, shared: Arc<Shared>) {
    let mut began = Instant::now();
    loop {
        if let Some(rate) = shared.load.rate {
            let number = shared.scheduled.fetch_add(1, Ordering::Relaxed);
            began = shared.started + Duration::from_secs_f64(number as f64 / f64::from(rate));
            tokio::time::sleep_until(began.into()).await;
        }
        let performed = client.perform(Task::draw(&shared.load, &mut rng)).await;
        if let Performed::Failed = performed {
            // A service that fails at once would otherwise keep the timer that ends the run from firing.
            tokio::task::yield_now().await;
        }
        let now = Instant::now();
        shared.tally().record(performed, began, now);
        shared.ended.fetch_add(1, Ordering::Relaxed);
        began = now;
    }
}
