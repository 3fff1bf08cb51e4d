//! Scattered addition of many floats to a few elements, as in a weighted histogram, with no sort.
//!
//! Atomics would add floats in another order on each run, but integers add up alike in any. So a workgroup first
//! finds the greatest exponent that each element gets from its share of the values. It then adds them in fixed point
//! below that, with at least 24 bits more than the floats have. A second kernel sums the workgroups' totals.

use fusor_core::Result;
use fusor_core::ir::{
    Access, Binary, BufferUse, Geometry, Reduction, RegisterType, RowInstruction, RowOp, RowProgram,
    RowValue, ScatterAdd, Scope, Storage, Store,
};

use super::atomic::add_words;
use crate::algorithms::workgroup;
use crate::kernel::{Atomic, SourceBuilder, Val};
use crate::{BufferSlot, Capabilities, KernelSource, KernelSpec, LaunchList, Parameters, rows};

/// A value takes 48 bits of a total's upper 64, so this many cannot overflow it.
const LARGEST_SHARE: usize = 1 << 15;
const VALUE_BITS: u32 = 48;
/// The values for each element that pay for clearing and summing a table.
const VALUES_PER_ELEMENT: usize = 16;
/// The loads that a thread has in flight together.
const BATCH: usize = 8;
/// Shared memory that a driver may want for itself.
const SPARE_BYTES: usize = 384;

pub fn add(launches: &mut LaunchList, capabilities: &Capabilities, task: &ScatterAdd) -> Result<()> {
    let (ScatterAdd { ty, len, count, .. }, format) = (*task, Format::of(task.ty));
    let share =
        (len * VALUES_PER_ELEMENT).next_power_of_two().clamp(BATCH * workgroup(capabilities), LARGEST_SHARE);
    // If the table does not fit, workgroups take a slab of it each, and pass over the other values.
    let room = (capabilities.max_shared_bytes - SPARE_BYTES) / (4 * (format.total_words + 1));
    let (shares, slabs) = (count.div_ceil(share), len.div_ceil(room));
    let (slab, index) = (len.div_ceil(slabs), capabilities.index_type((count + share) * ty.size() / 4)?);
    let totals = launches.add_scratch(shares * len * ty.size());
    launches.add(
        "scatter_add in fixed point",
        Tally { ty, index, room: slab.next_multiple_of(512).min(room) },
        capabilities.flat_grid(shares * slabs)?,
        &[BufferSlot::Task(0), BufferSlot::Task(1), totals],
        Parameters::of(index, [len, count, share, slab, slabs]),
    );
    let (program, geometry) = sum_of_shares(ty, len, shares);
    rows::add_stages(launches, &program, &geometry, vec![totals, BufferSlot::Task(2)], capabilities)
}

/// Adds the columns of a `[shares, len]` to a `[len]`.
fn sum_of_shares(ty: RegisterType, len: usize, shares: usize) -> (RowProgram, Geometry) {
    let [total, sum, old, new] = [0, 1, 2, 3].map(RowValue);
    let line = |op, scope, phase| RowInstruction { op, ty, scope, phase };
    let program = RowProgram {
        row_axes: 1,
        column_axes: 1,
        buffers: [false, true].map(|written| BufferUse { storage: Storage::Word(ty), written }).into(),
        body: vec![
            line(RowOp::Load { buffer: 0, access: 0, index: None }, Scope::Element, 0),
            line(RowOp::Reduce(Reduction::Sum, total), Scope::Row, 1),
            line(RowOp::Load { buffer: 1, access: 1, index: None }, Scope::Row, 0),
            line(RowOp::Binary(Binary::Add, old, sum), Scope::Row, 1),
        ],
        stores: vec![Store { buffer: 1, access: 1, value: new, scope: Scope::Row }],
        ..RowProgram::default()
    };
    let accesses =
        [len as isize, 0].map(|stride| Access { strides: [1, stride][..].into(), ..Access::default() });
    let (extents, spans) = ([len, shares][..].into(), [shares * len, len][..].into());
    (program, Geometry { extents, accesses: accesses.into(), spans, ..Geometry::default() })
}

/// How a float is laid out, and its total.
#[derive(Clone, Copy)]
struct Format {
    ty: RegisterType,
    /// The fraction's bits in the float's upper word.
    upper_fraction: u32,
    /// An `F64` total has a third word, below the other two.
    total_words: usize,
}

impl Format {
    fn of(ty: RegisterType) -> Self {
        let (upper_fraction, total_words) = if ty == RegisterType::F32 { (23, 2) } else { (20, 3) };
        Self { ty, upper_fraction, total_words }
    }

    /// The exponent field of infinities and NaNs.
    fn special(self) -> u32 {
        (1 << (31 - self.upper_fraction)) - 1
    }

