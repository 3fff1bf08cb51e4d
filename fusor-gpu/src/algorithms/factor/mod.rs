//! Factorisations on the device, for ordinary real matrices.
//!
//! The kernels know no errors. If an element is not finite, a pivot is near its own rounding or an iteration does not end, they
//! note a *doubt* in a status, and the host does the job instead. So every backend has the same errors.
//!
//! Matrices of up to 32 × 32 are worked in shared memory (`small`). Larger ones are copied to columns, and then
//! worked in blocks (`blocked`), or by a library.

mod blocked;
mod elimination;
mod large;
mod panels;
mod rotations;
mod small;
mod strips;
mod team;
mod view;

use fusor_core::ir::{Factor, FactorJob, RegisterType, Storage};
use fusor_core::{DType, Result};

pub use self::large::Routine;
use self::view::View;
use super::workgroup;
use crate::draft::KernelDraft;
use crate::kernel::{Atomic, SourceBuilder, Val};
use crate::{BufferSlot, Capabilities, GpuWork, LaunchList};

/// The first scratch buffer: two `U32`s that are 0 if the results stand. The second is a library's.
const STATUS: BufferSlot = BufferSlot::Scratch(0);
/// With fewer elements, the way through the host takes no longer than the wait for a status.
const LEAST_ELEMENTS: usize = 256;

/// The kernels of a job.
pub struct Attempt {
    /// Their scratch is that of all.
    pub launches: LaunchList,
    /// What a library does, and after how many of the dispatches.
    pub routine: Option<(usize, Routine)>,
}

/// `None` leaves the job to the host. `has_library` says whether one takes a routine.
pub fn attempt(
    task: &Factor,
    capabilities: &Capabilities,
    has_library: &mut dyn FnMut(&Routine) -> bool,
) -> Result<Option<Attempt>> {
    let (&[ref batch @ .., rows, columns], &[.., sides]) =
        (&task.operands[0].shape[..], &task.operands[1].shape[..])
    else {
        unreachable!("both operands are stacks of matrices")
    };
    let (dtype, count) = (task.operands[0].dtype, batch.iter().product::<usize>());
    let is_worthwhile = task.operands.iter().map(|own| own.len()).sum::<usize>() >= LEAST_ELEMENTS;
    if !matches!(dtype, DType::F32 | DType::F64)
        || !is_worthwhile
        || task.results.iter().any(|own| own.len() == 0)
    {
        return Ok(None);
    }
    let mut job = Job {
        task,
        capabilities,
        launches: LaunchList::default(),
        ty: RegisterType::carrying(dtype),
        count,
        rows,
        columns,
        sides,
    };
    job.launches.add_scratch(8);
    job.for_each("clear the status", [1, 1, 2], GpuWork(0), |draft, [.., word]| {
        draft.buffer(STATUS, Storage::Word(RegisterType::U32), true).store(word, 0)
    })?;
    let routine = match small::add(&mut job)? {
        true => Some(None),
        false => large::add(&mut job, has_library)?,
    };
    let fits = job.launches.scratch.iter().all(|&bytes| bytes as u64 <= capabilities.max_binding_bytes);
    Ok(routine.filter(|_| fits).map(|routine| Attempt { launches: job.launches, routine }))
}

/// A job whose kernels are being added.
struct Job<'a> {
    task: &'a Factor,
    capabilities: &'a Capabilities,
    launches: LaunchList,
    /// Of the elements.
    ty: RegisterType,
    /// The matrices.
    count: usize,
    rows: usize,
    columns: usize,
    sides: usize,
}

