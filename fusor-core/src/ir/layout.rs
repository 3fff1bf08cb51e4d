//! Shapes, strides and views. A row-major `[2, 3]` has strides `[3, 1]`, and its transpose is the same
//! memory with strides `[1, 3]`. A [`ViewMap`] says that before there is any memory.

use std::ops::Range;

use smallvec::{SmallVec, smallvec};

use super::error::{self, Result, UNNAMED};

/// The most axes that an array has.
pub const MAX_RANK: usize = 32;

/// The most elements that an array has, even one that is never stored.
pub const MAX_LEN: u64 = 1 << 48;

/// The extent of each axis.
pub type Shape = SmallVec<[usize; 4]>;

/// The step in elements along each axis.
pub type Strides = SmallVec<[isize; 4]>;

/// `Shape::from_slice`, but built in registers when it is short: a copy of unknown length stalls the
/// moves that follow it.
#[inline(always)]
pub(crate) fn shape_of(extents: &[usize]) -> Shape {
    if extents.len() > 4 {
        return Shape::from_slice(extents);
    }
    Shape::from_buf_and_len(
        std::array::from_fn(|axis| extents.get(axis).copied().unwrap_or(0)),
        extents.len(),
    )
}

/// The number of elements of `shape`.
///
/// # Errors
/// `TooLarge` past [`MAX_RANK`], or if its non-zero extents multiply to more than [`MAX_LEN`].
pub fn checked_len(shape: &[usize]) -> Result<usize> {
    if shape.len() > MAX_RANK {
        return Err(error::too_large(UNNAMED, shape.len() as u128, MAX_RANK as u128, "axes"));
    }
    let size = shape.iter().fold(1_u128, |size, &extent| size.saturating_mul(extent.max(1) as u128));
    let limit = u128::from(MAX_LEN).min(isize::MAX as u128 / 16);
    if size > limit {
        return Err(error::too_large(UNNAMED, size, limit, "elements"));
    }
    Ok(shape.iter().product())
}

/// `TooLarge` unless a `u32` holds `count`, and so every position below it.
pub fn check_positions(count: usize) -> Result<()> {
    if count > u32::MAX as usize {
        return Err(error::too_large(UNNAMED, count as u128, u32::MAX.into(), "positions"));
    }
    Ok(())
}

/// The shape that both broadcast to, by NumPy's rule.
pub fn broadcast(left: &[usize], right: &[usize]) -> Result<Shape> {
    let (long, short) = if left.len() >= right.len() { (left, right) } else { (right, left) };
    let mut shape = Shape::from_slice(long);
    for (extent, &other) in shape.iter_mut().rev().zip(short.iter().rev()) {
        if *extent == 1 {
            *extent = other;
        } else if other != 1 && other != *extent {
            let expected = "to broadcast, each pair of axes from the last must be equal or have a 1";
            return Err(error::shape_mismatch(UNNAMED, left, right, expected));
        }
    }
    Ok(shape)
}

/// Where the elements of some shape are in a buffer.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Layout {
    /// The first element.
    pub offset: usize,
    /// One for each axis.
    pub strides: Strides,
}

impl Layout {
    /// How many elements these strides and extents reach, if those are side by side in some order of the axes. A stride of 0 counts for nothing.
    pub fn nested_len(axes: impl Iterator<Item = (usize, usize)>) -> Option<usize> {
        let mut axes = Vec::from_iter(axes.filter(|&(stride, extent)| stride > 0 && extent > 1));
        axes.sort_unstable();
        axes.into_iter().try_fold(1, |len, (stride, extent)| (stride == len).then(|| len * extent))
    }

    /// Row-major, from the buffer's start.
    #[inline]
    pub fn contiguous(shape: &[usize]) -> Self {
        let mut strides: Strides = smallvec![1; shape.len()];
        for axis in (1..shape.len()).rev() {
            strides[axis - 1] = strides[axis] * shape[axis] as isize;
        }
        Self { offset: 0, strides }
    }

    /// Whether it is row-major with no gaps, from any offset.
    pub fn is_contiguous(&self, shape: &[usize]) -> bool {
        let mut run = 1;
        shape.iter().zip(&self.strides).rev().all(|(&extent, &stride)| {
            let fits = extent == 1 || stride == run;
            run *= extent as isize;
            fits
        })
    }

    /// From the lowest address to one past the highest. The shape must not be empty.
    #[inline]
    pub fn span(&self, shape: &[usize]) -> Range<usize> {
        let (mut low, mut high) = (self.offset, self.offset);
        for (&extent, &stride) in shape.iter().zip(&self.strides) {
            let reach = (extent - 1) * stride.unsigned_abs();
            if stride < 0 { low -= reach } else { high += reach }
        }
        low..high + 1
    }

    /// The layout of a view of it with `rank` axes.
    pub fn viewed(&self, map: &ViewMap, rank: usize) -> Self {
        let moved: isize = map.starts.iter().zip(&self.strides).map(|(&i, stride)| i as isize * stride).sum();
        let mut strides: Strides = smallvec![0; rank];
        for term in &map.terms {
            strides[term.output] += term.step * self.strides[term.input];
        }
        Self { offset: self.offset.wrapping_add_signed(moved), strides }
    }

    /// Those of its axes that can merge with the previous one.
    pub fn mergeable_axes(&self, shape: &[usize]) -> MergeableAxes {
        MergeableAxes::of(shape, |outer, inner| {
            self.strides[outer] == self.strides[inner] * shape[inner] as isize
        })
    }

