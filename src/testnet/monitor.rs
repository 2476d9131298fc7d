//! Watches the honest replicas, past the relay: who leads, whether their headers agree, and what they use.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use quorate_net::{Destination, Frame, LinkEvent, Outbox, ReplicaLinks};
use quorate_sim::check::Agreement;
use quorate_types::crypto::{SecretKey, Signed};
use quorate_types::limits::{KIB, MIB};
use quorate_types::membership::ClusterTag;
use quorate_types::message::{Header, Query, QueryRequest, ReplicaStatus, ToClient, ToReplica};
use quorate_types::{Duty, Epoch, Height, ReplicaId, View, codec};
use tokio::task::JoinSet;

use super::report::Usage;

const POLL: Duration = Duration::from_millis(100);
const POLLS_PER_COMPARISON: u32 = 5;
const FRESH: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Process {
    Replica(ReplicaId),
    Twin(ReplicaId),
    /// By the number of its fault.
    AttackClient(usize),
}

#[derive(Default)]
pub struct Subjects {
    pub processes: BTreeMap<Process, u32>,
    /// Of those that are running: where each listens for clients, and its data folder.
    pub honest: BTreeMap<ReplicaId, (Destination, PathBuf)>,
}

#[derive(Clone, Copy)]
pub struct LeaderTerm {
    pub since: Instant,
    pub epoch: Epoch,
    pub view: View,
    pub leader: ReplicaId,
}

#[derive(Default)]
pub struct Seen {
    subjects: Subjects,
    statuses: BTreeMap<ReplicaId, (Instant, ReplicaStatus)>,
    pub terms: Vec<LeaderTerm>,
    agreement: Agreement,
    pub fork: Option<String>,
    pub peak_mib: BTreeMap<Process, u64>,
    /// For each time that a process has been started.
    pub cpu_seconds: BTreeMap<(Process, u32), f64>,
}

impl Seen {
    pub fn status(&self, id: ReplicaId) -> Option<ReplicaStatus> {
        self.statuses.get(&id).filter(|(at, _)| at.elapsed() < FRESH).map(|(_, status)| *status)
    }

    pub fn leader(&self) -> Option<ReplicaId> {
        self.terms.last().map(|term| term.leader)
    }

    fn hear(&mut self, from: ReplicaId, message: ToClient) {
        match message {
            ToClient::Status(status @ ReplicaStatus { epoch, leadership, .. }) => {
                self.statuses.insert(from, (Instant::now(), status));
                let later = self.terms.last().is_none_or(|last| (last.epoch, last.view) < (epoch, leadership.view));
                if later && leadership.active && status.duty == Duty::Voter {
                    let (view, leader) = (leadership.view, leadership.leader);
                    self.terms.push(LeaderTerm { since: Instant::now(), epoch, view, leader });
                }
            }
            ToClient::QueryChunk(_, Ok(part)) if let Ok(header) = codec::decode::<Signed<Header>>(&part.bytes) => {
                self.fork = self.fork.take().or(self.agreement.executed(from, &header.body).err());
            }
            _ => {}
        }
    }
}

pub struct Monitor {
    seen: Arc<Mutex<Seen>>,
    _task: JoinSet<()>,
}

fn lock(seen: &Mutex<Seen>) -> MutexGuard<'_, Seen> {
    seen.lock().expect("nothing panics while it is held")
}

impl Monitor {
    pub fn start(cluster: ClusterTag, key: &SecretKey) -> Self {
        let (seen, mut task) = (Arc::<Mutex<Seen>>::default(), JoinSet::new());
        task.spawn(poll(ReplicaLinks::new(cluster, key), seen.clone()));
        Self { seen, _task: task }
    }

    pub fn seen(&self) -> MutexGuard<'_, Seen> {
        lock(&self.seen)
    }

    pub fn follow(&self, subjects: Subjects) {
        let mut seen = self.seen();
        seen.statuses.retain(|id, _| subjects.honest.contains_key(id));
        seen.subjects = subjects;
    }

    /// False if it does not come true in time.
    pub async fn until(&self, patience: Duration, holds: impl Fn(&Seen) -> bool) -> bool {
        let deadline = Instant::now() + patience;
        while !holds(&self.seen()) {
            if Instant::now() > deadline {
                return false;
            }
            tokio::time::sleep(POLL / 2).await;
        }
        true
    }

    pub fn sample(&self) -> Usage {
        sample(&self.seen)
    }

    pub fn sampler(&self) -> impl Fn() -> Usage + Send + use<> {
        let seen = self.seen.clone();
        move || sample(&seen)
    }
}

fn sample(seen: &Mutex<Seen>) -> Usage {
    let (Seen { subjects, peak_mib, cpu_seconds, .. }, mut most) = (&mut *lock(seen), Usage::default());
    for (&name, &pid) in &subjects.processes {
        let Ok(process) = procfs::process::Process::new(pid as i32) else { continue };
        let (Ok(stat), Ok(status)) = (process.stat(), process.status()) else { continue };
        cpu_seconds.insert((name, pid), (stat.utime + stat.stime) as f64 / procfs::ticks_per_second() as f64);
        let peak = peak_mib.entry(name).or_default();
        *peak = (status.vmhwm.unwrap_or(0) / KIB as u64).max(*peak);
        if let Process::Replica(id) = name
            && let Some((_, data)) = subjects.honest.get(&id)
        {
            most.memory_mib = most.memory_mib.max(status.vmrss.unwrap_or(0) / KIB as u64);
            most.open_files = most.open_files.max(process.fd_count().unwrap_or(0) as u64);
            most.disk_mib = most.disk_mib.max(bytes_in(data) / MIB as u64);
        }
    }
    most
}

fn bytes_in(folder: &Path) -> u64 {
    let files = walkdir::WalkDir::new(folder).into_iter().flatten();
    files.filter_map(|file| file.metadata().ok()).map(|file| file.len()).sum()
}

async fn poll(mut links: ReplicaLinks, seen: Arc<Mutex<Seen>>) {
    let (mut outboxes, mut polls, mut count) = (BTreeMap::<ReplicaId, Outbox>::new(), tokio::time::interval(POLL), 0);
    polls.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
    loop {
        tokio::select! {
            (id, event) = links.next() => match event {
                LinkEvent::Up(outbox) => drop(outboxes.insert(id, outbox)),
                LinkEvent::Down(_) => drop(outboxes.remove(&id)),
                LinkEvent::Frame(frame) => codec::decode(&frame.bytes).into_iter().for_each(|it| lock(&seen).hear(id, it)),
            },
            _ = polls.tick() => {
                let seen = lock(&seen);
                links.connect(seen.subjects.honest.iter().map(|(&id, (to, _))| (id, to.clone())).collect());
                count += 1;
                // A header covers all before it, so one at a common height compares the whole chains.
                let lowest = seen.statuses.values().map(|(_, status)| status.height).filter(|&height| height > Height::ZERO).min();
                let compare = lowest.filter(|_| count % POLLS_PER_COMPARISON == 0).map(Query::Header);
                for question in compare.map(|query| ToReplica::QueryRequest(QueryRequest { tag: 0, query, skip: 0 })).into_iter().chain([ToReplica::Status]) {
                    outboxes.values().for_each(|outbox| _ = outbox.push(&Frame::of(&question)));
                }
            }
        }
    }
}
