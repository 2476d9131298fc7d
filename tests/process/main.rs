//! Tests of the real binary, on QUIC over loopback and on RocksDB.

mod audit;
mod bad_input;
mod commands;
mod crashes;
mod lab;
mod ledger;
mod liars;
mod modes;
mod permissions;
mod receipts;
mod simulator;
mod store;
mod streams;
mod transport;
