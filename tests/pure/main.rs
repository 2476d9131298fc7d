//! Tests with no socket, file or clock. Clusters run in the simulator, with every checker watching.

mod catch_up;
mod certificates;
mod checkers;
mod clients;
mod crypto;
mod decoders;
mod durability;
mod execution;
mod ordering;
mod seeds;
mod stage;
mod view_change;
