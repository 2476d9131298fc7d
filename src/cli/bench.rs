//! `bench`.

use clap::Args;
use serde_json::json;

use super::{Failure, Output, Target, progress};
use crate::bench::{self, Load, Workload};
use crate::client::Error;

#[derive(Args)]
pub struct Bench {
    #[command(flatten)]
    load: Load,
    #[command(flatten)]
    target: Target,
}

impl Bench {
    pub async fn run(self, output: Output) -> Result<(), Failure> {
        if self.load.outstanding_bytes() > Load::MAX_OUTSTANDING_BYTES {
            return Err(Failure::usage(
                "clients × inflight × (size + 2 KiB) exceeds the limit of 4 GiB",
                "Lower --clients, --inflight or --size",
            ));
        }
        let (cluster, key) = (self.target.cluster()?, self.target.key()?);
        let bar = progress::lasting(self.load.warm_up.unwrap_or_default() + self.load.duration);
        let report = bench::run(&cluster, &key, self.target.timeout, self.load).await;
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
