//! Refuses a query parameter that its route does not describe, so that a slip such as `?reciept=true` runs nothing.

use std::sync::Arc;

use axum::extract::{MatchedPath, Query, Request, State};
use axum::http::Method;
use axum::middleware::Next;
use axum::response::Response;
use serde_json::Value;

use super::problem::Problem;

/// `api` is the OpenAPI document.
pub async fn check(
    State(api): State<Arc<Value>>,
    route: MatchedPath,
    Query(given): Query<Vec<(String, String)>>,
    request: Request,
    next: Next,
) -> Result<Response, Problem> {
    let method = if request.method() == Method::HEAD { "GET" } else { request.method().as_str() };
    let operation = &api["paths"][route.as_str()][method.to_lowercase()];
    let described = operation["parameters"].as_array().into_iter().flatten().filter(|each| each["in"] == "query");
    let known: Vec<_> = described.filter_map(|each| each["name"].as_str()).collect();
    match given.iter().find(|(name, _)| operation.is_object() && !known.contains(&name.as_str())) {
        Some((name, _)) => Err(Problem::bad_request(format!("unknown parameter {name:?}; this route takes {known:?}"))),
        None => Ok(next.run(request).await),
    }
}
