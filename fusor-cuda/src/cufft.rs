//! Fourier transforms by cuFFT.

use std::ffi::{c_int, c_void};
use std::ptr::null_mut;

use cudarc::driver::sys;
use fusor_core::Result;
use fusor_core::dtype::Ty;
use fusor_core::task::{Fft, FftKind};
use fusor_gpu::driver::{LibraryCall, Slice};
use parking_lot::Mutex;

use crate::driver::Cuda;
use crate::library::{Component, functions};
use crate::stream::Stream;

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
        Api::find(Component::Cufft.load(driver)?).map(Self)
    }

    /// `None` for a transform that cuFFT refuses, or does badly.
    pub fn plan(&'static self, task: Fft, stream: Stream) -> Option<Plan> {
        let (api, mut handle, mut work) = (&self.0, 0, 0);
        stream.bind().ok()?;
        // SAFETY: it fills the integer that it is given.
        if task.len == 1 || may_mix_rows(task) || unsafe { (api.create)(&mut handle) } != 0 {
            return None;
        }
        let mut plan = Plan { api, handle: Mutex::new(handle), stream, task, scratch: Vec::new() };
        let kind = match task.kind {
            FftKind::Forward | FftKind::Inverse => CUFFT_C2C,
            FftKind::RealForward => CUFFT_R2C,
            FftKind::RealInverse => CUFFT_C2R,
        } | if task.ty == Ty::F64 { DOUBLE } else { 0 };
        let (mut len, rows) = (task.len as i64, task.rows as i64);
        // SAFETY: the handle is live, and null layouts mean contiguous rows.
        let planned = unsafe {
            (api.set_auto_allocation)(handle, 0) == 0
                && (api.plan)(handle, 1, &mut len, null_mut(), 1, 0, null_mut(), 1, 0, kind, rows, &mut work)
                    == 0
                && (api.set_stream)(handle, stream.raw.cast()) == 0
        };
        plan.scratch.push(work.max(1));
        if task.kind == FftKind::RealInverse {
            plan.scratch.push(task.rows * plan.spectrum_bytes());
        }
        planned.then_some(plan)
    }
}

/// cuFFT pairs up real rows of some lengths, such as 1001, so that one's NaN or rounding error spoils
/// the other. It has no need to for an even length of small factors.
fn may_mix_rows(Fft { kind, rows, len, .. }: Fft) -> bool {
    let rest = [2, 3, 5, 7].into_iter().fold(len, |mut rest, prime| {
        while rest.is_multiple_of(prime) {
            rest /= prime;
        }
        rest
    });
    matches!(kind, FftKind::RealForward | FftKind::RealInverse) && rows > 1 && (len % 2 == 1 || rest > 1)
}

pub(crate) struct Plan {
    api: &'static Api,
    /// Locked from setting the work area to starting the transform.
    handle: Mutex<c_int>,
    stream: Stream,
    task: Fft,
    /// The work area; then, for a real inverse, a copy of the input.
    scratch: Vec<usize>,
}

impl Plan {
    /// The size of one row of a real transform's spectrum.
    fn spectrum_bytes(&self) -> usize {
        (self.task.len / 2 + 1) * 2 * self.task.ty.size()
    }

    /// A real inverse overwrites its input, and is undefined unless the imaginary parts of the first
    /// and the Nyquist term are zero. So it gets a copy in which they are.
    unsafe fn copy_spectrum(&self, input: u64, copy: u64) -> Result<()> {
        let (stream, Fft { rows, len, ty, .. }, row) = (self.stream, self.task, self.spectrum_bytes());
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
}

impl LibraryCall<Cuda> for Plan {
    fn name(&self) -> String {
        format!("cuFFT {:?}, {} rows of {}", self.task.kind, self.task.rows, self.task.len)
    }

    fn scratch(&self) -> &[usize] {
        &self.scratch
    }

    unsafe fn launch(&self, _cuda: &Cuda, buffers: &[Slice<'_, Cuda>]) -> Result<()> {
        let stream = self.stream.bind()?;
        let address = |position: usize| buffers[position].0.address(buffers[position].1);
        let (mut input, output, work) = (address(0), address(1), address(2));
        let forward = matches!(self.task.kind, FftKind::Forward | FftKind::RealForward);
        let direction = if forward { CUFFT_FORWARD } else { CUFFT_INVERSE };
        let handle = self.handle.lock();
        // SAFETY: the buffers are the task's and those that `scratch` asked for.
        unsafe {
            if self.task.kind == FftKind::RealInverse {
                self.copy_spectrum(input, address(3))?;
                input = address(3);
            }
            stream.check_library(Component::Cufft, (self.api.set_work_area)(*handle, work))?;
            stream.check_library(Component::Cufft, (self.api.execute)(*handle, input, output, direction))
        }
    }
}

impl Drop for Plan {
    fn drop(&mut self) {
        if self.stream.finish().is_ok() {
            // SAFETY: no queued transform uses the plan's tables any more.
            unsafe { (self.api.destroy)(*self.handle.get_mut()) };
        }
    }
}
