//! `cargo xtask ulp`.

use anyhow::Result;
use pico_args::Arguments;
use xshell::{Shell, cmd};

pub fn run(shell: &Shell, args: Arguments) -> Result<()> {
    let args = args.finish();
    Ok(cmd!(shell, "cargo run --release --package fusor-tests -- ulp {args...}").run()?)
}
