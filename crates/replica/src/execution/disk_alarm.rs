//! Stops the cluster from storing new data while more voters than may fail say that their disks are nearly full.
//!
//! Execution never looks at a disk. It goes by the voters' ordered reports alone.

use std::collections::BTreeSet;

use quorate_app::State;
use quorate_types::crypto::PublicKey;
use quorate_types::limits::MAX_ALARM_DATA_BYTES;
use quorate_types::message::{Rejection, Request};
use quorate_types::{ReplicaId, codec};

use super::access::table_key;
use super::{BlockContext, Executor};

/// Within the system's keys.
const LOW_DISKS: u8 = 8;

pub(super) fn state_key() -> Vec<u8> {
    table_key(LOW_DISKS, &[])
}

/// Whether it is not even worth ordering under an alarm, as far as can be told without running it.
pub(super) fn bars(request: &Request) -> bool {
    let (mut only_adds, mut data) = (true, 0);
    for (app, operation) in request.operations().iter() {
        let adds = quorate_app::adds_data(app, operation);
        only_adds &= adds == Some(true);
        data += if adds == Some(false) { 0 } else { operation.len() };
    }
    only_adds || data > MAX_ALARM_DATA_BYTES
}

impl Executor {
    pub(super) fn report_disk(
        &self,
        context: &mut BlockContext<'_>,
        caller: &PublicKey,
        low: bool,
    ) -> Result<(), Rejection> {
        let members = self.members();
        let voter = members.id_of(caller).filter(|&id| members.is_voter(id));
        let voter = voter.ok_or_else(|| Rejection::denied("only a voter can report its disk"))?;
        let mut disks: BTreeSet<ReplicaId> = context.state.load(&state_key()).unwrap_or_default();
        disks.retain(|&id| id != voter && members.is_voter(id));
        disks.extend(low.then_some(voter));
        context.state.set(&state_key(), Some(codec::encode(&disks)));
        Ok(())
    }
}
