//! Submits the cluster's retirement, which goes to each member and is never ordered.

use quorate_client::{Error, survey};
use quorate_types::message::{Approvals, Hindrance, Retirement};
use serde_json::json;

use crate::cli::files::advise;
use crate::cli::{Failure, Output, Target};

pub async fn submit(target: &Target, approvals: Approvals, output: Output) -> Result<(), Failure> {
    let (retirement, key) = (Retirement { approvals }, target.key()?);
    // A member may know of later admins than the file does.
    let mut cluster = target.survey().await?.cluster;
    retirement.check(cluster.members()).map_err(Error::Rejected)?;
    let answers = survey::retire(&cluster, &key, retirement.clone(), target.timeout).await.answers;
    cluster.retire(retirement).map_err(advise("Run this again on a copy of the cluster file that you may write"))?;

    let obeys = |id: &_| answers[id].as_ref().is_ok_and(|report| report.hindrance == Some(Hindrance::Retired));
    let (told, untold): (Vec<_>, Vec<_>) = answers.keys().copied().partition(obeys);
    let mut plain = "The cluster is retired, and its file now says so: hand that out.".to_owned();
    if !untold.is_empty() {
        plain += &format!("\nReplicas {untold:?} have yet to learn of it, from a peer that knows or from that file.");
    }
    output.result(json!({"told": told, "untold": untold}), plain)
}
