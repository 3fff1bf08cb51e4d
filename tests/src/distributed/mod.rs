//! Programs for every rank of a world to run: on threads in the suite, and under `mpirun`.
//!
//! A program returns only errors that it did not expect, and panics at a wrong value.

mod collectives;
mod failures;
pub mod launch;
mod loops;
mod stencils;

use fusor::dist::{Domain, Shard, World};
use fusor::prelude::*;

pub use collectives::{files_by_blocks, long_message, reductions, scatter_and_gather};
pub use failures::{bad_arguments, disagreeing_ranks, failing_body, failing_files};
pub use loops::{failing_midway, iterate_is_repeated_run, no_memory_midway, steps_are_replayed};
pub use stencils::{any_body, box_in_3d, halos, heat, only_faces_move, spreading};

pub type Program = fn(&World) -> Result<()>;

/// Those that any world can run, one after another.
pub const PROGRAMS: &[Program] = &[
    spreading,
    heat,
    box_in_3d,
    halos,
    any_body,
    iterate_is_repeated_run,
    scatter_and_gather,
    reductions,
    files_by_blocks,
    bad_arguments,
    disagreeing_ranks,
    failing_body,
    failing_midway,
    no_memory_midway,
    failing_files,
];

/// The coordinates of every element of `shape`, in row-major order.
fn coordinates(shape: &[usize]) -> Vec<Vec<isize>> {
    shape.iter().fold(vec![vec![]], |all, &extent| {
        all.iter()
            .flat_map(|start| (0..extent as isize).map(move |last| [&start[..], &[last]].concat()))
            .collect()
    })
}

/// A value that tells where it is from.
fn label(at: &[isize]) -> i32 {
    at.iter().fold(1, |label, &coordinate| label * 100 + coordinate as i32)
}

/// The global coordinates of this rank's block, widened by `widths`.
fn window(domain: &Domain, widths: &[(usize, usize)]) -> Vec<Vec<isize>> {
    let shape: Vec<_> =
        domain.local_shape().iter().zip(widths).map(|(len, width)| width.0 + len + width.1).collect();
    let shift = |axis: usize| domain.local_offset()[axis] as isize - widths[axis].0 as isize;
    coordinates(&shape).iter().map(|at| (0..at.len()).map(|axis| at[axis] + shift(axis)).collect()).collect()
}

/// `value` at each element of this rank's block.
fn own<T>(domain: &Domain, value: impl Fn(&[isize]) -> T) -> Vec<T> {
    window(domain, &vec![(0, 0); domain.shape().len()]).iter().map(|at| value(at)).collect()
}

/// The shard of `value`, made without any message.
fn filled<T: Element>(domain: &Domain, value: impl Fn(&[isize]) -> T) -> Result<Shard<T>> {
    domain.shard(Array::from_vec(own(domain, value), domain.local_shape())?)
}

/// A folder that all ranks know, which lasts until each has dropped this.
struct Folder<'a> {
    world: &'a World,
    path: std::path::PathBuf,
    _owner: Option<tempfile::TempDir>,
}

impl<'a> Folder<'a> {
    fn new(world: &'a World) -> Result<Self> {
        let owner = (world.rank() == 0).then(|| tempfile::tempdir().unwrap());
        let mut name = owner.as_ref().map_or(vec![], |owner| owner.path().to_str().unwrap().into());
        name.resize(1024, 0_u8);
        let name = world
            .all_reduce(&Device::cpu().from_slice(&name, [1024])?, fusor::dist::ReduceOp::Max)?
            .to_vec()?;
        Ok(Self { world, path: str::from_utf8(&name).unwrap().trim_end_matches('\0').into(), _owner: owner })
    }

    /// Has rank 0 alone do `work` in it.
    fn prepare(&self, work: impl FnOnce() -> Result<()>) -> Result<()> {
        self.world.barrier()?;
        if self.world.rank() == 0 {
            work()?;
        }
        self.world.barrier()
    }

    /// The names of its files, once every rank has come this far.
    fn finish(self) -> Result<Vec<String>> {
        self.world.barrier()?;
        let mut names: Vec<_> = self
            .path
            .read_dir()
            .unwrap()
            .map(|entry| entry.unwrap().file_name().into_string().unwrap())
            .collect();
        names.sort();
        self.world.barrier().map(|()| names)
    }
}
