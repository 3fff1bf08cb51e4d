//! What becomes of a thread's sums in a tiled product: they are stored, or go through a map first.

use fusor_core::DType;
use fusor_core::ir::{
    Access, Contraction, Matrices, ProductSink, ProductSource, RegisterType, RowOp, Stage, StageBuffer,
    Storage,
};

use super::source::Source;
use super::{narrow, widen};
use crate::BufferSlot;
use crate::draft::KernelDraft;
use crate::kernel::{Lanes, Val};
use crate::maps::MapAt;

/// One term of a position in a row-major array, which is `value × stride` with a `value` below `extent`.
#[derive(Clone, Copy)]
#[allow(missing_docs)]
pub(super) struct Part<'k> {
    pub value: Val<'k>,
    pub stride: usize,
    pub extent: usize,
}

/// The coordinates at which `access` reaches the position that has these `parts`. Each comes from as few parts as can affect it,
/// so that a bias is loaded once for a whole column.
pub(super) fn coordinates<'k>(
    draft: &KernelDraft<'k>,
    parts: &[Part<'k>],
    access: &Access,
    extents: &[usize],
) -> Lanes<'k> {
    let coordinate = |(&stride, &extent): (&isize, &usize)| {
        let (stride, end) = (stride as usize, stride as usize * extent);
        let matters = |own: &&Part| {
            own.extent > 1
                && !stride.is_multiple_of(own.stride * own.extent)
                && !own.stride.is_multiple_of(end)
        };
        let parts = || parts.iter().filter(|own| own.stride > 0).filter(matters);
        let Some(least) = parts().map(|own| own.stride).min().filter(|_| extent > 1) else {
            return draft.index(0);
        };
        let unit = if stride.is_multiple_of(least) { least } else { 1 };
        let number = parts()
            .fold(draft.index(0), |sum, own| sum + own.value * draft.index((own.stride / unit) as isize));
        let quotient = draft.divide(number, stride / unit).0;
        if parts().all(|own| own.stride * own.extent <= end) {
            quotient
        } else {
            draft.divide(quotient, extent).1
        }
    };
    access.strides.iter().zip(extents).map(coordinate).collect()
}

/// A thread's sums in one tile.
pub(super) struct OwnedSums<'k> {
    /// Its first row and column in the matrix.
    pub corner: [Val<'k>; 2],
    /// For rows and then columns: how many lie side by side, and how far apart those runs start.
    pub runs: [(usize, usize); 2],
    /// By row and column.
    pub values: Vec<Vec<Val<'k>>>,
}

/// Where a product's sums go.
#[derive(Clone, Copy)]
pub(super) enum Destination<'a> {
    /// Where its task says.
    Sink,
    /// Each part's to a matrix of its own, in this buffer and dtype.
    Partials(BufferSlot, DType),
    /// They are subtracted from these matrices, whose rows are contiguous, in the launch's first buffer.
    TakenFrom(&'a Matrices),
}

