//! Transfers through the gateway and the Python package, against the Rust client's in the same run.

use std::io::{BufRead, BufReader as LineReader};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicU64, Ordering};

use futures_util::future::join_all;
use quorate::loadgen::{self, Load, Task, Workload};
use quorate_types::membership::Mode;
use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;

use crate::lab::{Lab, TIMEOUT, program};
use crate::{DURATION, Table, WARM_UP, Wanted, load};

const ROUNDS: usize = 3;

#[derive(Clone, Copy)]
enum Way {
    Rust,
    Http { connections: u64, batch: Option<usize> },
    Python(&'static str),
}

const WAYS: [(&str, Way); 6] = [
    ("The Rust client, 8 × 1,024", Way::Rust),
    ("The batch route, 8 × 1,000", Way::Http { connections: 8, batch: Some(1000) }),
    ("Python's `submit_many`, 8 × 1,000", Way::Python("many")),
    ("Python's `transfer`, 2,000 tasks", Way::Python("asyncio")),
    ("Single calls, 200 connections", Way::Http { connections: 200, batch: None }),
    ("Single calls, 400 connections", Way::Http { connections: 400, batch: None }),
];

struct Gateway {
    process: Child,
    address: String,
    token: String,
}

impl Gateway {
    fn start(lab: &Lab) -> Self {
        let (mut command, layout) = (Command::new(program()), lab.replicas.layout());
        command.args(["gateway", "--json", "--listen", "127.0.0.1:0", "--timeout", "20s"]);
        command.arg("--cluster").arg(layout.cluster_file()).arg("--key").arg(layout.admin_key());
        let (mut process, mut line) = (command.stdout(Stdio::piped()).spawn().unwrap(), String::new());
        LineReader::new(process.stdout.as_mut().unwrap()).read_line(&mut line).unwrap();
        let said: Value = serde_json::from_str(&line).unwrap();
        let token = std::fs::read_to_string(said["token_file"].as_str().unwrap()).unwrap().trim().into();
        Self { process, address: said["url"].as_str().unwrap().trim_start_matches("http://").into(), token }
    }

    /// A bare HTTP/1.1 exchange, so that the load takes little from the cores that it shares.
    async fn post(&self, connection: &mut BufReader<TcpStream>, path: &str, body: &str) -> String {
        let (Self { address, token, .. }, length) = (self, body.len());
        let request = format!(
            "POST {path} HTTP/1.1\r\nhost: {address}\r\nauthorization: Bearer {token}\r\n\
             content-type: application/json\r\ncontent-length: {length}\r\n\r\n{body}"
        );
        connection.write_all(request.as_bytes()).await.unwrap();
        let mut head = String::new();
        while !head.ends_with("\r\n\r\n") {
            assert_ne!(connection.read_line(&mut head).await.unwrap(), 0, "the gateway hung up");
        }
        let length = head.lines().find_map(|line| line.strip_prefix("content-length: ")).unwrap();
        let mut answer = vec![0; length.parse().unwrap()];
        connection.read_exact(&mut answer).await.unwrap();
        String::from_utf8(answer).unwrap()
    }

    async fn rate(&self, load: Load, connections: u64, batch: Option<usize>) -> f64 {
        let made = &AtomicU64::new(0);
        let call = async |seed| {
            let mut connection = BufReader::new(TcpStream::connect(&self.address).await.unwrap());
            let rng = &mut ChaCha8Rng::seed_from_u64(seed);
            loop {
                let items = Vec::from_iter((0..batch.unwrap_or(1)).map(|_| as_json(Task::draw(&load, rng))));
                let answer = match batch {
                    Some(_) => {
                        self.post(&mut connection, "/v1/batch/transfers", &format!("[{}]", items.join(","))).await
                    }
                    None => self.post(&mut connection, "/v1/transfers", &items[0]).await,
                };
                assert_eq!(answer.matches(r#""status":"posted""#).count(), items.len(), "{answer:.300}");
                made.fetch_add(items.len() as u64, Ordering::Relaxed);
            }
        };
        let count = async {
            tokio::time::sleep(WARM_UP).await;
            made.store(0, Ordering::Relaxed);
            tokio::time::sleep(DURATION).await;
            made.load(Ordering::Relaxed) as f64 / DURATION.as_secs_f64()
        };
        tokio::select! {
            rate = count => rate,
            _ = join_all((0..connections).map(call)) => unreachable!("they call for ever"),
        }
    }
}

impl Drop for Gateway {
    fn drop(&mut self) {
        let _ = self.process.kill().and_then(|()| self.process.wait());
    }
}

fn as_json(task: Task) -> String {
    let Task::Transfer(transfer) = task else { unreachable!("the load is of transfers") };
    let legs =
        transfer.legs.iter().map(|leg| json!({"from": leg.from, "to": leg.to, "amount": leg.amount.to_string()}));
    json!({"id": transfer.id, "legs": Vec::from_iter(legs), "memo": transfer.memo}).to_string()
}

/// With the wheel that `make python` has built.
fn python_rate(lab: &Lab, load: Load, mode: &str) -> f64 {
    let (root, layout) = (Path::new(env!("CARGO_MANIFEST_DIR")), lab.replicas.layout());
    let mut command = Command::new(root.join("benches/with-wheel"));
    command.arg(root.join("benches/transfers.py")).args([layout.cluster_file(), layout.admin_key()]);
    command.args([load.keys.to_string(), DURATION.as_secs().to_string(), mode.into()]);
    String::from_utf8(command.stderr(Stdio::inherit()).output().unwrap().stdout).unwrap().trim().parse().unwrap()
}

/// Each on a new cluster, since a ledger slows as it grows.
async fn rate(way: Way) -> f64 {
    let (lab, load) = (Lab::smallest(Mode::Pbft), Load { keys: 100_000, ..load(Workload::Transfer, 8, 1024) });
    drop(loadgen::connect(&lab.cluster, std::slice::from_ref(&lab.key), TIMEOUT, load).await.unwrap());
    match way {
        Way::Rust => lab.run(load).await.ops_per_s,
        Way::Http { connections, batch } => Gateway::start(&lab).rate(load, connections, batch).await,
        Way::Python(mode) => python_rate(&lab, load, mode),
    }
}

pub async fn measure(wanted: &Wanted) {
    if !wanted.has("interfaces") {
        return;
    }
    let mut rounds = [[0.0; WAYS.len()]; ROUNDS];
    for round in &mut rounds {
        for (figure, (_, way)) in round.iter_mut().zip(WAYS) {
            *figure = rate(way).await;
        }
    }
    let mut table = Table::of("Through | Transfers a second | Of the Rust client's, in each round");
    for (place, (name, _)) in WAYS.into_iter().enumerate() {
        let mut rates = rounds.map(|round| round[place]);
        rates.sort_by(f64::total_cmp);
        let ratios = rounds.map(|round| format!("{:.2}", round[place] / round[0])).join(", ");
        table.row(format_args!("{name} | {:.0} | {ratios}", rates[ROUNDS / 2]));
    }
}
