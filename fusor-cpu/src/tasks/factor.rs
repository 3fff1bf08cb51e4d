//! Factorisations of a batch of matrices. A large one of `f32` is tried in that precision, and all else is done in `f64`.
//!
//! For a million `f32` matrices of 3 × 3, each thread widens 150 at a time, factorises them, and rounds the results
//! into place. One large matrix is shared among the threads by its columns.

use std::ops::Range;
use std::sync::Arc;

use fusor_core::error::{self, UNNAMED};
use fusor_core::ir::{Factor, Layout, Type, part_of};
use fusor_core::runtime::{Counters, Headroom, KernelReport, Launch, Prepared};
use fusor_core::{DType, Result};
use fusor_linalg::{Problem, Threads};
use half::{bf16, f16};
use parking_lot::Mutex;
use smallvec::SmallVec;

use super::{Pieces, SharedSlice, Working, report};
use crate::backend::DEVICE;
use crate::{pool, with_faer};

/// A thread takes matrices of about this many multiplications at a time.
const CHUNK_WORK: usize = 1 << 12;

pub(super) fn prepare(task: &Factor, counters: Arc<Counters>) -> Box<dyn Prepared> {
    Box::new(Factorisation { task: task.clone(), counters })
}

struct Factorisation {
    task: Factor,
    counters: Arc<Counters>,
}

/// An operand or result, of which each matrix of the batch has one share.
struct Shares {
    memory: SharedSlice<u8>,
    dtype: DType,
    bytes: usize,
    /// The `f64`s of a widened share; 0 if faer can use the share where it is.
    widened: usize,
}

impl Prepared for Factorisation {
    unsafe fn launch(&self, launch: Launch<'_>) -> Result<()> {
        let (Factor { job, operands, results, .. }, account) = (&self.task, &self.counters.account);
        let (&[ref batch @ .., rows, columns], &[.., sides]) =
            (&operands[0].shape[..], &operands[1].shape[..])
        else {
            unreachable!("both operands are stacks of matrices")
        };
        if results.iter().chain(&operands[..1]).all(|ty| ty.bytes() == 0) {
            return Ok(());
        }
        let (count, is_complex) = (batch.iter().product::<usize>(), operands[0].dtype.is_complex());
        let problem = Problem {
            job: *job,
            tolerance: f64::from_bits(launch.scalars[0]),
            rows,
            columns,
            sides,
            is_complex,
        };
        let double = if is_complex { DType::Complex128 } else { DType::F64 };
        let share = |(ty, binding): (&Type, _)| {
            let bytes = ty.bytes() / count;
            let widened = if ty.dtype == double {
                0
            } else {
                bytes / ty.dtype.size() * double.size() / size_of::<f64>()
            };
            Shares { memory: SharedSlice::of(binding), dtype: ty.dtype, bytes, widened }
        };
        let arrays = Vec::from_iter(operands.iter().chain(results).zip(launch.buffers).map(share));

        // Most need no room for widened copies, so those come only with a doubt.
        let tries_single = operands[0].dtype == DType::F32 && problem.suits_single(results.len());
        let work = (rows * columns).saturating_mul(rows.min(columns).max(sides));
        let chunks = Pieces::new(count, CHUNK_WORK.div_ceil(work.max(CHUNK_WORK / 256)));
        let widened_room = || {
            let len = |array: &Shares| array.widened * chunks.size.min(count);
            arrays.iter().map(|array| Working::<f64>::new(account, len(array))).collect::<Result<Vec<_>>>()
        };
        let room = || {
            let widened = if tries_single { Vec::new() } else { widened_room()? };
            let bytes = problem.working_bytes();
            let reservation = account.reserve(DEVICE, bytes)?;
            // The thread's first call of faer takes memory too, so it comes before the search for headroom.
            with_faer(account, || ())?;
            Ok((widened, reservation, account.obtain(DEVICE, bytes, || Headroom::find(bytes))?))
        };
        let (faults, refusal) = (Mutex::new(Vec::new()), Mutex::new(None));
        let threads = |count: usize, work: &(dyn Fn(usize) + Sync)| {
            if let Err(error) =
                pool::try_run_with(count, || Ok(()), |(), block| with_faer(account, || work(block)))
            {
                *refusal.lock() = Some(error);
            }
        };
        pool::try_run_with(chunks.count(), room, |(widened, ..), chunk| {
            let fault = || {
                // SAFETY: the bindings hold `count` shares, and only this chunk has these positions.
                let stands = |position| unsafe { factorise_single(&problem, &threads, &arrays, position) };
                if tries_single && chunks.get(chunk).all(stands) {
                    return Ok(None);
                }
                if widened.is_empty() {
                    *widened = widened_room()?;
                }
                // SAFETY: as above.
                Result::Ok(
                    unsafe { factorise(&problem, &threads, &arrays, widened, chunks.get(chunk)) }.err(),
                )
            };
            let found = with_faer(account, fault)??;
            faults.lock().extend(found);
            Ok(())
        })?;
        refusal.into_inner().map_or(Ok(()), Err)?;

        let Some((position, fault)) = faults.into_inner().into_iter().min_by_key(|&(position, _)| position)
        else {
            return Ok(());
        };
        let place = Vec::from_iter(
            batch
                .iter()
                .zip(Layout::contiguous(batch).strides)
                .map(|(len, stride)| position / stride as usize % len),
        );
        let at = if batch.is_empty() { String::new() } else { format!("at {place:?} ") };
        Err(error::linalg(UNNAMED, format_args!("the matrix {at}{fault}")))
    }

