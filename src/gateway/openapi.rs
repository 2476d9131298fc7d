//! The parts of `/openapi.json` that no one route gives.

use utoipa::openapi::security::{Http, HttpAuthScheme, SecurityScheme};
use utoipa::openapi::{Content, OpenApi, Ref, RefOr, ResponseBuilder};

use super::codes::STATUSES;
use super::problem::Problem;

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
        let listed = STATUSES.map(|(status, meaning, codes)| {
            (status.as_str().to_owned(), format!("{meaning} Codes: `{}`.", codes.join("`, `")))
        });
        let other = ("4XX".into(), "The method, the media type or the pace of the request is wrong.".into());
        for (status, meaning) in listed.into_iter().chain([other]) {
            let body = Content::new(Some(Ref::from_schema_name("Problem")));
            let response = ResponseBuilder::new().description(meaning).content("application/json", body).build();
            responses.insert(status, response.into());
        }
    }
}
