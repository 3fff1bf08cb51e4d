//! Matrix products by cuBLAS.

use std::ffi::{c_int, c_void};
use std::ptr::{from_ref, null_mut};

use cudarc::driver::sys;
use fusor_core::ir::{Matmul, Matrices, Task};
use fusor_core::{DType, Result, error};
use fusor_gpu::driver::{LibraryCall, Slice};
use parking_lot::Mutex;

use crate::driver::Cuda;
use crate::library::{Component, functions};
use crate::stream::CudaStream;

functions! { Api {
    create = "cublasCreate_v2"(*mut *mut c_void);
    set_stream = "cublasSetStream_v2"(*mut c_void, *mut c_void);
    set_math_mode = "cublasSetMathMode"(*mut c_void, c_int);
    gemm_listed = "cublasGemmBatchedEx"(
        *mut c_void, c_int, c_int, c_int, c_int, c_int,
        *const c_void, u64, c_int, c_int, u64, c_int, c_int,
        *const c_void, u64, c_int, c_int, c_int, c_int, c_int,
    );
    gemm_strided = "cublasGemmStridedBatchedEx"(
        *mut c_void, c_int, c_int, c_int, c_int, c_int,
        *const c_void, u64, c_int, c_int, i64, u64, c_int, c_int, i64,
        *const c_void, u64, c_int, c_int, i64, c_int, c_int, c_int,
    );
}}

// From library_types.h and cublas_api.h.
const CUDA_R_32F: c_int = 0;
const CUDA_R_64F: c_int = 1;
const CUDA_R_16F: c_int = 2;
const CUDA_R_16BF: c_int = 14;
const CUBLAS_COMPUTE_32F: c_int = 68;
const CUBLAS_COMPUTE_64F: c_int = 70;
const CUBLAS_GEMM_DEFAULT: c_int = -1;
/// The default mode, which has no TF32, less its leave to add partial sums in 16 bits.
const CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION: c_int = 16;

/// Batch axes that do not merge take a list of every matrix's address, which each launch uploads.
const MOST_LISTED: usize = 1 << 16;
/// The bytes of cuBLAS's widest access.
const VECTOR_BYTES: usize = 16;
/// The driver queues an upload of this size from ordinary memory without waiting for the stream.
const QUEUED_BYTES: usize = 64 << 10;

pub(crate) struct Cublas(Api);

/// cuBLAS on one device's stream.
pub(crate) struct Handle {
    api: &'static Api,
    raw: Mutex<*mut c_void>,
}

// SAFETY: a handle may be used from any thread, and the lock lets one at a time do so.
unsafe impl Send for Handle {}
// SAFETY: as above.
unsafe impl Sync for Handle {}

impl Cublas {
    pub fn load(driver: u32) -> Result<Self, String> {
        Api::find(Component::Cublas.load(driver)?.0, "").map(Self)
    }

    /// A handle for the life of the process. The stream's context must be current.
    pub fn handle(&'static self, stream: *mut c_void) -> Option<Handle> {
        let (api, mut raw) = (&self.0, null_mut());
        // SAFETY: the handle is used only once it has been made, and the stream is never destroyed.
        let ready = unsafe {
            (api.create)(&mut raw) == 0
                && (api.set_stream)(raw, stream) == 0
                && (api.set_math_mode)(raw, CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION) == 0
        };
        ready.then(|| Handle { api, raw: Mutex::new(raw) })
    }
}

/// A stack of matrices as cuBLAS takes it. cuBLAS is column-major, so it sees a row-major matrix as
/// its transpose, and computes `Cᵀ = Bᵀ Aᵀ`.
#[derive(Debug, PartialEq)]
struct GemmOperand {
    transposed: bool,
    leading: c_int,
    batch_stride: i64,
}

impl GemmOperand {
    /// `None` unless rows or columns are contiguous and do not overlap.
    fn new(matrices: &Matrices, rows: usize, columns: usize) -> Option<Self> {
        let leading = |(lines, line_stride), (len, stride)| {
            let leading = if lines == 1 { len } else { line_stride };
            ((len == 1 || stride == 1) && leading >= len).then_some(leading)
        };
        let (rows, columns) = ((rows, matrices.row_stride), (columns, matrices.column_stride));
        let (transposed, leading) = match leading(rows, columns) {
            Some(leading) => (false, leading),
            None => (true, leading(columns, rows)?),
        };
        let batch_stride = matrices.batch_strides.last().map_or(0, |&stride| stride as i64);
        Some(Self { transposed, leading: leading.try_into().ok()?, batch_stride })
    }
}

