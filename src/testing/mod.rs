//! What the unit tests share.

use proptest::test_runner::{Config, RngSeed};

/// The same few cases on every run.
pub fn seeded() -> Config {
    Config { cases: 96, rng_seed: RngSeed::Fixed(0x656b73), failure_persistence: None, ..Config::default() }
}
