//! Runs one application with no cluster, for its unit tests.

use std::collections::BTreeMap;
use std::time::Duration;

use quorate_types::crypto::PublicKey;
use quorate_types::message::{RawEvent, Rejection};
use quorate_types::testing::key;
use quorate_types::{Height, Timestamp, Version};

use crate::events::EventStream;
use crate::modules::Programs;
use crate::{Application, Context, FIRST_CUSTOM, Invocation, NOBODY, State, Visitor, state_key, timers};

/// Runs an application's operations on a state in memory, each in a block of its own. Set its fields between them.
///
/// As in a cluster, a refusal undoes the operation. Rights are not checked, and a panic fails the test.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Sandbox<A> {
    /// The key that sends the next operation.
    pub caller: PublicKey,
    /// Whether that has the admins' authority.
    pub caller_is_admin: bool,
    /// Whether that may see every party's data.
    pub caller_is_auditor: bool,
    /// The version that the cluster runs. It starts as the application's newest.
    pub version: Version,
    application: A,
    entries: Entries,
    height: Height,
    time: Timestamp,
}

#[derive(Clone, Debug, Default)]
struct Entries(BTreeMap<Vec<u8>, Vec<u8>>);

impl State for Entries {
    fn get(&mut self, key: &[u8]) -> Option<Vec<u8>> {
        self.0.get(key).cloned()
    }

    fn set(&mut self, key: &[u8], value: Option<Vec<u8>>) {
        match value {
            Some(value) => self.0.insert(key.into(), value),
            None => self.0.remove(key),
        };
    }

    fn scan(&mut self, from: &[u8], visit: Visitor<'_>) {
        self.0.range(from.to_vec()..).take_while(|(key, value)| visit(key, value)).for_each(drop);
    }

    fn report_damage(&mut self) {
        panic!("the application cannot read an entry that it wrote");
    }

    fn fail(&mut self, cause: String) {
        panic!("{cause}");
    }

    /// It has no blocks to fill, and runs no module.
    fn work(&self) -> usize {
        0
    }

    fn count_work(&mut self, _: usize) {}

    fn all_or_nothing(&mut self, step: &mut dyn FnMut(&mut dyn State) -> bool) {
        let before = self.clone();
        if !step(self) {
            *self = before;
        }
    }
}

impl<A: Application> Sandbox<A> {
    /// With an empty state, at time 0.
    pub fn new(application: A) -> Self {
        let (caller, version) = (key("client", 0).public(), application.version());
        Self {
            caller,
            caller_is_admin: false,
            caller_is_auditor: false,
            version,
            application,
            entries: Entries::default(),
            height: Height::ZERO,
            time: Timestamp::ZERO,
        }
    }

    /// Runs one operation.
    pub fn run(&mut self, operation: &[u8]) -> Result<Vec<u8>, Rejection> {
        self.height += 1;
        self.invoke(self.caller, |application, context| application.execute(operation, context))
    }

    fn invoke<T>(
        &mut self,
        caller: PublicKey,
        run: impl FnOnce(&A, &mut Context<'_>) -> Result<T, Rejection>,
    ) -> Result<T, Rejection> {
        let mut entries = self.entries.clone();
        let call = Invocation {
            app: FIRST_CUSTOM,
            version: self.version,
            caller,
            admin: self.caller_is_admin && caller != NOBODY,
            auditor: self.caller_is_auditor && caller != NOBODY,
            height: self.height,
            time: self.time,
            date: self.time,
            party_of: &|key| *key,
            programs: &Programs::new(),
            work_limit: 0,
        };
        let mut context = Context::new(call, &mut entries);
        let result = run(&self.application, &mut context);
        if result.is_ok() || context.keeps_changes() {
            self.entries = entries;
        }
        result
    }

    /// Moves the time on, and fires the timers that are then due, in a block of their own.
    pub fn wait(&mut self, duration: Duration) {
        self.time = self.time.saturating_add(duration.as_millis().try_into().unwrap_or(u64::MAX));
        let due = timers::Queue::SHARED.due(&mut self.entries, self.time, usize::MAX);
        self.height += u64::from(!due.is_empty());
        for timer in due {
            if timer.cancel(&mut self.entries) {
                let _ = self.invoke(NOBODY, |application, context| application.on_timer(&timer.key, context));
            }
        }
    }

    /// Raises [`Self::version`] to the application's newest, and runs its migration.
    pub fn upgrade(&mut self) -> Result<(), Rejection> {
        let from = std::mem::replace(&mut self.version, self.application.version());
        self.height += 1;
        self.invoke(NOBODY, |application, context| application.on_upgrade(from, context))
    }

    /// What the application has told this party, from this number on.
    pub fn events(&mut self, party: &PublicKey, from: u64) -> Vec<RawEvent> {
        EventStream::of(party, FIRST_CUSTOM).read(&mut self.entries, from, usize::MAX)
    }

    /// What the application has stored under this key.
    pub fn get(&self, key: &[u8]) -> Option<&[u8]> {
        self.entries.0.get(&state_key(FIRST_CUSTOM, key)).map(Vec::as_slice)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// It stores the time under the operation, and then refuses `no`.
    struct Clock;

    impl Application for Clock {
        fn execute(&self, operation: &[u8], context: &mut Context<'_>) -> Result<Vec<u8>, Rejection> {
            context.put(operation, context.time().to_string().into())?;
            if operation == b"no" { Err(Rejection::new("no", "")) } else { Ok(vec![context.height() as u8]) }
        }
    }

    #[test]
    fn time_and_height_move_on_and_a_refusal_is_undone() {
        let mut sandbox = Sandbox::new(Clock);
        sandbox.wait(Duration::from_secs(2));
        assert_eq!([b"no", b"ok"].map(|operation| sandbox.run(operation).ok()), [None, Some(vec![2])]);
        assert_eq!([b"no", b"ok"].map(|key| sandbox.get(key)), [None, Some(&b"2000"[..])]);
    }

    /// Each operation sets a timer for 10 ms later, or cancels one, and a timer tells its key to nobody.
    struct Reminders;

    impl Application for Reminders {
        fn execute(&self, operation: &[u8], context: &mut Context<'_>) -> Result<Vec<u8>, Rejection> {
            match operation.strip_prefix(b"-") {
                Some(key) => context.cancel_timer(10, key),
                None => context.set_timer(context.time() + 10, operation)?,
            }
            Ok(Vec::new())
        }

        fn on_timer(&self, key: &[u8], context: &mut Context<'_>) -> Result<(), Rejection> {
            context.emit(&NOBODY, key).map(drop)
        }
    }

    #[test]
    fn timers_fire_once_and_events_read_back_from_any_number() {
        let mut sandbox = Sandbox::new(Reminders);
        (0..40).for_each(|number| assert!(sandbox.run(&[100 + number]).is_ok()));
        assert!(sandbox.run(&[b'-', 139]).is_ok() && sandbox.run(&[0; 257]).is_err());
        for (pause, fired) in [(9, 0), (1, 39), (10, 39)] {
            sandbox.wait(Duration::from_millis(pause));
            assert_eq!(sandbox.events(&NOBODY, 0).len(), fired);
        }
        for from in 1..=40 {
            let events = sandbox.events(&NOBODY, from).into_iter().map(|event| (event.number, event.data));
            assert!(events.eq((from..40).map(|number| (number, vec![99 + number as u8]))), "from {from}");
        }
    }
}
