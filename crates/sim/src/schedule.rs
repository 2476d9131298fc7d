//! Draws a plan's faults: some at random, and some in the sequences that are hardest to survive.

use quorate_types::Millis;
use rand::Rng;
use rand_chacha::ChaCha8Rng;

use crate::adversary::Kind;
use crate::fault::{Amendment, CopyOf, Episode, Fault, HostId, Hosts, Traffic};
use crate::plan::{HEALED, Plan, Role, pick};

impl Plan {
    pub(super) fn draw_episodes(&self, rng: &mut ChaCha8Rng, changes: bool, bad_disks: bool) -> Vec<Episode> {
        let hosted = self.hosted();
        let mut episodes = Vec::new();
        let mut add = |from: Millis, length: Millis, fault| {
            episodes.push(Episode { number: episodes.len(), from, until: (from + length).min(HEALED), fault });
        };
        for _ in 0..rng.random_range(1..=3) {
            let from = rng.random_range(200..HEALED - 2000);
            // A view that ends with some slots half prepared, or half committed, is the hard kind.
            if rng.random_ratio(2, 3) {
                let traffic =
                    Some(pick(rng, &[Traffic::Prepare, Traffic::Prepare, Traffic::Commit, Traffic::Proposal]));
                let spared = Hosts::of([rng.random_range(0..hosted.len())]);
                let to = Hosts(Hosts::of(0..hosted.len()).0 & !spared.0);
                add(from - 200, rng.random_range(300..1500), Fault::Cut { from: Hosts::ALL, to, traffic });
            }
            let fault = pick(
                rng,
                &[Fault::CrashLeader, Fault::CrashLeader, Fault::IsolateLeader { with: Hosts(0) }, Fault::StopLeader],
            );
            add(from, rng.random_range(800..4000), fault);
        }
        // One replica prepares alone, misses the next view, and is heard again in the one after.
        for _ in 0..rng.random_range(0..=2) {
            let (from, lone) = (rng.random_range(0..HEALED - 2000), Hosts::of([rng.random_range(0..hosted.len())]));
            let [alone, away] = [(); 2].map(|()| rng.random_range(150..700));
            let rest = Hosts(Hosts::of(0..hosted.len()).0 & !lone.0);
            add(from, alone, Fault::Cut { from: Hosts::ALL, to: rest, traffic: Some(Traffic::Prepare) });
            add(from + alone, away, Fault::Partition { side: lone });
            add(from + alone, 0, Fault::HandOver);
            add(from + alone + away, 0, Fault::HandOver);
        }
        if let Some(reader) = self.reader.map(|user| Hosts::of([hosted.len() + user])) {
            let (from, everyone) = (rng.random_range(1000..HEALED - 3000), Hosts::ALL);
            match rng.random_range(0..5) {
                // A reader stays with a deposed leader, whose voters may restart.
                0 | 1 => {
                    add(from, 4000, Fault::IsolateLeader { with: reader });
                    if rng.random() {
                        add(from + rng.random_range(0..300), 10, Fault::CrashFollowers);
                    }
                }
                // Only the old leader knows of its last writes, and the new one is slow to recover them.
                2 => {
                    add(from - 300, 300, Fault::Cut { from: everyone, to: everyone, traffic: Some(Traffic::Commit) });
                    add(from, 3000, Fault::CrashLeader);
                    add(from, 2500, Fault::Cut { from: everyone, to: everyone, traffic: Some(Traffic::Prepare) });
                }
                // A proposal is lost, the next arrives, and the leader dies before it resends the first.
                3 => {
                    add(from - 150, 150, Fault::Cut { from: everyone, to: everyone, traffic: Some(Traffic::Proposal) });
                    add(from + rng.random_range(20..200), 2000, Fault::CrashLeader);
                }
                // The old leader's proposals arrive late, at voters that have missed the election.
                _ => {
                    let (by, deaf) = (rng.random_range(200..1500), Hosts::of([rng.random_range(0..hosted.len())]));
                    add(from - 300, 300, Fault::Lag { from: everyone, traffic: Traffic::Proposal, by });
                    add(from, 0, Fault::HandOver);
                    for traffic in [Traffic::ViewChange, Traffic::Heartbeat] {
                        add(from, 1500, Fault::Cut { from: everyone, to: deaf, traffic: Some(traffic) });
                    }
                }
            }
        }
        // Just enough replicas learn of each decision to answer its client, and the liars then side with the rest.
        if self.has(Kind::StaleRead) {
            let honest = (0..self.voters()).filter(|&id| self.roles[id] == Role::Honest);
            let (to, traffic) = (Hosts::of(honest.skip(1)), Some(Traffic::Commit));
            for from in (0..HEALED - 1000).step_by(1000) {
                add(from, 700, Fault::Cut { from: Hosts::ALL, to, traffic });
            }
        }
        // Long enough away to need a snapshot, if blocks are pruned.
        if self.attacks_snapshots() || rng.random_ratio(1, 5) {
            add(
                rng.random_range(0..2000),
                6000,
                Fault::Crash { hosts: Hosts::of([rng.random_range(0..hosted.len())]) },
            );
        }
        for twin in self.roles.len()..hosted.len() {
            for from in (0..HEALED).step_by(1500).filter(|_| rng.random()).collect::<Vec<_>>() {
                let side = Hosts((some_of(rng, hosted.len() + self.clients).0 | 1 << twin) & !(1 << hosted[twin]));
                add(from, 1500, Fault::Partition { side });
            }
        }
        for _ in 0..rng.random_range(0..=8) {
            let longest = pick(rng, &[300, 2000, 6000]);
            add(rng.random_range(0..HEALED - 100), rng.random_range(10..longest), self.draw_fault(rng, hosted.len()));
        }
        if changes {
            self.draw_changes(rng, &mut add);
        }
        if bad_disks {
            self.draw_bad_disks(rng, &mut add);
        }
        if self.settings.retain_blocks.is_none()
            && (self.has(Kind::BadSnapshot) || self.has(Kind::Mutate) || rng.random_ratio(1, 3))
        {
            let (host, from) = (rng.random_range(0..hosted.len()), rng.random_range(500..2500));
            add(from, 2000, Fault::Crash { hosts: Hosts::of([host]) });
            add(from, 6000, Fault::WithheldBlocks { host });
        }
        if rng.random_ratio(1, 8) {
            draw_leap(rng, hosted.len(), &mut add);
        } else if rng.random_ratio(1, 8) {
            // The first leader's, and for long enough that it must give way.
            add(rng.random_range(200..2000), 4000, Fault::Clock { host: 0, offset: -45_000 });
        }
        if rng.random_ratio(1, 8) {
            let hosts = some_of(rng, hosted.len());
            add(rng.random_range(0..HEALED - 2000), rng.random_range(500..3000), Fault::LowDisk { hosts });
        }
        episodes
    }

