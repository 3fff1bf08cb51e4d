//! Fourier transforms by cuFFT.

use std::ffi::{c_int, c_void};
use std::ptr::null_mut;

use cudarc::driver::sys;
use fusor_core::ir::primes::factors_above;
use fusor_core::ir::{Fft, FftKind, RegisterType, Task};
use fusor_core::runtime::Tables;
use fusor_core::{Result, error};
use fusor_gpu::driver::{LibraryCall, Slice};
use fusor_gpu::exit;
use parking_lot::Mutex;

use crate::driver::Cuda;
use crate::library::{Component, functions};
use crate::stream::CudaStream;

functions! { Api {
    create = "cufftCreate"(*mut c_int);
    destroy = "cufftDestroy"(c_int);
    set_auto_allocation = "cufftSetAutoAllocation"(c_int, c_int);
    set_stream = "cufftSetStream"(c_int, *mut c_void);
    set_work_area = "cufftSetWorkArea"(c_int, u64);
    plan = "cufftMakePlanMany64"(c_int, c_int, *mut i64, *mut i64, i64, i64, *mut i64, i64, i64, c_int, i64, *mut usize);
    execute = "cufftXtExec"(c_int, u64, u64, c_int);
}}

// From cufft.h.
const CUFFT_R2C: c_int = 0x2a;
const CUFFT_C2R: c_int = 0x2c;
const CUFFT_C2C: c_int = 0x29;
/// Turns each of those into its double-precision twin.
const DOUBLE: c_int = 0x40;
const CUFFT_FORWARD: c_int = -1;
const CUFFT_INVERSE: c_int = 1;

pub(crate) struct Cufft(Api);

impl Cufft {
    pub fn load(driver: u32) -> Result<Self, String> {
        Api::find(Component::Cufft.load(driver)?.0, "").map(Self)
    }

    fn plan(&'static self, task: Fft, stream: CudaStream) -> Result<CufftPlan> {
        let (api, mut handle, mut work) = (&self.0, 0, 0);
        let _bound = stream.bind()?;
        let check = |status| stream.check_library(Component::Cufft, status);
        // SAFETY: it fills the integer that it is given.
        check(unsafe { (api.create)(&mut handle) })?;
        let mut plan = CufftPlan { api, handle: Mutex::new(handle), stream, work: 0 };
        let kind = match task.kind {
            FftKind::Forward | FftKind::Inverse => CUFFT_C2C,
            FftKind::RealForward => CUFFT_R2C,
            FftKind::RealInverse => CUFFT_C2R,
        } | if task.ty == RegisterType::F64 { DOUBLE } else { 0 };
        let (mut len, rows) = (task.len as i64, task.rows as i64);
        // SAFETY: the handle is live, and null layouts mean contiguous rows.
        unsafe {
            check((api.set_auto_allocation)(handle, 0))?;
            check((api.plan)(
                handle,
                1,
                &mut len,
                null_mut(),
                1,
                0,
                null_mut(),
                1,
                0,
                kind,
                rows,
                &mut work,
            ))?;
            check((api.set_stream)(handle, stream.raw.cast()))?;
        }
        plan.work = work;
        Ok(plan)
    }

    /// The plan for `task`, which the device's account shares, bounds and trims.
    fn shared_plan<'a>(&'static self, cuda: &'a Cuda, task: Fft) -> Result<Tables<'a, CufftPlan>> {
        cuda.counters
            .account
            .tables(cuda.stream.device, task, plan_bytes(task), || self.plan(task, cuda.stream))
    }
}

/// Whether `len` is made of 2, 3, 5 and 7 alone, which are the factors that cuFFT is built on.
fn has_small_factors(len: usize) -> bool {
    factors_above(len, 7) == 1
}

/// An estimate of the device memory that a plan holds, which cuFFT does not tell: a twiddle for each
/// element, or for large factors those of a convolution and its filter.
fn plan_bytes(Fft { ty, len, .. }: Fft) -> usize {
    const LEAST: usize = 64 << 10;
    let elements = if has_small_factors(len) { len } else { len + 2 * (2 * len).next_power_of_two() };
    LEAST + elements * 2 * ty.size()
}

/// cuFFT pairs up real rows of some lengths, such as 1001, so that one's NaN or rounding error spoils
/// the other. It has no need to for an even length of small factors.
fn may_mix_rows(Fft { kind, rows, len, .. }: Fft) -> bool {
    let is_real = matches!(kind, FftKind::RealForward | FftKind::RealInverse);
    is_real && rows > 1 && (len % 2 == 1 || !has_small_factors(len))
}

