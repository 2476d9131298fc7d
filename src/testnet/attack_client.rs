//! Clients that attack, each as a process of its own so that its cost can be told from the cluster's.
//!
//! One reaches only a testnet's own loopback ports. It bypasses the relay, and comes from an address of its own.

use std::net::{Ipv4Addr, SocketAddr};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::time::Duration;

use quorate_app::log;
use quorate_client::clock::unix_time;
use quorate_client::config::Cluster;
use quorate_client::entropy::random_bytes;
use quorate_net::{Dialer, Frame, Link, Port};
use quorate_sim::adversary::hog;
use quorate_types::crypto::{PublicKey, SecretKey, Signature};
use quorate_types::limits::{KIB, MAX_REQUEST_FRAME_BYTES};
use quorate_types::membership::Membership;
use quorate_types::message::{Operations, Query, QueryRequest, Request, ToClient, ToReplica};
use quorate_types::{Height, codec};
use rand::{Rng, RngCore, SeedableRng};
use rand_chacha::ChaCha8Rng;
use tokio::io::AsyncWriteExt;
use tokio::task::JoinSet;

use super::folder::{TestnetFolder, new_key};
use super::ports::{FRONT, REAL};
use super::{TestnetError, name_of};

const OWN_ADDRESS: Ipv4Addr = Ipv4Addr::new(127, 0, 0, 2);
const REDIAL: Duration = Duration::from_millis(100);

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Attack {
    /// Sends full requests to every replica, and never waits for an answer
    Flood,
    /// The same, with a signature for each operation
    FloodSmall,
    /// Sends requests whose signatures are false
    BadSignatures,
    /// Connects to both ports with an unknown key, over and over
    Handshakes,
    /// Opens a thousand connections to each replica, and leaves a large frame unfinished on each
    Streams,
    /// Sends to some replicas only, again after it has run, with one nonce for many bodies, and over the size limit
    Confuse,
    /// Sends frames that do not decode
    Garbage,
    /// Asks for blocks as fast as they come
    Queries,
    /// Has reads of a large value ordered, so that every replica keeps the results; it has a granted key's allowance
    Hoard,
    /// Sends small operations that each read a large value
    Hog,
}

/// The process ends when this is dropped, or its standard input closes.
pub struct AttackClient(Child);

impl AttackClient {
    pub(super) fn start(program: &Path, attack: Attack, folder: &TestnetFolder) -> std::io::Result<Self> {
        let mut command = Command::new(program);
        command.args(["testnet", "attack-client", &name_of(attack), "--cluster"]).arg(folder.layout.cluster_file());
        command.arg("--key").arg(folder.attack_key()).stdin(Stdio::piped()).stdout(Stdio::null()).spawn().map(Self)
    }

    pub(super) fn pid(&self) -> u32 {
        self.0.id()
    }
}

impl Drop for AttackClient {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

struct Aim {
    attack: Attack,
    members: Arc<Membership>,
    key: SecretKey,
    dialer: Dialer,
}

/// Runs until it is dropped.
pub async fn attack(attack: Attack, cluster: &Cluster, key: SecretKey) -> Result<(), TestnetError> {
    let (members, mut tasks) = (cluster.members().clone(), JoinSet::new());
    let (ports, connections): (&[_], _) = match attack {
        Attack::Handshakes => (&[Port::Peers, Port::Clients], 128),
        Attack::Streams => (&[Port::Clients], 1000),
        _ => (&[Port::Clients], 2),
    };
    for (id, its_key) in members.all() {
        let front = cluster.addresses(id).peers.as_str().parse::<SocketAddr>().ok();
        let Some(front) = front.filter(|front| front.ip().is_loopback() && members.genesis().testnet) else {
            return Err(TestnetError::Other("only a testnet on this machine can be attacked".into()));
        };
        for &port in ports {
            let target = SocketAddr::new(front.ip(), front.port() + REAL - FRONT + u16::from(port == Port::Clients));
            let key = if attack == Attack::Handshakes { new_key() } else { key.clone() };
            let dialer = Dialer::new(port, members.tag(), key.clone()).bound_to(OWN_ADDRESS)?;
            let aim = Arc::new(Aim { attack, members: members.clone(), key, dialer });
            (0..connections).for_each(|_| drop(tasks.spawn(aim.clone().keep_at(target.to_string(), its_key))));
        }
    }
    tasks.join_all().await;
    Ok(())
}

impl Aim {
    async fn keep_at(self: Arc<Self>, address: String, key: PublicKey) {
        let mut rng = ChaCha8Rng::from_seed(random_bytes());
        loop {
            if let Ok(link) = self.dialer.dial(&address, key).await {
                self.abuse(link, &mut rng).await;
            }
            tokio::time::sleep(REDIAL).await;
        }
    }

