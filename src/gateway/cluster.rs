//! The cluster's health.

use axum::Json;
use axum::extract::State;
use quorate_client::survey;
use utoipa_axum::routes;

use super::problem::Problem;
use super::{Routes, Shared};
use crate::render::cluster::Status;
use crate::render::evidence::Charges;

pub fn routes() -> Routes {
    Routes::new().routes(routes!(status)).routes(routes!(evidence))
}

/// Ask each replica where it stands
///
/// Each answer is one replica's own word.
#[utoipa::path(get, path = "/v1/status", tag = "cluster", responses((status = OK, body = Status)))]
async fn status(State(gateway): State<Shared>) -> Json<Status> {
    Json(Status::new(&survey::statuses(&gateway.archive.cluster(), &gateway.key, gateway.timeout).await))
}

/// List the proofs of double signing that replicas hold
#[utoipa::path(get, path = "/v1/evidence", tag = "cluster", responses((status = OK, body = Charges)))]
async fn evidence(State(gateway): State<Shared>) -> Result<Json<Charges>, Problem> {
    let (cluster, proofs) = survey::evidence(&gateway.archive.cluster(), &gateway.key, gateway.timeout).await?;
    Ok(Json(Charges::new(cluster.epoch_chain(), &proofs)))
}
