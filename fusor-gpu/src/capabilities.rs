//! What a device offers to generated kernels.

use fusor_core::ir::{DType, Products, RegisterType, Target, Tiles, Workgroups};
use fusor_core::{Result, error};

/// A language that kernels are printed in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Dialect {
    /// WGSL as naga reads it. Kernels stay in bounds and never divide an integer by zero, so they
    /// need none of wgpu's run-time checks, nor zeroed workgroup memory.
    Wgsl,
    /// OpenCL C 1.2. Build with `-cl-fp32-correctly-rounded-divide-sqrt` where the device has it.
    OpenCl,
    /// CUDA C with no includes. Build with `--fmad=false`.
    Cuda,
}

/// What a compiler does to floats that would change answers, so that kernels must guard against it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Liberties {
    /// It compiles as if no float were NaN or infinite.
    pub assumes_finite: bool,
    /// It makes a minimum of `if a < b { a } else { b }`, which drops a NaN.
    pub merges_selections: bool,
    /// It takes a sum apart: `(x + a) + b` becomes `x + (a + b)`, or `c * (1 - m)` becomes `c - c * m`.
    pub regroups_sums: bool,
    /// It takes a product apart: `(x * a) * b` becomes `x * (a * b)`.
    pub regroups_products: bool,
}

impl Liberties {
    /// Those of a compiler that keeps to what is written.
    pub const NONE: Self = Self {
        assumes_finite: false,
        merges_selections: false,
        regroups_sums: false,
        regroups_products: false,
    };
    /// Those of fast maths.
    pub const ALL: Self =
        Self { assumes_finite: true, merges_selections: true, regroups_sums: true, regroups_products: true };

    /// Whether the results of arithmetic must be hidden from it.
    pub fn needs_seals(self) -> bool {
        self.assumes_finite || self.regroups_sums || self.regroups_products
    }

    /// Whether the compiler takes any.
    pub fn any(self) -> bool {
        self != Self::NONE
    }
}

/// The limits and features that generators keep within.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Capabilities {
    /// The language.
    pub dialect: Dialect,
    /// Threads in a workgroup, which has one axis.
    pub max_threads: u32,
    /// Bytes of statically sized workgroup memory.
    pub max_shared_bytes: usize,
    /// Buffers of one kernel, apart from its parameter block.
    pub max_buffers: usize,
    /// Bytes of one binding.
    pub max_binding_bytes: u64,
    /// Bytes of the parameter block, OpenCL's buffer offsets included.
    pub max_parameter_bytes: usize,
    /// WGSL: a parameter block of at most this size is immediate data, and a larger one a uniform.
    pub max_immediate_bytes: usize,
    /// Workgroups along each axis of a grid.
    pub max_groups: [u32; 3],
    /// The width of a subgroup, where it is fixed, subgroups hold consecutive threads, and shuffles
    /// are available. In OpenCL that takes `compute_capability`.
    pub subgroup: Option<u32>,
    /// Whether `I64` and `U64` are native. Elsewhere the builder makes them of two words, which is slower.
    pub int64: bool,
    /// Whether `F64` exists. It needs `int64`.
    pub float64: bool,
    /// Whether `fma` rounds once. Lavapipe's does not.
    pub fused_multiply_add: bool,
    /// What kernels guard against. [`probe`](crate::probe()) finds it out.
    pub liberties: Liberties,
    /// Whether threads may store to different components of one vector in memory. WGSL leaves that
    /// open: it holds on Vulkan.
    pub component_stores: bool,
    /// Multiprocessors or cores, or a guess.
    pub compute_units: u32,
    /// The loop iterations that one thread may run in all: lavapipe silently stops at 65,535.
    pub max_loop_iterations: Option<u32>,
    /// NVIDIA's, as major × 10 + minor. With it, OpenCL kernels use inline PTX.
    pub compute_capability: Option<u32>,
    /// WGSL: whether it has cooperative matrices of 16 × 16 `f16`s with `f32` sums, and subgroup barriers.
    pub cooperative_matrices: bool,
    /// Whether the system may reset the device for spending seconds on one submission, so that launches
    /// are cut.
    pub has_watchdog: bool,
    /// Whether the device is a CPU, which compiles slowly and gains little from unrolling.
    pub software: bool,
}

