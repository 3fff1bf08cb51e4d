//! One kernel in the making: the axes that it runs over, and how much it has taken in.
//!
//! A group that stores a `[64, 100]` starts with both axes as rows. When it meets that value's sum along
//! axis 1, the 100 becomes its columns, so that one pass over each row gives the sum.

use rustc_hash::FxHashSet;

use super::coordinates::Coordinate;
use crate::ir::{NESTED_LIMIT, Shape, Target};

/// A set of a group's axes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct AxisSet(pub(super) u64);

impl AxisSet {
    pub(super) fn range(range: std::ops::Range<usize>) -> Self {
        Self(range.fold(0, |set, axis| set | 1 << axis))
    }

    pub(super) fn iter(self) -> impl Iterator<Item = usize> + Clone {
        (0..64 - self.0.leading_zeros() as usize).filter(move |axis| self.0 >> axis & 1 == 1)
    }

    pub(super) fn is_empty(self) -> bool {
        self.0 == 0
    }

    pub(super) fn with(self, other: AxisSet) -> Self {
        Self(self.0 | other.0)
    }

    pub(super) fn without(self, other: AxisSet) -> Self {
        Self(self.0 & !other.0)
    }

    pub(super) fn meets(self, other: AxisSet) -> bool {
        self.0 & other.0 != 0
    }

    /// Whether all of its axes come after all of `other`'s.
    pub(super) fn follows(self, other: AxisSet) -> bool {
        other.0 < 1 << self.0.trailing_zeros().min(63)
    }
}

/// How a reduction becomes part of a group.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Fit {
    /// Along the columns that the group has.
    Shared,
    /// Along new axes, which become the columns.
    Extend,
    /// Along these row axes, which become the columns.
    RowsToColumns(AxisSet),
    /// Along the inner axis.
    Nested,
}

/// A reduction of an input of `shape` along `axes`.
#[derive(Clone, Copy)]
pub(super) struct ReducedAxes<'a> {
    pub(super) shape: &'a [usize],
    pub(super) axes: AxisSet,
}

impl ReducedAxes<'_> {
    fn extents(self) -> impl Iterator<Item = usize> {
        self.axes.iter().map(move |axis| self.shape[axis])
    }

    fn is_trailing(self) -> bool {
        let long = (0..self.shape.len()).filter(|&axis| self.shape[axis] > 1);
        self.axes.follows(AxisSet(long.fold(0, |set, axis| set | 1 << axis)).without(self.axes))
    }
}

/// Where a group writes the value of a use.
#[derive(Clone, Copy)]
pub(super) struct GroupStore {
    pub(super) read: usize,
    /// The axes that the stored value has.
    pub(super) axes: AxisSet,
}

#[derive(Default)]
pub(super) struct Group {
    /// Groups run from the highest level to the lowest, and read only what higher ones store.
    pub(super) level: usize,
    /// By axis; none is 1.
    pub(super) extents: Shape,
    pub(super) rows: AxisSet,
    pub(super) columns: AxisSet,
    pub(super) inner: AxisSet,
    /// Whether the columns are the last axes of what is reduced, so that a row is a run of memory.
    pub(super) columns_trail: bool,
    pub(super) stores: Vec<GroupStore>,
    /// The values whose buffers it writes. Pieces share their assembly's.
    pub(super) written: FxHashSet<usize>,
    /// The elements of the largest of its stores.
    pub(super) largest_store: usize,
    /// How many of its stores are long slices of updated arrays.
    pub(super) long_pieces: usize,
    /// The steps with sizeable results that have been placed before it since it began, and those results' bytes.
    pub(super) awaited: (usize, usize),
    /// How many such results it has itself.
    pub(super) results: usize,
    /// How many tasks come later in the program than its last store.
    pub(super) later_tasks: usize,
    /// For each of its reductions along the columns, how many follow it, and the latest source of its operand.
    pub(super) reductions: Vec<(usize, Option<usize>)>,
    /// The bindings that it loads or has yet to decide on.
    pub(super) frontier: FxHashSet<usize>,
    pub(super) cost: usize,
    pub(super) argument_bytes: usize,
}

impl Group {
    /// The buffers that it would bind if it computed nothing more.
    pub(super) fn buffers(&self) -> usize {
        self.frontier.len() + self.written.len()
    }

