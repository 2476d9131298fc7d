//! Keeps the cluster time apart from the date.
//!
//! Requests and holds expire by the cluster time, which never decreases. A header's date is that time less an offset,
//! which is 0 until the clocks leap. A quorum of voters can move the offset, and so put the dates right.

use std::collections::BTreeMap;

use borsh::{BorshDeserialize, BorshSerialize};
use quorate_app::{SYSTEM, State};
use quorate_types::crypto::{Digest, PublicKey};
use quorate_types::message::{Fate, Rejection, RequestId};
use quorate_types::{ReplicaId, Timestamp, codec};

use super::{BlockContext, Executor};

/// Within the system's keys.
const OFFSET: u8 = 4;
const FOUNDING: u8 = 5;

#[derive(Default, BorshSerialize, BorshDeserialize)]
pub(super) struct ClockOffset {
    pub offset: i64,
    /// Each voter's request for another offset, and the cluster time at which that lapses.
    reports: BTreeMap<ReplicaId, (i64, Timestamp)>,
}

pub(super) fn state_key() -> Vec<u8> {
    quorate_app::state_key(SYSTEM, &[OFFSET])
}

impl Executor {
    pub(super) fn report_clock(
        &self,
        context: &mut BlockContext<'_>,
        caller: &PublicKey,
        wanted: i64,
    ) -> Result<(), Rejection> {
        let members = self.members();
        let voter = members.id_of(caller).filter(|&id| members.is_voter(id));
        let voter = voter.ok_or_else(|| Rejection::denied("only a voter can report its clock"))?;
        context.time.0.checked_sub_signed(wanted).ok_or_else(|| Rejection::invalid("that offset gives no date"))?;
        let mut clock: ClockOffset = context.state.load(&state_key()).unwrap_or_default();
        clock.reports.insert(voter, (wanted, context.time.saturating_add(members.rules().usual_lifetime())));
        let (bound, upward) = (members.rules().clock_bound, wanted > clock.offset);
        let beyond = |offset: i64, report: i64| (report > offset) == upward && report.abs_diff(offset) > bound;
        clock.reports.retain(|&id, (_, lapses)| members.is_voter(id) && *lapses >= context.time);

        // The nearest of a quorum goes no further than an honest voter has asked.
        let mut agreeing = Vec::from_iter(clock.reports.values().map(|it| it.0).filter(|&it| beyond(clock.offset, it)));
        agreeing.sort_unstable_by_key(|report| report.abs_diff(clock.offset));
        if let Some(offset) = agreeing.into_iter().nth_back(members.faults().quorum() - 1) {
            clock.offset = offset;
            clock.reports.retain(|_, (report, _)| beyond(offset, *report));
        }
        context.state.set(&state_key(), Some(codec::encode(&clock)));
        Ok(())
    }

    pub(super) fn tracks_founding(&self) -> bool {
        self.members().genesis().origin.is_some() && self.members().version() >= 2
    }

    /// In a recovered cluster, notes the time of its first block under version 2, and returns that.
    pub(super) fn founding_time(&self, context: &mut BlockContext<'_>) -> Option<Timestamp> {
        let (members, key) = (self.members(), quorate_app::state_key(SYSTEM, &[FOUNDING]));
        if !self.tracks_founding() {
            return None;
        }
        let stored =
            context.state.load::<(Digest, Timestamp)>(&key).filter(|(cluster, _)| *cluster == members.cluster());
        if stored.is_none() {
            context.state.set(&key, Some(codec::encode(&(members.cluster(), context.time))));
        }
        Some(stored.map_or(context.time, |(_, time)| time))
    }

    /// An id does not say which cluster it was for, but its expiry shows whether it can be older than this one.
    pub(super) fn fate_across_recovery(&self, context: &mut BlockContext<'_>, id: RequestId) -> Fate {
        let lifetime = self.members().rules().max_lifetime;
        let may_be_older = context.founded.is_some_and(|founded| id.expiry <= founded.saturating_add(lifetime));
        match self.requests.fate(&mut context.state, id, context.time) {
            Fate::NeverRuns if may_be_older => Fate::Unknown { expired: true },
            Fate::MayStillRun if may_be_older => Fate::Unknown { expired: false },
            fate => fate,
        }
    }
}
