//! Matrix products, by one of three kernels.
//!
//! `[1024, 1024] × [1024, 1024]` goes by register tiles (`tiled`). `[1024, 1024] × [1024, 1]` is too thin
//! to tile, and goes by dot products (`dots`). `[1024, 3] × [3, 3]` has such short sums that it goes
//! element by element (`shallow`).
//!
//! A result with too few tiles to fill the device splits the contracted axis, and a second kernel
//! adds up the parts. So does one whose sums would keep a workgroup busy for too long.

pub mod attention;
mod dots;
mod ends;
mod shallow;
mod slab;
mod source;
mod tiled;
mod tiling;

use fusor_core::ir::{
    Contraction, Matmul, Matrices, ProductSink, ProductSource, RegisterType, StageBuffer, Storage, Unary,
};
use fusor_core::{DType, Result};

use self::dots::Dots;
use self::ends::Destination;
use self::shallow::Shallow;
use self::tiling::Tiling;
use crate::kernel::{IntoVal, KernelArray, Lanes, SourceBuilder, Val};
use crate::{BufferSlot, Capabilities, GpuWork, LaunchList, Parameters, rows};

pub fn add(launches: &mut LaunchList, capabilities: &Capabilities, task: &Matmul) -> Result<()> {
    let (shallow, plain) = (Shallow::new(task), Contraction::plain(task.clone()));
    let is_thin = task.m.min(task.n) <= 2 || task.m.max(task.n) <= 8;
    if shallow.is_none() && !is_thin && Tiling::new(capabilities, &plain, true).is_some() {
        return add_contraction(launches, capabilities, &plain);
    }
    let dots = Dots::new(capabilities, task);
    let part_len = if shallow.is_some() { task.k } else { dots.part_len(capabilities, task) };
    in_parts(launches, capabilities, &plain, part_len, |launches, partials| {
        let (parts, (slot, output)) =
            (task.k.div_ceil(part_len), partials.unwrap_or((BufferSlot::Task(2), task.dtype)));
        let reach = task.span(0).max(task.span(1)).max(parts * matrices(task) * task.m * task.n).max(task.k);
        let index = capabilities.index_type(reach)?;
        let signature = MatmulSignature { input: task.dtype, output, index, batch_axes: task.batch.len() };
        let (buffers, parameters) =
            ([BufferSlot::Task(0), BufferSlot::Task(1), slot], parameters(task, index, part_len));
        // A workgroup's work is for each step along the contracted axis.
        let work = if let Some(shallow) = shallow {
            let grid = capabilities.flat_grid(shallow.groups(capabilities, task))?;
            launches.add("matmul by short sums", (shallow, signature), grid, &buffers, parameters);
            shallow.work(capabilities, task)
        } else {
            let grid = capabilities.flat_grid(dots.groups(task) * parts)?;
            launches.add("matmul by dot products", (dots, signature), grid, &buffers, parameters);
            dots.work(task)
        };
        launches.weigh_groups(work * part_len.min(task.k));
        Ok(())
    })
}

pub fn add_contraction(
    launches: &mut LaunchList,
    capabilities: &Capabilities,
    task: &Contraction,
) -> Result<()> {
    let tiling = Tiling::new(capabilities, task, true).expect("the least tile fits 16 threads");
    in_parts(launches, capabilities, task, tiling.part_len, |launches, partials| {
        tiled::add(
            launches,
            capabilities,
            (task, &tiling),
            partials.map_or(Destination::Sink, |(slot, dtype)| Destination::Partials(slot, dtype)),
        )
    })
}

/// Adds the kernel for `target -= product`. The target has contiguous rows in the launch's first buffer, and the operands are in these `entries`.
pub(super) fn subtract(
    launches: &mut LaunchList,
    capabilities: &Capabilities,
    product: Matmul,
    entries: [usize; 2],
    target: &Matrices,
) -> Result<()> {
    let task = Contraction { sources: entries.map(ProductSource::Stored), ..Contraction::plain(product) };
    let tiling = Tiling::new(capabilities, &task, false).expect("the least tile fits 16 threads");
    tiled::add(launches, capabilities, (&task, &tiling), Destination::TakenFrom(target))
}

