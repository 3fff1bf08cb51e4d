//! `cargo xtask semver REV`.

use anyhow::{Context, Result};
use pico_args::Arguments;
use xshell::{Shell, cmd};

pub fn run(shell: &Shell, mut args: Arguments) -> Result<()> {
    let revision: String = args.free_from_str().context("name the commit to compare with")?;
    let options = args.finish();
    cmd!(shell, "cargo semver-checks --version")
        .read()
        .context("install it with `cargo install --locked cargo-semver-checks`")?;
    // `Error`, `DType` and the device descriptions are re-exported from fusor-core, and the tool
    // does not follow an item into another crate.
    let packages = ["--package", "fusor", "--package", "fusor-core"];
    // Whatever the version numbers say, nothing may break.
    Ok(cmd!(
        shell,
        "cargo semver-checks {packages...} --baseline-rev {revision} --release-type minor {options...}"
    )
    .run()?)
}
