//! What lets anyone who has the cluster file check a result or a block, offline.
//!
//! All of it ends in a [`Seal`]: a header that more voters have signed than may lie.

mod ancestry;
mod block;
mod chain;
mod lineage;
mod receipt;
mod receipt_file;
mod seal;
pub mod text_forms;

pub use ancestry::Ancestry;
pub use block::{Applied, Block};
pub use chain::{Chain, Run};
pub use lineage::{Lineage, Unreached};
pub use receipt::{Inclusion, Receipt, ReceiptError};
pub use seal::Seal;
