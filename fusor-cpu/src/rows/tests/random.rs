//! Seeded random programs, with their sizes and inputs.

use fusor_core::ir::{Binary, MathFn, MathFn2, Reduction, RegisterType, Storage, Unary, *};

const NUMBERS: [RegisterType; 6] = [
    RegisterType::F32,
    RegisterType::I32,
    RegisterType::U32,
    RegisterType::F64,
    RegisterType::I64,
    RegisterType::U64,
];
const GATHERED: usize = 4;

#[derive(Debug, Default)]
pub struct Case {
    pub program: RowProgram,
    pub geometry: Geometry,
    pub scalars: Vec<u64>,
    /// Whether the order of its reductions cannot matter, so that a naive evaluator must agree.
    pub exact: bool,
}

pub struct Random(pub u64);

impl Random {
    pub fn bits(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ self.0 >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ mixed >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        mixed ^ mixed >> 31
    }

    pub fn below(&mut self, limit: usize) -> usize {
        self.bits() as usize % limit
    }

    fn one_in(&mut self, chances: usize) -> bool {
        self.below(chances) == 0
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())]
    }

    /// The bits of a value: mostly small, sometimes special.
    pub fn value(&mut self, ty: RegisterType) -> u64 {
        let special = [0.0, -0.0, f64::NAN, f64::INFINITY, -f64::INFINITY, 1e-42, 3e9, -3e9, 1e19, 0.5, 2.5];
        let float =
            if self.one_in(40) { self.pick(&special) } else { self.below(80_000) as f64 / 7001.0 - 4.0 };
        let sign = 1 << (8 * ty.size() - 1);
        let integer = match self.below(8) {
            0 | 1 => self.bits(),
            2 => self.pick(&[0, u64::MAX, sign, sign - 1]),
            _ => (self.below(80) as u64).wrapping_sub(10),
        };
        match ty {
            RegisterType::Bool => integer & 1,
            RegisterType::F32 => (float as f32).to_bits().into(),
            RegisterType::F64 => float.to_bits(),
            RegisterType::I32 | RegisterType::U32 => integer & 0xffff_ffff,
            RegisterType::I64 | RegisterType::U64 => integer,
        }
    }
}

pub struct Generator {
    random: Random,
    pub case: Case,
    types: &'static [RegisterType],
    /// For each value, whether it depends on a reduction of either kind.
    reduced: Vec<bool>,
}

impl Generator {
    /// A domain with an empty program.
    pub fn new(seed: u64, rows: &[usize], columns: &[usize], inner: Option<usize>) -> Self {
        let mut case = Case::default();
        (case.program.row_axes, case.program.column_axes) = (rows.len(), columns.len());
        case.program.has_inner_axis = inner.is_some();
        case.geometry.extents = rows.iter().chain(columns).copied().chain(inner).collect();
        Self { random: Random(seed), case, types: &NUMBERS, reduced: Vec::new() }
    }

    pub fn generate(seed: u64) -> Case {
        let mut random = Random(seed);
        let mut room = random.pick(&[300, 300, 5000, 5000, 5000, 70_000]);
        let inner = random.one_in(5).then(|| 1 + random.below(5));
        let mut extents = [0; 4].map(|_| {
            let wanted = random.pick(&[1, 2, 3, 7, 8, 9, 16, 17, 31, 40, 64, 100, 257, 600, 4099, 70_000]);
            let extent = wanted.min(room);
            room /= extent;
            extent
        });
        let (rows, columns) = (random.pick(&[0, 1, 1, 1, 2]), random.pick(&[0, 0, 1, 1, 1, 2]));
        extents[..rows + columns].rotate_left(random.below((rows + columns).max(1)));
        let mut generator = Self::new(random.bits(), &extents[..rows], &extents[rows..rows + columns], inner);
        generator.types = &NUMBERS[..random.pick(&[1, 3, 3, 4, 6])];
        generator.case.exact = !random.one_in(3);
        generator.fill();
        generator.case
    }

