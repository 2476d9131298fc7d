//! A scenario file. All that can be wrong with one is found here, with its line, before anything starts.

use std::ops::{Range, RangeInclusive};
use std::path::{Path, PathBuf};
use std::time::Duration;

use humantime_serde::Serde;
use quorate_client::config::ConfigError;
use quorate_types::membership::Mode;
use quorate_types::{ReplicaId, Version, Versions, document};
use serde::Deserialize;
use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::fault::{Event, Fault, MAX_DELAY, Upgraded};
use super::random::{self, Random};
use super::sweep::{self, Sweep};
use crate::loadgen::{Load, Workload};

/// Those that are added count too.
pub const MAX_REPLICAS: ReplicaId = 32;
/// Beside a command's load, the built-in one only draws the charts.
const LIGHT_RATE: u32 = 100;
const MAX_EVENTS: usize = 1000;
const SECOND: Duration = Duration::from_secs(1);
const DAY: Duration = Duration::from_secs(24 * 3600);

/// The only keys that hold a list.
const LISTS: [&str; 10] =
    ["mode", "latency_ms", "event", "accused", "with", "partition", "from", "to", "hosts", "values"];

type Time = Spanned<Serde<Duration>>;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    #[serde(rename = "kind")]
    _kind: Option<String>,
    #[serde(rename = "format")]
    _format: Option<u32>,
    #[serde(default)]
    description: String,
    mode: Option<Spanned<toml::Value>>,
    replicas: Option<Spanned<ReplicaId>>,
    rules_version: Option<Spanned<Version>>,
    duration: Time,
    view_timeout: Option<Time>,
    rejoin_period: Option<Time>,
    retain_blocks: Option<Spanned<u64>>,
    latency_ms: Option<Spanned<Vec<Vec<f64>>>>,
    load: Option<LoadFile>,
    #[serde(default)]
    commands: Commands,
    sweep: Option<Sweep>,
    #[serde(default)]
    event: Vec<EventFile>,
    random: Option<RandomFile>,
    #[serde(default)]
    expect: Expect,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct LoadFile {
    workload: Option<Workload>,
    clients: Option<Spanned<u32>>,
    inflight: Option<Spanned<u32>>,
    size: Option<Spanned<u32>>,
    keys: Option<Spanned<u64>>,
    rate: Option<Spanned<u32>>,
    #[serde(default)]
    sign_each: bool,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct EventFile {
    at: Time,
    until: Option<Time>,
    #[serde(rename = "do")]
    fault: Spanned<Fault>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct RandomFile {
    every: Time,
    #[serde(default)]
    seed: u64,
    at_once: Option<Spanned<u32>>,
}

/// Scripts for `sh`.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Commands {
    pub setup: Option<String>,
    pub load: Option<String>,
    pub check: Option<String>,
}

impl Commands {
    pub fn is_empty(&self) -> bool {
        self.setup.is_none() && self.load.is_none() && self.check.is_none()
    }
}

/// What the run must show, beyond the properties that every run must.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct Expect {
    pub min_view_changes: Option<usize>,
    pub max_view_changes: Option<usize>,
    #[serde(with = "humantime_serde")]
    pub max_pause: Option<Duration>,
    #[serde(with = "humantime_serde")]
    pub max_wait: Option<Duration>,
    pub max_memory_mib: u64,
    pub max_disk_mib: Option<u64>,
    pub accused: Option<Vec<ReplicaId>>,
    pub level: bool,
}

impl Default for Expect {
    fn default() -> Self {
        let (min_view_changes, max_view_changes, max_pause, max_wait, max_disk_mib, accused, level) =
            Default::default();
        Self {
            min_view_changes,
            max_view_changes,
            max_pause,
            max_wait,
            max_memory_mib: 512,
            max_disk_mib,
            accused,
            level,
        }
    }
}

