//! Starting a job: copies of this executable as ranks, each of which runs the calling test alone.

use std::ffi::OsStr;
use std::io::Write;
use std::process::{Command, Output};

use fusor::Result;
use fusor::dist::World;
use fusor_tests::distributed::launch;

use crate::hosts::Hosts;

/// In a rank, runs `program` and exits. Otherwise gives the command that starts `ranks` such ranks.
pub fn job(ranks: usize, program: impl FnOnce(&World) -> Result<()>) -> Command {
    bare_job(ranks, || {
        let world = World::mpi().unwrap();
        // Under another library's `mpirun`, each rank would be a job of its own, and pass.
        assert_eq!(Ok(world.size().to_string()), std::env::var("JOB_RANKS"));
        program(&world)
    })
}

/// [`job`], for a program that starts MPI by itself.
pub fn bare_job(ranks: usize, program: impl FnOnce() -> Result<()>) -> Command {
    if std::env::var_os("JOB_RANKS").is_some() {
        let result = program();
        std::process::exit(result.map_or_else(|error| panic!("{error}"), |()| 0));
    }
    let mut command = mpirun(ranks, std::env::current_exe().unwrap());
    let test = std::thread::current().name().expect("the harness names a thread after its test").to_owned();
    command.args(["--exact", &test, "--include-ignored", "--nocapture"]);
    command.env("JOB_RANKS", ranks.to_string()).env("FUSOR_DEVICE", "cpu");
    command
}

/// `mpirun` on the hosts that this process has been lent, or else on this machine.
pub fn mpirun(ranks: usize, program: impl AsRef<OsStr>) -> Command {
    match Hosts::lent() {
        Some(hosts) => hosts.mpirun(ranks, program),
        None => launch::mpirun(ranks, program),
    }
}

/// What `command` printed, once it has ended with `status`.
#[track_caller]
pub fn ends_with(status: i32, command: &mut Command) -> String {
    let Output { status: found, stdout, stderr } = command.output().expect("mpirun starts");
    let text = String::from_utf8_lossy(&[stdout, stderr].concat()).into_owned();
    assert_eq!(found.code(), Some(status), "{command:?}\n{text}");
    text
}

/// Prints a line past the harness's capture.
pub fn report(line: std::fmt::Arguments<'_>) {
    #[expect(clippy::explicit_write, reason = "the test harness would swallow `eprintln!`")]
    writeln!(std::io::stderr(), "{line}").unwrap();
}
