//! Drops an `:authority` that is not one from a client's HTTP/2 requests, which hyper would refuse.
//!
//! Version 3.5.0 of etcd's Go client sends its list of endpoints there, and programs such as CoreDNS 1.8 are built with it.
//! Only a connection whose first request does so is rewritten.

use std::io::{self, Cursor};

use axum::http::uri::Authority;
use futures_util::stream;
use loona_hpack::{Decoder, Encoder};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite};
use tokio_util::io::StreamReader;

const PREFACE_BYTES: usize = 24;
const HEAD_BYTES: usize = 9;
/// Those that hyper tells its clients.
const MAX_FRAME_BYTES: usize = 16_384;
const MAX_TABLE_BYTES: usize = 4096;

const HEADERS: u8 = 1;
const END_STREAM: u8 = 1;
const END_HEADERS: u8 = 4;

enum Stage {
    Preface,
    BeforeFirstRequest,
    Rewriting,
    Passing,
}

struct Requests<R> {
    reader: R,
    stage: Stage,
    decoder: Decoder<'static>,
    encoder: Encoder<'static>,
}

impl<R: AsyncRead + Unpin> Requests<R> {
    async fn exactly(&mut self, length: usize) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; length];
        self.reader.read_exact(&mut bytes).await.map(|_| bytes)
    }

    /// Nothing at the end.
    async fn next(&mut self) -> io::Result<Vec<u8>> {
        match self.stage {
            Stage::Preface => {
                self.stage = Stage::BeforeFirstRequest;
                self.exactly(PREFACE_BYTES).await
            }
            Stage::BeforeFirstRequest | Stage::Rewriting => self.frame().await,
            Stage::Passing => {
                let mut bytes = Vec::with_capacity(MAX_FRAME_BYTES);
                self.reader.read_buf(&mut bytes).await.map(|_| bytes)
            }
        }
    }

    async fn frame(&mut self) -> io::Result<Vec<u8>> {
        let mut head = self.exactly(HEAD_BYTES).await?;
        let length = u32::from_be_bytes([0, head[0], head[1], head[2]]) as usize;
        if length > MAX_FRAME_BYTES {
            return Err(io::ErrorKind::InvalidData.into());
        }
        let mut payload = self.exactly(length).await?;
        if head[3] == HEADERS {
            // That client sends each request's headers in one plain frame.
            let block =
                (head[4] & !END_STREAM == END_HEADERS).then(|| self.without_false_authority(&payload)).flatten();
            match (block, &self.stage) {
                (Some((block, true)), _) | (Some((block, _)), Stage::Rewriting) => {
                    head[..3].copy_from_slice(&(block.len() as u32).to_be_bytes()[1..]);
                    (payload, self.stage) = (block, Stage::Rewriting);
                }
                (None, Stage::Rewriting) => return Err(io::ErrorKind::InvalidData.into()),
                _ => self.stage = Stage::Passing,
            }
        }
        Ok([head, payload].concat())
    }

    /// With whether it had one.
    fn without_false_authority(&mut self, block: &[u8]) -> Option<(Vec<u8>, bool)> {
        let (mut rewritten, mut had_one) = (Vec::new(), false);
        let decoded = self.decoder.decode_with_cb(block, |name, value| {
            if *name == *b":authority" && Authority::try_from(&*value).is_err() {
                had_one = true;
            } else if rewritten.len() <= MAX_FRAME_BYTES {
                self.encoder.encode_header_into((&name, &value), &mut rewritten).expect("a Vec takes any bytes");
            }
        });
        (decoded.is_ok() && rewritten.len() <= MAX_FRAME_BYTES).then_some((rewritten, had_one))
    }
}

pub fn tolerant(connection: impl AsyncRead + AsyncWrite + Send) -> impl AsyncRead + AsyncWrite + Unpin + Send {
    let ((reader, writer), mut decoder) = (tokio::io::split(connection), Decoder::new());
    decoder.set_max_allowed_table_size(MAX_TABLE_BYTES);
    let requests = Requests { reader, stage: Stage::Preface, decoder, encoder: Encoder::new() };
    let pieces = stream::try_unfold(requests, async |mut requests| {
        let piece = requests.next().await?;
        io::Result::Ok((!piece.is_empty()).then_some((Cursor::new(piece), requests)))
    });
    tokio::io::join(StreamReader::new(Box::pin(pieces)), writer)
}
