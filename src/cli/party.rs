//! `party`.

use std::ffi::{OsStr, OsString};
use std::path::Path;

use clap::{Args, Subcommand};
use quorate_client::Operation;
use quorate_types::message::{Consent, KeyChange};
use serde_json::json;

use super::data::Caller;
use super::files::load_key;
use super::keys::key_or_card;
use super::{Failure, Output};
use crate::render::party;

#[derive(Args)]
#[command(
    after_help = "A party owns accounts, ids and rights. It is named by its first key, and keeps them if its keys change."
)]
pub struct PartyCommands {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    caller: Caller,
}

#[derive(Subcommand)]
enum Command {
    /// Print this key's party, with its keys and threshold
    Show,
    /// Let a new key act for this party too
    AddKey {
        /// The new private key, or what `party consent` printed for it
        #[arg(value_name = "KEY|CONSENT")]
        new: OsString,
    },
    /// Retire one of this party's keys for good
    RemoveKey {
        /// A card, or a public key
        #[arg(value_name = "CARD")]
        old: OsString,
    },
    /// Retire a key and add a new one, in one step
    ReplaceKey {
        /// A card, or a public key
        #[arg(value_name = "CARD")]
        old: OsString,
        /// The new private key, or what `party consent` printed for it
        #[arg(value_name = "KEY|CONSENT")]
        new: OsString,
    },
    /// Say how many of its keys must send the same write before it runs
    SetThreshold { threshold: u16 },
    /// With a new key, offline: print its consent to join a party, for `add-key` on another machine
    Consent {
        /// As `party show` prints it, or the card of its first key
        party: OsString,
    },
}

impl PartyCommands {
    pub async fn run(self, output: Output) -> Result<(), Failure> {
        let (Self { command, caller }, change) = (self, KeyChange::default());
        let operation = match command {
            Command::Consent { party } => {
                caller.refuse_receipt()?;
                let consent = caller.target.cluster()?.consent(&key_or_card(&party)?.key, &caller.target.key()?)?;
                return output.result(json!({"consent": consent.to_string()}), consent.to_string());
            }
            Command::Show => Operation::party(),
            Command::AddKey { new } => Operation::change_keys(change.with_key(consent_of(&new, &caller).await?)),
            Command::RemoveKey { old } => Operation::change_keys(change.without_key(key_or_card(&old)?.key)),
            Command::ReplaceKey { old, new } => Operation::change_keys(
                change.without_key(key_or_card(&old)?.key).with_key(consent_of(&new, &caller).await?),
            ),
            Command::SetThreshold { threshold } => Operation::change_keys(change.with_threshold(threshold)),
        };
        let reply = caller.run(operation).await?;
        output.reply(&reply, party::as_json(&reply.result), party::in_words(&reply.result))
    }
}

async fn consent_of(text: &OsStr, caller: &Caller) -> Result<Consent, Failure> {
    if let Ok(consent) = text.to_string_lossy().parse() {
        return Ok(consent);
    }
    let key = load_key(Path::new(text)).map_err(|why| {
        Failure::usage(why, "For a key that is elsewhere, give what `quorate party consent` prints there")
    })?;
    let party = caller.read(Operation::party()).await?.result.id;
    Ok(caller.target.cluster()?.consent(&party, &key)?)
}
