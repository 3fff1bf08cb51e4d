//! Stable sorts. Each value becomes an unsigned key that orders the same way, which [`radix`] sorts. For an
//! `i32` that means flipping the sign bit: -1 becomes `0x7fff_ffff`, and 0 becomes `0x8000_0000`.

mod radix;

use std::marker::PhantomData;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use fusor_core::Result;
use fusor_core::ir::{RegisterType, Sort};
use fusor_core::runtime::{Counters, KernelReport, Launch, Prepared};

use super::{GRAIN, Pieces, SharedSlice, Working, report, vectorised};
use crate::pool::try_run_with;
use radix::SortItem;

/// A row of up to this many bytes of items is sorted by one thread, in its cache.
const SHORT_ROW: usize = 1 << 19;

pub(super) fn prepare(task: Sort, counters: Arc<Counters>) -> Option<Box<dyn Prepared>> {
    Some(match (task.ty, task.positions) {
        (RegisterType::Bool, _) => return None,
        (RegisterType::I32 | RegisterType::U32 | RegisterType::F32, false) => {
            Box::new(Sorter::<u32>::new(task, counters))
        }
        (RegisterType::I32 | RegisterType::U32 | RegisterType::F32, true) => {
            Box::new(Sorter::<Placed<u32>>::new(task, counters))
        }
        (RegisterType::I64 | RegisterType::U64 | RegisterType::F64, false) => {
            Box::new(Sorter::<u64>::new(task, counters))
        }
        (RegisterType::I64 | RegisterType::U64 | RegisterType::F64, true) => {
            Box::new(Sorter::<Placed<u64>>::new(task, counters))
        }
    })
}

/// The bits of a value, or its key.
trait Word: SortItem + Into<u64> + SortRecord<Word = Self, Output = Self> {
    /// Fills `out` from the place and key of each value. All NaNs have one key, and so have both zeros.
    fn keys<R>(ty: RegisterType, values: &[Self], out: &mut [R], make: impl Fn(usize, Self) -> R);
    /// The inverse, for the values that have a key to themselves.
    fn values(ty: RegisterType, keys: &[Self], out: &mut [Self]);
    /// Whether there is a `-0.0` or a NaN among these floats.
    fn any_shares_key(values: &[Self]) -> bool;
    /// Puts the floats that share a key back in `sorted`, in their order in `values`.
    fn restore_shared(values: &[Self], sorted: &mut [Self]);
}

macro_rules! word {
    ($word:ident, $signed:ident, $float:ident) => {
        impl Word for $word {
            #[inline(always)]
            fn keys<R>(ty: RegisterType, values: &[Self], out: &mut [R], make: impl Fn(usize, Self) -> R) {
                const SIGN: $word = $signed::MIN as $word;
                let places = out.iter_mut().zip(values).enumerate();
                if ty.is_float() {
                    for (place, (out, &bits)) in places {
                        let key = if bits >= SIGN { bits.wrapping_neg() } else { bits | SIGN };
                        *out = make(place, if $float::from_bits(bits).is_nan() { Self::MAX } else { key });
                    }
                } else {
                    let flip = if ty.is_signed() { SIGN } else { 0 };
                    for (place, (out, &bits)) in places {
                        *out = make(place, bits ^ flip);
                    }
                }
            }

            #[inline(always)]
            fn values(ty: RegisterType, keys: &[Self], out: &mut [Self]) {
                const SIGN: $word = $signed::MIN as $word;
                let flip = if ty.is_signed() || ty.is_float() { SIGN } else { 0 };
                for (out, &key) in out.iter_mut().zip(keys) {
                    *out = if ty.is_float() && key < SIGN { key.wrapping_neg() } else { key ^ flip };
                }
            }

            #[inline(always)]
            fn any_shares_key(values: &[Self]) -> bool {
                let shares = |bits| (bits == $signed::MIN as $word) | $float::from_bits(bits).is_nan();
                values.iter().fold(false, |any, &bits| any | shares(bits))
            }

            fn restore_shared(values: &[Self], sorted: &mut [Self]) {
                let mut zero = sorted.partition_point(|&bits| $float::from_bits(bits) < 0.0);
                let mut nan = sorted.partition_point(|&bits| !$float::from_bits(bits).is_nan());
                for &bits in values {
                    let next = match $float::from_bits(bits) {
                        0.0 => &mut zero,
                        value if value.is_nan() => &mut nan,
                        _ => continue,
                    };
                    sorted[*next] = bits;
                    *next += 1;
                }
            }
        }

        impl SortItem for $word {
            type Key = Self;

            #[inline(always)]
            fn narrow_key(self) -> Self {
                self
            }
        }

        impl SortRecord for $word {
            type Word = Self;
            type Output = Self;

            fn read(ty: RegisterType, values: &[Self], _start: usize, records: &mut [Self]) -> bool {
                vectorised(
                    #[inline(always)]
                    || {
                        Self::keys(ty, values, records, |_, key| key);
                        ty.is_float() && Self::any_shares_key(values)
                    },
                )
            }

            fn write(ty: RegisterType, records: &[Self], out: &mut [Self]) {
                vectorised(
                    #[inline(always)]
                    || Self::values(ty, records, out),
                );
            }

            fn restore(values: &[Self], out: &mut [Self]) {
                Self::restore_shared(values, out);
            }
        }
    };
}

