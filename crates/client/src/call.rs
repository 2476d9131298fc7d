//! One operation on its way from a caller to the driver.

use quorate_types::limits::MAX_OPERATION_BYTES;
use quorate_types::message::{AppId, TooLarge};
use tokio::sync::oneshot;
use tokio::time::Instant;

use crate::operation::Access;
use crate::reply_channel::{Answer, Answered, Finished};
use crate::{Error, Operation, OperationId};

pub struct Call {
    pub app: AppId,
    pub operation: Vec<u8>,
    pub access: Access,
    pub proves: bool,
    /// No other caller's operation may share its request.
    pub alone: bool,
    pub idempotency_key: Option<Vec<u8>>,
    /// The same caller's, which run after it in its request.
    pub followers: Vec<Call>,
    pub made: Instant,
    pub deadline: Instant,
    /// While it is in a signed request.
    id: Option<OperationId>,
    answer: oneshot::Sender<Finished>,
}

impl Call {
    /// There is no call if the operation is too large, which the answer then says.
    pub fn new<T>(operation: Operation<T>, made: Instant, deadline: Instant) -> (Option<Self>, Answer) {
        let Operation { application: app, bytes: operation, access, idempotency_key, alone, .. } = operation;
        // A read may have to run again, and running it twice does no harm.
        let idempotency_key = idempotency_key.filter(|_| access == Access::Write);
        let ((answer, answered), size) = (oneshot::channel(), operation.len());
        let (alone, followers) = (alone || idempotency_key.is_some(), Vec::new());
        let call = Self {
            app,
            operation,
            access,
            proves: false,
            alone,
            idempotency_key,
            followers,
            made,
            deadline,
            id: None,
            answer,
        };
        if size > MAX_OPERATION_BYTES {
            call.finish(Err(Error::TooLarge(TooLarge::Operation(size).to_string())));
            return (None, answered);
        }
        (Some(call), answered)
    }

    /// Has the first of them lead the rest, in a request of their own.
    pub fn leading(calls: impl IntoIterator<Item = Self>) -> Option<Self> {
        let mut calls = calls.into_iter();
        calls.next().map(|first| Self { alone: true, followers: calls.collect(), ..first })
    }

    pub fn with_id(self, id: Option<OperationId>) -> Self {
        Self { id, ..self }
    }

    /// By then it is sent, even if too few voters have told their time, or some say that the key is revoked.
    pub fn sign_by(&self) -> Instant {
        self.made + (self.deadline - self.made) / 2
    }

    pub fn fail(mut self, error: &Error) {
        std::mem::take(&mut self.followers).into_iter().chain([self]).for_each(|call| call.finish(Err(error.clone())));
    }

    pub fn finish(self, answered: Result<Answered, Error>) {
        // The caller may have stopped waiting.
        let _ = self.answer.send(Finished { id: self.id, answered });
    }
}
