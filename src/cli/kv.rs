//! `kv`.

use std::ffi::OsString;
use std::os::unix::ffi::{OsStrExt, OsStringExt};

use clap::{Args, Subcommand};
use quorate_app::kv::MAX_PAGE_ENTRIES;
use quorate_client::Operation;
use quorate_types::text::printable;
use serde_json::json;

use super::data::{Caller, Payload};
use super::{Failure, Output};
use crate::render::{Bytes, Integer, KvPage};

#[derive(Args)]
pub struct Kv {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    caller: Caller,
}

#[derive(Subcommand)]
enum Command {
    /// Set a key
    Put {
        key: OsString,
        #[command(flatten)]
        value: Payload,
    },
    /// Print a key's value; exit 1 if it has none
    Get { key: OsString },
    /// Remove a key, if it exists
    Del { key: OsString },
    /// Add to an integer, which starts at 0, and print the sum
    Add {
        key: OsString,
        #[arg(allow_negative_numbers = true)]
        amount: i64,
    },
    /// Set a key only if it holds what is expected; exit 1 if it does not
    Cas {
        key: OsString,
        #[command(flatten)]
        value: Payload,
        /// The value that the key must hold
        #[arg(long, value_name = "OLD", required_unless_present = "absent", allow_negative_numbers = true)]
        expect: Option<OsString>,
        /// The key must not exist
        #[arg(long, conflicts_with = "expect")]
        absent: bool,
    },
    /// List keys and values in key order, separated by a tab
    Scan {
        #[arg(default_value = "", hide_default_value = true)]
        prefix: OsString,
        /// The key to start at
        #[arg(long, default_value = "", hide_default_value = true, value_name = "KEY")]
        from: OsString,
        /// The most keys to list
        #[arg(long, default_value_t = 1000, value_parser = clap::value_parser!(u32).range(1..=i64::from(MAX_PAGE_ENTRIES)))]
        limit: u32,
    },
}

impl Kv {
    pub async fn run(self, output: Output) -> Result<(), Failure> {
        let Self { command, caller } = self;
        match command {
            Command::Put { key, value } => {
                output.reply(&caller.run(Operation::put(key.into_vec(), value.read()?)).await?, json!({}), "OK")
            }
            Command::Get { key } => {
                let reply = caller.run(Operation::get(key.as_bytes())).await?;
                let missing = || {
                    Failure::no(
                        format!("no such key: {}", printable(key.as_bytes())),
                        "`quorate kv scan` lists the keys",
                    )
                };
                let value = reply.result.as_ref().ok_or_else(missing)?;
                let json = json!({"key": Bytes::from(key.into_vec()), "value": Bytes::from(value.clone())});
                output.reply(&reply, json, Output::raw(value))
            }
            Command::Del { key } => {
                let reply = caller.run(Operation::delete(key.into_vec())).await?;
                let plain = if reply.result { "OK" } else { "OK (there was no such key)" };
                output.reply(&reply, json!({"deleted": reply.result}), plain)
            }
            Command::Add { key, amount } => {
                let reply = caller.run(Operation::add(key.into_vec(), amount)).await?;
                output.reply(&reply, json!({"value": Integer::from(reply.result)}), reply.result.to_string())
            }
            Command::Cas { key, value, expect, .. } => {
                let expected = expect.as_deref().map(OsStrExt::as_bytes);
                let reply = caller.run(Operation::compare_and_set(key.into_vec(), expected, value.read()?)).await?;
                match reply.result {
                    true => output.reply(&reply, json!({"swapped": true}), "OK"),
                    false => Err(Failure::no(
                        "the key does not hold what was expected, and is unchanged",
                        "Read it again with `quorate kv get`",
                    )),
                }
            }
            Command::Scan { prefix, from, limit } => {
                let reply = caller.run(Operation::scan(prefix.into_vec(), from.into_vec(), limit)).await?;
                let lines =
                    reply.result.entries.iter().map(|(key, value)| format!("{}\t{}", printable(key), printable(value)));
                let next = reply.result.next.as_deref().map(printable);
                output.page(&reply, json!(KvPage::from(reply.result.clone())), lines, next)
            }
        }
    }
}