    fn fill(&mut self) {
        let widest = if self.case.program.column_axes == 0 { Scope::Row } else { Scope::Element };
        let ty = self.random.pick(self.types);
        let (updated, access) = self.target(Storage::Word(ty), widest);
        self.push(RowOp::Load { buffer: updated, access, index: None }, ty, widest);
        for _ in 0..self.random.pick(&[3, 8, 20, 60]) {
            self.instruction();
        }
        let in_place = self.random.one_in(3);
        self.case.program.buffers[updated].written = in_place;
        for number in 0..self.random.pick(&[1, 2, 4, 24]) {
            let scope = if self.random.one_in(2) && !(in_place && number == 0) { Scope::Row } else { widest };
            let storage = if in_place && number == 0 { Storage::Word(ty) } else { self.storage() };
            let value = self.operand(storage.ty(), scope, true);
            let (buffer, access) =
                if in_place && number == 0 { (updated, access) } else { self.target(storage, scope) };
            self.case.program.stores.push(Store { buffer, access, value, scope });
        }
    }

    fn storage(&mut self) -> Storage {
        match self.random.below(12) {
            0 => Storage::Byte,
            1 => Storage::Short,
            _ => Storage::Word(self.random.pick(self.types)),
        }
    }

    fn axes(&self, scope: Scope) -> usize {
        let program = &self.case.program;
        [0, program.row_axes, program.row_axes + program.column_axes, self.case.geometry.extents.len()]
            [scope as usize]
    }

    fn scope(&mut self) -> Scope {
        let program = &self.case.program;
        match self.random.below(8) {
            0 => Scope::Uniform,
            1..4 if program.has_inner_axis => Scope::Inner,
            2.. if program.column_axes > 0 => Scope::Element,
            _ => Scope::Row,
        }
    }

    /// An access within `0..span`, and that span. Unless it is `loose`, no two addresses meet.
    fn access(&mut self, scope: Scope, loose: bool, gathered: bool) -> (usize, usize) {
        let extents = self.case.geometry.extents.clone();
        let mut access = Access { strides: extents.iter().map(|_| 0).collect(), ..Access::default() };
        let mut order: Vec<usize> = (0..self.axes(scope)).rev().collect();
        if self.random.one_in(3) {
            order.sort_by_cached_key(|_| self.random.bits());
        }
        let (mut pitch, mut last) = (self.random.pick(&[1, 1, 1, 1, 1, 1, 2, 3]), 0);
        for axis in order {
            let mut len = extents[axis];
            match self.random.below(10) {
                0 | 1 if loose => continue,
                2 | 3 if loose => {
                    len = len.div_ceil(self.random.pick(&[1, 1, 2])) + 1;
                    let step = self.random.pick(&[1, 1, 1, -1]);
                    let shift = self.random.below(len.min(4)) as isize;
                    let start = if step > 0 { -shift } else { extents[axis] as isize - 1 - shift };
                    let kind = self.random.pick(&[EdgeRule::Wrap, EdgeRule::Clamp, EdgeRule::Reflect]);
                    access.edges.push((self.case.program.edges.len(), pitch as isize));
                    self.case.program.edges.push(EdgeIndex { axis, rule: kind });
                    self.case.geometry.edges.push(EdgeRange { start, step, len });
                }
                4 => {
                    access.offset += ((len - 1) * pitch) as isize;
                    access.strides[axis] = -(pitch as isize);
                }
                _ => access.strides[axis] = pitch as isize,
            }
            last += (len - 1) * pitch;
            pitch = (last + 1).max(pitch) + self.random.pick(&[0, 0, 0, 1]);
        }
        if gathered {
            let stride = self.random.pick(&[1, pitch as isize, pitch as isize, -(pitch as isize)]);
            access.index_stride = stride;
            access.offset -= stride.min(0) * (GATHERED as isize - 1);
            last += (GATHERED - 1) * stride.unsigned_abs();
        }
        self.case.geometry.accesses.push(access);
        (self.case.geometry.accesses.len() - 1, last + 1)
    }

    pub fn buffer(&mut self, storage: Storage, written: bool, span: usize) -> usize {
        self.case.program.buffers.push(BufferUse { storage, written });
        self.case.geometry.spans.push(span);
        self.case.program.buffers.len() - 1
    }

    fn target(&mut self, storage: Storage, scope: Scope) -> (usize, usize) {
        let (access, span) = self.access(scope, false, false);
        (self.buffer(storage, true, span), access)
    }

