//! What a replica counts and measures, in Prometheus's terms.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use prometheus::core::Collector;
use prometheus::{GaugeVec, Histogram, HistogramOpts, IntCounter, IntCounterVec, Opts, Registry, TextEncoder};
use quorate_replica::{Footprint, Replica};
use quorate_types::message::{Hindrance, ReplicaStatus};
use quorate_types::{Duty, Event, FaultModel, Grievance, Height, Name, ReplicaId, Resignation};

use super::disk_usage::DiskUsage;

const DUTIES: [Duty; 5] = [Duty::Voter, Duty::Learner, Duty::Rejoining, Duty::Behind, Duty::Retired];
/// In seconds. Each alert's threshold is one of them, since a histogram is exact only at its edges.
const BUCKETS: [f64; 15] =
    [0.000_25, 0.000_5, 0.001, 0.002_5, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0];
/// `followed` is for a change that this replica had no complaint of its own about.
const CAUSES: [&str; 12] = [
    "silence",
    "request_waiting",
    "slow",
    "no_new_view",
    "bad_new_view",
    "rubbish",
    "costly",
    "hand_over",
    "no_majority",
    "stalled",
    "wrong_clock",
    "followed",
];

pub type MemberNames = BTreeMap<ReplicaId, Option<Name>>;

/// The replica at its latest tick.
#[derive(Clone)]
pub struct Reading {
    pub taken: Instant,
    pub status: ReplicaStatus,
    leads: bool,
    faults: FaultModel,
    footprint: Footprint,
    peer_heights: BTreeMap<ReplicaId, Height>,
    peer_clocks: BTreeMap<ReplicaId, i64>,
    me: ReplicaId,
    names: Arc<MemberNames>,
    scrubbed: Instant,
    missing_blocks: u64,
    whole_chains: usize,
    state_damaged: bool,
    clock_offset: i64,
    disk_alarm: bool,
}

impl Reading {
    /// `scrubbed` is when the scrub last finished a pass, or else when the process started.
    pub fn of(replica: &Replica, names: Arc<MemberNames>, scrubbed: Instant) -> Self {
        let status = replica.status();
        Self {
            taken: Instant::now(),
            status,
            leads: status.leadership.active && status.leadership.leader == replica.signer().id(),
            faults: replica.peer_set().epoch_chain.newest().faults(),
            footprint: replica.footprint(),
            peer_heights: replica.peer_heights().collect(),
            peer_clocks: replica.peer_clocks().collect(),
            me: replica.signer().id(),
            names,
            scrubbed,
            missing_blocks: replica.missing_blocks().count(),
            whole_chains: replica.whole_chains(),
            state_damaged: replica.state_is_damaged(),
            clock_offset: replica.access().clock_offset(),
            disk_alarm: replica.access().has_disk_alarm(),
        }
    }

    /// Why clients should not count on it, if they should not.
    pub fn unready(&self) -> Option<String> {
        let retired = (self.status.duty == Duty::Retired).then(|| "its key is no longer a member's".into());
        let hindrance = self.status.hindrance.as_ref().map(Hindrance::to_string);
        retired.filter(|_| self.status.hindrance != Some(Hindrance::Retired)).or(hindrance)
    }
}

pub struct Metrics {
    registry: Registry,
    latest: Mutex<Option<Reading>>,
    pub commit: Histogram,
    pub fsync: Histogram,
    pub overflows: IntCounterVec,
    pub executed: IntCounterVec,
    pub view_changes: IntCounterVec,
    pub snapshots: IntCounterVec,
    pub busy: IntCounterVec,
    pub damage: IntCounterVec,
    pub backfilled: IntCounter,
    pub scrubs: IntCounter,
}

fn registered<C: Collector + Clone + 'static>(registry: &Registry, collector: prometheus::Result<C>) -> C {
    let collector = collector.expect("its name is valid");
    registry.register(Box::new(collector.clone())).expect("its name is its own");
    collector
}

/// Every series exists from the start, so that a rate sees its first rise.
fn counter(registry: &Registry, name: &str, help: &str, label: &str, values: &[&str]) -> IntCounterVec {
    let counter = registered(registry, IntCounterVec::new(Opts::new(format!("quorate_{name}_total"), help), &[label]));
    values.iter().for_each(|value| drop(counter.with_label_values(&[value])));
    counter
}

pub fn cause_in(event: Event) -> Option<&'static str> {
    Some(match event {
        Event::Complained { grievance: Grievance::Silence, .. } | Event::Leaderless { .. } => "silence",
        Event::Complained { grievance: Grievance::RequestWaiting, .. } => "request_waiting",
        Event::Complained { grievance: Grievance::Slow, .. } => "slow",
        Event::Complained { grievance: Grievance::NoNewView, .. } => "no_new_view",
        Event::Complained { grievance: Grievance::BadNewView, .. } => "bad_new_view",
        Event::Complained { grievance: Grievance::Rubbish, .. } => "rubbish",
        Event::Complained { grievance: Grievance::Costly, .. } => "costly",
        Event::Complained { grievance: Grievance::HandOver, .. }
        | Event::Resigned { why: Resignation::HandOver, .. } => "hand_over",
        Event::Resigned { why: Resignation::NoMajority, .. } => "no_majority",
        Event::Resigned { why: Resignation::Stalled, .. } => "stalled",
        Event::Resigned { why: Resignation::WrongClock, .. } => "wrong_clock",
        _ => return None,
    })
}

