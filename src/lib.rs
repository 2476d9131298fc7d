//! Quorate is a Byzantine fault-tolerant replication daemon. This crate is the daemon and its client.
//!
//! | To | Start at |
//! |---|---|
//! | read and write | [`Client`], [`Operation`] and [`ledger`] |
//! | prove a result to others | [`Receipt`] |
//! | follow the blocks | [`Archive`] |
//! | replicate a state machine of your own | [`Application`], and then `main` and `simulate` |
//!
//! The [`guide`] has examples. With `default-features = false` the crate is only the client and [`Application`], and needs no
//! C++. The feature `sim` then adds `simulate`.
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

// Those that are hidden are public only for this package's own tests and benchmarks.
#[cfg(feature = "server")]
#[doc(hidden)]
pub mod audit;
#[cfg(feature = "server")]
#[doc(hidden)]
pub mod backup;
#[cfg(feature = "server")]
#[doc(hidden)]
pub mod cli;
#[cfg(feature = "server")]
#[doc(hidden)]
pub mod config;
#[cfg(feature = "server")]
#[doc(hidden)]
pub mod daemon;
#[cfg(feature = "server")]
mod gateway;
pub mod guide;
#[cfg(feature = "server")]
mod http;
#[cfg(feature = "server")]
#[doc(hidden)]
pub mod loadgen;
#[cfg(feature = "server")]
mod render;
#[cfg(feature = "server")]
#[doc(hidden)]
pub mod store;
#[cfg(feature = "server")]
#[doc(hidden)]
pub mod testnet;

#[cfg(feature = "server")]
pub use cli::main;
pub use quorate_app::kv::Page;
pub use quorate_app::{Application, Applications, Context, Sandbox};
pub use quorate_client::config::{Cluster, ConfigError, load_key};
pub use quorate_client::{
    Archive, Client, Error, EventFollower, Follower, Operation, OperationId, Proven, Reply, Tracked,
};
#[cfg(feature = "sim")]
pub use quorate_sim::{SimulationError, simulate};
pub use quorate_types::crypto::{KeyError, PublicKey, SecretKey};
pub use quorate_types::message::{
    Allowance, Consent, Fate, KeyChange, Module, ModuleName, OpResult, Party, Permit, RawEvent, Records, Rejection,
    RequestId, RequestIdError, Rights,
};
pub use quorate_types::proof::{Applied, Block, Receipt, ReceiptError};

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
    pub use quorate_app::ledger::{
        Account, AccountPage, AccountState, Amount, Asset, Details, Entry, Event, EventKind, Leg, ListedAccount,
        Metadata, Moment, NewAccount, Payee, Period, Ref, Registration, Reversal, Standing, Statement, StatementPage,
        Status, Step, Transfer,
    };
}
