use quorate_consensus::{Standing, pbft};
use quorate_types::message::{BatchBuilder, Operations, Request};
use quorate_types::testing::key;
use quorate_types::{Epoch, Height, Timestamp};

use super::*;

const RECORD: Record = Record::Standing(Standing::Voting(Epoch::FIRST));

/// Its recipient tells it from the others.
fn send(gate: &mut Gate, to: u16) {
    gate.send(To::One(to), Message::Pbft(pbft::Message::Echo(0)));
}

fn released(gate: &mut Gate) -> Vec<To> {
    std::iter::from_fn(|| gate.release()).take(9).map(|(to, _)| to).collect()
}

#[test]
fn a_message_waits_for_every_record_before_it_and_for_none_after() {
    let gate = &mut Gate::default();
    send(gate, 0);
    assert!(!gate.has_unwritten() && gate.start_write().is_none());
    gate.persist(RECORD);
    send(gate, 1);
    assert!(gate.has_unwritten() && gate.writing().is_none());
    assert_eq!((gate.held(), released(gate)), (2, vec![To::One(0)]));
    assert_eq!((gate.start_write().map(|it| it.len()), gate.writing()), (Some(1), Some(1)));
    send(gate, 2);
    (0..2).for_each(|_| gate.persist(RECORD));
    send(gate, 3);
    assert!(gate.start_write().is_none() && released(gate).is_empty());
    gate.synced();
    assert_eq!((released(gate), gate.writing()), (vec![To::One(1), To::One(2)], None));
    assert_eq!((gate.start_write().map(|it| it.len()), gate.writing()), (Some(2), Some(2)));
    assert!(released(gate).is_empty());
    gate.synced();
    assert_eq!(released(gate), [To::One(3)]);
}

#[test]
fn it_is_congested_by_many_messages_until_they_are_dropped() {
    let gate = &mut Gate::default();
    (1..MAX_GATED_MESSAGES).for_each(|_| send(gate, 0));
    assert!(!gate.is_congested());
    send(gate, 0);
    assert!(gate.is_congested());
    gate.drop_held();
    assert!(!gate.is_congested() && released(gate).is_empty());
}

#[test]
fn it_is_congested_by_many_bytes_until_their_write_starts() {
    let operations = Operations::one(1, &vec![0; 900_000]).unwrap();
    let request = Request::sign(Default::default(), &key("client", 0), [0; 16], Timestamp::ZERO, operations);
    let (mut builder, mut gate) = (BatchBuilder::default(), Gate::default());
    assert!(builder.add(&request));
    let body = Record::Body { slot: Height(1), batch: builder.build(0, Timestamp::ZERO) };
    (0..MAX_GATED_BYTES / codec::encoded_len(&body)).for_each(|_| gate.persist(body.clone()));
    assert!(!gate.is_congested());
    gate.persist(body);
    assert!(gate.is_congested() && gate.start_write().is_some() && !gate.is_congested());
}
