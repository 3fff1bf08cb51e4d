//! Where a value is read, in terms of a kernel's axes. For element `i` of `a.slice(s![1..;2])`, a kernel
//! reads `a` at `1 + 2 * i`.

use smallvec::{SmallVec, smallvec};

use crate::ir::{EdgeIndex, EdgeRange, EdgeRule, ViewMap};

/// Something that varies over a program's domain.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Variable {
    Axis(usize),
    Edge(EdgeIndex, EdgeRange),
    /// The value of a use, held below `len`.
    Position {
        of: usize,
        len: usize,
    },
}

/// `offset + Σ factor × variable`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct Coordinate {
    pub(super) offset: isize,
    pub(super) terms: SmallVec<[(Variable, isize); 1]>,
}

/// One for each axis of a value.
pub(super) type Coordinates = Vec<Coordinate>;

/// A shifted coordinate, compared with `0..len` over the whole domain.
pub(super) enum Shifted {
    /// It is always in range.
    Inside(Coordinate),
    /// It is out of range, at the one position that this range starts from.
    Outside(EdgeRange),
    /// It leaves the range somewhere along this axis.
    Crossing(usize, EdgeRange),
}

impl Coordinate {
    pub(super) fn of(variable: Variable) -> Self {
        Self { offset: 0, terms: smallvec![(variable, 1)] }
    }

    /// Adds `factor × other`.
    pub(super) fn add(&mut self, other: &Coordinate, factor: isize) {
        self.offset += other.offset * factor;
        for &(variable, step) in &other.terms {
            match self.terms.iter_mut().find(|(known, _)| *known == variable) {
                Some((_, sum)) => *sum += step * factor,
                None => self.terms.push((variable, step * factor)),
            }
        }
        self.terms.retain(|(_, step)| *step != 0);
    }

    /// The axis that it is, with no offset or step.
    pub(super) fn as_axis(&self) -> Option<usize> {
        match self.terms[..] {
            [(Variable::Axis(axis), 1)] if self.offset == 0 => Some(axis),
            _ => None,
        }
    }

    pub(super) fn is_indirect(&self) -> bool {
        self.terms.iter().any(|(variable, _)| matches!(variable, Variable::Position { .. }))
    }

    /// `start` plus this coordinate, or `None` if a program could not bring it into `0..len`.
    pub(super) fn shifted(&self, start: isize, len: usize, extents: &[usize]) -> Option<Shifted> {
        let start = start + self.offset;
        let (mut low, mut high) = (start, start);
        for &(variable, step) in &self.terms {
            let count = match variable {
                Variable::Axis(axis) => extents[axis],
                Variable::Edge(_, EdgeRange { len, .. }) | Variable::Position { len, .. } => len,
            };
            let reach = step * (count as isize - 1);
            if reach < 0 { low += reach } else { high += reach }
        }
        match self.terms[..] {
            _ if low >= 0 && high < len as isize => {
                Some(Shifted::Inside(Self { offset: start, ..self.clone() }))
            }
            [] => Some(Shifted::Outside(EdgeRange { start, step: 0, len })),
            [(Variable::Axis(axis), step)] => Some(Shifted::Crossing(axis, EdgeRange { start, step, len })),
            _ => None,
        }
    }
}

impl Shifted {
    pub(super) fn brought_inside(self, rule: EdgeRule) -> Coordinate {
        match self {
            Self::Inside(coordinate) => coordinate,
            Self::Outside(range) => Coordinate { offset: range.at(rule, 0), ..Coordinate::default() },
            Self::Crossing(axis, range) => Coordinate::of(Variable::Edge(EdgeIndex { axis, rule }, range)),
        }
    }
}

/// The coordinates of a `shape` whose axes longer than 1 are, in order, these axes.
pub(super) fn along(shape: &[usize], mut axes: impl Iterator<Item = usize>) -> Coordinates {
    let mut next =
        || Coordinate::of(Variable::Axis(axes.next().expect("there is an axis for each long one")));
    shape.iter().map(|&extent| if extent == 1 { Coordinate::default() } else { next() }).collect()
}

/// Where an operand of `shape` is read for the element of its result `at`.
pub(super) fn broadcast(at: &[Coordinate], shape: &[usize]) -> Coordinates {
    let aligned = at[at.len() - shape.len()..].iter().zip(shape);
    aligned
        .map(|(coordinate, &extent)| if extent == 1 { Coordinate::default() } else { coordinate.clone() })
        .collect()
}

/// Where a view's input is read for the view's element `at`.
pub(super) fn through(at: &[Coordinate], map: &ViewMap) -> Coordinates {
    let starts =
        map.starts.iter().map(|&start| Coordinate { offset: start as isize, ..Coordinate::default() });
    let mut input: Coordinates = starts.collect();
    for term in &map.terms {
        input[term.input].add(&at[term.output], term.step);
    }
    input
}