impl Capabilities {
    /// WebGPU's default limits with no optional feature, for drivers to raise.
    pub const fn baseline(dialect: Dialect) -> Self {
        let wgsl = matches!(dialect, Dialect::Wgsl);
        Self {
            dialect,
            max_threads: 256,
            max_shared_bytes: 16 << 10,
            max_buffers: 8,
            max_binding_bytes: 128 << 20,
            max_parameter_bytes: 1024,
            max_immediate_bytes: 0,
            max_groups: [65_535; 3],
            subgroup: None,
            int64: !wgsl,
            float64: false,
            fused_multiply_add: !wgsl,
            liberties: Liberties::NONE,
            component_stores: !wgsl,
            compute_units: 32,
            max_loop_iterations: None,
            compute_capability: None,
            cooperative_matrices: false,
            has_watchdog: true,
            software: false,
        }
    }

    /// What the planner must keep within. One buffer is left for a split reduction's partial results.
    pub fn planner_target(&self) -> Target {
        let max_argument_bytes = (self.max_parameter_bytes / 8 * 5).max(Target::webgpu().max_argument_bytes);
        let workgroups = Workgroups {
            threads: 1 << self.max_threads.min(256).ilog2(),
            shared_bytes: self.max_shared_bytes,
            units: self.compute_units.max(1) as usize,
        };
        Target {
            max_buffers: self.max_buffers - 1,
            max_argument_bytes,
            // A CPU has too few registers to stream through.
            tiles: (!self.software && workgroups.threads >= 64).then_some(Tiles::InRegisters(workgroups)),
            cached_bytes: 16 << 20,
            byte_cost: 10,
            products: if self.dialect == Dialect::Cuda { Products::Convolutions } else { Products::Fused },
            has_attention: self.subgroup.is_some_and(|lanes| lanes >= 4)
                && (self.dialect == Dialect::Wgsl || self.ptx().is_some())
                && self.max_threads >= 128,
            ..Target::webgpu()
        }
    }

    fn tensor_dtypes(&self) -> &'static [DType] {
        let has_room = self.subgroup == Some(32)
            && self.int64
            && self.max_threads >= 128
            && self.max_shared_bytes >= 47 << 10;
        match self.ptx() {
            Some(80..) if has_room => &[DType::F16, DType::BF16],
            None if has_room && self.cooperative_matrices => &[DType::F16],
            _ => &[],
        }
    }

    /// Whether kernels can multiply matrices of this dtype on [tensor cores](crate::kernel::TensorCores).
    pub fn has_tensor_cores(&self, dtype: DType) -> bool {
        self.tensor_dtypes().contains(&dtype)
    }

    /// Whether the compiler may contract and simplify float arithmetic. WGSL's always may.
    pub fn is_loose(&self) -> bool {
        self.dialect == Dialect::Wgsl || self.liberties.any()
    }

    /// The compute capability, if kernels may hold inline PTX.
    pub fn ptx(&self) -> Option<u32> {
        match self.dialect {
            Dialect::Wgsl => None,
            Dialect::OpenCl => self.compute_capability,
            Dialect::Cuda => Some(self.compute_capability.unwrap_or(50)),
        }
    }

    /// A grid of at least `groups` workgroups, for a kernel that numbers them with
    /// [`SourceBuilder::flat_group`](crate::kernel::SourceBuilder::flat_group) and ignores the surplus.
    pub fn flat_grid(&self, groups: usize) -> Result<[u32; 3]> {
        let [width, height, _] = self.max_groups.map(u64::from);
        let limit = (width * height).min(1 << 31);
        let groups = groups.max(1) as u64;
        if groups > limit {
            return Err(error::too_large("launch", groups.into(), limit.into(), "workgroups"));
        }
        let rows = groups.div_ceil(width);
        Ok([groups.div_ceil(rows) as u32, rows as u32, 1])
    }

    /// `U32` if it can index `elements` with room to overshoot, else `U64`.
    pub fn index_type(&self, elements: usize) -> Result<RegisterType> {
        const NARROW: usize = i32::MAX as usize;
        match elements {
            ..=NARROW => Ok(RegisterType::U32),
            _ if self.dialect != Dialect::Wgsl && self.int64 => Ok(RegisterType::U64),
            _ => Err(error::too_large("launch", elements as u128, NARROW as u128, "elements")),
        }
    }
}
