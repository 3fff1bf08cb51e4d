//! The right operand of a convolution, a block at a time. Each thread copies the windows of its tile into its own cache, so they never reach memory.

use std::ops::Range;

use fusor_core::ir::{Sliding, Windows};

use super::MatmulElement;
use super::gemm::{GemmTarget, Matrix};
use crate::host::CACHE_LINE;

/// One group's channels.
#[derive(Clone, Copy)]
pub(super) struct Images<'a, T> {
    windows: &'a Windows,
    start: *const T,
}

/// Windows that follow each other, and are evenly spaced on one image.
struct Run {
    rows: Range<usize>,
    /// Of the first.
    column: usize,
    offset: isize,
    len: usize,
}

impl Run {
    /// For a tap that is on the image in these windows: from the first of its own such windows to the last, and all of its others.
    fn parts(&self, [down, across]: &[Range<usize>; 2], width: usize) -> (Range<usize>, Vec<usize>) {
        let (mut copied, mut cleared) = (None, Vec::new());
        for (row, first) in self.rows.clone().zip((0..).step_by(width)) {
            let place = |column: usize| (first + column.min(width)).saturating_sub(self.column).min(self.len);
            let inside =
                if down.contains(&row) { place(across.start)..place(across.end) } else { place(0)..place(0) };
            cleared.extend((place(0)..inside.start).chain(inside.end..place(width)));
            if !inside.is_empty() {
                copied.get_or_insert(inside.clone()).end = inside.end;
            }
        }
        (copied.unwrap_or_default(), cleared)
    }
}

/// Fills `line` with elements that are `step` apart. The usual steps have loops of their own, which take vectors.
///
/// # Safety
/// Those elements, and all between them, are in memory.
#[inline(always)]
unsafe fn copy_spaced<T: MatmulElement>(from: *const T, step: isize, line: &mut [T::Wide]) {
    // SAFETY: the caller's promise.
    unsafe {
        match (step, line.len()) {
            (_, 0) => {}
            (1, _) => line.iter_mut().zip(0..).for_each(|(own, at)| *own = (*from.add(at)).widened()),
            (2, len) => {
                let pairs = std::slice::from_raw_parts(from.cast::<[T; 2]>(), len - 1);
                line.iter_mut().zip(pairs).for_each(|(own, &[first, _])| *own = first.widened());
                line[len - 1] = (*from.add(2 * (len - 1))).widened();
            }
            _ => line.iter_mut().zip(0..).for_each(|(own, at)| *own = (*from.offset(at * step)).widened()),
        }
    }
}

impl<'a, T: MatmulElement> Images<'a, T> {
    pub fn new(windows: &'a Windows, buffer: *const T, group: usize) -> Self {
        let offset = windows.layout.offset as isize + group as isize * windows.layout.strides[1];
        Self { windows, start: buffer.wrapping_offset(offset) }
    }

    /// The image, the row and the column of a window.
    fn place(self, window: usize) -> [usize; 3] {
        let [rows, columns] = self.windows.counts;
        [window / columns / rows, window / columns % rows, window % columns]
    }

    /// For a row of the matrix: the windows along each axis that have its tap on the image, and where that tap would be in the first of all.
    fn tap(self, depth: usize) -> ([Range<usize>; 2], *const T) {
        let Windows { sliding: Sliding { taps, stride, padding, dilation }, shape, layout, .. } =
            self.windows;
        let own = [depth / taps[1] % taps[0], depth % taps[1]];
        let first = [0, 1].map(|axis| (own[axis] * dilation[axis]) as isize - padding[axis] as isize);
        let before =
            |axis: usize, edge: usize| ((edge as isize - first[axis]).max(0) as usize).div_ceil(stride[axis]);
        let offset = (depth / taps[1] / taps[0]) as isize * layout.strides[2]
            + first[0].wrapping_mul(layout.strides[3])
            + first[1].wrapping_mul(layout.strides[4]);
        (
            [0, 1].map(|axis| before(axis, 0)..before(axis, shape[3 + axis])),
            self.start.wrapping_offset(offset),
        )
    }

    /// The elements from one image to the next, and from one window to the next down and across.
    fn steps(self) -> [isize; 3] {
        let (strides, [down, across]) = (&self.windows.layout.strides, self.windows.sliding.stride);
        [strides[0], strides[3].wrapping_mul(down as isize), strides[4].wrapping_mul(across as isize)]
    }

