//! `log`.

use std::io::IsTerminal;

use clap::{Args, Subcommand};
use quorate_client::{Archive, Operation};
use quorate_types::Height;
use serde_json::json;

use super::data::{Caller, Payload};
use super::runtime::{FOLLOW_PAUSE, until_stopped};
use super::{Failure, Output};
use crate::render::chain::Block;
use crate::render::quoted;
use crate::render::record::Record;

#[derive(Args)]
pub struct Log {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    caller: Caller,
}

#[derive(Subcommand)]
enum Command {
    /// Order one record, and print the height of its block; --json has its number too
    Append(Payload),
    /// Print one of this party's records, by the number that `append` gave it
    Read {
        #[arg(value_parser = clap::value_parser!(u64).range(1..))]
        number: u64,
    },
    /// Print this party's records in order, verified, with no gap; it needs no right to read blocks
    Records {
        /// The number of the first
        #[arg(long, value_name = "NUMBER", default_value_t = 1)]
        from: u64,
        /// Wait for more, until Ctrl-C
        #[arg(long)]
        follow: bool,
    },
    /// Print every block, verified, with no gap or repeat
    Follow {
        /// The first block
        #[arg(long, value_name = "HEIGHT", default_value_t = Height(1))]
        from: Height,
        /// Stop after this block [default: at Ctrl-C]
        #[arg(long, value_name = "HEIGHT")]
        to: Option<Height>,
    },
}

impl Log {
    pub async fn run(self, output: Output) -> Result<(), Failure> {
        match self.command {
            Command::Append(record) => {
                let reply = self.caller.run(Operation::append(record.read()?)).await?;
                // The record is in, whatever becomes of this.
                let number = self.caller.client()?.number_of(&reply).await.ok().flatten();
                if let Some(number) = number.filter(|_| !output.json && std::io::stderr().is_terminal()) {
                    output.notice(format_args!("It is this party's record number {number}."));
                }
                output.reply(&reply, json!({"number": number}), reply.height.to_string())
            }
            Command::Read { number } => {
                self.caller.refuse_receipt()?;
                let record = Record::find(number, &self.caller.client()?, &self.caller.target.archive()?).await?;
                output.line(&record, Output::raw(record.bytes())).map(drop)
            }
            Command::Records { from, follow } => {
                self.caller.refuse_receipt()?;
                until_stopped(records(&self.caller, from, follow, output), Ok(())).await
            }
            Command::Follow { from, to } => {
                self.caller.refuse_receipt()?;
                until_stopped(follow(self.caller.target.archive()?, from, to.unwrap_or(Height::MAX), output), Ok(()))
                    .await
            }
        }
    }
}

async fn follow(archive: Archive, from: Height, to: Height, output: Output) -> Result<(), Failure> {
    let mut follower = archive.follow(from.0);
    follower.check().await?;
    for _ in from.max(Height(1)).through(to) {
        let block = Block::from(&follower.next().await?);
        if !output.line(&block, block.to_string())? {
            break;
        }
    }
    Ok(())
}

async fn records(caller: &Caller, mut from: u64, follows: bool, output: Output) -> Result<(), Failure> {
    let archive = caller.target.archive()?;
    loop {
        let places = match caller.client()?.run(Operation::records(from)).await {
            Err(error) if follows && error.is_outage() => Vec::new(),
            page => page.map_err(quorate_client::Error::of_read)?.result,
        };
        for place in &places {
            for record in Record::all_in(place, &archive).await?.into_iter().filter(|record| record.number >= from) {
                if !output.line(&record, format!("{}. {}", record.number, quoted(record.bytes())))? {
                    return Ok(());
                }
            }
            from = place.first + place.count;
        }
        match places.is_empty() {
            true if follows => tokio::time::sleep(FOLLOW_PAUSE).await,
            true => return Ok(()),
            false => {}
        }
    }
}
