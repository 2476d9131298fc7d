//! A closed-loop load generator. It counts only operations whose result the client accepted.

mod task;

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use futures_util::future::try_join_all;
use hdrhistogram::Histogram;
use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;
pub use task::Task;
use tokio::task::JoinSet;

use crate::client::{Client, Error, Operation};
use crate::config::Cluster;
use crate::crypto::SecretKey;
use crate::system::random_bytes;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Workload {
    /// Add random records to the log
    Append,
    /// Write random values to random keys
    Put,
    /// Read random keys
    Get,
    /// Move money between random accounts; it needs an admin's key
    Transfer,
}

#[derive(Clone, Copy, Debug, clap::Args)]
pub struct Load {
    #[arg(long, value_enum, default_value = "append")]
    pub workload: Workload,
    /// Connections to the cluster
    #[arg(long, default_value_t = 8, value_parser = clap::value_parser!(u32).range(1..=512))]
    pub clients: u32,
    /// Operations outstanding on each connection
    #[arg(long, default_value_t = 128, value_parser = clap::value_parser!(u32).range(1..=16_384))]
    pub inflight: u32,
    /// Bytes in each record or value
    #[arg(long, default_value_t = 128, value_parser = clap::value_parser!(u32).range(..=1_000_000))]
    pub size: u32,
    #[arg(long, default_value = "10s", value_parser = crate::cli::parse_duration)]
    pub duration: Duration,
    /// How many keys or accounts to draw from
    #[arg(long, default_value_t = 1_000_000, value_parser = clap::value_parser!(u64).range(1..=10_000_000_000))]
    pub keys: u64,
    /// Give every operation its own request and signature
    #[arg(long)]
    pub sign_each: bool,
    /// Every transfer pays into one account
    #[arg(long)]
    pub hot: bool,
}

impl Load {
    pub const MAX_OUTSTANDING_BYTES: u64 = 4 << 30;

    /// Roughly the memory that the generator needs.
    pub fn outstanding_bytes(&self) -> u64 {
        u64::from(self.clients) * u64::from(self.inflight) * (u64::from(self.size) + 2048)
    }
}

#[derive(Clone, Copy, Debug, serde::Serialize)]
pub struct Report {
    pub operations: u64,
    pub ops_per_s: f64,
    pub p50_ms: f64,
    pub p99_ms: f64,
    /// The longest time in which no operation finished.
    pub longest_gap_ms: f64,
    pub errors: u64,
}

struct Tally {
    micros: Histogram<u64>,
    last_finished: Instant,
    longest_gap: Duration,
    errors: u64,
}

impl Tally {
    fn close_gap(&mut self, now: Instant) {
        self.longest_gap = self.longest_gap.max(now.saturating_duration_since(self.last_finished));
        self.last_finished = self.last_finished.max(now);
    }
}

/// Fails if the cluster does not answer a first read on each connection.
pub async fn run(cluster: &Cluster, key: &SecretKey, timeout: Duration, load: Load) -> Result<Report, Error> {
    let connect = |_| match load.sign_each {
        true => Client::packing(cluster, key.clone(), 1).with_timeout(timeout),
        false => Client::new(cluster, key.clone()).with_timeout(timeout),
    };
    let clients: Vec<_> = (0..load.clients).map(connect).collect();
    try_join_all(clients.iter().map(|client| client.get(task::key_name(0)))).await?;
    if load.workload == Workload::Transfer {
        task::open_accounts(&Client::new(cluster, key.clone()).with_timeout(timeout), load.keys).await?;
    }
    Ok(drive(&clients, load).await)
}

/// One connection to whatever is being measured.
pub trait Service: Clone + Send + 'static {
    /// False if the operation failed.
    fn perform(&mut self, task: Task) -> impl Future<Output = bool> + Send;
}

impl Service for Client {
    async fn perform(&mut self, task: Task) -> bool {
        match task {
            Task::Append(record) => self.append(record).await.is_ok(),
            Task::Put(key, value) => self.put(key, value).await.is_ok(),
            Task::Get(key) => self.get(key).await.is_ok(),
            Task::Transfer(transfer) => self.run(Operation::transfer(transfer)).await.is_ok(),
        }
    }
}

pub async fn drive(clients: &[impl Service], load: Load) -> Report {
    let started = Instant::now();
    let micros = Histogram::new(3).expect("three digits are within its range");
    let tally = Arc::new(Mutex::new(Tally { micros, last_finished: started, longest_gap: Duration::ZERO, errors: 0 }));
    let mut seeds = ChaCha8Rng::from_seed(random_bytes());
    let mut callers = JoinSet::new();
    for client in clients.iter().flat_map(|client| std::iter::repeat_n(client, load.inflight as usize)) {
        callers.spawn(keep_calling(client.clone(), load, ChaCha8Rng::from_rng(&mut seeds), tally.clone()));
    }
    tokio::time::sleep_until((started + load.duration).into()).await;

    let mut tally = tally.lock().expect("no caller panics");
    tally.close_gap(Instant::now());
    let millis = |quantile| tally.micros.value_at_quantile(quantile) as f64 / 1000.0;
    Report {
        operations: tally.micros.len(),
        ops_per_s: (tally.micros.len() as f64 / started.elapsed().as_secs_f64()).round(),
        p50_ms: millis(0.5),
        p99_ms: millis(0.99),
        longest_gap_ms: tally.longest_gap.as_micros() as f64 / 1000.0,
        errors: tally.errors,
    }
}

async fn keep_calling(mut client: impl Service, load: Load, mut rng: ChaCha8Rng, tally: Arc<Mutex<Tally>>) {
    let mut began = Instant::now();
    loop {
        let succeeded = client.perform(Task::draw(&load, &mut rng)).await;
        if !succeeded {
            // A service that fails at once would otherwise keep the timer that ends the run from firing.
            tokio::task::yield_now().await;
        }
        let (now, mut tally) = (Instant::now(), tally.lock().expect("no caller panics"));
        if succeeded {
            tally.micros.record((now - began).as_micros() as u64).expect("the histogram grows to fit");
            tally.close_gap(now);
        } else {
            tally.errors += 1;
        }
        began = now;
    }
}
