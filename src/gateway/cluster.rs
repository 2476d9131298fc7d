//! The cluster's health.

use std::time::Duration;

use axum::Json;
use axum::extract::State;
use quorate_client::config::Cluster;
use quorate_client::{Error, survey};
use utoipa_axum::routes;

use super::problem::Problem;
use super::{Gateway, Routes, Shared};
use crate::render::cluster::Status;
use crate::render::evidence::Charges;

pub fn routes() -> Routes {
    Routes::new().routes(routes!(status)).routes(routes!(evidence))
}

impl Gateway {
    /// With the cluster as the replicas now prove it to be.
    pub(super) async fn survey(&self, timeout: Duration) -> (Cluster, Status, Result<Charges, Error>) {
        let (cluster, key) = (&self.archive.cluster(), &self.key);
        let (survey, charges) =
            tokio::join!(survey::statuses(cluster, key, timeout), Charges::gather(cluster, key, timeout));
        let status = Status::new(&survey, &key.public(), charges.as_ref().ok());
        (survey.cluster, status, charges)
    }
}

/// Ask each replica where it stands
///
/// Each answer is one replica's own word.
#[utoipa::path(get, path = "/v1/status", tag = "cluster", responses((status = OK, body = Status)))]
async fn status(State(gateway): State<Shared>) -> Json<Status> {
    Json(gateway.survey(gateway.timeout).await.1)
}

/// List the proofs of double signing that replicas hold
#[utoipa::path(get, path = "/v1/evidence", tag = "cluster", responses((status = OK, body = Charges)))]
async fn evidence(State(gateway): State<Shared>) -> Result<Json<Charges>, Problem> {
    let charges = Charges::gather(&gateway.archive.cluster(), &gateway.key, gateway.timeout).await;
    charges.map(Json).map_err(|error| gateway.read_failed(error))
}
