//! Installs what the tests need on Debian or Ubuntu.

use anyhow::{Context, Result};
use xshell::{Shell, cmd};

/// PoCL, lavapipe, their loaders and checkers, what the `mpi` feature builds and runs with, and
/// pip to fetch NVRTC.
pub const DRIVERS: &[&str] = &[
    "pocl-opencl-icd",
    "ocl-icd-libopencl1",
    "clinfo",
    "oclgrind",
    "mesa-vulkan-drivers",
    "libvulkan1",
    "libopenmpi-dev",
    "openmpi-bin",
    "libclang-dev",
    "pkg-config",
    "python3-pip",
];

pub fn install(shell: &Shell, packages: &[&str]) -> Result<()> {
    let format = "${db:Status-Status} ${Package}\n";
    let states = cmd!(shell, "dpkg-query --show --showformat {format}").read().with_context(|| {
        format!("--setup needs Debian or Ubuntu; elsewhere install the likes of {}", packages.join(" "))
    })?;
    let installed: Vec<_> = states.lines().filter_map(|line| line.strip_prefix("installed ")).collect();
    let missing: Vec<_> = packages.iter().filter(|package| !installed.contains(package)).collect();
    if missing.is_empty() {
        return Ok(());
    }
    let launcher = if cmd!(shell, "id -u").read()? == "0" { "env" } else { "sudo" };
    cmd!(shell, "{launcher} apt-get update").run()?;
    let install =
        ["DEBIAN_FRONTEND=noninteractive", "apt-get", "install", "--yes", "--no-install-recommends"];
    Ok(cmd!(shell, "{launcher} {install...} {missing...}").run()?)
}
