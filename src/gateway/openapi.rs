//! The parts of `/openapi.json` that no one route gives.

use utoipa::openapi::security::{Http, HttpAuthScheme, SecurityScheme};
use utoipa::openapi::{Content, OpenApi, Ref, RefOr, ResponseBuilder};

use super::problem::Problem;

const ERRORS: [(&str, &str); 4] = [
    ("4XX", "Refused, or malformed."),
    ("503", "It has not run, and never will. Try again."),
    ("504", "No quorum answered in time. A write may have run, and `request` is its id."),
    ("5XX", "The cluster is not the one that the gateway expects."),
];

#[derive(utoipa::OpenApi)]
#[openapi(
    info(
        title = "Quorate gateway",
        description = "Every result but a status has been checked against what enough replicas say or sign. \
                       A later release may add fields to an answer, and error codes."
    ),
    components(schemas(Problem)),
    security(("token" = []))
)]
pub struct Api;

pub fn complete(api: &mut OpenApi) {
    api.info.license = None;
    let bearer = SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer));
    api.components.get_or_insert_default().add_security_scheme("token", bearer);
    let operations =
        api.paths.paths.values_mut().flat_map(|path| [&mut path.get, &mut path.put, &mut path.post, &mut path.delete]);
    for responses in operations.flatten().map(|operation| &mut operation.responses.responses) {
        // OpenAPI 3.1 demands a description of every response.
        if let Some(RefOr::T(success)) = responses.get_mut("200") {
            success.description = "Success.".into();
        }
        for (status, meaning) in ERRORS {
            let body = Content::new(Some(Ref::from_schema_name("Problem")));
            let response = ResponseBuilder::new().description(meaning).content("application/json", body).build();
            responses.insert(status.into(), response.into());
        }
    }
}
