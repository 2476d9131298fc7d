//! Plays a scenario from start to verdict.

use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use quorate_client::clock::unix_time;
use quorate_sim::check::Property;
use quorate_types::Height;
use quorate_types::membership::{Mode, Rules};
use tokio::task::JoinSet;

use super::commands::{Job, Shell};
use super::folder::{Shape, TestnetFolder};
use super::links::{Condition, End, Impairment};
use super::monitor::{Process, Seen};
use super::recording_clients::Probes;
use super::report::{self, Episode, Hardware, LeaderTerm, ProcessUse, Report, Run, Sample, Status, Usage, Verdict};
use super::running::Testnet;
use super::{Fault, Programs, Scenario, TestnetError, disks, settle, verdict};
use crate::loadgen::{self, Generator, Workload};

const POLL: Duration = Duration::from_millis(50);
const START_TIMEOUT: Duration = Duration::from_secs(60);
const CALL_TIMEOUT: Duration = Duration::from_secs(60);
const SHORTEST_SLICE: Duration = Duration::from_millis(200);
const MAX_SLICES: u32 = 600;

/// The replicas' data is kept in `folder` meanwhile, and their logs are left there. `say` is told of each event.
pub async fn run(
    programs: &Programs,
    scenario: &Scenario,
    folder: &Path,
    say: &dyn Fn(&str),
) -> Result<Report, TestnetError> {
    let mut runs = Vec::new();
    for (number, (setting, variant)) in (1..).zip(scenario.plays()) {
        for &mode in &variant.modes {
            let label = if setting.is_some() { format!("{number}-{mode}") } else { mode.to_string() };
            setting.inspect(|setting| say(setting));
            let data = tempfile::Builder::new().prefix("data-").tempdir_in(folder)?;
            let mut testnet =
                Testnet::new(programs, TestnetFolder::create(data.path(), shape(variant, mode, programs))?)?;
            let shell = Shell::new(&programs.own, &testnet.folder, &scenario.folder, folder, &label)?;
            let bends_clocks = variant.events.iter().any(|event| matches!(event.fault, Fault::Clock(_)));
            let shell = shell.with(testnet.client_environment().into_iter().filter(|_| bends_clocks));
            let run = Play { scenario: variant, testnet: &mut testnet, shell, episodes: Vec::new(), say }.play().await;
            for id in 0..testnet.replicas {
                let _ = std::fs::copy(testnet.processes.log_file(id), folder.join(format!("{label}-{id}.log")));
            }
            runs.push(Run { setting: setting.map(String::from), ..run? });
        }
    }
    Ok(Report {
        format: report::FORMAT,
        version: env!("CARGO_PKG_VERSION"),
        scenario: scenario.name.clone(),
        description: scenario.description.clone(),
        passed: runs.iter().all(|run| run.passed),
        runs,
        settings: scenario.text.clone(),
        hardware: Hardware::here(),
    })
}

fn shape(scenario: &Scenario, mode: Mode, programs: &Programs) -> Shape {
    let founders = scenario.founders(mode);
    Shape {
        mode,
        founders,
        room: founders + scenario.additions(),
        view_timeout: scenario.view_timeout,
        retain_blocks: scenario.retain_blocks,
        load_keys: scenario.load.clients as usize,
        rules_version: scenario.rules_version.min(programs.first_version),
        // Short, so that a long run's state stays level and it can lose many disks.
        rules: Rules {
            id_retention: 10_000,
            rejoin_period: scenario.rejoin_period.as_millis() as u64,
            ..Rules::for_voters(founders.into())
        },
    }
}

struct Play<'a> {
    scenario: &'a Scenario,
    testnet: &'a mut Testnet,
    shell: Shell,
    episodes: Vec<(usize, Episode)>,
    say: &'a dyn Fn(&str),
}