impl Job<'_> {
    fn kind(&self) -> FactorJob {
        self.task.job
    }

    /// The launch's buffer of this number, as row-major matrices. A list is one row.
    fn bound(&self, entry: usize) -> View {
        let ty = self.task.operands.iter().chain(&self.task.results).nth(entry).expect("the job has it");
        let own = &ty.shape[self.task.operands[0].shape.len() - 2..];
        let columns = own.last().copied().unwrap_or(1);
        let rows = if own.len() == 2 { own[0] } else { 1 };
        let ty = RegisterType::carrying(ty.dtype);
        View {
            slot: BufferSlot::Task(entry),
            ty,
            offset: 0,
            strides: [rows * columns, columns, 1],
            extents: [rows, columns],
        }
    }

    /// Each result that is wanted.
    fn results(&self) -> Vec<View> {
        (0..self.task.results.len()).map(|result| self.bound(2 + result)).collect()
    }

    /// Adds a kernel of `groups` workgroups, which each cost `work`. `body` is given its workgroup's number.
    fn kernel(
        &mut self,
        name: &str,
        [groups, threads]: [usize; 2],
        work: GpuWork,
        body: impl for<'k> FnOnce(&'k KernelDraft<'k>, Val<'k>),
    ) -> Result<()> {
        let bound = self.task.operands.iter().chain(&self.task.results).map(|own| own.len());
        let reach = bound
            .chain(self.launches.scratch.iter().map(|bytes| bytes / 4))
            .fold(groups * threads, usize::max);
        let k = &SourceBuilder::new(self.capabilities, threads as u32);
        let draft = &KernelDraft::new(k, self.capabilities.index_type(reach)?);
        let group = k.flat_group().cast(draft.index);
        k.return_if(group.ge(draft.size(draft.index, groups)));
        body(draft, group);
        draft.finish(&mut self.launches, name, groups, work)
    }

    /// Adds a kernel with a thread for each place within `extents`. Each costs `work`, besides moving an element.
    fn for_each(
        &mut self,
        name: &str,
        extents: [usize; 3],
        work: GpuWork,
        body: impl for<'k> FnOnce(&'k KernelDraft<'k>, [Val<'k>; 3]),
    ) -> Result<()> {
        // Threads that each do much are spread over more compute units.
        let (len, threads) = (
            extents.iter().product::<usize>(),
            workgroup(self.capabilities).min(if work.0 > 0 { 64 } else { 256 }),
        );
        if len == 0 {
            return Ok(());
        }
        self.kernel(
            name,
            [len.div_ceil(threads), threads],
            (work + GpuWork::scattered(1)) * threads,
            |draft, group| {
                let (number, [len, rows, columns]) = (
                    group * threads + draft.k.thread().cast(draft.index),
                    [len, extents[1], extents[2]].map(|own| draft.size(draft.index, own)),
                );
                draft.k.return_if(number.ge(len));
                let (rest, column) = number.div_rem(columns);
                let (matrix, row) = rest.div_rem(rows);
                body(draft, [matrix, row, column]);
            },
        )
    }
}

/// Notes a doubt unless `is_fine`.
fn doubt_unless<'k>(draft: &KernelDraft<'k>, is_fine: Val<'k>) {
    let status = draft.buffer(STATUS, Storage::Word(RegisterType::U32), true);
    draft.k.when(!is_fine, || _ = status.atomic(Atomic::Or, draft.k.u32(0), 1));
}

/// The greatest size whose square is far from overflow.
fn greatest(ty: RegisterType) -> f64 {
    if ty == RegisterType::F64 { 1e100 } else { 1e12 }
}

/// Whether a square of `value` neither overflows nor underflows.
fn is_ordinary(value: Val<'_>) -> Val<'_> {
    value.abs().le(greatest(value.ty())) & value.abs().ge(greatest(value.ty()).recip())
}

/// An element of an operand, or 0 and a doubt if it is huge or not finite.
fn admitted<'k>(draft: &KernelDraft<'k>, value: Val<'k>) -> Val<'k> {
    let is_fine = value.abs().le(greatest(value.ty()));
    doubt_unless(draft, is_fine);
    is_fine.select(value, 0)
}

fn epsilon(ty: RegisterType) -> f64 {
    if ty == RegisterType::F64 { f64::EPSILON } else { f32::EPSILON.into() }
}
