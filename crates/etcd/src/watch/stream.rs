//! One client's stream of watches. One task sends all of it, so that progress is never ahead of an event, or behind one.

use std::collections::{BTreeMap, HashMap};
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures_util::{Stream, StreamExt};
use prost::Message;
use quorate_app::etcd::{ChangeQuery, KeyRange, MAX_KEY_BYTES, MAX_VALUE_BYTES, Position};
use tokio::sync::mpsc;
use tokio::time::{Instant, MissedTickBehavior};
use tonic::{Code, Status};

use super::history::{History, MAX_REVISION_BYTES, Revision, Stop};
use super::hub::{Delivery, Hub};
use crate::proto::{Event, WatchCreateRequest, WatchRequest, WatchResponse};

const PROGRESS_PERIOD: Duration = Duration::from_secs(5);
const OUTAGE_PAUSE: Duration = Duration::from_millis(100);
/// In the whole front end.
const MAX_WATCHERS: usize = 100_000;
const UNSENT_RESPONSES: usize = 4;
/// For an answer that is about no one watcher.
const NO_WATCHER: i64 = -1;

struct Watcher {
    request: WatchCreateRequest,
    range: KeyRange,
    /// The first revision that it has yet to be sent.
    next: i64,
    is_quiet: bool,
}

struct WatchStream {
    hub: Arc<Hub>,
    number: u64,
    out: mpsc::Sender<Result<WatchResponse, Status>>,
    /// By numbers of our own, since a client may use an id again while the old one's events are queued.
    watchers: BTreeMap<u64, Watcher>,
    numbers: HashMap<i64, u64>,
    created: u64,
    next_id: i64,
}

impl Drop for WatchStream {
    fn drop(&mut self) {
        self.hub.close(self.number);
    }
}

impl Hub {
    /// It goes on after the last request, until its client leaves.
    pub fn watch(
        self: Arc<Self>,
        requests: impl Stream<Item = Result<WatchRequest, Status>> + Send + 'static,
    ) -> impl Stream<Item = Result<WatchResponse, Status>> {
        let ((out, mut responses), (number, deliveries)) = (mpsc::channel(UNSENT_RESPONSES), self.open());
        let (watchers, numbers) = Default::default();
        let stream = WatchStream { hub: self, number, out: out.clone(), watchers, numbers, created: 0, next_id: 0 };
        tokio::spawn(async move {
            tokio::select! {
                () = out.closed() => {}
                Err(status) = stream.serve(requests, deliveries) => drop(out.send(Err(status)).await),
            }
        });
        futures_util::stream::poll_fn(move |context| responses.poll_recv(context))
    }
}

/// A watch waits through an outage, as it does through idleness.
async fn patiently<T, F: Future<Output = Result<T, Status>>>(call: impl Fn() -> F) -> Result<T, Status> {
    loop {
        match call().await {
            Err(status) if status.code() == Code::Unavailable => tokio::time::sleep(OUTAGE_PAUSE).await,
            outcome => return outcome,
        }
    }
}

