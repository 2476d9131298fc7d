//! `admin allowance`, and what `admin set-allowance` prints.

use std::ffi::OsStr;

use quorate_client::config::Cluster;
use quorate_client::{Operation, Reply};
use quorate_types::crypto::PublicKey;
use serde_json::json;

use crate::cli::data::Caller;
use crate::cli::keys::key_or_card;
use crate::cli::{Failure, Output};
use crate::render::cluster::{UPGRADE, older_rules};
use crate::render::rights::{allowance_in_words, limit_in_words};

pub fn require_allowances(cluster: &Cluster) -> Result<(), Failure> {
    match older_rules(cluster.members()).filter(|_| cluster.members().version() < 2) {
        Some(words) => Err(Failure::no(format!("{words}, such as allowances"), UPGRADE)),
        None => Ok(()),
    }
}

pub async fn show(whose: Option<&OsStr>, caller: &Caller, output: Output) -> Result<(), Failure> {
    let key = whose
        .map_or_else(|| caller.target.key().map(|own| own.public()), |text| key_or_card(text).map(|card| card.key))?;
    require_allowances(&caller.target.survey().await?.cluster)?;
    let reply = caller.run(Operation::allowance(key)).await?;
    let json = json!({"key": key.to_string(), "mib_per_hour": reply.result.mib_per_hour, "used_bytes": reply.result.used_bytes});
    output.reply(&reply, json, format!("Key {key:.16} has {}.", allowance_in_words(reply.result)))
}

pub async fn set(key: PublicKey, mib_per_hour: Option<u32>, caller: &Caller, output: Output) -> Result<(), Failure> {
    require_allowances(&caller.target.survey().await?.cluster)?;
    show_setting(&key, mib_per_hour, &caller.run(Operation::set_allowance(key, mib_per_hour)).await?, output)
}

pub fn show_setting<T>(
    key: &PublicKey,
    mib_per_hour: Option<u32>,
    reply: &Reply<T>,
    output: Output,
) -> Result<(), Failure> {
    let plain = format!("From block {} on, key {key:.16} has {}.", reply.height + 1, limit_in_words(mib_per_hour));
    output.reply(reply, json!({"key": key.to_string(), "mib_per_hour": mib_per_hour}), plain)
}
