//! A worker as a process of the system's. `browser/process.rs` has the same for a browser.

use std::ffi::OsString;
use std::io::{BufRead, BufReader, Write};
pub use std::process::exit;
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::Duration;

use super::case::Outcome;

const ROLE: &str = "FUSOR_CONFORMANCE_WORKER";
/// The command that runs this program where the system cannot, such as `qemu-aarch64 -L /usr/aarch64-linux-gnu`.
const EMULATOR: &str = "FUSOR_EMULATOR";

/// The environment from before any driver was loaded. The Khronos ICD loader cuts its list of
/// drivers short in place, so workers that inherited it would see only the first.
static FIRST_ENVIRONMENT: LazyLock<Vec<(OsString, OsString)>> =
    LazyLock::new(|| std::env::vars_os().collect());

/// What this process was started as, if it is a worker. Call it before any driver is loaded.
pub fn role() -> Option<String> {
    LazyLock::force(&FIRST_ENVIRONMENT);
    std::env::var(ROLE).ok()
}

pub fn prepare_worker() {
    super::memory::watch();
}

pub fn input(_is_single: bool) -> impl Iterator<Item = String> {
    std::io::stdin().lines().map_while(Result::ok)
}

pub fn complain(message: &str) {
    eprintln!("{message}");
}

fn this_program() -> std::io::Result<Command> {
    let emulator = std::env::var(EMULATOR).unwrap_or_default();
    let mut words = Vec::from_iter(emulator.split_whitespace().map(OsString::from));
    words.push(std::env::current_exe()?.into());
    let mut command = Command::new(&words[0]);
    command.args(&words[1..]);
    Ok(command)
}

pub struct Process {
    child: Child,
    lines: Receiver<String>,
}

impl Process {
    pub fn start(role: &str, device: &str, environment: &[(&str, &str)]) -> Outcome<Self> {
        let (reader, writer) = std::io::pipe()?;
        let child = this_program()?
            .envs(FIRST_ENVIRONMENT.iter().cloned())
            .env(ROLE, role)
            .env("FUSOR_DEVICE", device)
            .envs(environment.iter().copied())
            .stdin(Stdio::piped())
            .stdout(writer.try_clone()?)
            .stderr(writer)
            .spawn()?;
        let (sender, lines) = mpsc::channel();
        std::thread::spawn(move || {
            let lines = BufReader::new(reader).split(b'\n').map_while(Result::ok);
            lines
                .map(|line| String::from_utf8_lossy(&line).into_owned())
                .try_for_each(|line| sender.send(line))
        });
        Ok(Self { child, lines })
    }

    pub fn send(&mut self, line: &str) {
        if let Some(input) = &mut self.child.stdin {
            let _ = writeln!(input, "{line}");
        }
    }

    pub fn end_input(&mut self) {
        drop(self.child.stdin.take());
    }

    pub fn next_line(&self, timeout: Duration) -> Result<String, RecvTimeoutError> {
        self.lines.recv_timeout(timeout)
    }

    /// Waits for its end, and describes any but one with status 0.
    pub fn wait(&mut self) -> Result<(), String> {
        match self.child.wait() {
            Ok(status) if status.success() => Ok(()),
            Ok(status) => Err(format!("the process ended with {status}")),
            Err(error) => Err(format!("the process is gone: {error}")),
        }
    }

    pub fn kill(&mut self) {
        // Both fail only if it has been waited for already.
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
    }
}
