//! Modules, and applications of one's own.

use axum::extract::{Path, Query};
use quorate_app::modules::Callee;
use quorate_client::Operation;
use quorate_types::message::SYSTEM;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::routes;

use super::Routes;
use super::body::Body;
use super::call::{Answer, Caller, Once, Proof, Ran};
use super::kv::Stored;
use super::problem::Problem;
use crate::render::Bytes;
use crate::render::module::{Module, ModuleEvent};

pub fn routes() -> Routes {
    Routes::new().routes(routes!(call)).routes(routes!(application_events)).routes(routes!(modules))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Path)]
struct Application {
    /// A module's name, or an application's id.
    #[param(pattern = "^([a-z][a-z0-9_-]{0,31}|[1-9][0-9]{0,4})$")]
    id: String,
}

impl Application {
    fn callee(self) -> Result<Callee, Problem> {
        match self.id.parse().map_err(Problem::bad_request)? {
            Callee::Application(SYSTEM) => {
                Err(Problem::bad_request("application 0 is the cluster's own; use `quorate admin`"))
            }
            callee => Ok(callee),
        }
    }
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct Custom {
    operation: Bytes,
    /// It changes nothing, so it needs no block. It is refused if it writes.
    #[serde(default)]
    read: bool,
}

/// Send an operation to a module, or to an application of your own
#[utoipa::path(
    post,
    path = "/v1/applications/{id}",
    tag = "applications",
    params(Application, Proof, Once),
    request_body = Custom,
    responses((status = OK, body = Ran<Stored>))
)]
async fn call(caller: Caller, Path(application): Path<Application>, Body(body): Body<Custom>) -> Answer<Stored> {
    let operation = Operation::to(application.callee()?, body.operation.into(), body.read);
    caller.run_as(operation, |value| Ok(Stored { value: value.into() })).await
}

#[derive(Deserialize, IntoParams)]
struct Start {
    /// The number of the first.
    #[param(default = 1, nullable = false)]
    from: Option<u64>,
}

#[derive(Serialize, ToSchema)]
struct ModuleEvents {
    /// Up to 1,000. There are more until it is empty.
    events: Vec<ModuleEvent>,
}

/// Read what a module or an application has told this party
#[utoipa::path(
    get,
    path = "/v1/applications/{id}/events",
    tag = "applications",
    params(Application, Start, Proof),
    responses((status = OK, body = Ran<ModuleEvents>))
)]
async fn application_events(
    caller: Caller,
    Path(application): Path<Application>,
    Query(start): Query<Start>,
) -> Answer<ModuleEvents> {
    let gateway = &caller.gateway;
    let id = gateway.client.application_of(application.callee()?).await.map_err(|error| gateway.read_failed(error))?;
    let operation = Operation::raw_events(id, start.from.unwrap_or(1));
    caller.run_as(operation, |events| Ok(ModuleEvents { events: events.into_iter().map(Into::into).collect() })).await
}

#[derive(Serialize, ToSchema)]
struct Modules {
    modules: Vec<Module>,
}

/// List the modules that have been deployed
#[utoipa::path(get, path = "/v1/modules", tag = "applications", params(Proof), responses((status = OK, body = Ran<Modules>)))]
async fn modules(caller: Caller) -> Answer<Modules> {
    caller.run_as(Operation::modules(), |all| Ok(Modules { modules: all.into_iter().map(Into::into).collect() })).await
}
