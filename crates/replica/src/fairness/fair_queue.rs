//! A queue for each client key, served in turn.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Bound;

use quorate_types::crypto::PublicKey;

pub struct FairQueue<T> {
    /// None is empty.
    queues: BTreeMap<PublicKey, VecDeque<T>>,
    last: Bound<PublicKey>,
}

impl<T> Default for FairQueue<T> {
    fn default() -> Self {
        Self { queues: BTreeMap::new(), last: Bound::Unbounded }
    }
}

impl<T> FairQueue<T> {
    pub fn push(&mut self, key: PublicKey, item: T) {
        self.queues.entry(key).or_default().push_back(item);
    }

    /// From the next key that may be served.
    pub fn pop(&mut self, may_be_served: impl Fn(&PublicKey) -> bool) -> Option<T> {
        let in_turn = self.queues.range((self.last, Bound::Unbounded)).chain(&self.queues);
        let key = *in_turn.map(|(key, _)| key).find(|key| may_be_served(key))?;
        self.last = Bound::Excluded(key);
        let queue = self.queues.get_mut(&key)?;
        let item = queue.pop_front();
        if queue.is_empty() {
            self.queues.remove(&key);
        }
        item
    }
}
