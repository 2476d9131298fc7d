//! What a replica starts from.

use std::sync::Arc;

use quorate_consensus::{Reads, Record, Tuning};
use quorate_types::crypto::SecretKey;
use quorate_types::limits::{MAX_CHUNK_BYTES, MAX_POOL_REQUESTS};
use quorate_types::message::Header;
use quorate_types::proof::EpochChain;
use quorate_types::{HeightSet, Nonce, ReplicaId, Versions};

use crate::execution::AccessControl;

/// What each node may choose for itself.
#[derive(Clone, Copy, Debug, serde::Serialize, serde::Deserialize)]
pub struct Settings {
    pub tuning: Tuning,
    /// How many blocks to keep below the stable checkpoint. `None` keeps all.
    pub retain_blocks: Option<u64>,
    pub chunk_bytes: usize,
    pub pool_requests: usize,
    /// For a faulty replica of a test, which must go on voting though it has a twin or forgets.
    pub ignores_echoes: bool,
    /// Off only for a benchmark's baseline, and for tests of what else finds damage.
    pub scrubs: bool,
    /// For the simulator, whose batches and clusters are mostly too small for that to pay.
    #[serde(default)]
    pub codes_every_proposal: bool,
    /// For the simulator, which checks each step of the core against a model.
    #[serde(skip)]
    pub reports_steps: bool,
}

impl Default for Settings {
    fn default() -> Self {
        let tuning = Tuning { pipeline: 2, reads: Reads::default() };
        Self {
            tuning,
            retain_blocks: None,
            chunk_bytes: MAX_CHUNK_BYTES,
            pool_requests: MAX_POOL_REQUESTS,
            ignores_echoes: false,
            scrubs: true,
            codes_every_proposal: false,
            reports_steps: false,
        }
    }
}

/// Who a replica is, and in which cluster.
#[derive(Clone)]
pub struct ReplicaConfig {
    /// As its cluster file has it.
    pub epoch_chain: EpochChain,
    pub id: ReplicaId,
    pub key: SecretKey,
    pub settings: Settings,
}

/// What the worker and the two stores held at start-up.
pub struct RecoveredState {
    pub records: Vec<Record>,
    /// Drawn for this start.
    pub nonce: Nonce,
    pub head: Header,
    pub missing: HeightSet,
    pub access: Arc<AccessControl>,
    /// The newest that the worker can run.
    pub known_versions: Versions,
}
