//! Gives plain `cargo test` the CPU's share of the suite, which needs no drivers.

use std::process::Command;

#[test]
fn conformance_on_the_cpu() {
    let mut suite = Command::new(env!("CARGO_BIN_EXE_conformance"));
    let status = suite.args(["--backend", "cpu", "--variant", "plain", "--quick"]).status().unwrap();
    assert!(status.success());
}
