//! Each change that admins can make, as the command line names it.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, Subcommand};
use quorate_app::ledger::{self, AccountState, Amount, MAX_SCALE, NewAccount, Registration};
use quorate_app::modules::Callee;
use quorate_app::{NAMES, SYSTEM};
use quorate_client::config::Cluster;
use quorate_types::membership::{Lease, Mode, Rules};
use quorate_types::message::{AppId, Change, ModuleName, Permit};
use quorate_types::text::parse_duration;
use quorate_types::{Millis, Name, Names, ReplicaId, Versions, codec};

use crate::cli::Failure;
use crate::cli::data::Payload;
use crate::cli::files::load_member_card;
use crate::cli::genesis::majority;
use crate::cli::keys::{Places, key_or_card};
use crate::cli::module::ModuleFile;
use crate::config::Card;
use crate::render::parse_integer;

#[derive(Subcommand)]
pub enum ChangeCommand {
    /// Add a member that follows without a vote; it gets the next id
    AddLearner {
        /// From `keygen --peers HOST:PORT` on its host
        card: PathBuf,
    },
    /// Add a member, which takes an old one's place by itself once it has caught up
    Replace {
        /// The old member
        id: ReplicaId,
        /// From `keygen --peers HOST:PORT` on the new one's host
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
    /// Change rules of the cluster file; those that are not given stay
    SetRules(RuleFlags),
    /// Name a member, an admin or a client
    SetName {
        /// A member's id, a card, or a public key
        #[arg(value_name = "ID|CARD")]
        whom: OsString,
        name: Name,
    },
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
    /// Give a party a new key in place of a lost or stolen one; it keeps its accounts, ids and rights
    ReplaceKey {
        /// A card, or a public key
        #[arg(value_name = "OLD_CARD")]
        old: OsString,
        /// The same, for a key that has no rights yet
        #[arg(value_name = "NEW_CARD")]
        new: OsString,
        /// Retire all of the party's other keys too, as when a thief has added some
        #[arg(long)]
        alone: bool,
    },
    /// Give a ledger asset a scale, an issuer and a cap, or change the last two
    #[command(group = clap::ArgGroup::new("limit").required(true))]
    RegisterAsset {
        name: String,
        /// A whole unit is 10 to this power of the smallest: 2 for cents
        #[arg(long, value_parser = clap::value_parser!(u8).range(..=i64::from(MAX_SCALE)))]
        scale: u8,
        /// The card or public key of the only party that may issue it
        #[arg(long, value_name = "CARD")]
        issuer: OsString,
        /// The most that may be issued at once, in the smallest unit
        #[arg(long, value_name = "AMOUNT", group = "limit", value_parser = parse_integer::<Amount>)]
        cap: Option<Amount>,
        /// Let any amount be issued
        #[arg(long, group = "limit")]
        no_cap: bool,
    },
    /// Let only one party open ledger accounts whose names start like this
    ReservePrefix {
        prefix: String,
        /// A card, or a public key
        #[arg(value_name = "CARD")]
        party: OsString,
    },
    /// Let anybody use a prefix again
    ReleasePrefix { prefix: String },
    /// Stop all money from entering or leaving a ledger account
    Freeze { name: String },
    /// Lift that
    Unfreeze { name: String },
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
    /// Name a module that must approve each transfer of a ledger asset
    SetRule { asset: String, module: ModuleName },
    /// Let the asset move without one
    ClearRule { asset: String },
    /// Upload a WebAssembly module, and run it under this name, in place of any that has it
    Deploy {
        name: ModuleName,
        #[arg(id = "module_file", value_name = "FILE.wasm")]
        file: PathBuf,
        /// The input of its `on_deploy`
        #[arg(long, value_name = "TEXT", default_value = "", hide_default_value = true)]
        argument: OsString,
    },
    /// Stop a module until it is deployed again; its state and its money stay
    Disable { name: ModuleName },
    /// Send an operation to a module or an application of your own, with the admins' authority
    Call {
        /// A module's name, or an application's id
        application: Callee,
        #[command(flatten)]
        operation: Payload,
    },
}

#[derive(Args)]
#[group(required = true, multiple = true)]
pub struct RuleFlags {
    /// Blocks between checkpoints
    #[arg(long, value_name = "BLOCKS")]
    checkpoint_interval: Option<u64>,
    /// How far a batch's time may be from a voter's clock
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    clock_bound: Option<Duration>,
    /// How long a Paxos leader may read by itself
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    lease: Option<Duration>,
    /// How much sooner than that it stops
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    lease_margin: Option<Duration>,
    /// The least time between two rejoins of one voter
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    rejoin_period: Option<Duration>,
}

impl RuleFlags {
    fn over(self, rules: Rules) -> Rules {
        let millis = |given: Option<Duration>, now| given.map_or(now, |length| length.as_millis() as Millis);
        Rules {
            checkpoint_interval: self.checkpoint_interval.unwrap_or(rules.checkpoint_interval),
            clock_bound: millis(self.clock_bound, rules.clock_bound),
            lease: Lease {
                length: millis(self.lease, rules.lease.length),
                margin: millis(self.lease_margin, rules.lease.margin),
            },
            rejoin_period: millis(self.rejoin_period, rules.rejoin_period),
            ..rules
        }
    }
}

/// `None` is every application.
#[derive(Clone, Copy)]
struct Scope(Option<Callee>);

impl Scope {
    fn permit(self, of_application: fn(Option<AppId>) -> Permit, of_module: fn(ModuleName) -> Permit) -> Permit {
        match self.0 {
            Some(Callee::Module(name)) => of_module(name),
            Some(Callee::Application(id)) => of_application(Some(id)),
            None => of_application(None),
        }
    }
}

#[derive(Args)]
pub struct Permits {
    /// A card, or a public key as `keygen` and `pubkey` print it
    #[arg(value_name = "CARD")]
    public_key: OsString,
    /// kv, log, ledger, etcd, a module's name, an application's id, or all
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
    let named = NAMES.iter().find(|(_, name)| *name == text.trim()).map(|&(id, _)| Callee::Application(id));
    match named.or_else(|| text.trim().parse().ok()).filter(|it| !matches!(it, Callee::Application(SYSTEM))) {
        None if text.trim() != "all" => Err("give kv, log, ledger, etcd, a module's name, an application's id, or all"),
        app => Ok(Scope(app)),
    }
}

impl Permits {
    fn list(&self) -> Option<Vec<Permit>> {
        let reads = self.read.iter().map(|scope| scope.permit(Permit::Read, Permit::ReadModule));
        let writes = self.write.iter().map(|scope| scope.permit(Permit::Write, Permit::WriteModule));
        Some(Vec::from_iter(reads.chain(writes).chain(self.blocks.then_some(Permit::Blocks))))
            .filter(|list| !list.is_empty())
    }
}

/// What a proposal is made from.
pub struct Draft {
    pub change: Change,
    /// Those on the cards that it brings in.
    pub names: Names,
    /// What the cluster must have before it can be enacted.
    pub upload: Option<ModuleFile>,
}

impl ChangeCommand {
    /// Whether the change depends on the cluster as it is now, and not as its file has it.
    pub fn needs_cluster(&self) -> bool {
        !matches!(self, Self::Retire | Self::Grant(_) | Self::Revoke(_) | Self::SetAllowance { .. })
    }

