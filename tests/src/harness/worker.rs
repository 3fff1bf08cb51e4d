//! Worker processes, from both sides. A worker reads the names of jobs, one a line, and answers
//! each with a [`Message`] among whatever else it and the drivers print.

use std::panic::{self, AssertUnwindSafe};
use std::sync::Mutex;
use std::sync::mpsc::RecvTimeoutError;
use std::time::Duration;

use fusor::BackendKind;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use web_time::Instant;

use super::case::{Context, Outcome, Stop};
use super::process::{self, Process};
use super::{fence, intercept, job, memory, nvrtc};

const MARK: &str = "@conformance ";
/// How long a worker may take to exit, or to run a case that has a process to itself.
const PATIENCE: Duration = Duration::from_secs(300);

/// What a worker is for.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Role {
    #[serde(serialize_with = "write_backend", deserialize_with = "read_backend")]
    pub backend: BackendKind,
    pub id: usize,
    pub quick: bool,
    /// Whether it was started by `Context::in_new_process`.
    pub single: bool,
}

fn write_backend<S: Serializer>(backend: &BackendKind, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(backend)
}

fn read_backend<'de, D: Deserializer<'de>>(deserializer: D) -> Result<BackendKind, D::Error> {
    String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
}

#[derive(Serialize, Deserialize)]
enum Message {
    Progress(String),
    Done(Outcome),
}

fn send(message: &Message) {
    println!("{MARK}{}", serde_json::to_string(message).expect("a message is plain data"));
}

/// Says what a case is about to do, for the report should the process crash or hang.
pub fn progress(step: impl std::fmt::Display) {
    send(&Message::Progress(step.to_string()));
}

static LAST_PANIC: Mutex<String> = Mutex::new(String::new());

/// Runs `work`, turning a panic into its message and place.
pub fn catch_panic<R>(work: impl FnOnce() -> R) -> Result<R, String> {
    panic::catch_unwind(AssertUnwindSafe(work)).map_err(|_| std::mem::take(&mut *LAST_PANIC.lock().unwrap()))
}

/// Runs jobs until the input ends.
pub fn serve(role: Role) {
    // The first is kept: a panic on a scoped thread is followed by a duller one on its owner.
    panic::set_hook(Box::new(|panic| {
        if cfg!(panic = "abort") {
            println!("{panic}");
        }
        let mut last = LAST_PANIC.lock().unwrap();
        if last.is_empty() {
            *last = panic.to_string();
        }
    }));
    process::prepare_worker();
    if role.backend == BackendKind::Cpu && !role.single && !nvrtc::intercept_if_asked() {
        intercept::intercept::<fence::Fenced>();
    }
    for job in process::input(role.single) {
        let context = Context { role, job };
        LAST_PANIC.lock().unwrap().clear();
        memory::set_limit(memory::ALLOWANCE);
        let outcome = catch_panic(|| {
            if !role.single {
                fusor::set_device(&context.device());
            }
            job::run(&context)
        });
        if !role.single {
            // What one case leaves in the pools must not count against the next.
            let _ = catch_panic(|| [context.device(), fusor::Device::cpu()].map(|device| device.trim()));
        }
        send(&Message::Done(outcome.unwrap_or_else(|panic| Err(Stop::Failed(panic)))));
    }
}

pub fn exit_with(outcome: Outcome) -> ! {
    send(&Message::Done(outcome));
    process::exit(0)
}

/// Runs `job` in a process of its own, to its exit.
pub fn run_single(role: Role, job: &str, environment: &[(&str, &str)]) -> Outcome {
    let mut worker = Worker::start(Role { single: true, ..role }, environment)?;
    let outcome = worker.run(job, PATIENCE).outcome;
    outcome.and(worker.finish())
}

/// Whether drivers print this line when nothing is wrong: Mesa's when it finds no desktop, and Clang's
/// count of the errors in a build log.
fn is_chatter(line: &str) -> bool {
    line.starts_with("error: XDG_RUNTIME_DIR") || line.ends_with(" generated.")
}

/// What came of a job.
pub struct Answer {
    pub outcome: Outcome,
    /// The first lines that were printed meanwhile.
    pub output: Vec<String>,
}

/// The runner's end of a worker.
pub struct Worker(Process);

impl Worker {
    pub fn start(role: Role, environment: &[(&str, &str)]) -> Outcome<Self> {
        let device = format!("{}:{}", role.backend, role.id);
        Process::start(&serde_json::to_string(&role)?, &device, environment).map(Self)
    }

    pub fn run(&mut self, job: &str, timeout: Duration) -> Answer {
        let deadline = Instant::now() + timeout;
        // A worker that is gone shows below, by the end of its output.
        self.0.send(job);
        let (mut output, mut step) = (Vec::new(), String::new());
        let outcome = loop {
            let line = match self.0.next_line(deadline.saturating_duration_since(Instant::now())) {
                Ok(line) => line,
                Err(cause) => break Err(Stop::Failed(format!("{}{step}", self.bury(cause)))),
            };
            match line.split_once(MARK).and_then(|(_, message)| serde_json::from_str(message).ok()) {
                Some(Message::Done(outcome)) => break outcome,
                Some(Message::Progress(now)) => step = format!(" at {now}"),
                None if output.len() < 40 && !is_chatter(&line) => output.push(line),
                None => {}
            }
        };
        let outcome = match outcome {
            Err(Stop::Failed(cause)) => Err(Stop::Failed([&[cause], &output[..]].concat().join("\n"))),
            other => other,
        };
        Answer { outcome, output }
    }

    /// Ends the input, and waits for an exit with status 0.
    pub fn finish(mut self) -> Outcome {
        self.0.end_input();
        let mut output = String::new();
        loop {
            match self.0.next_line(PATIENCE) {
                Ok(line) => output = output + "\n" + &line,
                Err(RecvTimeoutError::Disconnected) if self.0.wait().is_ok() => return Ok(()),
                Err(cause) => return Err(Stop::Failed(format!("{} on exit{output}", self.bury(cause)))),
            }
        }
    }

    /// Says what became of a worker that has not answered.
    fn bury(&mut self, cause: RecvTimeoutError) -> String {
        match cause {
            RecvTimeoutError::Timeout => {
                self.0.kill();
                "the process timed out".into()
            }
            RecvTimeoutError::Disconnected => self.0.wait().err().unwrap_or("the process ended early".into()),
        }
    }
}
