//! What admins are asked to approve, in words. Keys are given whole, since an approver must compare them.

use quorate_types::Addresses;
use quorate_types::message::Change;

use super::{rights, words};

fn places(Addresses { peers, clients }: &Addresses) -> String {
    format!("{peers} for peers and {clients} for clients")
}

pub fn in_words(change: &Change) -> String {
    match change {
        Change::AddLearner { id, key, addresses } => {
            format!("add learner {id}, with key {key}, at {}", places(addresses))
        }
        Change::Promote(id) => format!("make learner {id} a voter"),
        Change::Remove(id) => format!("remove replica {id}"),
        Change::RotateKey(id, key) => format!("give replica {id} the key {key}"),
        Change::SetAddresses(id, addresses) => format!("move replica {id} to {}", places(addresses)),
        Change::SetAdmins { admins, threshold } => {
            let keys = admins.iter().map(ToString::to_string).collect::<Vec<_>>().join(", ");
            format!("make these the only admins, of whom {threshold} must approve a change: {keys}")
        }
        Change::Retire => {
            "retire the cluster for good: no replica or client that learns of it serves or uses it again".into()
        }
        Change::SetMode(mode) => format!("switch the cluster to {mode}"),
        Change::Upgrade(versions) => format!("run {versions}; a replica whose program lacks that then stops"),
        Change::Grant(key, permits) => format!("let key {key} {}", rights::permits_in_words(permits)),
        Change::Revoke(key, permits) => format!("no longer let key {key} {}", rights::permits_in_words(permits)),
        Change::SetAllowance(key, mib) => format!("give key {key} {}", rights::limit_in_words(*mib)),
        Change::Run(application, operation) => {
            format!("with the admins' authority, {}", words::asked(*application, operation))
        }
    }
}