    /// A plain map over `shape`.
    pub(super) fn over(shape: &[usize], level: usize) -> Self {
        let extents: Shape = shape.iter().copied().filter(|&extent| extent != 1).collect();
        Self { level, rows: AxisSet::range(0..extents.len()), extents, ..Self::default() }
    }

    /// The number of points of these axes.
    pub(super) fn size(&self, axes: AxisSet) -> usize {
        self.extents_of(axes).fold(1, usize::saturating_mul)
    }

    fn extents_of(&self, axes: AxisSet) -> impl Iterator<Item = usize> {
        axes.iter().map(|axis| self.extents[axis])
    }

    /// The first of its rows and columns, if they are the long axes of `shape`.
    pub(super) fn prefix(&self, shape: &[usize]) -> Option<AxisSet> {
        let mut axes = self.rows.iter().chain(self.columns.iter());
        let prefix =
            shape.iter().filter(|&&extent| extent != 1).try_fold(AxisSet(0), |prefix, &extent| {
                axes.next()
                    .filter(|&axis| self.extents[axis] == extent)
                    .map(|axis| prefix.with(AxisSet(1 << axis)))
            })?;
        (self.columns_trail || !prefix.meets(self.columns)).then_some(prefix)
    }

    /// The axes that cover each element of `shape` once, if reading it `at` does that.
    pub(super) fn covering(&self, shape: &[usize], at: &[Coordinate]) -> Option<AxisSet> {
        let mut long = shape.iter().zip(at).filter(|(extent, _)| **extent != 1);
        long.try_fold(AxisSet(0), |covering, (&extent, coordinate)| {
            let axis = coordinate.as_axis().filter(|&axis| self.extents[axis] == extent)?;
            (!covering.meets(AxisSet(1 << axis))).then(|| covering.with(AxisSet(1 << axis)))
        })
    }

    /// Whether it can store a value that has exactly these axes.
    pub(super) fn can_store(&self, axes: AxisSet) -> bool {
        axes == self.rows || axes == self.rows.with(self.columns)
    }

    /// How it can compute a reduction of shape `kept`, read `at` for each point of `context`.
    pub(super) fn fit(
        &self,
        reduced: ReducedAxes,
        kept: &[usize],
        at: &[Coordinate],
        context: AxisSet,
        target: &Target,
    ) -> Option<Fit> {
        if context.meets(self.inner) {
            return None;
        }
        let along_columns = self.covering(kept, at).and_then(|rows| {
            let (fit, columns, trail) = if !self.columns.is_empty() {
                (rows == self.rows).then_some((Fit::Shared, self.columns, self.columns_trail))?
            } else if rows == self.rows {
                return Some(Fit::Extend);
            } else {
                let columns = self.rows.without(rows);
                columns.follows(rows).then_some((Fit::RowsToColumns(columns), columns, true))?
            };
            let (count, len) = (self.size(rows), self.size(columns));
            let allows_passes = trail
                && (len <= target.short_row || (len <= target.long_row && count >= target.enough_long_rows));
            let matches = trail == reduced.is_trailing() && self.extents_of(columns).eq(reduced.extents());
            (matches && (allows_passes || !context.meets(columns))).then_some(fit)
        });
        along_columns.or_else(|| {
            let len = reduced.extents().next()?;
            let nests = reduced.extents().count() == 1
                && len <= NESTED_LIMIT
                && self.extents_of(self.inner).all(|inner| inner == len)
                && self.size(context) <= kept.iter().product()
                && !at.iter().any(Coordinate::is_indirect);
            nests.then_some(Fit::Nested)
        })
    }

    /// Makes room for a reduction, and returns the axes that it runs along.
    pub(super) fn admit(&mut self, fit: Fit, reduced: ReducedAxes) -> AxisSet {
        let mut add_axes = || {
            let first = self.extents.len();
            self.extents.extend(reduced.extents());
            AxisSet::range(first..self.extents.len())
        };
        match fit {
            Fit::Shared => {}
            Fit::Extend => (self.columns, self.columns_trail) = (add_axes(), reduced.is_trailing()),
            Fit::RowsToColumns(columns) => {
                (self.rows, self.columns, self.columns_trail) = (self.rows.without(columns), columns, true);
            }
            Fit::Nested if self.inner.is_empty() => self.inner = add_axes(),
            Fit::Nested => {}
        }
        if fit == Fit::Nested { self.inner } else { self.columns }
    }
}
