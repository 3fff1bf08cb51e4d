//! Combines the results of a row's tiles pairwise, so that a long sum is a balanced tree.
//!
//! Four tiles `a`, `b`, `c`, `d` are summed as `(a + b) + (c + d)`. Each tile pushes a *record* on a stack:
//! one partial result of every reduction, for each row of the tile. Two records that cover equally many
//! tiles merge, like a carry in a binary counter, and the bottom one ends up with the totals.

use fusor_core::ir::RegisterType;

use super::flat::Flat;
use super::interpreter::{Loop, LoopOperand, binary_loop};
use super::kernel::{Combine, LANES};
use super::pass::SpaceAllocator;
use crate::host::Isa;

/// Where one reduction is in a record.
#[derive(Clone, Copy, Debug)]
pub(super) struct Field {
    pub values: usize,
    pub positions: usize,
    ty: RegisterType,
    /// None for [`Combine::Least`].
    combine: Option<Loop>,
}

#[derive(Debug)]
pub(super) struct Records {
    /// One for each reduction.
    pub fields: Vec<Field>,
    /// The size of one record.
    pub bytes: usize,
}

impl Records {
    pub fn new(flat: &Flat, rows: usize, isa: Isa) -> Self {
        let (rows, mut record) = (rows.next_multiple_of(LANES), SpaceAllocator::default());
        let fields = flat.reductions.iter().map(|reduce| {
            let ty = flat.nodes[reduce.value].ty;
            let values = record.take(rows * ty.size());
            match reduce.combine {
                Combine::By(op) => {
                    Field { values, positions: 0, ty, combine: Some(binary_loop(isa, op, ty)) }
                }
                Combine::Least => Field { values, positions: record.take(rows * 4), ty, combine: None },
            }
        });
        Self { fields: fields.collect(), bytes: record.bytes }
    }

    /// The bytes of a stack that takes `count` records.
    pub fn stack_bytes(&self, count: usize) -> usize {
        self.bytes * (count.ilog2() as usize + 2)
    }
}

/// The records of one row tile during one pass.
pub(super) struct Stack<'a> {
    records: &'a Records,
    /// The fields in use; the others are left as they are.
    reductions: &'a [usize],
    bottom: *mut u8,
    rows: usize,
    pushed: usize,
}

impl<'a> Stack<'a> {
    /// # Safety
    /// `bottom` is aligned to a cache line, and has [`Records::stack_bytes`] for all that is pushed,
    /// which nothing else uses meanwhile. `rows` is at most what `records` was made for.
    pub unsafe fn new(records: &'a Records, reductions: &'a [usize], bottom: *mut u8, rows: usize) -> Self {
        Self { records, reductions, bottom, rows, pushed: 0 }
    }

    fn record(&self, level: u32) -> *mut u8 {
        self.bottom.wrapping_add(level as usize * self.records.bytes)
    }

    /// Where the next record is to be written.
    pub fn next(&self) -> *mut u8 {
        self.record(self.pushed.count_ones())
    }

    /// Turns the next record's positions within a tile into positions within the row.
    pub fn place(&mut self, first: impl Fn() -> usize, stride: usize) {
        let fields = self.reductions.iter().map(|&number| self.records.fields[number]);
        for field in fields.filter(|field| field.combine.is_none()) {
            let start = self.next().wrapping_add(field.positions).cast::<u32>();
            let first = first() as u32;
            // SAFETY: the record has a position for each row.
            for position in unsafe { std::slice::from_raw_parts_mut(start, self.rows) } {
                *position = first + *position * stride as u32;
            }
        }
    }

    /// Takes the record written at [`Stack::next`].
    pub fn push(&mut self) {
        let top = self.pushed.count_ones();
        (0..self.pushed.trailing_ones()).for_each(|carry| self.merge_down(top - carry));
        self.pushed += 1;
    }

    /// Leaves the totals in the bottom record.
    pub fn finish(self) {
        (1..self.pushed.count_ones()).rev().for_each(|level| self.merge_down(level));
    }

    fn merge_down(&self, level: u32) {
        let (lower, upper) = (self.record(level - 1), self.record(level));
        for field in self.reductions.iter().map(|&number| self.records.fields[number]) {
            let [total, next] =
                [lower, upper].map(|record| LoopOperand::lanes(record.wrapping_add(field.values)));
            // SAFETY: both records hold this field, with its rows padded to whole vectors.
            unsafe {
                match field.combine {
                    Some(combine) => combine(&[total, total, next, next], self.rows.div_ceil(LANES)),
                    None if field.ty == RegisterType::I64 => {
                        keep_least::<i64>(field, lower, upper, self.rows)
                    }
                    None => keep_least::<i32>(field, lower, upper, self.rows),
                }
            }
        }
    }
}

/// # Safety
/// Both records hold `rows` entries of `field`, whose values are `T`s.
unsafe fn keep_least<T: Copy + Ord>(field: Field, lower: *mut u8, upper: *mut u8, rows: usize) {
    for row in 0..rows {
        // SAFETY: the row is within both records.
        unsafe {
            let entry = |record: *mut u8| {
                (
                    record.add(field.values).cast::<T>().add(row),
                    record.add(field.positions).cast::<u32>().add(row),
                )
            };
            let (kept, other) = (entry(lower), entry(upper));
            (*kept.0, *kept.1) = (*kept.0, *kept.1).min((*other.0, *other.1));
        }
    }
}
