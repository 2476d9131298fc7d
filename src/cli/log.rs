//! `log`.

use clap::{Args, Subcommand};
use quorate_client::{Archive, Operation};
use quorate_types::Height;
use serde_json::json;

use super::data::{Caller, Payload};
use super::runtime::until_stopped;
use super::{Failure, Output};
use crate::render::chain::Block;

#[derive(Args)]
pub struct Log {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    caller: Caller,
}

#[derive(Subcommand)]
enum Command {
    /// Order one record, and print the height of its block
    Append(Payload),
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
                output.reply(&reply, json!({}), reply.height.to_string())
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
