//! How WGSL, OpenCL C and CUDA C each spell types and operations.
//!
//! A selection is the template `select($2, $1, $0)` in WGSL, and `$0 ? $1 : $2` in C. `$0` and up are the
//! operands, `$T` is the result's type, and `$U` the unsigned type of its size.

use std::borrow::Cow;

use fusor_core::ir::{Binary, MathFn, MathFn2, RegisterType, Unary};

use super::ir::{Estimate, NativeOp, Shuffle};
use crate::Dialect;

/// The spellings that need no logic. Lists are in the order of the enum that indexes them.
pub struct SpellingTable {
    /// By `RegisterType`.
    pub types: [&'static str; 7],
    /// The suffixes of literals, by `RegisterType`.
    pub suffixes: [&'static str; 7],
    /// A float from the literal of its bits: `f32`, then `f64`.
    pub from_bits: [&'static str; 2],
    pub thread: &'static str,
    pub group: [&'static str; 3],
    pub groups: [&'static str; 3],
    /// Name, type, value.
    pub constant: &'static str,
    /// Name, type, value.
    pub variable: &'static str,
    pub endless_loop: &'static str,
    /// Element type, width.
    pub vector_type: &'static str,
    /// Vector type, components.
    pub vector: &'static str,
    /// For shared arrays, and for buffers too.
    pub barriers: [&'static str; 2],
    /// By `Atomic`.
    pub atomics: [&'static str; 4],
    /// Functions that a kernel defines if it calls them: the name, and the definition.
    pub helpers: &'static [(&'static str, &'static str)],
    /// What precedes a helper's definition.
    pub helper_prefix: &'static str,
}

const WGSL: SpellingTable = SpellingTable {
    types: ["bool", "i32", "u32", "i64", "u64", "f32", "f64"],
    suffixes: ["", "i", "u", "li", "lu", "f", "lf"],
    from_bits: ["f32_from_bits($0)", "f64_from_bits($0)"],
    thread: "thread",
    group: ["group.x", "group.y", "group.z"],
    groups: ["groups.x", "groups.y", "groups.z"],
    constant: "let $0 = $2",
    variable: "var $0: $1 = $2",
    endless_loop: "loop {",
    vector_type: "vec$1<$0>",
    vector: "$0($1)",
    barriers: ["workgroupBarrier();", "storageBarrier(); workgroupBarrier();"],
    atomics: ["atomicAdd", "atomicAnd", "atomicOr", "atomicMax"],
    // A call hides an infinity or NaN from constant evaluation, which refuses them.
    helpers: &[
        ("f32_from_bits", "f32_from_bits(bits: u32) -> f32 { return bitcast<f32>(bits); }"),
        ("f64_from_bits", "f64_from_bits(bits: u64) -> f64 { return bitcast<f64>(bits); }"),
    ],
    helper_prefix: "fn",
};

const OPENCL: SpellingTable = SpellingTable {
    types: ["bool", "int", "uint", "long", "ulong", "float", "double"],
    suffixes: ["", "", "u", "l", "ul", "f", ""],
    from_bits: ["as_float($0)", "as_double($0)"],
    thread: "(uint)get_local_id(0)",
    group: ["(uint)get_group_id(0)", "(uint)get_group_id(1)", "(uint)get_group_id(2)"],
    groups: ["(uint)get_num_groups(0)", "(uint)get_num_groups(1)", "(uint)get_num_groups(2)"],
    constant: "$1 $0 = $2",
    variable: "$1 $0 = $2",
    endless_loop: "for (;;) {",
    vector_type: "$0$1",
    vector: "($0)($1)",
    barriers: ["barrier(CLK_LOCAL_MEM_FENCE);", "barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);"],
    atomics: ["atomic_add", "atomic_and", "atomic_or", "atomic_max"],
    helpers: PTX_HELPERS,
    helper_prefix: "static inline __attribute__((always_inline))",
};

const CUDA: SpellingTable = SpellingTable {
    types: ["bool", "int", "uint", "longlong", "ulonglong", "float", "double"],
    suffixes: ["", "", "u", "ll", "ull", "f", ""],
    from_bits: ["__uint_as_float($0)", "__longlong_as_double($0)"],
    thread: "threadIdx.x",
    group: ["blockIdx.x", "blockIdx.y", "blockIdx.z"],
    groups: ["gridDim.x", "gridDim.y", "gridDim.z"],
    vector: "make_$0($1)",
    barriers: ["__syncthreads();"; 2],
    atomics: ["atomicAdd", "atomicAnd", "atomicOr", "atomicMax"],
    helper_prefix: "__device__ __forceinline__",
    ..OPENCL
};

/// What NVIDIA's devices have an instruction for, in both OpenCL and CUDA.
const PTX_HELPERS: &[(&str, &str)] = &[
    (
        "min_nan",
        r#"float min_nan(float a, float b) { float r; asm("min.NaN.f32 %0, %1, %2;" : "=f"(r) : "f"(a), "f"(b)); return r; }"#,
    ),
    (
        "max_nan",
        r#"float max_nan(float a, float b) { float r; asm("max.NaN.f32 %0, %1, %2;" : "=f"(r) : "f"(a), "f"(b)); return r; }"#,
    ),
    (
        "from_half",
        r#"float from_half(uint a) { float r; asm("cvt.f32.f16 %0, %1;" : "=f"(r) : "h"((ushort)a)); return r; }"#,
    ),
    (
        "to_half",
        r#"uint to_half(float a) { ushort r; asm("cvt.rn.f16.f32 %0, %1;" : "=h"(r) : "f"(a)); return r; }"#,
    ),
    (
        "rough_reciprocal",
        r#"float rough_reciprocal(float a) { float r; asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(r) : "f"(a)); return r; }"#,
    ),
    (
        "rough_inverse_root",
        r#"float rough_inverse_root(float a) { float r; asm("rsqrt.approx.ftz.f32 %0, %1;" : "=f"(r) : "f"(a)); return r; }"#,
    ),
    (
        "rough_exp2",
        r#"float rough_exp2(float a) { float r; asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(r) : "f"(a)); return r; }"#,
    ),
    (
        "pair_of_f16",
        r#"uint pair_of_f16(float a, float b) { uint r; asm("cvt.rn.f16x2.f32 %0, %2, %1;" : "=r"(r) : "f"(a), "f"(b)); return r; }"#,
    ),
    (
        "pair_of_bf16",
        r#"uint pair_of_bf16(float a, float b) { uint r; asm("cvt.rn.bf16x2.f32 %0, %2, %1;" : "=r"(r) : "f"(a), "f"(b)); return r; }"#,
    ),
    (
        "lane_at",
        r#"uint lane_at(uint a, uint b) { uint r; asm volatile("shfl.sync.idx.b32 %0, %1, %2, 31, -1;" : "=r"(r) : "r"(a), "r"(b)); return r; }"#,
    ),
    (
        "lane_xor",
        r#"uint lane_xor(uint a, uint b) { uint r; asm volatile("shfl.sync.bfly.b32 %0, %1, %2, 31, -1;" : "=r"(r) : "r"(a), "r"(b)); return r; }"#,
    ),
    (
        "lanes_that_differ",
        r#"uint lanes_that_differ(uint a, uint b) { uint r; asm volatile("{ .reg .pred p; and.b32 %0, %1, %2; setp.ne.u32 p, %0, 0; vote.sync.ballot.b32 %0, p, -1; @p not.b32 %0, %0; }" : "=r"(r) : "r"(a), "r"(b)); return r; }"#,
    ),
];

pub fn table(dialect: Dialect) -> &'static SpellingTable {
    match dialect {
        Dialect::Wgsl => &WGSL,
        Dialect::OpenCl => &OPENCL,
        Dialect::Cuda => &CUDA,
    }
}

/// The template of `op`, whose first operand is a `ty`.
pub fn spell(dialect: Dialect, op: NativeOp, ty: RegisterType) -> Cow<'static, str> {
    let pick = |row: [&'static str; 3]| row[dialect as usize];
    Cow::Borrowed(match op {
        NativeOp::Copy => "$0",
        NativeOp::Unary(op) => pick(unary(op, ty)),
        NativeOp::Binary(op) => pick(binary(op, ty)),
        NativeOp::MathFn(function) => return format!("{}($0)", function_name(function)).into(),
        NativeOp::MathFn2(function) => match function {
            MathFn2::Pow => "pow($0, $1)",
            MathFn2::Atan2 => "atan2($0, $1)",
            MathFn2::Hypot => "hypot($0, $1)",
            MathFn2::Fmod => "fmod($0, $1)",
            MathFn2::Ldexp => unreachable!("no dialect takes its exponent as a float"),
        },
        NativeOp::MulAdd => "fma($0, $1, $2)",
        NativeOp::Select => pick(["select($2, $1, $0)", "$0 ? $1 : $2", "$0 ? $1 : $2"]),
        NativeOp::CountOnes => pick(["countOneBits($0)", "popcount($0)", "__popc($0)"]),
        NativeOp::LeadingZeros => pick(["countLeadingZeros($0)", "clz($0)", "__clz($0)"]),
        NativeOp::Estimate(Estimate::Reciprocal) => "rough_reciprocal($0)",
        NativeOp::Estimate(Estimate::InverseRoot) => "rough_inverse_root($0)",
        NativeOp::Estimate(Estimate::Exp2) => pick(["exp2($0)", "rough_exp2($0)", "rough_exp2($0)"]),
        NativeOp::Pair(_) if dialect == Dialect::Wgsl => "pack2x16float(vec2($0, $1))",
        NativeOp::Pair(dtype) => return format!("pair_of_{dtype}($0, $1)").into(),
        NativeOp::Shuffle(Shuffle::Lane) => {
            pick(["subgroupShuffle($0, $1)", "lane_at($0, $1)", "__shfl_sync(~0u, $0, $1)"])
        }
        NativeOp::Shuffle(Shuffle::Xor) => {
            pick(["subgroupShuffleXor($0, $1)", "lane_xor($0, $1)", "__shfl_xor_sync(~0u, $0, $1)"])
        }
        NativeOp::LanesThatDiffer => pick([
            "subgroupBallot(($0 & $1) != 0u).x ^ select(0u, ~0u, ($0 & $1) != 0u)",
            "lanes_that_differ($0, $1)",
            "lanes_that_differ($0, $1)",
        ]),
    })
}

/// In WGSL, OpenCL and CUDA.
fn unary(op: Unary, ty: RegisterType) -> [&'static str; 3] {
    let bitcast = |cuda| ["bitcast<$T>($0)", "as_$T($0)", cuda];
    match (op, ty) {
        (Unary::Neg, _) => ["-$0"; 3],
        (Unary::Abs, RegisterType::I64) => ["abs($0)", "as_long(abs($0))", "llabs($0)"],
        (Unary::Abs, _) => ["abs($0)", "fabs($0)", "fabs($0)"],
        (Unary::Not, RegisterType::Bool) => ["!$0"; 3],
        (Unary::Not, _) => ["~$0"; 3],
        (Unary::Sqrt, _) => ["sqrt($0)"; 3],
        (Unary::Floor, _) => ["floor($0)"; 3],
        (Unary::Ceil, _) => ["ceil($0)"; 3],
        (Unary::Trunc, _) => ["trunc($0)"; 3],
        (Unary::Round, _) => ["round($0)", "rint($0)", "rint($0)"],
        (Unary::IsNan, _) => ["$0 != $0"; 3],
        (Unary::Cast(RegisterType::I32), RegisterType::F32) => ["$T($0)", "($T)$0", "__float2int_rz($0)"],
        (Unary::Cast(RegisterType::U32), RegisterType::F32) => ["$T($0)", "($T)$0", "__float2uint_rz($0)"],
        (Unary::Cast(_), _) => ["$T($0)", "($T)$0", "($T)$0"],
        (Unary::Bitcast(_), RegisterType::F32) => bitcast("($T)__float_as_uint($0)"),
        (Unary::Bitcast(_), RegisterType::F64) => bitcast("($T)__double_as_longlong($0)"),
        (Unary::Bitcast(RegisterType::F32), _) => bitcast("__uint_as_float($0)"),
        (Unary::Bitcast(RegisterType::F64), _) => bitcast("__longlong_as_double($0)"),
        (Unary::Bitcast(_), _) => bitcast("($T)$0"),
        (Unary::FromHalf, _) => ["from_half($0)"; 3],
        (Unary::ToHalf, _) => ["to_half($0)"; 3],
    }
}

/// In WGSL, OpenCL and CUDA.
fn binary(op: Binary, ty: RegisterType) -> [&'static str; 3] {
    // Signed overflow is undefined in C, so it goes through the unsigned type.
    let wrapping = |plain, in_c| if ty.is_signed() { [plain, in_c, in_c] } else { [plain; 3] };
    match op {
        Binary::Add => wrapping("$0 + $1", "($T)(($U)$0 + ($U)$1)"),
        Binary::Sub => wrapping("$0 - $1", "($T)(($U)$0 - ($U)$1)"),
        Binary::Mul => wrapping("$0 * $1", "($T)(($U)$0 * ($U)$1)"),
        Binary::Shl => wrapping("$0 << $1", "($T)(($U)$0 << $1)"),
        Binary::MulHigh => ["mul_hi($0, $1)", "mul_hi($0, $1)", "__umulhi($0, $1)"],
        Binary::Div => ["$0 / $1"; 3],
        Binary::Rem => ["$0 % $1"; 3],
        Binary::Min if ty.is_float() => ["min($0, $1)", "min_nan($0, $1)", "min_nan($0, $1)"],
        Binary::Max if ty.is_float() => ["max($0, $1)", "max_nan($0, $1)", "max_nan($0, $1)"],
        Binary::Min => ["min($0, $1)"; 3],
        Binary::Max => ["max($0, $1)"; 3],
        Binary::And => ["$0 & $1"; 3],
        Binary::Or => ["$0 | $1"; 3],
        Binary::Xor if ty == RegisterType::Bool => ["$0 != $1"; 3],
        Binary::Xor => ["$0 ^ $1"; 3],
        Binary::Shr => ["$0 >> $1"; 3],
        Binary::Eq => ["$0 == $1"; 3],
        Binary::Ne => ["$0 != $1"; 3],
        Binary::Lt => ["$0 < $1"; 3],
        Binary::Le => ["$0 <= $1"; 3],
    }
}

/// The name in C, which is the variant's own unless it is listed.
fn function_name(function: MathFn) -> String {
    match function {
        MathFn::Ln => "log".into(),
        MathFn::Ln1p => "log1p".into(),
        MathFn::Gamma => "tgamma".into(),
        MathFn::LnGamma => "lgamma".into(),
        _ => format!("{function:?}").to_lowercase(),
    }
}
