//! Follows the newest revisions once for all streams, and wakes only those that watch a changed key.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use quorate_app::etcd::{ChangeQuery, KeyRange, Position};
use quorate_types::limits::MIB;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc, watch};
use tonic::{Code, Status};

use super::history::{History, Revision, Stop};
use crate::store::Store;

/// How soon another front end's write is seen.
const POLL: Duration = Duration::from_millis(25);
const QUEUE_BYTES: usize = 16 * MIB;

/// A stream's number, and that of one of its watchers, which is never used again.
pub type WatcherId = (u64, u64);

pub enum Delivery {
    /// With the numbers of the watchers that have events in it.
    Events(Arc<Revision>, Vec<u64>, OwnedSemaphorePermit),
    /// All up to this revision has been queued before it. It is for the whole stream, or for watchers that want it.
    Progress { through: i64, whole_stream: bool },
    /// The same, and the stream's watchers get no more until they are added again.
    Dropped { through: i64 },
}

struct Queue {
    sender: mpsc::UnboundedSender<Delivery>,
    room: Arc<Semaphore>,
}

#[derive(Default)]
struct Watchers {
    queues: HashMap<u64, Queue>,
    streams_opened: u64,
    ranges: BTreeMap<WatcherId, KeyRange>,
    /// By what all of a range's keys begin with, and first by the length of that.
    by_prefix: BTreeMap<usize, HashMap<Vec<u8>, BTreeSet<WatcherId>>>,
}

fn common_prefix(KeyRange { start, end }: &KeyRange) -> &[u8] {
    &start[..start.iter().zip(end.iter().flatten()).take_while(|(a, b)| a == b).count()]
}

impl Watchers {
    fn remove(&mut self, id: WatcherId) {
        let Some(range) = self.ranges.remove(&id) else { return };
        let prefix = common_prefix(&range);
        let of_its_length = self.by_prefix.get_mut(&prefix.len()).expect("it was added");
        if of_its_length.get_mut(prefix).is_some_and(|ids| ids.remove(&id) && ids.is_empty()) {
            of_its_length.remove(prefix);
        }
        if of_its_length.is_empty() {
            self.by_prefix.remove(&prefix.len());
        }
    }

    fn remove_all_of(&mut self, stream: u64) {
        let ids = Vec::from_iter(self.ranges.range((stream, 0)..=(stream, u64::MAX)).map(|(id, _)| *id));
        ids.into_iter().for_each(|id| self.remove(id));
    }

    fn drop_stream(&mut self, stream: u64, through: i64) {
        self.remove_all_of(stream);
        let _ = self.queues[&stream].sender.send(Delivery::Dropped { through });
    }

    fn deliver(&mut self, revision: Revision) {
        let prefixes_of = |key| self.by_prefix.keys().map_while(move |&length| <[u8]>::get(key, ..length));
        let ids_under = |prefix: &[u8]| self.by_prefix[&prefix.len()].get(prefix);
        let keys = (0..revision.events.len()).map(|place| revision.key_at(place));
        let watched = BTreeSet::from_iter(keys.flat_map(prefixes_of).filter(|prefix| ids_under(prefix).is_some()));
        let mut matches = BTreeMap::<_, Vec<_>>::new();
        for id @ (stream, watcher) in watched.into_iter().filter_map(ids_under).flatten() {
            if !revision.places_in(&self.ranges[id]).is_empty() {
                matches.entry(*stream).or_default().push(*watcher);
            }
        }
        let revision = Arc::new(revision);
        for (stream, matches) in matches {
            let (queue, bytes) = (&self.queues[&stream], revision.bytes + size_of_val(&matches[..]));
            match queue.room.clone().try_acquire_many_owned(bytes.min(QUEUE_BYTES + 1) as u32) {
                Ok(room) => drop(queue.sender.send(Delivery::Events(revision.clone(), matches, room))),
                Err(_) => self.drop_stream(stream, revision.number - 1),
            }
        }
    }
}

pub struct Hub {
    pub(super) store: Arc<Store>,
    watchers: Mutex<Watchers>,
    /// Every revision up to this one has been queued. It changes only under the lock.
    delivered: watch::Sender<i64>,
}

impl Hub {
    pub fn start(store: Arc<Store>) -> Arc<Self> {
        let hub = Arc::new(Self { store, watchers: Mutex::default(), delivered: watch::Sender::new(0) });
        tokio::spawn(hub.clone().follow());
        hub
    }

