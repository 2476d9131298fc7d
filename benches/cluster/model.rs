//! What one block costs a primary and a backup, as counted in the simulator. The docs' model of a large cluster rests on it.

use std::cell::RefCell;
use std::rc::Rc;

use quorate_consensus::pbft::Message;
use quorate_replica::PeerMessage;
use quorate_sim::world::World;
use quorate_sim::{Plan, Traffic};
use quorate_types::crypto::Verifier;
use quorate_types::{Height, codec};

use crate::{Table, Wanted};

const BLOCKS: u64 = 128;
const LIMIT_MS: u64 = 600_000;
const PRIMARY: usize = 0;
const BACKUP: usize = 1;

#[derive(Default)]
struct Counts {
    messages: u64,
    /// Without the batches.
    bytes: usize,
    signatures: u64,
    bodies_from_primary: u64,
}

pub fn measure(wanted: &Wanted) {
    let mut table =
        Table::of("Voters | Messages to a backup | Bytes | Signatures that it checks | Copies that the primary sends");
    for voters in [4, 7, 10, 16, 31].into_iter().filter(|_| wanted.has("model")) {
        let mut world = World::new(Plan::calm(voters));
        world.users[0].quota = usize::MAX;
        let (counts, members) = (Rc::new(RefCell::new(Counts::default())), world.members.clone());
        let (shared, mut verifier) = (counts.clone(), Verifier::new([0; 32]));
        world.network.filter = Some(Box::new(move |from, to, message: &PeerMessage| {
            let (mut counts, checked) = (shared.borrow_mut(), verifier.checked());
            let batch = if let Some(Message::PrePrepare(_, batch)) = message.as_pbft() { Some(batch) } else { None };
            counts.bodies_from_primary += u64::from(from == PRIMARY && batch.is_some());
            if to == BACKUP && Traffic::of(message) != Traffic::Heartbeat {
                verifier.verify(&members, message.clone()).unwrap();
                counts.messages += 1;
                counts.bytes += codec::encoded_len(message) - batch.map_or(0, |batch| batch.size());
                counts.signatures +=
                    verifier.checked() - checked - batch.map_or(0, |batch| batch.requests().len() as u64);
            }
            true
        }));
        let height = |world: &World| world.hosts[BACKUP].status().unwrap().height;
        assert!(world.run_until(LIMIT_MS, |world| height(world) >= Height(BLOCKS)).unwrap());
        let Counts { messages, bytes, signatures, bodies_from_primary } = counts.take();
        let [messages, bytes, signatures, copies] = [messages, bytes as u64, signatures, bodies_from_primary]
            .map(|count| count as f64 / height(&world).0 as f64);
        table.row(format_args!("{voters} | {messages:.1} | {bytes:.0} | {signatures:.1} | {copies:.1}"));
    }
}
