//! The state machines that a cluster replicates.

pub mod kv;
pub mod ledger;
pub mod log;

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::crypto::PublicKey;
pub use crate::message::SYSTEM;
use crate::message::{AppId, Rejection};
use crate::types::limits::{MAX_KEY_BYTES, MAX_VALUE_BYTES};
use crate::types::{Height, Millis};

/// The ids below this are kept for built-in applications.
const FIRST_CUSTOM: AppId = 100;
pub const NAMES: [(AppId, &str); 3] = [(kv::ID, "kv"), (log::ID, "log"), (ledger::ID, "ledger")];

pub fn name(app: AppId) -> String {
    NAMES.iter().find(|(id, _)| *id == app).map_or_else(|| format!("application {app}"), |(_, name)| (*name).into())
}

/// A deterministic state machine.
///
/// Every replica must reach the same result and the same state. So `execute` may depend only on its
/// arguments: no clock, randomness, file, network or hash-map order. It must not panic on any input,
/// since every replica would stop at the same block.
pub trait Application: Send + Sync {
    /// Runs one operation, which is any bytes that a client signed. An error undoes its changes.
    fn execute(&self, operation: &[u8], context: &mut Context<'_>) -> Result<Vec<u8>, Rejection>;

    /// Whether a key that may only read may run this operation. If it then writes, it is refused.
    fn only_reads(&self, _operation: &[u8]) -> bool {
        false
    }
}

/// The applications of one cluster. Every replica must have the same ones.
#[derive(Clone)]
pub struct Applications(BTreeMap<AppId, Arc<dyn Application>>);

impl Applications {
    /// `kv`, `log` and `ledger`.
    pub fn built_in() -> Self {
        let (kv, log, ledger) = (Arc::new(kv::Kv), Arc::new(log::Log), Arc::new(ledger::Ledger));
        Self(BTreeMap::from([(kv::ID, kv as Arc<dyn Application>), (log::ID, log), (ledger::ID, ledger)]))
    }

    /// Adds one of your own.
    ///
    /// # Panics
    ///
    /// If the id is below 100, or is taken.
    #[must_use]
    pub fn with(mut self, id: AppId, application: impl Application + 'static) -> Self {
        assert!(id >= FIRST_CUSTOM, "application ids below {FIRST_CUSTOM} are reserved");
        assert!(self.0.insert(id, Arc::new(application)).is_none(), "application id {id} is given twice");
        self
    }

    #[cfg(feature = "internals")]
    #[doc(hidden)]
    pub fn replacing(mut self, id: AppId, application: impl Application + 'static) -> Self {
        self.0.insert(id, Arc::new(application));
        self
    }

    pub(crate) fn get(&self, id: AppId) -> Option<&dyn Application> {
        self.0.get(&id).map(AsRef::as_ref)
    }
}

/// Called with each entry in key order, until it returns false.
pub type Visitor<'a> = &'a mut dyn FnMut(&[u8], &[u8]) -> bool;

/// The state of all applications, with the changes of the current block.
pub trait State {
    fn get(&mut self, key: &[u8]) -> Option<Vec<u8>>;
    fn set(&mut self, key: Vec<u8>, value: Option<Vec<u8>>);
    fn scan(&mut self, from: &[u8], visit: Visitor<'_>);
}

/// What an operation may see: who sent it, its block, and its own application's keys.
pub struct Context<'a> {
    pub(crate) app: AppId,
    pub(crate) caller: &'a PublicKey,
    pub(crate) admin: bool,
    pub(crate) keeps_changes: bool,
    pub(crate) height: Height,
    pub(crate) time: Millis,
    pub(crate) state: &'a mut dyn State,
}

impl Context<'_> {
    /// The key that signed the request.
    pub fn caller(&self) -> &PublicKey {
        self.caller
    }

    /// Whether the operation has the admins' authority: the threshold of them approved it, or is 1 and the caller is one.
    ///
    /// After approvals, [`Self::caller`] is a key that nobody holds.
    pub fn caller_is_admin(&self) -> bool {
        self.admin
    }

    /// For a refusal that must be remembered.
    pub(crate) fn keep_despite_rejection(&mut self) {
        self.keeps_changes = true;
    }

    pub fn height(&self) -> Height {
        self.height
    }

    /// The block's time, in milliseconds since the Unix epoch. It never decreases.
    pub fn time(&self) -> Millis {
        self.time
    }

    pub fn get(&mut self, key: &[u8]) -> Option<Vec<u8>> {
        self.state.get(&state_key(self.app, key))
    }

    /// Fails if the key is over 4 KiB or the value over 1 MiB.
    pub fn put(&mut self, key: &[u8], value: Vec<u8>) -> Result<(), Rejection> {
        for (what, size, limit) in [("key", key.len(), MAX_KEY_BYTES), ("value", value.len(), MAX_VALUE_BYTES)] {
            if size > limit {
                return Err(Rejection::invalid(format_args!("a {what} of {size} bytes exceeds the limit of {limit}")));
            }
        }
        self.state.set(state_key(self.app, key), Some(value));
        Ok(())
    }

    pub fn delete(&mut self, key: &[u8]) {
        self.state.set(state_key(self.app, key), None);
    }

    /// Visits the entries from `from` on, in key order, until `visit` returns false.
    pub fn scan(&mut self, from: &[u8], mut visit: impl FnMut(&[u8], &[u8]) -> bool) {
        let prefix = self.app.to_be_bytes();
        let mut within_app = |key: &[u8], value: &[u8]| key.strip_prefix(&prefix).is_some_and(|key| visit(key, value));
        self.state.scan(&state_key(self.app, from), &mut within_app);
    }
}

pub fn state_key(app: AppId, key: &[u8]) -> Vec<u8> {
    [&app.to_be_bytes(), key].concat()
}
