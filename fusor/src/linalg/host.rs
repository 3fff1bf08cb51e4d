//! The way of a batch of matrices to the host's factorisations, and of the results back.

use fusor_core::graph::{Node, transfer};
use fusor_core::ir::{Layout, broadcast, part_of};
use fusor_core::runtime::{Device, Headroom, HostMemory, Reservation};
use fusor_core::{DType, Result, error};
use fusor_linalg::{Fault, Job, Kind, Problem};
use parking_lot::Mutex;
use pollster::block_on;

use super::matrices;
use crate::args::Dims;
use crate::view::{with_new_axis, with_rank};

/// A thread takes matrices of about this many multiplications at a time.
const CHUNK_WORK: usize = 1 << 12;

/// The first `N` outputs of `job`, for each matrix of `a`.
pub(super) fn factorise<const N: usize>(op: &'static str, job: Job, a: &Node) -> Result<[Node; N]> {
    let (batch, rows, _) = matrices(op, a)?;
    let no_sides = Node::splat(a.device(), a.dtype(), Dims::from_vec([batch, &[rows, 0]].concat()), &[]);
    run(op, job, a, &no_sides, N).map(into_array)
}

/// As [`factorise`], for a job with right-hand sides: one vector, or matrices whose batch axes
/// broadcast with those of `a`. The first `by_side` outputs have a column for each side.
pub(super) fn solve<const N: usize>(
    op: &'static str,
    job: Job,
    a: &Node,
    b: &Node,
    by_side: usize,
) -> Result<[Node; N]> {
    a.device().check_same(op, b.device())?;
    let mismatch = |expected| error::shape_mismatch(op, a.shape(), b.shape(), expected);
    let (own_batch, rows, _) = matrices(op, a)?;
    let sides = if b.rank() == 1 { with_new_axis(op, b, 1)? } else { b.clone() };
    let Some((side_batch, _, count)) = matrices(op, &sides).ok().filter(|sides| sides.1 == rows) else {
        check_square(op, job, a)?;
        return Err(mismatch("the second needs as many rows as the first"));
    };
    let batch =
        broadcast(op, own_batch, side_batch).map_err(|_| mismatch("the batch axes must broadcast"))?;

    // Sides that share a matrix become more of its columns, so that it is factorised once.
    let own = with_rank(op, a, batch.len() + 2)?;
    let (shared, mut order): (Dims, Dims) = (0..batch.len()).partition(|&axis| own.shape()[axis] == 1);
    let row_axis = order.len();
    order.extend([batch.len()].into_iter().chain(shared).chain([batch.len() + 1]));
    let sorted = sides.broadcast_to(op, &[&batch[..], &[rows, count]].concat())?.permute(&order);
    let columns = sorted.shape()[row_axis + 1..].iter().product();
    let mut outputs = run(op, job, a, &sorted.reshape(op, &[own_batch, &[rows, columns]].concat())?, N)?;

    let mut undone = Dims::from_iter(0..order.len());
    undone.sort_by_key(|&axis| order[axis]);
    for output in &mut outputs[..by_side] {
        let mut shape = Dims::from_slice(sorted.shape());
        shape[row_axis] = output.shape()[own_batch.len()];
        let spread = output.reshape(op, &shape)?.permute(&undone);
        *output = spread.reshape(op, &spread.shape()[..spread.rank() - usize::from(b.rank() == 1)])?;
    }
    Ok(into_array(outputs))
}

fn into_array<const N: usize>(outputs: Vec<Node>) -> [Node; N] {
    outputs.try_into().unwrap_or_else(|_| unreachable!("the job has that many outputs"))
}

fn check_square(op: &'static str, job: Job, a: &Node) -> Result<()> {
    let (_, rows, columns) = matrices(op, a)?;
    if job.needs_square() && rows != columns {
        return Err(error::invalid(op, format_args!("the matrix of shape {:?} is not square", a.shape())));
    }
    Ok(())
}

