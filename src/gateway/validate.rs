//! Refuses what a route would ignore or misread, so that a slip such as `?reciept=true` runs nothing.

use std::sync::Arc;

use axum::extract::{MatchedPath, Query, Request, State};
use axum::http::{HeaderMap, Method, Uri};
use axum::middleware::Next;
use axum::response::Response;
use serde_json::Value;

use super::body;
use super::problem::Problem;

/// `api` is the OpenAPI document.
pub async fn check(
    State(api): State<Arc<Value>>,
    route: MatchedPath,
    mut request: Request,
    next: Next,
) -> Result<Response, Problem> {
    let method = if request.method() == Method::HEAD { "GET" } else { request.method().as_str() };
    let operation = &api["paths"][route.as_str()][method.to_lowercase()];
    // Otherwise the method is wrong, which the router says.
    if operation.is_object() {
        check_query(request.uri(), &parameters(operation, "query"))?;
        check_headers(request.headers(), &parameters(operation, "header"))?;
        if operation["requestBody"].is_null() {
            // The guard has bounded it.
            let sent = axum::body::to_bytes(std::mem::take(request.body_mut()), usize::MAX).await;
            body::check_empty(&sent.map_err(Problem::bad_request)?)?;
        }
    }
    Ok(next.run(request).await)
}

fn parameters<'a>(operation: &'a Value, place: &str) -> Vec<&'a str> {
    let described = operation["parameters"].as_array().into_iter().flatten();
    described.filter(|each| each["in"] == place).filter_map(|each| each["name"].as_str()).collect()
}

fn check_query(uri: &Uri, known: &[&str]) -> Result<(), Problem> {
    let Query(given) = Query::<Vec<(String, String)>>::try_from_uri(uri).map_err(Problem::bad_request)?;
    if let Some((name, _)) = given.iter().find(|(name, _)| !known.contains(&name.as_str())) {
        return Err(Problem::bad_request(format!("unknown parameter {name:?}; this route takes {known:?}")));
    }
    // The decoder puts U+FFFD for bytes that are not UTF-8, so look for more of those than were sent.
    let sent = uri.query().unwrap_or_default().to_ascii_uppercase().matches("%EF%BF%BD").count();
    if given.iter().flat_map(|(_, value)| value.matches(char::REPLACEMENT_CHARACTER)).count() > sent {
        return Err(Problem::bad_request("a query parameter is not percent-encoded UTF-8"));
    }
    Ok(())
}

fn check_headers(headers: &HeaderMap, known: &[&str]) -> Result<(), Problem> {
    let repeated = known.iter().find(|&&name| headers.get_all(name).iter().count() > 1);
    repeated.map_or(Ok(()), |name| Err(Problem::bad_request(format!("the header {name} is given more than once"))))
}
