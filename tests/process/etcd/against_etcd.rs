//! Seeded calls get the same answers here as from a real etcd. `ETCD_ROUNDS` sets how many rounds are tried.

use std::collections::BTreeMap;
use std::fmt::Debug;

use quorate_types::membership::Mode;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::*;

const CALLS_IN_A_ROUND: usize = 60;

struct Draw {
    rng: ChaCha8Rng,
    revision: i64,
}

impl Draw {
    fn one_of<T: Clone>(&mut self, choices: &[T]) -> T {
        choices.choose(&mut self.rng).unwrap().clone()
    }

    fn seldom(&mut self) -> bool {
        self.rng.random_ratio(1, 6)
    }

    fn key(&mut self) -> Bytes {
        if self.rng.random_ratio(1, 100) {
            Bytes::new()
        } else {
            self.one_of(&["a", "a\0", "a/1", "a/2", "b", "b/1", "c", "d"]).into()
        }
    }

    fn range_end(&mut self) -> Bytes {
        self.one_of(&["", "", "", "\0", "a0", "b", "c"]).into()
    }

    fn value(&mut self) -> Bytes {
        self.one_of(&["", "1", "2", "10"]).into()
    }

    fn lease(&mut self) -> i64 {
        self.one_of(&[1, 2, -3])
    }

    /// Often none.
    fn revision(&mut self) -> i64 {
        if self.seldom() { (self.revision + 1 - self.one_of(&[0, 1, 2, 5, 20, 60])).max(0) } else { 0 }
    }

    fn range(&mut self) -> RangeRequest {
        RangeRequest {
            key: self.key(),
            range_end: self.range_end(),
            limit: self.one_of(&[0, 0, 1, 2, -1]),
            revision: self.revision().max(self.revision()),
            // etcd's order among equals is not defined, and a short list keeps them in place only if it ascends.
            sort_order: self.one_of(&[0, 0, 1, 2]),
            sort_target: self.one_of(&[0, 0, 0, 1, 2, 3, 4]),
            serializable: self.seldom(),
            keys_only: self.seldom(),
            count_only: self.seldom(),
            min_mod_revision: self.revision(),
            max_mod_revision: self.revision(),
            min_create_revision: self.revision(),
            max_create_revision: self.revision(),
        }
    }

    fn put(&mut self) -> PutRequest {
        let (ignore_value, ignore_lease) = (self.rng.random_ratio(1, 12), self.rng.random_ratio(1, 12));
        let value = if ignore_value && !self.seldom() { Bytes::new() } else { self.value() };
        let lease = if !ignore_value && self.seldom() { self.lease() } else { 0 };
        PutRequest { key: self.key(), value, lease, prev_kv: self.rng.random(), ignore_value, ignore_lease }
    }

    fn delete(&mut self) -> DeleteRangeRequest {
        let range_end = if self.rng.random() { self.range_end() } else { Bytes::new() };
        DeleteRangeRequest { key: self.key(), range_end, prev_kv: self.rng.random() }
    }

    fn compare(&mut self) -> Compare {
        let (result, target) = (self.rng.random_range(0..4), self.rng.random_range(0..5));
        let mut compare =
            Compare { result, target, key: self.key(), range_end: self.range_end(), ..Default::default() };
        match target {
            0 => compare.version = self.rng.random_range(0..3),
            1 => compare.create_revision = self.revision(),
            2 => compare.mod_revision = self.revision(),
            3 => compare.value = self.value(),
            _ => compare.lease = self.one_of(&[0, 1, 2]),
        }
        compare
    }

    fn txn(&mut self, depth: usize) -> TxnRequest {
        let operation = |draw: &mut Self| match draw.rng.random_range(0..if depth < 2 { 7 } else { 6 }) {
            0 | 1 => RequestOp { request_range: Some(draw.range()), ..Default::default() },
            2..=4 => RequestOp { request_put: Some(draw.put()), ..Default::default() },
            5 => RequestOp { request_delete_range: Some(draw.delete()), ..Default::default() },
            _ => RequestOp { request_txn: Some(draw.txn(depth + 1)), ..Default::default() },
        };
        let [success, failure] = [(); 2].map(|()| (0..self.rng.random_range(0..4)).map(|_| operation(self)).collect());
        TxnRequest { compare: (0..self.rng.random_range(0..3)).map(|_| self.compare()).collect(), success, failure }
    }

    fn watch(&mut self, start_revision: i64) -> WatchCreateRequest {
        let filters = self.one_of(&[vec![], vec![], vec![], vec![0], vec![1]]);
        let (key, range_end, watch_id) = (self.key(), self.range_end(), self.one_of(&[0, 0, 0, 2]));
        WatchCreateRequest {
            key,
            range_end,
            start_revision,
            filters,
            prev_kv: self.rng.random(),
            watch_id,
            ..Default::default()
        }
    }
}

/// Leaves only what both must agree on.
trait Comparable: prost::Message + Default + PartialEq + Debug + 'static {
    fn normalise(&mut self);
}

