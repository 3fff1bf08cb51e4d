//! A few threads that work on one small matrix in shared memory. A workgroup has many such teams, which keep in step.

use fusor_core::ir::RegisterType;

use super::view::View;
use super::{admitted, doubt_unless};
use crate::Capabilities;
use crate::draft::KernelDraft;
use crate::kernel::{Atomic, IntoVal, KernelArray, Val};

/// Up to this many rows and columns, a matrix has one thread.
const TINY: usize = 4;
const THREADS: usize = 128;

/// How a workgroup's threads and shared memory are divided among its matrices.
#[derive(Clone, Copy)]
pub(super) struct Teams {
    pub ty: RegisterType,
    /// The threads of each.
    pub size: usize,
    pub count: usize,
    /// The cells of a row and of a team's table. Both are odd, which spreads them over the banks.
    pitch: usize,
    cells: usize,
}

impl Teams {
    /// For matrices with this longer `side`, which need tables of these extents. `None` if one does not fit.
    pub fn new(
        capabilities: &Capabilities,
        ty: RegisterType,
        side: usize,
        [rows, columns]: [usize; 2],
    ) -> Option<Self> {
        let (size, pitch) = (if side <= TINY { 1 } else { side.next_power_of_two() }, columns | 1);
        let cells = (rows * pitch) | 1;
        let fitting = capabilities.max_shared_bytes.saturating_sub(64) / (cells * ty.size());
        let count = fitting.min(THREADS.min(capabilities.max_threads as usize) / size).checked_ilog2()?;
        Some(Self { ty, size, count: 1 << count, pitch, cells })
    }

    pub fn threads(self) -> usize {
        self.size * self.count
    }
}

#[derive(Clone, Copy)]
pub(super) struct Team<'k> {
    pub draft: &'k KernelDraft<'k>,
    teams: Teams,
    shared: KernelArray<'k>,
    /// Where its table starts.
    start: Val<'k>,
    /// The workgroup's first matrix, and the count of all.
    first: Val<'k>,
    matrices: Val<'k>,
}

impl<'k> Team<'k> {
    pub fn new(draft: &'k KernelDraft<'k>, teams: Teams, group: Val<'k>, matrices: usize) -> Self {
        let (shared, start) = (
            draft.k.shared(teams.ty, teams.count * teams.cells),
            draft.k.thread() / teams.size * teams.cells,
        );
        Self {
            draft,
            teams,
            shared,
            start,
            first: group * teams.count,
            matrices: draft.size(draft.index, matrices),
        }
    }