    /// Adds a line; `scope` is the least that it has.
    pub fn push(&mut self, op: RowOp, ty: RegisterType, mut scope: Scope) -> RowValue {
        let body = &mut self.case.program.body;
        let (mut phase, mut reduced) = (0, matches!(op, RowOp::Reduce(..) | RowOp::Nested(..)));
        for operand in op.operands() {
            let line = body[operand.index()];
            if !matches!(op, RowOp::Reduce(..) | RowOp::Nested(..)) {
                scope = scope.max(line.scope);
            }
            phase = phase.max(line.phase + u32::from(matches!(op, RowOp::Reduce(..))));
            reduced |= self.reduced[operand.index()];
        }
        body.push(RowInstruction { op, ty, scope, phase });
        self.reduced.push(reduced);
        RowValue(body.len() as u32 - 1)
    }

    fn apply(&mut self, op: RowOp, ty: RegisterType) -> RowValue {
        self.push(op, ty, Scope::Uniform)
    }

    fn constant(&mut self, bits: u64, ty: RegisterType) -> RowValue {
        self.apply(RowOp::Constant(bits), ty)
    }

    fn cast(&mut self, value: RowValue, ty: RegisterType) -> RowValue {
        let same = self.case.program.body[value.index()].ty == ty;
        if same { value } else { self.apply(RowOp::Unary(Unary::Cast(ty), value), ty) }
    }

    /// An earlier value of at most `scope`, as a `ty`.
    fn operand(&mut self, ty: RegisterType, scope: Scope, reduced: bool) -> RowValue {
        let lines = self.case.program.body.iter().enumerate();
        let fit = lines.filter(|&(at, line)| line.scope <= scope && (reduced || !self.reduced[at]));
        let typed = !self.random.one_in(4);
        let mut fit: Vec<_> = fit.map(|(at, line)| (typed && line.ty == ty, RowValue(at as u32))).collect();
        fit.sort_unstable();
        if fit.is_empty() {
            let bits = self.random.value(ty);
            return self.constant(bits, ty);
        }
        let recent = self.random.pick(&[2, 4, 30]).min(fit.len());
        let value = fit[fit.len() - 1 - self.random.below(recent)].1;
        self.cast(value, ty)
    }

    /// Engines may differ in which NaN they give, so no NaN's bits may be looked at.
    fn without_nan(&mut self, value: RowValue, ty: RegisterType) -> RowValue {
        if !ty.is_float() {
            return value;
        }
        let (is_nan, zero) =
            (self.apply(RowOp::Unary(Unary::IsNan, value), RegisterType::Bool), self.constant(0, ty));
        self.apply(RowOp::Select(is_nan, zero, value), ty)
    }

    fn instruction(&mut self) {
        use {Binary::*, Unary::*};
        let (ty, scope) = (self.random.pick(self.types), self.scope());
        let [a, b, c] = [0; 3].map(|_| self.operand(ty, scope, scope != Scope::Inner));
        let (op, result) = match self.random.below(24) {
            0..5 => return self.load(scope),
            5 => {
                let ty = if self.random.one_in(4) { RegisterType::Bool } else { ty };
                self.case.scalars.push(self.random.value(ty));
                self.case.program.scalars.push(ty);
                (RowOp::Scalar(self.case.scalars.len() - 1), ty)
            }
            6 => (RowOp::Constant(self.random.value(ty)), ty),
            7..10 => return self.reduction(ty),
            10 | 11 => (RowOp::Binary(self.random.pick(&[Eq, Ne, Lt, Le]), a, b), RegisterType::Bool),
            12 | 13 => {
                let [p, q] = [0; 2].map(|_| self.operand(RegisterType::Bool, scope, scope != Scope::Inner));
                self.random.pick(&[
                    (RowOp::Select(p, a, b), ty),
                    (RowOp::Select(q, a, b), ty),
                    (RowOp::Select(p, q, p), RegisterType::Bool),
                    (RowOp::Unary(Not, p), RegisterType::Bool),
                    (RowOp::Binary(And, p, q), RegisterType::Bool),
                    (RowOp::Binary(Or, p, q), RegisterType::Bool),
                    (RowOp::Binary(Xor, p, q), RegisterType::Bool),
                ])
            }
            14 => {
                let to = NUMBERS[self.random.below(3) + if ty.size() == 8 { 3 } else { 0 }];
                match (ty, self.random.one_in(2)) {
                    (RegisterType::U32, true) => (RowOp::Unary(FromHalf, a), RegisterType::F32),
                    (RegisterType::F32, true) => {
                        (RowOp::Unary(ToHalf, self.without_nan(a, ty)), RegisterType::U32)
                    }
                    _ => (RowOp::Unary(Bitcast(to), self.without_nan(a, ty)), to),
                }
            }
            15 | 16 if ty.is_float() => (RowOp::MathFn(self.random.pick(MathFn::ALL), a), ty),
            17 if ty.is_float() && self.random.one_in(2) => {
                (RowOp::MathFn2(self.random.pick(MathFn2::ALL), a, b), ty)
            }
            17 if ty.is_float() => (RowOp::MulAdd(a, b, c), ty),
            18 if ty.is_float() => {
                (RowOp::Unary(self.random.pick(&[Neg, Abs, Sqrt, Floor, Ceil, Trunc, Round]), a), ty)
            }
            _ if ty.is_float() => {
                (RowOp::Binary(self.random.pick(&[Add, Sub, Mul, Div, Min, Max]), a, b), ty)
            }
            15 => (RowOp::Unary(self.random.pick(&[Neg, Abs, Not]), a), ty),
            16 if ty == RegisterType::U32 => (RowOp::Binary(MulHigh, a, b), ty),
            17 => (RowOp::Binary(self.random.pick(&[Div, Rem]), a, b), ty),
            _ => (
                RowOp::Binary(self.random.pick(&[Add, Sub, Mul, Min, Max, And, Or, Xor, Shl, Shr]), a, b),
                ty,
            ),
        };
        self.apply(op, result);
    }