impl Play<'_> {
    async fn play(mut self) -> Result<Run, TestnetError> {
        let (scenario, load) = (self.scenario, self.scenario.load);
        let early = self.start().await?;
        let _set_up = self.set_up().await?;
        let folder = &self.testnet.folder;
        let probes = Probes::start(&folder.cluster, &folder.probes);
        let clients = match load.workload {
            Workload::Transfer => {
                loadgen::connect(&folder.cluster, std::slice::from_ref(&folder.admin), CALL_TIMEOUT, load).await
            }
            _ => Ok(loadgen::clients(&folder.cluster, &folder.load, CALL_TIMEOUT, load)),
        };
        let clients =
            clients.map_err(|error| TestnetError::Other(format!("cannot open the load's accounts: {error}")))?;
        let (started, generator) = (Instant::now(), Arc::new(Generator::start(&clients, load)));
        let (date, commands) = (unix_time(), &scenario.commands);
        let own_load = commands.load.as_ref().map(|script| self.shell.start("load", script)).transpose()?;
        let (timeline, mut sampling) = (Arc::<Mutex<Vec<Sample>>>::default(), JoinSet::new());
        sampling.spawn(sample(load.duration, generator.clone(), self.testnet.monitor.sampler(), timeline.clone()));
        self.follow_timeline(early, started, &probes).await?;
        sampling.shutdown().await;
        let (mut load, seconds) = (generator.report(), started.elapsed().as_secs_f64());
        drop((generator, clients));
        let (processes, mut own_verdicts) = (self.processes(seconds), Vec::new());
        if let Some(job) = own_load {
            own_verdicts.push(job.stop().await?);
        }
        if load.operations == 0 {
            probes.log().judge(Property::Progress, Err("the load completed no operation".into()));
        }
        let settled = settle::settle(self.testnet, &probes).await?;
        if settled {
            load.missing = settle::lost_operations(self.testnet, &probes, std::mem::take(&mut load.requests)).await;
        }
        let ended = Instant::now();
        own_verdicts.extend(self.check(settled).await?);
        if settled && settle::is_sound(self.testnet, &probes) {
            settle::stop_rotted(self.testnet).await?;
        }
        self.testnet.halt()?;
        let (mut log, testnet) = (probes.finish(), &mut *self.testnet);
        // Only then are the probes' transfers all that there are.
        if scenario.load.workload != Workload::Transfer && commands.is_empty() {
            log.conservation.close();
        }
        let mut found = disks::examine(&testnet.folder, &Vec::from_iter(testnet.honest_members()), settled, &mut log)?;
        // Only now, since blocks are synced only at checkpoints.
        testnet.cut_power(&(0..testnet.replicas).collect())?;
        let broken_vote = settle::judge_votes(testnet, &mut log);
        if let Some(fork) = &mut found.fork {
            fork.at_s = fork.blocks[0].time.min(fork.blocks[1].time).saturating_sub(date.0) as f64 / 1000.0;
            log.findings.insert(Property::Agreement, fork.to_string());
        }
        for charge in found.evidence.iter().filter(|charge| !testnet.faulty.contains(&charge.culprit)) {
            log.judge(Property::NoFalseAccusation, Err(charge.to_string()));
        }
        if settled {
            log.judge(Property::Linearizability, log.history.check(|_| None));
        }
        let leaders = terms(&testnet.monitor.seen(), started);
        let slot = broken_vote.or(found.fork.as_ref().map(|fork| Height(fork.height)));
        let messages = if log.findings.is_empty() { Vec::new() } else { testnet.votes.around(slot, ended, started) };
        let honest = processes.iter().filter(|process| !process.faulty);
        let mut run = Run {
            mode: testnet.folder.shape.mode,
            setting: None,
            replicas: testnet.folder.shape.founders,
            faulty: testnet.faulty.clone(),
            passed: false,
            verdicts: verdict::of_properties(&log, settled, testnet.votes.are_seen(&testnet.faulty)),
            seconds,
            stopped_early: seconds < scenario.load.duration.as_secs_f64(),
            load,
            probe_operations: log.answered,
            longest_wait_ms: log.longest_wait.as_millis() as f64,
            view_changes: leaders.windows(2).filter(|pair| pair[0].epoch == pair[1].epoch).count(),
            peak_memory_mib: honest.map(|process| process.peak_memory_mib).max().unwrap_or(0),
            timeline: std::mem::take(&mut timeline.lock().expect("the sampler has ended")),
            events: self.episodes.into_iter().map(|(_, episode)| episode).collect(),
            leaders,
            processes,
            evidence: found.evidence,
            fork: found.fork,
            messages,
        };
        run.verdicts.extend(own_verdicts);
        run.verdicts.extend(verdict::of_expectations(&scenario.expect, &run));
        run.passed = run.verdicts.iter().all(|verdict| verdict.status != Status::Violated);
        Ok(run)
    }

    /// Returns the events that have begun already: a replica that attacks from the start is never honest first.
    async fn start(&mut self) -> Result<Vec<usize>, TestnetError> {
        let mut matrix = Vec::new();
        for (from, row) in (0..).zip(&self.scenario.latency) {
            matrix.extend((0..).zip(row).map(|(to, &delay)| Impairment {
                from: [End::Replica(from)].into(),
                to: [End::Replica(to)].into(),
                condition: Condition { delay, ..Condition::default() },
            }));
        }
        self.testnet.relay.routes().links.impair(usize::MAX, matrix);
        let from_the_start = |number: &usize| {
            let event = &self.scenario.events[*number];
            event.at.is_zero() && matches!(event.fault, Fault::Attack { .. } | Fault::Twin { .. })
        };
        let early = Vec::from_iter((0..self.scenario.events.len()).filter(from_the_start));
        for &number in &early {
            self.begin(number, Instant::now()).await?;
        }
        self.testnet.launch()?;
        self.testnet.until_up(START_TIMEOUT).await.map(|()| early)
    }

    /// What it leaves in the background runs for as long as the job is kept.
    async fn set_up(&self) -> Result<Option<Job>, TestnetError> {
        let Some(script) = &self.scenario.commands.setup else { return Ok(None) };
        let mut job = self.shell.start("setup", script)?;
        match job.finish().await? {
            Verdict { status: Status::Held, .. } => Ok(Some(job)),
            Verdict { detail, .. } => Err(TestnetError::Other(format!("cannot set up the scenario. {detail}"))),
        }
    }

    async fn check(&self, settled: bool) -> Result<Option<Verdict>, TestnetError> {
        let Some(script) = &self.scenario.commands.check else { return Ok(None) };
        Ok(Some(match settled {
            true => self.shell.start("check", script)?.finish().await?,
            false => {
                Verdict { property: "check", status: Status::Unchecked, detail: "The cluster never settled.".into() }
            }
        }))
    }

    async fn begin(&mut self, number: usize, started: Instant) -> Result<(), TestnetError> {
        let (fault, at_s) = (&self.scenario.events[number].fault, started.elapsed().as_secs_f64());
        let what = self.testnet.begin(number, fault).await?;
        (self.say)(&format!("{} {at_s:6.1} s  {what}", self.testnet.folder.shape.mode));
        self.episodes.push((number, Episode { at_s, until_s: (!fault.lasts()).then_some(at_s), what }));
        Ok(())
    }

    async fn follow_timeline(
        &mut self,
        early: Vec<usize>,
        started: Instant,
        probes: &Probes,
    ) -> Result<(), TestnetError> {
        let events = self.scenario.events.iter().enumerate();
        let ends = events.clone().filter_map(|(number, event)| Some((event.until?, Some((number, false)))));
        let beginnings = events.filter(|(number, _)| !early.contains(number));
        let beginnings = beginnings.map(|(number, event)| (event.at, Some((number, true))));
        let mut steps = Vec::from_iter(ends.chain(beginnings).chain([(self.scenario.load.duration, None)]));
        steps.sort_by_key(|(time, _)| *time);
        for (time, step) in steps {
            while started.elapsed() < time {
                tokio::time::sleep(POLL.min(time.saturating_sub(started.elapsed()))).await;
                if !settle::is_sound(self.testnet, probes) {
                    return Ok(());
                }
            }
            match step {
                Some((number, true)) => self.begin(number, started).await?,
                Some((number, false)) => {
                    let episode = self.episodes.iter_mut().filter(|(its, _)| *its == number);
                    episode.for_each(|(_, episode)| episode.until_s = Some(started.elapsed().as_secs_f64()));
                    self.testnet.end(number)?;
                }
                None => {}
            }
        }
        Ok(())
    }

    fn processes(&self, seconds: f64) -> Vec<ProcessUse> {
        self.testnet.monitor.sample();
        let seen = self.testnet.monitor.seen();
        let describe = |(&process, &peak_memory_mib): (&Process, &u64)| {
            let cpu: f64 = seen.cpu_seconds.iter().filter(|((its, _), _)| *its == process).map(|(_, cpu)| cpu).sum();
            let (name, faulty, log) = match process {
                Process::Replica(id) => {
                    let log = std::fs::metadata(self.testnet.processes.log_file(id)).map(|file| file.len()).ok();
                    (format!("replica {id}"), self.testnet.faulty.contains(&id), log)
                }
                Process::Twin(id) => (format!("twin of {id}"), true, None),
                Process::AttackClient(_) => ("attacking client".into(), true, None),
            };
            ProcessUse { name, faulty, peak_memory_mib, cpu_percent: (100.0 * cpu / seconds).round(), log_bytes: log }
        };
        seen.peak_mib.iter().map(describe).collect()
    }
}

fn terms(seen: &Seen, started: Instant) -> Vec<LeaderTerm> {
    let before = seen.terms.iter().filter(|term| term.since <= started).count().saturating_sub(1);
    let term = |it: &super::monitor::LeaderTerm| {
        let from_s = it.since.saturating_duration_since(started).as_secs_f64();
        LeaderTerm { from_s, epoch: it.epoch, view: it.view, leader: it.leader }
    };
    seen.terms[before..].iter().map(term).collect()
}

async fn sample(
    duration: Duration,
    generator: Arc<Generator>,
    usage: impl Fn() -> Usage,
    timeline: Arc<Mutex<Vec<Sample>>>,
) {
    let started = Instant::now();
    loop {
        tokio::time::sleep(SHORTEST_SLICE.max(duration / MAX_SLICES)).await;
        let sample = Sample { at_s: started.elapsed().as_secs_f64(), load: generator.slice(), usage: usage() };
        timeline.lock().expect("nothing panics while it is held").push(sample);
    }
}
