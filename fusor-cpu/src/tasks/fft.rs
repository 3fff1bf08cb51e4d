//! Fourier transforms by rustfft and realfft, with the rows shared between threads.

use std::marker::PhantomData;
use std::sync::Arc;

use fusor_core::ir::{Fft, FftKind, RegisterType};
use fusor_core::runtime::{Counters, Headroom, KernelReport, Launch, Prepared, Tables};
use fusor_core::{Result, error};
use fusor_fft::{Complex, ComplexToReal, FftDirection, FftError, Plans, RealToComplex};

use super::fft_bytes::plan_bytes;
use super::{GRAIN, Pieces, SharedSlice, Working, report};
use crate::backend::DEVICE;
use crate::pool::try_run_with;

pub(super) fn prepare(task: Fft, counters: Arc<Counters>) -> Option<Box<dyn Prepared>> {
    Some(match task.ty {
        RegisterType::F32 => Box::new(PreparedFft::<f32> { task, counters, float: PhantomData }),
        RegisterType::F64 => Box::new(PreparedFft::<f64> { task, counters, float: PhantomData }),
        _ => return None,
    })
}

enum RustfftPlan<T> {
    Complex(Arc<dyn fusor_fft::Fft<T>>),
    FromReal(Arc<dyn RealToComplex<T>>),
    ToReal(Arc<dyn ComplexToReal<T>>),
}

/// It holds no tables: the device's account does, where they are shared, bounded and trimmed.
struct PreparedFft<T> {
    task: Fft,
    counters: Arc<Counters>,
    float: PhantomData<T>,
}

impl<T: Plans> PreparedFft<T> {
    fn plan(&self) -> Result<Tables<'_, RustfftPlan<T>>> {
        let (account, Fft { kind, len, .. }) = (&self.counters.account, self.task);
        let [held, passing] = plan_bytes(self.task);
        // One plan serves any number of rows.
        account.tables(DEVICE, Fft { rows: 1, ..self.task }, held, || {
            let (_passing, most) = (account.reserve(DEVICE, passing)?, held.saturating_add(passing));
            let _headroom = account.obtain(DEVICE, most, || Headroom::find(most))?;
            Ok(match kind {
                FftKind::Forward => RustfftPlan::Complex(T::complex(len, FftDirection::Forward)),
                FftKind::Inverse => RustfftPlan::Complex(T::complex(len, FftDirection::Inverse)),
                FftKind::RealForward => RustfftPlan::FromReal(T::from_real(len)),
                FftKind::RealInverse => RustfftPlan::ToReal(T::to_real(len)),
            })
        })
    }

    /// Calls `transform` with a copy of each row, which it may spoil, the row's output, and scratch.
    ///
    /// # Safety
    /// As for [`Prepared::launch`], with rows of these lengths and types.
    unsafe fn for_each_row<I: Copy + Default + Send + Sync, O: Send>(
        &self,
        launch: Launch<'_>,
        [input_len, output_len, scratch_len]: [usize; 3],
        transform: impl Fn(&mut [I], &mut [O], &mut [Complex<T>]) -> Result<(), FftError> + Sync,
    ) -> Result<()> {
        let (input, output) =
            (SharedSlice::<I>::of(&launch.buffers[0]), SharedSlice::<O>::of(&launch.buffers[1]));
        let jobs = Pieces::new(self.task.rows, GRAIN / 2 / self.task.len);
        let account = &self.counters.account;
        let room = || Ok((Working::new(account, input_len)?, Working::new(account, scratch_len)?));
        try_run_with(jobs.count(), room, |(copy, scratch), job| {
            jobs.get(job).try_for_each(|row| {
                // SAFETY: the bindings cover the task, and each row has its own part of the output.
                let (source, target) = unsafe {
                    (input.part(row * input_len, input_len), output.part_mut(row * output_len, output_len))
                };
                copy.copy_from_slice(source);
                transform(copy, target, scratch).map_err(|cause| error::driver(DEVICE, cause))
            })
        })
    }
}

impl<T: Plans> Prepared for PreparedFft<T> {
    unsafe fn launch(&self, launch: Launch<'_>) -> Result<()> {
        let (len, bins) = (self.task.len, self.task.len / 2 + 1);
        let plan = self.plan()?;
        // SAFETY: the caller's promise, and each kind's rows are as `FftKind` describes them.
        unsafe {
            match &*plan {
                RustfftPlan::Complex(plan) => self.for_each_row(
                    launch,
                    [len, len, plan.get_outofplace_scratch_len()],
                    |row, out, scratch| {
                        plan.process_outofplace_with_scratch(row, out, scratch);
                        Ok(())
                    },
                ),
                RustfftPlan::FromReal(plan) => {
                    self.for_each_row(launch, [len, bins, plan.get_scratch_len()], |row, out, scratch| {
                        plan.process_with_scratch(row, out, scratch)
                    })
                }
                RustfftPlan::ToReal(plan) => {
                    let lengths = [bins, len, plan.get_scratch_len()];
                    self.for_each_row(launch, lengths, |row: &mut [Complex<T>], out, scratch| {
                        row[0].im = T::zero();
                        if len % 2 == 0 {
                            row[bins - 1].im = T::zero();
                        }
                        plan.process_with_scratch(row, out, scratch)
                    })
                }
            }
        }
    }

    fn describe(&self) -> Vec<KernelReport> {
        report(format!("fft by rustfft, of {} rows of {}", self.task.rows, self.task.len))
    }
}
