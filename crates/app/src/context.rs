//! An application's whole view of the world.

use quorate_types::crypto::PublicKey;
use quorate_types::limits::{MAX_EVENT_BYTES, MAX_KEY_BYTES, MAX_PAGE_EVENTS, MAX_TIMER_KEY_BYTES, MAX_VALUE_BYTES};
use quorate_types::message::{RawEvent, Rejection};
use quorate_types::{AppId, Height, Millis, Timestamp, Version};
use smallvec::SmallVec;

use crate::events::EventStream;
use crate::modules::Programs;
use crate::timers::Timer;

/// Called with each entry in key order, until it returns false.
pub type Visitor<'a> = &'a mut dyn FnMut(&[u8], &[u8]) -> bool;

/// The state of all applications, with the changes of the current block.
pub trait State {
    fn get(&mut self, key: &[u8]) -> Option<Vec<u8>>;
    /// Counts as `get` does, and copies nothing.
    fn with_value(&mut self, key: &[u8], read: &mut dyn FnMut(Option<&[u8]>)) {
        read(self.get(key).as_deref());
    }
    fn set(&mut self, key: &[u8], value: Option<Vec<u8>>);
    fn scan(&mut self, from: &[u8], visit: Visitor<'_>);
    /// Only the keys with this prefix. Its work counts nothing beyond them, and counts the block's deletions that it passes.
    fn scan_within(&mut self, prefix: &[u8], from: &[u8], visit: Visitor<'_>) {
        self.scan(from, &mut |key, value| key.starts_with(prefix) && visit(key, value));
    }
    /// An entry cannot be what was written. Nothing that this block has computed is then used.
    fn report_damage(&mut self);
    /// This replica cannot go on, and must stop without using anything that this block has computed.
    fn fail(&mut self, cause: String);
    /// What the operation has read, written and run, in bytes. Caching makes no difference, so replicas agree on it.
    fn work(&self) -> usize;
    /// For work that reads and writes nothing.
    fn count_work(&mut self, bytes: usize);
    /// Undoes what `step` has written, unless it returns true.
    fn all_or_nothing(&mut self, step: &mut dyn FnMut(&mut dyn State) -> bool);
}

/// The caller of whatever no key sends. It is a point of small order, so no signature by it verifies.
pub const NOBODY: PublicKey = PublicKey([0; 32]);

/// Who runs an application, and when.
#[derive(Clone, Copy)]
pub struct Invocation<'a> {
    pub app: AppId,
    pub version: Version,
    pub caller: PublicKey,
    pub admin: bool,
    pub auditor: bool,
    pub height: Height,
    pub time: Timestamp,
    pub date: Timestamp,
    pub party_of: &'a dyn Fn(&PublicKey) -> PublicKey,
    pub programs: &'a Programs,
    /// Modules are out of fuel once the operation's work has passed this.
    pub work_limit: usize,
}

/// What an operation may see: who sent it, its block, and its own application's keys, events and timers.
pub struct Context<'a> {
    call: Invocation<'a>,
    keeps_changes: bool,
    state: &'a mut dyn State,
}

pub fn check_size(what: &str, size: usize, limit: usize) -> Result<(), Rejection> {
    let too_large = || Rejection::invalid(format_args!("{what} of {size} bytes exceeds the limit of {limit}"));
    (size <= limit).then_some(()).ok_or_else(too_large)
}

impl<'a> Context<'a> {
    #[doc(hidden)]
    pub fn new(call: Invocation<'a>, state: &'a mut dyn State) -> Self {
        Self { call, keeps_changes: false, state }
    }

    #[doc(hidden)]
    pub fn keeps_changes(&self) -> bool {
        self.keeps_changes
    }

    /// The party that sent the request. That is the key which signed it, or the party's first key if it has had others.
    pub fn caller(&self) -> &PublicKey {
        &self.call.caller
    }

    /// What [`Self::caller`] gives for this key. Store that, whenever an operation names an owner.
    pub fn party_of(&self, key: &PublicKey) -> PublicKey {
        (self.call.party_of)(key)
    }

    /// Whether the operation has the admins' authority: the threshold of them approved it, or is 1 and the caller is one.
    ///
    /// After approvals, [`Self::caller`] is a key that nobody holds.
    pub fn caller_is_admin(&self) -> bool {
        self.call.admin
    }

    /// Whether the caller may see every party's data: it may read blocks, or in the ledger has been granted reading.
    pub fn caller_is_auditor(&self) -> bool {
        self.call.auditor
    }

    /// Keeps what the operation has written even if it returns a refusal, so that the refusal can be remembered.
    pub fn keep_despite_rejection(&mut self) {
        self.keeps_changes = true;
    }

    /// Says that a stored value cannot be what the application wrote. This replica then drops the block's results, and
    /// repairs its state from its peers. Never call it for anything that a client can cause.
    pub fn report_damage(&mut self) {
        self.state.report_damage();
    }

    /// The version of this application that the cluster runs in this block. It never decreases.
    pub fn version(&self) -> Version {
        self.call.version
    }

    /// The block's place in the chain. The first is 1.
    pub fn height(&self) -> u64 {
        self.call.height.0
    }

    /// The cluster time, in milliseconds. It never decreases, so use it for whatever expires.
    ///
    /// It equals [`Self::date`] unless the replicas' clocks have leapt.
    pub fn time(&self) -> Millis {
        self.call.time.0
    }