/// Where each matrix of a stack starts, in bytes. `None` if one is aligned less than its lines are:
/// cuBLAS cannot see listed addresses, and picks the width of its accesses by the leading dimension.
fn list_starts(
    batch: &[usize],
    offset: usize,
    strides: &[usize],
    leading: c_int,
    size: usize,
) -> Option<Vec<u64>> {
    let alignment = VECTOR_BYTES.min(size << leading.trailing_zeros());
    let starts = batch.iter().zip(strides).fold(vec![offset * size], |starts, (&extent, stride)| {
        starts.iter().flat_map(|start| (0..extent).map(move |i| start + i * stride * size)).collect()
    });
    starts.into_iter().map(|start| start.is_multiple_of(alignment).then_some(start as u64)).collect()
}

/// Up to this many products take less time than the host needs to call cuBLAS, which no graph replays.
const BRIEF_PRODUCTS: usize = 1 << 27;

/// Whether cuBLAS's tiles would be mostly empty, or calling it or uploading a list would cost more than it gains.
fn is_better_generated(task: &Matmul) -> bool {
    let (side, is_listed) = (task.m.min(task.n), task.batch.len() > 1);
    let is_small = side <= 2 || task.m.max(task.n).max(task.k) <= 32 || (is_listed && task.k <= 128);
    let products = task
        .batch
        .iter()
        .chain([&task.m, &task.n, &task.k])
        .fold(1, |all: usize, &own| all.saturating_mul(own));
    // The other types have tensor cores to make up for that.
    side.max(task.k) <= 16 || (task.dtype == DType::F32 && (is_small || products <= BRIEF_PRODUCTS))
}

pub(crate) struct CublasGemm {
    task: Matmul,
    /// `m`, `n`, `k` and the number of matrices.
    extents: [c_int; 4],
    left: GemmOperand,
    right: GemmOperand,
    /// Room for the address of every matrix, unless they are evenly spaced.
    scratch: Option<usize>,
}

impl CublasGemm {
    /// `None` for a product that cuBLAS cannot do, or does badly.
    pub fn new(task: &Matmul) -> Option<Self> {
        let &Matmul { m, n, k, .. } = task;
        let (count, is_listed) = (task.batch.iter().product::<usize>(), task.batch.len() > 1);
        if is_better_generated(task) || (is_listed && count > MOST_LISTED) {
            return None;
        }
        let narrow = |extent: usize| c_int::try_from(extent).ok();
        let extents = [narrow(m)?, narrow(n)?, narrow(k)?, narrow(count)?];
        let (left, right) = (GemmOperand::new(&task.left, m, k)?, GemmOperand::new(&task.right, k, n)?);
        let scratch = is_listed.then_some(3 * count * size_of::<u64>());
        Some(Self { task: task.clone(), extents, left, right, scratch })
            .filter(|gemm| !is_listed || gemm.starts().is_some())
    }

    /// [`list_starts`] of both inputs and the result. Each launch lists them again, since a cached plan
    /// that kept them could hold megabytes.
    fn starts(&self) -> Option<[Vec<u64>; 3]> {
        let (task, size) = (&self.task, self.task.dtype.size());
        let list = |side: &Matrices, operand: &GemmOperand| {
            list_starts(&task.batch, side.offset, &side.batch_strides, operand.leading, size)
        };
        let [_, n, _, count] = self.extents;
        let results = list_starts(&[count as usize], 0, &[task.m * task.n], n, size);
        Some([list(&task.left, &self.left)?, list(&task.right, &self.right)?, results?])
    }
}

/// Queues the upload of `addresses` to `table`.
///
/// # Safety
/// `table` has room for them.
unsafe fn upload(stream: CudaStream, addresses: &[u64], table: u64) -> Result<()> {
    addresses.chunks(QUEUED_BYTES / size_of::<u64>()).enumerate().try_for_each(|(number, chunk)| {
        let target = table + (number * QUEUED_BYTES) as u64;
        // SAFETY: the driver has read memory that is not pinned by the time it returns.
        stream.check(unsafe {
            sys::cuMemcpyHtoDAsync_v2(target, chunk.as_ptr().cast(), size_of_val(chunk), stream.raw)
        })
    })
}

impl LibraryCall<Cuda> for CublasGemm {
    fn name(&self) -> String {
        let [m, n, k, count] = self.extents;
        format!("cuBLAS {} gemm, {count} of {m}×{k} by {k}×{n}", self.task.dtype)
    }

    fn scratch(&self) -> &[usize] {
        self.scratch.as_slice()
    }

