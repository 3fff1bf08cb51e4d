//! Where a value is read, in terms of a kernel's axes. For element `i` of `a.slice(s![1..;2])`, a kernel
//! reads `a` at `1 + 2 * i`.

use smallvec::{SmallVec, smallvec};

use super::Drift;
use crate::ir::{EdgeIndex, EdgeRange, EdgeRule, ViewMap};

/// Something that varies over a program's domain.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Variable {
    Axis(usize),
    Edge(EdgeIndex, EdgeRange),
    /// The position along an axis that a range gives. Where it is out of range, no result depends on it.
    Masked(usize, EdgeRange),
    /// A parameter of the plan.
    Parameter(usize),
    /// The value of a use, held below `len`.
    Position {
        of: usize,
        len: usize,
    },
}

impl Variable {
    /// It is always below this, unless it is a parameter.
    pub(super) fn count(&self, extents: &[usize]) -> Option<usize> {
        match *self {
            Self::Axis(axis) => Some(extents[axis]),
            Self::Edge(_, range) | Self::Masked(_, range) => Some(range.len),
            Self::Position { len, .. } => Some(len),
            Self::Parameter(_) => None,
        }
    }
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

    pub(super) fn drifting(offset: usize, drift: &Drift) -> Self {
        let terms = drift.0.iter().map(|&(parameter, factor)| (Variable::Parameter(parameter), factor));
        Self { offset: offset as isize, terms: terms.collect() }
    }

    /// The part of it that comes with each launch.
    pub(super) fn drift(&self) -> Drift {
        let mut drift = Drift::default();
        for &(variable, factor) in &self.terms {
            if let Variable::Parameter(parameter) = variable {
                drift.add(&Drift(smallvec![(parameter, 1)]), factor);
            }
        }
        drift
    }

    /// Whether the two are equal, in whatever order their terms are.
    pub(super) fn equals(&self, other: &Coordinate) -> bool {
        let mut difference = self.clone();
        difference.add(other, -1);
        difference == Self::default()
    }

    /// Its least and greatest values, if they are known.
    pub(super) fn reach(&self, extents: &[usize]) -> Option<(isize, isize)> {
        self.terms.iter().try_fold((self.offset, self.offset), |(low, high), (variable, step)| {
            let reach = step * (variable.count(extents)? as isize - 1);
            Some((low + reach.min(0), high + reach.max(0)))
        })
    }

    /// The same wherever that matters, with these masked positions running on past their ranges.
    pub(super) fn unmasked(&self, is_chosen: impl Fn(usize) -> bool) -> Self {
        let mut plain = Self { offset: self.offset, ..Self::default() };
        for &(variable, factor) in &self.terms {
            match variable {
                Variable::Masked(axis, range) if is_chosen(axis) => plain.add(
                    &Self { offset: range.start, terms: smallvec![(Variable::Axis(axis), range.step)] },
                    factor,
                ),
                _ => plain.add(&Self::of(variable), factor),
            }
        }
        plain
    }

    /// Whether it is always within `0..len`.
    pub(super) fn is_within(&self, len: usize, extents: &[usize]) -> bool {
        self.reach(extents).is_some_and(|(low, high)| low >= 0 && high < len as isize)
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

    pub(super) fn has_edge(&self) -> bool {
        self.terms.iter().any(|(variable, _)| matches!(variable, Variable::Edge(..)))
    }

    pub(super) fn is_indirect(&self) -> bool {
        self.terms.iter().any(|(variable, _)| matches!(variable, Variable::Position { .. }))
    }

    /// `start` plus this coordinate, or `None` if a program could not bring it into `0..len`.
    pub(super) fn shifted(&self, start: isize, len: usize, extents: &[usize]) -> Option<Shifted> {
        let moved = Self { offset: start + self.offset, ..self.clone() };
        if moved.is_within(len, extents) {
            return Some(Shifted::Inside(moved));
        }
        let Self { offset: start, terms } = moved.unmasked(|_| true);
        match terms[..] {
            [] => Some(Shifted::Outside(EdgeRange { start, step: 0, len })),
            [(Variable::Axis(axis), step)] => Some(Shifted::Crossing(axis, EdgeRange { start, step, len })),
            _ => None,
        }
    }
}

impl Shifted {
    /// Whether `rule`, which applies once, brings every position inside. A masked one may be too far out.
    pub(super) fn suits(&self, rule: EdgeRule, extents: &[usize]) -> bool {
        let (last, range) = match self {
            Self::Inside(_) => return true,
            Self::Outside(range) => (0, range),
            Self::Crossing(axis, range) => (extents[*axis] - 1, range),
        };
        [0, last].iter().all(|&end| (0..range.len as isize).contains(&range.at(rule, end)))
    }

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
pub(super) fn through(at: &[Coordinate], map: &ViewMap, drifts: &[Drift]) -> Coordinates {
    let start = |(axis, &start)| Coordinate::drifting(start, drifts.get(axis).unwrap_or(&Drift::default()));
    let mut input: Coordinates = map.starts.iter().enumerate().map(start).collect();
    for term in &map.terms {
        input[term.input].add(&at[term.output], term.step);
    }
    input
}