    /// A new member's id is left at 0, since only the cluster knows the next.
    pub fn into_change(self, newest: Versions, cluster: &Cluster) -> Result<Draft, Failure> {
        let (mut names, mut upload, charter) = (Names::new(), None, cluster.members().charter());
        let mut bring_in = |card: Card| {
            names.extend(card.name.filter(|name| cluster.name(&card.key) != Some(name)).map(|name| (card.key, name)));
            card.key
        };
        let change = match self {
            Self::AddLearner { card } => {
                let (card, addresses) = load_member_card(&card)?;
                Change::AddLearner { id: 0, key: bring_in(card), addresses }
            }
            Self::Replace { id: old, card } => {
                let (card, addresses) = load_member_card(&card)?;
                Change::Replace { old, id: 0, key: bring_in(card), addresses }
            }
            Self::Promote { id } => Change::Promote(id),
            Self::Remove { id } => Change::Remove(id),
            Self::RotateKey { id, new_key } => {
                let card = key_or_card(&new_key)?;
                Change::RotateKey(id, bring_in(Card { name: card.name.or(cluster.member_name(id).cloned()), ..card }))
            }
            Self::SetAddress { id, places } => {
                Change::SetAddresses(id, places.addresses()?.expect("--peers is required"))
            }
            Self::SetAdmins { admins: list, threshold } => {
                let admins = list
                    .iter()
                    .map(|admin| key_or_card(admin).map(&mut bring_in))
                    .collect::<Result<BTreeSet<_>, _>>()?;
                if admins.len() < list.len() {
                    return Err(Failure::usage("one admin's key is given twice", "Name each admin once"));
                }
                Change::SetAdmins { threshold: threshold.unwrap_or(majority(admins.len())), admins }
            }
            Self::SetName { whom, name } => {
                let key = match whom.to_str().and_then(|text| text.parse().ok()) {
                    Some(id) => charter.key(id).ok_or_else(|| {
                        Failure::no(format!("replica {id} is not a member"), "`quorate status` lists the ids")
                    })?,
                    None => key_or_card(&whom)?.key,
                };
                names.insert(key, name);
                if charter.has_key(&key) { Change::NameMembers } else { Change::NameClients }
            }
            Self::Retire => Change::Retire,
            Self::Upgrade => Change::Upgrade(newest),
            Self::SetMode { mode } => Change::SetMode(mode),
            Self::SetRules(flags) => Change::SetRules(flags.over(*cluster.members().rules())),
            Self::Grant(permits) => {
                let none = Failure::usage("no right is named", "Give --read APP, --write APP or --blocks");
                Change::Grant(bring_in(key_or_card(&permits.public_key)?), permits.list().ok_or(none)?)
            }
            Self::Revoke(permits) => Change::Revoke(
                key_or_card(&permits.public_key)?.key,
                permits.list().unwrap_or(vec![Permit::Read(None), Permit::Blocks]),
            ),
            Self::SetAllowance { public_key, mib_per_hour, .. } => {
                Change::SetAllowance(key_or_card(&public_key)?.key, mib_per_hour)
            }
            Self::OpenOverdraft { name, asset, owner } => {
                let account =
                    NewAccount::new(name, asset).with_owner(Some(key_or_card(&owner)?.key)).with_overdraft(true);
                in_ledger(ledger::Op::Open(account))
            }
            Self::ReplaceKey { old, new, alone } => {
                Change::ReplaceKey { old: key_or_card(&old)?.key, new: bring_in(key_or_card(&new)?), alone }
            }
            Self::RegisterAsset { name, scale, issuer, cap, .. } => {
                let registration = Registration::new(scale, key_or_card(&issuer)?.key, cap);
                in_ledger(ledger::Op::Register { name, registration })
            }
            Self::ReservePrefix { prefix, party } => {
                in_ledger(ledger::Op::Reserve { prefix, party: Some(key_or_card(&party)?.key) })
            }
            Self::ReleasePrefix { prefix } => in_ledger(ledger::Op::Reserve { prefix, party: None }),
            Self::Freeze { name } => in_ledger(ledger::Op::SetState { name, state: AccountState::Frozen }),
            Self::Unfreeze { name } => in_ledger(ledger::Op::SetState { name, state: AccountState::Open }),
            Self::SetRule { asset, module } => in_ledger(ledger::Op::SetRule { asset, rule: Some(module) }),
            Self::ClearRule { asset } => in_ledger(ledger::Op::SetRule { asset, rule: None }),
            Self::Deploy { name, file, argument } => {
                let digest = upload.insert(ModuleFile::load(&file)?).digest;
                Change::Deploy { name, digest, argument: argument.into_vec() }
            }
            Self::Disable { name } => Change::Disable(name),
            Self::Call { application, operation } => {
                let (application, operation) = application.address(operation.read()?);
                Change::Run(application, operation)
            }
        };
        Ok(Draft { change, names, upload })
    }
}

fn in_ledger(operation: ledger::Op) -> Change {
    Change::Run(ledger::ID, codec::encode(&operation))
}