fn only_revision(header: &mut Option<ResponseHeader>) {
    *header = Some(ResponseHeader { revision: header.as_ref().unwrap().revision, ..Default::default() });
}

macro_rules! comparable {
    ($($kind:ty => |$it:ident| $more:expr;)*) => {$(
        impl Comparable for $kind {
            fn normalise(&mut self) {
                let $it = self;
                only_revision(&mut $it.header);
                $more;
            }
        }
    )*};
}

comparable! {
    RangeResponse => |it| {};
    PutResponse => |it| {};
    DeleteRangeResponse => |it| {};
    HeaderOnly => |it| {};
    LeaseTerm => |it| {};
    WatchResponse => |it| {};
    LeaseLeasesResponse => |it| it.leases.sort_by_key(|lease| lease.id);
    LeaseTimeToLiveResponse => |it| (it.keys.sort(), it.ttl = it.ttl.signum());
    TxnResponse => |it| for response in &mut it.responses {
        response.response_range.iter_mut().for_each(Comparable::normalise);
        response.response_put.iter_mut().for_each(Comparable::normalise);
        response.response_delete_range.iter_mut().for_each(Comparable::normalise);
        if let Some(inner) = &mut response.response_txn {
            // etcd leaves it empty.
            inner.header = Some(ResponseHeader::default());
            inner.normalise();
        }
    };
}

struct Pair {
    servers: [Server; 2],
    /// How often each error came, and success.
    endings: BTreeMap<String, usize>,
}

impl Pair {
    async fn call<A: Comparable>(
        &mut self,
        method: &str,
        request: impl prost::Message + Clone + Debug + 'static,
    ) -> Option<A> {
        let [ours, theirs] = self.servers.each_ref().map(async |server| {
            let answer = server.remote.call::<A>(method, request.clone()).await;
            answer.map(|mut it| (it.normalise(), it).1).map_err(|status| (status.code(), status.message().to_owned()))
        });
        let (ours, theirs) = tokio::join!(ours, theirs);
        assert_eq!(ours, theirs, "{request:?}");
        *self.endings.entry(ours.as_ref().map_or_else(|(_, words)| words.clone(), |_| "ok".into())).or_default() += 1;
        ours.ok()
    }

    async fn any_call(&mut self, draw: &mut Draw) {
        let id = draw.lease();
        match draw.rng.random_range(0..24) {
            0..=5 => drop(self.call::<PutResponse>(PUT_KEY, draw.put()).await),
            6 => drop(self.call::<DeleteRangeResponse>(DELETE_RANGE, draw.delete()).await),
            7..=13 => drop(self.call::<TxnResponse>(TXN, draw.txn(0)).await),
            14 | 15 => {
                let ttl = draw.one_of(&[6000, 6000, 9_000_000_000, 9_000_000_001]);
                self.call::<LeaseTerm>(LEASE_GRANT, LeaseGrantRequest { id, ttl }).await;
            }
            16 => _ = self.call::<HeaderOnly>(LEASE_REVOKE, LeaseId { id }).await,
            17 => {
                self.call::<LeaseTimeToLiveResponse>(LEASE_TIME_TO_LIVE, LeaseTimeToLiveRequest { id, keys: true })
                    .await;
                self.call::<LeaseLeasesResponse>(LEASE_LEASES, Empty {}).await;
                let [ours, theirs] = self.servers.each_ref().map(async |server| {
                    let mut term: LeaseTerm = server.stream(LEASE_KEEP_ALIVE, LeaseId { id }).await.next().await;
                    term.normalise();
                    term
                });
                assert_eq!(ours.await, theirs.await);
            }
            _ => drop(self.call::<RangeResponse>(RANGE, draw.range()).await),
        }
        draw.revision = self.call::<RangeResponse>(RANGE, everything()).await.unwrap().header.unwrap().revision;
    }
}

/// Each watcher's events, and then the revision that it was told is the first one kept.
type Seen = BTreeMap<i64, (Vec<Event>, i64)>;

struct Watched {
    watch: Watch,
    created: Vec<WatchResponse>,
    seen: Seen,
}

impl Watched {
    async fn on(server: &Server, requests: &[WatchCreateRequest]) -> Self {
        let watch: Watch = server.stream(WATCH, creating(requests[0].clone())).await;
        requests[1..].iter().for_each(|request| watch.send(creating(request.clone())));
        let mut watched = Self { watch, created: Vec::new(), seen: Seen::new() };
        while watched.created.len() < requests.len() {
            let response = watched.watch.next().await;
            watched.note(response);
        }
        watched
    }

    fn note(&mut self, mut response: WatchResponse) {
        if response.created {
            response.normalise();
            return self.created.push(response);
        }
        let (events, compacted) = self.seen.entry(response.watch_id).or_default();
        let revision = |event: &Event| event.kv.as_ref().unwrap().mod_revision;
        assert!(response.events.first().zip(events.last()).is_none_or(|(new, old)| revision(new) > revision(old)));
        *compacted = response.compact_revision;
        events.extend(response.events);
    }

