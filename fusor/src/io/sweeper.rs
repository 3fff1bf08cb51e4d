//! Removing a draft at once when its process is killed.
//!
//! When one rank of an MPI job dies, the launcher kills the rest, often by a signal that cannot be
//! caught. Ranks on other machines must open the draft by its name, so it cannot be a file without
//! one. That leaves another process to remove it: a shell, which waits for the end of a pipe that
//! only the saving process holds.

use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};

/// A scheduler sends these signals to every process of a job. `-p` finds the tools without a `PATH`.
const SCRIPT: &str = r#"trap '' HUP INT QUIT TERM USR1 USR2
read line
command -p rm -f -- "$1" && command -p rm -f -- "$2" && command -p rmdir -- "${2%/*}""#;

/// Other programs do not expect a save to start a process, and leave their drafts to the next save.
static IS_WANTED: AtomicBool = AtomicBool::new(false);

/// Gives every later draft of this process a [`Sweeper`].
#[cfg(feature = "mpi")]
pub(crate) fn sweep_drafts() {
    IS_WANTED.store(true, Ordering::Relaxed);
}

/// Removes a draft and its lock file if this process dies. Dropping it calls that off.
pub(crate) struct Sweeper(Child);

impl Sweeper {
    /// `None` if none is wanted, or the system starts none. The save goes on either way.
    pub(super) fn start(draft: &Path, lock: &Path) -> Option<Self> {
        if !IS_WANTED.load(Ordering::Relaxed) {
            return None;
        }
        let mut shell = Command::new("/bin/sh");
        shell.args(["-c", SCRIPT, "fusor-sweeper"]).args([draft, lock]).env_clear();
        // Launchers kill a rank's whole group.
        #[cfg(unix)]
        std::os::unix::process::CommandExt::process_group(&mut shell, 0);
        // It keeps the rank's output open, for the sake of launchers that wait for the end of that.
        shell.stdin(Stdio::piped()).stderr(Stdio::null()).spawn().ok().map(Self)
    }
}

impl Drop for Sweeper {
    fn drop(&mut self) {
        // `wait` closes the pipe, so the shell must be dead by then.
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}
