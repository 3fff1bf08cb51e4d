//! Kernels that are their own keys: printed for each task, with its sizes as parameters.
//!
//! A stencil on a grid of 1000 rows tests against 999 and wraps at 1000. Each becomes a parameter where it is first used,
//! so a grid of 2000 rows prints the same text, and finds the same compiled kernel.

use std::cell::RefCell;

use fusor_core::Result;
use fusor_core::ir::{Binary, RegisterType, Storage};

use crate::kernel::{KernelArray, SourceBuilder, Val};
use crate::{BufferSlot, Capabilities, GpuWork, KernelSource, KernelSpec, LaunchList, Parameters};

/// A number of at most this magnitude is written into the source.
const SMALL: usize = 16;
/// So is any that comes after this many bytes of others, which leaves room for the planner's scalars.
const MOST_BYTES: usize = 320;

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
    /// One of the two numbers of this divisor's [`reciprocal`].
    Reciprocal(usize, usize),
    /// This entry of each launch's scalars.
    Scalar(usize),
}

/// A kernel that is being written, with what its buffers and parameters will be.
pub(crate) struct KernelDraft<'k> {
    pub k: &'k SourceBuilder,
    /// The type of addresses.
    pub index: RegisterType,
    given: RefCell<Vec<(Given, Val<'k>)>>,
    bound: RefCell<Vec<(BufferSlot, KernelArray<'k>)>>,
}

/// Below 2^31, `n / divisor` is the high word of `2 * n` times the first, shifted right by the second.
pub(crate) fn reciprocal(divisor: u64) -> [u64; 2] {
    let shift = u128::from(divisor).next_power_of_two().ilog2();
    [(1u128 << (31 + shift)).div_ceil(divisor.into()) as u64, shift.into()]
}

impl<'k> KernelDraft<'k> {
    /// `k` must get no other buffers or parameters.
    pub fn new(k: &'k SourceBuilder, index: RegisterType) -> Self {
        Self { k, index, given: RefCell::default(), bound: RefCell::default() }
    }

    /// A buffer. Each use of one slot says the same of whether it `is_written`.
    pub fn buffer(&self, slot: BufferSlot, storage: Storage, is_written: bool) -> KernelArray<'k> {
        let known = self
            .bound
            .borrow()
            .iter()
            .find(|own| own.0 == slot && own.1.storage() == storage)
            .map(|own| own.1);
        known.unwrap_or_else(|| {
            let array = self.k.buffer(storage, is_written);
            self.bound.borrow_mut().push((slot, array));
            array
        })
    }

    /// `number`, wrapped to an integer type.
    pub fn of(&self, ty: RegisterType, number: isize) -> Val<'k> {
        match number.unsigned_abs() <= SMALL
            || (self.find(Given::Number(number), ty).is_none() && self.is_full())
        {
            true => self.k.constant(ty, number),
            false => self.parameter(Given::Number(number), ty),
        }
    }

    pub fn u32(&self, number: usize) -> Val<'k> {
        self.of(RegisterType::U32, number as isize)
    }

    /// A number of the type of addresses.
    pub fn index(&self, number: isize) -> Val<'k> {
        self.of(self.index, number)
    }

    /// A number that changes with the task's size even when it is small.
    pub fn size(&self, ty: RegisterType, number: usize) -> Val<'k> {
        self.declare(Given::Size(number), ty)
    }

    /// This entry of each launch's scalars.
    pub fn scalar(&self, ty: RegisterType, entry: usize) -> Val<'k> {
        match ty {
            RegisterType::Bool => self.scalar(RegisterType::U32, entry).ne(0),
            _ => self.parameter(Given::Scalar(entry), ty),
        }
    }

    /// The quotient and remainder of a number that is below 2^31 if it is a `U32`.
    pub fn divide(&self, number: Val<'k>, divisor: usize) -> (Val<'k>, Val<'k>) {
        let whole = self.of(number.ty(), divisor as isize);
        if whole.as_constant().is_some() || number.ty() != RegisterType::U32 {
            return number.div_rem(whole);
        }
        let [multiplier, shift] =
            [0, 1].map(|which| self.parameter(Given::Reciprocal(divisor, which), RegisterType::U32));
        let quotient = self.k.binary(Binary::MulHigh, number << 1, multiplier) >> shift;
        (quotient, number - quotient * whole)
    }

    fn is_full(&self) -> bool {
        let given = self.given.borrow();
        given
            .iter()
            .filter(|own| !matches!(own.0, Given::Scalar(_)))
            .map(|own| own.1.ty().size())
            .sum::<usize>()
            >= MOST_BYTES
    }

    fn find(&self, given: Given, ty: RegisterType) -> Option<Val<'k>> {
        self.given.borrow().iter().find(|own| own.0 == given && own.1.ty() == ty).map(|own| own.1)
    }

    fn parameter(&self, given: Given, ty: RegisterType) -> Val<'k> {
        self.find(given, ty).unwrap_or_else(|| self.declare(given, ty))
    }

    fn declare(&self, given: Given, ty: RegisterType) -> Val<'k> {
        let value = self.k.parameter(ty);
        self.given.borrow_mut().push((given, value));
        value
    }

    /// Prints the kernel, and adds a dispatch of `groups` workgroups that each cost `work`.
    pub fn finish(
        &self,
        launches: &mut LaunchList,
        name: impl Into<String>,
        groups: usize,
        work: GpuWork,
    ) -> Result<()> {
        let mut parameters = Parameters::default();
        for &(given, value) in self.given.borrow().iter() {
            match given {
                Given::Number(number) => parameters.push(value.ty(), number as u64),
                Given::Size(number) => parameters.push(value.ty(), number as u64),
                Given::Reciprocal(divisor, which) => {
                    parameters.push(value.ty(), reciprocal(divisor as u64)[which])
                }
                Given::Scalar(entry) => parameters.push_scalar(value.ty(), entry),
            }
        }
        let slots = Vec::from_iter(self.bound.borrow().iter().map(|own| own.0));
        launches.add(name, self.k.finish(), self.k.capabilities().flat_grid(groups)?, &slots, parameters);
        launches.weigh_groups(work);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reciprocal_divides_every_number_below_the_limit() {
        const LIMIT: u64 = 1 << 31;
        let near_powers = (1..31).flat_map(|power| [(1 << power) - 1, 1 << power, (1 << power) + 1]);
        for divisor in (1..2000).chain(near_powers).chain([LIMIT - 1]) {
            let [multiplier, shift] = reciprocal(divisor);
            assert!(multiplier <= u32::MAX.into());
            let last_multiple = (LIMIT - 1) / divisor * divisor;
            for n in [0, divisor - 1, divisor, last_multiple - 1, last_multiple, LIMIT - 1] {
                assert_eq!((2 * n * multiplier) >> 32 >> shift, n / divisor, "{n} / {divisor}");
            }
        }
    }
}