struct CufftPlan {
    api: &'static Api,
    /// Locked from setting the work area to starting the transform.
    handle: Mutex<c_int>,
    stream: CudaStream,
    /// The bytes of the work area that it needs.
    work: usize,
}

/// A transform by cuFFT. It holds no plan, so that a cached one pins no device memory.
pub(crate) struct CufftTransform {
    library: &'static Cufft,
    task: Fft,
    /// The work area; then, for a real inverse, a copy of the input.
    scratch: Vec<usize>,
}

impl CufftTransform {
    /// `None` for a transform that cuFFT refuses, or does badly.
    pub fn new(library: &'static Cufft, cuda: &Cuda, task: Fft) -> Option<Self> {
        if task.len == 1 || may_mix_rows(task) {
            return None;
        }
        let work = library.shared_plan(cuda, task).ok()?.work;
        let mut transform = Self { library, task, scratch: vec![work.max(1)] };
        if task.kind == FftKind::RealInverse {
            transform.scratch.push(task.rows * transform.spectrum_bytes());
        }
        Some(transform)
    }

    /// The size of one row of a real transform's spectrum.
    fn spectrum_bytes(&self) -> usize {
        (self.task.len / 2 + 1) * 2 * self.task.ty.size()
    }

    /// A real inverse overwrites its input, and is undefined unless the imaginary parts of the first
    /// and the Nyquist term are zero. So it gets a copy in which they are.
    unsafe fn copy_spectrum(&self, stream: CudaStream, input: u64, copy: u64) -> Result<()> {
        let (Fft { rows, len, ty, .. }, row) = (self.task, self.spectrum_bytes());
        // SAFETY: the caller gives two buffers of `rows` spectra, and each zeroed part is in its row.
        unsafe {
            stream.check(sys::cuMemcpyDtoDAsync_v2(copy, input, rows * row, stream.raw))?;
            for part in [ty.size(), row - ty.size()].into_iter().take(2 - len % 2) {
                let first = copy + part as u64;
                stream.check(sys::cuMemsetD2D32Async(first, row, 0, ty.size() / 4, rows, stream.raw))?;
            }
        }
        Ok(())
    }

    /// # Safety
    /// As for [`LibraryCall::launch`].
    unsafe fn execute(&self, cuda: &Cuda, buffers: &[Slice<'_, Cuda>]) -> Result<()> {
        let stream = cuda.stream.bind()?;
        let plan = self.library.shared_plan(cuda, self.task)?;
        if plan.work > self.scratch[0] {
            return Err(error::driver(stream.device, "cuFFT planned again, and wants a larger work area"));
        }
        let address = |position: usize| buffers[position].0.address(buffers[position].1);
        let (mut input, output, work) = (address(0), address(1), address(2));
        let forward = matches!(self.task.kind, FftKind::Forward | FftKind::RealForward);
        let direction = if forward { CUFFT_FORWARD } else { CUFFT_INVERSE };
        let handle = plan.handle.lock();
        // SAFETY: the buffers are the task's and those that `scratch` asked for.
        unsafe {
            if self.task.kind == FftKind::RealInverse {
                self.copy_spectrum(*stream, input, address(3))?;
                input = address(3);
            }
            stream.check_library(Component::Cufft, (plan.api.set_work_area)(*handle, work))?;
            stream.check_library(Component::Cufft, (plan.api.execute)(*handle, input, output, direction))
        }
    }
}

impl LibraryCall<Cuda> for CufftTransform {
    fn name(&self) -> String {
        format!("cuFFT {:?}, {} rows of {}", self.task.kind, self.task.rows, self.task.len)
    }

    fn scratch(&self) -> &[usize] {
        &self.scratch
    }

    unsafe fn launch(&self, cuda: &Cuda, buffers: &[Slice<'_, Cuda>]) -> Result<()> {
        // SAFETY: the caller's promise is passed on.
        cuda.note_refusal(|| Task::Fft(self.task), unsafe { self.execute(cuda, buffers) })
    }
}

impl Drop for CufftPlan {
    fn drop(&mut self) {
        // The account drops it from any thread at any time, so it passes the gate by itself.
        if let Some(_permit) = exit::permit()
            && let Ok(_bound) = self.stream.finish()
        {
            // SAFETY: no queued transform uses the plan's tables any more.
            unsafe { (self.api.destroy)(*self.handle.get_mut()) };
        }
    }
}