    fn offset(self, place: [usize; 3]) -> isize {
        place
            .into_iter()
            .zip(self.steps())
            .fold(0, |sum, (at, step)| sum.wrapping_add(step.wrapping_mul(at as isize)))
    }

    /// Some columns of the matrix, as evenly spaced windows. That is a whole image's, where each row of them takes up from the last.
    fn runs(self, columns: Range<usize>) -> Vec<Run> {
        let ([rows, width], [_, down, across]) = (self.windows.counts, self.steps());
        let whole = if down == across.wrapping_mul(width as isize) { rows * width } else { width };
        let (mut runs, mut window) = (Vec::new(), columns.start);
        while window < columns.end {
            let (place @ [_, row, column], len) =
                (self.place(window), (whole - window % whole).min(columns.end - window));
            let rows = row..row + (column + len).div_ceil(width);
            runs.push(Run { rows, column, len, offset: self.offset(place) });
            window += len;
        }
        runs
    }

    /// A block of the matrix, in `room`, with zeros for the padding.
    ///
    /// # Safety
    /// The images are in memory, and the block is within the matrix.
    pub unsafe fn block(
        self,
        depths: Range<usize>,
        columns: Range<usize>,
        room: &mut Vec<T::Wide>,
    ) -> Matrix<T::Wide> {
        let (Windows { counts: [_, width], sliding, layout, .. }, step) = (self.windows, self.steps()[2]);
        let (taps, runs) = (sliding.taps[0] * sliding.taps[1], self.runs(columns.clone()));
        // The library multiplies it where it is, which is quickest if each row starts a line of the cache.
        let line = CACHE_LINE / size_of::<T::Wide>();
        let pitch = (columns.len().div_ceil(line) | 1) * line;
        room.resize(room.len().max(depths.len() * pitch + line), Default::default());
        let first = room.as_ptr().align_offset(CACHE_LINE).min(line);
        let room = &mut room[first..first + depths.len() * pitch];
        for depth in depths.clone().take(taps) {
            let ((on_image, tap), mut start) = (self.tap(depth), 0);
            for run in &runs {
                let (copied, cleared) = run.parts(&on_image, *width);
                let lines = room.chunks_exact_mut(pitch).skip(depth - depths.start).step_by(taps);
                for (line, channel) in lines.zip(0..) {
                    let line = &mut line[start..start + run.len];
                    let from = tap.wrapping_offset(run.offset.wrapping_add(channel * layout.strides[2]));
                    let from = from.wrapping_offset(step.wrapping_mul(copied.start as isize));
                    // SAFETY: each is between two windows that have the tap on this image, and they are evenly spaced.
                    unsafe { copy_spaced(from, step, &mut line[copied.clone()]) };
                    cleared.iter().for_each(|&at| line[at] = Default::default());
                }
                start += run.len;
            }
        }
        Matrix {
            start: room.as_ptr(),
            rows: depths.len(),
            columns: columns.len(),
            row_stride: pitch,
            column_stride: 1,
        }
    }

    /// The padding was multiplied as zeros, of which a weight that is not finite makes NaN. So such a filter's sums are taken again without it.
    ///
    /// # Safety
    /// As for [`block`](Self::block). `target` has the product of the `filters`, which start at this `depth`, and these `columns`.
    pub unsafe fn take_out_padding(
        self,
        (filters, depth): (Matrix<T>, usize),
        columns: Range<usize>,
        target: GemmTarget<T::Wide>,
    ) {
        for filter in (0..filters.rows).filter(|_| self.windows.sliding.padding != [0; 2]) {
            // SAFETY: the caller's promise.
            let (sums, weight) = unsafe {
                let sums = std::slice::from_raw_parts_mut(
                    target.start.add(filter * target.row_stride),
                    columns.len(),
                );
                (sums, |at: usize| (*filters.at(filter, at)).widened())
            };
            // Such a weight leaves none of its sums finite.
            let is_finite = |x: T::Wide| x.into().is_finite();
            if is_finite(sums[0]) || (0..filters.columns).map(weight).all(is_finite) {
                continue;
            }
            sums.fill(Default::default());
            for at in 0..filters.columns {
                let ([down, across], tap) = self.tap(depth + at);
                for (sum, place) in sums.iter_mut().zip(columns.clone().map(|window| self.place(window))) {
                    if down.contains(&place[1]) && across.contains(&place[2]) {
                        // SAFETY: this window has the tap on its image.
                        *sum =
                            *sum + weight(at) * unsafe { *tap.wrapping_offset(self.offset(place)) }.widened();
                    }
                }
            }
        }
    }
}
