//! What a block does before its requests: the migrations after an upgrade, and the timers that are due.

use std::collections::BTreeMap;

use quorate_app::timers::{Queue, Timer};
use quorate_app::{SYSTEM, State};
use quorate_types::limits::{MAX_BLOCK_TIMERS, MAX_TIMER_FUEL, MAX_TIMER_WORK_BYTES};
use quorate_types::{AppId, Height, Timestamp, Versions, codec};

use super::access::{decode_entry, table_key};
use super::operations::Caller;
use super::{BlockContext, Change, Executor, StoreError};

/// Within the system's keys.
const MIGRATED: u8 = 16;
const PAUSED: u8 = 22;

/// Its value is the versions that the last block ran. Version 1 does not write it.
pub(super) fn migrated_key() -> Vec<u8> {
    table_key(MIGRATED, &[])
}

impl Executor {
    /// Returns whether anything was due.
    pub(super) fn run_what_is_due(&self, context: &mut BlockContext<'_>) -> bool {
        let migrates = self.access.is_migrating();
        if migrates {
            self.migrate(context);
        }
        let fires = self.access.next_timer().is_some_and(|at| at <= context.time);
        if fires {
            self.fire_timers(context);
        }
        migrates || fires
    }

    fn migrate(&self, context: &mut BlockContext<'_>) {
        let (before, now) = (context.state.load::<Versions>(&migrated_key()), &self.members().charter().versions);
        for app in self.applications.ids().filter(|_| context.height > Height(1)).collect::<Vec<_>>() {
            let version = |versions| self.applications.get(app, versions).map_or(0, |(_, version)| version);
            let from = before.as_ref().map_or(0, version);
            if version(now) > from.max(1) {
                context.state.begin_operation();
                let _ = self.invoke(context, &Caller::NOBODY, app, |application, it| {
                    application.on_upgrade(from, it).map(|()| Vec::new())
                });
            }
        }
        context.state.set(&migrated_key(), Some(codec::encode(now)));
    }

    /// No key pays for a module's timers, so they have a small part of a block. Modules take turns to go first.
    fn fire_timers(&self, context: &mut BlockContext<'_>) {
        let mut due = Vec::from_iter(self.access.schedule.due_by(context.time));
        if due.first() == Some(&Queue::SHARED) {
            context.fire_queue(due.remove(0), MAX_TIMER_WORK_BYTES, |context, timer| self.fire(context, timer));
        }
        let (first, mut fuel) = (context.height.0 as usize % due.len().max(1), MAX_TIMER_FUEL);
        due.rotate_left(first);
        for queue in due {
            if fuel > 0 {
                fuel = fuel.saturating_sub(self.fire_in_module(context, queue, fuel));
            }
        }
    }

    fn fire(&self, context: &mut BlockContext<'_>, timer: &Timer) {
        if timer.app == SYSTEM {
            return context.forget_approval(timer);
        }
        let _ = self.invoke(context, &Caller::NOBODY, timer.app, |application, it| {
            application.on_timer(&timer.key, it).map(|()| Vec::new())
        });
    }
}

impl BlockContext<'_> {
    /// It starts no timer once they have done this much work. Returns how much they have done.
    pub(super) fn fire_queue(&mut self, queue: Queue, room: usize, fire: impl Fn(&mut Self, &Timer)) -> usize {
        let mut work = 0;
        for timer in queue.due(&mut self.state, self.time, MAX_BLOCK_TIMERS) {
            // An earlier one may have cancelled it.
            if work < room && timer.cancel(&mut self.state) {
                self.state.begin_operation();
                fire(self, &timer);
                work += self.state.work();
            }
        }
        queue.find_earliest(&mut self.state);
        work
    }

    /// None of a module's timers fires before this.
    pub(super) fn pause_timers(&mut self, module: AppId, until: Option<Timestamp>) {
        self.state.set(&Queue(Some(module)).key_in(PAUSED), until.map(|until| codec::encode(&until)));
    }
}

/// When each queue of timers is next due.
#[derive(Clone, Debug, Default)]
pub(super) struct Schedule {
    earliest: BTreeMap<Queue, Timestamp>,
    paused: BTreeMap<Queue, Timestamp>,
}

impl Schedule {
    pub fn state_keys() -> impl Iterator<Item = Vec<u8>> {
        Queue::all().flat_map(|queue| [queue.earliest_key(), queue.key_in(PAUSED)])
    }

    pub fn is_changed_by((key, _): &Change) -> bool {
        Queue::with_earliest_key(key).or(Queue::with_key_in(PAUSED, key)).is_some()
    }

    pub fn follow(&mut self, (key, value): &Change) -> Result<(), StoreError> {
        let tables =
            [(Queue::with_earliest_key(key), &mut self.earliest), (Queue::with_key_in(PAUSED, key), &mut self.paused)];
        for (queue, table) in tables.into_iter().filter_map(|(queue, table)| Some((queue?, table))) {
            match value {
                Some(time) => table.insert(queue, decode_entry("the timers", time)?),
                None => table.remove(&queue),
            };
        }
        Ok(())
    }

    fn times(&self) -> impl Iterator<Item = (Queue, Timestamp)> {
        let times =
            self.earliest.iter().map(|(&queue, &at)| (queue, self.paused.get(&queue).map_or(at, |&it| at.max(it))));
        times.filter(|&(queue, at)| queue == Queue::SHARED || at < Timestamp::MAX)
    }

    pub fn next(&self) -> Option<Timestamp> {
        self.times().map(|(_, at)| at).min()
    }

    fn due_by(&self, time: Timestamp) -> impl Iterator<Item = Queue> {
        self.times().filter(move |&(_, at)| at <= time).map(|(queue, _)| queue)
    }
}
