//! Decides which old blocks and snapshots the worker may free.

use quorate_types::Height;

use crate::Job;
use crate::context::ReplicaContext;
use crate::sync::StateSync;

#[derive(Default)]
pub struct Retention {
    running: bool,
    /// The blocks below this were past their retention at the last pruning.
    overdue: Height,
}

impl Retention {
    /// `offered` is the height of the snapshot that this replica offers.
    pub fn prune(&mut self, cx: &mut ReplicaContext, offered: Height, sync: &StateSync) {
        if std::mem::replace(&mut self.running, true) {
            return;
        }
        // Whoever installs the offered snapshot needs every block after it.
        let newest = cx.core.stable_height().min(offered);
        let overdue = cx.settings.retain_blocks.map_or(Height::ZERO, |kept| (newest + 1).saturating_sub(kept));
        // A learner always trails a little. A peer that is in touch gets one more period to fetch, and no longer.
        let wanted = sync.peers().claims().map(|(_, claim)| claim.executed.saturating_add(1));
        let blocks = wanted.fold(overdue, Height::min).max(std::mem::replace(&mut self.overdue, overdue));
        // A repair may go back to an older snapshot, and then needs the blocks after it.
        let blocks = if sync.repair().state_is_damaged() { Height::ZERO } else { blocks };
        cx.outbox.run(Job::Prune { blocks, snapshots: offered });
    }

    pub fn pruned(&mut self) {
        self.running = false;
    }
}
