//! Products of 16 × 16 matrices of `f16` or `bf16` on tensor cores, with sums in `f32`. A subgroup of 32 shares each matrix.
//!
//! Lane `4 * g + t` *owns* rows `g` and `g + 8`, in columns `2 * t` and `2 * t + 1` and the two that are 8 further on. Those are
//! the registers that NVIDIA's instructions use. WGSL hides where elements are, so there they go through shared memory.

use fusor_core::DType;
use fusor_core::ir::RegisterType;

use super::ir::{Address, KernelTerm, NativeOp, Statement};
use super::{KernelArray, Lanes, SourceBuilder, Val, Var};
use crate::Dialect;

/// The rows and columns of a matrix.
pub const MATRIX_SIDE: usize = 16;
/// The threads that share one.
pub const MATRIX_LANES: usize = 32;
/// The words of a row of a factor in shared memory. The spare ones spread rows over the banks.
const FACTOR_PITCH: usize = 12;

/// Likewise of a row of sums. Many subgroups have no room for the best spread.
fn sums_pitch(threads: usize) -> usize {
    if threads > 4 * MATRIX_LANES { 20 } else { 24 }
}

/// Which factor of a product a matrix is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Side {
    Left,
    Right,
}

/// What a [`Statement::Matrix`] does.
#[derive(Clone, Copy, Debug)]
pub(super) enum MatrixOp {
    /// Declares WGSL's sums.
    Zero,
    Load {
        side: Side,
        is_along_depth: bool,
        pitch: usize,
    },
    /// Adds the product of its operands to its results.
    MultiplyAdd(DType),
    /// Stores WGSL's sums.
    Store {
        pitch: usize,
    },
    /// Waits for the subgroup's writes to shared memory.
    Wait,
    /// Starts to copy 16 bytes from a buffer to shared memory.
    StartCopy,
    FinishCopies,
}

/// A left or right factor.
#[derive(Clone)]
pub struct MatrixFactor<'k>(Lanes<'k>);

/// Running sums.
pub struct MatrixSums<'k>(Vec<Var<'k>>);

/// A kernel's tensor cores. It takes [`Capabilities::has_tensor_cores`](crate::Capabilities::has_tensor_cores), and every lane of a
/// subgroup must run each operation.
pub struct TensorCores<'k> {
    k: &'k SourceBuilder,
    dtype: DType,
    /// WGSL's room for each subgroup's sums.
    sums: Option<KernelArray<'k>>,
    /// And for its factor, once one is made from lanes.
    factors: std::cell::OnceCell<KernelArray<'k>>,
}

impl<'k> TensorCores<'k> {
    /// The shared bytes through which WGSL passes the sums of so many threads.
    pub fn staging_bytes(threads: usize) -> usize {
        4 * threads / MATRIX_LANES * MATRIX_SIDE * sums_pitch(threads)
    }

    /// For factors of this `dtype`.
    pub fn new(k: &'k SourceBuilder, dtype: DType) -> Self {
        let sums = k.is_wgsl().then(|| Self::room(k, RegisterType::F32, sums_pitch(k.threads() as usize)));
        Self { k, dtype, sums, factors: Default::default() }
    }

    fn room(k: &'k SourceBuilder, ty: RegisterType, pitch: usize) -> KernelArray<'k> {
        k.shared(ty, k.threads() as usize / MATRIX_LANES * MATRIX_SIDE * pitch)
    }

    /// The first row and column that this lane owns.
    pub fn corner(&self) -> [Val<'k>; 2] {
        [self.k.thread() % MATRIX_LANES / 4, self.k.thread() % 4 * 2]
    }

    /// How far each of its pairs of columns is from that corner, in the order of its registers.
    pub const PAIRS: [[usize; 2]; 4] = [[0, 0], [8, 0], [0, 8], [8, 8]];

    /// Sums of 0.
    pub fn zeros(&self) -> MatrixSums<'k> {
        if self.k.is_wgsl() {
            return MatrixSums(self.step(MatrixOp::Zero, 1, &[], &[]).into_iter().map(Var).collect());
        }
        MatrixSums((0..8).map(|_| self.k.var(self.k.constant(RegisterType::F32, 0))).collect())
    }

