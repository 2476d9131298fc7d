//! What lets anyone who has the cluster file check a result or a block, offline.
//!
//! All of it ends in a [`HeaderProof`]: a header that more voters have signed than may lie.

mod block;
mod chain;
mod epoch_chain;
mod header_proof;
mod history_proof;
mod receipt;
mod receipt_file;
pub mod text_forms;

pub use block::{Applied, Block};
pub use chain::{Chain, Run};
pub use epoch_chain::{EpochChain, Unreached};
pub use header_proof::HeaderProof;
pub use history_proof::HistoryProof;
pub use receipt::{Inclusion, Receipt, ReceiptError};
