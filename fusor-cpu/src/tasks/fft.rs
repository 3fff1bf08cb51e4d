//! Fourier transforms by rustfft and realfft, with the rows shared between threads.

use std::sync::Arc;

use fusor_core::backend::{KernelReport, Launch, Prepared};
use fusor_core::dtype::Ty;
use fusor_core::task::{Fft, FftKind};
use fusor_core::{Result, error};
use fusor_fft::{Complex, ComplexToReal, FftDirection, FftError, Plans, RealToComplex};

use super::{Buffer, GRAIN, Pieces, report, try_run_with, working_memory};
use crate::backend::DEVICE;

pub(super) fn prepare(task: Fft) -> Option<Box<dyn Prepared>> {
    Some(match task.ty {
        Ty::F32 => Box::new(Transform::<f32>::new(task)),
        Ty::F64 => Box::new(Transform::<f64>::new(task)),
        _ => return None,
    })
}

enum Plan<T> {
    Complex(Arc<dyn fusor_fft::Fft<T>>),
    FromReal(Arc<dyn RealToComplex<T>>),
    ToReal(Arc<dyn ComplexToReal<T>>),
}

struct Transform<T> {
    task: Fft,
    plan: Plan<T>,
}

impl<T: Plans> Transform<T> {
    fn new(task: Fft) -> Self {
        let plan = match task.kind {
            FftKind::Forward => Plan::Complex(T::complex(task.len, FftDirection::Forward)),
            FftKind::Inverse => Plan::Complex(T::complex(task.len, FftDirection::Inverse)),
            FftKind::RealForward => Plan::FromReal(T::from_real(task.len)),
            FftKind::RealInverse => Plan::ToReal(T::to_real(task.len)),
        };
        Self { task, plan }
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
        let (input, output) = (Buffer::<I>::of(&launch.buffers[0]), Buffer::<O>::of(&launch.buffers[1]));
        let jobs = Pieces::new(self.task.rows, GRAIN / 2 / self.task.len);
        let room = || Ok((working_memory(input_len)?, working_memory(scratch_len)?));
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

impl<T: Plans> Prepared for Transform<T> {
    unsafe fn launch(&self, launch: Launch<'_>) -> Result<()> {
        let (len, bins) = (self.task.len, self.task.len / 2 + 1);
        // SAFETY: the caller's promise, and each kind's rows are as `FftKind` describes them.
        unsafe {
            match &self.plan {
                Plan::Complex(plan) => self.for_each_row(
                    launch,
                    [len, len, plan.get_outofplace_scratch_len()],
                    |row, out, scratch| {
                        plan.process_outofplace_with_scratch(row, out, scratch);
                        Ok(())
                    },
                ),
                Plan::FromReal(plan) => {
                    self.for_each_row(launch, [len, bins, plan.get_scratch_len()], |row, out, scratch| {
                        plan.process_with_scratch(row, out, scratch)
                    })
                }
                Plan::ToReal(plan) => {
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
