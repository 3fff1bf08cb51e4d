//! Two hosts on one machine: network namespaces, joined by a veth pair and by nothing else.
//!
//! The namespaces have no names. Each lasts as long as a process that waits for this one's end, so
//! the system removes them and their link even if the test is killed.

use std::ffi::OsStr;
use std::fs;
use std::io::{BufRead, BufReader};
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use fusor_tests::distributed::launch::{Network, mpirun_over};

/// From the range that is kept for examples. They are the hosts' names too.
const ADDRESSES: [&str; 2] = ["192.0.2.1", "192.0.2.2"];
const INTERFACE: &str = "veth0";
/// Gives a process the folder of the hosts that its jobs are to run on.
const VARIABLE: &str = "FUSOR_TEST_HOSTS";

/// Runs on a new host. MPI libraries look for the link in `/sys`, which shows the network of its mounter.
const BOOT: &str = r#"set -e
echo "$0" > /proc/sys/kernel/hostname
mount -t sysfs sysfs /sys
mount -t tmpfs tmpfs /dev/shm
ip link set lo up
echo up
read _"#;

/// `rsh HOST WORDS...`. The file that is named after the host holds the id of its process.
const REMOTE_SHELL: &str = r#"#!/bin/sh
process=$(cat "${0%/*}/$1") && shift && exec nsenter --target "$process" --net --uts --mount --wd sh -c "$*"
"#;

/// The processes that keep the hosts in being.
pub struct Cluster {
    keepers: Vec<Child>,
    folder: tempfile::TempDir,
}

impl Cluster {
    /// An error says why this system or user may not have namespaces. Any other failure panics.
    pub fn new() -> Result<Self, String> {
        let unshare = ["--net", "--uts", "--mount"];
        run(Command::new("ip").arg("-Version"))?;
        run(Command::new("unshare").args(unshare).args(["mount", "-t", "sysfs", "sysfs", "/sys"]))?;

        let mut cluster = Self { keepers: Vec::new(), folder: tempfile::tempdir().unwrap() };
        let hosts = Hosts(cluster.folder.path().into());
        fs::write(hosts.remote_shell(), REMOTE_SHELL).unwrap();
        fs::set_permissions(hosts.remote_shell(), fs::Permissions::from_mode(0o700)).unwrap();
        for address in ADDRESSES {
            let mut keeper = Command::new("unshare");
            keeper.args(unshare).args(["sh", "-c", BOOT, address]);
            cluster.keepers.push(keeper.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap());
            let keeper = cluster.keepers.last_mut().unwrap();
            let said = BufReader::new(keeper.stdout.take().unwrap()).lines().next();
            assert!(said.is_some(), "{address} did not come up");
            fs::write(hosts.0.join(address), keeper.id().to_string()).unwrap();
        }
        let ip = |host, words: String| run(hosts.command(host, "ip").args(words.split(' '))).unwrap();
        ip(0, format!("link add {INTERFACE} type veth peer name {INTERFACE} netns {}", hosts.process(1)));
        for (host, address) in ADDRESSES.iter().enumerate() {
            ip(host, format!("address add {address}/24 dev {INTERFACE}"));
            ip(host, format!("link set {INTERFACE} up"));
        }
        // The kernel takes up to a second to say so, and UCX passes over a link until then.
        let start = Instant::now();
        while (0..2).any(|host| hosts.link(host, "operstate") != "up") {
            assert!(start.elapsed() < Duration::from_secs(30), "the link did not come up");
            std::thread::sleep(Duration::from_millis(10));
        }
        Ok(cluster)
    }

    /// Has the jobs of `tests`, a copy of this program, run on these hosts.
    pub fn lend_to(&self, tests: &mut Command) -> Hosts {
        tests.env(VARIABLE, self.folder.path());
        Hosts(self.folder.path().into())
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        for keeper in &mut self.keepers {
            // This closes its input first.
            let _ = keeper.wait();
        }
    }
}

/// The way to the hosts of a [`Cluster`].
pub struct Hosts(PathBuf);

impl Hosts {
    /// Those that this process has been lent, if any.
    pub fn lent() -> Option<Self> {
        std::env::var_os(VARIABLE).map(|folder| Self(folder.into()))
    }

    /// `mpirun` on the first host. Even ranks run there, and odd ones on the second.
    pub fn mpirun(&self, ranks: usize, program: impl AsRef<OsStr>) -> Command {
        let network =
            Network { addresses: &ADDRESSES, interface: INTERFACE, remote_shell: &self.remote_shell() };
        let mpirun = mpirun_over(Some(network), ranks, program);
        let mut command = self.command(0, mpirun.get_program());
        command.args(mpirun.get_args());
        command.envs(mpirun.get_envs().filter_map(|(name, value)| Some((name, value?))));
        command
    }

    /// The bytes that each host has sent over the link, by the kernel's count.
    pub fn bytes_sent(&self) -> [usize; 2] {
        [0, 1].map(|host| self.link(host, "statistics/tx_bytes").parse().unwrap())
    }

    fn link(&self, host: usize, property: &str) -> String {
        let path = format!("/proc/{}/root/sys/class/net/{INTERFACE}/{property}", self.process(host));
        fs::read_to_string(path).unwrap().trim().into()
    }

    fn command(&self, host: usize, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new("nsenter");
        command.args(["--target", &self.process(host), "--net", "--uts", "--mount", "--wd"]).arg(program);
        command
    }

    fn process(&self, host: usize) -> String {
        fs::read_to_string(self.0.join(ADDRESSES[host])).unwrap()
    }

    fn remote_shell(&self) -> PathBuf {
        self.0.join("rsh")
    }
}

fn run(command: &mut Command) -> Result<(), String> {
    let output = command.output().map_err(|cause| format!("{}: {cause}", command.get_program().display()))?;
    if output.status.success() { Ok(()) } else { Err(String::from_utf8_lossy(&output.stderr).trim().into()) }
}