word!(u32, i32, f32);
word!(u64, i64, f64);

/// What is sorted in place of a value.
trait SortRecord: SortItem {
    type Word: Copy + Send + Sync;
    type Output: Send + Sync;

    /// The records of the values from position `start` of a row, and whether they lose anything.
    fn read(ty: RegisterType, values: &[Self::Word], start: usize, records: &mut [Self]) -> bool;
    fn write(ty: RegisterType, records: &[Self], out: &mut [Self::Output]);
    /// Puts back what the records of a whole row lost.
    fn restore(_values: &[Self::Word], _out: &mut [Self::Output]) {}
}

/// A key with its position in the row.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
#[repr(C, packed(4))]
struct Placed<W: Copy> {
    key: W,
    position: u32,
}

impl<W: Word> SortItem for Placed<W> {
    type Key = W;

    #[inline(always)]
    fn narrow_key(self) -> W {
        self.key
    }
}

impl<W: Word> SortRecord for Placed<W> {
    type Word = W;
    type Output = u32;

    fn read(ty: RegisterType, values: &[W], start: usize, records: &mut [Self]) -> bool {
        vectorised(
            #[inline(always)]
            || W::keys(ty, values, records, |place, key| Self { key, position: (start + place) as u32 }),
        );
        false
    }

    fn write(_ty: RegisterType, records: &[Self], out: &mut [u32]) {
        out.iter_mut().zip(records).for_each(|(out, record)| *out = record.position);
    }
}

struct Sorter<R> {
    task: Sort,
    /// Room for the records of one row, if rows are long.
    records: Option<usize>,
    counters: Arc<Counters>,
    record: PhantomData<R>,
}

impl<R: SortRecord> Sorter<R> {
    fn new(task: Sort, counters: Arc<Counters>) -> Self {
        let records = Some(task.len * size_of::<R>()).filter(|&bytes| bytes > SHORT_ROW);
        Self { task, records, counters, record: PhantomData }
    }
}

impl<R: SortRecord> Prepared for Sorter<R> {
    fn scratch(&self) -> &[usize] {
        self.records.as_slice()
    }

    unsafe fn launch(&self, launch: Launch<'_>) -> Result<()> {
        let Sort { ty, rows, len, .. } = self.task;
        let input = SharedSlice::<R::Word>::of(&launch.buffers[0]);
        let output = SharedSlice::<R::Output>::of(&launch.buffers[1]);

        let Some(records) = launch.scratch.first().map(SharedSlice::<R>::of) else {
            let jobs = Pieces::new(rows, GRAIN / 4 / len);
            return try_run_with(
                jobs.count(),
                || Working::<R>::new(&self.counters.account, 2 * len),
                |room, job| {
                    let (records, spare) = room.split_at_mut(len);
                    for row in jobs.get(job) {
                        // SAFETY: the bindings cover the task, and each row has its own part of the output.
                        let (values, out) =
                            unsafe { (input.part(row * len, len), output.part_mut(row * len, len)) };
                        let lossy = R::read(ty, values, 0, records);
                        R::write(ty, radix::sort(records, spare), out);
                        if lossy {
                            R::restore(values, out);
                        }
                    }
                    Ok(())
                },
            );
        };

        for row in 0..rows {
            // SAFETY: the bindings cover the task, and each sorted run has its own part of the output.
            unsafe {
                let (values, lossy) = (input.part(row * len, len), AtomicBool::new(false));
                radix::sort_in_parallel(
                    &self.counters.account,
                    records.part_mut(0, len),
                    &|start, records| {
                        if R::read(ty, &values[start..start + records.len()], start, records) {
                            lossy.store(true, Ordering::Relaxed);
                        }
                    },
                    &|start, records| {
                        R::write(ty, records, output.part_mut(row * len + start, records.len()))
                    },
                )?;
                if lossy.into_inner() {
                    R::restore(values, output.part_mut(row * len, len));
                }
            }
        }
        Ok(())
    }

    fn describe(&self) -> Vec<KernelReport> {
        let shared =
            if self.records.is_some() { "each shared between threads" } else { "each on one thread" };
        report(format!("radix sort of {} rows of {}, {shared}", self.task.rows, self.task.len))
    }
}
