//! What a testnet run showed. `report.json` is this data, and `report.html` draws it.

mod chart;
mod diagram;
mod junit;
mod page;

use std::collections::BTreeSet;
use std::fmt;

pub use junit::junit;
pub use page::page;
use procfs::Current;
use quorate_types::limits::MIB;
use quorate_types::membership::Mode;
use quorate_types::{Epoch, Millis, ReplicaId, View};
use serde::Serialize;

use crate::loadgen::{self, Slice};
use crate::render::evidence::Charge;

/// It rises only if a field is removed or changes its meaning. New fields may come in any release.
pub const FORMAT: u32 = 1;

#[derive(Serialize)]
pub struct Report {
    pub format: u32,
    /// Quorate's.
    pub version: &'static str,
    pub scenario: String,
    pub description: String,
    pub passed: bool,
    /// One for each mode, and each value of a sweep.
    pub runs: Vec<Run>,
    /// The scenario file.
    pub settings: String,
    pub hardware: Hardware,
}

/// Times are in seconds from the start of the load.
#[derive(Serialize)]
pub struct Run {
    pub mode: Mode,
    /// In a sweep.
    pub setting: Option<String>,
    pub replicas: ReplicaId,
    pub faulty: BTreeSet<ReplicaId>,
    pub passed: bool,
    pub verdicts: Vec<Verdict>,
    pub seconds: f64,
    /// By a violation.
    pub stopped_early: bool,
    pub load: loadgen::Report,
    pub probe_operations: u64,
    pub longest_wait_ms: f64,
    pub view_changes: usize,
    /// Of the honest replicas.
    pub peak_memory_mib: u64,
    pub timeline: Vec<Sample>,
    pub events: Vec<Episode>,
    pub leaders: Vec<LeaderTerm>,
    pub processes: Vec<ProcessUse>,
    pub evidence: Vec<Charge>,
    pub fork: Option<Fork>,
    /// Around a violation of a property, if there was one.
    pub messages: Vec<SentMessage>,
}

impl Run {
    pub fn name(&self) -> String {
        self.setting.as_ref().map_or_else(|| self.mode.to_string(), |setting| format!("{}, {setting}", self.mode))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    Held,
    Violated,
    Unchecked,
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Held => "held",
            Self::Violated => "violated",
            Self::Unchecked => "unchecked",
        })
    }
}

#[derive(Serialize)]
pub struct Verdict {
    pub property: &'static str,
    pub status: Status,
    pub detail: String,
}

#[derive(Serialize)]
pub struct Sample {
    pub at_s: f64,
    #[serde(flatten)]
    pub load: Slice,
    #[serde(flatten)]
    pub usage: Usage,
}

/// The most that any one honest replica uses at a moment.
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Usage {
    pub memory_mib: u64,
    pub open_files: u64,
    pub disk_mib: u64,
}

#[derive(Serialize)]
pub struct Episode {
    pub at_s: f64,
    /// `None` if it lasted to the end.
    pub until_s: Option<f64>,
    pub what: String,
}

#[derive(Serialize)]
pub struct SentMessage {
    pub at_s: f64,
    pub from: ReplicaId,
    pub to: BTreeSet<ReplicaId>,
    pub what: String,
    pub batch: Option<String>,
}

#[derive(Serialize)]
pub struct LeaderTerm {
    pub from_s: f64,
    pub epoch: Epoch,
    pub view: View,
    pub leader: ReplicaId,
}

#[derive(Serialize)]
pub struct ProcessUse {
    pub name: String,
    pub faulty: bool,
    pub peak_memory_mib: u64,
    /// Of one core, over the whole run.
    pub cpu_percent: f64,
    pub log_bytes: Option<u64>,
}

#[derive(Serialize)]
pub struct Fork {
    pub height: u64,
    /// By the earlier block's own time.
    pub at_s: f64,
    pub blocks: [ForkSide; 2],
    pub signed_both: BTreeSet<ReplicaId>,
}

#[derive(Serialize)]
pub struct ForkSide {
    /// An honest one that ran this block.
    pub replica: ReplicaId,
    pub header: String,
    pub batch: String,
    pub time: Millis,
    pub requests: u32,
    /// Of its commit certificate. Paxos has none.
    pub view: Option<View>,
    pub signers: BTreeSet<ReplicaId>,
}

impl fmt::Display for Fork {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (height, [left, right]) = (self.height, &self.blocks);
        write!(f, "replicas {} and {} ran different blocks at height {height}", left.replica, right.replica)?;
        if self.signed_both.is_empty() { Ok(()) } else { write!(f, ", and {:?} signed both", self.signed_both) }
    }
}

#[derive(Serialize)]
pub struct Hardware {
    pub cpu: Option<String>,
    pub cores: Option<usize>,
    pub memory_mib: Option<u64>,
    pub kernel: String,
}

impl Hardware {
    pub fn here() -> Self {
        Self {
            cpu: procfs::CpuInfo::current().ok().and_then(|cpus| cpus.model_name(0).map(String::from)),
            cores: std::thread::available_parallelism().ok().map(usize::from),
            memory_mib: procfs::Meminfo::current().ok().map(|memory| memory.mem_total / MIB as u64),
            kernel: procfs::sys::kernel::Version::current()
                .map_or_else(|_| "Linux".into(), |it| format!("Linux {}.{}.{}", it.major, it.minor, it.patch)),
        }
    }
}
