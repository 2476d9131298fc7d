//! `ledger`.

mod import;
mod movement;
mod reports;

use std::ffi::OsString;

use clap::{Args, Subcommand};
use quorate_app::ledger::{AccountState, Metadata, NewAccount};
use quorate_client::Operation;
use quorate_types::message::ModuleName;
use serde_json::json;

use super::data::Caller;
use super::keys::key_or_card;
use super::runtime::unless_stopped;
use super::{Failure, Output};
use crate::render::quoted;

#[derive(Args)]
pub struct Ledger {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    caller: Caller,
}

#[derive(Subcommand)]
enum Command {
    /// Open an account
    Open {
        name: String,
        /// The one asset that it holds
        #[arg(long)]
        asset: String,
        /// The card or public key of the party that may spend from it [default: this key]
        #[arg(long, value_name = "CARD")]
        owner: Option<OsString>,
        /// It may go below zero, which issues money; only for admins, and a registered asset's issuer
        #[arg(long)]
        overdraft: bool,
        #[command(flatten)]
        metadata: MetadataFlags,
    },
    /// Close one of your accounts for good; it must be empty
    Close { name: String },
    /// As its asset's issuer, stop all money from entering or leaving an account
    Freeze { name: String },
    /// Lift that
    Unfreeze { name: String },
    /// As its issuer, name a module that must approve each transfer of an asset
    SetRule { asset: String, module: ModuleName },
    /// Let the asset move without one
    ClearRule { asset: String },
    #[command(flatten)]
    Move(movement::Movement),
    #[command(flatten)]
    Read(reports::Report),
    /// Open accounts or make transfers from a CSV file; it is checked whole first, and is safe to run again
    Import(import::Import),
}

#[derive(Args)]
struct MetadataFlags {
    /// Something of your own to keep with it; give it up to 16 times
    #[arg(long, value_name = "NAME=VALUE", value_parser = parse_pair)]
    meta: Vec<(String, String)>,
}

fn parse_pair(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=').map(|(name, value)| (name.into(), value.into())).ok_or("give NAME=VALUE")
}

impl MetadataFlags {
    fn collect(self) -> Result<Metadata, Failure> {
        self.meta.into_iter().try_fold(Metadata::new(), |mut all, (name, value)| {
            match all.insert(name.clone(), value) {
                None => Ok(all),
                Some(_) => Err(Failure::usage(format!("--meta gives {} twice", quoted(name)), "Give each name once")),
            }
        })
    }
}

impl Ledger {
    pub async fn run(self, output: Output) -> Result<(), Failure> {
        let Self { command, caller } = self;
        let operation = match command {
            Command::Move(movement) => return movement.run(&caller, output).await,
            Command::Read(report) => return report.run(&caller, output).await,
            Command::Import(import) => return unless_stopped(import.run(&caller, output)).await,
            Command::Open { name, asset, owner, overdraft, metadata } => {
                let owner = owner.as_deref().map(key_or_card).transpose()?.map(|card| card.key);
                let account = NewAccount::new(name, asset).with_owner(owner).with_overdraft(overdraft);
                Operation::open_account(account.with_metadata(metadata.collect()?))
            }
            Command::SetRule { asset, module } => Operation::set_rule(asset, Some(module)),
            Command::ClearRule { asset } => Operation::set_rule(asset, None),
            Command::Close { name } => Operation::set_account_state(name, AccountState::Closed),
            Command::Freeze { name } => Operation::set_account_state(name, AccountState::Frozen),
            Command::Unfreeze { name } => Operation::set_account_state(name, AccountState::Open),
        };
        output.reply(&caller.run(operation).await?, json!({}), "OK")
    }
}
