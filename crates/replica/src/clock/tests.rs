//! A replica's estimate of the cluster time, as its wall clock steps.

use quorate_types::membership::Membership;
use quorate_types::testing::genesis;
use quorate_types::{Millis, Now, Timestamp};

use crate::{ChainTime, ClusterClock};

const DAY: Millis = 86_400_000;
const LAST_BLOCK: ChainTime = ChainTime { time: Timestamp(100 * DAY), offset: 0 };

fn after_days(days: &[Millis], members: &Membership) -> ClusterClock {
    let mut clock = ClusterClock::default();
    days.iter().for_each(|day| clock.advance(Now { wall: Timestamp(day * DAY), steady: 0 }, LAST_BLOCK, members));
    clock
}

#[test]
fn a_leap_forward_is_seen_even_if_it_undoes_a_step_back() {
    let members = Membership::new(genesis(4)).unwrap();
    let clock = after_days(&[102, 101, 102], &members);
    assert_eq!(clock.now().wall, Timestamp(101 * DAY));
    assert_eq!(clock.reading().unwrap().wanted_offset, Some(-(DAY as i64)));
}

#[test]
fn one_that_starts_after_a_leap_joins_those_who_saw_it_but_not_those_who_are_slow() {
    let members = Membership::new(genesis(4)).unwrap();
    for (theirs, expected) in [(&[100, 500][..], 100), (&[90], 500)] {
        let mut clock = after_days(&[500], &members);
        [0, 1].into_iter().for_each(|peer| clock.heard(peer, after_days(theirs, &members).reading().unwrap()));
        clock.tick(&members);
        assert_eq!(clock.now().wall, Timestamp(expected * DAY));
    }
}
