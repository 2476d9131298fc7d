//! Which rules a cluster runs, and which a program knows.
//!
//! A program knows every version up to its newest, since it must be able to run old blocks again.

#![allow(unnameable_types, reason = "only a conversion into a standard type reaches them")]

use std::collections::BTreeMap;
use std::fmt;

use borsh::{BorshDeserialize, BorshSerialize};
use serde::{Deserialize, Serialize};

use crate::{AppId, SYSTEM, Version};

/// The newest of Quorate's own rules: votes, requests, governance and the built-in applications.
const NEWEST: Version = 2;

/// Quorate's own under [`SYSTEM`], and one for each application that is not built in.
#[derive(Clone, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize, Serialize, Deserialize)]
#[serde(try_from = "Vec<Rulebook>", into = "Vec<Rulebook>")]
pub struct Versions(pub BTreeMap<AppId, Version>);

/// One version of one application.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Rulebook {
    pub application: AppId,
    pub version: Version,
}

impl Versions {
    pub fn built_in() -> Self {
        Self([(SYSTEM, NEWEST)].into())
    }

    /// Of Quorate's own rules.
    pub fn own(&self) -> Version {
        self.0[&SYSTEM]
    }

    pub fn iter(&self) -> impl Iterator<Item = Rulebook> {
        self.0.iter().map(|(&application, &version)| Rulebook { application, version })
    }

    /// Those of these that `known` does not reach.
    pub fn beyond(&self, known: &Self) -> impl Iterator<Item = Rulebook> {
        self.iter().filter(|wanted| known.0.get(&wanted.application).is_none_or(|&its| its < wanted.version))
    }

    /// None is ever lowered or taken away, since the state may hold what only it can read.
    pub fn raise(&mut self, to: &Self) {
        let higher = Vec::from_iter(to.beyond(self));
        self.0.extend(higher.into_iter().map(|each| (each.application, each.version)));
    }
}

impl TryFrom<Vec<Rulebook>> for Versions {
    type Error = &'static str;

    fn try_from(list: Vec<Rulebook>) -> Result<Self, Self::Error> {
        let versions = Self(list.iter().map(|each| (each.application, each.version)).collect());
        if versions.0.len() == list.len() { Ok(versions) } else { Err("an application has two versions") }
    }
}

impl From<Versions> for Vec<Rulebook> {
    fn from(versions: Versions) -> Self {
        versions.iter().collect()
    }
}

impl fmt::Display for Rulebook {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.application {
            SYSTEM => write!(f, "version {} of Quorate's rules", self.version),
            own => write!(f, "version {} of application {own}", self.version),
        }
    }
}

impl fmt::Display for Versions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&Vec::from_iter(self.iter().map(|each| each.to_string())).join(", "))
    }
}
