//! Drives the users: draws a workload whose every answer can be checked, and connects them to the hosts.

use quorate_app::Application;
use quorate_app::kv::{self, Op};
use quorate_client::session::{Output, ReadRule, Session};
use quorate_replica::{ConnectionId, Input};
use quorate_types::crypto::PublicKey;
use quorate_types::message::{AppId, Operations, Request, RequestId, ToClient, ToReplica};
use quorate_types::proof::EpochChain;
use quorate_types::{Millis, ReplicaId, Timestamp, codec};
use rand::Rng;

use super::START_TIME;
use super::World;
use super::operator::ADMIN;
use crate::check::any_op;
use crate::fault::HostId;
use crate::host::Host;
use crate::timeline::SimEvent;

const USER_TICK: Millis = 50;
const SHARED_KEYS: u8 = 3;
/// Short enough that requests expire, and that their ids are forgotten, within a run.
const SHORT_LIFETIME: Millis = 1500;

impl World {
    /// Signs a request that first adds 1 to a key of its own, which counts how often it has run.
    pub fn sign(&mut self, user: usize, op: &Op, lifetime: Millis) -> Request {
        let request = self.sign_counted(user, &[(kv::ID, codec::encode(op))], lifetime);
        self.checkers.called_kv(request.id(), op.clone());
        request
    }

    pub fn sign_counted(&mut self, user: usize, rest: &[(AppId, Vec<u8>)], lifetime: Millis) -> Request {
        let nonce: [u8; 16] = self.rng.random();
        let count_runs = Op::Add { key: nonce[..8].to_vec(), amount: 1 };
        let mut operations = Operations::one(kv::ID, &codec::encode(&count_runs)).expect("it is small");
        rest.iter().for_each(|(app, operation)| operations.push(*app, operation).expect("an operation is too large"));
        let expiry = self.time_of(user) + lifetime;
        let request = Request::sign(self.members.cluster(), &self.users[user].key, nonce, expiry, operations);
        self.checkers.called(request.id(), nonce[..8].to_vec());
        request
    }

    /// Half of the clients share the replicas' leaps, and the rest keep the true time.
    pub(super) fn time_of(&self, user: usize) -> Timestamp {
        let wall =
            (START_TIME + self.now).saturating_add_signed(if user.is_multiple_of(2) { 0 } else { self.faults.leap() });
        self.users[user].session.cluster_time(wall, self.now).unwrap_or(wall)
    }

    pub fn submit(&mut self, user: usize, request: Request) {
        self.start_request(user, request, Session::prove);
    }

    /// Reads a key as the client library does: without ordering, where the cluster allows it.
    pub fn read(&mut self, user: usize, key: Vec<u8>) -> RequestId {
        let (op, expiry) = (Op::Get { key }, self.time_of(user) + self.members.rules().usual_lifetime());
        let operations = Operations::one(kv::ID, &codec::encode(&op)).expect("it is small");
        let request =
            Request::sign(self.members.cluster(), &self.users[user].key, self.rng.random(), expiry, operations);
        let id = request.id();
        self.checkers.called_read(id, op, self.users[user].session.members().faults().readers() == 1);
        self.start_request(user, request, |session, request, now| session.read(request, ReadRule::Latest, now));
        id
    }

    pub(super) fn start_request(
        &mut self,
        user: usize,
        request: Request,
        start: impl FnOnce(&mut Session, Request, Millis),
    ) {
        let client = &mut self.users[user];
        client.begin(request.id());
        start(&mut client.session, request, self.now);
        self.flush_user(user);
    }

    pub(super) fn tick_user(&mut self, user: usize) {
        self.after(USER_TICK, SimEvent::UserTick { user });
        if user == ADMIN {
            self.operate();
        }
        let client = &mut self.users[user];
        client.session.tick(self.now);
        let ready = client.is_ready(self.now);
        if ready && self.plan.etcd && user < self.plan.clients {
            client.quota -= 1;
            self.call_etcd(user);
        } else if ready && self.plan.reader == Some(user) {
            client.quota -= 1;
            let key = self.any_key();
            self.read(user, key);
        } else if ready && self.rng.random_ratio(1, 5) {
            client.quota -= 1;
            let short = client.short_lived && self.rng.random_ratio(1, 3);
            let lifetime = if short { SHORT_LIFETIME } else { self.members.rules().usual_lifetime() };
            let (own, call) = (self.any_of_its_own(), self.any_module_call());
            let request = if let Some(call) = call {
                let request = self.sign_counted(user, &[own, vec![call]].concat(), lifetime);
                self.note_module_call(request.id());
                request
            } else if !own.is_empty() {
                self.sign_counted(user, &own, lifetime)
            } else if self.plan.ledger && self.rng.random() {
                let operations = self.any_ledger_operations(user);
                self.sign_counted(user, &operations, lifetime)
            } else {
                let op = any_op(self.any_key(), &mut self.rng);
                self.sign(user, &op, lifetime)
            };
            if user < self.plan.clients { self.submit(user, request) } else { self.misbehave(user, request) }
        }
        self.flush_user(user);
    }

