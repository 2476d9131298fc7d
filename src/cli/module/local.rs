//! A chain in memory, run by the executor that replicas have. Its clock moves only when it is told to.

use quorate_app::{Applications, SYSTEM};
use quorate_replica::execution::testing::{ADMIN, Chain, public};
use quorate_types::crypto::{Digest, PublicKey};
use quorate_types::limits::{COMPILED_BYTES_PER_MILLI, MAX_OPERATION_BYTES};
use quorate_types::membership::{ClientPolicy, Genesis};
use quorate_types::message::{AppId, Change, ModuleName, ModulePart, OpResult, RawEvent, Rejection, SystemOp};
use quorate_types::testing::genesis;
use quorate_types::{Millis, codec};
use quorate_wasm::Wasm;

use super::ModuleFile;

/// Noon on 2030-01-01, so that a run gives the same every time.
const START: Millis = 1_893_499_200_000;
/// In one wait, or a timer that sets itself again for now would never let it end.
const MAX_TIMER_BLOCKS: usize = 10_000;

#[derive(Clone, Copy)]
pub struct Party(usize);

impl Party {
    pub const ADMIN: Self = Self(ADMIN);

    /// A name has the same key in every run.
    pub fn named(name: &str) -> Self {
        let number = usize::from_le_bytes(*Digest::sha256(name.as_bytes()).0.first_chunk().expect("it is long enough"));
        if name == "admin" { Self::ADMIN } else { Self(number) }
    }

    pub fn key(self) -> PublicKey {
        public(self.0)
    }
}

pub struct LocalChain(Chain);

impl LocalChain {
    pub fn new(engine: Wasm) -> Self {
        let genesis = Genesis { clients: ClientPolicy::Anyone, ..genesis(1) };
        let mut chain = Chain::founded(genesis, Applications::built_in().with_engine(engine));
        chain.wait(START);
        Self(chain)
    }

    fn now(&self) -> Millis {
        self.0.executor.tip().header.time.0
    }

    /// In a block of its own.
    pub fn run(&mut self, party: Party, operation: (AppId, Vec<u8>)) -> Result<Vec<u8>, Rejection> {
        quorate_app::check_size("an operation", operation.1.len(), MAX_OPERATION_BYTES)?;
        let request = self.0.request_by(party.0, self.now() + 1, &[operation]);
        match self.0.block(self.now(), &request).results() {
            [OpResult::Value(bytes)] => Ok(bytes.clone()),
            [OpResult::Rejected(why)] => Err(why.clone()),
            _ => Ok(Vec::new()),
        }
    }

    pub fn deploy(&mut self, name: ModuleName, file: &ModuleFile, argument: Vec<u8>) -> Result<(), Rejection> {
        for part in ModulePart::all_of(&file.bytes) {
            self.run(Party::ADMIN, (SYSTEM, codec::encode(&SystemOp::Upload(part))))?;
        }
        self.wait(file.bytes.len().div_ceil(COMPILED_BYTES_PER_MILLI) as Millis);
        let enactment = self.0.enactment(Change::Deploy { name, digest: file.digest, argument });
        self.run(Party::ADMIN, (SYSTEM, codec::encode(&enactment))).map(drop)
    }

    /// Each timer fires at its own time.
    pub fn wait(&mut self, length: Millis) {
        let end = self.now() + length;
        for _ in 0..MAX_TIMER_BLOCKS {
            let due = self.0.executor.access().next_block_due(&self.0.executor.tip().header);
            let Some(due) = due.filter(|due| due.0 < end) else { break };
            self.0.batch(due.0, &[]);
        }
        self.0.batch(end, &[]);
    }

    /// Of the only module, from this number on. It makes no block, so it fires no timer.
    pub fn events(&mut self, party: Party, from: u64) -> Vec<RawEvent> {
        let operation = SystemOp::Events { application: quorate_app::modules::OWN_IDS.start, from };
        let request = self.0.request_by(party.0, self.now() + 1, &[(SYSTEM, codec::encode(&operation))]);
        match self
            .0
            .executor
            .read(&self.0.state, &request)
            .ok()
            .and_then(|reading| reading.outcome)
            .as_ref()
            .map(|outcome| outcome.results())
        {
            Some([OpResult::Value(page)]) => codec::decode(page).expect("the executor has encoded it"),
            _ => Vec::new(),
        }
    }
}
