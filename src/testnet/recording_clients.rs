//! Clients that run beside the load, one operation at a time, and record everything for the simulator's checkers.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use quorate_app::kv::{self, Op};
use quorate_app::ledger::{self, NewAccount, Transfer};
use quorate_client::clock::unix_time;
use quorate_client::config::Cluster;
use quorate_client::connections::{ConnectionPool, Heard};
use quorate_client::entropy::random_bytes;
use quorate_client::session::{Output, ReadRule, Session};
use quorate_net::Frame;
use quorate_sim::check::{Conservation, Finding, History, Property, Requests, any_op};
use quorate_types::crypto::{SecretKey, Verifier};
use quorate_types::message::{AppId, Operations, Outcome, Request, RequestId};
use quorate_types::proof::{EpochChain, Receipt};
use quorate_types::{Millis, codec};
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use tokio::task::JoinSet;

const TICK: Duration = Duration::from_millis(50);
/// The probes move on to fresh keys this often, which keeps the search for an order short.
const KEY_LIFETIME: Millis = 10_000;
const SHARED_KEYS: u8 = 2;

#[derive(Default)]
pub struct Log {
    pub history: History,
    pub requests: Requests,
    pub conservation: Conservation,
    /// Of the requests that were ordered.
    pub accepted: BTreeMap<RequestId, Outcome>,
    /// The first violation of each property.
    pub findings: BTreeMap<Property, String>,
    pub highest_block: u64,
    pub answered: u64,
    pub unanswered: usize,
    pub longest_wait: Duration,
    pub stopping: bool,
}

impl Log {
    pub fn judge(&mut self, property: Property, finding: Finding) {
        if let Err(detail) = finding {
            self.findings.entry(property).or_insert(detail);
        }
    }
}

pub struct Probes {
    log: Arc<Mutex<Log>>,
    _tasks: JoinSet<()>,
}

fn lock(log: &Mutex<Log>) -> MutexGuard<'_, Log> {
    log.lock().expect("nothing panics while it is held")
}

impl Probes {
    pub fn start(cluster: &Cluster, keys: &[SecretKey]) -> Self {
        let (log, mut tasks) = (Arc::<Mutex<Log>>::default(), JoinSet::new());
        for (number, key) in keys.iter().enumerate() {
            let probe = Probe {
                accounts: [number, (number + 1) % keys.len()].map(|number| format!("probe/{number}")),
                key: key.clone(),
                session: Session::new(cluster.epoch_chain().clone(), Verifier::new(random_bytes())),
                connections: ConnectionPool::new(cluster, key),
                third_party: (cluster.epoch_chain().clone(), Verifier::new(random_bytes())),
                started: Instant::now(),
                waiting: None,
                rng: ChaCha8Rng::from_seed(random_bytes()),
                log: log.clone(),
            };
            tasks.spawn(probe.run());
        }
        Self { log, _tasks: tasks }
    }

    pub fn log(&self) -> MutexGuard<'_, Log> {
        lock(&self.log)
    }

    pub fn finish(self) -> Log {
        std::mem::replace(&mut self.log(), Log { stopping: true, unanswered: usize::MAX, ..Log::default() })
    }
}

struct Probe {
    /// Its own, and the one that it pays.
    accounts: [String; 2],
    key: SecretKey,
    session: Session,
    connections: ConnectionPool,
    /// Someone who checks its receipts with only the first cluster file.
    third_party: (EpochChain, Verifier),
    started: Instant,
    /// With whether it asked for the request to be ordered, and when.
    waiting: Option<(Request, bool, Instant)>,
    rng: ChaCha8Rng,
    log: Arc<Mutex<Log>>,
}

impl Probe {
    fn now(&self) -> Millis {
        self.started.elapsed().as_millis() as Millis
    }

    async fn run(mut self) {
        let mut ticks = tokio::time::interval(TICK);
        ticks.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
        loop {
            tokio::select! {
                heard = self.connections.next() => self.hear(heard),
                _ = ticks.tick() => self.tick(),
            }
            self.session.take_outputs().into_iter().for_each(|output| self.carry_out(output));
        }
    }

