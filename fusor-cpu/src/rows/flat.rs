//! Simplifies a row program, at its sizes, into the form that kernels are made from.
//!
//! In `x * exp(s) + bias` over `[1000, 64]`, `x`, the scalar `s` and `bias` each become a [`StreamSource`],
//! as does everything that comes from outside. Each value notes the axes that it really depends on: only
//! the last for `bias`, and none for `exp(s)`, which can therefore leave the loops. The inner axis, which
//! is a short reduction within each element, is unrolled.

use fusor_core::ir::{
    Access, Binary, EdgeRange, EdgeRule, Geometry, Reduction, RegisterType, RowOp, RowProgram, RowValue,
    Scope, Storage, Turns, Unary,
};
use rustc_hash::FxHashMap;

use super::kernel::{Code, Combine, LineId};
use super::zones::{self, Bounds, Zone};

/// A set of axes, one bit each.
pub(super) type AxisSet = u128;

/// A coordinate that wraps, clamps or reflects at the ends of its range: an `EdgeIndex` at one size.
#[derive(Clone, Copy, Debug)]
pub(super) struct EdgeMap {
    pub axis: usize,
    pub kind: EdgeRule,
    pub range: EdgeRange,
}

impl EdgeMap {
    pub fn is_inside(&self, coordinate: usize) -> bool {
        (0..self.range.len as isize).contains(&(self.range.start + self.range.step * coordinate as isize))
    }

    /// How far the mapped position moves for each coordinate, in the affine piece round this one.
    pub fn slope(&self, coordinate: usize) -> isize {
        match self.kind {
            EdgeRule::Clamp if !self.is_inside(coordinate) => 0,
            EdgeRule::Reflect if !self.is_inside(coordinate) => -self.range.step,
            _ => self.range.step,
        }
    }

