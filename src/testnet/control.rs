//! Keeps a testnet running, and takes orders for it on a Unix socket in its folder.
//!
//! Both sides work from inside that folder, since a socket's path may be only about a hundred bytes long.

use std::io::{self, Read, Write};
use std::path::Path;
use std::time::Duration;

use quorate_types::ReplicaId;
use quorate_types::membership::{Mode, Rules};
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{UnixListener, UnixStream};

use super::folder::{Shape, TestnetFolder};
use super::running::Testnet;
use super::{Fault, Programs, TestnetError};

pub const SOCKET: &str = "control.sock";
const MAX_ORDER_BYTES: u64 = 16_384;
const PATIENCE: Duration = Duration::from_secs(60);
const ORDER_TIMEOUT: Duration = Duration::from_secs(2);
const RETAIN_BLOCKS: u64 = 1000;

#[derive(Serialize, Deserialize)]
pub enum Order {
    Begin(Fault),
    Heal,
    Down,
}

/// Returns what was done in words, or why it was not.
pub fn give(order: &Order) -> io::Result<Result<String, String>> {
    let mut stream = std::os::unix::net::UnixStream::connect(SOCKET)?;
    stream.write_all(&serde_json::to_vec(order)?)?;
    stream.shutdown(std::net::Shutdown::Write)?;
    stream.set_read_timeout(Some(PATIENCE))?;
    Ok(serde_json::from_reader(stream.take(MAX_ORDER_BYTES))?)
}

/// Runs until it is ordered down. It calls `ready` once the cluster serves.
pub async fn serve(program: &Path, mode: Mode, founders: ReplicaId, ready: impl FnOnce()) -> Result<(), TestnetError> {
    let listener = UnixListener::bind(SOCKET)?;
    let (rules, view_timeout) = (Rules::for_voters(founders.into()), Duration::from_secs(1));
    let (programs, retain_blocks) = (Programs::only(program), RETAIN_BLOCKS);
    let rules_version = programs.first_version;
    let shape =
        Shape { mode, founders, room: founders, view_timeout, retain_blocks, load_keys: 0, rules, rules_version };
    let mut testnet = Testnet::new(&programs, TestnetFolder::create(Path::new("."), shape)?)?;
    testnet.launch()?;
    testnet.until_up(PATIENCE).await?;
    ready();
    for number in 0.. {
        let (mut stream, _) = listener.accept().await?;
        let Ok(Some(order)) = tokio::time::timeout(ORDER_TIMEOUT, read_order(&mut stream)).await else { continue };
        testnet.casualties();
        let done = match &order {
            Order::Begin(fault) => match fault.check(founders) {
                Ok(()) => testnet.begin(number, fault).await,
                Err(cause) => Err(TestnetError::Other(cause)),
            },
            Order::Heal => testnet.heal(true).and_then(|()| testnet.launch()).map(|()| "every fault has ended".into()),
            Order::Down => testnet.halt().map(|()| "the testnet is down".into()),
        };
        let answer = serde_json::to_vec(&done.map_err(|error| error.to_string())).expect("it is text");
        let _ = stream.write_all(&answer).await;
        if let Order::Down = order {
            break;
        }
    }
    Ok(())
}

async fn read_order(stream: &mut UnixStream) -> Option<Order> {
    let mut bytes = Vec::new();
    stream.take(MAX_ORDER_BYTES).read_to_end(&mut bytes).await.ok()?;
    serde_json::from_slice(&bytes).ok()
}
