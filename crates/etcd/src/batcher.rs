//! Makes one call for all who have asked since the last began. So each gets an answer that is no older than its question.

use std::time::Duration;

use quorate_client::Error;
use tokio::sync::{mpsc, oneshot};
use tokio::time::Instant;

const MAX_WAITING: usize = quorate_app::etcd::MAX_RENEWALS;

type Asked<Q, A> = (Q, oneshot::Sender<Result<A, Error>>);

pub struct Batcher<Q, A>(mpsc::Sender<Asked<Q, A>>);

impl<Q: Send + 'static, A: Send + 'static> Batcher<Q, A> {
    /// `call` gives an answer for each question. Two calls begin at least `period` apart.
    pub fn start<F>(period: Duration, call: impl Fn(Vec<Q>) -> F + Send + 'static) -> Self
    where
        F: Future<Output = Result<Vec<A>, Error>> + Send,
    {
        let (sender, mut queue) = mpsc::channel::<Asked<Q, A>>(MAX_WAITING);
        tokio::spawn(async move {
            let mut asked = Vec::new();
            while queue.recv_many(&mut asked, MAX_WAITING).await > 0 {
                let (next, (questions, askers)) = (Instant::now() + period, asked.drain(..).unzip::<_, _, _, Vec<_>>());
                match call(questions).await {
                    Ok(answers) => askers.into_iter().zip(answers).for_each(|(asker, it)| drop(asker.send(Ok(it)))),
                    Err(error) => askers.into_iter().for_each(|asker| drop(asker.send(Err(error.clone())))),
                }
                if !period.is_zero() {
                    tokio::time::sleep_until(next).await;
                }
            }
        });
        Self(sender)
    }

    pub async fn ask(&self, question: Q) -> Result<A, Error> {
        let (asker, answer) = oneshot::channel();
        self.0.send((question, asker)).await.map_err(|_| Error::Stopped)?;
        answer.await.unwrap_or(Err(Error::Stopped))
    }
}
