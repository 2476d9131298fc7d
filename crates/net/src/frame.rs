//! Length-prefixed frames, and the budgets that bound how many wait in memory.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use borsh::BorshSerialize;
use bytes::Bytes;
use quinn::{RecvStream, SendStream};
use quorate_types::limits::KIB;
use quorate_types::{WireVersion, codec};
use tokio::io::{AsyncReadExt, AsyncWriteExt, BufReader, BufWriter};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc};
use tokio::time::timeout;

use crate::rate_limiter::RateLimiter;

/// A frame that is not read or written within this long ends its connection, and frees its budget.
const STALL: Duration = Duration::from_secs(30);
const BUFFER_BYTES: usize = 32 * KIB;

/// An encoded message with its length in front. Cheap to clone.
#[derive(Clone)]
pub struct Frame(pub Bytes);

impl Frame {
    pub fn of(message: &impl BorshSerialize) -> Self {
        Self(codec::encode(&(codec::encoded_len(message) as u32, message)).into())
    }
}

#[derive(Clone)]
pub struct Budget {
    /// Its own, and then those that it shares, the widest last.
    pools: Vec<Arc<Semaphore>>,
    /// The least that a frame costs, which bounds the number of small ones.
    least_cost: usize,
    /// While this is in debt, nothing more is read.
    rate_limiter: Option<Arc<RateLimiter>>,
}

/// Returns its share of a budget when it is dropped.
pub struct Permit([Option<OwnedSemaphorePermit>; 3]);

impl Budget {
    pub fn new(bytes: usize, frames: usize) -> Self {
        Self { pools: vec![Arc::new(Semaphore::new(bytes))], least_cost: bytes / frames, rate_limiter: None }
    }

    pub fn within(mut self, shared: [&Arc<Semaphore>; 2]) -> Self {
        self.pools.extend(shared.map(Arc::clone));
        self
    }

    pub fn paced_by(self, rate_limiter: &Arc<RateLimiter>) -> Self {
        Self { rate_limiter: Some(rate_limiter.clone()), ..self }
    }

    async fn take(&self, bytes: usize) -> Permit {
        let (cost, mut permit) = (bytes.max(self.least_cost) as u32, Permit(Default::default()));
        while let Some(debt) =
            self.rate_limiter.as_ref().map(|rate_limiter| rate_limiter.debt()).filter(|debt| !debt.is_zero())
        {
            tokio::time::sleep(debt).await;
        }
        for (held, pool) in permit.0.iter_mut().zip(&self.pools) {
            *held = Some(pool.clone().acquire_many_owned(cost).await.expect("it is never closed"));
        }
        permit
    }

    fn try_take(&self, bytes: usize) -> Option<Permit> {
        let (cost, mut permit) = (bytes.max(self.least_cost) as u32, Permit(Default::default()));
        for (held, pool) in permit.0.iter_mut().zip(&self.pools) {
            *held = Some(pool.clone().try_acquire_many_owned(cost).ok()?);
        }
        Some(permit)
    }
}

/// A frame's content. Its sender is held back for as long as this lives.
pub struct Received {
    pub bytes: Vec<u8>,
    _permit: Permit,
}

#[derive(Debug, thiserror::Error)]
pub enum ReadError {
    #[error("a frame of {size} bytes exceeds the limit of {limit}")]
    TooLarge { size: usize, limit: usize },
    #[error(transparent)]
    Closed(#[from] io::Error),
}

/// Runs until the stream fails.
pub async fn read_frames(stream: RecvStream, limit: usize, budget: Budget, deliver: impl Fn(Received)) -> ReadError {
    let mut stream = BufReader::with_capacity(BUFFER_BYTES, stream);
    loop {
        match read_frame(&mut stream, limit, &budget).await {
            Ok(frame) => deliver(frame),
            Err(error) => return error,
        }
    }
}

async fn read_frame(stream: &mut BufReader<RecvStream>, limit: usize, budget: &Budget) -> Result<Received, ReadError> {
    let size = stream.read_u32_le().await? as usize;
    if size > limit {
        return Err(ReadError::TooLarge { size, limit });
    }
    let permit = budget.take(size).await;
    let mut bytes = Vec::with_capacity(size);
    timeout(STALL, stream.take(size as u64).read_to_end(&mut bytes)).await.map_err(io::Error::from)??;
    if bytes.len() < size {
        return Err(io::Error::from(io::ErrorKind::UnexpectedEof).into());
    }
    Ok(Received { bytes, _permit: permit })
}

/// The queue in front of one stream.
#[derive(Clone)]
pub struct Outbox {
    frames: mpsc::UnboundedSender<(Frame, Permit)>,
    budget: Budget,
    wire_version: WireVersion,
}

impl Outbox {
    /// The future writes what is pushed, until the stream fails or the outbox is dropped.
    pub fn open(
        stream: SendStream,
        wire_version: WireVersion,
        budget: Budget,
    ) -> (Self, impl Future<Output = io::Result<()>>) {
        let (frames, mut queue) = mpsc::unbounded_channel::<(Frame, Permit)>();
        let writer = async move {
            let mut stream = BufWriter::with_capacity(BUFFER_BYTES, stream);
            while let Some((frame, _permit)) = queue.recv().await {
                let write = async {
                    if frame.0.len() >= BUFFER_BYTES {
                        stream.flush().await?;
                        // QUIC then shares the frame, where it would copy it for each peer.
                        return Ok(stream.get_mut().write_chunk(frame.0).await?);
                    }
                    stream.write_all(&frame.0).await?;
                    if queue.is_empty() { stream.flush().await } else { Ok(()) }
                };
                timeout(STALL, write).await??;
            }
            Ok(())
        };
        (Self { frames, budget, wire_version }, writer)
    }

    /// Whether the other end knows the messages that came with this version.
    pub fn speaks(&self, version: WireVersion) -> bool {
        self.wire_version >= version
    }

    /// Never waits. With no room, or no link, the frame is dropped. False if there was no room.
    pub fn push(&self, frame: &Frame) -> bool {
        self.budget.try_take(frame.0.len()).map(|permit| self.frames.send((frame.clone(), permit))).is_some()
    }
}
