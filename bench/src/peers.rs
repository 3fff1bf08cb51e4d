//! The other libraries, each in processes of its own: started and compiled side by side, timed alone.

use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdin, ChildStdout, Command, Stdio};

use parking_lot::Mutex;

use crate::Fallible;
use crate::protocol::{Formula, Job, Reply, Request};
use crate::reference::Expected;
use crate::results::{Entrant, Outcome, Timing};

/// A library to race against.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Library {
    NumPy,
    CuPy,
    Torch,
    TorchCompile,
    Jax,
    Ndarray,
    Candle,
}

impl Library {
    pub const ALL: [Library; 7] =
        [Self::NumPy, Self::CuPy, Self::Torch, Self::TorchCompile, Self::Jax, Self::Ndarray, Self::Candle];

    pub fn name(self) -> &'static str {
        match self {
            Self::NumPy => "numpy",
            Self::CuPy => "cupy",
            Self::Torch => "torch",
            Self::TorchCompile => "torch.compile",
            Self::Jax => "jax.jit",
            Self::Ndarray => "ndarray",
            Self::Candle => "candle",
        }
    }

    pub fn is_python(self) -> bool {
        !matches!(self, Self::Ndarray | Self::Candle)
    }

    pub fn runs_on(self, gpu: bool) -> bool {
        match self {
            Self::CuPy => gpu,
            Self::NumPy | Self::Ndarray | Self::Candle => !gpu,
            Self::Torch | Self::TorchCompile | Self::Jax => true,
        }
    }

    /// Compilers take seconds a workload on one core, so several processes share the workloads out.
    fn processes(self) -> usize {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        match self {
            Self::TorchCompile | Self::Jax => (cores / 4).clamp(1, 4),
            _ => 1,
        }
    }
}

/// Installs `packages` in a Python environment of the benchmark's own, and returns its interpreter.
pub fn set_up_python(packages: &[&str]) -> Fallible<PathBuf> {
    let folder = Path::new("target/peers");
    let run = |command: &mut Command| -> Fallible<()> {
        let status =
            command.stdout(std::io::stderr()).status().map_err(|error| format!("{command:?}: {error}"))?;
        if status.success() {
            Ok(())
        } else {
            Err(format!("{command:?} failed; `--python PATH` uses your own").into())
        }
    };
    let python = folder.join(if cfg!(windows) { "Scripts/python.exe" } else { "bin/python" });
    eprintln!("installing {} in {}", packages.join(" "), folder.display());
    run(Command::new("python3").args(["-m", "venv"]).arg(folder))?;
    run(Command::new(&python).args(["-m", "pip", "install", "--quiet"]).args(packages))?;
    Ok(python)
}

/// The programs that speak for the libraries.
pub struct Programs {
    pub python: Option<PathBuf>,
    pub rust: Option<PathBuf>,
    /// Holds the script, and the compilers' caches, so that each run starts cold.
    scratch: tempfile::TempDir,
}

impl Programs {
    pub fn new(python: Option<PathBuf>, rust: Option<PathBuf>) -> Fallible<Self> {
        let scratch = tempfile::tempdir()?;
        std::fs::write(scratch.path().join("peers.py"), include_str!("../peers/peers.py"))?;
        Ok(Self { python, rust, scratch })
    }

    pub fn program(&self, library: Library) -> Option<&Path> {
        if library.is_python() { self.python.as_deref() } else { self.rust.as_deref() }
    }

