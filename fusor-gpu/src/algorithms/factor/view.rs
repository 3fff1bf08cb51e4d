//! A block of each matrix of a stack, in a buffer.

use std::ops::Range;

use fusor_core::ir::{Matrices, RegisterType, Storage};

use crate::BufferSlot;
use crate::draft::KernelDraft;
use crate::kernel::{IntoVal, KernelArray, Val};

#[derive(Clone, Copy, Debug)]
pub(super) struct View {
    pub slot: BufferSlot,
    pub ty: RegisterType,
    pub offset: usize,
    /// To the next matrix, row and column.
    pub strides: [usize; 3],
    pub extents: [usize; 2],
}

impl View {
    pub fn block(self, rows: Range<usize>, columns: Range<usize>) -> Self {
        let offset = self.offset + rows.start * self.strides[1] + columns.start * self.strides[2];
        Self { offset, extents: [rows.len(), columns.len()], ..self }
    }

    pub fn rows(self, rows: Range<usize>) -> Self {
        self.block(rows, 0..self.extents[1])
    }

    pub fn columns(self, columns: Range<usize>) -> Self {
        self.block(0..self.extents[0], columns)
    }

    pub fn transposed(self) -> Self {
        let ([matrix, row, column], [rows, columns]) = (self.strides, self.extents);
        Self { strides: [matrix, column, row], extents: [columns, rows], ..self }
    }

    pub fn matrices(self) -> Matrices {
        let [matrix, row_stride, column_stride] = self.strides;
        Matrices { offset: self.offset, batch_strides: [matrix][..].into(), row_stride, column_stride }
    }

    /// As a kernel sees it. A scratch buffer is always bound for writing, so that a kernel may have several views of it.
    pub fn bind<'k>(self, draft: &KernelDraft<'k>, is_written: bool) -> BoundView<'k> {
        let is_written = is_written || matches!(self.slot, BufferSlot::Scratch(_));
        let size = |number: usize| draft.size(draft.index, number);
        let array = draft.buffer(self.slot, Storage::Word(self.ty), is_written);
        BoundView {
            array,
            offset: size(self.offset),
            strides: self.strides.map(size),
            extents: self.extents.map(size),
        }
    }
}

#[derive(Clone, Copy)]
pub(super) struct BoundView<'k> {
    array: KernelArray<'k>,
    offset: Val<'k>,
    strides: [Val<'k>; 3],
    pub extents: [Val<'k>; 2],
}

impl<'k> BoundView<'k> {
    /// Its matrix of this number.
    pub fn of(self, matrix: Val<'k>) -> Self {
        Self { offset: self.offset + matrix * self.strides[0], ..self }
    }

    /// With its rows, and perhaps its columns, in the opposite order.
    pub fn reversed(mut self, axes: usize) -> Self {
        for axis in 0..axes {
            self.offset = self.offset + (self.extents[axis] - 1) * self.strides[1 + axis];
            self.strides[1 + axis] = self.offset.like(0) - self.strides[1 + axis];
        }
        self
    }

    /// The same if `condition` holds, and else `other`, which has the same buffer and strides.
    pub fn or(self, condition: Val<'k>, other: Self) -> Self {
        Self { offset: condition.select(self.offset, other.offset), ..self }
    }

    fn address(self, row: impl IntoVal<'k>, column: impl IntoVal<'k>) -> Val<'k> {
        self.offset + self.strides[1] * row + self.strides[2] * column
    }

    pub fn get(self, row: impl IntoVal<'k>, column: impl IntoVal<'k>) -> Val<'k> {
        self.array.load(self.address(row, column))
    }

    /// It rounds `value` to the view's type.
    pub fn set(self, row: impl IntoVal<'k>, column: impl IntoVal<'k>, value: Val<'k>) {
        self.array.store(self.address(row, column), value.cast(self.array.storage().ty()));
    }
}
