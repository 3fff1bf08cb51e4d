//! Writes a row program's kernel. In each pass a thread computes the values at its own points, then the
//! threads of a row combine their reductions.

use fusor_core::ir::{
    Binary, Recurrence, Reduction, RegisterType, RowOp, RowProgram, RowValue, Scope, Settling, Storage,
    Store, Unary,
};

use super::arguments::{self, RowArgument};
use super::layout::{DimRole, MAX_DIMS};
use super::memory::{BoundBuffer, GlobalMemory};
use super::parts::{self, ReductionPlanes};
use super::reduce::{LoopAccumulator, PartialReduction, WorkgroupReducer, tree};
use super::tile::{DimSet, Point, ThreadTile};
use super::transpose::Transposer;
use super::{RowKernel, divide, stages};
use crate::kernel::{SourceBuilder, Val};
use crate::mailbox::WorkgroupMailbox;
use crate::{Capabilities, KernelSource};

/// The most loaded values that wait in registers, so that their loads are all in flight together.
const EARLY_LOADS: usize = 96;
/// The fewest dividends that repay a divisor's reciprocal.
const SHARED_DIVISOR: usize = 3;

pub(super) fn emit(kernel: &RowKernel, capabilities: &Capabilities) -> KernelSource {
    let k = &SourceBuilder::new(capabilities, kernel.layout.threads());
    let needs = kernel.needs();
    let mut buffers = vec![None; kernel.program.buffers.len()];
    for (buffer, is_written) in needs.buffers() {
        let array = k.buffer(kernel.program.buffers[buffer].storage, is_written);
        buffers[buffer] = Some(BoundBuffer { array, is_written });
    }
    let scratch = kernel.leaves_partials.then(|| k.output(Storage::Word(RegisterType::U32)));
    let mailbox = kernel.layout.meets.then(|| WorkgroupMailbox::new(k));
    let arguments = arguments::declare(k, kernel, &needs);
    let tile = ThreadTile::new(k, kernel, &arguments);
    let transposer = Transposer::new(k, kernel);
    let mut reducer = WorkgroupReducer::new(k, kernel.layout.column_bits());
    let values = vec![Vec::new(); kernel.program.body.len()];
    let (dims, memory) = (variation(&tile), GlobalMemory::new(buffers));
    let mut thread =
        Thread { covers: covers(&kernel.program, &dims), dims, tile, memory, transposer, values };

    if let Some(recurrence) = &kernel.program.recurrence {
        thread.take_turns(recurrence);
        return k.finish();
    }
    let stores = |scope: Scope| kernel.stores().filter(|store| store.scope == scope).collect::<Vec<_>>();
    let passes = kernel.program.phases();
    for pass in 1..=passes {
        let reductions: Vec<RowValue> =
            kernel.reductions().filter(|pair| pair.1 == pass).map(|pair| pair.0).collect();
        let stores = if pass == passes { stores(Scope::Element) } else { Vec::new() };
        let mut partials = match kernel.layout.looped() {
            _ if reductions.is_empty() && stores.is_empty() => continue,
            Some(dim) => thread.looping(dim, kernel.layout.zigzag && pass % 2 == 0, &reductions, &stores),
            None => thread.visit(&reductions, &stores),
        };
        if let Some(mailbox) = mailbox.filter(|_| pass == 1) {
            thread.prefetch(mailbox);
        }
        reducer.combine(&mut partials);
        let reduced = thread.describe(&reductions);
        if let Some(scratch) = scratch {
            parts::leave(&thread.tile, scratch, &reduced, &partials);
        }
        if let Some(mailbox) = mailbox {
            parts::meet(&thread.tile, mailbox, &reduced, &mut partials);
            reducer.combine(&mut partials);
        }
        let mut results = partials.iter().map(|partial| partial.result());
        for value in reductions {
            thread.values[value.index()] = results.by_ref().take(thread.points(value).len()).collect();
        }
    }
    thread.store_rows(&stores(Scope::Row));
    k.finish()
}

/// The dimensions that each value varies along.
fn variation(tile: &ThreadTile<'_>) -> Vec<DimSet> {
    let mut dims: Vec<DimSet> = Vec::new();
    for line in &tile.kernel.program.body {
        let inherited = line.op.operands().iter().fold(0, |set, operand| set | dims[operand.index()]);
        dims.push(match line.op {
            RowOp::Load { access, .. } | RowOp::Address(access) => inherited | tile.access_dims(access),
            RowOp::Inside(edge) => tile.edge_dims(edge),
            RowOp::Reduce(..) => inherited & tile.dims_of(DimRole::Row),
            RowOp::Nested(..) => inherited & !tile.dims_of(DimRole::Inner),
            _ => inherited,
        });
    }
    dims
}

