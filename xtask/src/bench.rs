//! `cargo xtask bench`: builds the `fusor-bench` binary and hands it the arguments.

use std::env::consts::EXE_SUFFIX;
use std::ffi::OsString;

use anyhow::Result;
use pico_args::Arguments;
use xshell::{Shell, cmd};

pub const SUMMARY: &str =
    concat!("the benchmarks, with their results checked\n\n", include_str!("../../bench/usage.txt"));

pub fn run(shell: &Shell, mut args: Arguments) -> Result<()> {
    let backends: Vec<String> = args.values_from_str("--backend")?;
    let mut passed: Vec<OsString> = backends.iter().map(|list| format!("--backend={list}").into()).collect();
    if args.contains("--rust-peers") {
        let folders = ["--manifest-path", "bench/peers/rust/Cargo.toml", "--target-dir", "target/rust-peers"];
        cmd!(shell, "cargo build --release {folders...}").run()?;
        passed.push(format!("--rust-peers=target/rust-peers/release/rust-peers{EXE_SUFFIX}").into());
    }
    passed.extend(args.finish());

    // Only the backends asked for are built.
    let mut features = Vec::new();
    if !backends.is_empty() {
        let asked = backends.join(",").to_lowercase();
        let named: Vec<_> =
            ["wgpu", "opencl", "cuda"].into_iter().filter(|name| asked.contains(name)).collect();
        features = vec!["--no-default-features".to_owned(), format!("--features=linalg,{}", named.join(","))];
    }
    Ok(cmd!(shell, "cargo run --release --package fusor-bench {features...} -- {passed...}").run()?)
}