    /// Returns how many events they had.
    async fn compare([mut ours, mut theirs]: [Self; 2], requests: &[WatchCreateRequest]) -> usize {
        ours.watch.until_progress().await.0.into_iter().for_each(|response| ours.note(response));
        let size = |seen: &Seen| {
            seen.values().map(|(events, compacted)| events.len() + usize::from(*compacted > 0)).sum::<usize>()
        };
        // This etcd may answer a progress request before it has caught up.
        while size(&theirs.seen) < size(&ours.seen)
            && let Ok(response) = tokio::time::timeout(PATIENCE / 9, theirs.watch.next()).await
        {
            theirs.note(response);
        }
        theirs.watch.until_progress().await.0.into_iter().for_each(|response| theirs.note(response));
        assert_eq!(ours.created, theirs.created, "{requests:?}");
        for id in ours.seen.keys().chain(theirs.seen.keys()) {
            assert_eq!(ours.seen.get(id), theirs.seen.get(id), "watch {id} of {requests:?}");
        }
        size(&ours.seen)
    }
}

#[tokio::test]
async fn seeded_calls_give_the_same_answers_revisions_events_and_errors_as_on_etcd() {
    let (lab, ports) = (Lab::surviving(1, Mode::Pbft).started(), PortRange::reserve(1).unwrap());
    let servers = [Server::front_end(&lab).await, Server::real(&lab.scratch("etcd"), &ports).await];
    let (mut pair, mut draw) =
        (Pair { servers, endings: BTreeMap::new() }, Draw { rng: ChaCha8Rng::seed_from_u64(0), revision: 1 });
    let (mut compacted, mut events) = (0, 0);
    for round in 0..std::env::var("ETCD_ROUNDS").map_or(15, |rounds| rounds.parse().unwrap()) {
        draw.rng = ChaCha8Rng::seed_from_u64(round);
        let live = Vec::from_iter([0, 0, 0, 0, draw.revision + 1].map(|start| draw.watch(start)));
        let watches = [Watched::on(&pair.servers[0], &live).await, Watched::on(&pair.servers[1], &live).await];
        for _ in 0..CALLS_IN_A_ROUND {
            pair.any_call(&mut draw).await;
        }
        events += Watched::compare(watches, &live).await;

        let revision = draw.revision + 1 - draw.one_of(&[0, 5, 10, 20, 100]).min(draw.revision);
        let done = pair.call::<HeaderOnly>(COMPACT, CompactionRequest { revision, physical: true }).await;
        compacted = done.map_or(compacted, |_| revision);
        // This etcd loses a deletion at the compacted revision itself, which later ones keep.
        let starts = [compacted - 1, compacted + 1, compacted + 1, draw.revision]
            .into_iter()
            .filter(|&it| it != compacted && it > 0);
        let past = Vec::from_iter(starts.map(|start| WatchCreateRequest { watch_id: 0, ..draw.watch(start) }));
        events += Watched::compare(
            [Watched::on(&pair.servers[0], &past).await, Watched::on(&pair.servers[1], &past).await],
            &past,
        )
        .await;
    }
    println!("{events} events, and {:#?}", pair.endings);
    assert!(events > 200 && pair.endings.len() >= 10, "{events} events, and {:#?}", pair.endings);
}

#[tokio::test]
async fn an_import_has_the_same_keys_revisions_and_leases_and_happens_once() {
    let (lab, ports) = (Lab::surviving(0, Mode::Pbft).started(), PortRange::reserve(1).unwrap());
    let source = Server::real(&lab.scratch("etcd"), &ports).await;
    source.grant(7, 6000).await;
    for number in 0..450 {
        source.put(&format!("key/{}", number % 420), number.to_string(), if number % 100 == 40 { 7 } else { 0 }).await;
    }
    let long = "x".repeat(5000);
    source.put(&long, "", 0).await;
    lab.cli(&["etcd", "import", &source.url]).await.fails(1, &["exceeds 4000 bytes"]);
    let ours = Server::front_end(&lab).await;
    assert!(
        ours.remote.call::<RangeResponse>(RANGE, everything()).await.unwrap_err().message().contains("not finished")
    );

    source
        .remote
        .call::<DeleteRangeResponse>(DELETE_RANGE, DeleteRangeRequest { key: long.into(), ..Default::default() })
        .await
        .unwrap();
    let revision = source.put("large", vec![1; 1_500_000], 0).await;
    let report = lab.cli(&["etcd", "import", &source.url, "--json"]).await.json();
    assert_eq!([&report["revision"], &report["keys"], &report["leases"]], [revision, 421, 1]);
    assert!(ours.range(everything()).await.kvs == source.range(everything()).await.kvs);
    lab.cli(&["etcd", "import", &source.url]).await.fails(1, &["has been used"]);

    let mut watch = ours.watch(revision + 1).await;
    ours.remote.call::<HeaderOnly>(LEASE_REVOKE, LeaseId { id: 7 }).await.unwrap();
    assert_eq!(revisions_in(&watch.until_progress().await.0), [revision + 2; 5]);
}
