//! Watches. Every event comes from equal answers of more voters than may lie, for revisions that are known to exist.
//!
//! One task reads each new revision, and queues it for the streams that watch its keys. A stream that starts in the past,
//! or whose queue is full, reads the history for itself, as fast as its client takes it.

mod history;
mod hub;
mod stream;

pub use hub::Hub;
