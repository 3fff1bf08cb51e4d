//! `cargo xtask demo` and `cargo xtask test --platform browser`. They see to the tools, and leave the rest to `bin/browser`.

use std::ffi::OsString;

use anyhow::{Result, ensure};
use pico_args::Arguments;
use xshell::{Shell, cmd};

use crate::{platform, setup};

pub const TARGET: &str = "wasm32-unknown-unknown";
/// Debian's.
const PACKAGES: [&str; 3] = ["chromium", "chromium-driver", "fonts-dejavu-core"];
const PROGRAM: [&str; 6] = ["run", "--quiet", "--package=xtask", "--bin=browser", "--features=browser", "--"];

pub fn demo(shell: &Shell, mut args: Arguments) -> Result<()> {
    let port = args.opt_value_from_str("--port")?.unwrap_or(8000_u16).to_string();
    crate::finish(args)?;
    platform::require_target(shell, TARGET, true)?;
    Ok(cmd!(shell, "cargo {PROGRAM...} serve {port}").run()?)
}

/// With any `suite_args`, only the conformance suite runs. `demo` alone tests only the demo.
pub fn test(shell: &Shell, is_set_up: bool, suite_args: &[OsString]) -> Result<()> {
    let has_driver = || cmd!(shell, "chromedriver --version").quiet().ignore_stderr().read().is_ok();
    if is_set_up && !has_driver() {
        setup::install(shell, &PACKAGES)?;
    }
    ensure!(has_driver(), "chromedriver does not run; on Debian, --setup installs {}", PACKAGES.join(" "));
    platform::require_target(shell, TARGET, is_set_up)?;
    if suite_args != ["demo"] {
        cmd!(shell, "cargo {PROGRAM...} test-suite {suite_args...}").run()?;
    }
    if suite_args.is_empty() || suite_args == ["demo"] {
        cmd!(shell, "cargo {PROGRAM...} test-demo").run()?;
    }
    Ok(())
}
