//! Large factorisations by cuSOLVER.

use std::ffi::{c_int, c_void};
use std::ptr::null_mut;

use fusor_core::ir::FactorJob;
use fusor_core::{DType, Result, error};
use fusor_gpu::Routine;
use fusor_gpu::driver::{LibraryCall, Slice};
use parking_lot::Mutex;

use crate::driver::Cuda;
use crate::library::{Component, functions};

type Raw = *mut c_void;

functions! { Api {
    create = "cusolverDnCreate"(*mut Raw);
    set_stream = "cusolverDnSetStream"(Raw, Raw);
    create_jacobi = "cusolverDnCreateGesvdjInfo"(*mut Raw);
}}

// Each is looked for after the prefix of one precision.
functions! { Routines {
    getrf_size = "getrf_bufferSize"(Raw, c_int, c_int, u64, c_int, *mut c_int);
    getrf = "getrf"(Raw, c_int, c_int, u64, c_int, u64, u64, u64);
    getrs = "getrs"(Raw, c_int, c_int, c_int, u64, c_int, u64, u64, c_int, u64);
    potrf_size = "potrf_bufferSize"(Raw, c_int, c_int, u64, c_int, *mut c_int);
    potrf = "potrf"(Raw, c_int, c_int, u64, c_int, u64, c_int, u64);
    syevd_size = "syevd_bufferSize"(Raw, c_int, c_int, c_int, u64, c_int, u64, *mut c_int);
    syevd = "syevd"(Raw, c_int, c_int, c_int, u64, c_int, u64, u64, c_int, u64);
    gesvdj_size = "gesvdj_bufferSize"(Raw, c_int, c_int, c_int, c_int, u64, c_int, u64, u64, c_int, u64, c_int, *mut c_int, Raw);
    gesvdj = "gesvdj"(Raw, c_int, c_int, c_int, c_int, u64, c_int, u64, u64, c_int, u64, c_int, u64, c_int, u64, Raw);
}}

// From cublas_api.h.
const CUBLAS_FILL_MODE_LOWER: c_int = 0;
const CUBLAS_OP_N: c_int = 0;

/// cuSOLVER on one device's stream.
pub(crate) struct Solver {
    /// For `f32` and `f64`.
    routines: [Routines; 2],
    /// The handle, and the usual options of Jacobi's method.
    raw: Mutex<[Raw; 2]>,
}

// SAFETY: a handle may be used from any thread, and the lock lets one at a time do so.
unsafe impl Send for Solver {}
// SAFETY: as above.
unsafe impl Sync for Solver {}

impl Solver {
    /// For the life of the process, if it is installed and has the memory to start. The stream's context must be current.
    pub fn start(release: u32, stream: Raw) -> Option<Self> {
        let library = Component::Cusolver.load(release).ok()?.0;
        let [single, double] =
            ["cusolverDnS", "cusolverDnD"].map(|prefix| Routines::find(library, prefix).ok());
        let (api, [mut handle, mut jacobi]) = (Api::find(library, "").ok()?, [null_mut(); 2]);
        // SAFETY: each handle is used only once it has been made, and the stream is never destroyed.
        let is_ready = unsafe {
            (api.create)(&mut handle) == 0
                && (api.set_stream)(handle, stream) == 0
                && (api.create_jacobi)(&mut jacobi) == 0
        };
        is_ready.then_some(Self { routines: [single?, double?], raw: Mutex::new([handle, jacobi]) })
    }

