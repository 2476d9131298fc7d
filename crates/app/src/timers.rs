//! Timers, in the order in which they are due. Each module has a queue of its own, so that it can delay no other's.

use quorate_types::{AppId, SYSTEM, Timestamp, codec};

use crate::modules::OWN_IDS;
use crate::{State, state_key};

/// Within the system's keys.
const TABLE: u8 = 12;
const EARLIEST: u8 = 13;
const MODULES_TABLE: u8 = 21;

pub struct Timer {
    pub at: Timestamp,
    pub app: AppId,
    pub key: Vec<u8>,
}

/// With a module's id, or none for the one that the applications share.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Queue(pub Option<AppId>);

impl Timer {
    fn queue(&self) -> Queue {
        Queue(OWN_IDS.contains(&self.app).then_some(self.app))
    }

    fn state_key(&self) -> Vec<u8> {
        [&self.queue().prefix()[..], &self.at.to_be_bytes(), &self.app.to_be_bytes(), &self.key].concat()
    }

    fn from_rest_of_key(key: &[u8]) -> Option<Self> {
        let (at, rest) = key.split_first_chunk()?;
        let (app, key) = rest.split_first_chunk()?;
        Some(Self { at: Timestamp::from_be_bytes(*at), app: AppId::from_be_bytes(*app), key: key.into() })
    }

    pub fn set(&self, state: &mut dyn State) {
        state.set(&self.state_key(), Some(Vec::new()));
        if self.queue().earliest(state).is_none_or(|earliest| self.at < earliest) {
            state.set(&self.queue().earliest_key(), Some(codec::encode(&self.at)));
        }
    }

    /// Returns whether it was set.
    pub fn cancel(&self, state: &mut dyn State) -> bool {
        state.get(&self.state_key()).map(|_| state.set(&self.state_key(), None)).is_some()
    }
}

impl Queue {
    pub const SHARED: Self = Self(None);

    pub fn all() -> impl Iterator<Item = Self> {
        [Self::SHARED].into_iter().chain(OWN_IDS.map(|id| Self(Some(id))))
    }

    /// In a table that has an entry for each queue.
    pub fn key_in(self, table: u8) -> Vec<u8> {
        state_key(SYSTEM, &Vec::from_iter([table].into_iter().chain(self.0.into_iter().flat_map(AppId::to_be_bytes))))
    }

    pub fn with_key_in(table: u8, key: &[u8]) -> Option<Self> {
        key.strip_prefix(&[0, 0, table]).map(|id| Self(id.try_into().ok().map(AppId::from_be_bytes)))
    }

    fn prefix(self) -> Vec<u8> {
        self.key_in(if self == Self::SHARED { TABLE } else { MODULES_TABLE })
    }

    /// Its value is a time before which no timer is due. It is absent if there is none.
    pub fn earliest_key(self) -> Vec<u8> {
        self.key_in(EARLIEST)
    }

    pub fn with_earliest_key(key: &[u8]) -> Option<Self> {
        Self::with_key_in(EARLIEST, key)
    }

    fn earliest(self, state: &mut dyn State) -> Option<Timestamp> {
        codec::decode(&state.get(&self.earliest_key())?).inspect_err(|_| state.report_damage()).ok()
    }

    /// The first of those that are due by then.
    pub fn due(self, state: &mut dyn State, time: Timestamp, limit: usize) -> Vec<Timer> {
        // Starting there passes over what the store keeps of deleted ones.
        let Some(at) = self.earliest(state).filter(|&at| at <= time) else { return Vec::new() };
        let (prefix, mut timers) = (self.prefix(), Vec::new());
        state.scan(&[&prefix[..], &at.to_be_bytes()].concat(), &mut |key, _| {
            let timer =
                key.strip_prefix(&prefix[..]).and_then(Timer::from_rest_of_key).filter(|timer| timer.at <= time);
            timer.map(|timer| timers.push(timer)).is_some() && timers.len() < limit
        });
        timers
    }

    /// After timers have fired.
    pub fn find_earliest(self, state: &mut dyn State) {
        let first = self.due(state, Timestamp::MAX, 1).pop();
        state.set(&self.earliest_key(), first.map(|timer| codec::encode(&timer.at)));
    }
}