    fn draw_bad_disks(&self, rng: &mut ChaCha8Rng, mut add: impl FnMut(Millis, Millis, Fault)) {
        let voters = self.voters();
        for _ in 0..rng.random_range(1..=3) {
            let (host, from) = (rng.random_range(0..voters), rng.random_range(500..HEALED - 4000));
            if rng.random_ratio(2, 5) {
                add(from + rng.random_range(0..3000), 0, Fault::Rot { host, state: rng.random() });
                continue;
            }
            let (copy, length) = (
                pick(rng, &[CopyOf::Files, CopyOf::Files, CopyOf::Volume, CopyOf::Nothing]),
                rng.random_range(300..2000),
            );
            // Those that missed its last votes are then the only ones that it can reach.
            if rng.random_ratio(2, 3) {
                let others = Vec::from_iter((1..voters).map(|step| (host + step) % voters));
                let (absent, witnesses) = others.split_at(voters - self.mode.faults(voters).quorum());
                let away = Fault::Crash { hosts: Hosts::of(witnesses.iter().copied().take(absent.len())) };
                add(from, length, Fault::Crash { hosts: Hosts::of(absent.iter().copied()) });
                add(from + length - 1, 2500, away);
            }
            add(from, length, Fault::Rollback { host, copy, running: rng.random() });
        }
    }