impl WatchStream {
    async fn serve(
        mut self,
        requests: impl Stream<Item = Result<WatchRequest, Status>>,
        mut deliveries: mpsc::UnboundedReceiver<Delivery>,
    ) -> Result<(), Status> {
        let mut requests = pin!(requests.fuse());
        let mut ticks = tokio::time::interval_at(Instant::now() + PROGRESS_PERIOD, PROGRESS_PERIOD);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            tokio::select! {
                Some(request) = requests.next() => self.on_request(request?).await?,
                Some(delivery) = deliveries.recv() => self.on_delivery(delivery).await?,
                _ = ticks.tick() => self.hub.mark_progress(self.number, false),
            }
        }
    }

    async fn send(&self, revision: i64, watch_id: i64, response: WatchResponse) -> Result<(), Status> {
        let response = WatchResponse { header: self.hub.store.header(revision), watch_id, ..response };
        self.out.send(Ok(response)).await.map_err(|_| Status::cancelled("the client has left"))
    }

    async fn on_request(&mut self, request: WatchRequest) -> Result<(), Status> {
        if let Some(request) = request.create_request {
            self.create(request).await
        } else if let Some(&number) = request.cancel_request.and_then(|request| self.numbers.get(&request.watch_id)) {
            self.cancel(number, WatchResponse::default()).await
        } else if request.progress_request.is_some() {
            patiently(|| self.hub.catch_up()).await.map(|()| self.hub.mark_progress(self.number, true))
        } else {
            Ok(())
        }
    }

    async fn create(&mut self, mut request: WatchCreateRequest) -> Result<(), Status> {
        let present = patiently(|| self.hub.store.present()).await?;
        // Its fields would otherwise keep the connection's buffer.
        let (key, range_end) = (std::mem::take(&mut request.key), std::mem::take(&mut request.range_end));
        let range = KeyRange::new(if key.is_empty() { &[0] } else { &key }, &range_end);
        let flaw = match () {
            () if !range.contains(&range.start) => "mvcc: watcher range is empty".into(),
            () if request.watch_id != 0 && self.numbers.contains_key(&request.watch_id) => {
                "mvcc: duplicate watch ID provided on the WatchStream".into()
            }
            () if key.len().max(range_end.len().saturating_sub(1)) > MAX_KEY_BYTES => {
                format!("a key is at most {MAX_KEY_BYTES} bytes")
            }
            () if self.hub.count().max(self.watchers.len()) >= MAX_WATCHERS => {
                format!("a front end serves at most {MAX_WATCHERS} watches")
            }
            () => String::new(),
        };
        if !flaw.is_empty() {
            let refusal = WatchResponse { created: true, canceled: true, cancel_reason: flaw, ..Default::default() };
            return self.send(present, NO_WATCHER, refusal).await;
        }
        if request.watch_id == 0 {
            request.watch_id = (self.next_id..).find(|id| !self.numbers.contains_key(id)).expect("they are few");
            self.next_id = request.watch_id + 1;
        }
        if request.start_revision == 0 {
            request.start_revision = present + 1;
        }
        request.filters = [0, 1].into_iter().filter(|kind| request.filters.contains(kind)).collect();
        let (id, number) = (request.watch_id, self.created);
        self.created += 1;
        self.numbers.insert(id, number);
        self.watchers.insert(number, Watcher { next: request.start_revision.max(1), request, range, is_quiet: true });
        self.send(present, id, WatchResponse { created: true, ..Default::default() }).await?;
        self.catch_up(vec![number]).await
    }

    async fn cancel(&mut self, number: u64, why: WatchResponse) -> Result<(), Status> {
        let Some(watcher) = self.watchers.remove(&number) else { return Ok(()) };
        self.numbers.remove(&watcher.request.watch_id);
        self.hub.remove((self.number, number));
        let latest = *self.hub.store.latest().borrow();
        self.send(latest, watcher.request.watch_id, WatchResponse { canceled: true, ..why }).await
    }

    /// Has the hub serve these watchers, and reads for them whatever came before that.
    async fn catch_up(&mut self, mut numbers: Vec<u64>) -> Result<(), Status> {
        let hub = self.hub.clone();
        let through =
            hub.add(numbers.iter().map(|number| ((self.number, *number), self.watchers[number].range.clone())));
        loop {
            numbers.retain(|number| self.watchers.get(number).is_some_and(|watcher| watcher.next <= through));
            let behind = || numbers.iter().map(|number| &self.watchers[number]);
            let Some(from) = behind().map(|watcher| watcher.next).min() else { return Ok(()) };
            let range = if let [only] = numbers[..] { self.watchers[&only].range.clone() } else { KeyRange::default() };
            let with_previous = behind().any(|watcher| watcher.request.prev_kv);
            let query = ChangeQuery { range, from: Position::start_of(from), through, with_previous };
            let (gone_before, why) = match self.replay(History::new(&hub.store, query, true), &numbers).await {
                Ok(()) => return Ok(()),
                Err(Stop::Failed(status)) if status.code() == Code::Unavailable => {
                    tokio::time::sleep(OUTAGE_PAUSE).await;
                    continue;
                }
                Err(Stop::Failed(status)) => return Err(status),
                Err(Stop::Compacted(first)) => (first, WatchResponse { compact_revision: first, ..Default::default() }),
                // It may be small within each one's own range.
                Err(Stop::TooLarge(_)) if numbers.len() > 1 => {
                    for number in numbers {
                        Box::pin(self.catch_up(vec![number])).await?;
                    }
                    return Ok(());
                }
                // A client knows what to do after a compaction: it lists, and watches from there.
                Err(Stop::TooLarge(revision)) => {
                    let cancel_reason = format!("the events of revision {revision} exceed {MAX_REVISION_BYTES} bytes");
                    (
                        revision + 1,
                        WatchResponse { compact_revision: revision + 1, cancel_reason, ..Default::default() },
                    )
                }
            };
            for number in numbers.clone() {
                if self.watchers[&number].next < gone_before {
                    self.cancel(number, why.clone()).await?;
                }
            }
        }
    }

    async fn replay(&mut self, mut history: History<'_>, numbers: &[u64]) -> Result<(), Stop> {
        while let Some(revisions) = history.next().await? {
            for revision in revisions {
                for &number in numbers {
                    self.send_events(number, &revision).await.map_err(Stop::Failed)?;
                }
                tokio::task::coop::consume_budget().await;
            }
            for number in numbers {
                self.watchers.entry(*number).and_modify(|it| it.next = it.next.max(history.done_through() + 1));
            }
        }
        Ok(())
    }

    /// Unless it has had this revision.
    async fn send_events(&mut self, number: u64, revision: &Revision) -> Result<(), Status> {
        let Some(watcher) = self.watchers.get_mut(&number).filter(|it| it.next <= revision.number) else {
            return Ok(());
        };
        watcher.next = revision.number + 1;
        let mut places = revision.places_in(&watcher.range).to_vec();
        places.sort_unstable();
        let WatchCreateRequest { watch_id, prev_kv, fragment, ref filters, .. } = watcher.request;
        let (mut parts, mut bytes) = (Vec::<Vec<Event>>::new(), 0);
        for event in places.into_iter().map(|place| &revision.events[place]).filter(|it| !filters.contains(&it.kind)) {
            let event =
                Event { prev_kv: event.prev_kv.clone().filter(|_| prev_kv), kv: event.kv.clone(), kind: event.kind };
            bytes += event.encoded_len();
            match parts.last_mut().filter(|_| !fragment || bytes <= MAX_VALUE_BYTES) {
                Some(part) => part.push(event),
                None => {
                    bytes = event.encoded_len();
                    parts.push(vec![event]);
                }
            }
        }
        watcher.is_quiet &= parts.is_empty();
        for (left, events) in (0..parts.len()).rev().zip(parts) {
            self.send(revision.number, watch_id, WatchResponse { fragment: left > 0, events, ..Default::default() })
                .await?;
        }
        Ok(())
    }

    async fn on_delivery(&mut self, delivery: Delivery) -> Result<(), Status> {
        match delivery {
            Delivery::Events(revision, numbers, _room) => {
                for number in numbers {
                    self.send_events(number, &revision).await?;
                }
            }
            Delivery::Dropped { through } => {
                self.watchers.values_mut().for_each(|watcher| watcher.next = watcher.next.max(through + 1));
                patiently(|| self.hub.store.present()).await?;
                self.catch_up(self.watchers.keys().copied().collect()).await?;
            }
            // A client resumes after the revision that it was last told, so that must not be before any watcher's place.
            Delivery::Progress { through, whole_stream: true } => {
                let ahead = || self.watchers.values().filter(|watcher| watcher.next - 1 > through);
                if ahead().next().is_none() {
                    self.send(through, NO_WATCHER, WatchResponse::default()).await?;
                } else if ahead().all(|watcher| watcher.next > watcher.request.start_revision) {
                    self.hub.mark_progress(self.number, true);
                }
            }
            Delivery::Progress { through, whole_stream: false } => {
                let is_due = |watcher: &mut Watcher| {
                    let was_quiet = std::mem::replace(&mut watcher.is_quiet, true);
                    (was_quiet && watcher.request.progress_notify && watcher.next - 1 <= through)
                        .then_some(watcher.request.watch_id)
                };
                for id in Vec::from_iter(self.watchers.values_mut().filter_map(is_due)) {
                    self.send(through, id, WatchResponse::default()).await?;
                }
            }
        }
        Ok(())
    }
}
