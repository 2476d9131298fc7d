//! Quorate is a Byzantine fault-tolerant replication daemon. This crate is the daemon and its client.
//!
//! Start at [`Client`]. With `default-features = false` the crate is only the client, and needs no C++.

// The client shares its modules with the daemon, and uses only part of each.
#![cfg_attr(not(feature = "server"), allow(dead_code, unused_imports))]

#[cfg(feature = "server")]
mod adversary;
mod app;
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
mod message;
mod net;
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

pub use app::kv::Page;
pub use app::{Application, Context, Rejection};
#[cfg(feature = "server")]
#[doc(hidden)]
pub use cli::main;
pub use client::{Client, Error, Reply};
pub use config::{Cluster, ConfigError, load_key};
pub use crypto::{KeyError, PublicKey, SecretKey};
pub use message::{Fate, OpResult, RequestId};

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
        adversary, app, bench, client, config, consensus, crypto, execution, message, net, replica, sim, store, system,
        testnet, types
    );
}
