//! Tests of the real binary, on QUIC over loopback and on RocksDB.

mod audit;
mod backups;
mod bad_input;
mod ceremony;
mod changes;
mod commands;
mod crashes;
mod help;
mod lab;
mod ledger;
mod liars;
mod load;
mod modes;
mod permissions;
mod receipts;
mod recovery;
mod samples;
mod simulator;
mod store;
mod streams;
mod structure;
mod testnet;
mod transport;
