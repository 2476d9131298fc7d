//! Timers fire on an idle cluster, whoever leads it.

use quorate_app::ledger::{self, NewAccount, Op, Transfer};
use quorate_replica::Disk;
use quorate_replica::execution::StateReader;
use quorate_sim::World;
use quorate_sim::stage::{Stage, T, under_paxos};
use quorate_types::{Height, codec};

const LAST: usize = 2;

fn held(world: &World) -> i128 {
    let row = world.hosts[LAST].disk.get(&quorate_app::state_key(ledger::ID, b"aa")).unwrap();
    row.and_then(|row| ledger::stored_account(&row)).map_or(0, |account| account.held)
}

fn height(stage: &Stage) -> Height {
    stage.world.hosts[LAST].disk.tip().unwrap().unwrap().header.height
}

fn with_a_hold(mut stage: Stage) -> Stage {
    let open = |name| Op::Open(NewAccount::new(name, "salt").with_overdraft(true));
    let ops = [open("a"), open("b"), Op::Transfer(Transfer::new("1").leg("a", "b", 1).with_hold(Some(5 * T)))];
    let request = stage.world.sign_counted(0, &ops.map(|op| (ledger::ID, codec::encode(&op))), 60_000);
    stage.world.submit(0, request);
    stage.within(2 * T, |world| held(world) == 1);
    stage
}

#[test]
fn a_hold_expires_in_one_block_that_no_client_asked_for() {
    for mut stage in [Stage::new(4), Stage::planned(under_paxos(3))].map(with_a_hold) {
        let before = height(&stage);
        stage.run(4 * T);
        assert_eq!((height(&stage), held(&stage.world)), (before, 1));
        stage.run(20 * T);
        assert_eq!((height(&stage), held(&stage.world)), (before + 1, 0));
    }
}

#[test]
fn a_primary_that_makes_no_block_for_a_timer_is_replaced() {
    let mut stage = with_a_hold(Stage::new(4));
    stage.block(|from, _, traffic| from == 0 && traffic == quorate_sim::Traffic::Proposal);
    stage.within(15 * T, |world| held(world) == 0);
    assert!(stage.view(LAST) > Some(quorate_types::View::FIRST));
}
