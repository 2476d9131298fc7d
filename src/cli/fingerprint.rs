//! `fingerprint`, whose account of a cluster file `genesis` prints too.

use quorate_client::config::Cluster;
use quorate_types::Name;
use quorate_types::membership::ClientPolicy;
use serde_json::json;

use super::{Failure, Output};

pub fn describe(cluster: &Cluster, output: Output) -> Result<(), Failure> {
    let (members, fingerprint) = (cluster.members(), cluster.epoch_chain().fingerprint().to_string());
    let (charter, genesis) = (members.charter(), members.genesis());
    let mut lines = vec![format!("Cluster {:.16}, from epoch {}: {members}.", members.cluster(), members.epoch())];
    lines.extend(
        genesis.origin.map(|old| format!("It carries on from block {} of cluster {:.16}.", old.height, old.cluster)),
    );
    lines.extend(cluster.retirement().map(|_| "The admins have retired it.".into()));
    lines.extend(genesis.testnet.then(|| "It is a testnet, whose replicas may misbehave on purpose.".into()));
    let (mut replicas, named) = (Vec::new(), |key| Name::aside(cluster.name(key)));
    for (&id, key) in charter.voters.iter().chain(&charter.learners) {
        let (learner, at) = (!members.is_voter(id), cluster.addresses(id));
        lines.push(format!(
            "  {} {id:<3} {key}  {} {}{}{}",
            if learner { "learner" } else { "replica" },
            at.peers,
            at.clients,
            named(key),
            charter.extension.replaces.get(&id).map(|old| format!(", to replace replica {old}")).unwrap_or_default(),
        ));
        replicas.push(
            json!({"id": id, "name": cluster.name(key), "key": key.to_string(), "learner": learner, "peers": at.peers, "clients": at.clients}),
        );
    }
    lines.push(format!("A change needs {} of these admins:", charter.threshold));
    lines.extend(charter.admins.iter().map(|key| format!("  {key}{}", named(key))));
    match &genesis.clients {
        ClientPolicy::Anyone => lines.push("Any key may be a client.".into()),
        ClientPolicy::Listed(keys) => {
            lines.extend(keys.iter().map(|key| format!("Founding client {key}{}", named(key))))
        }
    }
    lines.push(format!("It runs {}.", charter.versions));
    lines.push(format!("Rules: {}.", members.rules()));
    lines.push(format!("Fingerprint: {fingerprint}\nCompare it with every other party, by a way that you both trust."));
    let json = json!({
        "cluster": members.cluster().to_string(),
        "fingerprint": fingerprint,
        "epoch": members.epoch(),
        "retired": cluster.retirement().is_some(),
        "mode": members.mode(),
        "replicas": replicas,
        "admins": Vec::from_iter(charter.admins.iter().map(ToString::to_string)),
        "threshold": charter.threshold,
        "versions": charter.versions,
    });
    output.result(json, lines.join("\n"))
}
