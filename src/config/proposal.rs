//! A proposal's file, which goes from admin to admin. It holds no description, so nothing in it can mislead.

use std::path::Path;

use quorate_client::config::cluster::ApprovalFile;
use quorate_client::config::{ConfigError, read_text};
use quorate_types::crypto::Digest;
use quorate_types::document::{self, FORMAT, hexadecimal};
use quorate_types::message::{Approvals, Proposal};
use quorate_types::proof::text_forms::{Hex32, NamesFile};
use quorate_types::{Timestamp, codec};
use serde::{Deserialize, Serialize};

const KIND: &str = "proposal";

/// A proposal, with the approvals that it has so far.
#[derive(Clone)]
pub struct SignedProposal {
    pub proposal: Proposal,
    pub approvals: Approvals,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct ProposalFile {
    kind: String,
    format: u32,
    cluster: Hex32,
    serial: u64,
    /// In milliseconds since the Unix epoch.
    expiry: Option<Timestamp>,
    #[serde(with = "hexadecimal")]
    change: Vec<u8>,
    #[serde(default, skip_serializing_if = "NamesFile::is_empty")]
    names: NamesFile,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    approval: Vec<ApprovalFile>,
}

impl SignedProposal {
    /// Every approval is its key's, and is of this proposal. Whether that key is an admin's is not checked.
    pub fn load(path: &Path) -> Result<Self, ConfigError> {
        Self::parse(&read_text(path)?).map_err(|cause| ConfigError::at(path, cause))
    }

    pub fn parse(text: &str) -> Result<Self, String> {
        let file: ProposalFile = document::from_toml(text, KIND)?;
        let change = codec::decode(&file.change).map_err(|error| {
            format!("its change is damaged, or is of a kind that only a later release knows: {error}")
        })?;
        let proposal = Proposal {
            cluster: Digest(file.cluster.0),
            serial: file.serial,
            expiry: file.expiry,
            names: file.names.into(),
            change,
        };
        let approvals = ApprovalFile::approvals(&file.approval);
        match proposal.false_approver(&approvals) {
            Some(key) => {
                Err(format!("the approval of key {key:.16} is for another proposal or cluster, or is damaged"))
            }
            None => Ok(Self { proposal, approvals }),
        }
    }

    pub fn to_toml(&self) -> String {
        let Proposal { cluster, serial, expiry, names, change } = &self.proposal;
        let (cluster, change) = (Hex32(cluster.0), codec::encode(change));
        let file = ProposalFile {
            kind: KIND.into(),
            format: FORMAT,
            cluster,
            serial: *serial,
            expiry: *expiry,
            change,
            names: names.into(),
            approval: ApprovalFile::list(&self.approvals),
        };
        let body = toml::to_string(&file).expect("every field has a TOML form");
        format!("# A Quorate proposal. To read it: quorate admin show FILE\n{body}")
    }
}
