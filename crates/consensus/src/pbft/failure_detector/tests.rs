//! Voter 1 of four watches primary 0. A timeout is 10 ticks.

use quorate_types::membership::Mode;

use super::*;
use crate::testing::{members, request};

const ALL: &[ReplicaId] = &[0, 2, 3];
const BACKUPS: &[ReplicaId] = &[2, 3];

struct Watch {
    detector: FailureDetector,
    now: Now,
    active: bool,
    pending: PendingWork,
}

fn idle() -> Watch {
    let detector = FailureDetector::new(&members(Mode::Pbft, 4), 1);
    Watch { detector, now: Now::default(), active: true, pending: PendingWork::default() }
}

fn waiting() -> Watch {
    Watch { pending: PendingWork { oldest: Some(request(0, 0).id()), ..PendingWork::default() }, ..idle() }
}

impl Watch {
    fn tick(&mut self, heard: &[ReplicaId]) -> Option<Grievance> {
        heard.iter().for_each(|&peer| self.detector.heard(peer));
        self.now.steady += 100;
        self.detector.tick(0, self.active, self.pending, self.now)
    }

    fn within(&mut self, ticks: usize, heard: &[ReplicaId]) -> Option<(usize, Grievance)> {
        (1..=ticks).find_map(|tick| Some((tick, self.tick(heard)?)))
    }

    /// Each request waits this many ticks.
    fn serving(&mut self, ticks: usize, each: usize) -> Option<(usize, Grievance)> {
        let grievances = Vec::from_iter((0..ticks).filter_map(|tick| {
            self.pending.oldest = Some(request((tick / each) as u8, 0).id());
            Some((tick + 1, self.tick(ALL)?))
        }));
        grievances.first().copied()
    }

    fn with(mut self, change: impl FnOnce(&mut Self)) -> Self {
        change(&mut self);
        self
    }

    fn round_trips_take(&mut self, millis: u64) {
        self.detector.primary_monitor.probed(ALL.iter().copied(), 0);
        ALL.iter().for_each(|&peer| self.detector.primary_monitor.echoed(peer, 0, millis));
    }
}

#[test]
fn each_grievance_has_its_own_wait() {
    use Grievance::*;
    let (changing, stalled) = (|it: &mut Watch| it.active = false, |it: &mut Watch| it.pending.stalled_locally = true);
    let executing = |it: &mut Watch| it.pending.executing = true;
    let cases = [
        (idle(), ALL, None),
        (idle(), BACKUPS, Some((21, Silence))),
        (waiting(), BACKUPS, Some((6, Silence))),
        (waiting(), ALL, Some((11, RequestWaiting))),
        (waiting(), &[0], None),
        (idle().with(changing), BACKUPS, Some((6, Silence))),
        (idle().with(changing), ALL, Some((11, NoNewView))),
        (waiting().with(changing).with(stalled), BACKUPS, Some((6, Silence))),
        (waiting().with(stalled), BACKUPS, None),
        (waiting().with(executing), ALL, None),
        (waiting().with(|it| it.round_trips_take(200)), ALL, Some((17, RequestWaiting))),
        (waiting().with(|it| it.round_trips_take(9000)), BACKUPS, Some((41, Silence))),
    ];
    for (number, (mut watch, heard, expected)) in cases.into_iter().enumerate() {
        assert_eq!(watch.within(99, heard), expected, "case {number}");
    }
    assert_eq!(idle().serving(99, 9), Some((20, Slow)));
    assert_eq!(idle().with(changing).serving(99, 2), Some((11, NoNewView)));
}

#[test]
fn a_short_loss_of_the_quorum_pauses_the_timer_and_a_long_one_restarts_it() {
    for (silence, rest) in [(12, 6), (13, 11)] {
        let mut watch = waiting();
        assert_eq!([watch.within(3, ALL), watch.within(silence, &[])], [None; 2]);
        assert_eq!(watch.within(99, ALL), Some((rest, Grievance::RequestWaiting)));
    }
}

#[test]
fn a_failed_view_doubles_the_timeout_but_it_takes_two_silent_primaries() {
    let timeouts = |primary| {
        let mut watch = idle();
        watch.tick(BACKUPS);
        [(); 6].map(|()| {
            watch.detector.view_failed(primary);
            watch.detector.timeout()
        })
    };
    assert_eq!(timeouts(0), [10, 20, 20, 40, 40, 80]);
    assert_eq!([1, 2].map(timeouts), [[20, 40, 80, 160, 320, 320]; 2]);
}

#[test]
fn a_calm_timeout_halves_it_again() {
    let strained = || idle().with(|it| (0..2).for_each(|_| it.detector.view_failed(1)));
    let after = |mut watch: Watch, ticks, each| {
        watch.serving(ticks, each);
        watch.detector.timeout()
    };
    assert_eq!([39, 40, 59, 60].map(|ticks| after(strained(), ticks, 5)), [40, 20, 20, 10]);
    assert_eq!([10, 11].map(|each| after(strained(), 50, each)), [20, 40]);
    assert_eq!(after(strained().with(|it| it.active = false), 9, 1), 40);
}

#[test]
fn more_slots_than_voters_must_pass_a_request_by_a_whole_timeout_after_it() {
    for (slots, age, complains) in [(5, 4, true), (4, 4, false), (5, 5, false)] {
        let mut watch = waiting().with(|it| it.pending.executing = true);
        watch.within(15, ALL);
        (0..slots).for_each(|_| watch.detector.delivered(age));
        assert_eq!(watch.tick(ALL).is_some(), complains);
    }
}

#[test]
fn one_slot_must_stay_open_for_two_timeouts_with_a_quorum_in_touch() {
    let stuck_after = |heard, slot: fn(u64) -> u64| {
        let mut watch = idle();
        (1..99).find(|&tick| watch.tick(heard).is_none() && watch.detector.is_stuck_at(Some(Height(slot(tick)))))
    };
    assert_eq!(
        [stuck_after(ALL, |_| 1), stuck_after(ALL, |tick| tick / 20), stuck_after(&[0], |_| 1)],
        [Some(22), None, None]
    );
}
