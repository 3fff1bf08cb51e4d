//! Sums of segments. Each is added to its element of the target in order and in `f64`, as a scatter does.
//!
//! The entries are cut into even pieces, and a segment belongs to the piece that it starts in.

use std::marker::PhantomData;
use std::ops::{Mul, Range};

use fusor_core::Result;
use fusor_core::ir::{RegisterType, SegmentSum, Segments};
use fusor_core::runtime::{KernelReport, Launch, Prepared};

use super::{GRAIN, Pieces, SharedSlice, report};
use crate::pool;

/// The sums of one segment that are kept at once.
const COLUMNS: usize = 256;

pub(super) fn prepare(task: SegmentSum) -> Option<Box<dyn Prepared>> {
    match task.ty {
        RegisterType::F32 => Some(Box::new(Summer::<f32>(task, PhantomData))),
        RegisterType::F64 => Some(Box::new(Summer::<f64>(task, PhantomData))),
        _ => None,
    }
}

trait Summand: Copy + Mul<Output = Self> + Into<f64> + Send + Sync {
    fn rounded(sum: f64) -> Self;
}

impl Summand for f32 {
    fn rounded(sum: f64) -> Self {
        sum as f32
    }
}

impl Summand for f64 {
    fn rounded(sum: f64) -> Self {
        sum
    }
}

struct Summer<T>(SegmentSum, PhantomData<T>);

impl<T: Summand> Prepared for Summer<T> {
    unsafe fn launch(&self, launch: Launch<'_>) -> Result<()> {
        let SegmentSum { by, has_order, weighted_rows, outer, len, count, inner, .. } = self.0;
        let [list, order] = [0, 2].map(|buffer| SharedSlice::<u32>::of(&launch.buffers[buffer]));
        let [values, target] =
            [1, launch.buffers.len() - 1].map(|buffer| SharedSlice::<T>::of(&launch.buffers[buffer]));
        let (weights, rows) =
            (weighted_rows.map(|_| SharedSlice::<T>::of(&launch.buffers[3])), weighted_rows.unwrap_or(count));
        // SAFETY: the bindings cover the task, which writes only the target.
        let (list, order, weights) = unsafe {
            let listed = if by == Segments::Keys { count } else { len + 1 };
            (
                list.part(0, listed),
                has_order.then(|| order.part(0, count)),
                weights.as_ref().map(|own| own.part(0, count)),
            )
        };
        let (slabs, pieces) =
            (Pieces::new(outer, GRAIN / (count * inner)), Pieces::new(count, GRAIN / inner));
        pool::run(slabs.count() * pieces.count(), |job| {
            let piece = pieces.get(job % pieces.count());
            let [first, end] = [piece.start, piece.end].map(|entry| first_from(by, list, entry).min(len));
            for slab in slabs.get(job / pieces.count()) {
                // SAFETY: the bindings cover the task. A piece's segments end where those of the next begin,
                // so each job has its own elements of the target.
                let (values, sums) = unsafe {
                    let sums = target.part_mut((slab * len + first) * inner, (end - first) * inner);
                    (values.part(slab * rows * inner, rows * inner), sums)
                };
                let segments = first..end;
                match (order, weights, inner) {
                    (Some(order), Some(weights), 1) => {
                        for_each_segment(by, list, segments, |row, entries| {
                            prefetch(order, entries.start);
                            prefetch(weights, entries.start);
                            sums[row] =
                                T::rounded(weighted_sum(sums[row].into(), values, order, weights, entries));
                        })
                    }
                    (None, _, 1) => for_each_segment(by, list, segments, |row, entries| {
                        let add = |sum: f64, &value: &T| sum + value.into();
                        sums[row] = T::rounded(values[entries].iter().fold(sums[row].into(), add));
                    }),
                    _ => {
                        let wide = &mut [0.0; COLUMNS];
                        for_each_segment(by, list, segments, |row, entries| {
                            let row_of = |entry: usize| {
                                order.map_or(entry, |order| order[entry] as usize).min(rows - 1)
                            };
                            let rows = entries.map(|entry| (row_of(entry), weights.map(|own| own[entry])));
                            add_rows(&mut sums[row * inner..][..inner], values, rows, wide);
                        });
                    }
                }
            }
        });
        Ok(())
    }

    fn describe(&self) -> Vec<KernelReport> {
        report("sums of segments, adding in f64".into())
    }
}

/// Short rows leave a processor too few loads in flight to hide the wait for memory, so it is told what comes next.
#[inline(always)]
fn prefetch<T>(list: &[T], at: usize) {
    const AHEAD: usize = 2048;
    crate::host::prefetch(list.as_ptr().wrapping_add(at).cast::<u8>().wrapping_add(AHEAD));
}

#[inline(always)]
fn weighted_sum<T: Summand>(
    first: f64,
    values: &[T],
    order: &[u32],
    weights: &[T],
    entries: Range<usize>,
) -> f64 {
    let add = |sum: f64, (&at, &weight): (&u32, &T)| {
        sum + (weight * values[(at as usize).min(values.len() - 1)]).into()
    };
    order[entries.clone()].iter().zip(&weights[entries]).fold(first, add)
}

/// A segment such that those before it start before `entry`, and the others with entries do not.
fn first_from(by: Segments, list: &[u32], entry: usize) -> usize {
    match by {
        Segments::Starts => list.partition_point(|&start| (start as usize) < entry),
        Segments::Keys => entry.checked_sub(1).map_or(0, |before| (list[before] as usize).saturating_add(1)),
    }
}

/// Calls `visit` with the entries of each of `segments` that has any, and which of them it is.
#[inline(always)]
fn for_each_segment(
    by: Segments,
    list: &[u32],
    segments: Range<usize>,
    mut visit: impl FnMut(usize, Range<usize>),
) {
    match by {
        Segments::Starts => {
            for (row, ends) in list[segments.start..=segments.end].windows(2).enumerate() {
                if ends[0] < ends[1] {
                    visit(row, ends[0] as usize..ends[1] as usize);
                }
            }
        }
        Segments::Keys => {
            let [mut entry, end] = [segments.start, segments.end]
                .map(|segment| list.partition_point(|&key| (key as usize) < segment));
            for run in list[entry..end].chunk_by(u32::eq) {
                visit(run[0] as usize - segments.start, entry..entry + run.len());
                entry += run.len();
            }
        }
    }
}

/// Adds these `rows` of `values`, each as long as `sums` and perhaps with a weight.
fn add_rows<T: Summand>(
    sums: &mut [T],
    values: &[T],
    rows: impl Iterator<Item = (usize, Option<T>)> + Clone,
    wide: &mut [f64; COLUMNS],
) {
    let inner = sums.len();
    for (block, sums) in sums.chunks_mut(COLUMNS).enumerate() {
        let wide = &mut wide[..sums.len()];
        wide.iter_mut().zip(&*sums).for_each(|(wide, &sum)| *wide = sum.into());
        for (row, weight) in rows.clone() {
            let values = &values[row * inner + block * COLUMNS..];
            wide.iter_mut()
                .zip(values)
                .for_each(|(wide, &value)| *wide += weight.map_or(value, |own| own * value).into());
        }
        sums.iter_mut().zip(wide).for_each(|(sum, wide)| *sum = T::rounded(*wide));
    }
}
