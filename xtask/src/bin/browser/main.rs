//! Builds pages of wasm, serves them, and tests them in Chromium. `cargo xtask` runs it, at the workspace's root.

mod chromium;
mod demo;
mod server;
mod site;
mod suite;

use anyhow::{Result, bail};
use xshell::Shell;

fn main() -> Result<()> {
    let (shell, args) = (Shell::new()?, Vec::from_iter(std::env::args().skip(1)));
    match &Vec::from_iter(args.iter().map(String::as_str))[..] {
        ["serve", port] => demo::serve(&shell, port.parse()?),
        ["test-demo"] => demo::test(&shell),
        ["test-suite", suite_args @ ..] => suite::test(&shell, suite_args),
        _ => bail!("use `cargo xtask demo` or `cargo xtask test --platform browser`"),
    }
}
