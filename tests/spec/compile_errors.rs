//! One mistake gives one error, at its own token, which says what to write.

/// After a change to a message, `TRYBUILD=overwrite cargo test --test spec -- --ignored` rewrites
/// the expected ones.
#[test]
#[ignore = "slow"]
fn each_mistake_gives_its_error() {
    trybuild::TestCases::new().compile_fail("tests/ui/*.rs");
}