    fn command(&self, library: Library, gpu: bool) -> Result<Command, String> {
        let mut command = Command::new(self.program(library).ok_or("no program was named for it")?);
        if library.is_python() {
            command.arg(self.scratch.path().join("peers.py"));
        }
        command
            .args([library.name(), if gpu { "gpu" } else { "cpu" }])
            // A forced core type would hold NumPy's matmul to an old instruction set.
            .env_remove("OPENBLAS_CORETYPE")
            .env("JAX_PLATFORMS", if gpu { "cuda" } else { "cpu" })
            .env("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
            .env("TORCHINDUCTOR_COMPILE_THREADS", "1")
            .env("TORCHINDUCTOR_CACHE_DIR", self.scratch.path().join("inductor"));
        Ok(command)
    }
}

struct Process {
    child: Child,
    requests: ChildStdin,
    replies: BufReader<ChildStdout>,
    /// The time of each first call made, or why it failed.
    prepared: Vec<(Formula, Result<f64, String>)>,
}

impl Process {
    /// Starts a process, and returns it with its library's version.
    fn start(mut command: Command) -> Result<(Self, String), String> {
        let spawned = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn();
        let mut child = spawned.map_err(|error| format!("{}: {error}", command.get_program().display()))?;
        let requests = child.stdin.take().expect("piped above");
        let replies = BufReader::new(child.stdout.take().expect("piped above"));
        let mut process = Self { child, requests, replies, prepared: Vec::new() };
        match process.reply()? {
            Reply::Started { version } => Ok((process, version)),
            other => Err(unexpected(other)),
        }
    }

    fn reply(&mut self) -> Result<Reply, String> {
        let mut line = String::new();
        match self.replies.read_line(&mut line) {
            Ok(0) => Err("its process ended".into()),
            Ok(_) => serde_json::from_str(&line).map_err(|error| format!("unreadable reply: {error}")),
            Err(error) => Err(error.to_string()),
        }
    }

    fn ask(&mut self, request: &Request) -> Result<Reply, String> {
        let line = serde_json::to_string(request).map_err(|error| error.to_string())?;
        writeln!(self.requests, "{line}").map_err(|_| "its process ended")?;
        self.reply()
    }

    fn prepare(&mut self, job: &Job) {
        let first_ms = self.ask(&Request::Prepare { job: job.clone() }).and_then(|reply| match reply {
            Reply::Prepared { first_ms } => Ok(first_ms),
            other => Err(unexpected(other)),
        });
        self.prepared.push((job.formula, first_ms));
    }
}

fn unexpected(reply: Reply) -> String {
    match reply {
        Reply::Failed { reason } => reason,
        other => format!("unexpected reply: {other:?}"),
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        // It holds nothing worth an orderly exit, which takes these libraries seconds.
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// A library that is ready to be timed.
pub struct Peer {
    library: Library,
    version: String,
    processes: Vec<Process>,
}

impl Peer {
    /// Starts `library` and makes the first call of every job.
    pub fn start(library: Library, programs: &Programs, gpu: bool, jobs: &[&Job]) -> Result<Self, String> {
        // The last jobs are the slowest to compile, so they go first.
        let queue = Mutex::new(jobs.iter().rev());
        let next = || queue.lock().next();
        let work = || {
            let (mut process, version) = Process::start(programs.command(library, gpu)?)?;
            while let Some(job) = next() {
                process.prepare(job);
            }
            Ok::<_, String>((process, version))
        };
        let (processes, mut versions): (Vec<_>, Vec<_>) = std::thread::scope(|scope| {
            let threads: Vec<_> =
                (0..library.processes().min(jobs.len())).map(|_| scope.spawn(work)).collect();
            threads
                .into_iter()
                .map(|thread| thread.join().expect("it does not panic"))
                .collect::<Result<_, _>>()
        })?;
        Ok(Self { library, version: versions.pop().unwrap_or_default(), processes })
    }

    pub fn entrant(&self) -> Entrant {
        Entrant { name: self.library.name().into(), detail: self.version.clone() }
    }

    /// Times one of the jobs that it was started with, and checks its results.
    pub fn run(&mut self, job: &Job, expected: &Expected) -> Outcome {
        self.time(job, expected).map_or_else(Outcome::Failed, Outcome::Timed)
    }

    fn time(&mut self, job: &Job, expected: &Expected) -> Result<Timing, String> {
        let prepared = self.processes.iter_mut().find_map(|process| {
            let first_ms = process.prepared.iter().find(|(formula, _)| *formula == job.formula)?.1.clone();
            Some((process, first_ms))
        });
        let (process, first_ms) = prepared.ok_or("it was not prepared")?;
        let first_ms = first_ms?;
        match process.ask(&Request::Time { job: job.clone(), positions: expected.positions.clone() })? {
            Reply::Timed { ms, values } => {
                expected.check_peer(&values).map(|()| Timing { ms, first_ms, counts: None })
            }
            other => Err(unexpected(other)),
        }
    }
}