    /// The block's date, in milliseconds since the Unix epoch. It goes back when wrong clocks are put right.
    pub fn date(&self) -> Millis {
        self.call.date.0
    }

    /// Reads a key, as earlier operations and this one have left it.
    pub fn get(&mut self, key: &[u8]) -> Option<Vec<u8>> {
        self.state.get(&short_key(self.call.app, &[key]))
    }

    /// For a key that is given in parts.
    pub(crate) fn read<T>(&mut self, key: &[&[u8]], decode: impl Fn(&[u8]) -> T) -> Option<T> {
        let mut decoded = None;
        self.state.with_value(&short_key(self.call.app, key), &mut |value| decoded = value.map(&decode));
        decoded
    }

    /// Sets a key. It fails if the key is over 4 KiB or the value over 1 MiB.
    pub fn put(&mut self, key: &[u8], value: Vec<u8>) -> Result<(), Rejection> {
        check_size("a key", key.len(), MAX_KEY_BYTES)?;
        check_size("a value", value.len(), MAX_VALUE_BYTES)?;
        self.state.set(&short_key(self.call.app, &[key]), Some(value));
        Ok(())
    }

    /// Removes a key, if it is there.
    pub fn delete(&mut self, key: &[u8]) {
        self.state.set(&short_key(self.call.app, &[key]), None);
    }

    /// Visits the entries from `from` on, in key order, until `visit` returns false.
    pub fn scan(&mut self, from: &[u8], mut visit: impl FnMut(&[u8], &[u8]) -> bool) {
        let prefix = self.call.app.to_be_bytes();
        let mut within_app = |key: &[u8], value: &[u8]| key.strip_prefix(&prefix).is_some_and(|key| visit(key, value));
        self.state.scan(&short_key(self.call.app, &[from]), &mut within_app);
    }

    /// Tells a party something, in up to 4 KiB that are kept for good, and returns the event's number.
    pub fn emit(&mut self, party: &PublicKey, data: &[u8]) -> Result<u64, Rejection> {
        check_size("an event", data.len(), MAX_EVENT_BYTES)?;
        Ok(EventStream::of(party, self.call.app).append(self.state, self.call.height, self.call.date, data))
    }

    /// A party's events from this number on: at most `limit`, and at most 1,000. There are more until it gives none.
    pub fn events(&mut self, party: &PublicKey, from: u64, limit: u32) -> Vec<RawEvent> {
        EventStream::of(party, self.call.app).read(self.state, from, limit.min(MAX_PAGE_EVENTS) as usize)
    }

    /// Has [`Application::on_timer`](crate::Application::on_timer) called once with this key, of up to 256 bytes, in a
    /// later block whose [time](Self::time) has reached `at`. An idle cluster makes a block for it.
    pub fn set_timer(&mut self, at: Millis, key: &[u8]) -> Result<(), Rejection> {
        check_size("a timer's key", key.len(), MAX_TIMER_KEY_BYTES)?;
        Timer { at: Timestamp(at), app: self.call.app, key: key.into() }.set(self.state);
        Ok(())
    }

    /// Removes the timer with this time and key, if it is set.
    pub fn cancel_timer(&mut self, at: Millis, key: &[u8]) {
        Timer { at: Timestamp(at), app: self.call.app, key: key.into() }.cancel(self.state);
    }
}

/// For running modules.
#[doc(hidden)]
impl<'a> Context<'a> {
    pub(crate) fn state(&mut self) -> &mut dyn State {
        self.state
    }

    pub(crate) fn programs(&self) -> &'a Programs {
        self.call.programs
    }

    /// Runs a step as part of this operation, in any application, for a caller with no special power. A refusal undoes it.
    pub(crate) fn nested<T>(
        &mut self,
        app: AppId,
        caller: PublicKey,
        step: impl FnOnce(&mut Context<'_>) -> Result<T, Rejection>,
    ) -> Result<T, Rejection> {
        let call = Invocation { app, caller, admin: false, auditor: false, ..self.call };
        let (mut step, mut result) = (Some(step), None);
        self.state.all_or_nothing(&mut |state| {
            result.insert(step.take().expect("it runs once")(&mut Context::new(call, state))).is_ok()
        });
        result.expect("it has run")
    }

    /// The first that is not before `from`.
    pub fn next_key(&mut self, from: &[u8]) -> Option<Vec<u8>> {
        let (prefix, mut first) = (self.call.app.to_be_bytes(), None);
        self.state.scan_within(&prefix, &short_key(self.call.app, &[from]), &mut |key, _| {
            first = Some(key[prefix.len()..].to_vec());
            false
        });
        first
    }

    /// `None` once more than all of it is spent.
    pub fn fuel_left(&self) -> Option<usize> {
        self.call.work_limit.checked_sub(self.state.work())
    }

    pub fn spend_fuel(&mut self, fuel: usize) {
        self.state.count_work(fuel);
    }

    /// Stops this replica, so no client sees the refusal.
    pub fn fail(&mut self, cause: &str) -> Rejection {
        self.state.fail(cause.into());
        Rejection::new("failed", cause)
    }
}

/// Most keys take no allocation.
pub(crate) fn short_key(app: AppId, parts: &[&[u8]]) -> SmallVec<[u8; 64]> {
    let mut key = SmallVec::from_slice(&app.to_be_bytes());
    parts.iter().for_each(|part| key.extend_from_slice(part));
    key
}

pub fn state_key(app: AppId, key: &[u8]) -> Vec<u8> {
    short_key(app, &[key]).into_vec()
}
