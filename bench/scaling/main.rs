//! Strong and weak scaling of `heat` under `mpirun`, beside NumPy with mpi4py.

#[path = "../../tests/src/distributed/launch.rs"]
mod launch;
mod rank;
mod report;

use std::ffi::OsString;
use std::process::{Command, ExitCode, Stdio};

use lexopt::prelude::*;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

const USAGE: &str = "\
cargo run --release --package fusor-bench --features mpi --bin scaling -- [OPTIONS]
    --ranks 1,2,4     the sizes of the jobs; powers of two up to the number of cores unless told
    --device NAME     as FUSOR_DEVICE; cpu unless told
    --side N          each rank has N x N cells in weak scaling, and all share 2N x 2N in strong; 4096
    --python PATH     an interpreter with NumPy and mpi4py, to time them too";

/// So few rows that a step is nearly all overhead.
const THIN_ROWS: usize = 8;

type Fallible<T> = Result<T, Box<dyn std::error::Error>>;

/// Seconds a step.
#[derive(Clone, Copy, Serialize, Deserialize)]
struct Timing {
    job: f64,
    /// Plain fusor on each rank's block, all at once and with no messages.
    copies: f64,
}

/// The results for one number of ranks.
struct Row {
    ranks: usize,
    weak: Timing,
    strong: Timing,
    thin: Timing,
    /// Weak, then strong.
    numpy: Option<[f64; 2]>,
}

struct Options {
    ranks: Vec<usize>,
    device: String,
    side: usize,
    python: Option<OsString>,
}

/// Runs a job of single-threaded ranks on `blocks`, and reads its answer.
fn ask<R: DeserializeOwned>(job: &mut Command, blocks: &[[usize; 2]]) -> Fallible<R> {
    job.arg(serde_json::to_string(blocks)?).envs([("FUSOR_THREADS", "1"), ("OMP_NUM_THREADS", "1")]);
    let output = job.stderr(Stdio::inherit()).output().map_err(|cause| format!("mpirun: {cause}"))?;
    if !output.status.success() {
        return Err(format!("mpirun ended with {}", output.status).into());
    }
    Ok(serde_json::from_slice(&output.stdout)?)
}

fn measure(ranks: usize, Options { device, side, python, .. }: &Options) -> Fallible<Row> {
    eprintln!("timing {ranks} ranks");
    let blocks = [[*side; 2], [(2 * side).div_ceil(ranks), 2 * side], [THIN_ROWS, *side]];
    let mut job = launch::mpirun(ranks, std::env::current_exe()?);
    let [weak, strong, thin] = ask(job.env("FUSOR_DEVICE", device).arg("--as-rank"), &blocks)?;
    let peer =
        |python| ask(launch::mpirun(ranks, python).args(["-c", include_str!("heat.py")]), &blocks[..2]);
    Ok(Row { ranks, weak, strong, thin, numpy: python.as_ref().map(peer).transpose()? })
}

fn run() -> Fallible<()> {
    let cores = std::thread::available_parallelism()?.get();
    let ranks = (0..=cores.ilog2()).map(|power| 1 << power).collect();
    let mut options = Options { ranks, device: "cpu".into(), side: 4096, python: None };
    let count = |text: &str| text.parse().map(std::num::NonZeroUsize::get);
    let mut parser = lexopt::Parser::from_env();
    while let Some(argument) = parser.next()? {
        match argument {
            Long("as-rank") => {
                return rank::run(&serde_json::from_str::<Vec<_>>(&parser.value()?.string()?)?);
            }
            Long("ranks") => {
                options.ranks = parser.value()?.parse_with(|list| list.split(',').map(count).collect())?
            }
            Long("device") => options.device = parser.value()?.string()?,
            Long("side") => options.side = parser.value()?.parse_with(count)?,
            Long("python") => options.python = Some(parser.value()?),
            Long("help") | Short('h') => {
                println!("{USAGE}");
                return Ok(());
            }
            _ => return Err(format!("{}\n{USAGE}", argument.unexpected()).into()),
        }
    }
    let rows = options.ranks.iter().map(|&ranks| measure(ranks, &options)).collect::<Fallible<Vec<_>>>()?;
    println!("{} on a machine with {cores} cores of {}", options.device, fusor::Device::cpu().info().name);
    report::print(&rows, options.side);
    Ok(())
}

fn main() -> ExitCode {
    let Err(error) = run() else { return ExitCode::SUCCESS };
    eprintln!("scaling: {error}");
    ExitCode::FAILURE
}
