//! An executor over a map, which a test feeds with batches.

use std::collections::BTreeMap;
use std::sync::Arc;

use borsh::{BorshDeserialize, BorshSerialize};
use quorate_app::{Applications, Visitor};
use quorate_types::crypto::PublicKey;
use quorate_types::crypto::lthash::StateSum;
use quorate_types::membership::{Genesis, Membership};
use quorate_types::message::{AppId, BatchBuilder, Change, OpResult, Operations, Outcome, Proposal, Request, SystemOp};
use quorate_types::proof::Block;
use quorate_types::testing::{genesis, key};
use quorate_types::{Millis, SYSTEM, Timestamp, Versions, codec};

use crate::execution::{Executor, StateReader, StoreError, sum_after};

/// The genesis lists clients 0 to 2, and makes this one an admin.
pub const ADMIN: usize = 0;

/// The entries, and whether reading them fails.
#[derive(Default)]
pub struct State(pub BTreeMap<Vec<u8>, Vec<u8>>, pub bool);

impl StateReader for State {
    fn get(&self, key: &[u8]) -> Result<Option<Vec<u8>>, StoreError> {
        if self.1 { Err(StoreError::Failed("unreadable".into())) } else { Ok(self.0.get(key).cloned()) }
    }

    fn scan(&self, from: &[u8], visit: Visitor<'_>) -> Result<(), StoreError> {
        self.0.range(from.to_vec()..).take_while(|(key, value)| visit(key, value)).for_each(drop);
        Ok(())
    }
}

pub struct Chain {
    pub members: Arc<Membership>,
    pub executor: Executor,
    pub state: State,
    pub sum: StateSum,
    last_block: Vec<u8>,
    signed: u128,
}

pub fn public(client: usize) -> PublicKey {
    key("client", client).public()
}

#[track_caller]
pub fn value_of<T: BorshDeserialize>(result: &OpResult) -> T {
    let OpResult::Value(bytes) = result else { panic!("{result:?}") };
    codec::decode(bytes).unwrap()
}

/// The code of a refusal, or `ok`.
pub fn code_of(result: &OpResult) -> &str {
    match result {
        OpResult::Rejected(why) => why.code(),
        OpResult::Done | OpResult::Value(_) => "ok",
        other => panic!("{other:?}"),
    }
}

impl Chain {
    pub fn running(applications: Applications) -> Self {
        Self::founded(Genesis { versions: applications.versions(), ..genesis(1) }, applications)
    }

    pub fn founded(genesis: Genesis, applications: Applications) -> Self {
        let members = Arc::new(Membership::new(genesis).unwrap());
        let executor = Executor::new(members.clone(), applications);
        Self { members, executor, state: State::default(), sum: StateSum::default(), last_block: Vec::new(), signed: 0 }
    }

    pub fn request_by(&mut self, client: usize, expiry: Millis, list: &[(AppId, Vec<u8>)]) -> Request {
        let mut operations = Operations::default();
        list.iter().for_each(|(app, operation)| operations.push(*app, operation).unwrap());
        self.signed += 1;
        Request::sign(
            self.members.cluster(),
            &key("client", client),
            self.signed.to_le_bytes(),
            Timestamp(expiry),
            operations,
        )
    }

    pub fn request(&mut self, expiry: Millis, list: &[(AppId, Vec<u8>)]) -> Request {
        self.request_by(ADMIN, expiry, list)
    }

    pub fn batch(&mut self, time: Millis, requests: &[Request]) -> Vec<Outcome> {
        let mut builder = BatchBuilder::default();
        assert!(requests.iter().all(|request| builder.add(request)));
        let batch = builder.build(0, Timestamp(time));
        let executed = self.executor.execute(&self.state, &batch).unwrap();
        self.sum = sum_after(std::mem::take(&mut self.sum), &executed.changes, &self.state).unwrap();
        for (key, value) in executed.changes {
            match value {
                Some(value) => self.state.0.insert(key.into_vec(), value),
                None => self.state.0.remove(&key[..]),
            };
        }
        let outcomes = Vec::from_iter(executed.outcomes.into_iter().map(|(_, outcome)| outcome));
        self.last_block = codec::encode(&(self.executor.tip().header, batch, &outcomes));
        outcomes
    }

    pub fn block(&mut self, time: Millis, request: &Request) -> Outcome {
        self.batch(time, std::slice::from_ref(request)).remove(0)
    }

    pub fn run(&mut self, time: Millis, list: &[(AppId, Vec<u8>)]) -> Vec<OpResult> {
        let request = self.request(time + 1000, list);
        self.block(time, &request).results().to_vec()
    }

    /// One operation in a block of its own, at the time of the last.
    pub fn ask(&mut self, client: usize, app: AppId, operation: &impl BorshSerialize) -> OpResult {
        let time = self.executor.tip().header.time;
        let request = self.request_by(client, (time + 1000).0, &[(app, codec::encode(operation))]);
        self.block(time.0, &request).results()[0].clone()
    }

    /// As its only admin approves it.
    pub fn enactment(&self, change: Change) -> SystemOp {
        let proposal = Proposal::new(self.members.cluster(), self.executor.access().governance().serial, change);
        let approvals = [proposal.approve(&key("client", ADMIN))].into();
        SystemOp::Enact(proposal, approvals)
    }

    pub fn enact(&mut self, change: Change) -> OpResult {
        self.ask(ADMIN, SYSTEM, &self.enactment(change))
    }

    pub fn under_version_1() -> Self {
        Self::founded(Genesis { versions: Versions([(SYSTEM, 1)].into()), ..genesis(1) }, Applications::built_in())
    }

    pub fn upgrade(&mut self) {
        assert_eq!(code_of(&self.enact(Change::Upgrade(Versions::built_in()))), "ok");
    }

    pub fn wait(&mut self, length: Millis) {
        self.batch((self.executor.tip().header.time + length).0, &[]);
    }

    /// As a follower would get it.
    pub fn last_block(&self) -> Block {
        codec::decode(&self.last_block).unwrap()
    }
}
