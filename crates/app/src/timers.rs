//! Every application's timers, in the order in which they are due.

use quorate_types::{AppId, SYSTEM, Timestamp, codec};

use crate::{State, state_key};

/// Within the system's keys.
const TABLE: u8 = 12;
const EARLIEST: u8 = 13;

pub struct Timer {
    pub at: Timestamp,
    pub app: AppId,
    pub key: Vec<u8>,
}

/// Its value is a time before which no timer is due. It is absent if there is none.
pub fn earliest_key() -> Vec<u8> {
    state_key(SYSTEM, &[EARLIEST])
}

fn earliest(state: &mut dyn State) -> Option<Timestamp> {
    codec::decode(&state.get(&earliest_key())?).inspect_err(|_| state.report_damage()).ok()
}

impl Timer {
    fn state_key(&self) -> Vec<u8> {
        [&SYSTEM.to_be_bytes()[..], &[TABLE], &self.at.to_be_bytes(), &self.app.to_be_bytes(), &self.key].concat()
    }

    fn from_state_key(key: &[u8]) -> Option<Self> {
        let (at, rest) = key.strip_prefix(&[0, 0, TABLE])?.split_first_chunk()?;
        let (app, key) = rest.split_first_chunk()?;
        Some(Self { at: Timestamp::from_be_bytes(*at), app: AppId::from_be_bytes(*app), key: key.into() })
    }

    pub fn set(&self, state: &mut dyn State) {
        state.set(self.state_key(), Some(Vec::new()));
        if earliest(state).is_none_or(|earliest| self.at < earliest) {
            state.set(earliest_key(), Some(codec::encode(&self.at)));
        }
    }

    /// Returns whether it was set.
    pub fn cancel(&self, state: &mut dyn State) -> bool {
        state.get(&self.state_key()).map(|_| state.set(self.state_key(), None)).is_some()
    }
}

/// The first of those that are due by then.
pub fn due(state: &mut dyn State, time: Timestamp, limit: usize) -> Vec<Timer> {
    // Starting there passes over what the store keeps of deleted ones.
    let Some(at) = earliest(state).filter(|&at| at <= time) else { return Vec::new() };
    let mut timers = Vec::new();
    state.scan(&Timer { at, app: SYSTEM, key: Vec::new() }.state_key(), &mut |key, _| {
        let timer = Timer::from_state_key(key).filter(|timer| timer.at <= time);
        timer.map(|timer| timers.push(timer)).is_some() && timers.len() < limit
    });
    timers
}

/// After timers have fired.
pub fn find_earliest(state: &mut dyn State) {
    let first = due(state, Timestamp::MAX, 1).pop();
    state.set(earliest_key(), first.map(|timer| codec::encode(&timer.at)));
}