    fn request(&self, nonce: [u8; 16], records: usize, rng: &mut ChaCha8Rng) -> Request {
        let (mut operations, mut record) = (Operations::default(), [0; 128]);
        rng.fill_bytes(&mut record);
        (0..records).for_each(|_| operations.push(log::ID, &record).expect("they fit"));
        self.sign(nonce, operations)
    }

    fn sign(&self, nonce: [u8; 16], operations: Operations) -> Request {
        let expiry = unix_time() + self.members.rules().usual_lifetime();
        Request::sign(self.members.cluster(), &self.key, nonce, expiry, operations)
    }

    /// Returns when the connection ends.
    async fn abuse(&self, Link { connection, mut streams, .. }: Link, rng: &mut ChaCha8Rng) -> Option<()> {
        let (mut send, mut receive) = streams.remove(0);
        let submit = |request| Frame::of(&ToReplica::Submit(request)).0.to_vec();
        let (sample, mut head) = (self.request([0; 16], 1, rng), Height::ZERO);
        for round in 0u64.. {
            let bytes = match self.attack {
                Attack::Flood => submit(self.request(rng.random(), 1024, rng)),
                Attack::FloodSmall => submit(self.request(rng.random(), 1, rng)),
                Attack::Hoard | Attack::Hog if round == 0 => submit(self.sign(rng.random(), hog::put_large_value(rng))),
                Attack::Hoard => submit(self.sign(rng.random(), hog::get_large_value())),
                Attack::Hog => submit(self.sign(rng.random(), hog::compare_large_value(hog::ALL_READS))),
                Attack::BadSignatures => {
                    let mut signature = sample.signature().0;
                    rng.fill_bytes(&mut signature[32..48]);
                    submit(Request::signed(sample.content().clone(), Signature(signature)))
                }
                Attack::Streams | Attack::Handshakes => {
                    send.write_u32_le(MAX_REQUEST_FRAME_BYTES as u32).await.ok()?;
                    send.write_all(&vec![0; 300 * KIB]).await.ok()?;
                    // None is ever granted.
                    return connection.open_bi().await.map(drop).ok();
                }
                Attack::Confuse => {
                    tokio::time::sleep(Duration::from_millis(20)).await;
                    match rng.random_range(0..100) {
                        0 => (MAX_REQUEST_FRAME_BYTES as u32 + 1).to_le_bytes().into(),
                        1..50 => submit(sample.clone()),
                        _ => submit(self.request([0; 16], 1, rng)),
                    }
                }
                Attack::Garbage => {
                    let mut bytes = codec::encode(&ToReplica::Submit(sample.clone()));
                    bytes.truncate(rng.random_range(0..bytes.len()));
                    bytes.iter_mut().skip(rng.random_range(0..100)).take(4).for_each(|byte| *byte = 0xff);
                    Frame::of(&bytes).0[4..].into()
                }
                Attack::Queries => {
                    let query = Query::Blocks { from: head.max(Height(51)) - 50, anchor: head };
                    let asks =
                        [ToReplica::Status, ToReplica::QueryRequest(QueryRequest { tag: round, query, skip: 0 })];
                    send.write_all(&asks.map(|ask| Frame::of(&ask).0).concat()).await.ok()?;
                    loop {
                        let mut frame =
                            vec![0; tokio::io::AsyncReadExt::read_u32_le(&mut receive).await.ok()? as usize];
                        receive.read_exact(&mut frame).await.ok()?;
                        match codec::decode(&frame).ok()? {
                            ToClient::Status(status) => head = status.height,
                            ToClient::QueryChunk(..) => break Vec::new(),
                            _ => {}
                        }
                    }
                }
            };
            send.write_all(&bytes).await.ok()?;
            tokio::task::coop::consume_budget().await;
        }
        None
    }
}