    /// Queues `routine` on these buffers, with room for so many elements. Without buffers, it sets how many it needs.
    ///
    /// # Safety
    /// The buffers are those of a [`Routine`]'s call, and the stream's context is current.
    unsafe fn run(&self, routine: &Routine, buffers: Option<[u64; 4]>, len: &mut c_int) -> c_int {
        let (api, raw) = (&self.routines[usize::from(routine.dtype == DType::F64)], self.raw.lock());
        let ([handle, jacobi], [status, a, pivots, room]) = (*raw, buffers.unwrap_or_default());
        let ([m, n, sides], pitch, info) =
            (routine.extents.map(|own| own as c_int), routine.pitch as c_int, status + 4);
        let [next, left, right] = routine.starts.map(|start| a + (start * routine.dtype.size()) as u64);
        let vectors =
            c_int::from(matches!(routine.job, FactorJob::Svd { .. } | FactorJob::Eigh { has_vectors: true }));
        let (lower, is_thin) =
            (CUBLAS_FILL_MODE_LOWER, c_int::from(routine.job != FactorJob::Svd { is_complete: true }));
        // SAFETY: the caller's promise. A query reads no buffer.
        unsafe {
            match (routine.job, buffers.is_some()) {
                (FactorJob::Lu, false) => (api.getrf_size)(handle, m, n, a, pitch, len),
                (FactorJob::Lu, true) => match (api.getrf)(handle, m, n, a, pitch, room, pivots, info) {
                    // The pivots' own test finds the zero that this would report.
                    0 if sides > 0 => {
                        (api.getrs)(handle, CUBLAS_OP_N, n, sides, a, pitch, pivots, next, pitch, info)
                    }
                    status => status,
                },
                (FactorJob::Cholesky, false) => (api.potrf_size)(handle, lower, n, a, pitch, len),
                (FactorJob::Cholesky, true) => (api.potrf)(handle, lower, n, a, pitch, room, *len, info),
                (FactorJob::Eigh { .. }, false) => {
                    (api.syevd_size)(handle, vectors, lower, n, a, pitch, next, len)
                }
                (FactorJob::Eigh { .. }, true) => {
                    (api.syevd)(handle, vectors, lower, n, a, pitch, next, room, *len, info)
                }
                (_, false) => (api.gesvdj_size)(
                    handle, vectors, is_thin, m, n, a, pitch, next, left, pitch, right, pitch, len, jacobi,
                ),
                (_, true) => (api.gesvdj)(
                    handle, vectors, is_thin, m, n, a, pitch, next, left, pitch, right, pitch, room, *len,
                    info, jacobi,
                ),
            }
        }
    }
}

pub(crate) struct SolverCall {
    routine: Routine,
    /// The elements of its scratch, and the bytes.
    len: c_int,
    bytes: usize,
}

impl SolverCall {
    /// `None` without cuSOLVER, or for a matrix that its 32-bit sizes cannot describe.
    pub fn new(cuda: &Cuda, routine: &Routine) -> Option<Self> {
        c_int::try_from(routine.pitch * (routine.extents[1] + routine.extents[2])).ok()?;
        let (solver, _bound, mut len) = (cuda.solver()?, cuda.stream.bind().ok()?, 0);
        // SAFETY: it is only a query, and the context is current.
        let is_known = unsafe { solver.run(routine, None, &mut len) } == 0;
        is_known.then_some(Self {
            routine: *routine,
            len,
            bytes: usize::try_from(len).ok()?.max(1) * routine.dtype.size(),
        })
    }
}

impl LibraryCall<Cuda> for SolverCall {
    fn name(&self) -> String {
        format!("cuSOLVER {} {}", self.routine.dtype, self.routine.job)
    }

    fn scratch(&self) -> &[usize] {
        std::slice::from_ref(&self.bytes)
    }

    unsafe fn launch(&self, cuda: &Cuda, buffers: &[Slice<'_, Cuda>]) -> Result<()> {
        let stream = cuda.stream.bind()?;
        let solver = cuda.solver().ok_or_else(|| error::driver(stream.device, "cuSOLVER did not start"))?;
        let addresses = [0, 1, 2, 3].map(|at| buffers[at].0.address(buffers[at].1));
        // SAFETY: the caller vouches for the buffers, and the context is current.
        stream.check_library(Component::Cusolver, unsafe {
            solver.run(&self.routine, Some(addresses), &mut { self.len })
        })
    }
}
