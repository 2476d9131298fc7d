//! `ledger`.

use std::time::Duration;

use clap::{Args, Subcommand};
use quorate_app::ledger::{Amount, Cursor, MAX_PAGE_ENTRIES, NewAccount, Transfer};
use quorate_client::Operation;
use quorate_types::Millis;
use serde_json::json;

use super::data::Caller;
use super::keys::key_or_card;
use super::{Failure, Output};
use crate::render::{ledger as rendered, parse_integer};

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
        /// The card or public key that may spend from it [default: this key]
        #[arg(long, value_name = "CARD")]
        owner: Option<std::ffi::OsString>,
        /// It may go below zero, which issues money; only for admins
        #[arg(long)]
        overdraft: bool,
    },
    /// Print an account's balance, which includes what is held
    Balance { name: String },
    /// Print any account's asset and owner, to check before paying it
    Payee { name: String },
    /// Move money; repeating an id never moves it twice
    Transfer(Payment),
    /// Reserve money until the hold is posted, voided or expires
    Hold {
        #[command(flatten)]
        payment: Payment,
        /// How long it lasts, in block time
        #[arg(long = "for", value_name = "DURATION", value_parser = humantime::parse_duration)]
        length: Duration,
    },
    /// Pay a hold
    Post { id: String },
    /// Release a hold
    Void { id: String },
    /// Print one of this key's transfers or holds
    Show { id: String },
    /// List an account's posted transfers, newest first
    History {
        name: String,
        /// Where the previous page said to continue
        #[arg(long, value_name = "CURSOR", value_parser = rendered::parse_cursor)]
        from: Option<Cursor>,
        /// The most transfers to list
        #[arg(long, default_value_t = 100, value_parser = clap::value_parser!(u32).range(1..=i64::from(MAX_PAGE_ENTRIES)))]
        limit: u32,
    },
}

#[derive(Args)]
struct Payment {
    from: String,
    to: String,
    /// A whole number of the asset's smallest unit
    #[arg(allow_negative_numbers = true, value_parser = parse_integer)]
    amount: Amount,
    /// Your own name for it; each key has its own ids
    #[arg(long)]
    id: String,
    /// A note that is kept with it
    #[arg(long, default_value = "", hide_default_value = true)]
    memo: String,
    /// A further leg; they all move, in order, or none does
    #[arg(long, num_args = 3, value_names = ["FROM", "TO", "AMOUNT"], allow_negative_numbers = true)]
    leg: Vec<String>,
}

impl Payment {
    fn into_transfer(self, hold: Option<Duration>) -> Result<Transfer, Failure> {
        let hold = hold.map(|length| length.as_millis().try_into().unwrap_or(Millis::MAX));
        let first = Transfer::new(self.id).with_memo(self.memo).with_hold(hold).leg(self.from, self.to, self.amount);
        let add = |transfer: Transfer, [from, to, amount]: &[String; 3]| {
            let amount = parse_integer(amount).map_err(|why| Failure::usage(why, "Give --leg FROM TO AMOUNT"))?;
            Ok(transfer.leg(from, to, amount))
        };
        self.leg.as_chunks().0.iter().try_fold(first, add)
    }
}

impl Ledger {
    pub async fn run(self, output: Output) -> Result<(), Failure> {
        let Self { command, caller } = self;
        let movement = match command {
            Command::Transfer(payment) => Operation::transfer(payment.into_transfer(None)?),
            Command::Hold { payment, length } => Operation::transfer(payment.into_transfer(Some(length))?),
            Command::Post { id } => Operation::post_hold(id),
            Command::Void { id } => Operation::void_hold(id),
            Command::Open { name, asset, owner, overdraft } => {
                let owner = owner.as_deref().map(key_or_card).transpose()?;
                let reply = caller
                    .run(Operation::open_account(
                        NewAccount::new(name, asset).with_owner(owner.map(|card| card.key)).with_overdraft(overdraft),
                    ))
                    .await?;
                return output.reply(&reply, json!({}), "OK");
            }
            Command::Balance { name } => {
                let reply = caller.run(Operation::account(name)).await?;
                return output.reply(
                    &reply,
                    json!(rendered::Account::from(reply.result.clone())),
                    reply.result.balance.to_string(),
                );
            }
            Command::Payee { name } => {
                let reply = caller.run(Operation::payee(name)).await?;
                let plain = rendered::payee_in_words(&reply.result);
                return output.reply(&reply, json!(rendered::Payee::from(reply.result.clone())), plain);
            }
            Command::Show { id } => {
                let reply = caller.run(Operation::find_transfer(id)).await?;
                let (transfer, standing) = &reply.result;
                let plain =
                    format!("{}: {}", rendered::transfer_in_words(transfer), rendered::standing_in_words(*standing));
                return output.reply(&reply, json!(rendered::Found::from(reply.result.clone())), plain);
            }
            Command::History { name, from, limit } => {
                let reply = caller.run(Operation::history(name, from, limit)).await?;
                let (lines, next) =
                    (reply.result.entries.iter().map(rendered::entry_in_words), reply.result.next.map(hex::encode));
                return output.page(&reply, json!(rendered::Statement::from(reply.result.clone())), lines, next);
            }
        };
        let reply = caller.run(movement).await?;
        output.reply(&reply, json!(rendered::Standing::from(reply.result)), rendered::standing_in_words(reply.result))
    }
}