#[derive(Clone, Debug)]
pub struct Scenario {
    pub name: String,
    pub text: String,
    pub description: String,
    /// One run for each.
    pub modes: Vec<Mode>,
    replicas: Option<ReplicaId>,
    pub rules_version: Version,
    pub view_timeout: Duration,
    pub rejoin_period: Duration,
    pub retain_blocks: u64,
    /// One way, from the row's replica to the column's.
    pub latency: Vec<Vec<Duration>>,
    pub load: Load,
    /// By time.
    pub events: Vec<Event>,
    pub expect: Expect,
    pub commands: Commands,
    /// Where the commands run.
    pub folder: PathBuf,
    /// If there are any, they are run in its place. Each has its setting, in words.
    pub variants: Vec<(String, Scenario)>,
}

/// Where in the text, and what is wrong there.
type Flaw = (Range<usize>, String);

fn require<T>(holds: bool, at: &Spanned<T>, otherwise: impl Into<String>) -> Result<(), Flaw> {
    if holds { Ok(()) } else { Err((at.span(), otherwise.into())) }
}

fn number<T>(name: &str, given: &Option<Spanned<T>>, allowed: RangeInclusive<T>) -> Result<Option<T>, Flaw>
where
    T: Copy + PartialOrd + std::fmt::Display,
{
    let Some(given) = given else { return Ok(None) };
    let limits = format!("{name} is from {} to {}", allowed.start(), allowed.end());
    require(allowed.contains(given.get_ref()), given, limits).map(|()| Some(*given.get_ref()))
}

fn time(name: &str, given: &Time, allowed: RangeInclusive<Duration>) -> Result<Duration, Flaw> {
    let [least, most] = [*allowed.start(), *allowed.end()].map(humantime::format_duration);
    require(allowed.contains(&**given.get_ref()), given, format!("{name} must be from {least} to {most}"))?;
    Ok(**given.get_ref())
}

/// Serde takes a list for a table, by position, which would make the order of our fields part of the format.
fn check_lists(table: &DeTable<'_>) -> Result<(), Flaw> {
    for (key, value) in table {
        let key: &str = key.get_ref();
        match value.get_ref() {
            DeValue::Table(inner) => check_lists(inner)?,
            DeValue::Array(items) => {
                require(LISTS.contains(&key), value, format!("`{}` does not take a list", key.escape_debug()))?;
                for item in items {
                    require(key != "event" || item.get_ref().is_table(), item, "each event is a table")?;
                    item.get_ref().as_table().map_or(Ok(()), check_lists)?;
                }
            }
            _ => {}
        }
    }
    Ok(())
}

impl Scenario {
    pub fn load(path: &Path) -> Result<Self, ConfigError> {
        let name = path.file_stem().unwrap_or_default().to_string_lossy();
        let text = quorate_client::config::read_text(path)?;
        let scenario = Self::parse(&name, &text).map_err(|cause| ConfigError::at(path, cause))?;
        Ok(Self { folder: scenario.folder.join(path.parent().unwrap_or(path)), ..scenario })
    }

    pub fn parse(name: &str, text: &str) -> Result<Self, String> {
        // A shell would take a carriage return for part of a word.
        let text = &text.replace("\r\n", "\n");
        let malformed = |error: toml::de::Error| error.to_string().trim_end().to_owned();
        let line = |span: Range<usize>| 1 + text.bytes().take(span.start).filter(|&byte| byte == b'\n').count();
        let flawed = |(span, cause): Flaw| format!("line {}: {cause}", line(span));
        let file: File = document::from_toml(text, "scenario")?;
        check_lists(DeTable::parse(text).map_err(malformed)?.get_ref()).map_err(flawed)?;
        file.check(name, text).map_err(flawed)
    }

    /// Each has one run for each of its modes.
    pub fn plays(&self) -> impl Iterator<Item = (Option<&str>, &Self)> {
        let variants = self.variants.iter().map(|(setting, variant)| (Some(setting.as_str()), variant));
        variants.chain(self.variants.is_empty().then_some((None, self)))
    }

    pub fn founders(&self, mode: Mode) -> ReplicaId {
        self.replicas.unwrap_or(mode.fewest_voters() as ReplicaId)
    }

    pub fn additions(&self) -> ReplicaId {
        self.events.iter().filter(|event| matches!(event.fault, Fault::Add(_))).count() as ReplicaId
    }
}

