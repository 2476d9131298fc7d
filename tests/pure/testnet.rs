//! Scenario files, spoilt links, and the testnet's own checks.

use std::collections::BTreeSet;
use std::fs;
use std::io::Write;
use std::time::{Duration, Instant};

use quorate::loadgen::Slice;
use quorate::testnet::report::{Sample, Usage};
use quorate::testnet::{Condition, End, Impairment, Links, Scenario, Syncs, Uplinks, flip_bits, levelness};
use quorate_net::{Admission, HandshakeLimiter};
use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;

const ONE_WAY: (End, End) = (End::Replica(0), End::Clients);

#[test]
fn a_bad_scenario_is_refused_with_its_line() {
    let event = |rest: &str| format!("[[event]]\nat = '1s'\n{rest}");
    let cases = [
        ("speed = 1".into(), 2, "unknown field `speed`"),
        ("mode = 'raft'".into(), 2, "mode is"),
        ("replicas = 0".into(), 2, "from 1 to 32"),
        ("latency_ms = [[0]]".into(), 2, "4 rows of 4"),
        ("[load]\nclients = 0".into(), 3, "clients is from"),
        ("[load]\nclients = 256\nsize = 1000000".into(), 4, "4 GiB"),
        ("[random]\nevery = '1ms'".into(), 3, "every must be"),
        ("[expect]\nmax_pause = 'soon'".into(), 3, "duration"),
        ("[[event]]\nat = '5s'\ndo.kill = 0".into(), 3, "the run is over"),
        ("[[event]]\nat = '-1s'\ndo.kill = 0".into(), 3, "duration"),
        (event("until = '1s'\ndo.kill = 0"), 4, "later than at"),
        (event("until = '6s'\ndo.kill = 0"), 4, "the run is over"),
        (event("until = '2s'\ndo.wipe = 0"), 4, "happens once"),
        (event("do.kill = 4"), 4, "no replica 4"),
        (event("do.kill = 'clients'"), 4, "a replica is"),
        (event("do.partition = [1, 'leader+9']"), 4, "no replica leader+9"),
        (event("do.explode = 1"), 4, "unknown variant `explode`"),
        (event("do.attack = { replica = 0, kind = 'sulk' }"), 4, "unknown variant `sulk`"),
        (event("do.link = { loss_percent = nan }"), 4, "from 0 to 100"),
        (event("do.link = { los = 1 }"), 4, "unknown field `los`"),
        (event("do.cut = { from = [] }"), 4, "empty list"),
        ("[load]\nclinets = 1".into(), 3, "clinets"),
        ("[expect]\nmax_puase = '1s'".into(), 3, "max_puase"),
        ("[random]\nevery = '2s'\nsede = 1".into(), 4, "sede"),
        (event("untl = '2s'\ndo.kill = 0"), 4, "untl"),
        (event("do.cut = { form = [0] }"), 4, "form"),
        (event("do.twin = { replica = 0, with = [1], whit = [2] }"), 4, "whit"),
        (event("do.uplink = { megabits = 0 }"), 4, "megabits is from"),
        (event("do.uplink = { hosts = [7], megabits = 1 }"), 4, "no replica 7"),
        (event("do.power-cut = { hosts = [] }"), 4, "empty list"),
        (event("do.power-cut = { hosts = ['clients'] }"), 4, "a replica is"),
        (event("do.disk = { hosts = [1] }"), 4, "give the disk"),
        (event("do.disk = { sync_delay = '1m' }"), 4, "at most 10s"),
        (event("do.rot = { replica = 0, store = 'state', bits = 0 }"), 4, "bits is from"),
        (event("do.clock = {}"), 4, "ahead or behind"),
        (event("do.clock = { behind = '51years' }"), 4, "at most 50 years"),
        (event("do.clock = { drift_percent = nan }"), 4, "from -90 to 90"),
        (event("do.upgrade = 'all'"), 4, r#"or "rules""#),
        (event("do.upgrade = 'rules'"), 4, "set rules_version"),
        ("rules_version = 0".into(), 2, "rules_version is from 1"),
        ("[random]\nevery = '2s'\nat_once = 9".into(), 4, "from 1 to 4"),
        ("[commands]\nchek = 'true'".into(), 3, "chek"),
        ("[sweep]\nsetting = 'replicas'\nvalues = []".into(), 4, "1 to 32 values"),
        ("[sweep]\nsetting = 'replicas'\nvalues = [4, 0]".into(), 4, "with replicas = 0: replicas is from 1"),
        ("[sweep]\nsetting = 'load.raet'\nvalues = [4]".into(), 4, "unknown field `raet`"),
        ("[sweep]\nsetting = 'duration.x'\nvalues = [4]".into(), 3, "no such setting"),
        ("expect = [1]".into(), 2, "`expect` does not take a list"),
        ("event = [['1s', '2s', { kill = 0 }]]".into(), 2, "each event is a table"),
        (event("do.attack = [0, 'lie']"), 4, "`attack` does not take a list"),
    ];
    for (rest, line, cause) in cases {
        let error = Scenario::parse("bad", &format!("duration = '5s'\n{rest}\n")).unwrap_err();
        assert!(error.contains(&format!("line {line}")) && error.contains(cause), "{rest}: {error}");
    }
}

#[test]
fn a_replica_exists_from_the_time_that_it_is_added() {
    let text =
        |at| format!("duration = '5s'\n[[event]]\nat = '{at}'\ndo.kill = 4\n[[event]]\nat = '2s'\ndo.add = 'voter'");
    assert!(Scenario::parse("", &text("3s")).is_ok() && Scenario::parse("", &text("1s")).is_err());
}

#[test]
fn random_faults_repeat_with_their_seed_and_never_overlap() {
    let draw = |seed| Scenario::parse("", &format!("duration = '1h'\n[random]\nevery = '5s'\nseed = {seed}")).unwrap();
    let (events, words) = (draw(1).events, |seed| format!("{:?}", draw(seed).events));
    assert!(words(1) == words(1) && words(1) != words(2) && events.len() > 500);
    assert!(events.is_sorted_by(|first, next| first.until.unwrap_or(first.at) < next.at));
    assert!(events.iter().all(|event| event.fault.check(4).is_ok()));
}

#[test]
fn random_faults_overlap_if_asked_to_and_still_end_within_their_period() {
    let events = Scenario::parse("", "duration = '1h'\n[random]\nevery = '5s'\nat_once = 3").unwrap().events;
    for period in events.chunks(3) {
        let (last_start, ends) = (period[2].at, period.iter().filter_map(|event| event.until));
        assert!(ends.into_iter().all(|end| (last_start..period[0].at + Duration::from_secs(5)).contains(&end)));
    }
    assert!(events.len() > 1500);
}

#[test]
fn a_sweep_changes_one_setting_and_keeps_the_rest() {
    let text =
        "duration = '9s'\n[[event]]\nat = '1s'\ndo.kill = 0\n[sweep]\nsetting = 'event.1.at'\nvalues = ['2s', '3s']";
    let scenario = Scenario::parse("", text).unwrap();
    let plays =
        scenario.plays().map(|(words, it)| (words.unwrap(), it.events[0].at.as_secs(), it.load.duration.as_secs()));
    assert_eq!(Vec::from_iter(plays), [(r#"event.1.at = "2s""#, 2, 9), (r#"event.1.at = "3s""#, 3, 9)]);
}

#[test]
fn a_script_saved_on_windows_has_plain_line_ends() {
    let scenario = Scenario::parse("", "duration = '1s'\r\ncommands.check = '''\r\na\r\nb'''\r\n").unwrap();
    assert_eq!(scenario.commands.check.unwrap(), "a\nb");
}

#[test]
fn each_host_has_its_own_uplink_until_the_cap_is_lifted() {
    let (mut uplinks, now) = (Uplinks::default(), Instant::now());
    uplinks.cap(0, [End::Clients].into(), 8.0);
    let sent = |uplinks: &mut Uplinks, host| (0..1000).filter_map(|_| uplinks.departure(host, 1000, now)).count();
    let hosts = [(End::Clients, 1), (End::Clients, 1), (End::Clients, 2), (End::Replica(0), 0)];
    assert_eq!(hosts.map(|host| sent(&mut uplinks, host)), [101, 0, 101, 1000]);
    uplinks.lift(0);
    assert_eq!(sent(&mut uplinks, hosts[0]), 1000);
}

fn spoilt(condition: Condition) -> Links {
    let mut links = Links::new(0);
    links.impair(0, vec![Impairment { from: [ONE_WAY.0].into(), to: [ONE_WAY.1].into(), condition }]);
    links
}

#[test]
fn a_link_loses_delays_and_narrows_one_way_until_it_is_healed() {
    let (now, milli) = (Instant::now(), Duration::from_millis(1));
    let arrivals = |links: &mut Links| Vec::from_iter((0..1000).filter_map(|_| links.arrival(ONE_WAY, 1000, now)));
    assert!((700..800).contains(&arrivals(&mut spoilt(Condition { loss: 0.25, ..Condition::default() })).len()));
    let late = arrivals(&mut spoilt(Condition { delay: 50 * milli, jitter: 10 * milli, ..Condition::default() }));
    assert!(
        late.is_sorted() && late[0] >= now + 50 * milli && (now + 59 * milli..=now + 60 * milli).contains(&late[999])
    );
    let narrow = arrivals(&mut spoilt(Condition { seconds_per_byte: 1e-6, ..Condition::default() }));
    assert!(narrow.len() == 101 && narrow[9] == now + 10 * milli);
    let mut links = spoilt(Condition::CUT);
    assert!(arrivals(&mut links).is_empty() && links.arrival((ONE_WAY.1, ONE_WAY.0), 1, now) == Some(now));
    links.impair(0, Vec::new());
    assert_eq!(arrivals(&mut links), [now; 1000]);
}

#[test]
fn a_power_cut_drops_shortens_or_tears_only_what_was_not_synced() {
    const SYNCED: usize = 5000;
    let outcome = |seed| {
        let (folder, rng) = (tempfile::tempdir().unwrap(), &mut ChaCha8Rng::seed_from_u64(seed));
        let (syncs, data) = (Syncs::create(&folder.path().join("synced")).unwrap(), folder.path().join("data"));
        let mut file = fs::create_dir(&data).and_then(|()| fs::File::create(data.join("log"))).unwrap();
        file.write_all(&[1; SYNCED])
            .and_then(|()| syncs.cover(&data))
            .and_then(|()| file.write_all(&[1; 50_000]))
            .unwrap();
        assert_eq!([(); 2].map(|()| syncs.cut_power(&data, rng).unwrap()), [50_000, 0]);
        let left = fs::read(data.join("log")).unwrap();
        assert_eq!(left[..SYNCED], [1; SYNCED]);
        (left.len() > SYNCED, left.contains(&0))
    };
    assert_eq!(BTreeSet::from_iter((0..20).map(outcome)), [(false, false), (true, false), (true, true)].into());
}

#[test]
fn rot_flips_just_so_many_bits() {
    let (folder, rng) = (tempfile::tempdir().unwrap(), &mut ChaCha8Rng::seed_from_u64(0));
    assert_eq!(flip_bits(folder.path(), 5, rng).unwrap(), 0);
    fs::write(folder.path().join("table"), [0; 100_000]).unwrap();
    assert_eq!(flip_bits(folder.path(), 5, rng).unwrap(), 5);
    assert_eq!(fs::read(folder.path().join("table")).unwrap().iter().map(|byte| byte.count_ones()).sum::<u32>(), 5);
}

#[test]
fn a_leak_is_not_level_and_a_sawtooth_is() {
    let is_level = |memory: fn(u64) -> u64| {
        let load = Slice { ops_per_s: 0.0, p50_ms: None, p99_ms: None };
        let sample = |at| Sample { at_s: 0.0, load, usage: Usage { memory_mib: memory(at), ..Usage::default() } };
        levelness(&Vec::from_iter((0..600).map(sample))).0
    };
    assert!(!is_level(|at| 100 + at) && is_level(|at| 100 + at % 90));
}

#[test]
fn strangers_that_hold_every_handshake_do_not_keep_a_member_out() {
    let (limiter, member) = (HandshakeLimiter::default(), [10, 0, 0, 1].into());
    limiter.reserve(member);
    let knocks = (0..50).flat_map(|host| std::iter::repeat_n([10, 9, 9, host].into(), 100));
    let held = Vec::from_iter(knocks.map(|address| limiter.admit(address, true)));
    assert_eq!(held.iter().filter(|entry| matches!(entry, Admission::Granted(_))).count(), 256);
    let forged = Vec::from_iter((0..1000).map(|_| limiter.admit(member, false)));
    assert!(matches!(forged[999], Admission::MustProveAddress));
    assert!(matches!(limiter.admit(member, true), Admission::Granted(_)));
}