    /// The coordinates at which an affine piece starts. They may lie outside the axis.
    pub fn cuts(&self) -> impl Iterator<Item = isize> {
        let EdgeRange { start, step, len } = self.range;
        [0, len as isize].into_iter().filter(move |_| step != 0).map(move |bound| match step > 0 {
            true => (bound - start + step - 1).div_euclid(step),
            false => (start - bound).div_euclid(-step) + 1,
        })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum SourceOrigin {
    Buffer(usize, Storage),
    Scalar(usize),
    /// The address itself.
    Address,
    /// 1 where this edge index is inside its range, else 0.
    Inside(usize),
    /// The values of this reduction, one for each row.
    Reduced(usize),
    /// Its positions.
    Position(usize),
    /// A value that one pass leaves for later ones: this many bytes for each column tile.
    Kept(usize),
}

/// Words that a kernel reads or writes.
#[derive(Clone, Debug)]
pub(super) struct StreamSource {
    pub origin: SourceOrigin,
    pub ty: RegisterType,
    pub access: Access,
    pub axes: AxisSet,
    /// Whether a computed index is added to its addresses.
    pub gathered: bool,
}

impl StreamSource {
    pub fn unbuffered(origin: SourceOrigin, ty: RegisterType, axes: AxisSet) -> Self {
        Self { origin, ty, access: Access::default(), axes, gathered: false }
    }

    pub fn moving_axes(&self) -> impl DoubleEndedIterator<Item = usize> {
        (0..self.access.strides.len()).filter(|&axis| self.axes >> axis & 1 == 1)
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) struct FlatNode {
    /// Its streams are entries of [`Flat::sources`].
    pub code: Code,
    pub ty: RegisterType,
    pub axes: AxisSet,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Reduce {
    pub combine: Combine,
    pub value: LineId,
    /// The pass that computes it, from 0.
    pub pass: usize,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Flat {
    /// Those of the row and column axes, and last a spare axis of extent 1.
    pub extents: Vec<usize>,
    pub row_axes: usize,
    pub edges: Vec<EdgeMap>,
    pub sources: Vec<StreamSource>,
    pub nodes: Vec<FlatNode>,
    pub reductions: Vec<Reduce>,
    /// Sources with the values written to them, in the last pass.
    pub element_stores: Vec<(usize, LineId)>,
    /// The same, once for each row, after the last pass.
    pub row_stores: Vec<(usize, LineId)>,
    pub passes: usize,
    pub turns: Turns,
    /// The buffer of a recurrence's [flag](fusor_core::ir::Settling), and the value that marks a finished element.
    pub settling: Option<(usize, u32)>,
}

impl Flat {
    /// The program as it is within a zone. The default one is the whole domain.
    pub fn new(program: &RowProgram, geometry: &Geometry, (zone, bounds): &(Zone, Bounds)) -> Self {
        let axes = program.row_axes + program.column_axes;
        let edges = program.edges.iter().zip(&geometry.edges);
        let flat = Flat {
            extents: geometry.extents[..axes].iter().copied().chain([1]).collect(),
            row_axes: program.row_axes,
            edges: edges.map(|(edge, &range)| EdgeMap { axis: edge.axis, kind: edge.rule, range }).collect(),
            passes: program.phases() as usize,
            turns: geometry.turns.clone(),
            settling: (program.recurrence.as_ref().and_then(|own| own.settling))
                .map(|own| (program.stores[own.store].buffer, own.truth.into())),
            ..Flat::default()
        };
        let answers = zone.answers(program);
        let is_shown = zones::shown(program, &answers);
        let mut flattener =
            Flattener { program, geometry, bounds, answers, is_shown, flat, known: FxHashMap::default() };
        flattener.lower();
        flattener.flat
    }

    pub fn spare_axis(&self) -> usize {
        self.extents.len() - 1
    }

    /// From 0 to the extent of `axis`, the bounds of the pieces in which every access is affine.
    pub fn affine_bounds(&self, axis: usize) -> Vec<usize> {
        let extent = self.extents[axis];
        let cuts = self.edges.iter().filter(|edge| edge.axis == axis).flat_map(|edge| edge.cuts());
        let mut bounds =
            Vec::from_iter(cuts.map(|cut| cut.clamp(0, extent as isize) as usize).chain([0, extent]));
        bounds.sort_unstable();
        bounds.dedup();
        bounds
    }

    /// The stores that `pass` makes.
    pub fn stores(&self, pass: usize) -> &[(usize, LineId)] {
        if pass + 1 == self.passes { &self.element_stores } else { &[] }
    }

    /// The values that `pass` reduces or stores.
    pub fn results(&self, pass: usize) -> impl Iterator<Item = LineId> {
        let reduced = self.reductions.iter().filter(move |reduce| reduce.pass == pass);
        reduced.map(|reduce| reduce.value).chain(self.stores(pass).iter().map(|&(_, value)| value))
    }

    /// For each node, whether `results` need it. One that `is_given` needs no operands.
    pub fn needed(
        &self,
        results: impl Iterator<Item = LineId>,
        is_given: impl Fn(LineId) -> bool,
    ) -> Vec<bool> {
        let mut needed = vec![false; self.nodes.len()];
        results.for_each(|id| needed[id] = true);
        for (id, node) in self.nodes.iter().enumerate().rev() {
            if needed[id] && !is_given(id) {
                node.code.operands().iter().for_each(|&operand| needed[operand] = true);
            }
        }
        needed
    }

    /// How far `access` moves along `axis` at `coordinate`; with none, where no edge index is outside.
    pub fn stride(&self, access: &Access, axis: usize, coordinate: Option<usize>) -> isize {
        let edges = access.edges.iter().map(|&(edge, stride)| (&self.edges[edge], stride));
        let mapped = edges.filter(|(edge, _)| edge.axis == axis).map(|(edge, stride)| {
            stride * coordinate.map_or(edge.range.step, |coordinate| edge.slope(coordinate))
        });
        access.strides[axis] + mapped.sum::<isize>()
    }

    /// Whether `access` has one stride along the whole of `axis`.
    pub fn is_steady(&self, access: &Access, axis: usize) -> bool {
        let mut edges = access.edges.iter().map(|&(edge, _)| &self.edges[edge]);
        edges.all(|edge| edge.axis != axis || edge.kind == EdgeRule::Wrap)
    }

    /// What `axis` adds to the address of `access` at this `coordinate`.
    pub fn position(&self, access: &Access, axis: usize, coordinate: usize) -> isize {
        let edges = access.edges.iter().map(|&(edge, stride)| (&self.edges[edge], stride));
        let mapped = edges
            .filter(|(edge, _)| edge.axis == axis)
            .map(|(edge, stride)| stride * edge.range.at(edge.kind, coordinate));
        access.strides[axis] * coordinate as isize + mapped.sum::<isize>()
    }

    pub fn address(&self, access: &Access, at: &[usize]) -> isize {
        let along = at.iter().enumerate().take(access.strides.len());
        access.offset
            + along.map(|(axis, &coordinate)| self.position(access, axis, coordinate)).sum::<isize>()
    }
}

struct Flattener<'a> {
    program: &'a RowProgram,
    geometry: &'a Geometry,
    bounds: &'a Bounds,
    /// By line of the program.
    answers: Vec<Option<bool>>,
    is_shown: Vec<bool>,
    flat: Flat,
    known: FxHashMap<(Code, RegisterType), LineId>,
}

impl Flattener<'_> {
    fn lower(&mut self) {
        let program = self.program;
        let mut ids = vec![LineId::MAX; program.body.len()];
        for (position, line) in program.body.iter().enumerate().filter(|(_, line)| line.scope != Scope::Inner)
        {
            ids[position] = match line.op {
                _ if !self.is_shown[position] => continue,
                RowOp::Nested(reduction, operand) => self.nested(reduction, operand, &mut ids),
                _ => self.instruction(position, 0, &ids),
            };
        }
        for store in &program.stores {
            let storage = program.buffers[store.buffer].storage;
            let source =
                self.source(SourceOrigin::Buffer(store.buffer, storage), storage.ty(), store.access, 0);
            let stores = match store.scope == Scope::Element || program.column_axes == 0 {
                true => &mut self.flat.element_stores,
                false => &mut self.flat.row_stores,
            };
            stores.push((source, ids[store.value.index()]));
        }
    }

    /// Lowers any instruction but `Nested`, at coordinate `inner` of the inner axis.
    fn instruction(&mut self, position: usize, inner: usize, ids: &[LineId]) -> LineId {
        let line = self.program.body[position];
        let id = |value: RowValue| ids[value.index()];
        let code = match line.op {
            _ if let Some(answer) = self.answers[position] => return self.truth(answer),
            RowOp::Select(mask, a, b) if let Some(answer) = self.answers[mask.index()] => {
                return id(if answer { a } else { b });
            }
            RowOp::Constant(bits) if line.ty == RegisterType::Bool => return self.truth(bits != 0),
            RowOp::Constant(bits) => Code::Constant(bits),
            RowOp::Scalar(scalar) => return self.outside(SourceOrigin::Scalar(scalar), line.ty, 0),
            RowOp::Load { buffer, access, index } => {
                let origin = SourceOrigin::Buffer(buffer, self.program.buffers[buffer].storage);
                let source = self.source(origin, line.ty, access, inner);
                self.flat.sources[source].gathered = index.is_some();
                match index {
                    Some(index) => Code::Gather(source, self.program.buffers[buffer].storage, id(index)),
                    None => Code::Load(source),
                }
            }
            RowOp::Address(access) => Code::Load(self.source(SourceOrigin::Address, line.ty, access, inner)),
            RowOp::Inside(edge) if self.is_inner(edge) => {
                return self.truth(self.flat.edges[edge].is_inside(inner));
            }
            RowOp::Inside(edge) => return self.outside(SourceOrigin::Inside(edge), RegisterType::Bool, 0),
            RowOp::Unary(op, a) => Code::Unary(op, id(a)),
            RowOp::Binary(op, a, b) => Code::Binary(op, id(a), id(b)),
            RowOp::MathFn(function, a) => Code::MathFn(function, id(a)),
            RowOp::MathFn2(function, a, b) => Code::MathFn2(function, id(a), id(b)),
            RowOp::MulAdd(a, b, c) => Code::MulAdd(id(a), id(b), id(c)),
            RowOp::Select(mask, a, b) => Code::Select(id(mask), id(a), id(b)),
            RowOp::Reduce(reduction, a) => return self.reduce(reduction, id(a), line.phase as usize - 1),
            RowOp::Nested(..) => unreachable!("a nested reduction does not vary along the inner axis"),
        };
        self.push(code, line.ty)
    }

    fn reduce(&mut self, reduction: Reduction, operand: LineId, pass: usize) -> LineId {
        let (combine, value) = self.combination(reduction, operand);
        let number = self.flat.reductions.len();
        self.flat.reductions.push(Reduce { combine, value, pass });
        let rows = (1 << self.flat.row_axes) - 1;
        match combine {
            Combine::By(_) => self.outside(SourceOrigin::Reduced(number), self.flat.nodes[value].ty, rows),
            Combine::Least => self.outside(SourceOrigin::Position(number), RegisterType::U32, rows),
        }
    }

    /// Unrolls the inner axis.
    fn nested(&mut self, reduction: Reduction, operand: RowValue, ids: &mut [LineId]) -> LineId {
        let body = &self.program.body[..=operand.index()];
        let mut needed = vec![false; body.len()];
        needed[operand.index()] = true;
        for (position, line) in body.iter().enumerate().rev() {
            needed[position] &= line.scope == Scope::Inner && self.is_shown[position];
            if needed[position] {
                line.op.operands().iter().for_each(|value| needed[value.index()] = true);
            }
        }
        let (mut total, mut best_at) = (LineId::MAX, self.push(Code::Constant(0), RegisterType::U32));
        for inner in 0..self.geometry.extents[self.flat.spare_axis()] {
            for position in (0..body.len()).filter(|&position| needed[position]) {
                ids[position] = self.instruction(position, inner, ids);
            }
            let (combine, value) = self.combination(reduction, ids[operand.index()]);
            let ty = self.flat.nodes[value].ty;
            total = match combine {
                _ if inner == 0 => value,
                Combine::By(op) => self.push(Code::Binary(op, total, value), ty),
                Combine::Least => {
                    let better = self.push(Code::Binary(Binary::Lt, value, total), RegisterType::Bool);
                    let here = self.push(Code::Constant(inner as u64), RegisterType::U32);
                    best_at = self.push(Code::Select(better, here, best_at), RegisterType::U32);
                    self.push(Code::Select(better, value, total), ty)
                }
            };
        }
        if reduction.is_position() { best_at } else { total }
    }

    /// How `reduction` combines, and what.
    fn combination(&mut self, reduction: Reduction, value: LineId) -> (Combine, LineId) {
        match reduction {
            Reduction::Sum => (Combine::By(Binary::Add), value),
            Reduction::Prod => (Combine::By(Binary::Mul), value),
            Reduction::Min => (Combine::By(Binary::Min), value),
            Reduction::Max => (Combine::By(Binary::Max), value),
            Reduction::ArgMin => (Combine::Least, self.rank(value, false)),
            Reduction::ArgMax => (Combine::Least, self.rank(value, true)),
        }
    }

    /// A signed integer that orders as `value` does, or the other way, with NaN first.
    fn rank(&mut self, value: LineId, descending: bool) -> LineId {
        let ty = self.flat.nodes[value].ty;
        let signed = if ty.size() == 8 { RegisterType::I64 } else { RegisterType::I32 };
        let sign_bit = 1 << (8 * ty.size() - 1);
        let least = self.push(Code::Constant(sign_bit), signed);
        let bits =
            if ty == signed { value } else { self.push(Code::Unary(Unary::Bitcast(signed), value), signed) };
        let mut rank = bits;
        if ty.is_float() {
            // Sign and magnitude become two's complement, in which the two zeros are one.
            let zero = self.push(Code::Constant(0), signed);
            let negative = self.push(Code::Binary(Binary::Lt, bits, zero), RegisterType::Bool);
            let negated = self.push(Code::Binary(Binary::Sub, least, bits), signed);
            rank = self.push(Code::Select(negative, negated, bits), signed);
        } else if ty != signed {
            rank = self.push(Code::Binary(Binary::Xor, bits, least), signed);
        }
        if descending {
            rank = self.push(Code::Unary(Unary::Not, rank), signed);
        }
        if ty.is_float() {
            let is_nan = self.push(Code::Unary(Unary::IsNan, value), RegisterType::Bool);
            rank = self.push(Code::Select(is_nan, least, rank), signed);
        }
        rank
    }

    fn is_inner(&self, edge: usize) -> bool {
        self.flat.edges[edge].axis == self.flat.spare_axis()
    }

    fn truth(&mut self, truth: bool) -> LineId {
        self.push(Code::Constant(if truth { u32::MAX.into() } else { 0 }), RegisterType::Bool)
    }

    /// A value that is in no buffer.
    fn outside(&mut self, origin: SourceOrigin, ty: RegisterType, axes: AxisSet) -> LineId {
        let word = if ty == RegisterType::Bool { RegisterType::U32 } else { ty };
        self.flat.sources.push(StreamSource::unbuffered(origin, word, axes));
        let loaded = self.push(Code::Load(self.flat.sources.len() - 1), word);
        if ty == word { loaded } else { self.push(Code::Unary(Unary::Cast(ty), loaded), ty) }
    }

    /// A source at the addresses of `access`, with the inner axis fixed at `inner`.
    fn source(&mut self, origin: SourceOrigin, ty: RegisterType, access: usize, inner: usize) -> usize {
        let mut access = self.geometry.accesses[access].clone();
        let spare = self.flat.spare_axis();
        access.strides.resize(spare + 1, 0);
        access.offset += std::mem::take(&mut access.strides[spare]) * inner as isize;
        access.edges.retain(|&mut (edge, stride)| {
            let map @ EdgeMap { axis, kind, range } = self.flat.edges[edge];
            // Where no rule starts or stops applying, an edge index is a plain stride.
            let is_affine = |own: &&std::ops::Range<usize>| {
                map.cuts().all(|cut| cut <= own.start as isize || cut >= own.end as isize)
            };
            match self.bounds.get(axis).filter(is_affine) {
                _ if axis == spare => access.offset += stride * range.at(kind, inner),
                Some(own) => {
                    access.strides[axis] += stride * map.slope(own.start);
                    access.offset +=
                        stride * (range.at(kind, own.start) - map.slope(own.start) * own.start as isize);
                }
                None => return stride != 0,
            }
            false
        });
        let moving = (0..spare).filter(|&axis| access.strides[axis] != 0);
        let edges = access.edges.iter().map(|&(edge, _)| self.flat.edges[edge].axis);
        let axes = moving.chain(edges).fold(0, |axes: AxisSet, axis| axes | 1 << axis);
        self.flat.sources.push(StreamSource { origin, ty, access, axes, gathered: false });
        self.flat.sources.len() - 1
    }

    fn push(&mut self, code: Code, ty: RegisterType) -> LineId {
        let Flat { nodes, sources, .. } = &mut self.flat;
        *self.known.entry((code, ty)).or_insert_with(|| {
            let own = match code {
                Code::Load(source) | Code::Gather(source, ..) => sources[source].axes,
                _ => 0,
            };
            let axes = code.operands().iter().fold(own, |axes, &operand| axes | nodes[operand].axes);
            nodes.push(FlatNode { code, ty, axes });
            nodes.len() - 1
        })
    }
}