impl File {
    fn check(self, name: &str, text: &str) -> Result<Scenario, Flaw> {
        let duration = time("duration", &self.duration, SECOND..=DAY)?;
        let rejoin_period =
            self.rejoin_period.as_ref().map(|given| time("rejoin_period", given, 10 * SECOND..=86_400 * SECOND));
        let view_timeout =
            self.view_timeout.as_ref().map(|given| time("view_timeout", given, SECOND / 10..=60 * SECOND));
        let newest = Versions::built_in().own();
        let light = self.load.is_none() && self.commands.load.is_some();
        let load = self.load.unwrap_or_default().check(duration)?;
        let mut scenario = Scenario {
            name: name.into(),
            text: text.into(),
            description: self.description,
            modes: self.mode.as_ref().map_or(Ok(vec![Mode::Pbft]), modes)?,
            replicas: number("replicas", &self.replicas, 1..=MAX_REPLICAS)?,
            rules_version: number("rules_version", &self.rules_version, 1..=newest)?.unwrap_or(newest),
            view_timeout: view_timeout.transpose()?.unwrap_or(SECOND),
            rejoin_period: rejoin_period.transpose()?.unwrap_or(10 * SECOND),
            retain_blocks: number("retain_blocks", &self.retain_blocks, 0..=1_000_000)?.unwrap_or(200),
            latency: Vec::new(),
            load: Load { rate: load.rate.or(light.then_some(LIGHT_RATE)), ..load },
            events: Vec::new(),
            expect: self.expect,
            commands: self.commands,
            folder: ".".into(),
            variants: Vec::new(),
        };
        let sizes = || scenario.modes.iter().map(|&mode| scenario.founders(mode));
        let (fewest, most) = (sizes().min().unwrap_or(1), sizes().max().unwrap_or(1));
        scenario.latency = self.latency_ms.as_ref().map_or(Ok(Vec::new()), |matrix| latencies(matrix, most))?;
        scenario.events = events(self.event, duration, (fewest, most), scenario.rules_version < newest)?;
        if let Some(RandomFile { every, seed, at_once }) = self.random {
            let every = time("every", &every, 2 * SECOND..=duration.max(2 * SECOND))?;
            let lies = scenario.modes == [Mode::Pbft];
            let tolerant = scenario.modes.iter().all(|&mode| mode.faults(fewest.into()).tolerated() > 0);
            let at_once = number("at_once", &at_once, 1..=4)?.unwrap_or(1);
            scenario.events.extend(random::events(Random { seed, every, at_once }, duration, (fewest, tolerant, lies)));
            scenario.events.sort_by_key(|event| event.at);
        }
        scenario.variants = self.sweep.map_or(Ok(Vec::new()), |sweep| variants(name, text, &sweep))?;
        Ok(scenario)
    }
}

fn variants(name: &str, text: &str, Sweep { setting, values }: &Sweep) -> Result<Vec<(String, Scenario)>, Flaw> {
    let count = values.get_ref().len();
    require(
        (1..=sweep::MAX_VALUES).contains(&count),
        values,
        format!("a sweep has 1 to {} values", sweep::MAX_VALUES),
    )?;
    let table: toml::Table = text.parse().map_err(|error: toml::de::Error| (setting.span(), error.to_string()))?;
    let variant = |value: &toml::Value| {
        let words = format!("{} = {value}", setting.get_ref().escape_debug());
        let text = sweep::with_value(table.clone(), setting.get_ref(), value).ok_or_else(|| {
            (
                setting.span(),
                "there is no such setting; name one like load.rate, or event.1.at for the first event".into(),
            )
        })?;
        // Its own lines are those of a text that the user never sees.
        let cause = |error: String| {
            let last = error.lines().last().unwrap_or_default();
            let cause =
                last.strip_prefix("line ").and_then(|rest| rest.split_once(": ")).map_or(last, |(_, cause)| cause);
            (values.span(), format!("with {words}: {cause}"))
        };
        Scenario::parse(name, &text).map_err(cause).map(|variant| (words, variant))
    };
    values.get_ref().iter().map(variant).collect()
}