    fn load(&mut self, scope: Scope) {
        let (storage, gathered) = (self.storage(), self.random.one_in(4));
        let (access, span) = self.access(scope, true, gathered);
        if let Some(&(edge, _)) = self.case.geometry.accesses[access].edges.first() {
            self.push(RowOp::Inside(edge), RegisterType::Bool, scope);
        }
        if self.random.one_in(10) {
            let ty = if self.types.len() > 4 { RegisterType::U64 } else { RegisterType::U32 };
            self.push(RowOp::Address(access), ty, scope);
        }
        let index = gathered.then(|| {
            let scope = self.random.pick(&[scope, scope.min(Scope::Row), Scope::Element]);
            let (any, mask) = (
                self.operand(RegisterType::U32, scope, false),
                self.constant(GATHERED as u64 - 1, RegisterType::U32),
            );
            self.apply(RowOp::Binary(Binary::And, any, mask), RegisterType::U32)
        });
        let buffer = self.buffer(storage, false, span);
        self.push(RowOp::Load { buffer, access, index }, storage.ty(), scope);
    }

    fn reduction(&mut self, ty: RegisterType) {
        use Reduction::*;
        let nested = self.case.program.has_inner_axis && self.random.one_in(2);
        let has_columns = self.case.program.column_axes > 0;
        let reduction = self.random.pick(&[Sum, Sum, Sum, Prod, Min, Max, ArgMin, ArgMax]);
        let result = if reduction.is_position() { RegisterType::U32 } else { ty };
        if nested {
            let operand = self.operand(ty, Scope::Inner, false);
            self.push(
                RowOp::Nested(reduction, operand),
                result,
                if has_columns { Scope::Element } else { Scope::Row },
            );
        } else if has_columns {
            let mut operand = self.operand(ty, Scope::Element, true);
            if self.case.exact && ty.is_float() && !reduction.is_position() {
                operand = self.orderless(operand, ty, reduction);
            } else if !self.random.one_in(4) {
                operand = self.without_nan(operand, ty);
            }
            self.push(RowOp::Reduce(reduction, operand), result, Scope::Row);
        }
    }

    /// Floats made from `value` that `reduction` takes to the same result in any order.
    fn orderless(&mut self, value: RowValue, ty: RegisterType, reduction: Reduction) -> RowValue {
        if matches!(reduction, Reduction::Min | Reduction::Max) {
            let zero = self.constant(0, ty);
            return self.apply(RowOp::Binary(Binary::Add, value, zero), ty);
        }
        // Sums of 0 to 7, and products of 1 and -1.
        let (mask, less) = if reduction == Reduction::Sum { (7, 0) } else { (2, 1) };
        let [mask, less] = [mask, less].map(|bits| self.constant(bits, RegisterType::I32));
        let whole = self.cast(value, RegisterType::I32);
        let small = self.apply(RowOp::Binary(Binary::And, whole, mask), RegisterType::I32);
        let small = self.apply(RowOp::Binary(Binary::Sub, small, less), RegisterType::I32);
        self.cast(small, ty)
    }
}
