//! Tests with no socket, file or clock. Clusters run in the simulator, with every checker watching.

mod catch_up;
mod certificates;
mod chain;
mod checkers;
mod clients;
mod crypto;
mod decoders;
mod durability;
mod election;
mod epochs;
mod execution;
mod fairness;
mod fast_reads;
mod governance;
mod learners;
mod leases;
mod ledger;
mod ordering;
mod paxos;
mod rejoin;
mod rights;
mod seeds;
mod stage;
mod synod;
mod testnet;
mod view_change;
