//! The hot steps of a request, each alone on one core.

use std::hint::black_box;
use std::time::{Duration, Instant};

use quorate::SecretKey;
use quorate::store::{NewDataDir, Owner};
use quorate_app::{Applications, kv};
use quorate_consensus::Record;
use quorate_replica::execution::Executor;
use quorate_sim::world::genesis;
use quorate_sim::{MemoryDisk, Plan};
use quorate_types::crypto::Verifier;
use quorate_types::crypto::lthash::{EntryHash, StateSum};
use quorate_types::crypto::merkle::Tree;
use quorate_types::membership::Membership;
use quorate_types::message::{Batch, BatchBuilder, Operations, Request};
use quorate_types::testing::key;
use quorate_types::{Height, Timestamp, codec};

use crate::lab::scratch;
use crate::{Table, Wanted};

const SAMPLE: Duration = Duration::from_millis(100);
const SAMPLES: usize = 9;
const SIGNATURES: usize = 256;
const OPERATIONS: usize = 1024;

/// The median, in microseconds.
fn time<T>(mut step: impl FnMut() -> T) -> f64 {
    let mut samples = [0.0; SAMPLES].map(|_| {
        let started = Instant::now();
        let calls = std::iter::repeat_with(|| black_box(step())).take_while(|_| started.elapsed() < SAMPLE).count() + 1;
        started.elapsed().as_secs_f64() * 1e6 / calls as f64
    });
    samples.sort_by(f64::total_cmp);
    samples[SAMPLES / 2]
}

fn members() -> Membership {
    Membership::new(genesis(&Plan::calm(4))).unwrap()
}

fn puts(members: &Membership, key: &SecretKey, nonce: usize, count: usize) -> Request {
    let mut operations = Operations::default();
    for number in 0..count {
        let put = kv::Op::Put { key: number.to_be_bytes().into(), value: vec![7; 128] };
        operations.push(kv::ID, &codec::encode(&put)).unwrap();
    }
    Request::sign(members.cluster(), key, (nonce as u128).to_le_bytes(), Timestamp(1), operations)
}

fn batch(requests: impl IntoIterator<Item = Request>) -> Batch {
    let mut builder = BatchBuilder::default();
    assert!(requests.into_iter().all(|request| builder.add(&request)));
    builder.build(0, Timestamp::ZERO)
}

fn signing() -> f64 {
    let (cluster, key) = (members().cluster(), key("client", 0));
    time(|| Request::sign(cluster, &key, [0; 16], Timestamp(1), Operations::default()))
}

/// For each signature.
fn verifying(signatures: usize, keys: usize) -> f64 {
    let (members, mut verifier) = (members(), Verifier::new([0; 32]));
    let batch = batch((0..signatures).map(|number| puts(&members, &key("client", number % keys), number, 1)));
    time(|| verifier.verify(&members, batch.clone()).unwrap()) / signatures as f64
}

/// Requests a second, if every core did nothing but sign each once, and verify it on four replicas with distinct keys.
pub fn signature_floor() -> f64 {
    std::thread::available_parallelism().unwrap().get() as f64 * 1e6
        / (signing() + 4.0 * verifying(SIGNATURES, SIGNATURES))
}

pub fn measure(wanted: &Wanted) {
    if !wanted.has("steps") {
        return;
    }
    let (members, mut table) = (std::sync::Arc::new(members()), Table::of("Step | µs"));
    let mut row = |name: &str, micros: f64| table.row(format_args!("{name} | {micros:.2}"));
    row("sign a request", signing());
    row("verify one signature", verifying(1, 1));
    row("verify one of 256, with distinct keys", verifying(SIGNATURES, SIGNATURES));
    row("verify one of 256, with 16 keys", verifying(SIGNATURES, 16));

    let packed = batch([puts(&members, &key("client", 0), 0, OPERATIONS)]);
    let (bytes, each) = (codec::encode(&packed), OPERATIONS as f64);
    row("decode and hash one packed put", time(|| codec::decode::<Batch>(&bytes).unwrap()) / each);
    let execute = || Executor::new(members.clone(), Applications::built_in()).execute(&MemoryDisk::default(), &packed);
    row("run one packed put on an empty state", time(|| execute().unwrap()) / each);
    let mut sum = StateSum::default();
    row("add a 160-byte entry to the state's digest", time(|| sum.add(EntryHash::of(&[0; 32], &[7; 128]))));
    row("add a leaf to a block's tree", time(|| Tree::new(vec![packed.digest(); OPERATIONS])) / each);

    let (scratch, owner) = (scratch(), Owner { cluster: members.tag(), id: 0 });
    let folder = NewDataDir::begin(&scratch.path().join("data"), owner, &[]).unwrap();
    let ((votes, _), mut slots) = (folder.open().unwrap(), 1..);
    for (name, batch) in [("store and sync an empty batch", Batch::null()), ("the same, for 1,024 puts", packed)] {
        let mut record = || Record::Body { slot: Height(slots.next().unwrap()), batch: batch.clone() };
        row(name, time(|| votes.writer().write(&[record()]).unwrap()));
    }
}