    pub fn number(self, number: f64) -> Val<'k> {
        self.draft.k.constant(self.teams.ty, number)
    }

    fn cell(self, row: impl IntoVal<'k>, column: impl IntoVal<'k>) -> Val<'k> {
        self.start + self.start.like(row) * self.teams.pitch + column
    }

    pub fn get(self, row: impl IntoVal<'k>, column: impl IntoVal<'k>) -> Val<'k> {
        self.shared.load(self.cell(row, column))
    }

    pub fn set(self, row: impl IntoVal<'k>, column: impl IntoVal<'k>, value: Val<'k>) {
        self.shared.store(self.cell(row, column), value);
    }

    /// Each thread runs `body` for every number of a range.
    pub fn serial(self, start: impl IntoVal<'k>, end: impl IntoVal<'k>, body: impl FnOnce(Val<'k>)) {
        self.draft.k.for_range(start, self.start.like(end), 1, body);
    }

    /// Each thread makes the same `first`, combined with every number of a range.
    pub fn fold(
        self,
        start: impl IntoVal<'k>,
        end: impl IntoVal<'k>,
        first: Val<'k>,
        next: impl FnOnce(Val<'k>, Val<'k>) -> Val<'k>,
    ) -> Val<'k> {
        let so_far = self.draft.k.var(first);
        self.serial(start, end, |at| so_far.set(next(so_far.get(), at)));
        so_far.get()
    }

    /// The threads share a range, between two waits.
    pub fn each(self, start: impl IntoVal<'k>, end: impl IntoVal<'k>, body: impl FnOnce(Val<'k>)) {
        self.wait();
        self.draft.k.for_range(
            self.draft.k.thread() % self.teams.size + start,
            self.start.like(end),
            self.teams.size,
            body,
        );
        self.wait();
    }

    fn wait(self) {
        if self.teams.size > 1 {
            self.draft.k.barrier();
        }
    }

    /// Runs `sweep` until it says that it changed nothing, or else doubts. Each thread of a team must say the same.
    pub fn until_settled(self, most: usize, sweep: impl FnOnce(&dyn Fn(Val<'k>))) {
        let k = self.draft.k;
        let (is_alone, has_changed) = (self.teams.size == 1, k.var(k.bits(RegisterType::Bool, 0)));
        let any = (!is_alone).then(|| k.shared(RegisterType::U32, 1));
        let has_settled = k.var(k.bits(RegisterType::Bool, 0));
        k.for_range_rolled(k.u32(most), |_| {
            has_changed.set(0);
            any.iter().for_each(|any| k.when(k.thread().eq(0), || any.store(k.u32(0), 0)));
            sweep(&|own| has_changed.set(has_changed.get() | own));
            has_settled.set(!any.map_or(has_changed.get(), |any| {
                k.when(has_changed.get(), || _ = any.atomic(Atomic::Or, k.u32(0), 1));
                k.barrier();
                let found = any.load(k.u32(0)).ne(0);
                k.barrier();
                found
            }));
            k.break_if(has_settled.get());
        });
        doubt_unless(self.draft, has_settled.get());
    }

    /// The whole workgroup goes through these extents of all its matrices, in the order of memory. `visit` is given the team,
    /// its matrix, and the place.
    fn together(self, [rows, columns]: [usize; 2], visit: impl FnOnce(Self, Val<'k>, [Val<'k>; 2])) {
        let k = self.draft.k;
        k.for_range(k.thread(), k.u32(self.teams.count * rows * columns), k.threads(), |number| {
            let (team, within) = number.div_rem(rows * columns);
            let (row, column) = within.div_rem(columns);
            visit(
                Self { start: team * self.teams.cells, ..self },
                self.first + team.cast(self.draft.index),
                [row, column],
            );
        });
    }

    /// Copies `view` to the table, from this column on. Each place gets the element at `source` of it. A surplus team repeats the last matrix.
    pub fn load(self, view: View, first_column: usize, source: impl FnOnce([Val<'k>; 2]) -> [Val<'k>; 2]) {
        let bound = view.bind(self.draft, false);
        self.together(view.extents, |team, matrix, place| {
            let [row, column] = source(place).map(|own| own.cast(self.draft.index));
            let value = bound.of(matrix.min(self.matrices - 1)).get(row, column).cast(self.teams.ty);
            team.set(place[0], place[1] + first_column, admitted(self.draft, value));
        });
        self.draft.k.barrier();
    }

    /// Fills `view` with what `value` finds in each table.
    pub fn store(self, view: View, value: impl FnOnce(Self, [Val<'k>; 2]) -> Val<'k>) {
        let (bound, k) = (view.bind(self.draft, true), self.draft.k);
        k.barrier();
        self.together(view.extents, |team, matrix, place| {
            let [row, column] = place.map(|own| own.cast(self.draft.index));
            k.when(matrix.lt(self.matrices), || bound.of(matrix).set(row, column, value(team, place)));
        });
    }

    /// Writes an identity matrix from this column on.
    pub fn set_identity(self, first_column: usize, side: usize) {
        self.each(0, side, |row| {
            self.serial(0, side, |column| {
                self.set(row, column + first_column, row.eq(column).cast(self.teams.ty))
            })
        });
    }
}