/// The first `wanted` outputs, where `sides` has the batch axes and rows of `a`.
fn run(op: &'static str, job: Job, a: &Node, sides: &Node, wanted: usize) -> Result<Vec<Node>> {
    check_square(op, job, a)?;
    let (batch, rows, columns) = matrices(op, a)?;
    let (device, host, is_complex) = (a.device(), a.device().host(), a.dtype().is_complex());
    let problem = Problem { job, rows, columns, sides: matrices(op, sides)?.2, is_complex };
    let double = if is_complex { DType::Complex128 } else { DType::F64 };

    let (mut forms, mut outputs) = (Vec::new(), Vec::new());
    for output in &problem.outputs()[..wanted] {
        let dtype = match output.kind {
            Kind::Element => a.dtype(),
            Kind::Real => part_of(a.dtype()),
            Kind::Count => DType::U32,
        };
        let shape = [batch, &output.shape].concat();
        Node::check_new(op, device, dtype, &shape)?;
        outputs.push(zeros(op, host, double, &shape)?);
        forms.push((dtype, shape));
    }
    let (elements, sides) = (fetch(op, a, double)?, fetch(op, sides, double)?);
    if let Some((position, fault)) =
        run_batch(host, &problem, batch.iter().product(), &elements.values, &sides.values, &mut outputs)?
    {
        let coordinate = |(len, stride): (&usize, isize)| position / stride as usize % len;
        let place: Dims = batch.iter().zip(Layout::contiguous(batch).strides).map(coordinate).collect();
        let at = if batch.is_empty() { String::new() } else { format!("at {place:?} ") };
        return Err(error::linalg(op, format_args!("the matrix {at}{fault}")));
    }
    drop((elements, sides));
    let send = |(Doubles { values, reservation }, (dtype, shape)): (Doubles, (DType, Vec<usize>))| {
        // The array counts them from here on.
        drop(reservation);
        let result = transfer::adopt(op, host, double, &shape, HostMemory::adopt(values))?.cast(dtype)?;
        block_on(transfer::to_device(&result, device))
    };
    outputs.into_iter().zip(forms).map(send).collect()
}

/// Numbers on the host, which count as live there.
struct Doubles {
    values: Vec<f64>,
    reservation: Reservation<'static>,
}

fn zeros(op: &'static str, host: Device, double: DType, shape: &[usize]) -> Result<Doubles> {
    let bytes = Node::check_new(op, host, double, shape)? * double.size();
    let reservation = host.account().reserve(host.id(), bytes)?;
    let allocate = || bytemuck::try_zeroed_vec(bytes / size_of::<f64>()).ok();
    Ok(Doubles { values: host.account().obtain(host.id(), bytes, allocate)?, reservation })
}

/// The elements in double precision. They are widened on the host, since a GPU may lack that type.
fn fetch(op: &'static str, x: &Node, double: DType) -> Result<Doubles> {
    let host = x.device().host();
    let mut elements = zeros(op, host, double, x.shape())?;
    let widened = block_on(transfer::to_device(x, host))?.cast(double)?;
    block_on(transfer::download(&widened, bytemuck::cast_slice_mut(&mut elements.values)))?;
    Ok(elements)
}

/// Fills the outputs for `count` matrices, on all threads, or finds the first that has a fault.
fn run_batch(
    host: Device,
    problem: &Problem,
    count: usize,
    elements: &[f64],
    sides: &[f64],
    outputs: &mut [Doubles],
) -> Result<Option<(usize, Fault)>> {
    if outputs.iter().all(|output| output.values.is_empty()) && elements.is_empty() {
        return Ok(None);
    }
    let work = (problem.rows * problem.columns).saturating_mul(problem.rows.min(problem.columns));
    let per_chunk = CHUNK_WORK.div_ceil(work.max(CHUNK_WORK / 64));
    let unclaimed =
        Mutex::new((0..count, outputs.iter_mut().map(|output| &mut output.values[..]).collect::<Vec<_>>()));
    let faults = Mutex::new(Vec::new());
    let next_chunk = || {
        let (positions, mut own) = {
            let (left, outputs) = &mut *unclaimed.lock();
            let (start, taken) = (left.start, per_chunk.min(left.len()));
            let own = take_front(outputs, taken, left.len());
            left.start += taken;
            (start..left.start, own)
        };
        for position in positions.clone() {
            let [matrix, sides] =
                [elements, sides].map(|all| &all[all.len() / count * position..][..all.len() / count]);
            if let Err(fault) =
                problem.run(matrix, sides, &mut take_front(&mut own, 1, positions.end - position))
            {
                return faults.lock().push((position, fault));
            }
        }
    };
    let (account, bytes) = (host.account(), problem.working_bytes());
    let room = || {
        let reservation = account.reserve(host.id(), bytes)?;
        // The thread's first call of faer takes memory too, so it comes before the search for headroom.
        fusor_cpu::with_faer(account, || ())?;
        Ok((reservation, account.obtain(host.id(), bytes, || Headroom::find(bytes))?))
    };
    fusor_cpu::try_run_chunks(count.div_ceil(per_chunk), room, |_, _| {
        fusor_cpu::with_faer(account, next_chunk)
    })?;
    Ok(faults.into_inner().into_iter().min_by_key(|&(position, _)| position))
}

/// Splits the first `taken` of `count` equal parts off each slice.
fn take_front<'a>(slices: &mut [&'a mut [f64]], taken: usize, count: usize) -> Vec<&'a mut [f64]> {
    slices.iter_mut().filter_map(|slice| slice.split_off_mut(..slice.len() / count * taken)).collect()
}
