//! `cargo xtask lint`.

use anyhow::Result;
use pico_args::Arguments;
use xshell::{Shell, cmd};

pub fn run(shell: &Shell, args: Arguments) -> Result<()> {
    crate::finish(args)?;
    cmd!(shell, "cargo fmt --all --check").run()?;
    cmd!(shell, "cargo clippy --workspace --all-targets -- -D warnings").run()?;
    cmd!(shell, "cargo doc --package fusor --no-deps").env("RUSTDOCFLAGS", "-D warnings").run()?;
    Ok(())
}
