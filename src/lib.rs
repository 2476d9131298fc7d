//! Quorate is a Byzantine fault-tolerant replication daemon. This crate is the daemon and its client.
//!
//! Start at [`Client`], or at [`Application`] to replicate a state machine of your own.
//! With `default-features = false` the crate is only the client, and needs no C++.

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
pub use message::{Fate, OpResult, Permit, Rejection, RequestId, Rights};
pub use proof::{Applied, Block, Receipt, ReceiptError};

/// The accounts and transfers that the ledger's [`Operation`]s take and give.
pub mod ledger {
    pub use crate::app::ledger::{Account, Entry, Leg, NewAccount, Standing, Statement, Status, Transfer};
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
        adversary, app, audit, backup, bench, cli, client, config, consensus, crypto, execution, message, net, proof,
        replica, sim, store, system, testnet, types
    );
}
