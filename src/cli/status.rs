//! `status`.

use serde_json::json;

use super::{Failure, Output, Target};
use crate::client::survey;
use crate::view::cluster::Status;

pub async fn run(target: Target, output: Output) -> Result<(), Failure> {
    let cluster = target.cluster()?;
    let answers = survey::statuses(&cluster, &target.key()?, target.timeout).await;
    let (members, status) = (cluster.members(), Status::new(cluster.members(), &answers));
    let rows: String = status.replicas.iter().map(|replica| format!("\n{replica}")).collect();
    let heading = format!("{:>3}  {:<9} {:>6} {:>10} {:>10}  HEAD", "ID", "ROLE", "VIEW", "HEIGHT", "STABLE");
    output.result(json!(status), format!("Cluster {:.16}: {members}.\n{heading}{rows}", members.cluster()))?;
    survey::require_quorum(&cluster, &answers).map_err(|error| Failure::from(error).after_result())
}
