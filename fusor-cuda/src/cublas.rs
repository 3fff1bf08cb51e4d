//! Matrix products by cuBLAS.

use std::ffi::{c_int, c_void};
use std::ptr::{from_ref, null_mut};

use fusor_core::task::{Matmul, Matrices};
use fusor_core::{DType, Result, error};
use fusor_gpu::driver::{LibraryCall, Slice};
use parking_lot::Mutex;

use crate::driver::Cuda;
use crate::library::{Component, functions};

functions! { Api {
    create = "cublasCreate_v2"(*mut *mut c_void);
    set_stream = "cublasSetStream_v2"(*mut c_void, *mut c_void);
    set_math_mode = "cublasSetMathMode"(*mut c_void, c_int);
    gemm = "cublasGemmStridedBatchedEx"(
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

/// cuBLAS's tiles are mostly empty on matrices no larger than this, where generated kernels win.
const SMALL: usize = 16;
/// Batch axes that do not merge take a call for each outer position, up to this many.
const MAX_CALLS: usize = 64;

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
        Api::find(Component::Cublas.load(driver)?).map(Self)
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
struct Operand {
    transposed: bool,
    leading: c_int,
    batch_stride: i64,
}

impl Operand {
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

pub(crate) struct Gemm {
    dtype: DType,
    /// `m`, `n`, `k` and the last batch axis.
    extents: [c_int; 4],
    left: Operand,
    right: Operand,
    /// For each call, where the left, the right and the result start, in elements.
    starts: Vec<[usize; 3]>,
}

impl Gemm {
    /// `None` for a product that cuBLAS cannot do, or does badly.
    pub fn new(task: &Matmul) -> Option<Self> {
        let &Matmul { dtype, m, n, k, .. } = task;
        let (&batch, outer) = task.batch.split_last().unwrap_or((&1, &[]));
        if m.max(n).max(k) <= SMALL || outer.iter().product::<usize>() > MAX_CALLS {
            return None;
        }
        let start = |call: usize| {
            let (mut rest, mut start) = (call, [task.left.offset, task.right.offset, call * batch * m * n]);
            for (axis, extent) in outer.iter().enumerate().rev() {
                start[0] += rest % extent * task.left.batch_strides[axis];
                start[1] += rest % extent * task.right.batch_strides[axis];
                rest /= extent;
            }
            start
        };
        let narrow = |extent: usize| c_int::try_from(extent).ok();
        Some(Self {
            dtype,
            extents: [narrow(m)?, narrow(n)?, narrow(k)?, narrow(batch)?],
            left: Operand::new(&task.left, m, k)?,
            right: Operand::new(&task.right, k, n)?,
            starts: (0..outer.iter().product()).map(start).collect(),
        })
    }
}

impl LibraryCall<Cuda> for Gemm {
    fn name(&self) -> String {
        let [m, n, k, batch] = self.extents;
        format!("cuBLAS {} gemm, {} of {m}×{k} by {k}×{n}", self.dtype, batch as usize * self.starts.len())
    }

    unsafe fn launch(&self, cuda: &Cuda, buffers: &[Slice<'_, Cuda>]) -> Result<()> {
        let stream = cuda.stream.bind()?;
        let handle = cuda.cublas().ok_or_else(|| error::driver(stream.device, "cuBLAS did not start"))?;
        let (element, compute) = match self.dtype {
            DType::F16 => (CUDA_R_16F, CUBLAS_COMPUTE_32F),
            DType::BF16 => (CUDA_R_16BF, CUBLAS_COMPUTE_32F),
            DType::F64 => (CUDA_R_64F, CUBLAS_COMPUTE_64F),
            _ => (CUDA_R_32F, CUBLAS_COMPUTE_32F),
        };
        let one = if self.dtype == DType::F64 { from_ref(&1f64).cast() } else { from_ref(&1f32).cast() };
        let zero = from_ref(&0f64).cast();
        let ([m, n, k, batch], left, right) = (self.extents, &self.left, &self.right);
        let raw = handle.raw.lock();
        for start in &self.starts {
            let [a, b, c] =
                [0, 1, 2].map(|i| buffers[i].0.address(buffers[i].1 + start[i] * self.dtype.size()));
            // SAFETY: the layouts describe the task's own elements, which the buffers cover.
            #[rustfmt::skip]
            let status = unsafe {
                (handle.api.gemm)(
                    *raw, right.transposed.into(), left.transposed.into(), n, m, k, one,
                    b, element, right.leading, right.batch_stride,
                    a, element, left.leading, left.batch_stride, zero,
                    c, element, n, i64::from(m) * i64::from(n), batch, compute, CUBLAS_GEMM_DEFAULT,
                )
            };
            stream.check_library(Component::Cublas, status)?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn operand(shape: [usize; 2], [row_stride, column_stride]: [usize; 2]) -> Option<(bool, c_int)> {
        let matrices = Matrices { offset: 0, batch_strides: Default::default(), row_stride, column_stride };
        Operand::new(&matrices, shape[0], shape[1]).map(|operand| (operand.transposed, operand.leading))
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
}