    fn exponent_field<'k>(self, words: &[Val<'k>]) -> Val<'k> {
        (words[words.len() - 1] >> self.upper_fraction) & self.special()
    }

    /// The float with this upper word, and no more bits.
    fn with_upper(self, upper: Val<'_>) -> Val<'_> {
        let words = [upper.like(0), upper];
        Val::from_words(self.ty, words[2 - self.ty.size() / 4..].iter().copied())
    }

    /// The words that a float adds to a total whose greatest exponent field is `top`, lowest first. Where that is
    /// special, the first two count the infinities of each sign instead, and a NaN is both.
    fn fixed<'k>(self, words: &[Val<'k>], top: Val<'k>) -> Vec<Val<'k>> {
        let (upper, field, wide) = (words[words.len() - 1], self.exponent_field(words), RegisterType::U64);
        let (is_negative, fraction) = ((upper >> 31).ne(0), upper & ((1_u32 << self.upper_fraction) - 1));
        let leading = fraction | (field.ne(0).cast(RegisterType::U32) << self.upper_fraction);
        let shift = top - field.max(1);
        let (high, low, has_fraction) = match *words {
            [lower, _] => {
                let (mantissa, spare) = (Val::from_words(wide, [lower, leading]), 53 - VALUE_BITS);
                let (left, right) =
                    (shift.like(32 - spare) - shift.min(32 - spare), shift.max(32 - spare) - (32 - spare));
                let low = (mantissa >> right.min(63)).cast(RegisterType::U32) << left;
                (mantissa >> (shift + spare).min(63), low, (fraction | lower).ne(0))
            }
            _ => ((leading.cast(wide) << (VALUE_BITS - 24)) >> shift.min(63), upper.like(0), fraction.ne(0)),
        };
        let negated = high.like(0) - high - low.ne(0).cast(wide);
        let (high, low) =
            (is_negative.select(negated, high).words(), is_negative.select(low.like(0) - low, low));
        let is_special = field.eq(self.special());
        let counts = [!is_negative, is_negative]
            .map(|sign| (is_special & (sign | has_fraction)).cast(RegisterType::U32));
        let (ordinary, special) = ([low, high[0], high[1]], [counts[0], counts[1], low.like(0)]);
        let pairs = ordinary[3 - self.total_words..].iter().zip(special);
        pairs.map(|(&ordinary, special)| top.eq(self.special()).select(special, ordinary)).collect()
    }

    /// The float of a total.
    fn float<'k>(self, total: &[Val<'k>], top: Val<'k>) -> Val<'k> {
        let (below, high) = total.split_at(self.total_words - 2);
        let high = Val::from_words(RegisterType::I64, high.iter().copied()).cast(self.ty);
        let whole = below.iter().fold(high, |high, low| high + low.cast(self.ty) * 0.5_f64.powi(32));
        // The compiler must not join the two factors, whose product may underflow.
        let scaled = top.builder().opaque(whole * 0.5_f64.powi(VALUE_BITS as i32 - 1));
        let finite = scaled * self.with_upper(top << self.upper_fraction);
        let [rises, falls] = [0, 1].map(|word| total[word].ne(0).cast(RegisterType::U32));
        let special =
            (top << self.upper_fraction) | (falls << 31) | ((rises & falls) << (self.upper_fraction - 1));
        top.eq(self.special()).select(self.with_upper(special), finite)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Tally {
    ty: RegisterType,
    index: RegisterType,
    /// The elements that its shared memory holds.
    room: usize,
}

impl KernelSpec for Tally {
    fn source(&self, capabilities: &Capabilities) -> KernelSource {
        let (Self { ty, index, room }, threads, format) =
            (*self, workgroup(capabilities), Format::of(self.ty));
        let (k, word) = (&SourceBuilder::new(capabilities, threads as u32), Storage::Word(RegisterType::U32));
        let (indices, values, output) = (k.input(word), k.input(word), k.output(Storage::Word(ty)));
        let [len, count, share, slab, slabs] = k.parameters(index);
        let (thread, (number, own_slab)) = (k.thread(), k.flat_group().cast(index).div_rem(slabs));
        let (start, first) = (number * share, own_slab * slab);
        let (end, elements) = ((start + share).min(count), slab.min(len - first).cast(RegisterType::U32));
        let [tops, totals] = [1, format.total_words].map(|words| k.shared(RegisterType::U32, room * words));
        k.for_range(thread, elements, threads, |element| {
            // Subnormal numbers have the scale of the field 1.
            tops.store(element, 1);
            (0..format.total_words).for_each(|word| totals.skip(word).store(element * format.total_words, 0));
        });
        for is_adding in [false, true] {
            k.barrier();
            k.for_range(start + thread.cast(index), end, threads * BATCH, |batch| {
                let load = |entry: usize| {
                    let entry = batch + entry * threads;
                    let inside = entry.min(end - 1);
                    let element = indices.load(inside) - first.cast(RegisterType::U32);
                    (entry.lt(end), element, values.load_vector(inside * (ty.size() / 4), ty.size() / 4))
                };
                for (is_inside, element, words) in Vec::from_iter((0..BATCH).map(load)) {
                    k.when(is_inside & element.lt(elements), || match is_adding {
                        true => add_words(totals, element, &format.fixed(&words, tops.load(element))),
                        false => _ = tops.atomic(Atomic::Max, element, format.exponent_field(&words)),
                    });
                }
            });
        }
        k.barrier();
        // The grid's surplus has no share.
        k.for_range(thread, start.lt(count).select(elements, 0), threads, |element| {
            let total =
                (0..format.total_words).map(|word| totals.skip(word).load(element * format.total_words));
            output.store(
                number * len + first + element.cast(index),
                format.float(&Vec::from_iter(total), tops.load(element)),
            );
        });
        k.finish()
    }
}
