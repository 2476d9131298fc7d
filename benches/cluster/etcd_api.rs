//! `quorate etcd` against three etcd nodes, with one gRPC client for both.

use std::io::{BufRead, BufReader};
use std::net::SocketAddr;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::Instant;

use futures_util::StreamExt;
use futures_util::future::join_all;
use futures_util::stream::{self, SelectAll};
use quorate::loadgen::{self, Load, Performed, Service, Task, Workload};
use quorate_etcd::certificates::{self, Credentials};
use quorate_etcd::proto::*;
use quorate_etcd::remote::Remote;
use quorate_types::membership::Mode;

use crate::etcd::Etcd;
use crate::lab::{Lab, TIMEOUT, program, scratch};
use crate::{DURATION, Table, Wanted, load};

const ROUNDS: usize = 3;
const KEYS: u64 = 10_000;
const WATCH_STREAMS: u64 = 100;
const TIMED_WRITES: u64 = 300;

#[derive(Clone, Copy)]
enum Server {
    Etcd { tls: bool },
    Quorate(Mode),
}

const SERVERS: [(&str, Server); 4] = [
    ("etcd, with mutual TLS", Server::Etcd { tls: true }),
    ("etcd, with no TLS", Server::Etcd { tls: false }),
    ("PBFT", Server::Quorate(Mode::Pbft)),
    ("Paxos", Server::Quorate(Mode::Paxos)),
];

#[derive(Clone)]
struct Connection(Remote);

impl Connection {
    async fn put(&self, key: String, value: Vec<u8>) -> bool {
        let request = PutRequest { key: key.into(), value: value.into(), ..Default::default() };
        self.0.call::<PutResponse>(PUT_KEY, request).await.is_ok()
    }
}

impl Service for Connection {
    async fn perform(&mut self, tasks: Vec<Task>) -> Vec<Performed> {
        let perform = async |task| match task {
            Task::Put(key, value) => self.put(key, value).await,
            Task::Get(key) => {
                let found =
                    self.0.call::<RangeResponse>(RANGE, RangeRequest { key: key.into(), ..Default::default() }).await;
                found.is_ok_and(|found| found.count == 1)
            }
            _ => unreachable!("the load is of puts or gets"),
        };
        let done = join_all(tasks.into_iter().map(perform)).await;
        done.into_iter().map(|is_done| if is_done { Performed::Untraced } else { Performed::Failed }).collect()
    }
}

/// The p50 in ms from sending a put to its event, with a watch on each key.
async fn watch_time(connections: &[Connection]) -> f64 {
    let mut events = SelectAll::new();
    for (first, connection) in (0..WATCH_STREAMS).zip(connections.iter().cycle()) {
        let create = |key| WatchRequest {
            create_request: Some(WatchCreateRequest { key: loadgen::key_name(key).into(), ..Default::default() }),
            ..Default::default()
        };
        let requests = stream::iter((first..KEYS).step_by(WATCH_STREAMS as usize).map(create)).chain(stream::pending());
        events.push(connection.0.exchange::<WatchResponse>(WATCH, requests).await.unwrap());
    }
    for _ in 0..KEYS {
        assert!(events.next().await.unwrap().unwrap().created);
    }
    let mut times = Vec::new();
    for key in (0..TIMED_WRITES).map(|number| loadgen::key_name(number * 31 % KEYS)) {
        let began = Instant::now();
        let seen = async { (events.next().await.unwrap().unwrap(), began.elapsed()) };
        let (is_put, (response, time)) = tokio::join!(connections[0].put(key.clone(), vec![0; 256]), seen);
        assert!(is_put && response.events[0].kv.as_ref().unwrap().key == key);
        times.push(time.as_secs_f64() * 1000.0);
    }
    median(times)
}

fn median(mut samples: Vec<f64>) -> f64 {
    samples.sort_by(f64::total_cmp);
    samples[samples.len() / 2]
}

