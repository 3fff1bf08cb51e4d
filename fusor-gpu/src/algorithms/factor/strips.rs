//! The narrow part of a blocked Cholesky factorisation: a *strip* of columns, with each row in one thread's registers.
//!
//! The rows below a diagonal block need that block's factor. Each workgroup works it out again, which costs less than a launch.

use fusor_core::Result;
use fusor_core::ir::Unary;

use super::Job;
use super::view::View;
use crate::GpuWork;

/// The columns of a strip.
pub(super) const STRIP: usize = 32;

/// What a kernel stores.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum StripPart {
    /// The rows of one strip below its diagonal block, which other workgroups are still reading.
    Below,
    /// The diagonal block of every strip.
    Diagonals,
}

impl Job<'_> {
    /// A workgroup's first threads take the rows of a diagonal block, and the others some rows below it.
    pub fn cholesky_strips(&mut self, a: View, part: StripPart) -> Result<()> {
        let (ty, rows) = (self.ty, a.extents[0]);
        let (threads, groups) = match part {
            StripPart::Below => (self.substituted(), (rows - STRIP).div_ceil(self.substituted() - STRIP)),
            StripPart::Diagonals => (2 * STRIP, rows.div_ceil(STRIP)),
        };
        let work = (GpuWork::instructions(2 * STRIP, ty) + GpuWork::bytes(2 * ty.size())) * (threads * STRIP);
        self.kernel("factor a strip", [self.count * groups, threads], work, |draft, group| {
            let (k, (matrix, group)) = (draft.k, group.div_rem(draft.size(draft.index, groups)));
            let (a, thread) = (a.bind(draft, true).of(matrix), k.thread().cast(draft.index));
            let ([rows, columns], is_below) = (a.extents, thread.ge(STRIP));
            let (first, row, is_stored) = match part {
                StripPart::Below => {
                    (group.like(0), thread + is_below.select(group * (threads - STRIP), 0), is_below)
                }
                StripPart::Diagonals => (group * STRIP, group * STRIP + thread % STRIP, !is_below),
            };
            // Each step uses up the first, and moves the others along.
            let left = Vec::from_iter(
                (0..STRIP).map(|at| k.var(a.get(row.min(rows - 1), (first + at).min(columns - 1)))),
            );
            k.memory_barrier();
            // Steps use two halves in turn. What follows the block's rows in each reaches only columns past the strip.
            let shared = k.shared(ty, 4 * STRIP);
            k.for_range_rolled((columns - first).min(STRIP), |step| {
                let (own, start) = (left[0].get(), step % 2 * (2 * STRIP));
                k.when(thread.lt(2 * STRIP), || shared.store(start + thread, own));
                k.barrier();
                let column = |below: usize| shared.skip(below).load(start + step);
                let root = k.unary(Unary::Sqrt, column(0));
                let element = own.quotient(root);
                k.when(is_stored & row.lt(rows), || a.set(row, first + step, element));
                let share = -element.quotient(root);
                (1..STRIP).for_each(|at| left[at - 1].set(share.mul_add(column(at), left[at].get())));
            });
        })
    }
}
