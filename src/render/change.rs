//! What admins are asked to approve, in words. Keys are given whole, since an approver must compare them.

use quorate_client::config::Cluster;
use quorate_types::crypto::PublicKey;
use quorate_types::message::{Change, Proposal};
use quorate_types::{Addresses, Name, ReplicaId};

use super::{rights, words};

fn places(Addresses { peers, clients }: &Addresses) -> String {
    format!("{peers} for peers and {clients} for clients")
}

/// With the names that it gives. The other names are the cluster file's, which the proposer cannot choose.
pub fn of_proposal(proposal: &Proposal, cluster: Option<&Cluster>) -> String {
    let known = |key| Name::aside(cluster.and_then(|cluster| cluster.name(key)));
    let names = proposal.names.iter().map(|(key, name)| format!("call key {key}{} \"{name}\"", known(key)));
    let change = Some(described(&proposal.change, cluster)).filter(|words| !words.is_empty());
    Vec::from_iter(change.into_iter().chain(names)).join("; and ")
}

pub fn in_words(change: &Change) -> String {
    described(change, None)
}

fn described(change: &Change, cluster: Option<&Cluster>) -> String {
    let member = |&id: &ReplicaId| format!("{id}{}", Name::aside(cluster.and_then(|cluster| cluster.member_name(id))));
    let holder = |key: &PublicKey| format!("{key}{}", Name::aside(cluster.and_then(|cluster| cluster.name(key))));
    match change {
        Change::AddLearner { id, key, addresses } => {
            format!("add learner {id}, with key {key}, at {}", places(addresses))
        }
        Change::Replace { old, id, key, addresses } => {
            format!("replace replica {} by a new replica {id}, with key {key}, at {}", member(old), places(addresses))
        }
        Change::Promote(id) => format!("make learner {} a voter", member(id)),
        Change::Remove(id) => format!("remove replica {}", member(id)),
        Change::RotateKey(id, key) => format!("give replica {} the key {key}", member(id)),
        Change::SetAddresses(id, addresses) => format!("move replica {} to {}", member(id), places(addresses)),
        Change::SetAdmins { admins, threshold } => {
            let keys = Vec::from_iter(admins.iter().map(holder)).join(", ");
            format!("make these the only admins, of whom {threshold} must approve a change: {keys}")
        }
        Change::Retire => {
            "retire the cluster for good: no replica or client that learns of it serves or uses it again".into()
        }
        Change::SetMode(mode) => format!("switch the cluster to {mode}"),
        Change::SetRules(rules) => {
            let before = cluster.map(|cluster| format!(", in place of {}", cluster.members().rules()));
            format!("make these the rules: {rules}{}", before.unwrap_or_default())
        }
        Change::Upgrade(versions) => format!("run {versions}; a replica whose program lacks that then stops"),
        Change::Grant(key, permits) => format!("let key {} {}", holder(key), rights::permits_in_words(permits)),
        Change::Revoke(key, permits) => {
            format!("no longer let key {} {}", holder(key), rights::permits_in_words(permits))
        }
        Change::SetAllowance(key, mib) => format!("give key {} {}", holder(key), rights::limit_in_words(*mib)),
        Change::Run(application, operation) => {
            format!("with the admins' authority, {}", words::asked(*application, operation))
        }
        Change::ReplaceKey { old, new, alone } => {
            let instead = if *alone { "all of its keys" } else { "that one" };
            format!(
                "give the party of key {}, with all that it owns, the key {} in place of {instead}",
                holder(old),
                holder(new)
            )
        }
        Change::Deploy { name, digest, argument } => {
            let argument = Some(words::quoted(argument)).filter(|_| !argument.is_empty());
            let argument = argument.map(|text| format!(", with the argument {text}")).unwrap_or_default();
            format!("deploy as module {name} the file whose SHA-256 is {digest}{argument}")
        }
        Change::Disable(name) => format!("disable module {name}"),
        Change::NameMembers | Change::NameClients => String::new(),
    }
}