/// Puts a second, ranges a second, and the time of a watch. `folder` has the certificates, if it needs any.
async fn figures(url: String, folder: Option<&Path>) -> [f64; 3] {
    let read = |name| folder.map(|folder| std::fs::read_to_string(folder.join(name)).unwrap());
    let connect = async |_| {
        let own = read("client.crt").zip(read("client.key")).map(|(certificate, key)| Credentials { certificate, key });
        Connection(Remote::connect(url.clone(), read("ca.crt"), own, TIMEOUT).await.unwrap())
    };
    let connections = join_all((0..8).map(connect)).await;
    let fill = async |key| assert!(connections[0].put(loadgen::key_name(key), vec![0; 256]).await);
    stream::iter(0..KEYS).for_each_concurrent(256, fill).await;
    let rate = async |workload| {
        let load = Load { size: 256, keys: KEYS, duration: DURATION / 2, ..load(workload, 8, 64) };
        let report = loadgen::drive(&connections, load).await;
        assert_eq!(report.errors, 0);
        report.ops_per_s
    };
    let (ranges, watch) = (rate(Workload::Get).await, watch_time(&connections).await);
    [rate(Workload::Put).await, ranges, watch]
}

struct FrontEnd(Child);

impl Drop for FrontEnd {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

async fn of_quorate(mode: Mode, folder: &Path) -> [f64; 3] {
    let (lab, mut command, folder) = (Lab::smallest(mode), Command::new(program()), folder.join("tls"));
    command.args(["etcd", "--json", "--listen", "127.0.0.1:0", "--tls-dir"]).arg(&folder);
    command
        .arg("--cluster")
        .arg(lab.replicas.layout().cluster_file())
        .arg("--key")
        .arg(lab.replicas.layout().client_key());
    let mut front_end = FrontEnd(command.stdout(Stdio::piped()).spawn().unwrap());
    let line = BufReader::new(front_end.0.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    let said: serde_json::Value = serde_json::from_str(&line).unwrap();
    figures(said["endpoint"].as_str().unwrap().into(), Some(&folder)).await
}

async fn of_etcd(tls: bool, folder: &Path) -> [f64; 3] {
    let authority = certificates::new_authority().unwrap();
    let client = certificates::for_client(&authority.key).unwrap();
    let server = certificates::for_server(&authority.key, vec!["127.0.0.1".into()]).unwrap();
    let save = |name: &str, text| std::fs::write(folder.join(name), text).map(|()| folder.join(name)).unwrap();
    save("client.crt", client.certificate);
    save("client.key", client.key);
    let files = [
        ("trusted-ca", save("ca.crt", authority.certificate)),
        ("cert", save("own.crt", server.certificate)),
        ("key", save("own.key", server.key)),
    ];
    let flags = files.map(|(flag, file)| format!("--{flag}-file={}", file.display()));
    let etcd = Etcd::with_flags(folder, if tls { &flags } else { &[] });
    let leader: SocketAddr = etcd.leader().await.parse().unwrap();
    match tls {
        true => figures(format!("https://127.0.0.1:{}", leader.port() + 1), Some(folder)).await,
        false => figures(format!("http://{leader}"), None).await,
    }
}

pub async fn measure(wanted: &Wanted) {
    if !wanted.has("etcd-api") {
        return;
    }
    let mut rounds = [[[0.0; 3]; SERVERS.len()]; ROUNDS];
    for round in &mut rounds {
        for (figures, (_, server)) in round.iter_mut().zip(SERVERS) {
            *figures = match server {
                Server::Etcd { tls } => of_etcd(tls, scratch().path()).await,
                Server::Quorate(mode) => of_quorate(mode, scratch().path()).await,
            };
        }
    }
    let mut table = Table::of("etcd's API | Puts a second | Ranges a second | A write to its watcher, p50 ms");
    for (place, (name, _)) in SERVERS.into_iter().enumerate() {
        let [puts, ranges, watch] = [(0, 0), (1, 0), (2, 2)].map(|(kind, digits)| {
            let figure = median(rounds.iter().map(|round| round[place][kind]).collect());
            let ratios = rounds.map(|round| format!("{:.2}", round[place][kind] / round[0][kind])).join(", ");
            format!("{figure:.digits$} ({ratios})")
        });
        table.row(format_args!("{name} | {puts} | {ranges} | {watch}"));
    }
}
