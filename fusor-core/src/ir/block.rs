//! Which elements of an array a slice covers, and whether two slices meet.
//!
//! In a `[4, 6]`, the layout with offset 1 and stride 6 is column 1. It is apart from column 2, though
//! their addresses interleave, and it meets row 0.

use smallvec::SmallVec;

use super::Layout;

/// Some elements of a row-major array: where they are, and their shape, which is not empty.
pub type Part<'a> = (&'a Layout, &'a [usize]);

/// How two parts of an array lie.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Overlap {
    /// The same elements in the same order.
    Same,
    /// No element is in both.
    Disjoint,
    /// Anything else, or not known.
    Partial,
}

/// How two parts of an array of shape `whole` lie.
pub fn overlap(whole: &[usize], a: Part<'_>, b: Part<'_>) -> Overlap {
    fn steps<'a>((layout, shape): Part<'a>) -> impl Iterator<Item = (&'a isize, &'a usize)> {
        layout.strides.iter().zip(shape).filter(|(_, extent)| **extent > 1)
    }
    if a.0.offset == b.0.offset && steps(a).eq(steps(b)) {
        return Overlap::Same;
    }
    let spans = [a, b].map(|(layout, shape)| layout.span(shape));
    let are_apart = |(a, b): (Block, Block)| a.0.iter().zip(&b.0).any(|(a, b)| a.misses(b));
    let is_disjoint = spans[0].end <= spans[1].start
        || spans[1].end <= spans[0].start
        || Block::of(whole, a).zip(Block::of(whole, b)).is_some_and(are_apart);
    if is_disjoint { Overlap::Disjoint } else { Overlap::Partial }
}

/// Evenly spaced positions along one axis of an array.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Run {
    /// The first position.
    pub start: usize,
    /// From one to the next; 0 if there is only one.
    pub step: isize,
    /// How many there are.
    pub len: usize,
    /// The axis of the part that goes along them, if there are several.
    pub axis: Option<usize>,
}

impl Run {
    fn last(&self) -> isize {
        self.start as isize + self.step * (self.len as isize - 1)
    }

    fn misses(&self, other: &Run) -> bool {
        let [(a_low, a_high), (b_low, b_high)] =
            [self, other].map(|run| (run.last().min(run.start as isize), run.last().max(run.start as isize)));
        a_high < b_low || b_high < a_low || (a_low - b_low) % gcd(self.step, other.step).max(1) != 0
    }
}

/// The greatest common divisor, which is never negative.
pub fn gcd(a: isize, b: isize) -> isize {
    if b == 0 { a.abs() } else { gcd(b, a % b) }
}

/// A part as a run along each axis of the whole, as `s![1..-1, 3]` picks.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Block(pub SmallVec<[Run; 4]>);

impl Block {
    /// `None` for a part that is no such product, as a diagonal is not.
    pub fn of(whole: &[usize], (layout, shape): Part<'_>) -> Option<Self> {
        let pitches = Layout::contiguous(whole).strides;
        let single = |(&pitch, &extent): (&isize, &usize)| Run {
            start: layout.offset / pitch as usize % extent,
            step: 0,
            len: 1,
            axis: None,
        };
        let mut runs: SmallVec<[Run; 4]> = pitches.iter().zip(whole).map(single).collect();
        for (axis, (&stride, &len)) in layout.strides.iter().zip(shape).enumerate() {
            if stride == 0 || len == 1 {
                continue;
            }
            let along = |own: usize| Run { step: stride / pitches[own], len, axis: Some(axis), ..runs[own] };
            let own = (0..whole.len()).find(|&own| {
                runs[own].axis.is_none()
                    && stride % pitches[own] == 0
                    && (0..whole[own] as isize).contains(&along(own).last())
            })?;
            runs[own] = along(own);
        }
        (layout.offset < whole.iter().product()).then_some(Self(runs))
    }

    /// Whether it has no gaps, and runs backwards along no axis.
    pub fn is_solid(&self) -> bool {
        self.0.iter().all(|run| matches!(run.step, 0 | 1))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn addresses((layout, shape): Part<'_>) -> Vec<isize> {
        layout.strides.iter().zip(shape).fold(vec![layout.offset as isize], |outer, (&stride, &extent)| {
            outer.iter().flat_map(|at| (0..extent as isize).map(move |i| at + i * stride)).collect()
        })
    }

    #[test]
    fn every_answer_holds_for_the_addresses_themselves() {
        let mut parts = Vec::new();
        for (offset, down, across) in (0..20)
            .flat_map(|at| [-5, 5, 10, 6].map(|down| (at, down)))
            .flat_map(|(offset, down)| [-1, 0, 1, 2].map(|across| (offset, down, across)))
        {
            let layout = Layout { offset, strides: [down, across][..].into() };
            parts.extend([[1, 1], [2, 1], [1, 3], [4, 1], [2, 2]].map(|shape| (layout.clone(), shape)));
        }
        parts.retain(|(layout, shape)| addresses((layout, shape)).iter().all(|at| (0..20).contains(at)));
        let mut interleaved = 0;
        for (a, b) in parts.iter().flat_map(|a| parts.iter().step_by(7).map(move |b| (a, b))) {
            let (a, b): (Part, Part) = ((&a.0, &a.1), (&b.0, &b.1));
            let (own, other) = (addresses(a), addresses(b));
            match overlap(&[4, 5], a, b) {
                Overlap::Same => assert_eq!(own, other),
                Overlap::Disjoint => {
                    assert!(own.iter().all(|at| !other.contains(at)), "{a:?} meets {b:?}");
                    interleaved += usize::from(a.0.span(a.1).contains(&b.0.offset));
                }
                Overlap::Partial => {}
            }
        }
        assert!(interleaved > 1000);
    }
}
