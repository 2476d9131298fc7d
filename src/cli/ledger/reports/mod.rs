//! The commands that read the ledger.

mod statement;
mod trial_balance;

use std::ffi::OsString;

use clap::{Args, Subcommand};
use quorate_app::ledger::{Cursor, MAX_PAGE_ENTRIES, Moment, Period};
use quorate_client::Operation;
use serde_json::json;

use super::movement::Which;
use crate::cli::data::Caller;
use crate::cli::keys::key_or_card;
use crate::cli::runtime::until_stopped;
use crate::cli::{Failure, Output, files};
use crate::render::Integer;
use crate::render::ledger::{self as rendered, Date};

#[derive(Subcommand)]
pub enum Report {
    /// Print an account's balance, which includes what is held
    Balance {
        name: String,
        #[command(flatten)]
        when: When,
    },
    /// Print any account's asset, owner and state, to check before paying it
    Payee { name: String },
    /// Print an asset's scale, issuer and cap
    Asset { name: String },
    /// Print a transfer, a hold or an offer; with --ref, its receipt shows only what you may see
    Show(Which),
    /// List your accounts, or as an auditor everybody's
    Accounts {
        /// Only those whose names start with this
        #[arg(default_value = "", hide_default_value = true)]
        prefix: String,
        /// Where the previous page said to continue
        #[arg(long, value_name = "NAME", default_value = "", hide_default_value = true)]
        from: String,
        #[command(flatten)]
        page: PageSize,
        #[command(flatten)]
        when: When,
    },
    /// List an account's posted transfers, newest first
    History {
        name: String,
        /// Where the previous page said to continue
        #[arg(long, value_name = "CURSOR", value_parser = rendered::parse_cursor::<32>)]
        from: Option<Cursor>,
        #[command(flatten)]
        page: PageSize,
    },
    /// Print all of an account's entries between two dates, oldest first
    Statement(statement::Statement),
    /// Print every balance at one moment, and each asset's sum
    TrialBalance(trial_balance::TrialBalance),
    /// Print this party's events in order, with no gap
    Events(Events),
}

#[derive(Args)]
pub struct PageSize {
    /// The most to list
    #[arg(long, default_value_t = 100, value_parser = clap::value_parser!(u32).range(1..=i64::from(MAX_PAGE_ENTRIES)))]
    limit: u32,
}

#[derive(Args)]
pub struct When {
    /// As of the end of this day in UTC, or of this instant: 2026-12-31, 2026-12-31T17:30:00Z
    #[arg(long, value_name = "DATE", value_parser = rendered::parse_date)]
    at: Option<Date>,
    /// As of the end of this block
    #[arg(long)]
    height: Option<u64>,
}

impl When {
    fn moment(&self) -> Moment {
        rendered::moment(self.height, self.at)
    }

    async fn require_reached(&self, caller: &Caller) -> Result<(), Failure> {
        match self.height {
            Some(height) => Ok(caller.client()?.require_block(height).await?),
            None => Ok(()),
        }
    }
}

#[derive(Args)]
pub struct Events {
    /// The number of the first
    #[arg(long, value_name = "NUMBER", default_value_t = 1)]
    from: u64,
    /// Wait for more, until Ctrl-C
    #[arg(long)]
    follow: bool,
    /// As an auditor: another party's
    #[arg(long, value_name = "CARD")]
    party: Option<OsString>,
}

/// A block that has ended, so that all the pages of a report are of one moment.
async fn present_height(caller: &Caller) -> Result<u64, Failure> {
    caller.refuse_receipt()?;
    Ok(caller.client()?.present_height().await?)
}

impl Report {
    pub async fn run(self, caller: &Caller, output: Output) -> Result<(), Failure> {
        match self {
            Self::Balance { name, when } if when.moment() == Moment::NOW => {
                let reply = caller.run(Operation::account(name)).await?;
                let json = json!(rendered::Account::from(reply.result.clone()));
                output.reply(&reply, json, reply.result.balance.to_string())
            }
            Self::Balance { name, when } => {
                let period = Period { after: when.moment(), until: when.moment() };
                when.require_reached(caller).await?;
                let reply = caller.run(Operation::statement(name, period, None, 1)).await?;
                let json = json!({"asset": reply.result.asset, "balance": Integer::from(reply.result.opening)});
                output.reply(&reply, json, reply.result.opening.to_string())
            }
            Self::Payee { name } => {
                let reply = caller.run(Operation::payee(name)).await?;
                let plain = rendered::payee_in_words(&reply.result);
                output.reply(&reply, json!(rendered::Payee::from(reply.result.clone())), plain)
            }
            Self::Asset { name } => {
                let reply = caller.run(Operation::asset(name)).await?;
                output.reply(&reply, json!(rendered::Asset::from(reply.result)), rendered::asset_in_words(reply.result))
            }
            Self::Show(Which { reference: Some(reference), .. }) => {
                let reply = caller.run(Operation::transfer_by_ref(reference)).await?;
                let plain = rendered::details_in_words(&reply.result);
                output.reply(&reply, json!(rendered::Details::from(reply.result.clone())), plain)
            }
            Self::Show(which) => {
                let reply = caller.run(Operation::find_transfer(which.id.as_deref().unwrap_or_default())).await?;
                let ((transfer, standing), reference) = (&reply.result, which.resolve(caller).await);
                let mut plain =
                    format!("{}: {}", rendered::transfer_in_words(transfer), rendered::standing_in_words(*standing));
                plain.extend(reference.map(|reference| format!(". Its ref is {reference}")));
                output.reply(&reply, json!(rendered::Found::new(reference, reply.result.clone())), plain)
            }
            Self::Accounts { prefix, from, page, when } => {
                when.require_reached(caller).await?;
                let reply = caller.run(Operation::accounts(prefix, from, when.moment(), page.limit)).await?;
                let lines = reply.result.accounts.iter().map(rendered::account_in_words);
                let next = reply.result.next.as_ref().map(|name| files::pasteable(name.as_bytes()));
                output.page(&reply, json!(rendered::AccountPage::from(reply.result.clone())), lines, next)
            }
            Self::History { name, from, page } => {
                let reply = caller.run(Operation::history(name, from, page.limit)).await?;
                let (lines, next) =
                    (reply.result.entries.iter().map(rendered::entry_in_words), reply.result.next.map(hex::encode));
                output.page(&reply, json!(rendered::Statement::from(reply.result.clone())), lines, next)
            }
            Self::Statement(statement) => statement.run(caller, output).await,
            Self::TrialBalance(trial_balance) => trial_balance.run(caller, output).await,
            Self::Events(events) => until_stopped(events.run(caller, output), Ok(())).await,
        }
    }
}

impl Events {
    async fn run(self, caller: &Caller, output: Output) -> Result<(), Failure> {
        caller.refuse_receipt()?;
        let party = self.party.as_deref().map(key_or_card).transpose()?.map(|card| card.key);
        let mut events = caller.client()?.follow_events(party, self.from);
        while let Some(event) = if self.follow { Some(events.next().await?) } else { events.next_if_any().await? } {
            let plain = rendered::event_in_words(&event);
            if !output.line(&rendered::Event::from(event), plain)? {
                break;
            }
        }
        Ok(())
    }
}
