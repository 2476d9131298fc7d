//! Writes whose every answer is known in advance.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use tokio::task::JoinSet;

use crate::lab::{Lab, eventually};

const WRITERS: usize = 16;

/// Writers that each add 1 to a key of their own, and so know exactly what every answer must be.
pub struct Load {
    writers: JoinSet<(String, i64)>,
    acknowledged: Arc<AtomicUsize>,
    stop: Arc<AtomicBool>,
}

impl Load {
    pub fn on(lab: &Lab) -> Self {
        let mut load = Self { writers: JoinSet::new(), acknowledged: Arc::default(), stop: Arc::default() };
        let clients = [lab.client(), lab.client()];
        for writer in 0..WRITERS {
            let (client, acknowledged, stop) =
                (clients[writer % 2].clone(), load.acknowledged.clone(), load.stop.clone());
            load.writers.spawn(async move {
                let (key, mut count) = (format!("writer {writer}"), 0);
                while !stop.load(Ordering::Relaxed) {
                    count += 1;
                    assert_eq!(client.add(key.as_str(), 1).await, Ok(count));
                    acknowledged.fetch_add(1, Ordering::Relaxed);
                }
                (key, count)
            });
        }
        load
    }

    /// Waits for enough further writes to pass several checkpoints.
    pub async fn progresses(&mut self) {
        let goal = self.acknowledged.load(Ordering::Relaxed) + 20 * WRITERS;
        eventually("writes go on", async || {
            assert!(self.writers.try_join_next().is_none(), "a writer failed");
            (self.acknowledged.load(Ordering::Relaxed) >= goal).then_some(())
        })
        .await;
    }

    pub async fn verify(self, lab: &Lab) {
        self.stop.store(true, Ordering::Relaxed);
        let client = lab.client();
        for (key, count) in self.writers.join_all().await {
            assert_eq!(client.get(key).await, Ok(Some(count.to_string().into_bytes())));
        }
        lab.level().await;
    }
}
