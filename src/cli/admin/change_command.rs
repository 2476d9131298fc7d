//! Each change that admins can make, as the command line names it.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::PathBuf;

use clap::{Args, Subcommand};
use quorate_app::ledger::{self, NewAccount};
use quorate_app::{NAMES, SYSTEM};
use quorate_types::membership::Mode;
use quorate_types::message::{AppId, Change, Permit};
use quorate_types::{ReplicaId, Versions, codec};

use crate::cli::Failure;
use crate::cli::data::Payload;
use crate::cli::files::load_member_card;
use crate::cli::genesis::majority;
use crate::cli::keys::{Places, key_or_card};

#[derive(Subcommand)]
pub enum ChangeCommand {
    /// Add a member that follows without a vote; it gets the next id
    AddLearner {
        /// From `keygen --peers HOST:PORT` on its host
        card: PathBuf,
    },
    /// Make a learner a voter
    Promote { id: ReplicaId },
    /// Remove a voter or a learner
    Remove { id: ReplicaId },
    /// Give a member a new key; it must then restart with that
    RotateKey {
        id: ReplicaId,
        /// A card, or a public key
        #[arg(value_name = "CARD")]
        new_key: OsString,
    },
    /// Say where a member listens from now on; it must then restart there
    #[command(mut_arg("peers", |peers| peers.required(true)))]
    SetAddress {
        id: ReplicaId,
        #[command(flatten)]
        places: Places,
    },
    /// Replace the whole list of admins; a threshold of the new ones must approve too
    SetAdmins {
        /// Cards, or public keys
        #[arg(value_name = "CARD", required = true)]
        admins: Vec<OsString>,
        /// How many must approve a change [default: more than half]
        #[arg(long)]
        threshold: Option<u16>,
    },
    /// Switch between Paxos and PBFT
    SetMode { mode: Mode },
    /// Run the newest rules and applications that this program has, once every member's program has them
    Upgrade,
    /// End the cluster for good, as when it has been recovered into a new one; it needs no quorum
    Retire,
    /// Add to a key's rights; writing includes reading
    Grant(Permits),
    /// Take rights from a key, or all of them if none is named; reading includes writing
    Revoke(Permits),
    /// Limit what a key may make each replica keep
    #[command(group = clap::ArgGroup::new("limit").required(true))]
    SetAllowance {
        /// A card, or a public key
        #[arg(value_name = "CARD")]
        public_key: OsString,
        /// It may use this much at once, and gets it back over an hour
        #[arg(long, value_name = "MIB", group = "limit", value_parser = clap::value_parser!(u32).range(1..))]
        mib_per_hour: Option<u32>,
        /// Give it no limit
        #[arg(long, group = "limit")]
        unlimited: bool,
    },
    /// Open a ledger account that may go below zero, which issues money
    OpenOverdraft {
        name: String,
        /// The one asset that it holds
        #[arg(long)]
        asset: String,
        /// The card or public key that may spend from it
        #[arg(long, value_name = "CARD")]
        owner: OsString,
    },
    /// Send an operation to an application of your own, with the admins' authority
    Call {
        application: AppId,
        #[command(flatten)]
        operation: Payload,
    },
}

/// `None` is every application.
#[derive(Clone, Copy)]
struct Scope(Option<AppId>);

#[derive(Args)]
pub struct Permits {
    /// A card, or a public key as `keygen` and `pubkey` print it
    #[arg(value_name = "CARD")]
    public_key: OsString,
    /// kv, log, ledger, an application's id, or all
    #[arg(long, value_name = "APP,APP", value_delimiter = ',', value_parser = parse_scope)]
    read: Vec<Scope>,
    /// The same
    #[arg(long, value_name = "APP,APP", value_delimiter = ',', value_parser = parse_scope)]
    write: Vec<Scope>,
    /// Reading blocks and backups, which show EVERYTHING that any key has done or been told
    #[arg(long)]
    blocks: bool,
}

fn parse_scope(text: &str) -> Result<Scope, &'static str> {
    let named = NAMES.iter().find(|(_, name)| *name == text.trim()).map(|(id, _)| *id);
    match named.or_else(|| text.trim().parse().ok()).filter(|&id| id != SYSTEM) {
        None if text.trim() != "all" => Err("give kv, log, ledger, an application's id, or all"),
        app => Ok(Scope(app)),
    }
}

impl Permits {
    fn list(&self) -> Option<Vec<Permit>> {
        let reads = self.read.iter().map(|scope| Permit::Read(scope.0));
        let writes = self.write.iter().map(|scope| Permit::Write(scope.0));
        Some(Vec::from_iter(reads.chain(writes).chain(self.blocks.then_some(Permit::Blocks))))
            .filter(|list| !list.is_empty())
    }
}

impl ChangeCommand {
    /// A new learner's id is left at 0, since only the cluster knows the next.
    pub fn into_change(self, newest: Versions) -> Result<Change, Failure> {
        Ok(match self {
            Self::AddLearner { card } => {
                load_member_card(&card).map(|(key, addresses)| Change::AddLearner { id: 0, key, addresses })?
            }
            Self::Promote { id } => Change::Promote(id),
            Self::Remove { id } => Change::Remove(id),
            Self::RotateKey { id, new_key } => Change::RotateKey(id, key_or_card(&new_key)?),
            Self::SetAddress { id, places } => {
                Change::SetAddresses(id, places.addresses()?.expect("--peers is required"))
            }
            Self::SetAdmins { admins: list, threshold } => {
                let admins = list.iter().map(|admin| key_or_card(admin)).collect::<Result<BTreeSet<_>, _>>()?;
                if admins.len() < list.len() {
                    return Err(Failure::usage("one admin's key is given twice", "Name each admin once"));
                }
                Change::SetAdmins { threshold: threshold.unwrap_or(majority(admins.len())), admins }
            }
            Self::Retire => Change::Retire,
            Self::Upgrade => Change::Upgrade(newest),
            Self::SetMode { mode } => Change::SetMode(mode),
            Self::Grant(permits) => {
                let none = Failure::usage("no right is named", "Give --read APP, --write APP or --blocks");
                Change::Grant(key_or_card(&permits.public_key)?, permits.list().ok_or(none)?)
            }
            Self::Revoke(permits) => Change::Revoke(
                key_or_card(&permits.public_key)?,
                permits.list().unwrap_or(vec![Permit::Read(None), Permit::Blocks]),
            ),
            Self::SetAllowance { public_key, mib_per_hour, .. } => {
                Change::SetAllowance(key_or_card(&public_key)?, mib_per_hour)
            }
            Self::OpenOverdraft { name, asset, owner } => {
                let account = NewAccount::new(name, asset).with_owner(Some(key_or_card(&owner)?)).with_overdraft(true);
                Change::Run(ledger::ID, codec::encode(&ledger::Op::Open(account)))
            }
            Self::Call { application, operation } => Change::Run(application, operation.read()?),
        })
    }
}
