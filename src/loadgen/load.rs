//! How much of what to ask for, as `bench` and a scenario give it.

use std::time::Duration;

use quorate_types::limits::MAX_OPERATION_BYTES;
use quorate_types::text::parse_duration;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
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
    /// What each operation does
    #[arg(long, value_enum, default_value = "append")]
    pub workload: Workload,
    /// Connections to the cluster
    #[arg(long, default_value_t = 8, value_parser = clap::value_parser!(u32).range(1..=512))]
    pub clients: u32,
    /// Operations outstanding on each connection
    #[arg(long, default_value_t = 128, value_parser = clap::value_parser!(u32).range(1..=16_384))]
    pub inflight: u32,
    /// Bytes in each record or value
    #[arg(long, default_value_t = 128, value_parser = clap::value_parser!(u32).range(..=MAX_OPERATION_BYTES as i64))]
    pub size: u32,
    /// How long to measure
    #[arg(long, default_value = "10s", value_parser = parse_duration)]
    pub duration: Duration,
    /// Stop sooner, once this many have finished
    #[arg(long, value_parser = clap::value_parser!(u64).range(1..))]
    pub operations: Option<u64>,
    /// Run for this long first, and count nothing
    #[arg(long, value_parser = parse_duration)]
    pub warm_up: Option<Duration>,
    /// Start this many operations a second, and time each from when it was due [default: as many as finish]
    #[arg(long, value_parser = clap::value_parser!(u32).range(1..=10_000_000))]
    pub rate: Option<u32>,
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
