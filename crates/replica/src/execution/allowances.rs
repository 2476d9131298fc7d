//! Limits what each party makes the replicas keep. It is replicated state, and refills with the blocks' time.

use std::collections::BTreeMap;
use std::sync::Arc;

use quorate_app::State;
use quorate_types::crypto::PublicKey;
use quorate_types::limits::{ALARM_ALLOWANCE_MIB, DEFAULT_ALLOWANCE_MIB, MAX_CHANGED_KEYS, MIB};
use quorate_types::message::{Allowance, Rejection};
use quorate_types::{Quota, Timestamp, Usage, codec};

use super::access::{decode_entry, key_in, table_key};
use super::{BlockContext, Change, Executor, StoreError};

/// Within the system's keys.
pub(super) const SETTINGS: u8 = 6;
pub(super) const USAGE: u8 = 7;
/// What a key has used under a disk alarm is kept apart, so that one which has filled the disks can still delete.
pub(super) const ALARM_USAGE: u8 = 9;

#[derive(Clone, Copy)]
pub(super) struct Limit {
    pub party: PublicKey,
    pub mib_per_hour: u32,
    /// Of the usage that it applies to.
    pub table: u8,
}

impl Limit {
    pub fn quota(self) -> Quota {
        Quota::hourly(u64::from(self.mib_per_hour) * MIB as u64)
    }
}

/// As much of the tables as a replica needs, to turn requests away before they are ordered.
#[derive(Clone, Debug, Default)]
pub(super) struct Allowances {
    settings: Arc<BTreeMap<PublicKey, Option<u32>>>,
    /// Only of keys that have spent more than half, so that it seldom changes.
    low: Arc<BTreeMap<(u8, PublicKey), Usage>>,
}

impl Allowances {
    /// What the admins have set, if they have.
    pub fn setting(&self, key: &PublicKey) -> Option<Option<u32>> {
        self.settings.get(key).copied()
    }

    /// It is no more than the state would give.
    pub fn left(&self, limit: Limit, now: Timestamp) -> u64 {
        let quota = limit.quota();
        self.low.get(&(limit.table, limit.party)).map_or(quota.amount / 2, |&usage| quota.left(usage, now))
    }

    /// `None` if the changes make no difference.
    pub fn after(&self, changes: &[Change]) -> Result<Option<Self>, StoreError> {
        let mut next = self.clone();
        let in_table =
            |table| changes.iter().filter_map(move |(key, value)| Some((table, key_in(table, key)?, value.as_ref())));
        for (_, key, setting) in in_table(SETTINGS) {
            let setting = setting.map_or(Ok(None), |it| decode_entry("an allowance", it))?;
            Arc::make_mut(&mut next.settings).insert(key, setting);
        }
        for (table, key, usage) in in_table(USAGE).chain(in_table(ALARM_USAGE)) {
            let usage: Usage = usage.map_or(Ok(Usage::default()), |it| decode_entry("a key's usage", it))?;
            let usual = next.setting(&key).flatten().unwrap_or(DEFAULT_ALLOWANCE_MIB);
            let limit =
                Limit { party: key, mib_per_hour: if table == USAGE { usual } else { ALARM_ALLOWANCE_MIB }, table };
            if usage.spent > limit.quota().amount / 2 {
                Arc::make_mut(&mut next.low).insert((table, key), usage);
            } else if next.low.contains_key(&(table, key)) {
                Arc::make_mut(&mut next.low).remove(&(table, key));
            }
        }
        let same = Arc::ptr_eq(&next.settings, &self.settings) && Arc::ptr_eq(&next.low, &self.low);
        Ok((!same).then_some(next))
    }
}

impl BlockContext<'_> {
    pub(super) fn usage_of(&mut self, limit: Limit) -> Usage {
        self.state.load(&table_key(limit.table, &limit.party.0)).unwrap_or_default()
    }

    pub(super) fn charge(&mut self, limit: Limit, bytes: u64) {
        let mut usage = self.usage_of(limit);
        limit.quota().charge(&mut usage, bytes, self.time);
        self.state.set(&table_key(limit.table, &limit.party.0), Some(codec::encode(&usage)));
    }
}

impl Executor {
    pub(super) fn allowance(&self, context: &mut BlockContext<'_>, key: &PublicKey) -> Allowance {
        let limit = self.access.limit(key);
        let used_bytes = limit.map_or(0, |limit| limit.quota().spent(context.usage_of(limit), context.time));
        Allowance::new(limit.map(|limit| limit.mib_per_hour), used_bytes)
    }

    /// The key starts afresh.
    pub(super) fn set_allowance(
        &self,
        context: &mut BlockContext<'_>,
        key: PublicKey,
        mib_per_hour: Option<u32>,
    ) -> Result<Vec<u8>, Rejection> {
        if mib_per_hour == Some(0) {
            return Err(Rejection::invalid("an allowance is at least 1 MiB an hour"));
        }
        let key = context.parties.named_by(&key)?;
        if context.state.get(&table_key(SETTINGS, &key.0)).is_none() {
            if self.access.allowances.settings.len() + context.added_allowances >= MAX_CHANGED_KEYS {
                return Err(Rejection::invalid(format_args!("at most {MAX_CHANGED_KEYS} keys have an allowance set")));
            }
            context.added_allowances += 1;
        }
        context.state.set(&table_key(SETTINGS, &key.0), Some(codec::encode(&mib_per_hour)));
        [USAGE, ALARM_USAGE].into_iter().for_each(|table| context.state.set(&table_key(table, &key.0), None));
        Ok(Vec::new())
    }
}
