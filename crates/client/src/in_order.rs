//! Runs many operations in the order given.

use tokio::time::Instant;

use crate::call::Call;
use crate::driver::{MAX_PACKED_BYTES, MAX_PACKED_OPERATIONS};
use crate::reply_channel::wait;
use crate::{Client, Error, Operation, Tracked};

/// How many of these go into the next request.
fn next_request<T>(operations: &[Operation<T>]) -> usize {
    let mut bytes = 0;
    let fits = |operation: &&Operation<T>| {
        bytes += operation.bytes.len();
        bytes <= MAX_PACKED_BYTES && !operation.alone && operation.idempotency_key.is_none()
    };
    operations.iter().take(MAX_PACKED_OPERATIONS).take_while(fits).count().max(1)
}

impl Client {
    /// Runs operations one after another, in requests that no other call shares. Each has its own result.
    ///
    /// Each request carries up to 1,024, and has the whole timeout. A refusal does not stop the rest. If a request
    /// fails, the operations after it give [`Error::NotSent`].
    pub async fn run_in_order<T>(&self, operations: Vec<Operation<T>>) -> Vec<Tracked<T>> {
        self.run_in_order_once(operations, None).await
    }

    /// With one idempotency key for the whole list.
    #[doc(hidden)]
    pub async fn run_in_order_once<T>(&self, operations: Vec<Operation<T>>, key: Option<&[u8]>) -> Vec<Tracked<T>> {
        let (total, mut rest) = (operations.len(), operations.into_iter());
        let (mut all, mut has_failed) = (Vec::with_capacity(total), false);
        while all.len() < total && !has_failed {
            let (count, now) = (next_request(rest.as_slice()), Instant::now());
            let start = |(place, operation): (usize, Operation<T>)| {
                // Any of them may come to lead a request, if a block has no room for it.
                let own_key = key.map(|key| [key, &(place as u64).to_le_bytes()].concat());
                let (decode, operation) =
                    (operation.decode, own_key.into_iter().fold(operation, Operation::with_idempotency_key));
                let (call, answer) = Call::new(operation, now, now + self.timeout);
                (call, (answer, decode))
            };
            let (calls, answers): (Vec<_>, Vec<_>) = (all.len()..).zip(rest.by_ref().take(count)).map(start).unzip();
            self.send(Call::leading(calls.into_iter().flatten()));
            for (answer, decode) in answers {
                let finished = wait(answer).await;
                has_failed |= finished.answered.as_ref().is_err_and(|error| !matches!(error, Error::TooLarge(_)));
                let tracked = finished.typed(decode);
                // The list is not the one that this key was first used for.
                has_failed |=
                    matches!(&tracked.result, Err(Error::Rejected(why)) if why.code() == "idempotency_key_reused");
                all.push(tracked);
            }
        }
        all.resize_with(total, || Tracked { id: None, result: Err(Error::NotSent) });
        all
    }
}
