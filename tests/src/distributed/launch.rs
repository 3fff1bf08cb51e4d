//! Starting ranks with Open MPI or MPICH. The scaling benchmark includes this file too.

use std::ffi::OsStr;
use std::path::Path;
use std::process::Command;

/// Hosts that reach one another by TCP.
pub struct Network<'a> {
    pub addresses: &'a [&'a str],
    /// What each host calls its end of the link.
    pub interface: &'a str,
    /// A program that runs a command on a host, as `rsh` does.
    pub remote_shell: &'a Path,
}

/// `mpirun` for `ranks` copies of `program`, which talk through this machine's shared memory only.
pub fn mpirun(ranks: usize, program: impl AsRef<OsStr>) -> Command {
    mpirun_over(None, ranks, program)
}

/// [`mpirun`], or with a `network`, a command for its first host that deals the ranks to the hosts in turn.
///
/// `FUSOR_MPIRUN` names the launcher, if the program was not built with the system's default MPI.
pub fn mpirun_over(network: Option<Network<'_>>, ranks: usize, program: impl AsRef<OsStr>) -> Command {
    let launcher = std::env::var_os("FUSOR_MPIRUN").unwrap_or("mpirun".into());
    let version = Command::new(&launcher).arg("--version").output();
    let mut command = Command::new(launcher);
    if version.is_ok_and(|version| version.stdout.starts_with(b"HYDRA")) {
        for_mpich(&mut command, network);
    } else {
        for_open_mpi(&mut command, network);
    }
    command
        .args(["--bind-to", "none", "-n", &ranks.to_string()])
        .arg(program)
        .env("MPIEXEC_TIMEOUT", "600")
        // Otherwise the search for the machine's topology opens X displays and every OpenCL driver.
        .env("HWLOC_COMPONENTS", "-gl,-opencl");
    command
}

fn for_open_mpi(command: &mut Command, network: Option<Network<'_>>) {
    command.args(["--allow-run-as-root", "--use-hwthread-cpus", "--oversubscribe", "--mca", "pml", "ob1"]);
    match network {
        None => command.args(["--mca", "btl", "self,vader", "--mca", "oob_tcp_if_include", "lo"]),
        Some(Network { addresses, interface, remote_shell }) => command
            .args(["--host", &addresses.join(","), "--map-by", "node", "--mca", "btl", "self,vader,tcp"])
            .args(["--mca", "oob_tcp_if_include", interface, "--mca", "btl_tcp_if_include", interface])
            .args(["--mca", "plm_rsh_agent"])
            .arg(remote_shell),
    };
}

fn for_mpich(command: &mut Command, network: Option<Network<'_>>) {
    match network {
        None => command.args(["-hosts", "127.0.0.1", "-iface", "lo"]).env("UCX_TLS", "self,sm"),
        // UCX would see that the hosts have one kernel, and share memory between them.
        Some(Network { addresses, interface, remote_shell }) => command
            .args(["-hosts", &addresses.join(","), "-iface", interface, "-launcher", "rsh", "-launcher-exec"])
            .arg(remote_shell)
            .envs([("UCX_TLS", "self,tcp"), ("UCX_NET_DEVICES", interface)]),
    };
}
