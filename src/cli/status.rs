//! `status`.

use std::time::Duration;

use quorate_client::{Error, survey};
use serde_json::json;

use super::{Failure, Output, Target};
use crate::render::cluster::{Status, UPGRADE, older_rules};
use crate::render::evidence::Charges;

const START_UP: Duration = Duration::from_secs(3);

pub async fn run(target: Target, output: Output) -> Result<(), Failure> {
    let (cluster, key) = (&target.cluster()?, &target.key()?);
    let (survey, charges) = tokio::join!(
        survey::statuses_once_voting(cluster, key, target.timeout, START_UP),
        Charges::gather(cluster, key, target.timeout)
    );
    let (members, status) = (survey.cluster.members(), Status::new(&survey, &key.public(), charges.as_ref().ok()));
    let rows: String = status.replicas.iter().map(|replica| format!("\n{replica}")).collect();
    let heading = format!("{:>3}  {:<9} {:>6} {:>10} {:>10}  HEAD", "ID", "ROLE", "VIEW", "HEIGHT", "STABLE");
    let title = format!("Cluster {:.16}, epoch {}: {members}.", members.cluster(), members.epoch());
    let history = status.history().map(|gaps| gaps + "\n").unwrap_or_default();
    let rules = older_rules(members).map(|words| format!("\n{words}. {UPGRADE}"));
    let plain = format!("{title}\n{heading}{rows}\n{history}{}{}", status.judgement.verdict, rules.unwrap_or_default());
    output.result(json!(status), plain)?;
    if survey.cluster.retirement().is_some() {
        return Err(Failure::from(Error::Retired).after_result());
    }
    survey.require_quorum().map_err(|error| Failure::from(error).after_result())?;
    let voting = survey.voting();
    match members.faults().quorum() {
        quorum if voting < quorum => Err(Failure::no_quorum(
            format!("{voting} replicas can vote, and a quorum is {quorum}"),
            "Start the voters that are down, or wait for those that are catching up",
        )
        .after_result()),
        _ => Ok(()),
    }
}
