//! Kernels that are their own keys: printed for each task, with its sizes as parameters.
//!
//! A stencil on a grid of 1000 rows tests against 999 and wraps at 1000. Each becomes a parameter where it is first used,
//! so a grid of 2000 rows prints the same text, and finds the same compiled kernel.

use std::cell::RefCell;

use fusor_core::ir::RegisterType;

use crate::kernel::{SourceBuilder, Val};
use crate::{BufferSlot, Capabilities, Dispatch, GpuWork, KernelSource, KernelSpec, LaunchList, Parameters};

/// A number of at most this magnitude is written into the source.
const SMALL: usize = 16;
/// So is any that comes after this many bytes of others, which leaves room for the planner's scalars.
const MOST_BYTES: usize = 256;

impl KernelSpec for KernelSource {
    fn source(&self, _: &Capabilities) -> KernelSource {
        self.clone()
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Given {
    Number(isize),
    /// One that is never shared with an equal one.
    Size(usize),
    /// This entry of each launch's scalars.
    Scalar(usize),
}

/// The parameters of a kernel that is being written, with their values.
pub(crate) struct Numbers<'k> {
    pub k: &'k SourceBuilder,
    given: RefCell<Vec<(Given, Val<'k>)>>,
}

impl<'k> Numbers<'k> {
    /// `k` must get no other parameters.
    pub fn new(k: &'k SourceBuilder) -> Self {
        Self { k, given: RefCell::default() }
    }

    /// `number`, wrapped to an integer type.
    pub fn of(&self, ty: RegisterType, number: isize) -> Val<'k> {
        let numbers = self.given.borrow().iter().filter(|own| matches!(own.0, Given::Number(_))).count();
        let known = self.find(Given::Number(number), ty);
        match number.unsigned_abs() <= SMALL || (known.is_none() && numbers * ty.size() >= MOST_BYTES) {
            true => self.k.constant(ty, number),
            false => self.parameter(Given::Number(number), ty),
        }
    }

    pub fn u32(&self, number: usize) -> Val<'k> {
        self.of(RegisterType::U32, number as isize)
    }

    /// A `U32` that changes with the task's size even when it is small.
    pub fn size(&self, number: usize) -> Val<'k> {
        let value = self.k.parameter(RegisterType::U32);
        self.given.borrow_mut().push((Given::Size(number), value));
        value
    }

    /// This entry of each launch's scalars.
    pub fn scalar(&self, ty: RegisterType, entry: usize) -> Val<'k> {
        match ty {
            RegisterType::Bool => self.scalar(RegisterType::U32, entry).ne(0),
            _ => self.parameter(Given::Scalar(entry), ty),
        }
    }

    fn find(&self, given: Given, ty: RegisterType) -> Option<Val<'k>> {
        self.given.borrow().iter().find(|own| own.0 == given && own.1.ty() == ty).map(|own| own.1)
    }

    fn parameter(&self, given: Given, ty: RegisterType) -> Val<'k> {
        self.find(given, ty).unwrap_or_else(|| {
            let value = self.k.parameter(ty);
            self.given.borrow_mut().push((given, value));
            value
        })
    }

    /// Prints the kernel, and adds a dispatch of `groups` workgroups that each cost `work`.
    pub fn finish<'l>(
        &self,
        launches: &'l mut LaunchList,
        name: impl Into<String>,
        (groups, work): (usize, GpuWork),
        buffers: &[BufferSlot],
    ) -> fusor_core::Result<&'l mut Dispatch> {
        let mut parameters = Parameters::default();
        for &(given, value) in self.given.borrow().iter() {
            match given {
                Given::Number(number) => parameters.push(value.ty(), number as u64),
                Given::Size(number) => parameters.push(value.ty(), number as u64),
                Given::Scalar(entry) => parameters.push_scalar(value.ty(), entry),
            }
        }
        launches.add(name, self.k.finish(), self.k.capabilities().flat_grid(groups)?, buffers, parameters);
        Ok(launches.weigh_groups(work))
    }
}