/// For each load that shows only where a test of the position fails, that test. The old array under a
/// stencil's new interior is such a load, and only the threads at its edges need it.
fn covers(program: &RowProgram, dims: &[DimSet]) -> Vec<Option<RowValue>> {
    let (mut readers, mut is_test) = (vec![0; program.body.len()], Vec::new());
    program.stores.iter().for_each(|store| readers[store.value.index()] += 1);
    for line in &program.body {
        line.op.operands().iter().for_each(|operand| readers[operand.index()] += 1);
        is_test.push(match line.op {
            RowOp::Binary(Binary::And, a, b) => is_test[a.index()] && is_test[b.index()],
            op => matches!(op, RowOp::Inside(_)),
        });
    }
    let mut covers = vec![None; program.body.len()];
    for line in &program.body {
        if let RowOp::Select(test, _, load) = line.op
            && let RowOp::Load { index: None, .. } = program.body[load.index()].op
            && is_test[test.index()]
            && readers[load.index()] == 1
            && dims[test.index()] & !dims[load.index()] == 0
        {
            covers[load.index()] = Some(test);
        }
    }
    covers
}

/// What a thread has computed so far.
#[derive(Clone)]
struct Thread<'k> {
    tile: ThreadTile<'k>,
    memory: GlobalMemory<'k>,
    transposer: Option<Transposer<'k>>,
    /// The dimensions that each value varies along.
    dims: Vec<DimSet>,
    /// See [`covers`].
    covers: Vec<Option<RowValue>>,
    /// Each value at its points; none before it is computed.
    values: Vec<Vec<Val<'k>>>,
}

impl<'k> Thread<'k> {
    fn points(&self, value: RowValue) -> Vec<Point> {
        self.tile.points(self.dims[value.index()])
    }

