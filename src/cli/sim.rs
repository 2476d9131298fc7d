//! `sim`.

use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use clap::Args;
use quorate_app::Applications;
use quorate_sim::{Choices, Plan, Role, SimulatedModule, Summary, Twins, diagram};
use quorate_types::membership::Mode;
use quorate_wasm::Wasm;
use serde_json::json;

use super::files::{cannot_write, quoted};
use super::module::{LocalChain, ModuleFile};
use super::{Failure, Output, progress};

const MAX_REPLICAS: usize = 31;
const MAX_SEEDS: u64 = 100_000_000;
const MAX_LISTED: usize = 20;

#[derive(Args)]
pub struct Sim {
    /// The seeds from A up to, but not including, B [default: 0..100, or with --twins every schedule]
    #[arg(long, value_name = "A..B", value_parser = parse_seeds)]
    seeds: Option<Range<u64>>,
    /// Draw nothing, and try every way to split 4 voters and a twin in this many rounds; --faulty sets how many twins
    #[arg(long, value_name = "ROUNDS", value_parser = clap::value_parser!(u32).range(1..=8))]
    #[arg(conflicts_with_all = ["adversary", "changes", "etcd", "module"])]
    twins: Option<u32>,
    /// The protocol
    #[arg(long, value_enum, default_value = "pbft")]
    mode: Mode,
    /// How many replicas vote at first [default: each seed draws from 4 to 10, or 1 to 7 for paxos]
    #[arg(long, value_parser = clap::builder::RangedU64ValueParser::<usize>::new().range(1..=MAX_REPLICAS as u64))]
    replicas: Option<usize>,
    /// How many of them lie; this may exceed f [default: each seed draws up to f, or none for paxos]
    #[arg(long)]
    faulty: Option<usize>,
    /// How they misbehave: twins, or a kind from `run --help` [default: each seed draws]
    #[arg(long, value_name = "KIND", value_parser = parse_adversary)]
    adversary: Option<Role>,
    /// Whether members come and go, the mode switches and disks are lost [default: in two seeds of three]
    #[arg(long, value_name = "true|false")]
    changes: Option<bool>,
    /// Have the clients use the application `etcd`, and check its revisions and watches
    #[arg(long, conflicts_with = "module")]
    etcd: bool,
    /// A module for the admin to deploy, and for users to call
    #[arg(long, value_name = "FILE.wasm")]
    module: Option<PathBuf>,
    /// An operation for users to send it; give several for them to draw from [default: an empty one]
    #[arg(long, value_name = "TEXT", requires = "module")]
    operation: Vec<String>,
    /// The input of its `on_deploy`
    #[arg(long, value_name = "TEXT", requires = "module")]
    argument: Option<String>,
    /// Keep only these faults of the schedule, as --shrink prints them
    #[arg(long, value_name = "N,N", value_delimiter = ',', num_args = 0..)]
    only_faults: Option<Vec<usize>>,
    /// Cut the first failure down to the faults that it needs
    #[arg(long)]
    shrink: bool,
    /// Draw the first failure, or else the first seed, as a message diagram
    #[arg(long, value_name = "FILE.html")]
    trace: Option<PathBuf>,
    /// Write that seed's cluster, liars and faults, for a regression test
    #[arg(long, value_name = "FILE.json")]
    save_plan: Option<PathBuf>,
    /// Stop within 100 seeds of the first failure
    #[arg(long)]
    fail_fast: bool,
    /// How many seeds run at once [default: one for each core]
    #[arg(long, value_parser = clap::value_parser!(u16).range(1..=1024))]
    threads: Option<u16>,
}

fn parse_seeds(text: &str) -> Result<Range<u64>, String> {
    let bounds = text.split_once("..").and_then(|(a, b)| Some(a.trim().parse().ok()?..b.trim().parse().ok()?));
    let fits = |seeds: &Range<u64>| !seeds.is_empty() && seeds.end - seeds.start <= MAX_SEEDS;
    bounds
        .filter(fits)
        .ok_or(format!("give A..B with A below B, such as 0..100 or 7..8, and at most {MAX_SEEDS} seeds"))
}

