//! Matrix products, by one of three kernels.
//!
//! `[1024, 1024] × [1024, 1024]` goes by register tiles (`tiled`). `[1024, 1024] × [1024, 1]` is too thin
//! to tile, and goes by dot products (`dots`). `[1024, 3] × [3, 3]` has such short sums that it goes
//! element by element (`shallow`).
//!
//! A result with too few tiles to fill the device splits the contracted axis, and a second kernel
//! adds up the parts. So does one whose sums would keep a workgroup busy for too long.

mod dots;
mod shallow;
mod tiled;

use fusor_core::ir::{Matmul, Matrices, RegisterType, Storage, Unary};
use fusor_core::{DType, Result};

use self::dots::Dots;
use self::shallow::Shallow;
use self::tiled::Tiled;
use crate::kernel::{IntoVal, KernelArray, Lanes, SourceBuilder, Val};
use crate::{BufferSlot, Capabilities, GpuWork, LaunchList, Parameters};

enum MatmulMethod {
    Shallow(Shallow),
    Dots(Dots),
    Tiled(Tiled),
}

impl MatmulMethod {
    fn new(capabilities: &Capabilities, task: &Matmul) -> Self {
        let thin = task.m.min(task.n) <= 2 || task.m.max(task.n) <= 8;
        let tiled = || if thin { None } else { Tiled::new(capabilities, task).map(Self::Tiled) };
        let dots = || Self::Dots(Dots::new(capabilities, task));
        Shallow::new(task).map(Self::Shallow).or_else(tiled).unwrap_or_else(dots)
    }
}

pub fn add(launches: &mut LaunchList, capabilities: &Capabilities, task: &Matmul) -> Result<()> {
    let method = MatmulMethod::new(capabilities, task);
    // A workgroup's work is for each step along the contracted axis.
    let (groups, work, part_len) = match method {
        MatmulMethod::Shallow(shallow) => {
            (shallow.groups(capabilities, task), shallow.work(capabilities, task), task.k)
        }
        MatmulMethod::Dots(dots) => (dots.groups(task), dots.work(task), dots.part_len(capabilities, task)),
        MatmulMethod::Tiled(tiled) => {
            (tiled.groups(task), tiled.work(task), tiled.part_len(capabilities, task))
        }
    };
    let parts = task.k.div_ceil(part_len);

    let results = matrices(task) * task.m * task.n;
    let spans = [(&task.left, task.m, task.k), (&task.right, task.k, task.n)].map(|(side, rows, columns)| {
        let batch = task.batch.iter().zip(&side.batch_strides).map(|(extent, stride)| (extent - 1) * stride);
        side.offset + batch.sum::<usize>() + (rows - 1) * side.row_stride + (columns - 1) * side.column_stride
    });
    let index = capabilities.index_type(spans[0].max(spans[1]).max(parts * results).max(task.k))?;
    let wide = if task.dtype == DType::F64 { DType::F64 } else { DType::F32 };
    let (output, slot) = match parts {
        1 => (task.dtype, BufferSlot::Task(2)),
        _ => (wide, launches.add_scratch(parts * results * wide.size())),
    };

    let signature = MatmulSignature { input: task.dtype, output, index, batch_axes: task.batch.len() };
    let (buffers, parameters) =
        ([BufferSlot::Task(0), BufferSlot::Task(1), slot], parameters(task, index, part_len));
    let grid = capabilities.flat_grid(groups * parts)?;
    match method {
        MatmulMethod::Shallow(shallow) => {
            launches.add("matmul by short sums", (shallow, signature), grid, &buffers, parameters);
        }
        MatmulMethod::Dots(dots) => {
            launches.add("matmul by dot products", (dots, signature), grid, &buffers, parameters);
        }
        MatmulMethod::Tiled(tiled) => {
            launches.add(tiled.name(), (tiled, signature), grid, &buffers, parameters)
        }
    }
    launches.weigh_groups(work * part_len.min(task.k));
    if parts > 1 {
        dots::add_sum(
            launches,
            capabilities,
            MatmulSignature { input: wide, output: task.dtype, index, batch_axes: 0 },
            parts,
            results,
            slot,
        )?;
    }
    Ok(())
}

fn matrices(task: &Matmul) -> usize {
    task.batch.iter().product()
}

/// The work of `products` terms of sums, whose factors take `loads` elements from memory.
fn work(task: &Matmul, products: usize, loads: usize) -> GpuWork {
    let ty = if task.dtype == DType::F64 { RegisterType::F64 } else { RegisterType::F32 };
    GpuWork::instructions(products, ty) + GpuWork::bytes(task.dtype.size()) * loads
}

/// The work of a library's product, whose tiles are taken to be at least 64 wide.
pub fn library_work(task: &Matmul) -> GpuWork {
    const SIDE: usize = 64;
    work(task, SIDE * SIDE, SIDE) * task.m.div_ceil(SIDE) * task.n.div_ceil(SIDE) * task.k * matrices(task)
}

/// The length of each part of the contracted axis: a multiple of `step`, which one loop iteration covers.
fn part_len(
    capabilities: &Capabilities,
    task: &Matmul,
    groups: usize,
    wanted_per_unit: usize,
    step: usize,
) -> usize {
    const FEWEST_STEPS: usize = 16;
    let parts = (capabilities.compute_units as usize * wanted_per_unit / groups).max(1);
    let most_steps = capabilities.max_loop_iterations.map_or(usize::MAX, |limit| limit as usize / 2);
    task.k.div_ceil(step).div_ceil(parts).max(FEWEST_STEPS).min(most_steps) * step
}

