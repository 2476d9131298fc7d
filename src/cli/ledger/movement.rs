//! The commands that move or reserve money.

use std::time::Duration;

use clap::{Args, Subcommand};
use quorate_app::ledger::{Amount, Ref, Reversal, Status, Step, Transfer};
use quorate_client::Operation;
use quorate_types::Millis;
use serde_json::json;

use super::MetadataFlags;
use crate::cli::data::Caller;
use crate::cli::{Failure, Output};
use crate::render::{ledger as rendered, parse_integer};

#[derive(Subcommand)]
pub enum Movement {
    /// Move money; repeating an id never moves it twice
    Transfer(Payment),
    /// Reserve money until the hold is posted, voided or expires
    Hold {
        #[command(flatten)]
        payment: Payment,
        #[command(flatten)]
        lifetime: Lifetime,
        /// Only this account's owner may post or void it [default: only you]
        #[arg(long, value_name = "ACCOUNT")]
        settler: Option<String>,
    },
    /// Propose legs from several owners, and accept your own; all move once each owner has accepted, or none does
    #[command(mut_arg("leg", |leg| leg.required(true).help("One leg; give it for each")))]
    Offer {
        #[command(flatten)]
        legs: Legs,
        #[command(flatten)]
        lifetime: Lifetime,
        #[command(flatten)]
        label: Label,
    },
    /// Accept an offer, which reserves your legs; read it first with `show --ref`
    Accept {
        /// The offer's
        #[arg(long = "ref", value_name = "REF")]
        reference: Ref,
    },
    /// Pay a hold
    Post {
        #[command(flatten)]
        which: Which,
        /// Pay only this much, and release the rest
        #[arg(long, allow_negative_numbers = true, value_parser = parse_integer::<Amount>)]
        amount: Option<Amount>,
    },
    /// Release a hold, or call off an offer that is still open
    Void(Which),
    /// Pay back some or all of what a transfer paid you
    Reverse {
        /// That transfer's
        #[arg(long = "ref", value_name = "REF")]
        reference: Ref,
        /// How much [default: all that is left]
        #[arg(long, allow_negative_numbers = true, value_parser = parse_integer::<Amount>)]
        amount: Option<Amount>,
        /// Which leg, as `show --ref` counts them [default: each that paid you]
        #[arg(long, value_name = "NUMBER")]
        leg: Option<u32>,
        #[command(flatten)]
        label: Label,
    },
}

#[derive(Args)]
#[group(required = true, multiple = false)]
pub struct Which {
    /// The id of one that you made
    pub id: Option<String>,
    /// The ref of any that you have a part in
    #[arg(long = "ref", value_name = "REF")]
    pub reference: Option<Ref>,
}

#[derive(Args)]
pub struct Lifetime {
    /// How long it lasts, in block time
    #[arg(long = "for", value_name = "DURATION", value_parser = humantime::parse_duration)]
    length: Duration,
}

impl Lifetime {
    fn millis(&self) -> Option<Millis> {
        Some(self.length.as_millis().try_into().unwrap_or(Millis::MAX))
    }
}

#[derive(Args)]
pub struct Label {
    /// Your own name for it; each party has its own ids
    #[arg(long)]
    id: String,
    /// A note that is kept with it
    #[arg(long, default_value = "", hide_default_value = true)]
    memo: String,
    #[command(flatten)]
    metadata: MetadataFlags,
}

impl Label {
    fn into_transfer(self) -> Result<Transfer, Failure> {
        Ok(Transfer::new(self.id).with_memo(self.memo).with_metadata(self.metadata.collect()?))
    }
}

#[derive(Args)]
pub struct Legs {
    /// A further leg; they all move, in order, or none does
    #[arg(long, num_args = 3, value_names = ["FROM", "TO", "AMOUNT"], allow_negative_numbers = true)]
    leg: Vec<String>,
}

impl Legs {
    fn add_to(&self, transfer: Transfer) -> Result<Transfer, Failure> {
        self.leg.as_chunks().0.iter().try_fold(transfer, |transfer, [from, to, amount]| {
            let amount: Amount =
                parse_integer(amount).map_err(|why| Failure::usage(why, "Give --leg FROM TO AMOUNT"))?;
            Ok(transfer.leg(from, to, amount))
        })
    }
}

#[derive(Args)]
pub struct Payment {
    from: String,
    to: String,
    /// A whole number of the asset's smallest unit
    #[arg(allow_negative_numbers = true, value_parser = parse_integer::<Amount>)]
    amount: Amount,
    #[command(flatten)]
    label: Label,
    #[command(flatten)]
    legs: Legs,
}

impl Payment {
    fn into_transfer(self) -> Result<Transfer, Failure> {
        self.legs.add_to(self.label.into_transfer()?.leg(self.from, self.to, self.amount))
    }
}

pub async fn own_ref(id: &str, caller: &Caller) -> Result<Ref, Failure> {
    Ok(Ref::of(&caller.client()?.party_id().await?, id))
}

impl Which {
    fn of(reference: Ref) -> Self {
        Self { id: None, reference: Some(reference) }
    }

    /// For after the operation, whose result must be shown even if this fails.
    pub async fn resolve(&self, caller: &Caller) -> Option<Ref> {
        match &self.id {
            Some(id) => own_ref(id, caller).await.ok(),
            None => self.reference,
        }
    }

    async fn settle(
        self,
        step: Step,
        caller: &Caller,
    ) -> Result<(Operation<quorate_app::ledger::Standing>, Self), Failure> {
        let id = self.id.as_deref().unwrap_or_default();
        let operation = match (self.reference, step) {
            (Some(reference), _) => Operation::settle(reference, step),
            (None, Step::Post(None)) => Operation::post_hold(id),
            (None, Step::Void) => Operation::void_hold(id),
            (None, _) => Operation::settle(own_ref(id, caller).await?, step),
        };
        Ok((operation, self))
    }
}

impl Movement {
    pub async fn run(self, caller: &Caller, output: Output) -> Result<(), Failure> {
        let make = |transfer: Transfer| {
            let which = Which { id: Some(transfer.id.clone()), reference: None };
            (Operation::transfer(transfer), which)
        };
        let accepts = matches!(self, Self::Accept { .. });
        let (operation, which) = match self {
            Self::Transfer(payment) => make(payment.into_transfer()?),
            Self::Hold { payment, lifetime, settler } => {
                make(payment.into_transfer()?.with_hold(lifetime.millis()).with_settler(settler))
            }
            Self::Offer { legs, lifetime, label } => {
                make(legs.add_to(label.into_transfer()?)?.with_offer(lifetime.millis()))
            }
            Self::Reverse { reference, amount, leg, label } => {
                make(label.into_transfer()?.reversing(Reversal::new(reference, leg, amount)))
            }
            Self::Accept { reference } => Which::of(reference).settle(Step::Accept, caller).await?,
            Self::Post { which, amount } => which.settle(Step::Post(amount), caller).await?,
            Self::Void(which) => which.settle(Step::Void, caller).await?,
        };
        let reply = caller.run(operation).await?;
        // Another party needs the ref of what is still open.
        let shows_ref = output.json || matches!(reply.result.status, Status::Held | Status::Offered);
        let reference = if shows_ref { which.resolve(caller).await } else { None };
        let plain =
            [if accepts { "accepted; it is " } else { "" }, &rendered::standing_in_words(reply.result)].concat();
        let plain = reference.map_or(plain.clone(), |reference| format!("{plain}. Its ref is {reference}"));
        output.reply(&reply, json!(rendered::Standing::new(reference, reply.result)), plain)
    }
}