    fn at(&self, value: RowValue, point: Point) -> Val<'k> {
        self.values[value.index()][self.tile.rank(point, self.dims[value.index()])]
    }

    /// What a `Reduce` does, and to which value.
    fn reduction(&self, value: RowValue) -> (Reduction, RowValue) {
        match self.tile.kernel.program.body[value.index()].op {
            RowOp::Reduce(op, operand) => (op, operand),
            other => unreachable!("{other:?} is no reduction"),
        }
    }

    fn describe(&self, reductions: &[RowValue]) -> Vec<ReductionPlanes> {
        let program = &self.tile.kernel.program;
        let describe = |&value: &RowValue| ReductionPlanes {
            dims: self.dims[value.index()],
            first_plane: stages::planes_of(program, &program.body[..value.index()]),
        };
        reductions.iter().map(describe).collect()
    }

    fn roots(&self, reductions: &[RowValue], stores: &[&Store]) -> Vec<RowValue> {
        let operands = reductions.iter().map(|&value| self.reduction(value).1);
        operands.chain(stores.iter().map(|store| store.value)).collect()
    }

    /// Computes what `roots` need, but for the values that vary along `except`.
    fn compute(&mut self, roots: &[RowValue], except: DimSet) {
        let body = &self.tile.kernel.program.body;
        let mut is_wanted = vec![false; body.len()];
        roots.iter().for_each(|root| is_wanted[root.index()] = true);
        for (index, line) in body.iter().enumerate().rev() {
            if is_wanted[index] && self.values[index].is_empty() {
                line.op.operands().iter().for_each(|operand| is_wanted[operand.index()] = true);
            }
        }
        let wanted: Vec<usize> =
            (0..body.len()).filter(|&i| is_wanted[i] && self.dims[i] & except == 0).collect();
        self.load_early(&wanted);
        for index in wanted {
            if self.values[index].is_empty() {
                self.values[index] = self.evaluate(index);
            }
        }
    }

    /// Starts the first loads among `wanted` whose addresses are not computed.
    fn load_early(&mut self, wanted: &[usize]) {
        let (kernel, mut count, mut crosswise) = (self.tile.kernel, 0, Vec::new());
        // Beside a row in registers, what every row reads is not worth more of them: it is in cache.
        let rows = if kernel.program.phases() > 1 { self.tile.dims_of(DimRole::Row) } else { 0 };
        for &index in wanted {
            let RowOp::Load { access, index: None, .. } = kernel.program.body[index].op else { continue };
            let is_cached = rows != 0 && self.dims[index] & rows == 0;
            if !self.values[index].is_empty()
                || count >= EARLY_LOADS
                || is_cached
                || self.covers[index].is_some()
            {
                continue;
            }
            count += self.tile.points(self.dims[index]).len();
            match kernel.accesses[access].is_crosswise {
                true => crosswise.push(index),
                false => self.values[index] = self.evaluate(index),
            }
        }
        // These come last because they wait at a barrier.
        crosswise.into_iter().for_each(|index| self.values[index] = self.evaluate(index));
    }

    /// Fetches the rows of a workgroup that starts later, which keeps memory busy while this one waits.
    fn prefetch(&self, mailbox: WorkgroupMailbox<'k>) {
        let Some((dim, _)) = self.tile.members(self.tile.dims_of(DimRole::Row)).next() else { return };
        let mut later = self.tile.clone();
        later.move_to(dim, later.groups[dim] + later.argument(RowArgument::Ahead));
        let program = &later.kernel.program;
        parts::prefetch(&later, mailbox, stages::planes_of(program, &program.body));
        for (line, &dims) in program.body.iter().zip(&self.dims) {
            if let RowOp::Load { buffer, access, index: None } = line.op
                && dims >> dim & 1 == 1
            {
                self.memory.prefetch(&later, (buffer, access), dims);
            }
        }
    }

    fn load(&mut self, load: (usize, usize), index: Option<RowValue>, dims: DimSet) -> Vec<Val<'k>> {
        let (tile, class) = (&self.tile, &self.tile.kernel.accesses[load.1]);
        if let Some(transposer) = self.transposer.as_mut().filter(|_| class.is_crosswise) {
            return transposer.turn(tile, &self.memory.load(&tile.crosswise(), load, dims, |_| None));
        }
        if class.interior.is_some() && index.is_none() {
            return self.memory.load_with_edges(tile, load, dims);
        }
        // Outside the domain an index may have been computed from anything.
        let computed = |point: Point| {
            let (value, dims) = index.map(|index| (&self.values[index.index()], self.dims[index.index()]))?;
            Some(tile.valid(point, dims).select(value[tile.rank(point, dims)], 0))
        };
        self.memory.load(tile, load, dims, computed)
    }

    fn evaluate(&mut self, index: usize) -> Vec<Val<'k>> {
        let (line, dims) = (self.tile.kernel.program.body[index], self.dims[index]);
        let ty = line.ty;
        if let (RowOp::Load { buffer, access, .. }, Some(test)) = (line.op, self.covers[index])
            && !self.tile.kernel.accesses[access].is_crosswise
        {
            self.compute(&[test], 0);
            let (k, answers) = (self.tile.k, &self.values[test.index()]);
            let is_covered = answers[1..].iter().fold(answers[0], |all, &answer| all & answer);
            let zeros = vec![k.bits(ty, 0); self.tile.points(dims).len()];
            let read = || self.clone().load((buffer, access), None, dims).into();
            return k.either(!is_covered, &zeros, read, Default::default).into_vec();
        }
        if let RowOp::Load { buffer, access, index } = line.op {
            return self.load((buffer, access), index, dims);
        }
        if let Some(values) =
            (ty == RegisterType::F32).then(|| self.evaluate_together(line.op, dims)).flatten()
        {
            return values;
        }
        let (tile, k) = (&self.tile, self.tile.k);
        let evaluate = |point: Point| {
            let at = |value: RowValue| self.at(value, point);
            match line.op {
                RowOp::Scalar(scalar) => tile.argument(RowArgument::Scalar(scalar)),
                RowOp::Address(access) => tile.address(access, point).value().as_address(ty),
                RowOp::Inside(edge) => tile.is_inside(edge, point),
                RowOp::Nested(op, operand) => {
                    self.reduce(op, operand, point, tile.dims_of(DimRole::Inner)).result()
                }
                op => k.row_op(op, ty, at),
            }
        };
        tile.points(dims).into_iter().map(evaluate).collect()
    }

    /// The `F32` operations that are quicker at all of a thread's points than at each in turn.
    fn evaluate_together(&self, op: RowOp, dims: DimSet) -> Option<Vec<Val<'k>>> {
        let (kernel, points) = (self.tile.kernel, self.tile.points(dims));
        let all = |value: RowValue| points.iter().map(|&point| self.at(value, point)).collect::<Vec<_>>();
        let batches = kernel.layout.batched && points.len() > 1 && self.tile.k.capabilities().ptx().is_some();
        match op {
            RowOp::Binary(Binary::Div, a, b) => self
                .divide_by_row(a, b, dims)
                .or_else(|| batches.then(|| divide::quotients(&all(a), &all(b)).into_vec())),
            RowOp::Unary(Unary::Sqrt, a) if batches => Some(divide::roots(&all(a)).into_vec()),
            _ => None,
        }
    }

    fn divide_by_row(&self, dividend: RowValue, divisor: RowValue, dims: DimSet) -> Option<Vec<Val<'k>>> {
        let shared = dims & !self.dims[divisor.index()];
        if !divide::is_available(self.tile.k.capabilities())
            || self.tile.kernel.program.body[divisor.index()].scope == Scope::Uniform
            || self.tile.points(shared).len() < SHARED_DIVISOR
        {
            return None;
        }
        let mut quotients = vec![self.at(divisor, [0; MAX_DIMS]); self.tile.points(dims).len()];
        for row in self.points(divisor) {
            let points = self.tile.points_from(row, shared);
            let dividends: Vec<Val> = points.iter().map(|&point| self.at(dividend, point)).collect();
            for (&point, quotient) in points.iter().zip(divide::divide_all(&dividends, self.at(divisor, row)))
            {
                quotients[self.tile.rank(point, dims)] = quotient;
            }
        }
        Some(quotients)
    }

    /// The position of `point` along `dims`, of which there is at most one. One that is outside the
    /// domain loses every tie.
    fn position(&self, point: Point, dims: DimSet) -> Val<'k> {
        let Some((dim, _)) = self.tile.members(dims).next() else { return self.tile.k.u32(0) };
        let position = self.tile.unclamped(dim, point).value();
        if position.ty() == RegisterType::U32 {
            position
        } else {
            position.min(u32::MAX).cast(RegisterType::U32)
        }
    }

    /// Reduces the thread's own points of `operand` from `origin` along `dims`.
    fn reduce(&self, op: Reduction, operand: RowValue, origin: Point, dims: DimSet) -> PartialReduction<'k> {
        let leaf = |point: Point| {
            let position = op.is_position().then(|| self.position(point, dims));
            (self.tile.valid(point, dims), PartialReduction { op, value: self.at(operand, point), position })
        };
        let leaves: Vec<_> = self.tile.points_from(origin, dims).into_iter().map(leaf).collect();
        let vectors = leaves.chunk_by(|a, b| a.0.key() == b.0.key()).map(|vector| {
            tree(&vector.iter().map(|leaf| leaf.1).collect::<Vec<_>>(), true).masked(vector[0].0)
        });
        tree(&vectors.collect::<Vec<_>>(), true)
    }

    /// Does `stores` at the tile, and gives its part of each of `reductions` at each of their points.
    fn visit(&mut self, reductions: &[RowValue], stores: &[&Store]) -> Vec<PartialReduction<'k>> {
        self.compute(&self.roots(reductions, stores), 0);
        let columns = self.tile.dims_of(DimRole::Column);
        let elements = self.tile.dims_of(DimRole::Row) | columns;
        self.memory.store(&self.tile, stores, elements, |store, point| self.at(store.value, point));
        let mut partials = Vec::new();
        for &value in reductions {
            let (op, operand) = self.reduction(value);
            partials.extend(self.points(value).into_iter().map(|row| self.reduce(op, operand, row, columns)));
        }
        partials
    }

    /// [`visit`](Self::visit)s each of the workgroup's tiles along `dim`.
    fn looping(
        &mut self,
        dim: usize,
        backwards: bool,
        reductions: &[RowValue],
        stores: &[&Store],
    ) -> Vec<PartialReduction<'k>> {
        self.compute(&self.roots(reductions, stores), 1 << dim);
        let (tile, k, kernel) = (&self.tile, self.tile.k, self.tile.kernel);
        let mut accumulators = Vec::new();
        for &value in reductions {
            let (op, operand) = self.reduction(value);
            let (ty, first) =
                (kernel.program.body[operand.index()].ty, || self.position([0; MAX_DIMS], 1 << dim));
            let new = |_| LoopAccumulator::new(k, op, ty, first, kernel.layout.long);
            accumulators.extend(self.points(value).into_iter().map(new));
        }
        let steps = tile.argument(RowArgument::Steps);
        k.for_range_rolled(steps, |step| {
            let mut inner = self.clone();
            inner
                .tile
                .move_to(dim, tile.groups[dim] * steps + if backwards { steps - 1 - step } else { step });
            accumulators
                .iter()
                .zip(inner.visit(reductions, stores))
                .for_each(|(sum, partial)| sum.add(partial));
            if kernel.layout.long {
                LoopAccumulator::end_runs(&accumulators, step);
            }
        });
        accumulators.iter().map(LoopAccumulator::total).collect()
    }

    /// Loops over a recurrence's turns. Its states stay in registers, and are stored after the last.
    fn take_turns(&mut self, Recurrence { carries, counters, settling }: &Recurrence) {
        let (k, kernel, rows) = (self.tile.k, self.tile.kernel, self.tile.dims_of(DimRole::Row));
        let (RowProgram { body, stores, buffers, .. }, mut varies) = (&kernel.program, Vec::new());
        for (line, value) in body.iter().zip((0..).map(RowValue)) {
            let changes = match line.op {
                RowOp::Load { access, .. } | RowOp::Address(access) => kernel.moving.contains(&access),
                RowOp::Scalar(scalar) => counters.contains(&scalar),
                _ => false,
            };
            let inherits = line.op.operands().iter().any(|operand| varies[operand.index()]);
            varies.push(changes || inherits || carries.iter().any(|carry| carry.0 == value));
        }
        let constants =
            (0..).map(RowValue).zip(&varies).filter_map(|(value, varies)| (!varies).then_some(value));
        self.compute(&Vec::from_iter(constants.chain(carries.iter().map(|carry| carry.0))), 0);
        // Each store that stays in its place has a variable at each point, which starts as what it will replace.
        let (moving, staying): (Vec<&Store>, Vec<&Store>) =
            stores.iter().partition(|store| kernel.moving.contains(&store.access));
        let load_of =
            |store: &Store| carries.iter().find(|carry| stores[carry.1] == *store).map(|carry| carry.0);
        let variables = Vec::from_iter(staying.iter().map(|&store| {
            let zero = k.bits(body[store.value.index()].ty, 0);
            let first = |point| k.var(load_of(store).map_or(zero, |load| self.at(load, point)));
            Vec::from_iter(self.tile.points(rows).into_iter().map(first))
        }));
        let own = |store: &Store| {
            &variables[staying.iter().position(|own| *own == store).expect("it is among them")]
        };
        k.for_range_rolled(self.tile.argument(RowArgument::Turns), |turn| {
            if let Some(Settling { store, truth }) = *settling {
                let flags = own(&stores[store]).iter().map(|flag| flag.get().eq(u32::from(truth)));
                k.break_if(flags.reduce(|all, next| all & next).expect("a thread has a point"));
            }
            let mut inner = self.clone();
            inner.tile.turn = Some(turn);
            for (load, own) in
                staying.iter().zip(&variables).filter_map(|(store, own)| Some((load_of(store)?, own)))
            {
                let now = self.points(load).into_iter().map(|point| own[self.tile.rank(point, rows)].get());
                inner.values[load.index()] = now.collect();
            }
            inner.compute(&Vec::from_iter(stores.iter().map(|store| store.value)), 0);
            inner.memory.store(&inner.tile, &moving, rows, |store, point| inner.at(store.value, point));
            for (store, own) in staying.iter().zip(&variables) {
                for (variable, point) in own.iter().zip(self.tile.points(rows)) {
                    variable.set(inner.at(store.value, point).as_stored(buffers[store.buffer].storage));
                }
            }
        });
        self.memory
            .store(&self.tile, &staying, rows, |store, point| own(store)[self.tile.rank(point, rows)].get());
    }

    fn store_rows(&mut self, stores: &[&Store]) {
        if !stores.is_empty() {
            let columns = self.tile.members(self.tile.dims_of(DimRole::Column));
            let writes =
                columns.fold(self.tile.is_first(), |writes, (dim, _)| writes & self.tile.groups[dim].eq(0));
            self.tile.k.when(writes, || {
                self.compute(&self.roots(&[], stores), 0);
                let rows = self.tile.dims_of(DimRole::Row);
                self.memory.store(&self.tile, stores, rows, |store, point| self.at(store.value, point));
            });
        }
    }
}
