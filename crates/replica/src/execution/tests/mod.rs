mod etcd;
mod governance;
mod ledger;
mod ledger_model;
mod parties;
mod requests;
mod upgrade;

use proptest::test_runner::{Config, RngAlgorithm, TestRng, TestRunner};

fn seeded(cases: u32) -> TestRunner {
    let config = Config { cases, failure_persistence: None, ..Config::default() };
    TestRunner::new_with_rng(config, TestRng::deterministic_rng(RngAlgorithm::ChaCha))
}
