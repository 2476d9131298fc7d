//! The way from the driver back to a caller.

use quorate_types::Height;
use quorate_types::message::RequestId;
use quorate_types::proof::Receipt;
use tokio::sync::oneshot;

use crate::{Error, OperationId, Reply, Tracked};

pub struct Answered {
    pub height: Height,
    pub request: RequestId,
    /// Whether a new block could give nothing newer: it was ordered, or the cluster has timers.
    pub is_current: bool,
    /// How many records its request had appended to the log before it.
    pub earlier_records: u64,
    pub result: Result<Vec<u8>, Error>,
    pub receipt: Option<Box<Receipt>>,
}

pub struct Finished {
    pub id: Option<OperationId>,
    pub answered: Result<Answered, Error>,
}

type Decode<T> = fn(Vec<u8>) -> Option<T>;

impl Finished {
    pub fn typed<T>(self, decode: Decode<T>) -> Tracked<T> {
        let reply = |Answered { height, request, earlier_records, result, .. }| {
            let result = decode(result?).ok_or(Error::UnexpectedResult)?;
            Ok(Reply { height: height.0, request, result, earlier_records })
        };
        Tracked { id: self.id, result: self.answered.and_then(reply) }
    }
}

pub enum FirstAnswer<T> {
    Final(Tracked<T>),
    /// A later block's time could change what was read, so it has been sent again to be ordered.
    Repeated(Answer, Decode<T>),
}

impl<T> FirstAnswer<T> {
    pub async fn finish(self) -> Tracked<T> {
        match self {
            Self::Final(tracked) => tracked,
            Self::Repeated(answer, decode) => wait(answer).await.typed(decode),
        }
    }
}

pub type Answer = oneshot::Receiver<Finished>;

pub async fn wait(answer: Answer) -> Finished {
    answer.await.unwrap_or(Finished { id: None, answered: Err(Error::Stopped) })
}

/// For futures whose work is already under way.
pub async fn in_turn<F: Future>(futures: impl IntoIterator<Item = F>) -> Vec<F::Output> {
    let mut outputs = Vec::new();
    for future in futures {
        outputs.push(future.await);
    }
    outputs
}
