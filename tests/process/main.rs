//! Tests of the real binary, on QUIC over loopback and on RocksDB.

mod bad_input;
mod commands;
mod crashes;
mod lab;
mod liars;
mod modes;
mod simulator;
mod transport;
