//! Reads an amount from a cell, and never guesses.

use clap::Args;
use quorate_app::ledger::Amount;

use crate::render::{parse_integer, quoted};

#[derive(Args)]
pub struct Units {
    /// Amounts are in whole units, like 12.50, by their asset's registered scale [default: the smallest unit]
    #[arg(long)]
    whole_units: bool,
    /// With that: what comes before the fraction; it is needed only for an amount like 1,250
    #[arg(long, value_name = "MARK", requires = "whole_units", value_parser = [".", ","])]
    decimal_mark: Option<String>,
}

fn is_digits(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|it| it.is_ascii_digit())
}

impl Units {
    /// In the smallest unit.
    pub fn read(&self, text: &str, scale: Option<u8>) -> Result<Amount, String> {
        let flaw = |why: &str| format!("the amount {} {why}", quoted(text));
        let parse = |digits: &str| parse_integer(digits).map_err(|_| flaw("does not fit in 128 bits"));
        let (whole, fraction) = text.split_once(['.', ',']).map_or((text, None), |(whole, rest)| (whole, Some(rest)));
        if !is_digits(whole) || !fraction.is_none_or(is_digits) {
            return Err(flaw("is not plain digits: it can have no sign, symbol, exponent or separator of thousands"));
        }
        if !self.whole_units {
            let hint = "is not a whole number of the smallest unit; remove the fraction, or only if the file is in whole units, give --whole-units";
            return if fraction.is_none() { parse(whole) } else { Err(flaw(hint)) };
        }
        let scale = scale.ok_or_else(|| flaw("is of an asset that is not registered, and so has no whole unit"))?;
        let (scale, fraction) = (usize::from(scale), fraction.unwrap_or_default());
        match &self.decimal_mark {
            Some(mark) if !fraction.is_empty() && !text.contains(mark) => return Err(flaw("has another decimal mark")),
            None if fraction.len() == 3 && whole.len() <= 3 && !whole.starts_with('0') => {
                return Err(flaw(
                    "may have a separator of thousands; if that is its decimal mark, give --decimal-mark",
                ));
            }
            _ => {}
        }
        match fraction.trim_end_matches('0') {
            fraction if fraction.len() > scale => Err(flaw(&format!("has more than its asset's {scale} decimals"))),
            fraction => parse(&format!("{whole}{fraction:0<scale$}")),
        }
    }
}
