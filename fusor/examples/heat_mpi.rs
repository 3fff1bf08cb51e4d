//! Periodic heat diffusion over MPI ranks: `mpirun -n N heat_mpi IN.npy OUT.npy STEPS`.
//!
//! Each rank reads, steps and writes only its own block of a 2-D array of `f32`. The result has the
//! same bits on any number of ranks.

use std::error::Error;
use std::ffi::OsString;
use std::path::Path;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use fusor::dist::{Domain, Stencil, Task, World};
use fusor::{Array, Boundary, Result, s};

const USAGE: &str = "usage: mpirun -n N heat_mpi IN.npy OUT.npy STEPS";

/// One step of a block that has a halo of one element.
fn heat(blocks: &[Array<f32>]) -> Result<Vec<Array<f32>>> {
    let u = &blocks[0];
    let (above, below) = (u.slice(s![..-2, 1..-1])?, u.slice(s![2.., 1..-1])?);
    let (left, right) = (u.slice(s![1..-1, ..-2])?, u.slice(s![1..-1, 2..])?);
    let centre = u.slice(s![1..-1, 1..-1])?;
    Ok(vec![&centre + 0.2 * (above + below + left + right - 4.0 * &centre)])
}

/// Prints whole lines, because `mpirun` stands between a rank and the terminal: at most one a second
/// and one a percent.
struct Progress {
    steps: u64,
    start: Instant,
    next_time: Duration,
    next_step: u64,
}

impl Progress {
    fn new(steps: u64) -> Self {
        Self { steps, start: Instant::now(), next_time: Duration::from_millis(300), next_step: 0 }
    }

    fn show(&mut self, step: u64) {
        let elapsed = self.start.elapsed();
        if elapsed >= self.next_time && step >= self.next_step {
            let done = step as f64 / self.steps as f64;
            let left = elapsed.as_secs_f64() * (1.0 / done - 1.0);
            eprintln!("step {step} of {} ({:.0}%), about {left:.0} s left", self.steps, 100.0 * done);
            (self.next_time, self.next_step) = (elapsed + Duration::from_secs(1), step + self.steps / 100);
        }
    }
}

fn run(world: &World, arguments: &[OsString]) -> Result<(), Box<dyn Error>> {
    let [input, output, steps] = arguments else { return Err(USAGE.into()) };
    let (input, output) = (Path::new(input), Path::new(output));
    let steps = steps.to_string_lossy();
    let steps: u64 =
        steps.parse().map_err(|_| format!("STEPS must be a whole number, not {steps:?}\n{USAGE}"))?;
    // Otherwise only the save would find this out, after all the steps.
    let folder = output.parent().filter(|folder| *folder != "").unwrap_or(".".as_ref());
    if !folder.is_dir() || output.is_dir() {
        return Err(format!("{}: OUT.npy must be a file in a folder that exists", output.display()).into());
    }

    let domain = Domain::of_npy(world, input, ..)?;
    if domain.shape().len() != 2 {
        return Err(format!(
            "{}: the array must be 2-D, but has shape {:?}",
            input.display(),
            domain.shape()
        )
        .into());
    }
    let mut u = domain.load_npy::<f32>(input)?;
    let task = Task::new("heat", Stencil::new(&[(1, 1), (1, 1)], Boundary::Wrap).star(), heat);
    let mut progress = Progress::new(steps);
    let mut done = 0;
    while done < steps {
        // The ranks agree on errors once for each call, and these grow until they are a percent of the whole.
        let stretch = done.min(steps / 100).clamp(1, steps - done);
        u = task.iterate(&[&u], stretch as usize)?.remove(0);
        done += stretch;
        if world.rank() == 0 {
            progress.show(done);
        }
    }
    u.save_npy(output)?;
    if world.rank() == 0 {
        let (shape, grid, backend) = (domain.shape(), domain.grid(), u.local().backend());
        let time = progress.start.elapsed();
        println!(
            "{steps} steps of {shape:?} in {grid:?} blocks on {backend}, {time:.2?}: {}",
            output.display()
        );
    }
    Ok(())
}

fn main() -> Result<ExitCode, String> {
    let world = World::mpi().map_err(|error| error.to_string())?;
    let arguments: Vec<_> = std::env::args_os().skip(1).collect();
    let Err(error) = run(&world, &arguments) else { return Ok(ExitCode::SUCCESS) };
    // Every rank has the error, so one says it. The others wait for that as their worlds drop.
    if world.rank() == 0 {
        eprintln!("heat_mpi: {error}");
    }
    Ok(ExitCode::FAILURE)
}
