//! A read that is not ordered. It runs beside the worker, on the state after any whole block that is late enough.

use quorate_types::message::{Outcome, Request};
use quorate_types::{Epoch, Height};

use super::Done;
use crate::ConnectionId;
use crate::execution::{Executor, Reading, StateReader, StoreError};

#[derive(Clone, Debug)]
pub struct ReadJob {
    pub connection: ConnectionId,
    pub request: Request,
    /// That of its read index, which says how many answers a client needs. The state may be past it.
    pub epoch: Epoch,
    /// The state must have reached this.
    pub needs: Height,
    /// Its read index. No block after `needs`, up to this one, can change the answer.
    pub index: Height,
}

impl ReadJob {
    /// There is no executor while the state cannot be trusted. Whatever it cannot answer is ordered, and the worker
    /// then meets any damage for itself.
    pub fn run(self, executor: Option<&Executor>, state: &dyn StateReader) -> Result<Done, StoreError> {
        let Self { connection, request, epoch, needs, index } = self;
        // An upgrade may have overtaken it.
        let is_ready =
            |it: &&Executor| it.tip().header.height >= needs && !it.access().awaits_migration(&it.tip().header);
        let executor = executor.filter(is_ready);
        let Reading { mut outcome, extra_fuel } = match executor.map(|executor| executor.read(state, &request)) {
            None | Some(Err(StoreError::Damaged(_))) => Reading::default(),
            Some(reading) => reading?,
        };
        if let Some(Outcome::Ran { height, .. }) = &mut outcome {
            *height = index.max(*height);
        }
        Ok(Done::Read { connection, request, epoch, outcome, extra_fuel })
    }
}
