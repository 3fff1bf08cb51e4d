//! `cargo xtask test --platform cluster`: the MPI tests with each library, on one host and on two.

use std::ffi::OsString;

use anyhow::{Context, Result};
use xshell::{Shell, cmd};

use crate::setup;

/// Debian and Ubuntu give MPICH the lower priority, so `mpicc` and `mpirun` remain Open MPI's.
const PACKAGES: &[&str] =
    &["libopenmpi-dev", "openmpi-bin", "libmpich-dev", "mpich", "libclang-dev", "iproute2", "util-linux"];

/// The endings that Debian and Ubuntu give to each library's `mpicc` and `mpirun`.
const LIBRARIES: [&str; 2] = ["openmpi", "mpich"];

/// The backends have no part in how bytes get from rank to rank.
const SELECTION: [&str; 5] = [
    "--package=fusor",
    "--package=fusor-tests",
    "--no-default-features",
    "--features=fusor-tests/mpi",
    "--test=mpi",
];

/// `test_args` go to the test harness.
pub fn test(shell: &Shell, is_set_up: bool, test_args: &[OsString]) -> Result<()> {
    if is_set_up {
        setup::install(shell, PACKAGES)?;
    }
    for library in LIBRARIES {
        let found = cmd!(shell, "mpicc.{library} -show").quiet().ignore_stderr().read();
        found.with_context(|| format!("{library} is missing; --setup installs {}", PACKAGES.join(" ")))?;
    }
    let this = std::env::current_exe()?;
    let target = this.ancestors().nth(2).context("xtask is in Cargo's target folder")?;
    for library in LIBRARIES {
        println!("MPI tests with {library}");
        shell.set_var("MPICC", format!("mpicc.{library}"));
        shell.set_var("FUSOR_MPIRUN", format!("mpirun.{library}"));
        // `mpi-sys` is not built again when `MPICC` changes.
        shell.set_var("CARGO_TARGET_DIR", target.join(library));
        cmd!(shell, "cargo build {SELECTION...} --example heat_mpi --example cg_mpi").run()?;
        let harness = ["--include-ignored", "--skip", "a_message_past_2_31_elements", "--test-threads=1"];
        cmd!(shell, "cargo test {SELECTION...} -- {harness...} {test_args...}").run()?;
    }
    Ok(())
}
