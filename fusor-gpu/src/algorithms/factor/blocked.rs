//! Large factorisations, by halves: the first half of the columns, its effect on the second as a matrix product, and then the second.

use std::ops::Range;

use fusor_core::Result;
use fusor_core::ir::Matmul;

use super::Job;
use super::panels::{PANEL, Triangle};
use super::strips::{STRIP, StripPart};
use super::view::View;
use crate::algorithms::matmul;
use crate::{BufferSlot, LaunchList};

/// Where to cut `len`, which is more than one `unit`.
fn half(len: usize, unit: usize) -> usize {
    (len / 2).next_multiple_of(unit)
}

impl Job<'_> {
    /// Factors these `columns` of `whole` from the diagonal down. Its rows are exchanged in all its columns.
    pub fn lu(&mut self, whole: View, pivots: View, columns: Range<usize>) -> Result<()> {
        let Range { start, end } = columns;
        if columns.len() <= PANEL {
            self.lu_panel(
                whole.block(start..self.rows, columns.clone()),
                pivots.columns(columns.clone()),
                start + 1,
            )?;
            return self.exchange(whole, pivots.columns(columns), start);
        }
        let middle = start + half(columns.len(), PANEL);
        let (first, second, below) = (|| start..middle, || middle..end, || middle..self.rows);
        let blocks = [(first(), first()), (first(), second()), (below(), first()), (below(), second())];
        let [diagonal, beside, under, rest] = blocks.map(|(rows, columns)| whole.block(rows, columns));
        self.lu(whole, pivots, start..middle)?;
        self.solve(diagonal, Triangle::UnitLower, beside)?;
        self.subtract(rest, under, beside)?;
        self.lu(whole, pivots, middle..end)
    }

    /// Solves in place.
    pub fn solve(&mut self, factor: View, triangle: Triangle, sides: View) -> Result<()> {
        let len = factor.extents[0];
        if len <= self.substituted() {
            return self.substitute(factor, triangle, sides);
        }
        let middle = half(len, self.substituted());
        let [first, second] =
            if triangle == Triangle::Upper { [middle..len, 0..middle] } else { [0..middle, middle..len] };
        self.solve(factor.block(first.clone(), first.clone()), triangle, sides.rows(first.clone()))?;
        self.subtract(
            sides.rows(second.clone()),
            factor.block(second.clone(), first.clone()),
            sides.rows(first),
        )?;
        self.solve(factor.block(second.clone(), second.clone()), triangle, sides.rows(second))
    }

    /// What is above the diagonal becomes arbitrary.
    pub fn cholesky(&mut self, a: View) -> Result<()> {
        self.cholesky_below(a)?;
        self.cholesky_strips(a, StripPart::Diagonals)
    }

    /// Factors the columns of `a`, which starts on the diagonal, but for the blocks along that. Nothing later reads those.
    fn cholesky_below(&mut self, a: View) -> Result<()> {
        let [rows, width] = a.extents;
        if width <= STRIP {
            return if rows > width { self.cholesky_strips(a, StripPart::Below) } else { Ok(()) };
        }
        let middle = half(width, STRIP);
        self.cholesky_below(a.columns(0..middle))?;
        let rest = a.block(middle..rows, middle..width);
        self.subtract(
            rest,
            a.block(middle..rows, 0..middle),
            a.block(middle..width, 0..middle).transposed(),
        )?;
        self.cholesky_below(rest)
    }

    /// Makes a tall matrix upper triangular, and `q`, which starts as the first columns of an identity, the other factor.
    pub fn qr(&mut self, a: View, reflections: [View; 2], q: View) -> Result<()> {
        let ([rows, columns], widest) = (a.extents, a.extents[1].max(q.extents[1]));
        let slot = self.launches.add_scratch(self.count * PANEL * widest * self.ty.size());
        let panels =
            Vec::from_iter((0..columns).step_by(PANEL).map(|start| start..columns.min(start + PANEL)));
        let of_panel = |view: View, panel: &Range<usize>| view.block(panel.start..rows, panel.clone());
        for panel in &panels {
            let own = reflections.map(|view| of_panel(view, panel));
            self.qr_panel(of_panel(a, panel), own)?;
            self.reflect(a.block(panel.start..rows, panel.end..columns), own, slot)?;
        }
        panels.iter().rev().try_for_each(|panel| {
            let [weighted, vectors] = reflections.map(|view| of_panel(view, panel));
            self.reflect(q.block(panel.start..rows, panel.start..q.extents[1]), [vectors, weighted], slot)
        })
    }

    /// `target -= left × rightᵀ × target`, by way of this `slot`.
    fn reflect(&mut self, target: View, [left, right]: [View; 2], slot: BufferSlot) -> Result<()> {
        let extents @ [rows, columns] = [right.extents[1], target.extents[1]];
        if columns == 0 {
            return Ok(());
        }
        let (product, capabilities) = (self.product(right.transposed(), target), self.capabilities);
        self.add_with([right.slot, target.slot, slot], |launches| {
            matmul::add(launches, capabilities, &product)
        })?;
        self.subtract(
            target,
            left,
            View { slot, offset: 0, strides: [rows * columns, columns, 1], extents, ..target },
        )
    }

    /// `target -= left × right`, where `left` is in the target's buffer, and its columns are contiguous.
    fn subtract(&mut self, target: View, left: View, right: View) -> Result<()> {
        let (product, capabilities) =
            (self.product(right.transposed(), left.transposed()), self.capabilities);
        let entries = [usize::from(right.slot != target.slot), 0];
        self.add_with([target.slot, right.slot], |launches| {
            matmul::subtract(launches, capabilities, product, entries, &target.transposed().matrices())
        })
    }

    fn product(&self, left: View, right: View) -> Matmul {
        let ([m, k], [_, n]) = (left.extents, right.extents);
        Matmul {
            dtype: self.task.operands[0].dtype,
            batch: [self.count][..].into(),
            m,
            n,
            k,
            left: left.matrices(),
            right: right.matrices(),
        }
    }

    /// Adds the kernels of a task whose buffers are these `slots`.
    fn add_with<const N: usize>(
        &mut self,
        slots: [BufferSlot; N],
        add: impl FnOnce(&mut LaunchList) -> Result<()>,
    ) -> Result<()> {
        let kept = slots
            .iter()
            .filter_map(|own| if let BufferSlot::Scratch(at) = own { Some(at + 1) } else { None })
            .max();
        let mut own =
            LaunchList { scratch: self.launches.scratch[..kept.unwrap_or(0)].into(), dispatches: Vec::new() };
        add(&mut own)?;
        for slot in own.dispatches.iter_mut().flat_map(|dispatch| &mut dispatch.buffers) {
            if let BufferSlot::Task(entry) = *slot {
                *slot = slots[entry];
            }
        }
        self.launches.follow_with(own);
        Ok(())
    }
}
