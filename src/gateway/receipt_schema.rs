//! The schema of a receipt, which `quorate_types` writes. No field may be added, so a test of real ones keeps this true.

#![expect(dead_code, reason = "these are only schemas")]

use serde::Deserialize;
use utoipa::ToSchema;

use crate::render::cluster::ModeName;
use crate::render::request::Outcome;

/// Proof that a request ran, and of what it gave. Pass it on unchanged. Every string of bytes is hexadecimal.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Receipt {
    #[schema(pattern = "^receipt$")]
    kind: String,
    format: u32,
    cluster: Digest,
    request: SignedRequest,
    /// The block in which it ran.
    ran_at: u64,
    #[schema(value_type = Vec<Outcome>)]
    results: (),
    index: u32,
    path: Vec<Digest>,
    header: Header,
    anchor: Option<Anchor>,
    epoch: u64,
    signatures: Vec<VoterSignature>,
    changes: Vec<EpochChange>,
}

/// A digest or a public key.
#[derive(Deserialize, ToSchema)]
#[schema(as = Hex32, pattern = "^[0-9a-fA-F]{64}$")]
struct Digest(String);

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct SignedRequest {
    id: String,
    client: Digest,
    nonce: String,
    idempotent: bool,
    expiry: u64,
    operations: Vec<SignedOperation>,
    signature: String,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct SignedOperation {
    application: u16,
    hex: String,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct Header {
    epoch: u64,
    height: u64,
    time: u64,
    batch: Digest,
    requests: u32,
    results: Digest,
    history: Digest,
    next: Option<Digest>,
    extra: Option<Digest>,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct Anchor {
    header: Header,
    path: Vec<Digest>,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct VoterSignature {
    replica: u16,
    signature: String,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct EpochChange {
    number: u64,
    #[schema(value_type = ModeName)]
    mode: String,
    admins: Vec<Digest>,
    threshold: u16,
    extra: Option<Digest>,
    versions: Vec<ApplicationVersion>,
    #[schema(value_type = Option<Object>)]
    extension: Option<()>,
    replicas: Vec<Member>,
    header: Header,
    signatures: Vec<VoterSignature>,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct ApplicationVersion {
    application: u16,
    version: u32,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct Member {
    id: u16,
    key: Digest,
    learner: bool,
    peers: Option<String>,
    clients: Option<String>,
}

/// A receipt, or an answer or an error that has one.
#[derive(ToSchema)]
#[schema(as = ReceiptOrAnswer)]
#[derive(Deserialize)]
#[serde(untagged)]
pub enum Pasted {
    Receipt(Receipt),
    Answer { receipt: Receipt },
}
