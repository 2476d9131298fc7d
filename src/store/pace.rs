//! A checkpoint must wait for the last one. Blocks slow to the pace of its flushes, so that they never stop for all of them.

use quorate_types::Height;

#[derive(Clone, Copy, Default)]
pub struct CheckpointPace {
    height: Height,
    /// Of the buffers that had yet to be flushed when it began.
    bytes: usize,
}

impl CheckpointPace {
    pub fn new(height: Height, bytes: usize) -> Self {
        Self { height, bytes }
    }

    /// How much of what is still `owed` must be flushed by the block at `height`. An equal part of the whole falls due with
    /// each block of the interval, beyond its first quarter.
    pub fn due(self, owed: usize, height: Height, interval: u64) -> usize {
        let paced = interval - interval / 4;
        let left = interval.saturating_sub(height - self.height).min(paced);
        owed.saturating_sub(self.bytes * left as usize / paced as usize)
    }
}
