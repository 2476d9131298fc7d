//! Three etcd nodes on loopback, with default settings, which sync every write.
//!
//! The load comes from the same generator as Quorate's, as bare gRPC calls to the leader. `etcdctl`'s own
//! load tests would spend much of the machine on the client.

use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use bytes::Bytes;
use futures_util::future::join_all;
use h2::client::SendRequest;
use prost::Message;
use quorate::config::layout::PORTS_PER_REPLICA;
use quorate::loadgen::{self, Load, Performed, Report, Service, Task};
use quorate::testnet::PortRange;
use tokio::net::TcpStream;

const NODES: u16 = 3;
const START_ATTEMPTS: usize = 100;

/// The fields of etcd's `PutRequest` that a plain put sets.
#[derive(Message)]
struct Put {
    #[prost(bytes, tag = 1)]
    key: Vec<u8>,
    #[prost(bytes, tag = 2)]
    value: Vec<u8>,
}

pub struct Etcd {
    nodes: Vec<Child>,
    ports: PortRange,
}

impl Etcd {
    pub fn start(folder: &Path) -> Self {
        Self::with_flags(folder, &[])
    }

    /// With flags for TLS, each node also serves that, on the port after its plain one.
    pub fn with_flags(folder: &Path, tls: &[String]) -> Self {
        let mut etcd = Self { nodes: Vec::new(), ports: PortRange::reserve(NODES).unwrap() };
        let peer_url = |node| format!("http://127.0.0.1:{}", etcd.ports.base + PORTS_PER_REPLICA * node);
        let members: Vec<_> = (0..NODES).map(|node| format!("node-{node}={}", peer_url(node))).collect();
        for node in 0..NODES {
            let (name, client_url) = (format!("node-{node}"), format!("http://{}", etcd.address(node)));
            let mut command = Command::new("etcd");
            command
                .args(["--name", &name, "--initial-cluster", &members.join(","), "--data-dir"])
                .arg(folder.join(&name));
            command.args(["--listen-peer-urls", &peer_url(node), "--initial-advertise-peer-urls", &peer_url(node)]);
            let secure = format!(",https://127.0.0.1:{}", etcd.ports.base + PORTS_PER_REPLICA * node + 2);
            let urls = client_url.clone() + if tls.is_empty() { "" } else { &secure };
            command.args(["--listen-client-urls", &urls, "--advertise-client-urls", &client_url]).args(tls);
            etcd.nodes.push(command.stderr(Stdio::null()).spawn().expect("etcd is on the path"));
        }
        etcd
    }

    pub async fn run(&self, load: Load) -> Report {
        let (leader, mut connections) = (self.leader().await, Vec::new());
        for _ in 0..load.clients {
            let socket = TcpStream::connect(&leader).await.unwrap();
            socket.set_nodelay(true).unwrap();
            let (requests, connection) = h2::client::handshake(socket).await.unwrap();
            tokio::spawn(connection);
            connections.push(Connection(requests));
        }
        loadgen::drive(&connections, load).await
    }

    /// Writes a second, by etcd's own load test. It takes a minute.
    pub fn check_perf(&self) -> f64 {
        let endpoints = Vec::from_iter((0..NODES).map(|node| self.address(node))).join(",");
        let mut check = Command::new("etcdctl");
        let output = check.args(["check", "perf", "--load", "xl", "--endpoints", &endpoints]).output().unwrap().stdout;
        let output = String::from_utf8_lossy(&output);
        output.split_once(" writes/s").and_then(|(before, _)| before.rsplit(' ').next()?.parse().ok()).expect(&output)
    }

    fn address(&self, node: u16) -> String {
        format!("127.0.0.1:{}", self.ports.base + PORTS_PER_REPLICA * node + 1)
    }

    pub async fn leader(&self) -> String {
        let leads = |address: &String| {
            let status = Command::new("etcdctl").args(["endpoint", "status", "--endpoints", address]).output().unwrap();
            String::from_utf8_lossy(&status.stdout).split(", ").nth(4) == Some("true")
        };
        for _ in 0..START_ATTEMPTS {
            tokio::time::sleep(Duration::from_millis(200)).await;
            if let Some(leader) = (0..NODES).map(|node| self.address(node)).find(leads) {
                return leader;
            }
        }
        panic!("etcd elected no leader");
    }
}

impl Drop for Etcd {
    fn drop(&mut self) {
        for node in &mut self.nodes {
            let _ = node.kill().and_then(|()| node.wait());
        }
    }
}

#[derive(Clone)]
struct Connection(SendRequest<Bytes>);

impl Connection {
    async fn put(&self, put: Put) -> Result<bool, h2::Error> {
        let head =
            http::Request::post("http://127.0.0.1/etcdserverpb.KV/Put").header("content-type", "application/grpc");
        let (response, mut body) = self.0.clone().ready().await?.send_request(head.body(()).unwrap(), false)?;
        let uncompressed = [0];
        body.send_data(
            [&uncompressed[..], &(put.encoded_len() as u32).to_be_bytes(), &put.encode_to_vec()].concat().into(),
            true,
        )?;
        let mut answer = response.await?.into_body();
        while let Some(chunk) = answer.data().await {
            answer.flow_control().release_capacity(chunk?.len())?;
        }
        Ok(answer.trailers().await?.is_some_and(|trailers| trailers.get("grpc-status").is_some_and(|code| code == "0")))
    }
}

impl Service for Connection {
    async fn perform(&mut self, tasks: Vec<Task>) -> Vec<Performed> {
        let put = async |task| {
            let Task::Put(key, value) = task else { panic!("only puts are compared") };
            match self.put(Put { key: key.into(), value }).await {
                Ok(true) => Performed::Untraced,
                _ => Performed::Failed,
            }
        };
        join_all(tasks.into_iter().map(put)).await
    }
}
