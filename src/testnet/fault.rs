//! What can be done to a testnet, as a scenario file names it.

#![allow(unnameable_types, reason = "only a conversion into a standard type reaches them")]

use std::str::FromStr;
use std::time::Duration;

use quorate_sim::adversary::Kind;
use quorate_types::ReplicaId;
use quorate_types::membership::Mode;
use serde::{Deserialize, Serialize};

use super::attack_client::Attack;

pub const MAX_DELAY: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "toml::Value", into = "String")]
pub enum Who {
    Id(ReplicaId),
    /// The voter this many places after whoever leads when the fault begins.
    Leader(ReplicaId),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "toml::Value", into = "String")]
pub enum Place {
    Replica(Who),
    Clients,
}

impl FromStr for Who {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let who = match text.trim().strip_prefix("leader").map(str::trim) {
            Some("") => Some(Self::Leader(0)),
            Some(rest) => rest.strip_prefix('+').and_then(|count| count.trim().parse().ok()).map(Self::Leader),
            None => text.trim().parse().ok().map(Self::Id),
        };
        who.ok_or(r#"a replica is an id, "leader", or "leader+1" for the voter after it"#)
    }
}

impl FromStr for Place {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.trim() {
            "clients" => Ok(Self::Clients),
            _ => text.parse().map(Self::Replica).map_err(|_| r#"give an id, "leader", "leader+1" or "clients""#),
        }
    }
}

fn number_or_word<T: FromStr>(value: &toml::Value) -> Result<T, T::Err> {
    value.as_str().map_or_else(|| value.to_string().parse(), str::parse)
}

impl TryFrom<toml::Value> for Who {
    type Error = &'static str;

    fn try_from(value: toml::Value) -> Result<Self, Self::Error> {
        number_or_word(&value)
    }
}

impl TryFrom<toml::Value> for Place {
    type Error = &'static str;

    fn try_from(value: toml::Value) -> Result<Self, Self::Error> {
        number_or_word(&value)
    }
}

impl From<Who> for String {
    fn from(who: Who) -> Self {
        match who {
            Who::Id(id) => id.to_string(),
            Who::Leader(after) => format!("leader+{after}"),
        }
    }
}

