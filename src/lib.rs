//! Quorate is a Byzantine fault-tolerant replication daemon. This crate is the daemon and its client.
//!
//! | To | Start at |
//! |---|---|
//! | read and write | [`Client`], [`Operation`] and [`ledger`] |
//! | prove a result to others | [`Receipt`] |
//! | follow the blocks | [`Archive`] |
//! | replicate a state machine of your own | [`Application`], and then `main` and `simulate` |
//!
//! With `default-features = false` the crate is only the client, and needs no C++.
//! Of the borsh traits on these types, only those of [`PublicKey`] and [`RequestId`] are promised.
//!
//! This talks to the cluster that `quorate dev` runs:
//!
//! ```
//! # include!(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/doc/cluster.rs"));
//! # fn main() { with_a_cluster(async |_, _| {
//! let cluster = quorate::Cluster::load("quorate-dev/cluster.toml")?;
//! let client = quorate::Client::new(&cluster, quorate::load_key("quorate-dev/client.pem")?);
//! client.put("colour", "green").await?;
//! assert_eq!(client.get("colour").await?.as_deref(), Some(&b"green"[..]));
//! # Ok(()) }) }
//! ```

#![cfg_attr(not(feature = "internals"), warn(missing_docs, unnameable_types))]
// The client shares its modules with the daemon, and uses only part of each.
#![cfg_attr(not(feature = "server"), allow(dead_code, unused_imports))]

#[cfg(feature = "server")]
mod adversary;
mod app;
#[cfg(feature = "server")]
mod audit;
#[cfg(feature = "server")]
mod backup;
#[cfg(feature = "server")]
mod bench;
#[cfg(feature = "server")]
mod cli;
mod client;
mod config;
mod consensus;
mod crypto;
#[cfg(feature = "server")]
mod daemon;
mod durable;
#[cfg(feature = "server")]
mod execution;
#[cfg(feature = "server")]
mod gateway;
mod message;
mod net;
mod proof;
#[cfg(feature = "server")]
mod replica;
#[cfg(feature = "server")]
mod sim;
#[cfg(feature = "server")]
mod store;
mod system;
#[cfg(feature = "server")]
mod testnet;
mod types;
#[cfg(feature = "server")]
mod view;

pub use app::kv::Page;
pub use app::{Application, Applications, Context};
#[cfg(feature = "server")]
pub use cli::main;
pub use client::{Archive, Client, Error, Follower, Operation, Proven, Reply};
pub use config::{Cluster, ConfigError, load_key};
pub use crypto::{KeyError, PublicKey, SecretKey};
pub use message::{Allowance, Fate, OpResult, Permit, Rejection, RequestId, RequestIdError, Rights};
pub use proof::{Applied, Block, Receipt, ReceiptError};
#[cfg(feature = "server")]
pub use sim::{SimulationError, simulate};

/// The accounts and transfers that the ledger's [`Operation`]s take and give.
///
/// ```
/// # include!(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/doc/cluster.rs"));
/// # fn main() { with_a_cluster(async |cluster, key| { let client = quorate::Client::new(&cluster, key);
/// use quorate::Operation;
/// use quorate::ledger::{NewAccount, Status, Transfer};
///
/// let mut mint = NewAccount::new("mint", "EUR");
/// mint.overdraft = true; // Only an admin may.
/// client.run(Operation::open_account(mint)).await?;
/// client.run(Operation::open_account(NewAccount::new("shop", "EUR"))).await?;
///
/// let payment = Transfer::new("invoice 1").leg("mint", "shop", 250);
/// assert_eq!(client.run(Operation::transfer(payment.clone())).await?.result.status, Status::Posted);
/// client.run(Operation::transfer(payment)).await?; // A repeat moves nothing.
/// assert_eq!(client.run(Operation::account("shop")).await?.result.balance, 250);
/// # Ok(()) }) }
/// ```
pub mod ledger {
    pub use crate::app::ledger::{Account, Entry, Leg, NewAccount, Payee, Standing, Statement, Status, Transfer};
}

/// The inside, for this crate's own tests and benchmarks. It may change in any release.
#[cfg(feature = "internals")]
#[doc(hidden)]
pub mod internals {
    macro_rules! expose {
        ($($name:ident),*) => {$(
            pub mod $name {
                pub use crate::$name::*;
            }
        )*};
    }

    expose!(
        adversary, app, audit, backup, bench, cli, client, config, consensus, crypto, daemon, durable, execution,
        message, net, proof, replica, sim, store, system, testnet, types
    );
}