    unsafe fn launch(&self, cuda: &Cuda, buffers: &[Slice<'_, Cuda>]) -> Result<()> {
        // SAFETY: the caller's promise is passed on.
        cuda.note_refusal(|| Task::Matmul(self.task.clone()), unsafe { self.multiply(cuda, buffers) })
    }
}

impl CublasGemm {
    /// # Safety
    /// As for [`LibraryCall::launch`].
    unsafe fn multiply(&self, cuda: &Cuda, buffers: &[Slice<'_, Cuda>]) -> Result<()> {
        let stream = cuda.stream.bind()?;
        let handle = cuda.cublas().ok_or_else(|| error::driver(stream.device, "cuBLAS did not start"))?;
        let (element, compute) = match self.task.dtype {
            DType::F16 => (CUDA_R_16F, CUBLAS_COMPUTE_32F),
            DType::BF16 => (CUDA_R_16BF, CUBLAS_COMPUTE_32F),
            DType::F64 => (CUDA_R_64F, CUBLAS_COMPUTE_64F),
            _ => (CUDA_R_32F, CUBLAS_COMPUTE_32F),
        };
        let one = if self.task.dtype == DType::F64 { from_ref(&1f64).cast() } else { from_ref(&1f32).cast() };
        let zero = from_ref(&0f64).cast();
        let ([m, n, k, count], left, right) = (self.extents, &self.left, &self.right);
        let address = |position: usize| buffers[position].0.address(buffers[position].1);
        let raw = handle.raw.lock();
        #[rustfmt::skip]
        let status = match self.scratch.and_then(|_| self.starts()) {
            None => {
                let offsets = [self.task.left.offset, self.task.right.offset, 0];
                let [a, b, c] = [0, 1, 2].map(|i| address(i) + (offsets[i] * self.task.dtype.size()) as u64);
                // SAFETY: the layouts describe the task's own elements, which the buffers cover.
                unsafe {
                    (handle.api.gemm_strided)(
                        *raw, right.transposed.into(), left.transposed.into(), n, m, k, one,
                        b, element, right.leading, right.batch_stride,
                        a, element, left.leading, left.batch_stride, zero,
                        c, element, n, i64::from(m) * i64::from(n), count, compute, CUBLAS_GEMM_DEFAULT,
                    )
                }
            }
            Some(starts) => {
                let list = |i: usize| starts[i].iter().map(move |start| address(i) + start);
                let addresses: Vec<u64> = (0..3).flat_map(list).collect();
                let [a, b, c] = [0, 1, 2].map(|i| address(3) + i * size_of_val(&*starts[0]) as u64);
                // SAFETY: as above, and the fourth buffer is the one that `scratch` asked for.
                unsafe {
                    upload(*stream, &addresses, a)?;
                    (handle.api.gemm_listed)(
                        *raw, right.transposed.into(), left.transposed.into(), n, m, k, one,
                        b, element, right.leading, a, element, left.leading, zero,
                        c, element, n, count, compute, CUBLAS_GEMM_DEFAULT,
                    )
                }
            }
        };
        stream.check_library(Component::Cublas, status)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn operand(shape: [usize; 2], [row_stride, column_stride]: [usize; 2]) -> Option<(bool, c_int)> {
        let matrices = Matrices { offset: 0, batch_strides: Default::default(), row_stride, column_stride };
        GemmOperand::new(&matrices, shape[0], shape[1]).map(|operand| (operand.transposed, operand.leading))
    }

    #[test]
    fn takes_only_layouts_with_a_valid_leading_dimension() {
        assert_eq!(operand([3, 5], [8, 1]), Some((false, 8)));
        assert_eq!(operand([3, 5], [1, 4]), Some((true, 4)));
        assert_eq!(operand([1, 5], [0, 1]), Some((false, 5)));
        assert_eq!(operand([1, 5], [0, 7]), Some((true, 7)));
        assert_eq!(operand([3, 1], [2, 0]), Some((false, 2)));
        assert_eq!(operand([3, 5], [0, 1]), None, "broadcast rows");
        assert_eq!(operand([3, 5], [1, 1]), None, "sliding windows");
        assert_eq!(operand([3, 5], [10, 2]), None, "stepped columns");
    }

    #[test]
    fn lists_only_matrices_that_are_aligned_as_their_lines_are() {
        assert_eq!(list_starts(&[2, 3], 4, &[100, 8], 24, 4), Some(vec![16, 48, 80, 416, 448, 480]));
        assert_eq!(list_starts(&[2, 2], 0, &[0, 9], 3, 2), Some(vec![0, 18, 0, 18]));
        assert_eq!(list_starts(&[2, 2], 0, &[96, 6], 12, 4), None);
    }
}
