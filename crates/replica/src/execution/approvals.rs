//! A party with a threshold writes only once that many of its keys have sent the same operation.
//!
//! Each sending is run on trial. One that writes nothing, such as a read or a repeat, is answered at once. Any other is
//! undone and kept as that key's approval, until the threshold is met.

use quorate_app::timers::Timer;
use quorate_app::{SYSTEM, State, log};
use quorate_types::crypto::{Digest, Domain, PublicKey};
use quorate_types::limits::APPROVAL_LIFETIME;
use quorate_types::message::{AppId, Party, Rejection};
use quorate_types::{Timestamp, codec};

use super::BlockContext;
use super::access::table_key;

/// Within the system's keys.
const TABLE: u8 = 15;

impl BlockContext<'_> {
    /// `trial` is what the operation has just given.
    pub(super) fn require_approvals(
        &mut self,
        (party, sender): (&Party, &PublicKey),
        (app, operation): (AppId, &[u8]),
        trial: Result<Vec<u8>, Rejection>,
    ) -> Result<Vec<u8>, Rejection> {
        // A record of the log counts by being in a block.
        let writes = self.state.operation_wrote() || (app == log::ID && trial.is_ok());
        if !writes {
            return trial;
        }
        let digest = Digest::of(Domain::Approval, &(app, operation));
        let timer = |key: &PublicKey, at| Timer { at, app: SYSTEM, key: [key.0, digest.0].concat() };
        let mut approvals = Vec::new();
        for key in &party.keys {
            let expiry = self.state.load::<Timestamp>(&table_key(TABLE, &timer(key, self.time).key));
            approvals.extend(expiry.filter(|&expiry| expiry > self.time).map(|expiry| (key, timer(key, expiry))));
        }
        let is_new = approvals.iter().all(|(key, _)| *key != sender);
        let count = approvals.len() + usize::from(is_new);
        if count >= party.threshold.into() {
            for (_, timer) in approvals {
                timer.cancel(&mut self.state);
                self.state.set(table_key(TABLE, &timer.key), None);
            }
            return trial;
        }
        self.state.undo_operation();
        if is_new {
            let timer = timer(sender, self.time.saturating_add(APPROVAL_LIFETIME));
            self.state.set(table_key(TABLE, &timer.key), Some(codec::encode(&timer.at)));
            timer.set(&mut self.state);
        }
        let why = format_args!(
            "it has not run yet: {count} of the party's keys have sent it, and it runs if {} send the same within a day",
            party.threshold
        );
        Err(Rejection::new("awaiting_approval", why))
    }

    /// The key may have approved again since, if the timer is late.
    pub(super) fn forget_approval(&mut self, timer: &Timer) {
        let key = table_key(TABLE, &timer.key);
        if self.state.load(&key) == Some(timer.at) {
            self.state.set(key, None);
        }
    }
}