    /// The same elements in the same order as `target`, if strides can express that.
    pub fn reshaped(&self, shape: &[usize], target: &[usize]) -> Option<Self> {
        Some(self.viewed(&ViewMap::reshaping(shape, self.mergeable_axes(shape), target)?, target.len()))
    }
}

/// Axes that can merge with the previous axis without a copy. In a contiguous `[2, 3, 4]`, the last two
/// can. Axes of extent 1 are passed over.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct MergeableAxes(u64);

impl MergeableAxes {
    /// Those of contiguous elements.
    pub const ALL: Self = Self(u64::MAX);

    /// Asks `are_joined` about each pair of neighbouring long axes of `shape`.
    pub fn of(shape: &[usize], are_joined: impl Fn(usize, usize) -> bool) -> Self {
        let long = (0..shape.len()).filter(|&axis| shape[axis] != 1);
        let joined = long.clone().zip(long.skip(1)).filter(|&(outer, inner)| are_joined(outer, inner));
        Self(joined.fold(0, |set, (_, inner)| set | 1 << inner))
    }

    /// Whether `axis` is one of them.
    pub fn has(self, axis: usize) -> bool {
        self.0 >> axis & 1 == 1
    }
}

/// One step along axis `output` of a view moves `step` along axis `input` of what it views.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub struct Term {
    pub output: usize,
    pub input: usize,
    pub step: isize,
}

/// An affine map from a view's coordinates to its input's.
///
/// An output axis with no term is broadcast; one with two is a diagonal; two terms on one input
/// axis make sliding windows.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct ViewMap {
    /// The input coordinates of the view's first element.
    pub starts: Shape,
    /// How the other elements follow.
    pub terms: SmallVec<[Term; 4]>,
}

/// The coordinates that it reads for element `[i0, i1, ..]`: a transpose is `i1, i0`.
impl std::fmt::Display for ViewMap {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let coordinate = |(axis, &start): (usize, &usize)| {
            let terms = self.terms.iter().filter(|term| term.input == axis);
            let sum: String = terms.map(|term| format!(" + {}*i{}", term.step, term.output)).collect();
            format!("{start}{sum}")
                .replace("+ -", "- ")
                .replace(" 1*", " ")
                .trim_start_matches("0 + ")
                .to_owned()
        };
        f.write_str(&Vec::from_iter(self.starts.iter().enumerate().map(coordinate)).join(", "))
    }
}

impl ViewMap {
    /// Output axis `i` is input axis `order[i]`.
    pub fn permuting(order: impl ExactSizeIterator<Item = usize>) -> Self {
        let starts = smallvec![0; order.len()];
        Self {
            starts,
            terms: order.enumerate().map(|(output, input)| Term { output, input, step: 1 }).collect(),
        }
    }

    /// The map of the view `inner` of this view. Neither may be empty.
    #[must_use]
    pub fn then(&self, inner: &Self) -> Self {
        let mut joined = Self { starts: self.starts.clone(), terms: SmallVec::new() };
        for &Term { output, input, step } in &self.terms {
            joined.starts[input] =
                joined.starts[input].wrapping_add_signed(step * inner.starts[output] as isize);
            let through = inner.terms.iter().filter(|term| term.input == output);
            joined.terms.extend(through.map(|term| Term {
                output: term.output,
                input,
                step: step * term.step,
            }));
        }
        joined
    }

    /// Broadcasts `shape` to `rank` axes, aligned at the last.
    pub fn broadcasting(shape: &[usize], rank: usize) -> Self {
        let varying = (0..shape.len()).filter(|&input| shape[input] != 1);
        let terms = varying.map(|input| Term { output: input + rank - shape.len(), input, step: 1 });
        Self { starts: smallvec![0; shape.len()], terms: terms.collect() }
    }

    /// The reshape of a non-empty `shape` to `target`, if it merges axes only at `mergeable_axes`. Merged axes
    /// are all addressed through the last of them.
    pub fn reshaping(shape: &[usize], mergeable_axes: MergeableAxes, target: &[usize]) -> Option<Self> {
        let long =
            |shape: &[usize]| (0..shape.len()).rev().filter(|&axis| shape[axis] != 1).collect::<Shape>();
        let (mut inputs, mut outputs) = (long(shape).into_iter(), long(target).into_iter());
        let mut terms = SmallVec::new();
        while let Some(input) = inputs.next() {
            let (mut outermost, mut run, mut covered) = (input, shape[input], 1);
            while covered != run {
                if covered < run {
                    let output = outputs.next()?;
                    terms.push(Term { output, input, step: covered as isize });
                    covered *= target[output];
                } else {
                    outermost = inputs.next().filter(|_| mergeable_axes.has(outermost))?;
                    run *= shape[outermost];
                }
            }
        }
        Some(Self { starts: smallvec![0; shape.len()], terms })
    }

    /// Whether a non-empty view of shape `output` stays within `input`.
    pub fn is_within(&self, input: &[usize], output: &[usize]) -> bool {
        self.starts.len() == input.len()
            && (0..input.len()).all(|axis| {
                let (mut low, mut high) = (self.starts[axis] as i128, self.starts[axis] as i128);
                for term in self.terms.iter().filter(|term| term.input == axis) {
                    let reach = term.step as i128 * (output[term.output] as i128 - 1);
                    if reach < 0 { low += reach } else { high += reach }
                }
                low >= 0 && high < input[axis] as i128
            })
    }
}
