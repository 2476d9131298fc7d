//! `bench`.

use std::net::{SocketAddr, ToSocketAddrs, UdpSocket};

use clap::Args;
use quorate_client::Error;
use quorate_client::config::Cluster;
use serde_json::json;

use super::{Failure, Output, Target, progress};
use crate::loadgen::{self, Load, Workload};

#[derive(Args)]
pub struct Bench {
    #[command(flatten)]
    load: Load,
    /// Run on a cluster that is not on this machine, although what it writes stays there
    #[arg(long)]
    leave_data: bool,
    #[command(flatten)]
    target: Target,
}

fn is_on_this_machine(cluster: &Cluster) -> bool {
    let is_own = |address: SocketAddr| UdpSocket::bind((address.ip(), 0)).is_ok();
    let is_here =
        |(id, _)| cluster.addresses(id).clients.as_str().to_socket_addrs().is_ok_and(|mut all| all.any(is_own));
    cluster.members().all().all(is_here)
}

fn leftovers(Load { workload, keys, .. }: Load) -> String {
    match workload {
        Workload::Append => "random records in its log, for good".into(),
        Workload::Put => format!("up to {keys} keys in its state, and every write in its chain"),
        Workload::Get => "some of its reads in its chain".into(),
        Workload::Transfer => {
            format!("up to {keys} accounts with overdrafts in its ledger, and their transfers, for good")
        }
    }
}

impl Bench {
    pub async fn run(self, output: Output) -> Result<(), Failure> {
        if self.load.outstanding_bytes() > Load::MAX_OUTSTANDING_BYTES {
            return Err(Failure::usage(
                "clients × inflight × (size + 2 KiB) exceeds the limit of 4 GiB",
                "Lower --clients, --inflight or --size",
            ));
        }
        let cluster = self.target.cluster()?;
        if !self.leave_data && !is_on_this_machine(&cluster) {
            return Err(Failure::usage(
                format!("this cluster is not on this machine, and the benchmark would leave {}", leftovers(self.load)),
                "If that is acceptable: --leave-data",
            ));
        }
        let key = self.target.key()?;
        let bar = progress::lasting(self.load.warm_up.unwrap_or_default() + self.load.duration);
        let report = loadgen::run(&cluster, &key, self.target.timeout, self.load).await;
        drop(bar);
        let report = report.map_err(|error| match error {
            Error::Rejected(why) if self.load.workload == Workload::Transfer && why.code() == "permission_denied" => {
                Failure::no(
                    "the transfer workload issues money, so it needs an admin's key",
                    "Give --key one, such as admin.pem",
                )
            }
            other => other.of_read().into(),
        })?;
        let plain = format!(
            "{} op/s; p50 {:.2} ms, p99 {:.2} ms; longest gap {:.0} ms; {} errors",
            report.ops_per_s, report.p50_ms, report.p99_ms, report.longest_gap_ms, report.errors
        );
        let behind = report.unfinished.map(|count| format!("; {count} due and unfinished")).unwrap_or_default();
        output.result(json!(report), plain + &behind)?;
        match report.missing {
            Some(0) => {}
            Some(count) => {
                return Err(Failure::no(
                    format!("the cluster lacks {count} operations that it acknowledged"),
                    "Keep the replicas' logs, and check the chain with `quorate export` and `quorate audit`",
                )
                .after_result());
            }
            None => output.warn("the cluster did not answer afterwards, so the count is unchecked"),
        }
        Ok(())
    }
}
