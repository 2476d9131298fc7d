//! `dev`: a whole cluster in one terminal.

use std::path::PathBuf;
use std::time::Duration;

use clap::Args;
use quorate_client::config::Cluster;
use quorate_client::{Error, survey};
use quorate_types::Versions;
use serde_json::json;
use tokio::signal::unix::{SignalKind, signal};

use super::files::{CHECK_FOLDER, cannot_write, load_cluster, load_key, quoted};
use super::init::Shape;
use super::runtime::until_stopped;
use super::{Failure, Output};
use crate::config::layout::Layout;
use crate::testnet::LocalCluster;

const START_TIMEOUT: Duration = Duration::from_secs(60);

#[derive(Args)]
pub struct Dev {
    /// The cluster's folder; it is made, as `init` would, if it holds no cluster
    #[arg(default_value = "quorate-dev")]
    dir: PathBuf,
    #[command(flatten)]
    shape: Shape,
}

impl Dev {
    pub async fn run(self, versions: Versions, output: Output) -> Result<(), Failure> {
        let layout = Layout(std::path::absolute(&self.dir).map_err(cannot_write(&self.dir))?);
        let cluster = match layout.cluster_file().exists() {
            true => load_cluster(&layout.cluster_file())?,
            false => self.shape.create(&layout, versions, Vec::new())?,
        };
        let mut replicas = LocalCluster::new(std::env::current_exe().map_err(Failure::of_host)?, layout);
        let outcome = until_stopped(supervise(&mut replicas, &cluster, output), Ok(())).await;
        replicas.shut_down();
        outcome
    }
}

async fn supervise(replicas: &mut LocalCluster, cluster: &Cluster, output: Output) -> Result<(), Failure> {
    cluster.members().faults().warning().iter().for_each(|warning| tracing::warn!("{warning}"));
    let key = load_key(&replicas.layout().client_key())?;
    let mut child_ended = signal(SignalKind::child()).map_err(Failure::of_host)?;
    // A member that was added later may live elsewhere.
    let layout = replicas.layout().clone();
    for (id, _) in cluster.members().all().filter(|&(id, _)| layout.node_file(id).exists()) {
        replicas
            .start(id, &[])
            .map_err(|error| Failure::usage(format!("cannot start replica {id}: {error}"), CHECK_FOLDER))?;
    }
    let answered = tokio::select! {
        survey = survey::statuses_once_voting(cluster, &key, START_TIMEOUT, START_TIMEOUT) => survey.require_quorum(),
        _ = child_ended.recv() => Err(Error::NoAnswer),
    };
    if let Some(&(id, _)) = replicas.reap().first() {
        return Err(Failure::relayed(format!("replica {id} did not start: {}", replicas.last_words(id))));
    }
    answered.map_err(|error| match error {
        Error::Mismatch(_) => Failure::usage(
            "another cluster answers on this one's ports",
            "Stop it, or give a new folder and another --base-port",
        ),
        _ => Failure::no_quorum("the replicas do not answer", format!("See {}", replicas.log_file(0).display())),
    })?;
    introduce(replicas, cluster, output)?;
    while child_ended.recv().await.is_some() {
        for (id, ending) in replicas.reap() {
            let file = quoted(replicas.layout().node_file(id));
            tracing::warn!("replica {id} ended ({ending}). To bring it back: quorate run {file}");
        }
    }
    Ok(())
}

fn introduce(replicas: &LocalCluster, cluster: &Cluster, output: Output) -> Result<(), Failure> {
    let (layout, members) = (replicas.layout(), cluster.members());
    let processes = || members.all().filter_map(|(id, _)| Some((id, replicas.pid(id)?, replicas.log_file(id))));
    let json = json!({
        "cluster_file": layout.cluster_file().to_string_lossy(),
        "key_file": layout.client_key().to_string_lossy(),
        "replicas": processes().map(|(id, pid, log)| json!({"id": id, "pid": pid, "log_file": log.to_string_lossy()})).collect::<Vec<_>>(),
    });
    let list: String =
        processes().map(|(id, pid, log)| format!("  replica {id}: pid {pid}, log {}\n", log.display())).collect();
    let plain = format!(
        "Running {members}.\n{list}\nIn another terminal:\n  export QUORATE_CLUSTER={} QUORATE_KEY={}\n  \
         quorate kv put greeting hello\n  quorate kv get greeting\n  quorate status\n\nCtrl-C stops the cluster, and keeps its data.",
        quoted(layout.cluster_file()),
        quoted(layout.client_key()),
    );
    output.result(json, plain)
}