/// The matrix that a workgroup has a tile of.
pub(super) struct Ending<'a, 'k> {
    pub draft: &'k KernelDraft<'k>,
    pub task: &'k Contraction,
    pub destination: Destination<'a>,
    pub sources: [&'a Source<'k>; 2],
    /// Its number in the output, which has each part's matrices in turn.
    pub matrix: Val<'k>,
    pub extents: [Val<'k>; 2],
    pub depths: [Val<'k>; 2],
}

impl<'k> Ending<'_, 'k> {
    pub fn finish(&self, sums: OwnedSums<'k>) {
        let (k, [(run, gap), _]) = (self.draft.k, sums.runs);
        let row_of =
            |number: Val<'k>| sums.corner[0] + (number / run * gap + number % run).cast(self.draft.index);
        if let Destination::TakenFrom(target) = self.destination {
            return self.subtract(target, &sums, |number| row_of(k.u32(number)));
        }
        if matches!(self.task.sink, ProductSink::Stored(_)) && !self.has_padding() {
            return sums
                .values
                .iter()
                .enumerate()
                .for_each(|(number, row)| self.finish_row(&sums, row_of(k.u32(number)), row));
        }
        // The rows take turns in the first one's variables, so that the code for a row is there once.
        let rows =
            Vec::from_iter(sums.values.iter().map(|row| Vec::from_iter(row.iter().map(|&sum| k.var(sum)))));
        k.for_range_rolled(k.u32(rows.len()), |number| {
            self.finish_row(&sums, row_of(number), &Vec::from_iter(rows[0].iter().map(|sum| sum.get())));
            rows.iter().flatten().zip(rows[1..].iter().flatten()).for_each(|(own, next)| own.set(next.get()));
        });
    }

    fn subtract(&self, target: &Matrices, sums: &OwnedSums<'k>, row_of: impl Fn(usize) -> Val<'k>) {
        let (draft, product, (run, gap)) = (self.draft, &self.task.product, sums.runs[1]);
        let width = if super::has_vectors(target, run, 1, product.n, target.row_stride) { run } else { 1 };
        let array = draft.buffer(BufferSlot::Task(0), Storage::of(product.dtype), true);
        let [offset, stride, pitch] = [target.offset, target.batch_strides[0], target.row_stride]
            .map(|own| draft.size(draft.index, own));
        // No load can pass a store to the same buffer, so several rows are loaded before any is stored.
        for (first, rows) in (0..).step_by(run).zip(sums.values.chunks(run)) {
            let mut changed = Vec::new();
            for (row, values) in (first..).map(&row_of).zip(rows) {
                for (at, values) in (0..).step_by(width).zip(values.chunks(width)) {
                    let column = sums.corner[1] + (at / run * gap + at % run);
                    let (is_inside, address) = (
                        row.lt(self.extents[0]) & column.lt(self.extents[1]),
                        offset + self.matrix * stride + row * pitch + column,
                    );
                    let zeros = Lanes::from_elem(values[0].like(0), width);
                    changed.push((
                        is_inside,
                        address,
                        draft.k.either(is_inside, &zeros, || array.load_vector(address, width), Lanes::new),
                        values,
                    ));
                }
            }
            for (is_inside, address, old, values) in changed {
                draft.k.when(is_inside, || {
                    array.store_vector(
                        address,
                        &Lanes::from_iter(old.iter().zip(values).map(|(&old, &sum)| old - sum)),
                    )
                });
            }
        }
    }

    fn has_padding(&self) -> bool {
        matches!(&self.task.sources[1], ProductSource::Windows(_, own) if own.sliding.padding != [0; 2])
    }

    fn finish_row(&self, sums: &OwnedSums<'k>, row: Val<'k>, values: &[Val<'k>]) {
        let (k, product, (run, gap)) = (self.draft.k, &self.task.product, sums.runs[1]);
        let columns =
            Vec::from_iter((0..values.len()).map(|at| sums.corner[1] + (at / run * gap + at % run)));
        let run = if product.n.is_multiple_of(run) { run } else { 1 };
        k.when(row.lt(self.extents[0]), || {
            let values =
                if self.has_padding() { self.without_padding(row, &columns, values) } else { values.into() };
            let (slot, dtype) = match (self.destination, &self.task.sink) {
                (Destination::Partials(slot, dtype), _) => (slot, dtype),
                (_, &ProductSink::Stored(entry)) => (BufferSlot::Task(entry), product.dtype),
                (_, ProductSink::Mapped(stage)) => return self.map(stage, (row, &columns, run), &values),
            };
            let output = self.draft.buffer(slot, Storage::of(dtype), true);
            let start = (self.matrix * self.extents[0] + row) * self.extents[1];
            for (&column, values) in columns.iter().step_by(run).zip(values.chunks(run)) {
                let store = || {
                    output.store_vector(
                        start + column,
                        &Lanes::from_iter(values.iter().map(|&sum| narrow(dtype, sum))),
                    )
                };
                k.when(column.lt(self.extents[1]), store);
            }
        });
    }

    /// Runs `stage` on part of a row, whose `columns` are in aligned runs.
    fn map(&self, stage: &'k Stage, (row, columns, run): (Val<'k>, &[Val<'k>], usize), values: &[Val<'k>]) {
        let (draft, product, program) = (self.draft, &self.task.product, &stage.stencil.program);
        let access = program.body.iter().find_map(|line| match line.op {
            RowOp::Load { buffer, access, .. } if stage.buffers[buffer] == StageBuffer::Field(0) => {
                Some(access)
            }
            _ => None,
        });
        let access = &stage.stencil.geometry.accesses[access.expect("it loads the product")];
        let axis = access
            .strides
            .iter()
            .zip(stage.extents())
            .position(|(&stride, &extent)| stride == 1 && extent > 1)
            .unwrap_or(0);
        let run = if stage.extents()[axis].is_multiple_of(run) { run } else { 1 };
        let points = |column: &Val<'k>| {
            let parts = [
                Part { value: self.matrix, stride: product.m * product.n, extent: super::matrices(product) },
                Part { value: row, stride: product.n, extent: product.m },
                Part { value: (*column).min(self.extents[1] - run), stride: 1, extent: product.n },
            ];
            let first = coordinates(draft, &parts, access, stage.extents());
            (0..run).map(move |lane| {
                Lanes::from_iter(
                    first.iter().enumerate().map(|(own, &at)| if own == axis { at + lane } else { at }),
                )
            })
        };
        let map = MapAt {
            draft,
            stage,
            points: columns.iter().step_by(run).flat_map(points).collect(),
            runs: (axis, run),
        };
        let results = map.compute(|_| None, |_, point| narrow(product.dtype, values[point]));
        map.store(&results, |point| columns[point].lt(self.extents[1]));
    }

    /// The padding was multiplied as zeros, of which an infinite weight makes NaN. So where there is one, the row is added up again.
    fn without_padding(&self, row: Val<'k>, columns: &[Val<'k>], values: &[Val<'k>]) -> Lanes<'k> {
        let (draft, k, dtype) = (self.draft, self.draft.k, self.task.product.dtype);
        let has_nan = values.iter().fold(k.bits(RegisterType::Bool, 0), |any, sum| any | sum.is_nan());
        let again = || {
            let sums = Vec::from_iter(values.iter().map(|sum| k.var(sum.like(0))));
            let weights = self.sources[0].line(draft, row);
            let lines = Vec::from_iter(
                columns.iter().map(|&own| self.sources[1].line(draft, own.min(self.extents[1] - 1))),
            );
            k.for_range_rolled(self.depths[1] - self.depths[0], |step| {
                let depth = self.depths[0] + step;
                let (weight, mut is_settled) = (
                    widen(dtype, self.sources[0].element(draft, &weights, depth).0),
                    k.bits(RegisterType::Bool, 1),
                );
                for ((sum, line), first) in sums.iter().zip(&lines).zip(values) {
                    let (pixel, is_inside) = self.sources[1].element(draft, line, depth);
                    let next = is_inside.select(weight.mul_add(widen(dtype, pixel), sum.get()), sum.get());
                    sum.set(next);
                    is_settled = is_settled & (next.is_nan() | !first.is_nan());
                }
                k.break_if(is_settled);
            });
            sums.iter().zip(values).map(|(sum, &first)| first.is_nan().select(sum.get(), first)).collect()
        };
        k.either(has_nan, values, again, Lanes::new)
    }
}
