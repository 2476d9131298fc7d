//! The disk and the clocks that a testnet's process finds, through the library that `preload.c` makes.
//!
//! No replica has code for these faults, so they work on any release, and on nothing that a testnet did not start.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::fd::AsRawFd;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

use quorate_types::codec;
use quorate_types::limits::MIB;
use rustix::fs::{MemfdFlags, memfd_create};
use rustix::time::{ClockId, clock_gettime};

use super::fault::{ClockFault, DiskFault};
use super::power_cut::Syncs;

/// It is kept in memory, since a folder may forbid programs, and `LD_PRELOAD` takes no path with a space.
pub struct Preload(File);

impl Preload {
    pub fn new() -> io::Result<Self> {
        let mut file = File::from(memfd_create("quorate-preload", MemfdFlags::CLOEXEC)?);
        file.write_all(include_bytes!(concat!(env!("OUT_DIR"), "/preload.so"))).map(|()| Self(file))
    }
}

/// As `preload.c` reads them.
#[derive(Clone, Copy, Default, borsh::BorshSerialize)]
struct Conditions {
    wall_ahead: i64,
    gained: i64,
    since: i64,
    drift: i64,
    sync_delay: i64,
    sync_fails: i64,
    free_bytes: i64,
}

pub struct Host {
    folder: PathBuf,
    shared: File,
    conditions: Conditions,
    changes: u64,
    /// How much of what the clocks have gained has been taken off the wall clock.
    corrected: i64,
    /// By the number of their fault.
    clocks: BTreeMap<usize, ClockFault>,
    disks: BTreeMap<usize, DiskFault>,
    pub syncs: Syncs,
}

impl Host {
    pub fn new(folder: PathBuf) -> io::Result<Self> {
        fs::create_dir_all(&folder)?;
        let (shared, syncs) = (File::create(folder.join("conditions"))?, Syncs::create(&folder.join("synced"))?);
        let (conditions, changes, corrected, clocks, disks) = Default::default();
        let mut host = Self { folder, shared, conditions, changes, corrected, clocks, disks, syncs };
        host.publish().map(|()| host)
    }

    pub fn environment(&self, library: &Preload) -> [(&'static str, OsString); 2] {
        let mut libraries = OsString::from(format!("/proc/{}/fd/{} ", std::process::id(), library.0.as_raw_fd()));
        libraries.push(std::env::var_os("LD_PRELOAD").unwrap_or_default());
        [("LD_PRELOAD", libraries), ("QUORATE_TESTNET_HOST", self.folder.clone().into())]
    }

    pub fn has_loaded(&self) -> bool {
        self.folder.join("loaded").exists()
    }

    pub fn skew(&mut self, number: usize, fault: &ClockFault) -> io::Result<()> {
        self.clocks.insert(number, fault.clone());
        self.publish()
    }

    pub fn impair(&mut self, number: usize, fault: &DiskFault) -> io::Result<()> {
        self.disks.insert(number, fault.clone());
        self.publish()
    }

    /// Whether a replica may rightly stop.
    pub fn disk_fails(&self) -> bool {
        self.disks.values().any(DiskFault::is_fatal)
    }

    pub fn end(&mut self, number: usize) -> io::Result<()> {
        self.clocks.remove(&number);
        self.disks.remove(&number);
        self.publish()
    }

    /// The steady clock keeps what it has gained. The wall clock is set right once nothing drifts.
    fn publish(&mut self) -> io::Result<()> {
        let (before, steady) = (self.conditions, clock_gettime(ClockId::Boottime));
        let since = steady.tv_sec * 1_000_000_000 + steady.tv_nsec;
        let gained = before.gained + (since - before.since) / 1000 * before.drift / 1000;
        let drift: f64 = self.clocks.values().map(|clock| clock.drift_percent).sum();
        let leaps = self.clocks.values().map(|clock| clock.ahead.as_nanos() as i128 - clock.behind.as_nanos() as i128);
        let limit = ClockFault::MAX_LEAP.as_nanos() as i128;
        let drift = (drift.clamp(-ClockFault::MAX_DRIFT, ClockFault::MAX_DRIFT) * 1e4) as i64;
        self.corrected = if drift == 0 { gained } else { self.corrected };
        self.conditions = Conditions {
            wall_ahead: leaps.sum::<i128>().clamp(-limit, limit) as i64 - self.corrected,
            gained,
            since,
            drift,
            sync_delay: self.disks.values().map(|disk| disk.sync_delay.as_nanos() as i64).sum(),
            sync_fails: self.disks.values().any(|disk| disk.sync_fails).into(),
            free_bytes: self
                .disks
                .values()
                .filter_map(|disk| disk.free_mib)
                .min()
                .map_or(i64::MAX, |free| i64::from(free) * MIB as i64),
        };
        self.changes += 1;
        let (copy, switch) = (codec::encode(&self.conditions), self.changes.to_le_bytes());
        self.shared.write_all_at(&copy, (switch.len() + copy.len() * (self.changes % 2) as usize) as u64)?;
        self.shared.write_all_at(&switch, 0)
    }
}