impl From<Place> for String {
    fn from(place: Place) -> Self {
        if let Place::Replica(who) = place { who.into() } else { "clients".into() }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
pub enum Fault {
    Attack {
        replica: Who,
        kind: Kind,
    },
    ClientAttack(Attack),
    /// A second process with the replica's key takes these peers, and every other client.
    Twin {
        replica: Who,
        with: Vec<Who>,
    },
    Kill(Who),
    Pause(Who),
    Restart(Who),
    Wipe(Who),
    /// When it ends, the replica's data goes back to what it was when it began.
    Rollback(Who),
    /// Left out, `hosts` is every replica. They start again when it ends.
    PowerCut {
        hosts: Option<Vec<Who>>,
    },
    Disk(DiskFault),
    Rot {
        replica: Who,
        store: Store,
        bits: u32,
    },
    Clock(ClockFault),
    Upgrade(Upgraded),
    /// Back to the program that the testnet began with.
    Downgrade(Who),
    /// Nothing crosses between these and the rest.
    Partition(Vec<Place>),
    /// One way only. A side that is left out is everyone.
    Cut {
        from: Option<Vec<Place>>,
        to: Option<Vec<Place>>,
    },
    Link(LinkFault),
    /// Left out, `hosts` is every replica and every client.
    Uplink {
        hosts: Option<Vec<Place>>,
        megabits: f64,
    },
    Add(Seat),
    Remove(Who),
    SetMode(Mode),
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct LinkFault {
    pub from: Option<Vec<Place>>,
    pub to: Option<Vec<Place>>,
    pub loss_percent: f64,
    #[serde(with = "humantime_serde")]
    pub delay: Duration,
    #[serde(with = "humantime_serde")]
    pub jitter: Duration,
    pub megabits: Option<f64>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct DiskFault {
    pub hosts: Option<Vec<Who>>,
    #[serde(with = "humantime_serde")]
    pub sync_delay: Duration,
    pub sync_fails: bool,
    pub free_mib: Option<u32>,
}

impl DiskFault {
    /// Whether a replica may rightly stop for it.
    pub fn is_fatal(&self) -> bool {
        self.sync_fails || self.free_mib.is_some()
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct ClockFault {
    pub hosts: Option<Vec<Place>>,
    #[serde(with = "humantime_serde")]
    pub ahead: Duration,
    #[serde(with = "humantime_serde")]
    pub behind: Duration,
    pub drift_percent: f64,
}

impl ClockFault {
    /// Fifty years, as a duration counts them.
    pub const MAX_LEAP: Duration = Duration::from_secs(50 * 31_557_600);
    pub const MAX_DRIFT: f64 = 90.0;
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Store {
    Votes,
    State,
}

impl Store {
    pub fn folder(self) -> &'static str {
        match self {
            Self::Votes => "votes",
            Self::State => "state",
        }
    }
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(try_from = "toml::Value", into = "String")]
pub enum Upgraded {
    /// It restarts with the runner's own program.
    Replica(Who),
    Rules,
}

impl TryFrom<toml::Value> for Upgraded {
    type Error = &'static str;

    fn try_from(value: toml::Value) -> Result<Self, Self::Error> {
        let replica = || Who::try_from(value.clone()).map_err(|_| r#"give an id, "leader", "leader+1" or "rules""#);
        if value.as_str() == Some("rules") { Ok(Self::Rules) } else { replica().map(Self::Replica) }
    }
}

impl From<Upgraded> for String {
    fn from(upgraded: Upgraded) -> Self {
        if let Upgraded::Replica(who) = upgraded { who.into() } else { "rules".into() }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Seat {
    Voter,
    Learner,
}

#[derive(Clone, Debug)]
pub struct Event {
    pub at: Duration,
    /// `None` is the end of the run.
    pub until: Option<Duration>,
    pub fault: Fault,
}

impl Fault {
    /// Whether it goes on until it is ended.
    pub fn lasts(&self) -> bool {
        let strikes = matches!(self, Self::Restart(_) | Self::Wipe(_) | Self::Rot { .. });
        let changes = matches!(self, Self::Add(_) | Self::Remove(_) | Self::SetMode(_));
        !(strikes || changes || matches!(self, Self::Upgrade(_) | Self::Downgrade(_)))
    }

    fn places(&self) -> Vec<Place> {
        match self {
            Self::Attack { replica: who, .. }
            | Self::Kill(who)
            | Self::Pause(who)
            | Self::Restart(who)
            | Self::Wipe(who)
            | Self::Rollback(who)
            | Self::Rot { replica: who, .. }
            | Self::Upgrade(Upgraded::Replica(who))
            | Self::Downgrade(who)
            | Self::Remove(who) => vec![Place::Replica(*who)],
            Self::Twin { replica, with } => with.iter().chain([replica]).copied().map(Place::Replica).collect(),
            Self::Partition(side) => side.clone(),
            Self::Cut { from, to } | Self::Link(LinkFault { from, to, .. }) => {
                from.iter().chain(to).flatten().copied().collect()
            }
            Self::Uplink { hosts, .. } | Self::Clock(ClockFault { hosts, .. }) => hosts.clone().unwrap_or_default(),
            Self::PowerCut { hosts } | Self::Disk(DiskFault { hosts, .. }) => {
                hosts.iter().flatten().copied().map(Place::Replica).collect()
            }
            Self::ClientAttack(_) | Self::Add(_) | Self::SetMode(_) | Self::Upgrade(Upgraded::Rules) => Vec::new(),
        }
    }

    /// `replicas` is how many there have been by the time that it begins.
    pub fn check(&self, replicas: ReplicaId) -> Result<(), String> {
        for place in self.places() {
            if let Place::Replica(Who::Id(number) | Who::Leader(number)) = place
                && number >= replicas
            {
                return Err(format!("there is no replica {}: the ids are 0 to {}", String::from(place), replicas - 1));
            }
        }
        let empty = |side: &Option<Vec<Place>>| side.as_ref().is_some_and(Vec::is_empty);
        Err(match self {
            Self::Partition(side) if side.is_empty() => "a partition needs someone on its side",
            Self::Cut { from, to } | Self::Link(LinkFault { from, to, .. }) if empty(from) || empty(to) => {
                "an empty list names no link; leave it out to name every one"
            }
            Self::Link(link) if !(0.0..=100.0).contains(&link.loss_percent) => "loss_percent is from 0 to 100",
            Self::Link(link) if link.delay.max(link.jitter) > MAX_DELAY => "delay and jitter are at most 10s",
            Self::Uplink { hosts: Some(_), .. }
            | Self::Clock(ClockFault { hosts: Some(_), .. })
            | Self::PowerCut { hosts: Some(_) }
            | Self::Disk(DiskFault { hosts: Some(_), .. })
                if self.places().is_empty() =>
            {
                "an empty list names no host; leave it out to name every one"
            }
            Self::Disk(disk) if disk.sync_delay.is_zero() && !disk.is_fatal() => {
                "give the disk a sync_delay, sync_fails or free_mib"
            }
            Self::Disk(disk) if disk.sync_delay > MAX_DELAY => "sync_delay is at most 10s",
            Self::Rot { bits, .. } if !(1..=10_000).contains(bits) => "bits is from 1 to 10000",
            Self::Clock(clock) if clock.ahead == clock.behind && clock.drift_percent == 0.0 => {
                "put the clock ahead or behind, or give it a drift_percent"
            }
            Self::Clock(clock) if clock.ahead.max(clock.behind) > ClockFault::MAX_LEAP => {
                "ahead and behind are at most 50 years"
            }
            Self::Clock(clock) if !(0.0..=ClockFault::MAX_DRIFT).contains(&clock.drift_percent.abs()) => {
                "drift_percent is from -90 to 90"
            }
            Self::Link(LinkFault { megabits: Some(rate), .. }) | Self::Uplink { megabits: rate, .. }
                if !(0.01..=1e6).contains(rate) =>
            {
                "megabits is from 0.01 to a million"
            }
            _ => return Ok(()),
        }
        .into())
    }
}
