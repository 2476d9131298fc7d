//! Real replica processes on this machine, under faults and attacks, with a verdict at the end.
//!
//! A [`Scenario`] says what happens. The testnet makes it happen, through a relay that every link crosses.
//! Probes and a monitor watch, and the replicas' disks are read once they have stopped.

mod amend;
pub mod attack_client;
mod commands;
pub mod control;
mod disks;
mod fault;
mod folder;
mod host;
mod links;
mod local;
mod monitor;
mod ports;
mod power_cut;
mod programs;
mod random;
mod recording_clients;
mod relay;
pub mod report;
mod run;
mod running;
mod scenario;
mod settle;
mod sweep;
mod uplinks;
mod verdict;
pub mod vote_printer;
mod votes;
mod write_ahead;

pub use fault::{Fault, Place};
pub use links::{Condition, End, Impairment, Links};
pub use local::LocalCluster;
pub use ports::PortRange;
pub use power_cut::{Syncs, flip_bits};
pub use programs::Programs;
pub use run::run;
pub use scenario::{MAX_REPLICAS, Scenario};
pub use uplinks::Uplinks;
pub use verdict::levelness;

/// Why a testnet could not be set up or kept going. It says nothing about the cluster's properties.
#[derive(Debug, thiserror::Error)]
pub enum TestnetError {
    #[error(transparent)]
    Config(#[from] quorate_client::config::ConfigError),
    #[error(transparent)]
    Store(#[from] crate::store::OpenError),
    #[error("cannot run the testnet: {0}")]
    Io(#[from] std::io::Error),
    #[error("{0}")]
    Other(String),
}

/// As the command line spells it.
fn name_of(value: impl clap::ValueEnum) -> String {
    value.to_possible_value().expect("none is hidden").get_name().into()
}
