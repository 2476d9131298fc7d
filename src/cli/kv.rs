//! `kv`.

use std::ffi::OsString;
use std::io::{self, IsTerminal};
use std::os::unix::ffi::{OsStrExt, OsStringExt};

use clap::{Args, Subcommand};
use serde_json::json;

use super::data::Payload;
use super::output::{json_bytes, printable};
use super::{Failure, Output, Target};
use crate::app::kv::MAX_PAGE_ENTRIES;
use crate::client::Client;

#[derive(Args)]
pub struct Kv {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    target: Target,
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
        let client = self.target.client()?;
        match self.command {
            Command::Put { key, value } => {
                let height = client.put(key.into_vec(), value.read()?).await?;
                output.result(json!({"height": height}), "OK")
            }
            Command::Get { key } => {
                let value = client.get(key.as_bytes()).await.map_err(Failure::of_read)?;
                let value = value.ok_or_else(|| Failure::no(format!("no such key: {}", printable(key.as_bytes()))))?;
                let json = json!({"key": json_bytes(key.as_bytes()), "value": json_bytes(&value)});
                output.result(json, if io::stdout().is_terminal() { printable(&value).into() } else { value })
            }
            Command::Del { key } => {
                let deleted = client.delete(key.into_vec()).await?;
                output.result(json!({"deleted": deleted}), if deleted { "OK" } else { "OK (there was no such key)" })
            }
            Command::Add { key, amount } => {
                let sum = client.add(key.into_vec(), amount).await?;
                output.result(json!({"value": sum}), sum.to_string())
            }
            Command::Cas { key, value, expect, .. } => {
                match client
                    .compare_and_set(key.into_vec(), expect.as_deref().map(OsStrExt::as_bytes), value.read()?)
                    .await?
                {
                    true => output.result(json!({"swapped": true}), "OK"),
                    false => Err(Failure::no("the key does not hold what was expected, and is unchanged")),
                }
            }
            Command::Scan { prefix, from, limit } => {
                scan(&client, prefix.as_bytes(), from.into_vec(), limit, output).await
            }
        }
    }
}

async fn scan(client: &Client, prefix: &[u8], from: Vec<u8>, limit: u32, output: Output) -> Result<(), Failure> {
    let page = client.scan(prefix, from, limit).await.map_err(Failure::of_read)?;
    let entries = page.entries.iter().map(|(key, value)| json!({"key": json_bytes(key), "value": json_bytes(value)}));
    let json = json!({"entries": entries.collect::<Vec<_>>(), "next": page.next.as_deref().map(json_bytes)});
    let lines: Vec<_> =
        page.entries.iter().map(|(key, value)| format!("{}\t{}", printable(key), printable(value))).collect();
    if output.json || !lines.is_empty() {
        output.result(json, lines.join("\n"))?;
    }
    if let Some(next) = page.next.filter(|_| !output.json) {
        eprintln!("More keys follow. Continue with --from {}", printable(&next));
    }
    Ok(())
}