    fn describe(&self) -> Vec<KernelReport> {
        report("faer".into())
    }
}

/// Tries the job in `f32`, and says whether its results stand.
///
/// # Safety
/// As for [`factorise`].
unsafe fn factorise_single(
    problem: &Problem,
    threads: Threads<'_>,
    arrays: &[Shares],
    position: usize,
) -> bool {
    let start = |array: &Shares| array.memory.pointer(position * array.bytes).cast::<f32>();
    // SAFETY: the caller's promise. Every element has four bytes, and operands are only read.
    let ([matrix, sides], mut outputs) = unsafe {
        let written = |array: &Shares| std::slice::from_raw_parts_mut(start(array), array.bytes / 4);
        (
            [0, 1].map(|at| std::slice::from_raw_parts(start(&arrays[at]), arrays[at].bytes / 4)),
            Vec::from_iter(arrays[2..].iter().map(written)),
        )
    };
    let stands = problem.try_single(threads, matrix, sides, &mut outputs);
    for (output, _) in outputs.into_iter().zip(&arrays[2..]).filter(|(_, array)| array.dtype == DType::U32) {
        output.iter_mut().for_each(|place| *place = f32::from_bits(*place as u32));
    }
    stands
}

/// Does the job for the matrices at these `positions`, up to the first with a fault. `arrays` are the matrices, the sides and the results.
///
/// # Safety
/// Each array holds shares at those positions, and nothing else uses the results' shares meanwhile.
unsafe fn factorise(
    problem: &Problem,
    threads: Threads<'_>,
    arrays: &[Shares],
    widened: &mut [Working<'_, f64>],
    positions: Range<usize>,
) -> Result<(), (usize, fusor_linalg::MatrixFault)> {
    let (start, count) =
        (|array: &Shares| array.memory.pointer(positions.start * array.bytes), positions.len());
    // SAFETY: the caller's promise. Operands are only read.
    let read = |array: &Shares| unsafe { std::slice::from_raw_parts(start(array), count * array.bytes) };
    // SAFETY: the caller's promise. Each result's shares are borrowed once at a time.
    let written =
        |array: &Shares| unsafe { std::slice::from_raw_parts_mut(start(array), count * array.bytes) };
    let ((operands, results), (wide_operands, wide_results)) = (arrays.split_at(2), widened.split_at_mut(2));
    operands.iter().zip(&mut *wide_operands).for_each(|(array, wide)| widen(array.dtype, read(array), wide));
    let [matrices, sides] = [0, 1].map(|at| {
        if operands[at].widened > 0 || operands[at].bytes == 0 {
            &wide_operands[at]
        } else {
            bytemuck::cast_slice(read(&operands[at]))
        }
    });
    let mut outputs: SmallVec<[&mut [f64]; 4]> = SmallVec::new();
    for (array, wide) in results.iter().zip(&mut *wide_results) {
        outputs.push(if array.widened > 0 || array.bytes == 0 {
            wide
        } else {
            bytemuck::cast_slice_mut(written(array))
        });
    }
    outputs.iter_mut().for_each(|output| output.fill(0.0));
    for number in 0..count {
        let share = |array: &Shares| {
            let len = if array.widened > 0 { array.widened } else { array.bytes / size_of::<f64>() };
            number * len..(number + 1) * len
        };
        let mut own: [&mut [f64]; 4] = Default::default();
        for ((own, output), array) in own.iter_mut().zip(&mut outputs).zip(results) {
            *own = &mut output[share(array)];
        }
        let (matrix, sides) = (&matrices[share(&operands[0])], &sides[share(&operands[1])]);
        problem
            .run(threads, matrix, sides, &mut own[..results.len()])
            .map_err(|fault| (positions.start + number, fault))?;
    }
    drop(outputs);
    for (array, wide) in results.iter().zip(&*wide_results).filter(|(array, _)| array.widened > 0) {
        // A real result of a complex job is in the real parts.
        let step = if problem.is_complex && !array.dtype.is_complex() { 2 } else { 1 };
        narrow(array.dtype, wide.iter().copied().step_by(step), written(array));
    }
    Ok(())
}

fn widen(dtype: DType, bytes: &[u8], wide: &mut [f64]) {
    fn each<T: bytemuck::Pod + Into<f64>>(bytes: &[u8], wide: &mut [f64]) {
        wide.iter_mut()
            .zip(bytes.chunks_exact(size_of::<T>()))
            .for_each(|(wide, bytes)| *wide = bytemuck::pod_read_unaligned::<T>(bytes).into());
    }
    match part_of(dtype) {
        DType::F16 => each::<f16>(bytes, wide),
        DType::BF16 => each::<bf16>(bytes, wide),
        _ => each::<f32>(bytes, wide),
    }
}

fn narrow(dtype: DType, wide: impl Iterator<Item = f64>, bytes: &mut [u8]) {
    fn each<T: bytemuck::Pod>(wide: impl Iterator<Item = f64>, bytes: &mut [u8], round: impl Fn(f64) -> T) {
        let elements = bytes.chunks_exact_mut(size_of::<T>());
        elements.zip(wide).for_each(|(bytes, x)| bytes.copy_from_slice(bytemuck::bytes_of(&round(x))));
    }
    match part_of(dtype) {
        DType::F16 => each(wide, bytes, |x| f16::from_f32(rounded_to_odd(x))),
        DType::BF16 => each(wide, bytes, |x| bf16::from_f32(rounded_to_odd(x))),
        DType::F32 => each(wide, bytes, |x| x as f32),
        DType::U32 => each(wide, bytes, |x| x as u32),
        _ => each(wide, bytes, |x| x),
    }
}

/// An `f32` that rounds to 16 bits as `x` itself would, which the nearest one may not.
fn rounded_to_odd(x: f64) -> f32 {
    let nearest = x as f32;
    if f64::from(nearest) == x || x.is_nan() {
        return nearest;
    }
    f32::from_bits((nearest.to_bits() - u32::from(f64::from(nearest).abs() > x.abs())) | 1)
}
