//! The rules through the crate's public interface.

mod account_list;
mod admission;
mod rollout;

use proptest::test_runner::{Config, RngSeed};

/// The same cases on every run, so that a failure can be repeated.
fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(7450), failure_persistence: None, ..Config::default() }
}