fn parse_adversary(text: &str) -> Result<Role, String> {
    let names = || Role::faulty().iter().map(Role::to_string).collect::<Vec<_>>().join(", ");
    Role::faulty()
        .into_iter()
        .find(|role| role.to_string() == text)
        .ok_or_else(|| format!("the choices are {}", names()))
}

impl Sim {
    pub fn run(self, applications: Applications, output: Output) -> Result<(), Failure> {
        let most = self.replicas.unwrap_or(quorate_sim::MAX_DRAWN_REPLICAS);
        if self.faulty.is_some_and(|faulty| faulty > most) {
            return Err(Failure::usage(
                format!("--faulty is from 0 to {most}, the number of replicas"),
                "Lower it, or raise --replicas",
            ));
        }
        let threads = rayon::ThreadPoolBuilder::new().num_threads(self.threads.map_or(0, usize::from));
        threads.build_global().map_err(Failure::of_host)?;
        let (replicas, faulty, adversary, only_faults) =
            (self.replicas, self.faulty, self.adversary, self.only_faults.clone());
        let choices = Choices {
            applications,
            module: self.module()?,
            etcd: self.etcd,
            mode: self.mode,
            replicas,
            faulty,
            adversary,
            changes: self.changes,
            twins: self.twins,
            only_faults,
        };

        let seeds = self.seeds(&choices)?;
        let bar = progress::counting("seeds", seeds.end - seeds.start);
        let summary = quorate_sim::campaign(seeds.clone(), &choices, |summary| {
            bar.set_position(summary.runs as u64);
            !self.fail_fast || summary.violations.is_empty()
        });
        drop(bar);
        self.report(&summary, output)?;
        self.examine(&summary, seeds.start, &choices, output)?;
        match summary.violations.len() {
            0 => Ok(()),
            failed => Err(Failure::no(
                format!("{failed} of {} seeds failed", summary.runs),
                "Repeat one with the command beside it, and add --shrink or --trace FILE.html",
            )
            .after_result()),
        }
    }

    fn seeds(&self, choices: &Choices) -> Result<Range<u64>, Failure> {
        let Some(rounds) = self.twins else { return Ok(self.seeds.clone().unwrap_or(0..100)) };
        let voters = self.replicas.unwrap_or(Twins::DEFAULT_VOTERS);
        if voters > Twins::MAX_VOTERS || self.faulty > Some(voters) {
            let limits = format!("--twins takes up to {} replicas, and one twin at most for each", Twins::MAX_VOTERS);
            return Err(Failure::usage(limits, "Lower --replicas or --faulty"));
        }
        let count = Twins::new(rounds, choices).count().unwrap_or(u64::MAX);
        match self.seeds.clone().unwrap_or(0..count) {
            seeds if seeds.end > count => {
                Err(Failure::usage(format!("there are only {count} such schedules"), "Lower --seeds, or leave it out"))
            }
            seeds if seeds.end - seeds.start > MAX_SEEDS => Err(Failure::usage(
                format!("there are over {MAX_SEEDS} such schedules"),
                "Ask for fewer rounds, or take some with --seeds",
            )),
            seeds => Ok(seeds),
        }
    }

    /// It is deployed once with no faults, so that a refusal is seen before any seed runs.
    fn module(&self) -> Result<Option<Arc<SimulatedModule>>, Failure> {
        let Some(file) = self.module.as_deref().map(ModuleFile::load).transpose()? else { return Ok(None) };
        let (name, argument) =
            ("module".parse().expect("it is a name"), Vec::from(self.argument.clone().unwrap_or_default()));
        LocalChain::new(Wasm::default())
            .deploy(name, &file, argument.clone())
            .map_err(quorate_client::Error::Rejected)?;
        let mut operations = Vec::from_iter(self.operation.iter().cloned().map(Vec::from));
        operations.resize(operations.len().max(1), Vec::new());
        Ok(Some(Arc::new(SimulatedModule { name, file: file.bytes, argument, operations })))
    }