/// Whether runs of four elements along an axis of this `stride` and `extent` are aligned vectors.
fn has_vectors(side: &Matrices, stride: usize, extent: usize, other_stride: usize) -> bool {
    stride == 1
        && [side.offset, extent, other_stride].iter().chain(&side.batch_strides).all(|n| n.is_multiple_of(4))
}

fn parameters(task: &Matmul, index: RegisterType, part_len: usize) -> Parameters {
    let (left, right) = (&task.left, &task.right);
    let batch = (0..task.batch.len()).rev();
    Parameters::of(index, [matrices(task), task.m, task.n, task.k, part_len])
        .and(index, [left.offset, left.row_stride, left.column_stride])
        .and(index, [right.offset, right.column_stride, right.row_stride])
        .and(
            index,
            batch.flat_map(|axis| [task.batch[axis], left.batch_strides[axis], right.batch_strides[axis]]),
        )
}

/// What every kind of kernel takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct MatmulSignature {
    input: DType,
    output: DType,
    index: RegisterType,
    batch_axes: usize,
}

impl MatmulSignature {
    /// The type of the products and sums.
    fn ty(self) -> RegisterType {
        if self.input == DType::F64 { RegisterType::F64 } else { RegisterType::F32 }
    }

    fn widen(self, stored: Val<'_>) -> Val<'_> {
        match self.input {
            DType::F16 => stored.builder().unary(Unary::FromHalf, stored),
            DType::BF16 => (stored << 16).bitcast(RegisterType::F32),
            _ => stored,
        }
    }

    fn narrow(self, sum: Val<'_>) -> Val<'_> {
        match self.output {
            DType::F16 => sum.builder().unary(Unary::ToHalf, sum),
            DType::BF16 => {
                let bits = sum.bitcast(RegisterType::U32);
                sum.is_nan().select(bits.like(0x7fc0), (bits + 0x7fff + (bits >> 16 & 1)) >> 16)
            }
            _ => sum,
        }
    }
}

/// One input, as lines along the contracted axis: the left's rows, or the right's columns.
#[derive(Clone, Copy)]
struct MatmulSide<'k> {
    buffer: KernelArray<'k>,
    offset: Val<'k>,
    line_stride: Val<'k>,
    depth_stride: Val<'k>,
}

impl<'k> MatmulSide<'k> {
    /// Consecutive elements, from this depth of the first line on.
    fn load(&self, depth: impl IntoVal<'k>, lanes: usize) -> Lanes<'k> {
        self.buffer.load_vector(self.offset + self.depth_stride * depth, lanes)
    }
}

/// A product, as a kernel sees it.
struct ProductView<'k> {
    sides: [MatmulSide<'k>; 2],
    /// `[parts, batch.., m, n]`.
    output: KernelArray<'k>,
    matrices: Val<'k>,
    m: Val<'k>,
    n: Val<'k>,
    depth: Val<'k>,
    part_len: Val<'k>,
    /// The extent and the two strides of each batch axis, the last first.
    batch: Vec<[Val<'k>; 3]>,
}

impl<'k> ProductView<'k> {
    fn new(k: &'k SourceBuilder, signature: MatmulSignature) -> Self {
        let [matrices, m, n, depth, part_len] = k.parameters(signature.index);
        let sides = [(); 2].map(|()| {
            let [offset, line_stride, depth_stride] = k.parameters(signature.index);
            MatmulSide { buffer: k.input(Storage::of(signature.input)), offset, line_stride, depth_stride }
        });
        let batch = (0..signature.batch_axes).map(|_| k.parameters(signature.index)).collect();
        Self {
            sides,
            output: k.output(Storage::of(signature.output)),
            matrices,
            m,
            n,
            depth,
            part_len,
            batch,
        }
    }

    /// The inputs of one matrix of the batch.
    fn sides_of(&self, mut matrix: Val<'k>) -> [MatmulSide<'k>; 2] {
        let mut sides = self.sides;
        for (axis, &[extent, left, right]) in self.batch.iter().enumerate() {
            let (rest, coordinate) =
                if axis + 1 < self.batch.len() { matrix.div_rem(extent) } else { (matrix, matrix) };
            sides[0].offset = sides[0].offset + coordinate * left;
            sides[1].offset = sides[1].offset + coordinate * right;
            matrix = rest;
        }
        sides
    }

    fn results(&self) -> Val<'k> {
        self.matrices * self.m * self.n
    }

    /// The inputs, from the row and the column of one element of the result on.
    fn lines_of(&self, result: Val<'k>) -> [MatmulSide<'k>; 2] {
        let (rest, column) = result.div_rem(self.n);
        let (matrix, row) = if self.batch.is_empty() { (rest, rest) } else { rest.div_rem(self.m) };
        let [left, right] = self.sides_of(matrix);
        [(left, row), (right, column)]
            .map(|(side, line)| MatmulSide { offset: side.offset + line * side.line_stride, ..side })
    }

    /// The range of the contracted axis in a part. It ends a workgroup that is past the last.
    fn range_of(&self, part: Val<'k>) -> (Val<'k>, Val<'k>) {
        part.builder().return_if(part.ge(self.depth.div_ceil(self.part_len)));
        (part * self.part_len, (part * self.part_len + self.part_len).min(self.depth))
    }
}
