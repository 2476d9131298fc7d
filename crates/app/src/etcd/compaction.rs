//! Forgets old revisions at once, and frees their space a step at a time.

use borsh::BorshDeserialize;
use quorate_types::limits::MIB;

use super::store::{LOG, Logged, compacted, latest_key, position_key};
use super::*;

pub const TIMER: &[u8] = b"compact";
const STEP_CHANGES: usize = 2000;
const STEP_BYTES: usize = 4 * MIB;

impl Store<'_, '_> {
    pub fn compact(&mut self, revision: i64) -> Result<i64, Rejection> {
        if revision <= self.meta.compacted {
            return Err(compacted());
        }
        self.require_revision(revision)?;
        let is_sweeping = self.meta.swept.revision < self.meta.compacted;
        self.meta.compacted = revision;
        if !is_sweeping {
            self.context.set_timer(self.context.time(), TIMER)?;
        }
        Ok(self.revision())
    }

    /// The changes of the oldest revision stay whole, with what they replaced, since a watch may start there.
    pub fn sweep(&mut self) -> Result<(), Rejection> {
        let (end, mut passed, mut bytes) =
            (Position::start_of(self.meta.compacted).max(self.meta.swept), Vec::new(), 0);
        self.scan(LOG, &position_key(&[], self.meta.swept), |_, mut entry| {
            bytes += entry.len();
            let logged = Logged::deserialize(&mut entry).ok();
            let goes_on = logged.as_ref().is_some_and(|it| it.version.at < end);
            passed.push(logged);
            goes_on && passed.len() < STEP_CHANGES && bytes < STEP_BYTES
        });
        let is_cut_short = passed.len() >= STEP_CHANGES || bytes >= STEP_BYTES;
        for logged in passed {
            let Logged { key, version, previous } = logged.ok_or_else(|| self.damaged())?;
            if version.at >= end {
                self.meta.swept = end;
                return Ok(());
            }
            previous.iter().for_each(|previous| self.free(&key, previous));
            if !version.is_live() {
                self.free(&key, &version);
                if self.load(&latest_key(&key))? == Some(version) {
                    self.context.delete(&latest_key(&key));
                }
            }
            self.meta.swept = Position { change: version.at.change + 1, ..version.at };
        }
        if is_cut_short {
            return self.context.set_timer(self.context.time(), TIMER);
        }
        self.meta.swept = end;
        Ok(())
    }
}