    fn hear(&mut self, heard: Heard) {
        let now = self.now();
        heard.tell(&mut self.session, &self.connections, now);
    }

    fn tick(&mut self) {
        let (now, log) = (self.now(), self.log.clone());
        self.session.tick(now);
        let log = &mut *lock(&log);
        if self.waiting.is_some() || log.stopping || !self.connections.has_tried_all() && now < 1000 {
            return;
        }
        log.unanswered += 1;
        let key =
            format!("probe/{}/{}", unix_time().0 / KEY_LIFETIME, self.rng.random_range(0..SHARED_KEYS)).into_bytes();
        if self.rng.random_ratio(1, 3) {
            let op = Op::Get { key };
            let request = self.sign(&[(kv::ID, codec::encode(&op))]);
            log.history.called_at_quorum(request.id(), op);
            self.session.read(request.clone(), ReadRule::Latest, now);
            self.waiting = Some((request, false, Instant::now()));
            return;
        }
        let counter = format!("runs/{:016x}", self.rng.random::<u64>()).into_bytes();
        let op = self.rng.random_ratio(7, 8).then(|| any_op(key, &mut self.rng));
        let mut operations = vec![(kv::ID, codec::encode(&Op::Add { key: counter.clone(), amount: 1 }))];
        operations.extend(op.as_ref().map_or_else(|| self.payment(), |op| vec![(kv::ID, codec::encode(op))]));
        let request = self.sign(&operations);
        log.requests.called(request.id(), counter);
        op.into_iter().for_each(|op| log.history.called(request.id(), op));
        self.session.prove(request.clone(), now);
        self.waiting = Some((request, true, Instant::now()));
    }

    fn payment(&mut self) -> Vec<(AppId, Vec<u8>)> {
        let [own, payee] = &self.accounts;
        let open = ledger::Op::Open(NewAccount::new(own, "probe").with_overdraft(true));
        let transfer = Transfer::new(self.now().to_string()).leg(own, payee, self.rng.random_range(1..100));
        [open, ledger::Op::Transfer(transfer)].map(|op| (ledger::ID, codec::encode(&op))).into()
    }

    fn sign(&mut self, list: &[(AppId, Vec<u8>)]) -> Request {
        let (members, mut operations) = (self.session.members(), Operations::default());
        list.iter().for_each(|(app, operation)| operations.push(*app, operation).expect("it is small"));
        let time = self.session.cluster_time(unix_time(), self.now()).unwrap_or_else(unix_time);
        let expiry = time + members.rules().usual_lifetime();
        Request::sign(members.cluster(), &self.key, self.rng.random(), expiry, operations)
    }

    fn carry_out(&mut self, output: Output) {
        match output {
            Output::Send(replicas, message) => {
                let frame = Frame::of(&message);
                replicas.into_iter().for_each(|replica| self.connections.send(replica, &frame));
            }
            Output::Receipt(receipt) => {
                let (epoch_chain, verifier) = &mut self.third_party;
                let checked =
                    Receipt::parse(&receipt.to_json()).and_then(|receipt| receipt.check(epoch_chain, verifier));
                let flawed = |flaw| format!("{:?} has a receipt, but {flaw}", receipt.request());
                lock(&self.log).judge(Property::Receipts, checked.map(|later| *epoch_chain = later).map_err(flawed));
            }
            Output::Finished(id, outcome) => {
                let Some((request, ordered, since)) = self.waiting.take() else { return };
                let log = &mut *lock(&self.log);
                (log.answered, log.unanswered) = (log.answered + 1, log.unanswered - 1);
                log.longest_wait = log.longest_wait.max(since.elapsed());
                let Ok(outcome) = outcome else {
                    return log.judge(Property::Progress, Err(format!("{id:?} was refused, though its key is listed")));
                };
                let fresh = log.history.returned(id, &outcome);
                log.judge(Property::Linearizability, fresh);
                if let Outcome::Ran { height, .. } = outcome {
                    log.highest_block = log.highest_block.max(height.0);
                }
                let conserved = log.conservation.ran(&request, &outcome);
                log.judge(Property::Conservation, conserved);
                log.accepted.extend(ordered.then_some((id, outcome)));
            }
        }
    }
}