    fn report(&self, summary: &Summary, output: Output) -> Result<(), Failure> {
        let command = |seed| self.command_for(seed, self.only_faults.as_deref());
        let violations = summary.violations.iter().map(|(seed, violation)| {
            let (property, detail, culprits) = (violation.property.name(), &violation.detail, &violation.culprits);
            json!({"seed": seed, "property": property, "detail": detail, "culprits": culprits, "command": command(*seed)})
        });
        let json = json!({
            "runs": summary.runs,
            "violations": violations.collect::<Vec<_>>(),
            "trace_digest": summary.trace_digest().to_string(),
            "median_checkpoints": summary.median_checkpoints(),
            "median_view_changes": summary.median_view_changes(),
            "median_epoch_changes": summary.median_epoch_changes(),
            "marks": summary.marks,
        });
        let marks: String = summary.marks.0.iter().map(|(name, count)| format!("{count:>10}  {name}\n")).collect();
        let listed = summary.violations.iter().take(MAX_LISTED);
        let failures: String =
            listed.map(|(seed, why)| format!("Seed {seed}: {why}\n  {}\n", command(*seed))).collect();
        let plain = format!(
            "{marks}\n{failures}{} seeds, {} failed. The median seed had {} checkpoints, {} view changes and {} epoch changes.\nTrace digest {}",
            summary.runs,
            summary.violations.len(),
            summary.median_checkpoints(),
            summary.median_view_changes(),
            summary.median_epoch_changes(),
            summary.trace_digest(),
        );
        output.result(json, plain)
    }

    fn examine(&self, summary: &Summary, first_seed: u64, choices: &Choices, output: Output) -> Result<(), Failure> {
        let first = summary.violations.first();
        let mut plan = Plan::draw(first.map_or(first_seed, |(seed, _)| *seed), choices);
        if let Some((seed, violation)) = first.filter(|_| self.shrink) {
            let before = plan.episodes.len();
            let spinner = progress::working(format!("shrinking seed {seed}"));
            plan = quorate_sim::shrink(plan, violation.property);
            drop(spinner);
            output.notice(format_args!("Seed {seed} still fails with {} of its {before} faults:", plan.episodes.len()));
            plan.episodes.iter().for_each(|episode| output.notice(format_args!("  {episode}")));
            let kept: Vec<_> = plan.episodes.iter().map(|episode| episode.number).collect();
            output.notice(format_args!("  {}", self.command_for(*seed, Some(&kept))));
        }
        let write =
            |path, text: String| std::fs::write(path, text).map_err(cannot_write(path)).map_err(Failure::after_result);
        if let Some(path) = &self.save_plan {
            write(path, serde_json::to_string(&plan).expect("a plan is plain data") + "\n")?;
        }
        self.trace.as_ref().map_or(Ok(()), |path| write(path, diagram::page(&quorate_sim::run(plan, true))))
    }

    fn command_for(&self, seed: u64, only_faults: Option<&[usize]>) -> String {
        let numbers = |kept: &[usize]| kept.iter().map(usize::to_string).collect::<Vec<_>>().join(",");
        let options = [
            (self.mode != Mode::default()).then(|| format!(" --mode {}", self.mode)),
            self.replicas.map(|replicas| format!(" --replicas {replicas}")),
            self.faulty.map(|faulty| format!(" --faulty {faulty}")),
            self.adversary.map(|adversary| format!(" --adversary {adversary}")),
            self.changes.map(|changes| format!(" --changes {changes}")),
            self.twins.map(|rounds| format!(" --twins {rounds}")),
            self.etcd.then(|| " --etcd".into()),
            self.module.as_ref().map(|path| format!(" --module {}", quoted(path))),
            Some(self.operation.iter().map(|text| format!(" --operation={}", quoted(text))).collect()),
            self.argument.as_ref().map(|text| format!(" --argument={}", quoted(text))),
            only_faults.map(|kept| format!(" --only-faults {}", numbers(kept)).trim_end().to_owned()),
        ];
        format!("quorate sim --seeds {seed}..{}{}", seed + 1, String::from_iter(options.into_iter().flatten()))
    }
}
