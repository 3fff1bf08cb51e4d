//! Which rank holds which elements. 10 rows over 3 ranks make blocks of 4, 3 and 3.

use std::fmt;
use std::ops::Range;

use fusor_core::ir::primes::prime_factors;
use fusor_ops::Tensor;

/// A shape, split over a Cartesian grid of ranks in row-major order.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct RankGrid {
    pub shape: Vec<usize>,
    /// Blocks along each axis.
    pub parts: Vec<usize>,
}

impl RankGrid {
    /// Each prime factor of `ranks`, largest first, cuts the axis whose blocks are then the longest.
    pub fn new(shape: &[usize], split_axes: &[usize], ranks: usize) -> Self {
        let mut parts = vec![1; shape.len()];
        for factor in Vec::from_iter(prime_factors(ranks)).into_iter().rev() {
            // Ties go to the slowest axis, whose faces are contiguous.
            let longest =
                split_axes.iter().max_by_key(|&&axis| (shape[axis].div_ceil(parts[axis]), usize::MAX - axis));
            parts[*longest.expect("several ranks have an axis to split")] *= factor;
        }
        Self { shape: shape.to_vec(), parts }
    }

    pub fn coordinates(&self, rank: usize) -> Vec<usize> {
        unravel(rank, &self.parts)
    }

    pub fn rank_at(&self, coordinates: impl Iterator<Item = usize>) -> usize {
        coordinates.zip(&self.parts).fold(0, |rank, (coordinate, parts)| rank * parts + coordinate)
    }

    /// The positions along `axis` of the blocks at `coordinate`. The first blocks are the longer ones.
    pub fn span(&self, axis: usize, coordinate: usize) -> Range<usize> {
        let (least, longer) = (self.shape[axis] / self.parts[axis], self.shape[axis] % self.parts[axis]);
        let start = |coordinate: usize| coordinate * least + coordinate.min(longer);
        start(coordinate)..start(coordinate + 1)
    }

    /// The coordinate of the blocks that hold `position` along `axis`.
    pub fn owner(&self, axis: usize, position: usize) -> usize {
        let (least, longer) = (self.shape[axis] / self.parts[axis], self.shape[axis] % self.parts[axis]);
        match position.checked_sub(longer * (least + 1)) {
            Some(beyond) => longer + beyond / least,
            None => position / (least + 1),
        }
    }

    pub fn block(&self, rank: usize) -> RankBlock {
        let spans = self.coordinates(rank).into_iter().enumerate().map(|(axis, at)| self.span(axis, at));
        let (offset, shape) = spans.map(|span| (span.start, span.len())).unzip();
        RankBlock { offset, shape }
    }
}

impl fmt::Display for RankGrid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "shape {:?} in {:?} blocks", self.shape, self.parts)
    }
}

/// The coordinates of the row-major position `index` in `shape`.
pub(super) fn unravel(mut index: usize, shape: &[usize]) -> Vec<usize> {
    let mut coordinates = vec![0; shape.len()];
    for (coordinate, extent) in coordinates.iter_mut().zip(shape).rev() {
        (*coordinate, index) = (index % extent, index / extent);
    }
    coordinates
}

/// A box within a larger shape.
#[derive(Clone, Debug)]
pub(super) struct RankBlock {
    pub offset: Vec<usize>,
    pub shape: Vec<usize>,
}

impl RankBlock {
    pub fn len(&self) -> usize {
        self.shape.iter().product()
    }

    /// Its elements of `whole`, as a view.
    pub fn of(&self, whole: &Tensor) -> Tensor {
        let slice = |part: Tensor, axis: usize| part.slice_axis(axis, self.offset[axis], 1, self.shape[axis]);
        (0..whole.rank()).fold(whole.clone(), slice)
    }

    /// Its contiguous stretches of bytes, in order: where each is in the row-major block, and where it
    /// starts in the row-major `whole`, of elements of `size` bytes.
    pub fn stretches<'a>(
        &'a self,
        whole: &'a [usize],
        size: usize,
    ) -> impl Iterator<Item = (Range<usize>, usize)> + 'a {
        let last_cut = (0..whole.len()).rfind(|&axis| self.shape[axis] != whole[axis]).unwrap_or(0);
        let len = self.shape[last_cut..].iter().product::<usize>() * size;
        let count = (self.len() * size).checked_div(len).unwrap_or(0);
        (0..count).map(move |stretch| {
            let (mut rest, mut start, mut stride) = (stretch, 0, size);
            for axis in (0..whole.len()).rev() {
                let extent = if axis < last_cut { self.shape[axis] } else { 1 };
                start += (self.offset[axis] + rest % extent) * stride;
                (rest, stride) = (rest / extent, stride * whole[axis]);
            }
            (stretch * len..(stretch + 1) * len, start)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn grids_keep_blocks_near_cubes() {
        assert_eq!(RankGrid::new(&[100, 100], &[0, 1], 6).parts, [3, 2]);
        assert_eq!(RankGrid::new(&[10, 1000], &[0, 1], 4).parts, [1, 4]);
        assert_eq!(RankGrid::new(&[64, 64, 64], &[0, 1, 2], 1000).parts, [10, 10, 10]);
        assert_eq!(RankGrid::new(&[64, 64, 64], &[1], 7).parts, [1, 7, 1]);
    }

    #[test]
    fn every_position_lies_in_its_owners_span() {
        for (len, ranks) in [(10, 3), (3, 7), (12, 4), (1, 2)] {
            let grid = RankGrid::new(&[len], &[0], ranks);
            assert!((0..len).all(|position| grid.span(0, grid.owner(0, position)).contains(&position)));
            assert_eq!((0..ranks).map(|rank| grid.block(rank).len()).sum::<usize>(), len);
        }
    }
}
