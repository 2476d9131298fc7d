//! `admin`.

use clap::{Args, Subcommand};
use serde_json::json;

use super::data::Caller;
use super::{Failure, Output};
use crate::app::{NAMES, SYSTEM};
use crate::client::Operation;
use crate::crypto::PublicKey;
use crate::message::{AppId, Permit};
use crate::types::limits::MAX_LISTED_KEYS;
use crate::view::rights;

#[derive(Args)]
pub struct Admin {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    caller: Caller,
}

#[derive(Subcommand)]
enum Command {
    /// Add to a key's rights; writing includes reading
    Grant(Change),
    /// Take rights from a key, or all of them if none is named; reading includes writing
    Revoke(Change),
    /// List the keys that the genesis or an admin has named
    Keys {
        /// Where the previous page said to continue
        #[arg(long, value_name = "PUBLIC_KEY")]
        from: Option<PublicKey>,
    },
}

/// `None` is every application.
#[derive(Clone, Copy)]
struct Scope(Option<AppId>);

#[derive(Args)]
struct Change {
    /// As `keygen` and `pubkey` print it
    public_key: PublicKey,
    /// kv, log, ledger, an application's id, or all
    #[arg(long, value_name = "APP,APP", value_delimiter = ',', value_parser = parse_scope)]
    read: Vec<Scope>,
    /// The same
    #[arg(long, value_name = "APP,APP", value_delimiter = ',', value_parser = parse_scope)]
    write: Vec<Scope>,
    /// Reading blocks, which show EVERYTHING that any key has done or been told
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

impl Change {
    fn permits(&self) -> Vec<Permit> {
        let reads = self.read.iter().map(|scope| Permit::Read(scope.0));
        reads
            .chain(self.write.iter().map(|scope| Permit::Write(scope.0)))
            .chain(self.blocks.then_some(Permit::Blocks))
            .collect()
    }
}

impl Admin {
    pub async fn run(self, output: Output) -> Result<(), Failure> {
        let (key, operation) = match self.command {
            Command::Grant(change) if change.permits().is_empty() => {
                return Err(Failure::usage("name what to grant: --read APP, --write APP or --blocks"));
            }
            Command::Revoke(change) if change.permits().is_empty() => {
                (change.public_key, Operation::revoke(change.public_key, [Permit::Read(None), Permit::Blocks]))
            }
            Command::Grant(change) => (change.public_key, Operation::grant(change.public_key, change.permits())),
            Command::Revoke(change) => (change.public_key, Operation::revoke(change.public_key, change.permits())),
            Command::Keys { from } => {
                let reply = self.caller.run(Operation::keys(from)).await?;
                let next = reply.result.get(MAX_LISTED_KEYS - 1).map(|(key, _)| key.to_string());
                let keys: Vec<_> = reply.result.iter().map(|(key, its)| rights::as_json(key, its)).collect();
                let lines = reply.result.iter().map(|(key, its)| format!("{key} may {}", rights::in_words(its)));
                return output.page(&reply, json!({"keys": keys, "next": next}), lines, next);
            }
        };
        let reply = self.caller.run(operation).await?;
        let plain =
            format!("From block {} on, key {key:.16} may {}.", reply.height + 1, rights::in_words(&reply.result));
        output.reply(&reply, rights::as_json(&key, &reply.result), plain)
    }
}
