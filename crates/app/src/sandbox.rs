//! Runs one application with no cluster, for its unit tests.

use std::collections::BTreeMap;
use std::time::Duration;

use quorate_types::crypto::PublicKey;
use quorate_types::message::Rejection;
use quorate_types::testing::key;
use quorate_types::{Height, Timestamp, Version};

use crate::{Application, Context, FIRST_CUSTOM, State, Visitor, state_key};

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

    fn set(&mut self, key: Vec<u8>, value: Option<Vec<u8>>) {
        match value {
            Some(value) => self.0.insert(key, value),
            None => self.0.remove(&key),
        };
    }

    fn scan(&mut self, from: &[u8], visit: Visitor<'_>) {
        self.0.range(from.to_vec()..).take_while(|(key, value)| visit(key, value)).for_each(drop);
    }

    fn report_damage(&mut self) {
        panic!("the application cannot read an entry that it wrote");
    }
}

impl<A: Application> Sandbox<A> {
    /// With an empty state, at time 0.
    pub fn new(application: A) -> Self {
        let (caller, version) = (key("client", 0).public(), application.version());
        Self {
            caller,
            caller_is_admin: false,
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
        let mut entries = self.entries.clone();
        let mut context = Context {
            app: FIRST_CUSTOM,
            version: self.version,
            caller: &self.caller,
            admin: self.caller_is_admin,
            audits: false,
            keeps_changes: false,
            height: self.height,
            time: self.time,
            date: self.time,
            state: &mut entries,
        };
        let result = self.application.execute(operation, &mut context);
        if result.is_ok() || context.keeps_changes {
            self.entries = entries;
        }
        result
    }

    /// Moves the time of the next blocks on.
    pub fn wait(&mut self, duration: Duration) {
        self.time = self.time.saturating_add(duration.as_millis().try_into().unwrap_or(u64::MAX));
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
}