    /// For the applications that are not built in, two times in three.
    fn any_of_its_own(&mut self) -> Vec<(AppId, Vec<u8>)> {
        let sample = |(id, application): (AppId, &dyn Application)| {
            Some((id, application.sample_operation(self.rng.random()).filter(|_| self.rng.random_ratio(2, 3))?))
        };
        self.plan.applications.own().filter_map(sample).collect()
    }

    pub(super) fn any_key(&mut self) -> Vec<u8> {
        vec![b'a' + self.rng.random_range(0..SHARED_KEYS)]
    }

    pub(super) fn answer_user(&mut self, user: usize, (from, key): (ReplicaId, PublicKey), message: ToClient) {
        let (trusted, client) = (self.trusted(from.into()), &mut self.users[user]);
        match message {
            _ if !client.knows((from, key)) => {}
            ToClient::QueryChunk(_, part) => client.parts.push(part),
            ToClient::EpochChanges(page) => {
                let (mut epoch_chain, before) = (client.epoch_chain().clone(), client.session.members().epoch());
                let (more, known) = (epoch_chain.follow(&page), epoch_chain.newest().epoch());
                if more {
                    self.send_as_user(user, &[from], &ToReplica::EpochChanges(known));
                }
                if known > before {
                    self.lead_user_to(user, epoch_chain);
                }
            }
            message => {
                self.checkers.answered(from, &message);
                self.network.signatures.trusting(trusted, || client.session.receive(from, message, self.now));
            }
        }
        self.flush_user(user);
    }

    fn flush_user(&mut self, user: usize) {
        for output in self.users[user].session.take_outputs() {
            match output {
                Output::Send(to, message) => self.send_as_user(user, &to, &message),
                Output::Receipt(receipt) => {
                    self.checkers.given(&receipt, self.network.verifier());
                    self.users[user].receipts.insert(receipt.request(), *receipt);
                }
                Output::Finished(id, outcome) => {
                    if let Ok(outcome) = &outcome {
                        self.checkers.believed(id, outcome, self.users[user].session.members());
                        self.checkers.returned(id, outcome);
                    }
                    self.module_workload_hears(id, outcome.as_ref().ok());
                    self.etcd_workload_hears(user, id, outcome.as_ref().ok());
                    self.users[user].finish(id, outcome);
                }
            }
        }
    }

    /// The user's number is its remainder.
    pub(super) fn connection(&self, user: usize, host: HostId) -> ConnectionId {
        self.hosts[host].reconnections * self.users.len() as u64 + user as u64
    }

    pub(super) fn reconnect_users(&mut self, host: HostId) {
        if self.hosts[host].status().is_some() {
            (0..self.users.len()).for_each(|user| self.turn(host, Input::Disconnected(self.connection(user, host))));
            self.hosts[host].reconnections += 1;
            self.connect_users(host);
        }
    }

    pub(super) fn connect_users(&mut self, host: HostId) {
        for user in 0..self.users.len() {
            self.turn(host, Input::Connected(self.connection(user, host), self.users[user].key.public()));
            self.greet(user, host);
        }
    }

    fn greet(&mut self, user: usize, host: HostId) {
        let (client, config) = (&mut self.users[user], &self.hosts[host].config);
        if client.knows((config.id, config.key.public())) {
            client.session.connected(config.id);
        }
    }

    /// What a client's connections do when they have learnt of a later epoch.
    pub(super) fn lead_user_to(&mut self, user: usize, epoch_chain: EpochChain) {
        let (client, after) = (&mut self.users[user], epoch_chain.newest().clone());
        let before = client.session.members().charter().clone();
        let changed = |id| before.key(id) != after.charter().key(id);
        self.hosts.iter().map(Host::id).filter(|&id| changed(id)).for_each(|id| client.session.disconnected(id));
        client.session.follow(epoch_chain);
        for host in 0..self.hosts.len() {
            if changed(self.hosts[host].id()) && self.hosts[host].peer_set().is_some() {
                self.greet(user, host);
            }
        }
        self.flush_user(user);
    }

    pub(super) fn disconnect_users(&mut self, host: HostId) {
        let id = self.hosts[host].id();
        self.users.iter_mut().for_each(|user| user.session.disconnected(id));
    }
}
