//! A receipt as JSON, which `docs/engineer/receipts.md` specifies.
//! It holds no description, and no field goes unchecked.

use serde::{Deserialize, Serialize};

use super::text_forms::{EpochChangeFile, HeaderFile, Hex32, SignatureFile, signatures_from, signatures_of};
use super::{HeaderProof, Inclusion, Receipt, ReceiptError};
use crate::crypto::{Certificate, Digest, PublicKey, Signature};
use crate::document::{self, FORMAT, hexadecimal};
use crate::message::{
    Answer, AppId, Content, EpochChangeProof, Header, OpResult, Operations, Outcome, Rejection, Request,
};
use crate::{Epoch, Height, Timestamp};

const KIND: &str = "receipt";

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    kind: String,
    format: u32,
    cluster: Hex32,
    request: RequestFile,
    ran_at: Height,
    results: Vec<ResultFile>,
    index: u32,
    path: Vec<Hex32>,
    header: HeaderFile,
    #[serde(skip_serializing_if = "Option::is_none")]
    anchor: Option<AnchorFile>,
    /// That of the signatures. Members sign an older header too, when they are asked for it.
    epoch: Epoch,
    signatures: Vec<SignatureFile>,
    changes: Vec<EpochChangeFile>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct RequestFile {
    id: String,
    client: Hex32,
    #[serde(with = "hexadecimal")]
    nonce: [u8; 16],
    idempotent: bool,
    expiry: Timestamp,
    operations: Vec<OperationFile>,
    #[serde(with = "hexadecimal")]
    signature: [u8; 64],
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct OperationFile {
    application: AppId,
    #[serde(with = "hexadecimal")]
    hex: Vec<u8>,
}

/// Braces, since serde lets a unit variant have any other fields.
#[derive(Serialize, Deserialize)]
#[serde(tag = "status", rename_all = "snake_case", deny_unknown_fields)]
enum ResultFile {
    Done {},
    Value {
        #[serde(with = "hexadecimal")]
        hex: Vec<u8>,
    },
    Refused {
        code: String,
        reason: String,
    },
    NotRun {},
    Forgotten {
        digest: Hex32,
    },
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct AnchorFile {
    header: HeaderFile,
    path: Vec<Hex32>,
}

impl Receipt {
    /// The form to save or send, which [`Cluster::verify_receipt`](quorate::Cluster::verify_receipt) reads.
    pub fn to_json(&self) -> String {
        let (Inclusion { request, answer, header }, HeaderProof { anchor, path }) =
            (&self.inclusion, &self.header_proof);
        let (content, hexes) =
            (request.content(), |path: &[Digest]| path.iter().map(|digest| Hex32(digest.0)).collect());
        let operation = |(application, bytes): (AppId, &[u8])| OperationFile { application, hex: bytes.into() };
        let file = File {
            kind: KIND.into(),
            format: FORMAT,
            cluster: Hex32(content.cluster.0),
            request: RequestFile {
                id: request.id().to_string(),
                client: Hex32(content.client.0),
                nonce: content.nonce,
                idempotent: content.idempotent,
                expiry: content.expiry,
                operations: content.operations.iter().map(operation).collect(),
                signature: request.signature().0,
            },
            ran_at: Height(self.height()),
            results: answer.outcome.results().iter().map(ResultFile::from).collect(),
            index: answer.index,
            path: hexes(&answer.path),
            header: header.into(),
            anchor: (anchor.body != *header).then(|| AnchorFile { header: (&anchor.body).into(), path: hexes(path) }),
            epoch: anchor.epoch,
            signatures: signatures_of(anchor),
            changes: self.changes.iter().map(EpochChangeFile::from).collect(),
        };
        serde_json::to_string_pretty(&file).expect("every field has a JSON form")
    }

    /// Nothing is verified yet. Of a gateway's whole answer, it takes only the receipt.
    #[doc(hidden)]
    pub fn parse(json: &str) -> Result<Self, ReceiptError> {
        let malformed = |cause: &dyn std::fmt::Display| ReceiptError(format!("it is malformed: {cause}"));
        let file: File = document::from_json(document::unwrapped(json, KIND), KIND).map_err(ReceiptError)?;
        let RequestFile { id, client, nonce, idempotent, expiry, operations: list, signature } = file.request;
        let mut operations = Operations::default();
        list.iter()
            .try_for_each(|each| operations.push(each.application, &each.hex))
            .map_err(|error| malformed(&error))?;
        let content = Content {
            cluster: Digest(file.cluster.0),
            client: PublicKey(client.0),
            nonce,
            idempotent,
            expiry,
            operations,
        };
        let request = Request::signed(content, Signature(signature));
        if id.parse() != Ok(request.id()) {
            return Err(ReceiptError("its request is not the one that its id names".into()));
        }
        let signatures = signatures_from(file.signatures).map_err(|cause| ReceiptError(cause.into()))?;
        let changes = file.changes.into_iter().map(EpochChangeProof::try_from).collect::<Result<_, _>>();
        let changes = changes.map_err(|cause| malformed(&cause))?;
        let digests = |path: Vec<Hex32>| path.into_iter().map(|hex| Digest(hex.0)).collect();
        let outcome =
            Outcome::Ran { height: file.ran_at, results: file.results.into_iter().map(OpResult::from).collect() };
        let answer = Answer { id: request.id(), outcome, index: file.index, path: digests(file.path) };
        let header = Header::from(file.header);
        let (signed, path) =
            file.anchor.map_or((header, Vec::new()), |anchor| (anchor.header.into(), digests(anchor.path)));
        let header_proof = HeaderProof { anchor: Certificate { epoch: file.epoch, body: signed, signatures }, path };
        Ok(Self { inclusion: Inclusion { request, answer, header }, header_proof, changes })
    }
}

impl From<&OpResult> for ResultFile {
    fn from(result: &OpResult) -> Self {
        match result {
            OpResult::Done => Self::Done {},
            OpResult::Value(bytes) => Self::Value { hex: bytes.clone() },
            OpResult::Rejected(why) => Self::Refused { code: why.code().into(), reason: why.reason().into() },
            OpResult::NoRoom => Self::NotRun {},
            OpResult::Forgotten(digest) => Self::Forgotten { digest: Hex32(*digest) },
        }
    }
}

impl From<ResultFile> for OpResult {
    fn from(result: ResultFile) -> Self {
        match result {
            ResultFile::Done {} => Self::Done,
            ResultFile::Value { hex } => Self::Value(hex),
            ResultFile::Refused { code, reason } => Self::Rejected(Rejection::new(&code, reason)),
            ResultFile::NotRun {} => Self::NoRoom,
            ResultFile::Forgotten { digest } => Self::Forgotten(digest.0),
        }
    }
}
