//! `init`.

use std::path::PathBuf;

use clap::Args;
use quorate_client::config::Cluster;
use quorate_types::limits::{MAX_LEARNERS, MAX_VOTERS};
use quorate_types::membership::Mode;
use quorate_types::{ReplicaId, Versions};
use serde_json::json;

use super::files::quoted;
use super::{Failure, Output};
use crate::config::layout::{ClusterSpec, DEFAULT_BASE_PORT, Layout};

#[derive(Args)]
pub struct Shape {
    /// How many replicas vote [default: 4 for pbft, 3 for paxos]
    #[arg(long, value_parser = clap::value_parser!(ReplicaId).range(1..=MAX_VOTERS as i64))]
    replicas: Option<ReplicaId>,
    /// How many more follow and serve the blocks, without a vote
    #[arg(long, default_value_t = 0, value_parser = clap::value_parser!(ReplicaId).range(..=MAX_LEARNERS as i64))]
    learners: ReplicaId,
    /// The protocol
    #[arg(long, value_enum, default_value = "pbft")]
    mode: Mode,
    /// Replica I listens on this port plus 10·I for peers, on the next for clients, and on the one after that for metrics
    #[arg(long, default_value_t = DEFAULT_BASE_PORT, value_name = "PORT")]
    base_port: u16,
    /// Mark the cluster as one for experiments
    #[arg(long)]
    testnet: bool,
}

impl Shape {
    pub fn create(&self, layout: &Layout, versions: Versions, hosts: Vec<String>) -> Result<Cluster, Failure> {
        let for_hosts = (hosts.len().min(MAX_VOTERS + MAX_LEARNERS) as ReplicaId)
            .checked_sub(self.learners)
            .filter(|&voters| voters > 0);
        let voters = self.replicas.or(for_hosts).unwrap_or(self.mode.fewest_voters() as ReplicaId);
        if ![0, usize::from(voters + self.learners)].contains(&hosts.len()) {
            let cause = format!("there are {} replicas, and {} hosts", voters + self.learners, hosts.len());
            return Err(Failure::usage(cause, "Give --hosts one for each replica"));
        }
        let spec = ClusterSpec {
            learners: self.learners,
            testnet: self.testnet,
            hosts,
            ..ClusterSpec::new(self.mode, voters, self.base_port)
        };
        layout.create_amended(spec, |genesis, _| genesis.versions = versions).map_err(|error| {
            match layout.cluster_file().exists() {
                true => Failure::usage(
                    error,
                    format!("Choose another folder, or run this cluster: quorate dev {}", quoted(&layout.0)),
                ),
                false => Failure::usage(
                    error,
                    "Give a new folder that this user may write, and a --base-port with room above it",
                ),
            }
        })
    }
}

#[derive(Args)]
pub struct Init {
    /// The folder to write; nothing in it is overwritten
    dir: PathBuf,
    /// Each replica's host, in the order of their ids, as for containers that share the folder [default: loopback]
    #[arg(long, value_name = "HOST,HOST", value_delimiter = ',')]
    hosts: Vec<String>,
    #[command(flatten)]
    shape: Shape,
}

impl Init {
    pub fn run(self, versions: Versions, output: Output) -> Result<(), Failure> {
        let layout = Layout(self.dir);
        let cluster = self.shape.create(&layout, versions, self.hosts)?;
        let members = cluster.members();
        members.faults().warning().iter().for_each(|warning| output.warn(warning));
        let json = json!({
            "cluster": members.cluster().to_string(),
            "mode": members.genesis().mode,
            "voters": members.faults().voters(),
            "learners": members.genesis().learners.len(),
            "tolerated_faults": members.faults().tolerated(),
        });
        let (folder, first) = (quoted(&layout.0), quoted(layout.node_file(0)));
        let plain = format!(
            "Wrote cluster {:.16} to {folder}: {members}.\nRun them all:  quorate dev {folder}\nOr run one:    quorate run {first}",
            members.cluster(),
        );
        output.result(json, plain)
    }
}
