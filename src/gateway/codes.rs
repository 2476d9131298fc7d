//! Each error's code, under the status that it is sent with.

use axum::http::StatusCode;
use utoipa::openapi::schema::{AnyOfBuilder, ObjectBuilder, Type};
use utoipa::openapi::{RefOr, Schema};
use utoipa::{PartialSchema, ToSchema};

/// A status, what it means, and its codes.
pub const STATUSES: [(StatusCode, &str, &[&str]); 14] = [
    (StatusCode::BAD_REQUEST, "The request is malformed.", &["bad_request"]),
    (StatusCode::UNAUTHORIZED, "The token is missing or wrong.", &["bad_token"]),
    (
        StatusCode::FORBIDDEN,
        "The gateway's key may not do that.",
        &["permission_denied", "not_owner", "not_settler", "not_issuer", "name_reserved", "cross_site"],
    ),
    (
        StatusCode::NOT_FOUND,
        "There is no such thing.",
        &[
            "unknown_account",
            "unknown_transfer",
            "unknown_key",
            "unknown_asset",
            "unknown_module",
            "unknown_record",
            "unknown_block",
            "no_receipt",
            "no_such_route",
        ],
    ),
    (
        StatusCode::CONFLICT,
        "It conflicts with what has been done already.",
        &["account_exists", "id_reused", "idempotency_key_reused", "hold_closed", "hold_expired", "shared_request"],
    ),
    (StatusCode::GONE, "The replicas no longer have it.", &["pruned", "result_forgotten"]),
    (StatusCode::PAYLOAD_TOO_LARGE, "It exceeds a limit.", &["too_large"]),
    (
        StatusCode::UNPROCESSABLE_ENTITY,
        "It was refused, or its body has a wrong field (`bad_request`). An application may give a code of its own.",
        &[
            "invalid",
            "invalid_receipt",
            "overdraft",
            "overflow",
            "zero_amount",
            "negative_amount",
            "fractional_amount",
            "same_account",
            "mixed_assets",
            "similar_asset",
            "over_cap",
            "account_frozen",
            "account_closed",
            "account_not_empty",
            "too_many_holds",
            "not_a_hold",
            "not_an_offer",
            "not_reversible",
            "over_held",
            "over_reversed",
            "not_an_integer",
            "awaiting_approval",
            "already_approved",
            "application_failed",
            "rule_refused",
            "module_disabled",
            "trapped",
            "out_of_fuel",
            "out_of_memory",
            "too_deep",
        ],
    ),
    (StatusCode::TOO_MANY_REQUESTS, "The key has used up its allowance for now.", &["allowance_spent"]),
    (StatusCode::INTERNAL_SERVER_ERROR, "The gateway has a fault.", &["internal"]),
    (StatusCode::BAD_GATEWAY, "The cluster is not the one that the gateway expects.", &["bad_cluster"]),
    (StatusCode::SERVICE_UNAVAILABLE, "It has not run, and never will. Try again.", &["busy", "not_run", "migrating"]),
    (
        StatusCode::GATEWAY_TIMEOUT,
        "No quorum answered in time. A write may have run, and `request` is its id.",
        &["no_quorum", "outcome_unknown"],
    ),
    (StatusCode::INSUFFICIENT_STORAGE, "The replicas' disks are nearly full.", &["disk_full"]),
];

pub fn status_of(code: &str) -> StatusCode {
    STATUSES.iter().find(|(.., codes)| codes.contains(&code)).map_or(StatusCode::UNPROCESSABLE_ENTITY, |row| row.0)
}

pub struct Code;

impl PartialSchema for Code {
    fn schema() -> RefOr<Schema> {
        let text = || ObjectBuilder::new().schema_type(Type::String);
        let known = text().enum_values(Some(STATUSES.iter().flat_map(|(.., codes)| codes.iter().copied())));
        let other = text().description(Some("A code of your own application's, or of a later release."));
        Schema::AnyOf(AnyOfBuilder::new().item(known).item(other).build()).into()
    }
}

impl ToSchema for Code {}
