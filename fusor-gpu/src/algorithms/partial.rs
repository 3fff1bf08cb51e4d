//! The running value that the threads of a scan pass to one another. It is one number, except in a product
//! of floats, which keeps its exponent apart so that no part overflows alone.

use std::marker::PhantomData;

use fusor_core::ir::{MathFn, MathFn2, Reduction, Unary};

use super::team::Monoid;
use crate::kernel::{KernelArray, Lanes, SourceBuilder, Val, Var};

/// What a run of elements comes to. It has `FIELDS` numbers of the elements' type.
pub trait PartialScan<'k>: Copy {
    const FIELDS: usize;

    fn of_element(element: Val<'k>) -> Self;
    fn to_element(self) -> Val<'k>;
    fn field(self, index: usize) -> Val<'k>;
    fn from_fields(field: impl FnMut(usize) -> Val<'k>) -> Self;
    fn identity(monoid: Monoid, k: &'k SourceBuilder) -> Self;
    fn combine(monoid: Monoid, a: Self, b: Self) -> Self;

    /// Whether it is less than `other`, and stays so when both are combined with one more.
    fn is_below(self, other: Self) -> Val<'k>;

    fn builder(self) -> &'k SourceBuilder {
        self.field(0).builder()
    }

    fn fields(self) -> Lanes<'k> {
        (0..Self::FIELDS).map(|index| self.field(index)).collect()
    }

    fn map(self, mut change: impl FnMut(Val<'k>) -> Val<'k>) -> Self {
        Self::from_fields(|index| change(self.field(index)))
    }

    /// This where `condition` holds, and else `other`.
    fn or_else(self, condition: Val<'k>, other: Self) -> Self {
        Self::from_fields(|index| condition.select(self.field(index), other.field(index)))
    }

    /// What `then` gives where `condition` holds, which is the only place it runs; else this.
    fn unless(self, condition: Val<'k>, then: impl FnOnce() -> Self) -> Self {
        let result = Held::new(self);
        self.builder().when(condition, || result.set(then()));
        result.get()
    }

    /// Number `index` of an array that holds the fields of each side by side.
    fn load(array: KernelArray<'k>, index: Val<'k>) -> Self {
        Self::from_fields(|field| array.skip(field).load(index * Self::FIELDS))
    }

    /// The inverse of [`load`](Self::load).
    fn store(self, array: KernelArray<'k>, index: Val<'k>) {
        (0..Self::FIELDS).for_each(|field| array.skip(field).store(index * Self::FIELDS, self.field(field)));
    }
}

/// A variable that holds a [`PartialScan`].
pub struct Held<'k, P>(Vec<Var<'k>>, PhantomData<P>);

impl<'k, P: PartialScan<'k>> Held<'k, P> {
    pub fn new(value: P) -> Self {
        Self(value.fields().into_iter().map(|field| value.builder().var(field)).collect(), PhantomData)
    }

    pub fn get(&self) -> P {
        P::from_fields(|index| self.0[index].get())
    }

    pub fn set(&self, value: P) {
        self.0.iter().zip(value.fields()).for_each(|(field, value)| field.set(value));
    }
}

impl<'k> PartialScan<'k> for Val<'k> {
    const FIELDS: usize = 1;

    fn of_element(element: Val<'k>) -> Self {
        element
    }

    fn to_element(self) -> Val<'k> {
        self
    }

    fn field(self, _: usize) -> Val<'k> {
        self
    }

    fn from_fields(mut field: impl FnMut(usize) -> Val<'k>) -> Self {
        field(0)
    }

    fn identity(monoid: Monoid, k: &'k SourceBuilder) -> Self {
        match monoid.op {
            // Adding 0.0 would turn -0.0 positive.
            Reduction::Sum if monoid.ty.is_float() => k.constant(monoid.ty, -0.0),
            op => k.identity(op, monoid.ty),
        }
    }

    fn combine(monoid: Monoid, a: Self, b: Self) -> Self {
        a.builder().combine(monoid.op, a, b)
    }

    fn is_below(self, other: Self) -> Val<'k> {
        self.lt(other)
    }
}

/// A product of floats, `significand * 2^exponent`. The product of a run of elements may be out of range
/// where the running product is not: that of 100 to 199 is infinite, but not once 0 has come before.
#[derive(Clone, Copy)]
pub struct ScaledProduct<'k> {
    /// Its size is from 1 to 2, unless it is zero, infinite or NaN.
    significand: Val<'k>,
    exponent: Val<'k>,
}

impl<'k> PartialScan<'k> for ScaledProduct<'k> {
    const FIELDS: usize = 2;

    fn of_element(element: Val<'k>) -> Self {
        let [significand, exponent] =
            [MathFn::Significand, MathFn::Exponent].map(|part| element.builder().function(part, element));
        Self { significand, exponent }
    }

    fn to_element(self) -> Val<'k> {
        self.builder().function2(MathFn2::Ldexp, self.significand, self.exponent)
    }

    fn field(self, index: usize) -> Val<'k> {
        [self.significand, self.exponent][index]
    }

    fn from_fields(mut field: impl FnMut(usize) -> Val<'k>) -> Self {
        Self { significand: field(0), exponent: field(1) }
    }

    fn identity(monoid: Monoid, k: &'k SourceBuilder) -> Self {
        Self { significand: k.constant(monoid.ty, 1.0), exponent: k.constant(monoid.ty, 0.0) }
    }

    fn combine(_: Monoid, a: Self, b: Self) -> Self {
        let (significand, exponent) = (a.significand * b.significand, a.exponent + b.exponent);
        let carries = a.builder().unary(Unary::Abs, significand).ge(2.0);
        Self { significand: significand * 0.5, exponent: exponent + 1.0 }
            .or_else(carries, Self { significand, exponent })
    }

    /// Only positive, finite products are compared.
    fn is_below(self, other: Self) -> Val<'k> {
        let is_ordinary = |x: Self| x.significand.ge(1.0) & x.significand.lt(2.0);
        let by_significand = self.exponent.eq(other.exponent) & self.significand.lt(other.significand);
        is_ordinary(self) & is_ordinary(other) & (self.exponent.lt(other.exponent) | by_significand)
    }
}
