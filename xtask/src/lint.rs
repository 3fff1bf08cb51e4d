//! `cargo xtask lint`.

use anyhow::Result;
use pico_args::Arguments;
use xshell::{Shell, cmd};

use crate::{features, layers, platform, python};

pub fn run(shell: &Shell, args: Arguments) -> Result<()> {
    crate::finish(args)?;
    layers::check(shell)?;
    python::lint(shell)?;
    let everything = &features::everything(shell)?;
    cmd!(shell, "cargo fmt --all --check").run()?;
    cmd!(shell, "cargo clippy {everything...} --all-targets -- -D warnings").run()?;
    cmd!(shell, "cargo check {everything...}").run()?;
    cmd!(shell, "cargo doc {everything...} --lib --no-deps").env("RUSTDOCFLAGS", "-D warnings").run()?;
    platform::lint(shell)?;
    Ok(cmd!(shell, "cargo clippy --package fusor --no-default-features -- -D warnings").run()?)
}
