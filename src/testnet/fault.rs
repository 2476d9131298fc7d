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
        !matches!(self, Self::Restart(_) | Self::Wipe(_) | Self::Add(_) | Self::Remove(_) | Self::SetMode(_))
    }

    fn places(&self) -> Vec<Place> {
        match self {
            Self::Attack { replica: who, .. }
            | Self::Kill(who)
            | Self::Pause(who)
            | Self::Restart(who)
            | Self::Wipe(who)
            | Self::Rollback(who)
            | Self::Remove(who) => vec![Place::Replica(*who)],
            Self::Twin { replica, with } => with.iter().chain([replica]).copied().map(Place::Replica).collect(),
            Self::Partition(side) => side.clone(),
            Self::Cut { from, to } | Self::Link(LinkFault { from, to, .. }) => {
                from.iter().chain(to).flatten().copied().collect()
            }
            Self::Uplink { hosts, .. } => hosts.clone().unwrap_or_default(),
            Self::ClientAttack(_) | Self::Add(_) | Self::SetMode(_) => Vec::new(),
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
            Self::Uplink { hosts, .. } if empty(hosts) => "an empty list names no host; leave it out to name every one",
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
