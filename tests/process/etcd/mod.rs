//! `quorate etcd`, through its gRPC API.

mod against_etcd;
mod faults;
mod sizes;

use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use bytes::Bytes;
use quorate::testnet::PortRange;
use quorate_etcd::certificates::Credentials;
use quorate_etcd::proto::*;
use quorate_etcd::remote::Remote;
use tokio::sync::mpsc;

use crate::lab::{Lab, eventually};

const PATIENCE: Duration = Duration::from_secs(90);

/// One of ours, or a real etcd.
struct Server {
    process: Child,
    url: String,
    /// The authority, a client's certificate, and its key.
    files: Option<[String; 3]>,
    remote: Remote,
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.process.kill().and_then(|()| self.process.wait());
    }
}

async fn connect(url: &str, files: Option<&[String; 3]>) -> Option<Remote> {
    let texts = files.map(|files| files.each_ref().map(|file| std::fs::read_to_string(file).unwrap()));
    let (authority, own) =
        texts.map(|[authority, certificate, key]| (authority, Credentials { certificate, key })).unzip();
    Remote::connect(url.into(), authority, own, PATIENCE).await.ok()
}

impl Server {
    async fn front_end(lab: &Lab) -> Self {
        let mut process =
            lab.command(&["etcd", "--json", "--listen", "127.0.0.1:0"]).stdout(Stdio::piped()).spawn().unwrap();
        let line = BufReader::new(process.stdout.take().unwrap()).lines().next().expect("it starts").unwrap();
        let said: serde_json::Value = serde_json::from_str(&line).unwrap();
        let field = |name| said[name].as_str().expect(&line).to_owned();
        let (url, files) = (field("endpoint"), Some(["cacert", "cert", "key"].map(field)));
        Self { remote: connect(&url, files.as_ref()).await.unwrap(), process, url, files }
    }

    async fn real(folder: &Path, ports: &PortRange) -> Self {
        let [url, peers] = [0, 1].map(|port| format!("http://127.0.0.1:{}", ports.base + port));
        let mut command = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/deploy/with-etcd"));
        command.args(["etcd", "--unsafe-no-fsync", "--listen-client-urls", &url, "--advertise-client-urls", &url]);
        command.args(["--listen-peer-urls", &peers, "--data-dir"]).arg(folder).stderr(Stdio::null());
        let process = command.spawn().unwrap();
        let serving = async || {
            let remote = connect(&url, None).await?;
            remote.call::<RangeResponse>(RANGE, everything()).await.ok().map(|_| remote)
        };
        Self { remote: eventually("etcd serves", serving).await, process, url, files: None }
    }

    /// Returns its revision.
    async fn put(&self, key: &str, value: impl Into<Bytes>, lease: i64) -> i64 {
        let request = PutRequest { key: key.to_owned().into(), value: value.into(), lease, ..Default::default() };
        self.remote.call::<PutResponse>(PUT_KEY, request).await.unwrap().header.unwrap().revision
    }

    async fn range(&self, request: RangeRequest) -> RangeResponse {
        self.remote.call(RANGE, request).await.unwrap()
    }

    async fn grant(&self, id: i64, ttl: i64) {
        self.remote.call::<LeaseTerm>(LEASE_GRANT, LeaseGrantRequest { id, ttl }).await.unwrap();
    }

    async fn stream<Q: prost::Message + 'static, A: prost::Message + Default + 'static>(
        &self,
        method: &str,
        first: Q,
    ) -> Exchange<Q, A> {
        let (sender, mut requests) = mpsc::unbounded_channel();
        // etcd sends no headers before its first answer.
        sender.send(first).unwrap();
        let requests = futures_util::stream::poll_fn(move |context| requests.poll_recv(context));
        Exchange { sender, answers: self.remote.exchange(method, requests).await.unwrap() }
    }

    /// Of every key.
    async fn watch(&self, start_revision: i64) -> Watch {
        let request =
            WatchCreateRequest { range_end: vec![0].into(), start_revision, prev_kv: true, ..Default::default() };
        let mut watch: Watch = self.stream(WATCH, creating(request)).await;
        assert!(watch.next().await.created);
        watch
    }
}

fn everything() -> RangeRequest {
    RangeRequest { key: vec![0].into(), range_end: vec![0].into(), ..Default::default() }
}

fn creating(request: WatchCreateRequest) -> WatchRequest {
    WatchRequest { create_request: Some(request), ..Default::default() }
}

struct Exchange<Q, A> {
    sender: mpsc::UnboundedSender<Q>,
    answers: tonic::Streaming<A>,
}

type Watch = Exchange<WatchRequest, WatchResponse>;

impl<Q, A> Exchange<Q, A> {
    fn send(&self, request: Q) {
        self.sender.send(request).unwrap();
    }

    async fn next(&mut self) -> A {
        tokio::time::timeout(PATIENCE, self.answers.message()).await.expect("an answer comes").unwrap().unwrap()
    }
}

impl Watch {
    /// All that comes before the answer to a progress request, with the revision of that.
    async fn until_progress(&mut self) -> (Vec<WatchResponse>, i64) {
        self.send(WatchRequest { progress_request: Some(Empty {}), ..Default::default() });
        let mut responses = Vec::new();
        loop {
            match self.next().await {
                WatchResponse { watch_id: -1, created: false, header, .. } => {
                    return (responses, header.unwrap().revision);
                }
                response => responses.push(response),
            }
        }
    }
}

fn revisions_in(responses: &[WatchResponse]) -> Vec<i64> {
    responses
        .iter()
        .flat_map(|response| &response.events)
        .map(|event| event.kv.as_ref().unwrap().mod_revision)
        .collect()
}