    fn watchers(&self) -> MutexGuard<'_, Watchers> {
        self.watchers.lock().expect("nothing panics while it is held")
    }

    fn delivered(&self) -> i64 {
        *self.delivered.borrow()
    }

    fn advance(&self, _: &mut Watchers, to: i64) {
        self.delivered.send_if_modified(|delivered| std::mem::replace(delivered, to.max(*delivered)) < to);
    }

    /// With no watcher, nothing need be read. Returns whether there is none.
    fn skip_if_idle(&self, watchers: &mut Watchers) -> bool {
        let is_idle = watchers.ranges.is_empty();
        if is_idle {
            self.advance(watchers, *self.store.latest().borrow());
        }
        is_idle
    }

    pub(super) fn open(&self) -> (u64, mpsc::UnboundedReceiver<Delivery>) {
        let (mut watchers, (sender, deliveries)) = (self.watchers(), mpsc::unbounded_channel());
        watchers.streams_opened += 1;
        let stream = watchers.streams_opened;
        watchers.queues.insert(stream, Queue { sender, room: Arc::new(Semaphore::new(QUEUE_BYTES)) });
        (stream, deliveries)
    }

    pub(super) fn close(&self, stream: u64) {
        let mut watchers = self.watchers();
        watchers.remove_all_of(stream);
        watchers.queues.remove(&stream);
    }

    /// They get every revision after the one that this returns.
    pub(super) fn add(&self, added: impl IntoIterator<Item = (WatcherId, KeyRange)>) -> i64 {
        let mut watchers = self.watchers();
        self.skip_if_idle(&mut watchers);
        for (id, range) in added {
            let prefix = common_prefix(&range);
            watchers.by_prefix.entry(prefix.len()).or_default().entry(prefix.into()).or_default().insert(id);
            watchers.ranges.insert(id, range);
        }
        self.delivered()
    }

    pub(super) fn remove(&self, id: WatcherId) {
        self.watchers().remove(id);
    }

    pub(super) fn count(&self) -> usize {
        self.watchers().ranges.len()
    }

    pub(super) fn mark_progress(&self, stream: u64, whole_stream: bool) {
        let watchers = self.watchers();
        let _ = watchers.queues[&stream].sender.send(Delivery::Progress { through: self.delivered(), whole_stream });
    }

    /// Until every write that has finished is queued.
    pub async fn catch_up(&self) -> Result<(), Status> {
        let present = self.store.present().await?;
        let _ = self.delivered.subscribe().wait_for(|&delivered| delivered >= present).await;
        Ok(())
    }

    async fn follow(self: Arc<Self>) {
        let mut latest = self.store.latest();
        loop {
            let has_news = tokio::time::timeout(POLL, latest.wait_for(|&it| it > self.delivered())).await.is_ok();
            if self.skip_if_idle(&mut self.watchers()) {
                continue;
            }
            let through = *latest.borrow();
            let outcome = if has_news {
                self.deliver(through).await
            } else {
                self.store.present().await.map(drop).map_err(Stop::Failed)
            };
            match outcome {
                Ok(()) => {}
                Err(Stop::Failed(status)) if status.code() == Code::Unavailable => tokio::time::sleep(POLL).await,
                // Each stream then finds out for itself what that means for its own watchers.
                Err(_) => {
                    let mut watchers = self.watchers();
                    let streams = BTreeSet::from_iter(watchers.ranges.keys().map(|&(stream, _)| stream));
                    streams.into_iter().for_each(|stream| watchers.drop_stream(stream, self.delivered()));
                    self.skip_if_idle(&mut watchers);
                }
            }
        }
    }

    async fn deliver(&self, through: i64) -> Result<(), Stop> {
        let from = Position::start_of(self.delivered() + 1);
        let query = ChangeQuery { range: KeyRange::default(), from, through, with_previous: true };
        let mut history = History::new(&self.store, query, false);
        while let Some(revisions) = history.next().await? {
            let (mut watchers, delivered) = (self.watchers(), self.delivered());
            revisions.into_iter().filter(|it| it.number > delivered).for_each(|revision| watchers.deliver(revision));
            self.advance(&mut watchers, history.done_through());
        }
        Ok(())
    }
}
