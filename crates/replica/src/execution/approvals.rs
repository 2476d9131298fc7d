//! A party with a threshold writes only once that many of its keys have sent the same operation.
//!
//! Each sending is run on trial. One that writes nothing, such as a read or a repeat, is answered at once. Any other is
//! undone and kept as that key's approval, until the threshold is met.

use std::collections::BTreeMap;

use borsh::{BorshDeserialize, BorshSerialize};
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

/// What is kept for one key and one operation.
#[derive(Clone, Copy, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
enum Mark {
    Approved,
    /// So that its approval, if that is only late, does not count towards a second run.
    RanWithout,
}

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
        let mut said = BTreeMap::new();
        for key in &party.keys {
            let entry = self.state.load::<(Timestamp, Mark)>(&table_key(TABLE, &[key.0, digest.0].concat()));
            said.extend(entry.filter(|&(expiry, _)| expiry > self.time).map(|(_, mark)| (key, mark)));
        }
        let earlier = said.insert(sender, Mark::Approved);
        if earlier == Some(Mark::RanWithout) {
            self.state.undo_operation();
            self.mark(sender, digest, None);
            let why = "the party's other keys have already run the same; send it again only to approve another run";
            return Err(Rejection::new("already_approved", why));
        }
        let count = said.values().filter(|&&mark| mark == Mark::Approved).count();
        if count >= party.threshold.into() {
            for key in &party.keys {
                self.mark(key, digest, (said.get(key) != Some(&Mark::Approved)).then_some(Mark::RanWithout));
            }
            return trial;
        }
        self.state.undo_operation();
        if earlier.is_none() {
            self.mark(sender, digest, Some(Mark::Approved));
        }
        Err(Rejection::awaiting_approval(count, party.threshold))
    }

    /// Each has a timer, which forgets it.
    fn mark(&mut self, key: &PublicKey, operation: Digest, mark: Option<Mark>) {
        let (key, expiry) = ([key.0, operation.0].concat(), self.time.saturating_add(APPROVAL_LIFETIME));
        if let Some((at, _)) = self.state.load::<(Timestamp, Mark)>(&table_key(TABLE, &key)) {
            Timer { at, app: SYSTEM, key: key.clone() }.cancel(&mut self.state);
        }
        self.state.set(&table_key(TABLE, &key), mark.map(|mark| codec::encode(&(expiry, mark))));
        if mark.is_some() {
            Timer { at: expiry, app: SYSTEM, key }.set(&mut self.state);
        }
    }

    pub(super) fn forget_approval(&mut self, timer: &Timer) {
        self.state.set(&table_key(TABLE, &timer.key), None);
    }
}
