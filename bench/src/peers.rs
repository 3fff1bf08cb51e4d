//! The other libraries, each in processes of its own: started and compiled side by side, timed alone.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use parking_lot::Mutex;

use crate::Fallible;
use crate::process::{Process, Trouble};
use crate::programs::results::{ProgramOutcome, ProgramTiming};
use crate::protocol::{Formula, Job, ProgramJob, Reply, Request};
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

    pub fn can_run(self, job: &ProgramJob) -> bool {
        self.is_python() && !(job.is_differentiated && matches!(self, Self::NumPy | Self::CuPy))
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
            Self::TorchCompile => (cores / 2).clamp(1, 8),
            Self::Jax => (cores / 4).clamp(1, 4),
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

macro_rules! scripts {
    ($($path:literal),* $(,)?) => { &[$(($path, include_str!(concat!("../peers/", $path)))),*] };
}

/// The Python peers' source, which the binary carries so that it stands alone.
const SCRIPTS: &[(&str, &str)] = scripts![
    "peers.py",
    "formulas.py",
    "libraries.py",
    "programs/__init__.py",
    "programs/flows.py",
    "programs/geophysics.py",
    "programs/gradients.py",
    "programs/graphs.py",
    "programs/images.py",
    "programs/inputs.py",
    "programs/iterations.py",
    "programs/logistics.py",
    "programs/matter.py",
    "programs/particles.py",
    "programs/registry.py",
    "programs/samples.py",
    "programs/stencils.py",
];

/// The executables that speak for the libraries.
pub struct Launcher {
    python: Option<PathBuf>,
    rust: Option<PathBuf>,
    /// The longest that one request may take.
    limit: Duration,
    /// Holds the scripts, and the compilers' caches, so that each run starts cold.
    scratch: tempfile::TempDir,
}

impl Launcher {
    pub fn new(python: Option<PathBuf>, rust: Option<PathBuf>, limit: Duration) -> Fallible<Self> {
        let scratch = tempfile::tempdir()?;
        std::fs::create_dir(scratch.path().join("programs"))?;
        for (path, source) in SCRIPTS {
            std::fs::write(scratch.path().join(path), source)?;
        }
        Ok(Self { python, rust, limit, scratch })
    }

    pub fn executable(&self, library: Library) -> Option<&Path> {
        if library.is_python() { self.python.as_deref() } else { self.rust.as_deref() }
    }

    fn command(&self, library: Library, gpu: bool) -> Result<Command, String> {
        let mut command = Command::new(self.executable(library).ok_or("no executable was named for it")?);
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

/// Something that a peer prepares and then times.
#[derive(Clone, Copy)]
pub enum Task<'a> {
    Case(&'a Job),
    Program(&'a ProgramJob),
}

/// What tells one task of a race from the others.
#[derive(PartialEq)]
enum Key {
    Case(Formula),
    Program(String),
}

impl Task<'_> {
    fn key(self) -> Key {
        match self {
            Self::Case(job) => Key::Case(job.formula),
            Self::Program(job) => Key::Program(job.name.clone()),
        }
    }
}

/// A process, with the tasks that were dealt to it.
struct Worker {
    process: Process,
    /// The time of each first call made, or why there is none.
    prepared: Vec<(Key, Result<f64, Trouble>)>,
}

impl Worker {
    fn prepare(&mut self, task: Task<'_>) {
        let request = match task {
            Task::Case(job) => Request::Prepare { job: job.clone() },
            Task::Program(job) => Request::PrepareProgram { job: job.clone() },
        };
        let first_ms = self.process.ask(&request).and_then(|reply| match reply {
            Reply::Prepared { first_ms } => Ok(first_ms),
            other => Err(other.into()),
        });
        self.prepared.push((task.key(), first_ms));
    }
}

/// A library that is ready to be timed.
pub struct Peer {
    pub library: Library,
    version: String,
    workers: Vec<Worker>,
}

impl Peer {
    /// Starts `library` and makes the first call of every task.
    pub fn start(
        library: Library,
        launcher: &Launcher,
        gpu: bool,
        tasks: &[Task<'_>],
    ) -> Result<Self, String> {
        // The last tasks are the slowest to compile, so they go first.
        let queue = Mutex::new(tasks.iter().rev());
        let next = || queue.lock().next();
        let work = || {
            let (process, version) = Process::start(launcher.command(library, gpu)?, launcher.limit)?;
            let mut worker = Worker { process, prepared: Vec::new() };
            while let Some(&task) = next() {
                worker.prepare(task);
            }
            Ok::<_, String>((worker, version))
        };
        let (workers, mut versions): (Vec<_>, Vec<_>) = std::thread::scope(|scope| {
            let threads: Vec<_> =
                (0..library.processes().min(tasks.len())).map(|_| scope.spawn(work)).collect();
            threads
                .into_iter()
                .map(|thread| thread.join().expect("it does not panic"))
                .collect::<Result<_, _>>()
        })?;
        Ok(Self { library, version: versions.pop().unwrap_or_default(), workers })
    }

    pub fn entrant(&self) -> Entrant {
        Entrant { name: self.library.name().into(), detail: self.version.clone() }
    }

    /// Times one of the jobs that it was started with, and checks its results.
    pub fn run(&mut self, job: &Job, expected: &Expected) -> Outcome {
        let request = Request::Time { job: job.clone(), positions: expected.positions.clone() };
        match self.time(Task::Case(job), &request) {
            Ok((first_ms, Reply::Timed { ms, values })) => expected
                .check_peer(&values)
                .map_or_else(Outcome::Failed, |()| Outcome::Timed(Timing { ms, first_ms, counts: None })),
            Ok((_, other)) => Trouble::from(other).into(),
            Err(trouble) => trouble.into(),
        }
    }

    /// Times one of the programs that it was started with. Its checksum is left for the caller to judge.
    pub fn run_program(&mut self, job: &ProgramJob) -> ProgramOutcome {
        if !self.library.can_run(job) {
            return Outcome::Skipped("it has no derivatives".into());
        }
        match self.time(Task::Program(job), &Request::TimeProgram { job: job.clone() }) {
            Ok((first_ms, Reply::TimedProgram { ms, checksum, peak_bytes })) => {
                Outcome::Timed(ProgramTiming {
                    ms,
                    first_ms,
                    checksum,
                    peak_bytes,
                    first_work: None,
                    last_work: None,
                })
            }
            Ok((_, other)) => Trouble::from(other).into(),
            Err(trouble) => trouble.into(),
        }
    }

    /// Sends `request` to the process that prepared `task`. Also returns the time of the first call.
    fn time(&mut self, task: Task<'_>, request: &Request) -> Result<(f64, Reply), Trouble> {
        let prepared = self.workers.iter_mut().find_map(|worker| {
            let first_ms = worker.prepared.iter().find(|(key, _)| *key == task.key())?.1.clone();
            Some((worker, first_ms))
        });
        let (worker, first_ms) = prepared.ok_or(Trouble::Failed("it was not prepared".into()))?;
        Ok((first_ms?, worker.process.ask(request)?))
    }
}