fn modes(given: &Spanned<toml::Value>) -> Result<Vec<Mode>, Flaw> {
    let value = given.get_ref().clone();
    let modes = value.clone().try_into().map(|mode| vec![mode]).or_else(|_| value.try_into()).unwrap_or_default();
    let distinct = matches!(modes[..], [_] | [Mode::Pbft, Mode::Paxos] | [Mode::Paxos, Mode::Pbft]);
    require(distinct, given, r#"mode is "pbft", "paxos", or a list of both"#).map(|()| modes)
}

fn latencies(matrix: &Spanned<Vec<Vec<f64>>>, replicas: ReplicaId) -> Result<Vec<Vec<Duration>>, Flaw> {
    let (rows, size) = (matrix.get_ref(), usize::from(replicas));
    let square = rows.len() == size && rows.iter().all(|row| row.len() == size);
    require(square, matrix, format!("latency_ms must have {size} rows of {size}, one for each replica"))?;
    let possible = |millis: &f64| (0.0..=MAX_DELAY.as_millis() as f64).contains(millis);
    require(rows.iter().flatten().all(possible), matrix, "a latency is from 0 to 10000 ms")?;
    Ok(rows.iter().map(|row| row.iter().map(|millis| Duration::from_secs_f64(millis / 1000.0)).collect()).collect())
}

fn events(
    mut given: Vec<EventFile>,
    duration: Duration,
    (fewest, most): (ReplicaId, ReplicaId),
    mut has_old_rules: bool,
) -> Result<Vec<Event>, Flaw> {
    given.sort_by_key(|event| **event.at.get_ref());
    let (mut events, mut added) = (Vec::new(), 0);
    for EventFile { at, until, fault } in given {
        require(events.len() < MAX_EVENTS, &at, format!("a scenario has at most {MAX_EVENTS} events"))?;
        let begins = **at.get_ref();
        require(begins < duration, &at, "the run is over by then: at must be less than duration")?;
        if let Some(until) = &until {
            require(fault.get_ref().lasts(), until, "this happens once, so it has no until")?;
            require(**until.get_ref() > begins, until, "until must be later than at")?;
            require(**until.get_ref() <= duration, until, "the run is over by then: until is at most duration")?;
        }
        fault.get_ref().check(fewest + added).map_err(|cause| (fault.span(), cause))?;
        if let Fault::Upgrade(Upgraded::Rules) = fault.get_ref() {
            require(std::mem::take(&mut has_old_rules), &fault, "the rules are the newest by then; set rules_version")?;
        }
        added += ReplicaId::from(matches!(fault.get_ref(), Fault::Add(_)));
        require(most + added <= MAX_REPLICAS, &fault, format!("a testnet has at most {MAX_REPLICAS} replicas"))?;
        events.push(Event { at: begins, until: until.map(|until| **until.get_ref()), fault: fault.into_inner() });
    }
    Ok(events)
}

impl LoadFile {
    fn check(self, duration: Duration) -> Result<Load, Flaw> {
        let load = Load {
            workload: self.workload.unwrap_or(Workload::Append),
            clients: number("clients", &self.clients, 1..=256)?.unwrap_or(4),
            inflight: number("inflight", &self.inflight, 1..=16_384)?.unwrap_or(128),
            size: number("size", &self.size, 0..=1_000_000)?.unwrap_or(128),
            keys: number("keys", &self.keys, 1..=10_000_000)?.unwrap_or(10_000),
            rate: number("rate", &self.rate, 1..=10_000_000)?,
            sign_each: self.sign_each,
            hot: false,
            warm_up: None,
            operations: None,
            duration,
        };
        let fits = load.outstanding_bytes() <= Load::MAX_OUTSTANDING_BYTES;
        let cause = "clients × inflight × (size + 2 KiB) exceeds the limit of 4 GiB";
        self.size.or(self.inflight).or(self.clients).map_or(Ok(()), |given| require(fits, &given, cause))?;
        Ok(load)
    }
}
