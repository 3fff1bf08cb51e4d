//! Starting ranks on this machine alone. The scaling benchmark includes this file too.

use std::ffi::OsStr;
use std::process::Command;

/// Open MPI's `mpirun` for `ranks` copies of `program`, which talk through shared memory only.
pub fn mpirun(ranks: usize, program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new("mpirun");
    command
        .args(["--allow-run-as-root", "--use-hwthread-cpus", "--oversubscribe", "--bind-to", "none"])
        .args(["--mca", "pml", "ob1", "--mca", "btl", "self,vader", "--mca", "oob_tcp_if_include", "lo"])
        .args(["--timeout", "600", "-n", &ranks.to_string()])
        .arg(program)
        // Otherwise the search for the machine's topology opens X displays and every OpenCL driver.
        .env("HWLOC_COMPONENTS", "-gl,-opencl");
    command
}
