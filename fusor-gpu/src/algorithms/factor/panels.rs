//! The kernels that do the narrow parts of blocked factorisations. Each matrix's *panel*, of a few columns, has one workgroup.

use fusor_core::Result;

use super::elimination::Reflection;
use super::view::View;
use super::{Job, doubt_unless, is_ordinary};
use crate::GpuWork;
use crate::kernel::Val;

/// The columns of a panel.
pub(super) const PANEL: usize = 16;
/// The columns that a workgroup solves for at once, and the elements of its row that a thread fetches ahead.
const SIDES: usize = 4;
const RUN: usize = 8;

/// Which triangle solves, and whether its diagonal stands for ones.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Triangle {
    UnitLower,
    Lower,
    Upper,
}

impl Job<'_> {
    /// A power of two from [`PANEL`] on, for a panel of these `rows`, if each thread takes so many shared `cells`.
    fn panel_threads(&self, rows: usize, cells: usize) -> usize {
        let fitting = (self.capabilities.max_shared_bytes / self.ty.size() - 2 * PANEL * PANEL) / cells;
        // Some kernels need too many registers for the device's most threads.
        let most = if self.capabilities.ptx().is_some() || self.capabilities.subgroup == Some(32) {
            512
        } else {
            128
        };
        (1_usize << fitting.min(self.capabilities.max_threads as usize).min(most).ilog2())
            .min(if rows > 256 { most } else { 128 })
    }

    /// Factors a panel from its diagonal down, with exchanges of its rows. `pivots` gets the row of each, counting the first as `first`.
    pub fn lu_panel(&mut self, panel: View, pivots: View, first: usize) -> Result<()> {
        let (ty, threads) = (self.ty, self.panel_threads(self.rows, 3));
        let work = GpuWork::bytes(ty.size() * PANEL * PANEL) * panel.extents[0];
        self.kernel("factor a panel", [self.count, threads], work, |draft, matrix| {
            let (k, [a, pivots]) = (draft.k, [panel, pivots].map(|own| own.bind(draft, true).of(matrix)));
            let (thread, [rows, width], first) =
                (k.thread().cast(draft.index), a.extents, draft.size(draft.index, first));
            let (sizes, places) = (k.shared(ty, threads + PANEL), k.shared(draft.index, threads + PANEL));
            let (upper, top) = (k.shared(ty, PANEL * PANEL), k.shared(ty, PANEL));
            // A column is divided by its pivot on the next one's way down the rows, which spares a wait for memory.
            let divided = |row, column| {
                let share = a.get(row, column).quotient(upper.load(thread.like(column) * (PANEL + 1)));
                a.set(row, column, share);
                share
            };
            k.for_range_rolled(width, |step| {
                let (zero, last) = (k.constant(ty, 0), step.max(1) - 1);
                let above = Vec::from_iter(
                    (0..PANEL - 2)
                        .map(|at| k.guarded(last.gt(at), zero, || upper.skip(at * PANEL).load(step))),
                );
                let last_above = k.guarded(step.gt(0), zero, || upper.load(last * PANEL + step));
                let (size, place) = (k.var(k.constant(ty, -1)), k.var(step));
                k.for_range(thread, rows, threads, |row| {
                    k.when(row.ge(step), || {
                        let left = Vec::from_iter(
                            (0..PANEL - 2).map(|at| k.guarded(last.gt(at), zero, || a.get(row, at))),
                        );
                        let (own, last_left) =
                            (a.get(row, step), k.guarded(step.gt(0), zero, || divided(row, last)));
                        let terms =
                            left.into_iter().zip(above.iter().copied()).chain([(last_left, last_above)]);
                        let value = terms.fold(own, |value, (left, above)| (-left).mul_add(above, value));
                        a.set(row, step, value);
                        let [new_size, new_place] = best([size.get(), place.get()], [value.abs(), row]);
                        size.set(new_size);
                        place.set(new_place);
                    })
                });
                sizes.store(thread, size.get());
                places.store(thread, place.get());
                k.memory_barrier();
                let at =
                    |offset: usize, start| [sizes.skip(offset).load(start), places.skip(offset).load(start)];
                k.when(thread.lt(PANEL), || {
                    let [size, place] = (0..threads)
                        .step_by(PANEL)
                        .map(|offset| at(offset, thread))
                        .reduce(best)
                        .expect("it has threads");
                    sizes.skip(threads).store(thread, size);
                    places.skip(threads).store(thread, place);
                });
                k.barrier();
                k.when(thread.lt(width), || {
                    let [_, row] = (threads..threads + PANEL)
                        .map(|offset| at(offset, thread.like(0)))
                        .reduce(best)
                        .expect("it has threads");
                    top.store(thread, a.get(row, thread));
                    a.set(row, thread, a.get(step, thread));
                    k.when(thread.eq(0), || pivots.set(0, step, row + first));
                });
                k.barrier();
                k.when(thread.lt(width), || {
                    let value = k.var(top.load(thread));
                    k.for_range(0, thread.gt(step).select(step, 0), 1, |at| {
                        value.set((-top.load(at)).mul_add(upper.load(at * PANEL + thread), value.get()))
                    });
                    upper.store(step * PANEL + thread, value.get());
                    a.set(step, thread, value.get());
                });
                k.memory_barrier();
            });
            k.for_range(thread, rows, threads, |row| k.when(row.ge(width), || _ = divided(row, width - 1)));
        })
    }

    /// Makes the exchanges of the panel at `first` in all the other columns of `whole`. `pivots` count from 1.
    ///
    /// One after another, each would wait for memory. So each row that takes part has a thread, which finds where its element comes from.
    pub fn exchange(&mut self, whole: View, pivots: View, first: usize) -> Result<()> {
        let (threads, others) = (self.substituted(), whole.extents[1] - pivots.extents[1]);
        let groups = others.div_ceil(threads / (2 * PANEL));
        if groups == 0 {
            return Ok(());
        }
        self.kernel(
            "exchange rows",
            [self.count * groups, threads],
            GpuWork::scattered(2 * threads),
            |draft, group| {
                let (k, [groups, others, first]) =
                    (draft.k, [groups, others, first].map(|own| draft.size(draft.index, own)));
                let (matrix, group) = group.div_rem(groups);
                let [a, pivots] = [whole, pivots].map(|own| own.bind(draft, true).of(matrix));
                let (number, member) = (group * threads + k.thread().cast(draft.index)).div_rem(2 * PANEL);
                let (width, column) = (pivots.extents[1], number.min(others - 1));
                let column = column.ge(first).select(column + width, column);
                let pair = |step| [first + step, pivots.get(0, step).cast(draft.index) - 1];
                let [near, far] = pair((member % PANEL).min(width - 1));
                let row = member.lt(PANEL).select(near, far);
                let source = (0..PANEL).rev().fold(row, |source, step| {
                    let [near, far] = pair((width - 1).min(step));
                    width
                        .gt(step)
                        .select(source.eq(near).select(far, source.eq(far).select(near, source)), source)
                });
                let moves = number.lt(others) & source.ne(row);
                let value = k.guarded(moves, k.constant(whole.ty, 0), || a.get(source, column));
                k.memory_barrier();
                k.when(moves, || a.set(row, column, value));
            },
        )
    }

    /// The most rows of a triangle that [`substitute`](Self::substitute) takes.
    pub fn substituted(&self) -> usize {
        1 << self.capabilities.max_threads.min(128).ilog2()
    }

    /// Solves in place by a triangle, with a thread for each row. Each in turn publishes its unknowns, which the later ones subtract.
    pub fn substitute(&mut self, factor: View, triangle: Triangle, sides: View) -> Result<()> {
        let (ty, [len, columns]) = (self.ty, sides.extents);
        if columns == 0 {
            return Ok(());
        }
        let (threads, width) =
            (len.next_multiple_of(32).next_power_of_two(), if columns > 1 { SIDES } else { 1 });
        let work = (GpuWork::instructions(4 * width, ty) + GpuWork::bytes(ty.size())) * (threads * len);
        self.kernel("substitute", [self.count * columns.div_ceil(width), threads], work, |draft, group| {
            let (k, [a, x]) = (draft.k, [factor, sides].map(|own| own.bind(draft, true)));
            let ([len, columns], thread) = (x.extents, k.thread().cast(draft.index));
            let ((matrix, part), row) = (group.div_rem(columns.div_ceil(width)), thread.min(len - 1));
            let (a, x) = (a.of(matrix), x.of(matrix));
            let (a, x) = if triangle == Triangle::Upper { (a.reversed(2), x.reversed(1)) } else { (a, x) };
            let own = Vec::from_iter((0..width).map(|at| part * width + at));
            let left = Vec::from_iter(own.iter().map(|&column| k.var(x.get(row, column.min(columns - 1)))));
            let found = k.shared(ty, threads * width);
            k.for_range_rolled(len.div_ceil(RUN), |run| {
                let ahead = Vec::from_iter((0..RUN).map(|at| a.get(row, (run * RUN + at).min(row))));
                for (at, element) in ahead.into_iter().enumerate() {
                    let step = run * RUN + at;
                    k.when(thread.eq(step), || {
                        for (side, left) in left.iter().enumerate() {
                            if triangle != Triangle::UnitLower {
                                left.set(left.get().quotient(element));
                            }
                            found.skip(side).store(step * width, left.get());
                        }
                    });
                    k.barrier();
                    for (side, left) in left.iter().enumerate() {
                        let less = (-element).mul_add(found.skip(side).load(step * width), left.get());
                        left.set(thread.gt(step).select(less, left.get()));
                    }
                }
            });
            for (&column, left) in own.iter().zip(&left) {
                k.when(thread.lt(len) & column.lt(columns), || x.set(row, column, left.get()));
            }
        })
    }

    /// Makes a panel upper triangular by reflections, whose product is `1 - weighted × vectorsᵀ`. All three are in one buffer, with one layout.
    pub fn qr_panel(&mut self, panel: View, [weighted, vectors]: [View; 2]) -> Result<()> {
        let (ty, threads) = (self.ty, self.panel_threads(self.rows, PANEL + 2));
        let work = GpuWork::bytes(3 * ty.size() * PANEL * PANEL) * panel.extents[0];
        self.kernel("reflect a panel", [self.count, threads], work, |draft, matrix| {
            let (k, [a, weighted, vectors]) =
                (draft.k, [panel, weighted, vectors].map(|own| own.bind(draft, true).of(matrix)));
            let (thread, [rows, width], zero) = (k.thread().cast(draft.index), a.extents, k.constant(ty, 0));
            let (dots, parts, heads) =
                (k.shared(ty, PANEL * (threads + 1)), k.shared(ty, threads), k.shared(ty, 2 * PANEL));
            k.for_range_rolled(width, |step| {
                // A reflection acts on the earlier weighted vectors just as on the later columns.
                let others =
                    Vec::from_iter((0..PANEL).map(|at| (weighted.or(step.gt(at), a), (width - 1).min(at))));
                let sums = Vec::from_iter((0..PANEL).map(|_| k.var(zero)));
                k.for_range(thread, rows, threads, |row| {
                    let (own, values) = (
                        a.get(row, step),
                        Vec::from_iter(others.iter().map(|(view, at)| view.get(row, *at))),
                    );
                    k.when(row.gt(step), || {
                        sums.iter()
                            .zip(&values)
                            .for_each(|(sum, &value)| sum.set(own.mul_add(value, sum.get())))
                    });
                    k.when(row.eq(step), || {
                        values.iter().enumerate().for_each(|(at, &value)| heads.store(thread.like(at), value))
                    });
                });
                sums.iter()
                    .enumerate()
                    .for_each(|(at, sum)| dots.skip(at * (threads + 1)).store(thread, sum.get()));
                k.barrier();
                let start = thread % PANEL * (threads + 1) + thread / PANEL * PANEL;
                parts.store(thread, (0..PANEL).fold(zero, |sum, at| sum + dots.skip(at).load(start)));
                k.barrier();
                k.when(thread.lt(PANEL), || {
                    heads.skip(PANEL).store(
                        thread,
                        (0..threads).step_by(PANEL).fold(zero, |sum, at| sum + parts.skip(at).load(thread)),
                    )
                });
                k.barrier();
                let Reflection { head, scale, weight } =
                    Reflection::of(heads.load(step), heads.skip(PANEL).load(step));
                doubt_unless(draft, is_ordinary(head));
                let share = |at: usize| {
                    -weight * heads.load(thread.like(PANEL + at)).mul_add(scale, heads.load(thread.like(at)))
                };
                let shares = Vec::from_iter((0..PANEL).map(share));
                k.for_range(thread, rows, threads, |row| {
                    let own = row.gt(step).select(a.get(row, step) * scale, row.eq(step).cast(ty));
                    let values = Vec::from_iter(others.iter().map(|(view, at)| view.get(row, *at)));
                    for (number, (((view, at), value), &share)) in
                        others.iter().zip(values).zip(&shares).enumerate()
                    {
                        k.when(step.ne(number) & width.gt(number), || {
                            view.set(row, *at, own.mul_add(share, value))
                        });
                    }
                    vectors.set(row, step, own);
                    weighted.set(row, step, own * weight);
                    k.when(row.eq(step), || a.set(row, step, head));
                });
                k.barrier();
            });
        })
    }
}

/// Of two sizes with their rows, the greater, or else the earlier.
fn best<'k>(a: [Val<'k>; 2], b: [Val<'k>; 2]) -> [Val<'k>; 2] {
    let is_second = b[0].gt(a[0]) | (b[0].eq(a[0]) & b[1].lt(a[1]));
    [0, 1].map(|part| is_second.select(b[part], a[part]))
}
