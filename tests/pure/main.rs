//! Tests that cross the crates, and need no process: the pinned formats, the decoders, and the files that people write.

mod decoders;
mod files;
mod formats;
mod testnet;