    fn draw_changes(&self, rng: &mut ChaCha8Rng, mut add: impl FnMut(Millis, Millis, Fault)) {
        let hosts = self.hosted().len();
        let mut amendments = Vec::new();
        for _ in 0..self.spares {
            match rng.random() {
                true => amendments.extend([Amendment::AddLearner, Amendment::Promote]),
                false => amendments.push(Amendment::Replace { host: rng.random_range(0..self.roles.len()) }),
            }
        }
        for _ in 0..rng.random_range(1..=3) {
            let host = rng.random_range(0..self.roles.len());
            let rules =
                Amendment::SetRules { checkpoint_interval: rng.random_range(2..=12), lease: pick(rng, &[200, 1000]) };
            let options = [
                rules,
                Amendment::Remove { host },
                Amendment::RotateKey { host },
                Amendment::SwitchMode,
                Amendment::Promote,
            ];
            amendments.insert(rng.random_range(0..=amendments.len()), pick(rng, &options));
        }
        let mut times: Vec<_> = amendments.iter().map(|_| rng.random_range(0..HEALED - 500)).collect();
        times.sort_unstable();
        for (from, amendment) in times.into_iter().zip(amendments) {
            add(from, 0, Fault::Change(amendment));
            // The boundary is where one replica can be left alone with the last block.
            let (host, length) = (rng.random_range(0..hosts), rng.random_range(300..3000));
            let rest = Hosts(Hosts::of(0..hosts).0 & !Hosts::of([host]).0);
            match rng.random_range(0..8) {
                0 => add(from + rng.random_range(0..8 * self.latency), length, Fault::CrashLeader),
                1 => add(from, length, Fault::CrashAfterSending { host, traffic: Traffic::Checkpoint }),
                2 => add(from, length, Fault::Cut { from: Hosts::ALL, to: rest, traffic: Some(Traffic::Commit) }),
                3 => add(from, length, Fault::StuckWorker { host }),
                4 => add(from + rng.random_range(0..8 * self.latency), 10, Fault::Crash { hosts: Hosts::ALL }),
                _ => {}
            }
        }
        for _ in 0..rng.random_range(0..=3) {
            let wipe = Fault::Wipe { host: rng.random_range(0..self.roles.len()), restored: rng.random() };
            let from = rng.random_range(200..HEALED - 100);
            add(from, rng.random_range(10..1500), wipe);
            if from < HEALED - 2500 && rng.random_ratio(1, 2) {
                add(from + 2400, 10, wipe);
            }
        }
    }

    fn draw_fault(&self, rng: &mut ChaCha8Rng, hosts: usize) -> Fault {
        use Traffic::{CatchUp, Checkpoint, Commit, Complaint, NewView, Prepare, Proposal, Reply, ViewChange};
        let (host, everyone) = (rng.random_range(0..hosts), hosts + self.clients);
        let traffic =
            pick(rng, &[Proposal, Prepare, Commit, Complaint, ViewChange, NewView, Checkpoint, CatchUp, Reply]);
        match rng.random_range(0..18) {
            0 => Fault::Loss { percent: pick(rng, &[5, 20, 50]) },
            1 => Fault::Duplication { percent: 30 },
            2 => Fault::Delay { up_to: pick(rng, &[50, 400, 2500]) },
            3 | 4 => Fault::Partition { side: some_of(rng, everyone) },
            5 => Fault::Cut { from: some_of(rng, everyone), to: some_of(rng, everyone), traffic: None },
            6 => Fault::Cut { from: some_of(rng, everyone), to: Hosts::ALL, traffic: Some(traffic) },
            7 => Fault::Cut { from: Hosts::ALL, to: some_of(rng, everyone), traffic: Some(traffic) },
            8 | 9 => Fault::Crash { hosts: Hosts::of([host]) },
            10 => Fault::Crash { hosts: Hosts::ALL },
            11 => Fault::CrashAfterSending { host, traffic },
            12 => Fault::FailedSync { host, votes: rng.random() },
            13 => Fault::SlowDisk { host, up_to: pick(rng, &[100, 1500]) },
            14 => Fault::Clock { host, offset: pick(rng, &[-45_000, -45_000, -5000, 5000, 45_000]) },
            15 => Fault::Reconnect { host },
            16 => Fault::StuckWorker { host },
            _ => Fault::Pause { host },
        }
    }
}

/// A replica that restarts at either end cannot see that leap.
fn draw_leap(rng: &mut ChaCha8Rng, hosts: usize, mut add: impl FnMut(Millis, Millis, Fault)) {
    const YEAR: i64 = 365 * 24 * 3_600_000;
    let (from, length) = (rng.random_range(500..HEALED - 2000), rng.random_range(500..5000));
    add(from, length, Fault::Leap { offset: pick(rng, &[YEAR, YEAR, YEAR, 3_600_000, -3_600_000, -YEAR]) });
    for edge in [from, (from + length).min(HEALED - 100)] {
        match rng.random_range(0..4) {
            0 => add(edge - 10, 20, Fault::Crash { hosts: Hosts::ALL }),
            1 => add(edge - 10, 20, Fault::Crash { hosts: some_of(rng, hosts) }),
            _ => {}
        }
    }
}

fn some_of(rng: &mut ChaCha8Rng, hosts: HostId) -> Hosts {
    Hosts::of((0..hosts).filter(|_| rng.random()))
}
