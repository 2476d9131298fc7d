//! An application's whole view of the world.

use quorate_types::crypto::PublicKey;
use quorate_types::limits::{MAX_KEY_BYTES, MAX_VALUE_BYTES};
use quorate_types::message::Rejection;
use quorate_types::{AppId, Height, Millis, Timestamp, Version};

/// Called with each entry in key order, until it returns false.
pub type Visitor<'a> = &'a mut dyn FnMut(&[u8], &[u8]) -> bool;

/// The state of all applications, with the changes of the current block.
pub trait State {
    fn get(&mut self, key: &[u8]) -> Option<Vec<u8>>;
    fn set(&mut self, key: Vec<u8>, value: Option<Vec<u8>>);
    fn scan(&mut self, from: &[u8], visit: Visitor<'_>);
    /// An entry cannot be what was written. Nothing that this block has computed is then used.
    fn report_damage(&mut self);
}

/// What an operation may see: who sent it, its block, and its own application's keys.
pub struct Context<'a> {
    #[doc(hidden)]
    pub app: AppId,
    #[doc(hidden)]
    pub version: Version,
    #[doc(hidden)]
    pub caller: &'a PublicKey,
    #[doc(hidden)]
    pub admin: bool,
    /// Whether the caller may see every account of the ledger.
    #[doc(hidden)]
    pub audits: bool,
    #[doc(hidden)]
    pub keeps_changes: bool,
    #[doc(hidden)]
    pub height: Height,
    #[doc(hidden)]
    pub time: Timestamp,
    #[doc(hidden)]
    pub date: Timestamp,
    #[doc(hidden)]
    pub state: &'a mut dyn State,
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
    #[doc(hidden)]
    pub fn keep_despite_rejection(&mut self) {
        self.keeps_changes = true;
    }

    /// The version of this application that the cluster runs in this block. It never decreases.
    pub fn version(&self) -> Version {
        self.version
    }

    /// The block's place in the chain. The first is 1.
    pub fn height(&self) -> u64 {
        self.height.0
    }

    /// The cluster time, in milliseconds. It never decreases, so use it for whatever expires.
    ///
    /// It equals [`Self::date`] unless the replicas' clocks have leapt.
    pub fn time(&self) -> Millis {
        self.time.0
    }

    /// The block's date, in milliseconds since the Unix epoch. It goes back when wrong clocks are put right.
    pub fn date(&self) -> Millis {
        self.date.0
    }

    /// Reads a key, as earlier operations and this one have left it.
    pub fn get(&mut self, key: &[u8]) -> Option<Vec<u8>> {
        self.state.get(&state_key(self.app, key))
    }

    /// Sets a key. It fails if the key is over 4 KiB or the value over 1 MiB.
    pub fn put(&mut self, key: &[u8], value: Vec<u8>) -> Result<(), Rejection> {
        for (what, size, limit) in [("key", key.len(), MAX_KEY_BYTES), ("value", value.len(), MAX_VALUE_BYTES)] {
            if size > limit {
                return Err(Rejection::invalid(format_args!("a {what} of {size} bytes exceeds the limit of {limit}")));
            }
        }
        self.state.set(state_key(self.app, key), Some(value));
        Ok(())
    }

    /// Removes a key, if it is there.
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