    /// A factor from shared words that each hold two elements. Its lines are `pitch` words apart from `start` on, both multiples
    /// of 4, and run along the contracted axis or across it.
    pub fn load(
        &self,
        side: Side,
        shared: KernelArray<'k>,
        start: Val<'k>,
        pitch: usize,
        is_along_depth: bool,
    ) -> MatrixFactor<'k> {
        let op = MatrixOp::Load { side, is_along_depth, pitch };
        if self.k.is_wgsl() {
            shared.note(|array| array.holds_halves = true);
            return MatrixFactor(self.step(op, 1, &[], &[shared.address(start)]));
        }
        // Each lane names one line of one quarter.
        let (lane, halves) = (self.k.thread() % 8, [self.k.thread() / 8 % 2, self.k.thread() / 16 % 2]);
        let [down, along] =
            if (side == Side::Left) == is_along_depth { halves } else { [halves[1], halves[0]] };
        MatrixFactor(self.step(
            op,
            4,
            &[],
            &[shared.address(start + ((down * 8 + lane) * pitch + along * 4))],
        ))
    }

    /// A left factor from the pairs that each lane owns.
    pub fn left(&self, pairs: &[Val<'k>]) -> MatrixFactor<'k> {
        if !self.k.is_wgsl() {
            return MatrixFactor(pairs.into());
        }
        let (shared, pitch) =
            (*self.factors.get_or_init(|| Self::room(self.k, RegisterType::U32, FACTOR_PITCH)), FACTOR_PITCH);
        let ([row, column], start) = (self.corner(), self.k.thread() / MATRIX_LANES * (MATRIX_SIDE * pitch));
        self.step(MatrixOp::Wait, 0, &[], &[]);
        for ([down, across], &pair) in Self::PAIRS.into_iter().zip(pairs) {
            shared.skip(down * pitch + across / 2).store(start + row * pitch + column / 2, pair);
        }
        self.step(MatrixOp::Wait, 0, &[], &[]);
        self.load(Side::Left, shared, start, pitch, true)
    }

    /// Two `F32`s, rounded, as one word of a factor.
    pub fn pair(&self, first: Val<'k>, second: Val<'k>) -> Val<'k> {
        self.k.native(NativeOp::Pair(self.dtype), RegisterType::U32, &[first, second])
    }

    /// `sums += left × right`.
    pub fn multiply_add(&self, sums: &MatrixSums<'k>, left: &MatrixFactor<'k>, right: &MatrixFactor<'k>) {
        let halves = if self.k.is_wgsl() { 1 } else { 2 };
        for (sums, right) in sums.0.chunks(sums.0.len() / halves).zip(right.0.chunks(right.0.len() / halves))
        {
            self.k.emit(Statement::Matrix {
                op: MatrixOp::MultiplyAdd(self.dtype),
                results: sums.iter().map(|sum| sum.0.term).collect(),
                operands: left.0.iter().chain(right).map(|own| own.term).collect(),
                addresses: Vec::new(),
            });
        }
    }

    /// What this lane owns of some matrices that lie side by side: two rows, each with four sums of each matrix.
    pub fn rows(&self, sums: &[MatrixSums<'k>]) -> [Vec<Val<'k>>; 2] {
        let owned = Vec::from_iter(sums.iter().flat_map(|own| self.owned(own)));
        [0, 1].map(|row| owned.chunks(2).skip(row).step_by(2).flatten().copied().collect())
    }

    /// The eight sums that this lane owns, pair by pair.
    fn owned(&self, sums: &MatrixSums<'k>) -> Vec<Val<'k>> {
        let Some(shared) = self.sums else { return sums.0.iter().map(|sum| sum.get()).collect() };
        let pitch = sums_pitch(self.k.threads() as usize);
        let ([row, column], start) = (self.corner(), self.k.thread() / MATRIX_LANES * (MATRIX_SIDE * pitch));
        self.step(MatrixOp::Wait, 0, &[], &[]);
        self.step(MatrixOp::Store { pitch }, 0, &[sums.0[0].0], &[shared.address(start)]);
        self.step(MatrixOp::Wait, 0, &[], &[]);
        let pair = |[down, across]: [usize; 2]| {
            shared.skip(down * pitch + across).load_vector(start + row * pitch + column, 2)
        };
        Self::PAIRS.into_iter().flat_map(pair).collect()
    }

    /// Whether [`start_copy`](Self::start_copy) exists.
    pub fn copies_ahead(&self) -> bool {
        !self.k.is_wgsl()
    }

    /// Starts to copy 16 aligned bytes from a buffer to shared memory, without passing through registers.
    pub fn start_copy(
        &self,
        (buffer, from): (KernelArray<'k>, Val<'k>),
        (shared, to): (KernelArray<'k>, Val<'k>),
    ) {
        self.step(MatrixOp::StartCopy, 0, &[], &[shared.address(to), buffer.address(from)]);
    }

    /// Waits for this thread's copies.
    pub fn finish_copies(&self) {
        self.step(MatrixOp::FinishCopies, 0, &[], &[]);
    }

    fn step(&self, op: MatrixOp, results: usize, operands: &[Val<'k>], addresses: &[Address]) -> Lanes<'k> {
        let results = Lanes::from_iter((0..results).map(|_| self.k.local(RegisterType::U32)));
        let terms = |values: &[Val]| Vec::<KernelTerm>::from_iter(values.iter().map(|own| own.term));
        self.k.emit(Statement::Matrix {
            op,
            results: terms(&results),
            operands: terms(operands),
            addresses: addresses.into(),
        });
        results
    }
}

impl MatrixOp {
    /// Its text. Each of the `elements` is in an array of vectors of this `width`.
    pub(super) fn spell(
        self,
        dialect: Dialect,
        results: &[String],
        operands: &[String],
        elements: &[String],
        width: usize,
    ) -> String {
        let listed = |constraint: &str, names: &[String]| {
            Vec::from_iter(names.iter().map(|name| format!("\"{constraint}\"({name})"))).join(", ")
        };
        // OpenCL's local pointers are offsets already.
        let shared = || match dialect {
            Dialect::Cuda => format!("\"r\"((uint)__cvta_generic_to_shared(&{}))", elements[0]),
            _ => format!("\"l\"(&{})", elements[0]),
        };
        match self {
            Self::Zero => format!("var {} = coop_mat16x16<f32, C>();", results[0]),
            Self::Load { side, is_along_depth, pitch } if dialect == Dialect::Wgsl => {
                let (order, role) = (
                    if (side == Side::Left) == is_along_depth { "T" } else { "" },
                    if side == Side::Left { 'A' } else { 'B' },
                );
                format!(
                    "let {} = coopLoad{order}<coop_mat16x16<f16, {role}>>(&{}, {}u);",
                    results[0],
                    elements[0],
                    pitch / width
                )
            }
            Self::Load { is_along_depth, .. } => format!(
                "uint {}; asm volatile(\"ldmatrix.sync.aligned.m8n8.x4{}.shared.b16 {{%0, %1, %2, %3}}, [%4];\" : {} : {} : \"memory\");",
                results.join(", "),
                if is_along_depth { "" } else { ".trans" },
                listed("=r", results),
                shared()
            ),
            Self::MultiplyAdd(_) if dialect == Dialect::Wgsl => {
                format!("{0} = coopMultiplyAdd({1}, {0});", results[0], operands.join(", "))
            }
            Self::MultiplyAdd(dtype) => format!(
                "asm volatile(\"mma.sync.aligned.m16n8k16.row.col.f32.{dtype}.{dtype}.f32 {{%0, %1, %2, %3}}, {{%4, %5, %6, %7}}, {{%8, %9}}, {{%0, %1, %2, %3}};\" : {} : {});",
                listed("+f", results),
                listed("r", operands)
            ),
            Self::Store { pitch } => {
                format!("coopStoreT({}, &{}, {}u);", operands[0], elements[0], pitch / width)
            }
            Self::Wait => "subgroupBarrier();".into(),
            Self::StartCopy => {
                format!(
                    "asm volatile(\"cp.async.cg.shared.global [%0], [%1], 16;\" :: {}, \"l\"(&{}) : \"memory\");",
                    shared(),
                    elements[1]
                )
            }
            Self::FinishCopies => "asm volatile(\"cp.async.wait_all;\" ::: \"memory\");".into(),
        }
    }
}
