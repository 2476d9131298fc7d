//! The way from the driver back to a caller.

use quorate_types::Height;
use quorate_types::message::RequestId;
use quorate_types::proof::Receipt;
use tokio::sync::oneshot;

use crate::{Error, Reply};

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

type Decode<T> = fn(Vec<u8>) -> Option<T>;

impl Answered {
    pub fn typed<T>(self, decode: Decode<T>) -> Result<Reply<T>, Error> {
        let result = decode(self.result?).ok_or(Error::UnexpectedResult)?;
        Ok(Reply { height: self.height.0, request: self.request, result, earlier_records: self.earlier_records })
    }
}

pub enum FirstAnswer<T> {
    Final(Result<Reply<T>, Error>),
    /// A later block's time could change what was read, so it has been sent again to be ordered.
    Repeated(Answer, Decode<T>),
}

impl<T> FirstAnswer<T> {
    pub async fn finish(self) -> Result<Reply<T>, Error> {
        match self {
            Self::Final(reply) => reply,
            Self::Repeated(answer, decode) => wait(answer).await?.typed(decode),
        }
    }
}

pub type Answer = oneshot::Receiver<Result<Answered, Error>>;

pub async fn wait(answer: Answer) -> Result<Answered, Error> {
    answer.await.map_err(|_| Error::Stopped)?
}

/// For futures whose work is already under way.
pub async fn in_turn<F: Future>(futures: impl IntoIterator<Item = F>) -> Vec<F::Output> {
    let mut outputs = Vec::new();
    for future in futures {
        outputs.push(future.await);
    }
    outputs
}
