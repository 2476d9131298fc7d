//! The state machines that a cluster replicates.

mod context;
pub mod etcd;
pub mod events;
pub mod kv;
pub mod ledger;
pub mod log;
pub mod modules;
mod sandbox;
pub mod timers;

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

pub use context::{Context, Invocation, NOBODY, State, Visitor, check_size, state_key};
use quorate_types::limits::MAX_APPLICATIONS;
pub use quorate_types::message::SYSTEM;
use quorate_types::message::{AppId, Rejection};
use quorate_types::{Version, Versions};
pub use sandbox::Sandbox;

/// The ids below this are kept for built-in applications.
pub const FIRST_CUSTOM: AppId = 100;
pub const NAMES: [(AppId, &str); 4] = [(kv::ID, "kv"), (log::ID, "log"), (ledger::ID, "ledger"), (etcd::ID, "etcd")];

pub fn name(app: AppId) -> String {
    NAMES.iter().find(|(id, _)| *id == app).map_or_else(|| format!("application {app}"), |(_, name)| (*name).into())
}

/// Whether an operation of a built-in application is one that stores new data. `None` for any other application.
pub fn adds_data(app: AppId, operation: &[u8]) -> Option<bool> {
    Some(match app {
        SYSTEM => false,
        kv::ID => kv::Op::adds_data(operation),
        log::ID => true,
        ledger::ID => ledger::Op::adds_data(operation),
        etcd::ID => etcd::Op::adds_data(operation),
        _ => return None,
    })
}

/// Whether the application that this key of the state belongs to may overwrite an entry that it has not just read.
pub fn may_overwrite_unread(key: &[u8]) -> bool {
    ![SYSTEM, ledger::ID, etcd::ID].iter().any(|app| key.starts_with(&app.to_be_bytes()))
}

/// A deterministic state machine.
///
/// Every replica must reach the same result and the same state. So `execute` may depend only on its
/// arguments: no clock, randomness, file, network or hash-map order. If it panics, the operation is
/// undone, and refused with the code `application_failed`.
pub trait Application: Send + Sync {
    /// Runs one operation, which is any bytes that a client signed. An error undoes its changes.
    fn execute(&self, operation: &[u8], context: &mut Context<'_>) -> Result<Vec<u8>, Rejection>;

    /// Whether a key that may only read may run this operation. If it then writes, it is refused.
    ///
    /// The answer decides a result, so a change to it needs a new [version](Self::version) too.
    fn only_reads(&self, _operation: &[u8], _context: &Context<'_>) -> bool {
        false
    }

    /// Runs when a [timer](Context::set_timer) is due, before the block's requests. The caller is a key that nobody holds.
    ///
    /// A block fires a bounded number, so a timer may be late. An error undoes its changes, and it does not fire again.
    fn on_timer(&self, _key: &[u8], _context: &mut Context<'_>) -> Result<(), Rejection> {
        Ok(())
    }

    /// Runs once, before anything else, in the first block under a higher [version](Self::version) than `from`.
    ///
    /// It may migrate the state. If that is large, do a part, and set a timer for the next. `from` is 0 if the cluster
    /// has no record of it: the application is new there, or the cluster ran version 1 of Quorate's rules.
    fn on_upgrade(&self, _from: Version, _context: &mut Context<'_>) -> Result<(), Rejection> {
        Ok(())
    }

    /// The newest version of its rules, from 1 up.
    ///
    /// To change any result, stored byte or refusal, raise this, and apply the change only where
    /// [`Context::version`] has reached it. Old and new programs then agree until the admins run
    /// `admin upgrade`, and the old blocks still replay.
    fn version(&self) -> Version {
        1
    }

    /// An operation for simulated clients to send, made from nothing but `random`.
    ///
    /// With none, the simulator leaves this application alone.
    fn sample_operation(&self, _random: u64) -> Option<Vec<u8>> {
        None
    }
}

/// The applications of one program. A replica must have each one that its cluster runs.
#[derive(Clone)]
pub struct Applications {
    by_id: BTreeMap<AppId, Arc<dyn Application>>,
    /// Without one, a replica stops at the first module.
    #[doc(hidden)]
    pub engine: Option<Arc<dyn modules::Engine>>,
    /// False in a simulation, which is there to find panics.
    #[doc(hidden)]
    pub refuses_panics: bool,
}

impl Applications {
    /// `kv`, `log`, `ledger` and `etcd`.
    pub fn built_in() -> Self {
        let (kv, log, ledger, etcd) =
            (Arc::new(kv::Kv), Arc::new(log::Log), Arc::new(ledger::Ledger), Arc::new(etcd::Etcd));
        let by_id = BTreeMap::from([
            (kv::ID, kv as Arc<dyn Application>),
            (log::ID, log),
            (ledger::ID, ledger),
            (etcd::ID, etcd),
        ]);
        Self { by_id, engine: None, refuses_panics: true }
    }

    /// Adds one of your own. A cluster runs it if this program made its genesis, or after `admin upgrade`.
    ///
    /// # Panics
    ///
    /// If the id is below 100 or is taken, if its version is 0, or if there are 64 of your own already.
    #[must_use]
    pub fn with(mut self, id: AppId, application: impl Application + 'static) -> Self {
        assert!(id >= FIRST_CUSTOM, "application ids below {FIRST_CUSTOM} are reserved");
        assert!(application.version() > 0, "application {id} gives version 0, and the first is 1");
        assert!(self.own().count() < MAX_APPLICATIONS, "a program has at most {MAX_APPLICATIONS} applications");
        assert!(self.by_id.insert(id, Arc::new(application)).is_none(), "application id {id} is given twice");
        self
    }

    #[doc(hidden)]
    pub fn with_engine(self, engine: impl modules::Engine + 'static) -> Self {
        Self { engine: Some(Arc::new(engine)), ..self }
    }

    #[doc(hidden)]
    pub fn replacing(mut self, id: AppId, application: impl Application + 'static) -> Self {
        self.by_id.insert(id, Arc::new(application));
        self
    }

    /// Those that are not built in.
    #[doc(hidden)]
    pub fn own(&self) -> impl Iterator<Item = (AppId, &dyn Application)> {
        self.by_id.range(FIRST_CUSTOM..).map(|(&id, application)| (id, &**application))
    }

    /// The newest that they know.
    #[doc(hidden)]
    pub fn versions(&self) -> Versions {
        let mut versions = Versions::built_in();
        versions.0.extend(self.own().map(|(id, application)| (id, application.version())));
        versions
    }

    #[doc(hidden)]
    pub fn ids(&self) -> impl Iterator<Item = AppId> {
        self.by_id.keys().copied()
    }

    /// With the version that it is to run at, if the cluster runs it at all.
    #[doc(hidden)]
    pub fn get(&self, id: AppId, running: &Versions) -> Option<(&dyn Application, Version)> {
        let application = &**self.by_id.get(&id)?;
        let version = match id {
            etcd::ID if running.own() < 2 => return None,
            ..FIRST_CUSTOM => running.own(),
            // A read may meet the first state of an epoch that its replica is about to stop at.
            _ => application.version().min(*running.0.get(&id)?),
        };
        Some((application, version))
    }
}

impl Default for Applications {
    fn default() -> Self {
        Self::built_in()
    }
}

impl fmt::Debug for Applications {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Applications").field(&self.by_id.keys()).finish()
    }
}
