//! From a task to the kernels that do it.

use fusor_core::ir::{
    Chain, Cumulative, Fft, Put, RegisterType, ScatterAdd, SegmentSum, Sort, Task, TileOrder,
};
use fusor_core::{Result, error};

use crate::algorithms::{fft, matmul, scan, scatter, segments, sort};
use crate::{BufferSlot, Capabilities, GpuWork, LaunchList, rows, stream};

/// More bytes than a workgroup takes in one pass of a scan, sort, transform or scatter.
const GROUP_BYTES: usize = 1 << 20;

/// How a device with these capabilities runs `task`.
pub fn generate(task: &Task, capabilities: &Capabilities) -> Result<LaunchList> {
    let mut launches = LaunchList::default();
    let (op, added) = match task {
        Task::Rows(program, geometry) => ("eval", rows::add(&mut launches, capabilities, program, geometry)),
        Task::Matmul(task) => ("matmul", matmul::add(&mut launches, capabilities, task)),
        Task::Contract(task) => ("matmul", matmul::add_contraction(&mut launches, capabilities, task)),
        Task::Attention(task) => ("attention", matmul::attention::add(&mut launches, capabilities, task)),
        Task::Cumulative(task) => {
            ("scan", scan::add(&mut launches, capabilities, task, BufferSlot::Task(0), BufferSlot::Task(1)))
        }
        Task::Sort(task) => ("sort", sort::add(&mut launches, capabilities, task)),
        Task::Fft(task) => ("fft", fft::add(&mut launches, capabilities, task)),
        Task::ScatterAdd(task) => ("scatter_add", scatter::add(&mut launches, capabilities, task)),
        Task::SegmentSum(task) => ("scatter_add", segments::add(&mut launches, capabilities, task)),
        Task::Put(task) => ("put", scatter::put::add(&mut launches, capabilities, task)),
        Task::Chain(chain @ Chain { order: TileOrder::Streamed(own), .. }) => {
            ("eval", stream::add(&mut launches, capabilities, chain, own))
        }
        // The runtime leaves the first to the CPU and runs the third. The second comes with its own source.
        // A chain in a cache is made only for a CPU.
        Task::Factor(_) | Task::Kernel(..) | Task::Loop(_) | Task::Chain(_) => {
            return Err(error::invalid("eval", format_args!("no kernel is generated for {task}")));
        }
    };
    added?;
    weigh_passes(&mut launches, task);
    let limit = u128::from(capabilities.max_binding_bytes);
    match launches.scratch.iter().map(|&bytes| bytes as u128).find(|&bytes| bytes > limit) {
        Some(bytes) => Err(error::too_large(op, bytes, limit, "bytes of working memory")),
        None => Ok(launches),
    }
}

/// Gives each dispatch that has no estimate of its own that of a pass over the task's largest buffer.
fn weigh_passes(launches: &mut LaunchList, task: &Task) {
    let (bytes, per_byte) = pass(task);
    let largest = launches.scratch.iter().copied().fold(bytes, usize::max);
    for dispatch in launches.dispatches.iter_mut().filter(|dispatch| dispatch.work == GpuWork::default()) {
        dispatch.work = per_byte * largest.min(dispatch.group_count().saturating_mul(GROUP_BYTES));
    }
}

/// The work of one pass over the data of a task.
pub(crate) fn pass_work(task: &Task) -> GpuWork {
    let (bytes, per_byte) = pass(task);
    per_byte * bytes
}

/// The bytes that a pass of `task` goes through, and the work for each.
fn pass(task: &Task) -> (usize, GpuWork) {
    let copy = GpuWork::bytes(2);
    let of = |extents: &[usize], ty: RegisterType, element: GpuWork| {
        let bytes = extents.iter().copied().fold(ty.size(), usize::saturating_mul);
        (bytes, copy + element.per(ty.size()))
    };
    match *task {
        // These weigh their own kernels, but for those that only go through scratch.
        Task::Rows(..)
        | Task::Chain(_)
        | Task::Matmul(_)
        | Task::Contract(_)
        | Task::Attention(_)
        | Task::Factor(_)
        | Task::Kernel(..)
        | Task::Loop(_) => (0, copy),
        Task::Cumulative(Cumulative { ty, outer, len, inner, .. }) => {
            of(&[outer, len, inner], ty, GpuWork::instructions(16, ty))
        }
        // A short row goes through all its digits in one kernel.
        Task::Sort(Sort { ty, rows, len, .. }) => {
            of(&[rows, len], ty, GpuWork::instructions(48 * ty.size(), RegisterType::U32))
        }
        Task::Fft(Fft { ty, rows, len, .. }) => of(&[rows, len, 2], ty, GpuWork::instructions(48, ty)),
        Task::ScatterAdd(ScatterAdd { ty, outer, count, inner, .. })
        | Task::SegmentSum(SegmentSum { ty, outer, count, inner, .. }) => {
            of(&[outer, count, inner], ty, GpuWork::scattered(3))
        }
        Task::Put(Put { size, outer, count, inner, .. }) => {
            of(&[outer, count, inner, size.div_ceil(4)], RegisterType::U32, GpuWork::scattered(2))
        }
    }
}

/// The smallest workgroup that the algorithm of `task` works with.
pub(crate) fn fewest_threads(task: &Task) -> u32 {
    match task {
        // A sort ranks its keys in teams of 32, and a scatter may sort.
        Task::Sort(_) | Task::ScatterAdd(_) | Task::SegmentSum(_) | Task::Put(_) => 32,
        // A pass of several gives each of its 8 columns a thread.
        Task::Fft(_) => 8,
        Task::Contract(_) => 16,
        Task::Attention(_) => matmul::attention::THREADS as u32,
        Task::Chain(Chain { order: TileOrder::Streamed(stream), .. }) => {
            stream.threads.iter().product::<usize>() as u32
        }
        Task::Rows(..)
        | Task::Chain(_)
        | Task::Matmul(_)
        | Task::Cumulative(_)
        | Task::Factor(_)
        | Task::Kernel(..)
        | Task::Loop(_) => 1,
    }
}
