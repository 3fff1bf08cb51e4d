//! One process of a peer, which is stopped if it takes too long and replaced if it is lost.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdin, Command, Stdio};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::Duration;

use crate::protocol::{Reply, Request};
use crate::results::Outcome;

/// For importing a library from a cold disk, while the other peers do the same.
const START_LIMIT: Duration = Duration::from_secs(300);

/// Why a request has no answer.
#[derive(Clone, Debug)]
pub enum Trouble {
    TooSlow(String),
    Failed(String),
}

impl From<Reply> for Trouble {
    fn from(reply: Reply) -> Self {
        match reply {
            Reply::Failed { reason } => Self::Failed(reason),
            other => Self::Failed(format!("unexpected reply: {other:?}")),
        }
    }
}

impl<T> From<Trouble> for Outcome<T> {
    fn from(trouble: Trouble) -> Self {
        match trouble {
            Trouble::TooSlow(reason) => Self::TooSlow(reason),
            Trouble::Failed(reason) => Self::Failed(reason),
        }
    }
}

pub struct Process {
    command: Command,
    limit: Duration,
    running: Option<Running>,
}

impl Process {
    /// Starts a process that has `limit` for each request, and returns it with its library's version.
    pub fn start(mut command: Command, limit: Duration) -> Result<(Self, String), String> {
        let started = Running::start(&mut command);
        let (running, version) =
            started.map_err(|(Trouble::TooSlow(reason) | Trouble::Failed(reason))| reason)?;
        Ok((Self { command, limit, running: Some(running) }, version))
    }

    /// A compiler cannot be interrupted, so a request that overruns costs the process. The next request
    /// starts another, which compiles again, in its warm-up, whatever it is asked to time.
    pub fn ask(&mut self, request: &Request) -> Result<Reply, Trouble> {
        let line = serde_json::to_string(request).map_err(|error| Trouble::Failed(error.to_string()))?;
        let mut running = match self.running.take() {
            Some(running) => running,
            None => Running::start(&mut self.command)?.0,
        };
        writeln!(running.requests, "{line}").map_err(|_| ended())?;
        let reply = running.reply(self.limit)?;
        self.running = Some(running);
        Ok(reply)
    }
}

fn ended() -> Trouble {
    Trouble::Failed("its process ended".into())
}

struct Running {
    child: Child,
    requests: ChildStdin,
    replies: Receiver<String>,
}

impl Running {
    fn start(command: &mut Command) -> Result<(Self, String), Trouble> {
        let spawned = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn();
        let mut child = spawned
            .map_err(|error| Trouble::Failed(format!("{}: {error}", command.get_program().display())))?;
        let requests = child.stdin.take().expect("piped above");
        let lines = BufReader::new(child.stdout.take().expect("piped above")).lines();
        // A pipe cannot be read with a time limit, and a channel can.
        let (sender, replies) = mpsc::channel();
        std::thread::spawn(move || lines.map_while(Result::ok).try_for_each(|line| sender.send(line)));
        let running = Self { child, requests, replies };
        match running.reply(START_LIMIT)? {
            Reply::Started { version } => Ok((running, version)),
            other => Err(other.into()),
        }
    }

    fn reply(&self, limit: Duration) -> Result<Reply, Trouble> {
        match self.replies.recv_timeout(limit) {
            Ok(line) => serde_json::from_str(&line)
                .map_err(|error| Trouble::Failed(format!("unreadable reply: {error}"))),
            Err(RecvTimeoutError::Timeout) => {
                Err(Trouble::TooSlow(format!("it was stopped after {limit:?}")))
            }
            Err(RecvTimeoutError::Disconnected) => Err(ended()),
        }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        // It holds nothing worth an orderly exit, which takes these libraries seconds.
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;
    use crate::protocol::ProgramJob;

    #[test]
    fn a_peer_that_hangs_is_stopped_and_replaced() {
        let script = r#"
            echo '{"status": "started", "version": "1"}'
            while read -r request; do
                case "$request" in *hangs*) ;; *) echo '{"status": "prepared", "first_ms": 1}' ;; esac
            done"#;
        let mut command = Command::new("sh");
        command.args(["-c", script]);
        let (mut process, _) = Process::start(command, Duration::from_millis(50)).unwrap();
        let request = |name: &str| Request::PrepareProgram {
            job: ProgramJob { name: name.into(), sizes: Vec::new(), is_f64: false, is_differentiated: false },
        };
        assert!(matches!(process.ask(&request("hangs")), Err(Trouble::TooSlow(_))));
        process.limit = START_LIMIT;
        assert!(matches!(process.ask(&request("answers")), Ok(Reply::Prepared { .. })));
    }
}
