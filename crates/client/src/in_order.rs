//! Runs many operations in the order given.

use tokio::time::Instant;

use crate::call::Call;
use crate::driver::{MAX_PACKED_BYTES, MAX_PACKED_OPERATIONS};
use crate::reply_channel::{Finished, wait};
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

/// What the operations after this one give, if its request has failed.
fn stops_the_rest(Finished { answered, .. }: &Finished) -> Option<Error> {
    match answered {
        Ok(_) | Err(Error::TooLarge(_)) => None,
        Err(error) if error.ran() == Some(false) => Some(error.clone()),
        Err(_) => Some(Error::NotSent),
    }
}

/// The list is not the one that its idempotency key was first used for.
fn reuse_of_key<T>(tracked: &Tracked<T>) -> Option<Error> {
    let is_reuse = |error: &&Error| matches!(error, Error::Rejected(why) if why.code() == "idempotency_key_reused");
    tracked.result.as_ref().err().filter(is_reuse).cloned()
}

impl Client {
    /// Runs operations one after another, in requests that no other call shares. Each has its own result.
    ///
    /// Each request carries up to 1,024, and has the whole timeout. A refusal does not stop the rest. If a request
    /// fails, the operations after it are not sent. They give its error, or [`Error::NotSent`] if it may have run.
    pub async fn run_in_order<T>(&self, operations: Vec<Operation<T>>) -> Vec<Tracked<T>> {
        self.run_in_order_once(operations, None).await
    }

    /// With one idempotency key for the whole list, which must be of writes.
    #[doc(hidden)]
    pub async fn run_in_order_once<T>(&self, operations: Vec<Operation<T>>, key: Option<&[u8]>) -> Vec<Tracked<T>> {
        let (total, mut rest) = (operations.len(), operations.into_iter());
        // One that is too large takes no place. Or once it was cut down, the next would run again under a new key.
        let (mut all, mut places, mut stop) = (Vec::with_capacity(total), 0, None);
        while all.len() < total && stop.is_none() {
            let (count, now) = (next_request(rest.as_slice()), Instant::now());
            let start = |operation: Operation<T>| {
                // Any of them may come to lead a request, if a block has no room for it.
                let own_key = key.map(|key| [key, &u64::to_le_bytes(places)].concat());
                let (decode, operation) =
                    (operation.decode, own_key.into_iter().fold(operation, Operation::with_idempotency_key));
                let (call, answer) = Call::new(operation, now, now + self.timeout);
                places += u64::from(call.is_some());
                (call, (answer, decode))
            };
            let (calls, answers): (Vec<_>, Vec<_>) = rest.by_ref().take(count).map(start).unzip();
            self.send(Call::leading(calls.into_iter().flatten()));
            for (answer, decode) in answers {
                let finished = wait(answer).await;
                stop = stop.or_else(|| stops_the_rest(&finished));
                let tracked = finished.typed(decode);
                stop = stop.or_else(|| key.and_then(|_| reuse_of_key(&tracked)));
                all.push(tracked);
            }
        }
        if let Some(error) = stop {
            all.resize_with(total, || Tracked { id: None, result: Err(error.clone()) });
        }
        all
    }
}
