//! The files that only operators and admins handle: `node.toml`, cards, proposals, and the folder that `init` makes.

mod card;
pub mod layout;
mod node;
mod proposal;

pub use card::Card;
pub use node::NodeConfig;
pub use proposal::SignedProposal;
