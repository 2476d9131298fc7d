//! A party and its keys.

use quorate_types::crypto::PublicKey;
use quorate_types::message::{KeyChange, Party};
use serde_json::{Value, json};

pub fn as_json(Party { id, keys, threshold, retired, .. }: &Party) -> Value {
    let [keys, retired] = [keys, retired].map(|keys| Vec::from_iter(keys.iter().map(PublicKey::to_string)));
    json!({"party": id.to_string(), "keys": keys, "threshold": threshold, "retired": retired})
}

pub fn in_words(Party { id, keys, threshold, retired, .. }: &Party) -> String {
    let (count, retired) = (keys.len(), retired.len());
    let keys = String::from_iter(keys.iter().map(|key| format!("\n  {key}")));
    format!("Party {id} has retired {retired} of its keys. A write takes {threshold} of these {count}:{keys}")
}

pub fn change_in_words(KeyChange { added, removed, threshold, .. }: &KeyChange) -> String {
    let added = added.keys().map(|key| format!("add key {key}"));
    let removed = removed.iter().map(|key| format!("retire key {key}"));
    let threshold = threshold.map(|threshold| format!("set the threshold to {threshold}"));
    format!("for this party, {}", Vec::from_iter(added.chain(removed).chain(threshold)).join(", and "))
}
