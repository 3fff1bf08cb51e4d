//! What the planner knows of a device.

/// A binding starts at a multiple of this many bytes, and an allocation is a multiple of it.
pub const BINDING_ALIGNMENT: usize = 256;

/// A device's limits, and the thresholds at which storing a value beats computing it again. Costs
/// count additions: a division is 4, and `exp` is 16.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Target {
    /// The buffers of one row program, leaving the executor what it needs for itself. At least 5.
    pub max_buffers: usize,
    /// The size of one buffer.
    pub max_buffer_bytes: u64,
    /// The scalars and addresses of one kernel. OpenCL promises only 1,024 bytes of arguments, of
    /// which buffers and a kernel's tiling take theirs.
    pub max_argument_bytes: usize,
    /// Bounds a kernel's size, and so its compile time and registers.
    pub max_kernel_cost: usize,
    /// A value that costs more is stored rather than computed by several kernels.
    pub recomputed_cost: usize,
    /// A value that costs more is stored rather than computed for each of `many_copies` in a broadcast.
    pub broadcast_cost: usize,
    /// See `broadcast_cost`.
    pub many_copies: usize,
    /// What a kernel may spend on computing a value again for a stencil's other neighbours, rather than
    /// store it. A load counts as 2.
    pub stencil_cost: usize,
    /// What a value may cost for its kernel to compute it again for the boundary lines that copy it.
    pub line_cost: usize,
    /// What a launch costs. A small array's share of it adds to `stencil_cost` and `line_cost`.
    pub launch_cost: usize,
    /// A kernel may wait for this many bytes of other steps' results, or else for one step.
    pub awaited_bytes: usize,
    /// The most reductions of a row that follow each other in one kernel, if the row is in registers.
    pub max_phases: usize,
    /// The most long slices of updated arrays that one kernel writes.
    pub max_long_pieces: usize,
    /// The most steps of a loop that a kernel writes out, if it loops over them by itself.
    pub steps_per_turn: usize,
    /// Rows up to this long are worth several passes by one thread or workgroup, however few they are.
    pub short_row: usize,
    /// Rows up to this long stay in cache, so they are too if there are `enough_long_rows`.
    pub long_row: usize,
    /// Enough to fill the device.
    pub enough_long_rows: usize,
    /// Where a [chain](super::Chain) keeps its fields, on a device that runs them.
    pub tiles: Option<Tiles>,
    /// A kernel that moves no more than this finds it in cache, so a chain gains nothing.
    pub cached_bytes: usize,
    /// What moving a byte to or from memory costs.
    pub byte_cost: usize,
    /// What its matrix products can take in.
    pub products: Products,
    /// Whether it runs [`Attention`](super::Attention) tasks.
    pub has_attention: bool,
}

/// Which products of a device are [contractions](super::Contraction).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Products {
    /// None.
    Plain,
    /// Convolutions. A library does the rest faster than they would be fused.
    Convolutions,
    /// All.
    Fused,
}

/// Where the tiles of a chain are worked on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tiles {
    /// By the threads of a CPU.
    InCaches(Caches),
    /// By the workgroups of a GPU.
    InRegisters(Workgroups),
}

/// What a CPU has for tiles.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Caches {
    /// What one tile may work in.
    pub bytes: usize,
    /// How many tiles run side by side.
    pub threads: usize,
}

/// What a GPU has for tiles.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Workgroups {
    /// The most in one: a power of two, from 4.
    pub threads: usize,
    /// What they share.
    pub shared_bytes: usize,
    /// The device's compute units.
    pub units: usize,
}

impl Target {
    /// A device at WebGPU's default limits. A backend starts from this, and raises what it can.
    pub const fn webgpu() -> Self {
        Self {
            max_buffers: 7,
            max_buffer_bytes: 128 << 20,
            max_argument_bytes: 640,
            max_kernel_cost: 640,
            recomputed_cost: 24,
            broadcast_cost: 4,
            many_copies: 4,
            stencil_cost: 16,
            line_cost: 16,
            launch_cost: 40 << 20,
            awaited_bytes: 2 << 20,
            max_phases: 16,
            max_long_pieces: 32,
            steps_per_turn: 4,
            short_row: 1 << 15,
            long_row: 1 << 20,
            enough_long_rows: 64,
            tiles: None,
            cached_bytes: 0,
            byte_cost: 0,
            products: Products::Plain,
            has_attention: false,
        }
    }
}