impl Metrics {
    pub fn new() -> Self {
        let registry = &Registry::new();
        let started = prometheus::Gauge::new("process_start_time_seconds", "Since the Unix epoch.");
        registered(registry, started).set(quorate_client::clock::unix_time().0 as f64 / 1000.0);
        let seconds = |name: &str, help| {
            registered(
                registry,
                Histogram::with_opts(HistogramOpts::new(format!("quorate_{name}"), help).buckets(BUCKETS.into())),
            )
        };
        Self {
            latest: Mutex::new(None),
            commit: seconds("commit_duration_seconds", "From accepting a batch until it has been run."),
            fsync: seconds("fsync_duration_seconds", "One synced write to the vote store."),
            overflows: counter(
                registry,
                "unsent_messages",
                "Frames dropped at a full queue.",
                "to",
                &["peer", "client"],
            ),
            executed: counter(registry, "executed", "What has been run.", "unit", &["requests", "operations"]),
            view_changes: counter(
                registry,
                "view_changes",
                "Views entered, by this replica's reason.",
                "cause",
                &CAUSES,
            ),
            snapshots: counter(registry, "snapshots", "Snapshots fetched.", "result", &["installed", "rejected"]),
            busy: counter(
                registry,
                "refused_requests",
                "Requests turned away.",
                "reason",
                &["busy", "allowance", "disk_full"],
            ),
            damage: counter(
                registry,
                "damage",
                "Damage and rollbacks found.",
                "in",
                &["block", "state", "votes", "files"],
            ),
            backfilled: registered(registry, IntCounter::new("quorate_backfilled_blocks_total", "Old blocks fetched.")),
            scrubs: registered(registry, IntCounter::new("quorate_scrubs_total", "Finished passes of the scrub.")),
            registry: registry.clone(),
        }
    }

    pub fn publish(&self, reading: Reading) {
        *self.latest.lock().expect("nothing panics while it is held") = Some(reading);
    }

    /// `None` before the first tick.
    pub fn latest(&self) -> Option<Reading> {
        self.latest.lock().expect("nothing panics while it is held").clone()
    }

    /// `disk` is the free space, and the least that the replica runs with.
    pub fn render(
        &self,
        links: &[(ReplicaId, Option<Duration>)],
        (disk, usage): ([u64; 2], Option<DiskUsage>),
        ready: bool,
    ) -> String {
        let gauges = Gauges(Registry::new());
        gauges.each("build_info", "The version that runs.", "version", [(env!("CARGO_PKG_VERSION"), 1.0)]);
        gauges.one("ready", "Whether /readyz says yes.", ready.into());
        gauges.one("disk_free_bytes", "Free space in the data folder.", disk[0]);
        gauges.one("disk_min_free_bytes", "The free space below which the replica stops.", disk[1]);
        usage.into_iter().for_each(|usage| gauges.of_usage(usage));
        let dropped = IntCounter::new("quorate_log_lines_dropped_total", "Lines that the log had no room for.");
        registered(&gauges.0, dropped).inc_by(super::DROPPED_LOG_LINES.load(Ordering::Relaxed));
        let panics =
            IntCounter::new("quorate_application_panics_total", "Operations on which an application panicked.");
        registered(&gauges.0, panics).inc_by(super::WORKER_PANICS.load(Ordering::Relaxed));
        if let Some(reading) = self.latest() {
            gauges.of_progress(&reading);
            gauges.of_peers(&reading, links);
            gauges.of_queues(reading.footprint);
        }
        TextEncoder::new().encode_to_string(&[self.registry.gather(), gauges.0.gather()].concat()).expect("it is text")
    }
}

/// They are made afresh at each scrape, so a peer that has left leaves no series behind.
struct Gauges(Registry);

impl Gauges {
    fn one(&self, name: &str, help: &str, value: u64) {
        registered(&self.0, prometheus::Gauge::new(format!("quorate_{name}"), help)).set(value as f64);
    }

    fn each(&self, name: &str, help: &str, label: &str, values: impl IntoIterator<Item = (impl ToString, f64)>) {
        let gauge = registered(&self.0, GaugeVec::new(Opts::new(format!("quorate_{name}"), help), &[label]));
        values.into_iter().for_each(|(which, value)| gauge.with_label_values(&[which.to_string()]).set(value));
    }

    /// Each series has the member's id under this label, and its name.
    fn each_member(
        &self,
        (name, help): (&str, &str),
        label: &str,
        names: &MemberNames,
        values: impl Iterator<Item = (ReplicaId, f64)>,
    ) {
        let gauge = registered(&self.0, GaugeVec::new(Opts::new(format!("quorate_{name}"), help), &[label, "name"]));
        for (id, value) in values {
            let name = names.get(&id).and_then(Option::as_ref).map_or("", Name::as_str);
            gauge.with_label_values(&[&id.to_string(), name]).set(value);
        }
    }

