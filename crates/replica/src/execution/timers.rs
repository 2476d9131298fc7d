//! What a block does before its requests: the migrations after an upgrade, and the timers that are due.

use quorate_app::modules::OWN_IDS;
use quorate_app::timers::{self, Timer};
use quorate_app::{SYSTEM, State};
use quorate_types::limits::{MAX_BLOCK_TIMERS, MAX_TIMER_FUEL, MAX_TIMER_WORK_BYTES};
use quorate_types::{Height, Versions, codec};

use super::access::table_key;
use super::operations::Caller;
use super::{BlockContext, Executor};

/// Within the system's keys.
const MIGRATED: u8 = 16;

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
        context.state.set(migrated_key(), Some(codec::encode(now)));
    }

    fn fire_timers(&self, context: &mut BlockContext<'_>) {
        // No key pays for a module's timers, so they have a small part. They wait, and others may pass them.
        let (mut work, mut fuel) = (0, 0);
        for timer in timers::due(&mut context.state, context.time, MAX_BLOCK_TIMERS) {
            let is_a_modules = OWN_IDS.contains(&timer.app);
            let has_room = work < MAX_TIMER_WORK_BYTES && (!is_a_modules || fuel < MAX_TIMER_FUEL);
            // An earlier one may have cancelled it.
            if has_room && timer.cancel(&mut context.state) {
                context.state.begin_operation();
                self.fire(context, timer);
                work += context.state.work();
                fuel += if is_a_modules { context.state.work() } else { 0 };
            }
        }
        timers::find_earliest(&mut context.state);
    }

    fn fire(&self, context: &mut BlockContext<'_>, timer: Timer) {
        if timer.app == SYSTEM {
            return context.forget_approval(&timer);
        }
        if OWN_IDS.contains(&timer.app) {
            return self.fire_in_module(context, timer);
        }
        let _ = self.invoke(context, &Caller::NOBODY, timer.app, |application, it| {
            application.on_timer(&timer.key, it).map(|()| Vec::new())
        });
    }
}
