//! Scattered addition of many values to a few elements, as in a histogram.
//!
//! A million values for 256 bins are cut into parts. Each part is added up in a table of its own, and the
//! tables are then added in order. The parts follow from the sizes, so the threads change no sum.

use std::num::Wrapping;
use std::ops::AddAssign;

use fusor_core::Result;
use fusor_core::ir::{RegisterType, ScatterAdd};
use fusor_core::runtime::{KernelReport, Launch, Prepared};

use super::{GRAIN, Pieces, SharedSlice, report};
use crate::pool;

const MOST_PARTS: usize = 64;
/// The values for each element of a table that pay for clearing and merging it.
const VALUES_PER_ELEMENT: usize = 16;
/// Tables are this many elements apart at least, so that no two share a cache line.
const TABLE_UNIT: usize = 32;

pub(super) fn prepare(task: ScatterAdd) -> Option<Box<dyn Prepared>> {
    if task.outer * task.inner != 1 || !ScatterAdd::is_tally(task.len, task.count, true) {
        return None;
    }
    // Adding -0.0 changes no float.
    Some(match task.ty {
        RegisterType::F32 => Tally::boxed(task, -0.0, |sum: f64| sum as f32),
        RegisterType::F64 => Tally::boxed(task, -0.0, |sum: f64| sum),
        RegisterType::I32 | RegisterType::U32 => Tally::boxed(task, Wrapping(0_u32), |sum| sum),
        RegisterType::I64 | RegisterType::U64 => Tally::boxed(task, Wrapping(0_u64), |sum| sum),
        RegisterType::Bool => return None,
    })
}

/// Adds up values of type `T` as `S`.
struct Tally<T, S> {
    len: usize,
    has_one_value: bool,
    parts: Pieces,
    nothing: S,
    narrow: fn(S) -> T,
    scratch: [usize; 1],
}

impl<T: Copy + Send + Sync + 'static, S: Copy + AddAssign + From<T> + Send + Sync + 'static> Tally<T, S> {
    fn boxed(
        ScatterAdd { len, count, has_one_value, .. }: ScatterAdd,
        nothing: S,
        narrow: fn(S) -> T,
    ) -> Box<dyn Prepared> {
        let parts =
            Pieces::new(count, count.div_ceil(MOST_PARTS).max(GRAIN / 2).max(len * VALUES_PER_ELEMENT));
        let scratch = [parts.count() * len.next_multiple_of(TABLE_UNIT) * size_of::<S>()];
        Box::new(Self { len, has_one_value, parts, nothing, narrow, scratch })
    }
}

impl<T: Copy + Send + Sync, S: Copy + AddAssign + From<T> + Send + Sync> Prepared for Tally<T, S> {
    fn scratch(&self) -> &[usize] {
        &self.scratch
    }

    unsafe fn launch(&self, launch: Launch<'_>) -> Result<()> {
        let (indices, tables) =
            (SharedSlice::<u32>::of(&launch.buffers[0]), SharedSlice::<S>::of(&launch.scratch[0]));
        let [values, target] = [1, 2].map(|buffer| SharedSlice::<T>::of(&launch.buffers[buffer]));
        // SAFETY: the scratch holds a table for each part, and one thread at a time uses each.
        let table =
            |part: usize| unsafe { tables.part_mut(part * self.len.next_multiple_of(TABLE_UNIT), self.len) };
        pool::run(self.parts.count(), |part| {
            let (entries, table) = (self.parts.get(part), table(part));
            let (first, count) = if self.has_one_value { (0, 1) } else { (entries.start, entries.len()) };
            // SAFETY: the bindings cover the task.
            let (indices, values) =
                unsafe { (indices.part(entries.start, entries.len()), values.part(first, count)) };
            table.fill(self.nothing);
            let mut add =
                |index: u32, value: T| table.get_mut(index as usize).map(|sum| *sum += value.into());
            match *values {
                [value] => indices.iter().for_each(|&index| _ = add(index, value)),
                _ => indices.iter().zip(values).for_each(|(&index, &value)| _ = add(index, value)),
            }
        });
        let total = table(0);
        for part in 1..self.parts.count() {
            total.iter_mut().zip(table(part)).for_each(|(total, &mut sum)| *total += sum);
        }
        // SAFETY: the binding covers the target, which only this launch uses.
        for (element, total) in unsafe { target.part_mut(0, self.len) }.iter_mut().zip(total) {
            *total += (*element).into();
            *element = (self.narrow)(*total);
        }
        Ok(())
    }

    fn describe(&self) -> Vec<KernelReport> {
        report(format!("tally in {} parts", self.parts.count()))
    }
}