    fn of_usage(&self, DiskUsage { store_bytes, last_backup }: DiskUsage) {
        let sizes = store_bytes.map(|(store, bytes)| (store, bytes as f64));
        self.each("database_size_bytes", "What a store's files take up.", "store", sizes);
        if let Some(saved) = last_backup {
            let age = saved.elapsed().unwrap_or_default().as_secs();
            self.one("backup_age_seconds", "The age of the newest file in the folder of backups.", age);
        }
    }

    fn of_progress(&self, reading @ Reading { status, faults, .. }: &Reading) {
        self.one("epoch", "The epoch that the replica is in.", status.epoch.0);
        self.one("view", "Its view, or under Paxos its ballot.", status.leadership.view.0);
        self.one("height", "The last block that it has run.", status.height.0);
        self.one("stable_checkpoint", "The height of its stable checkpoint.", status.stable_checkpoint.0);
        self.one("first_block", "It holds every block from this one on.", status.first_block.0);
        self.one("missing_blocks", "Blocks that it has pruned, or has yet to backfill.", reading.missing_blocks);
        self.one(
            "whole_chains",
            "Members in touch that hold every block, itself included.",
            reading.whole_chains as u64,
        );
        let scrub_age = reading.scrubbed.elapsed().as_secs();
        self.one("scrub_age_seconds", "Since the scrub last finished a pass, or else since the start.", scrub_age);
        self.one("state_damaged", "Whether its state is waiting for repair.", reading.state_damaged.into());
        self.one("disk_alarm", "Whether the cluster stores no new data, for lack of space.", reading.disk_alarm.into());
        let offset =
            prometheus::Gauge::new("quorate_clock_offset_seconds", "How far cluster time is ahead of the date.");
        registered(&self.0, offset).set(reading.clock_offset as f64 / 1000.0);
        self.one("is_leader", "Whether it leads.", reading.leads.into());
        self.one("voters", "The voters of the newest epoch.", faults.voters() as u64);
        self.one("quorum", "How many of them it takes to decide.", faults.quorum() as u64);
        self.one(
            "voters_heard",
            "How many of them it hears from and can vote, itself included.",
            status.voters_heard.into(),
        );
        self.one("evidence", "Proofs of double signing that it holds.", reading.footprint.evidence as u64);
        self.each(
            "duty",
            "1 for what it does in its epoch.",
            "duty",
            DUTIES.map(|duty| (duty, f64::from(duty == status.duty))),
        );
        let dropped = counter(&self.0, "dropped_messages", "Frames received and not used.", "reason", &[]);
        let counts = [
            ("malformed", status.dropped.malformed),
            ("forged", status.dropped.forged),
            ("stale", status.dropped.stale),
        ];
        counts.into_iter().for_each(|(reason, count)| dropped.with_label_values(&[reason]).inc_by(count));
    }

    fn of_peers(&self, reading: &Reading, links: &[(ReplicaId, Option<Duration>)]) {
        let Reading { names, status, peer_heights, peer_clocks, me, .. } = reading;
        self.each_member(("replica_info", "This replica's id and name."), "id", names, [(*me, 1.0)].into_iter());
        let up = links.iter().map(|&(peer, round_trip)| (peer, f64::from(round_trip.is_some())));
        self.each_member(("peer_up", "Whether the link to a peer is up."), "peer", names, up);
        let round_trips = links.iter().filter_map(|&(peer, round_trip)| Some((peer, round_trip?.as_secs_f64())));
        self.each_member(("peer_rtt_seconds", "The round trip to a peer."), "peer", names, round_trips);
        let lags = peer_heights.iter().map(|(&peer, &height)| (peer, status.height.since(height) as f64));
        self.each_member(
            ("peer_lag_blocks", "How far a peer says that it is behind this replica."),
            "peer",
            names,
            lags,
        );
        let clocks = peer_clocks.iter().map(|(&peer, &offset)| (peer, offset as f64 / 1000.0));
        let about = ("peer_clock_offset_seconds", "How far a voter says that its clock is ahead of this one.");
        self.each_member(about, "peer", names, clocks);
    }

    fn of_queues(&self, footprint: Footprint) {
        let Footprint {
            slots,
            batch_bytes,
            pool_requests,
            pool_bytes,
            gated_messages,
            backlog,
            waiters,
            reads,
            queries,
            ..
        } = footprint;
        let lengths = [
            ("pool", pool_requests),
            ("slots", slots),
            ("unsynced", gated_messages),
            ("execution", backlog),
            ("waiters", waiters),
            ("reads", reads),
            ("queries", queries),
        ];
        self.each("queue_length", "Items in a queue.", "queue", lengths.map(|(queue, length)| (queue, length as f64)));
        self.each(
            "queue_bytes",
            "Bytes in a queue.",
            "queue",
            [("pool", pool_bytes as f64), ("slots", batch_bytes as f64)],
        );
    }
}