/// Adds the kernel of `multiply`. If the sums have several parts, it is told where to leave them, and further kernels add them up.
fn in_parts(
    launches: &mut LaunchList,
    capabilities: &Capabilities,
    Contraction { product, sink, .. }: &Contraction,
    part_len: usize,
    multiply: impl FnOnce(&mut LaunchList, Option<(BufferSlot, DType)>) -> Result<()>,
) -> Result<()> {
    let (parts, results) = (product.k.div_ceil(part_len), matrices(product) * product.m * product.n);
    if parts == 1 {
        return multiply(launches, None);
    }
    let wide = if product.dtype == DType::F64 { DType::F64 } else { DType::F32 };
    let partials = launches.add_scratch(parts * results * wide.size());
    multiply(launches, Some((partials, wide)))?;
    let index = capabilities.index_type(parts * results)?;
    let signature = MatmulSignature { input: wide, output: product.dtype, index, batch_axes: 0 };
    let whole = match sink {
        &ProductSink::Stored(entry) => BufferSlot::Task(entry),
        ProductSink::Mapped(_) => launches.add_scratch(results * product.dtype.size()),
    };
    dots::add_sum(launches, capabilities, signature, [parts, results], [partials, whole])?;
    let ProductSink::Mapped(stage) = sink else { return Ok(()) };
    let slot = |buffer: &StageBuffer| {
        if let &StageBuffer::Bound(entry) = buffer { BufferSlot::Task(entry) } else { whole }
    };
    let slots = stage.buffers.iter().map(slot).collect();
    rows::add_stages(launches, &stage.stencil.program, &stage.stencil.geometry, slots, capabilities)
}

/// The type of the products and sums.
fn sum_type(dtype: DType) -> RegisterType {
    if dtype == DType::F64 { RegisterType::F64 } else { RegisterType::F32 }
}

fn widen(dtype: DType, stored: Val<'_>) -> Val<'_> {
    match dtype {
        DType::F16 => stored.builder().unary(Unary::FromHalf, stored),
        DType::BF16 => (stored << 16).bitcast(RegisterType::F32),
        _ => stored,
    }
}

fn narrow(dtype: DType, sum: Val<'_>) -> Val<'_> {
    match dtype {
        DType::F16 => sum.builder().unary(Unary::ToHalf, sum),
        DType::BF16 => {
            let bits = sum.bitcast(RegisterType::U32);
            sum.is_nan().select(bits.like(0x7fc0), (bits + 0x7fff + (bits >> 16 & 1)) >> 16)
        }
        _ => sum,
    }
}

fn matrices(task: &Matmul) -> usize {
    task.batch.iter().product()
}

/// The work of `products` terms of sums, whose factors take `loads` elements from memory.
fn work(task: &Matmul, products: usize, loads: usize) -> GpuWork {
    GpuWork::instructions(products, sum_type(task.dtype)) + GpuWork::bytes(task.dtype.size()) * loads
}

/// The work of a library's product, whose tiles are taken to be at least 64 wide.
pub fn library_work(task: &Matmul) -> GpuWork {
    const SIDE: usize = 64;
    work(task, SIDE * SIDE, SIDE) * task.m.div_ceil(SIDE) * task.n.div_ceil(SIDE) * task.k * matrices(task)
}

/// Whether runs of so many `lanes` along an axis of this `stride` and `extent` are aligned vectors.
fn has_vectors(side: &Matrices, lanes: usize, stride: usize, extent: usize, other_stride: usize) -> bool {
    stride == 1
        && [side.offset, extent, other_stride]
            .iter()
            .chain(&side.batch_strides)
            .all(|n| n.is_multiple_of(lanes))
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

/// What the kernels without tiles take.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct MatmulSignature {
    input: DType,
    output: DType,
    index: RegisterType,
    batch_axes: usize,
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
