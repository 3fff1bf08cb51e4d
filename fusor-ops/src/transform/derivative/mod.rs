//! Derivatives. Each turns a closure's function into another, which is then called like any other.
//!
//! For `grad(&x, |x| x.sin().sum(..))`, the rules go back through `sum` and `sin`, and record `cos(x) * seed`. The sum
//! is not needed, so it is never computed. What the rules record can be differentiated again.

mod custom;
mod factor;
mod flow;
mod forward;
pub(super) mod implicit;
mod loops;
mod products;
mod reverse;
mod slopes;
pub(super) mod transposes;

use std::fmt::Display;
use std::sync::Arc;

use fusor_core::ir::{Callee, Op, Type};
use fusor_core::{Error, Result};

use self::forward::or_zeros;
use self::reverse::Reversal;
use super::program::{Derivation, Program, call, flagged, spread, zeros};
use super::{Closure, batch};
use crate::check::{invalid, mismatch, misuse};
use crate::{Tensor, is_checking_finite};

/// One for each of some values: its tangent or cotangent, unless that is zero.
type Tangents = Vec<Option<Tensor>>;

/// An operation, with the values that it took and gave.
#[derive(Clone, Copy)]
struct Step<'a> {
    op: &'a Op,
    operands: &'a [Tensor],
    results: &'a [Tensor],
}

fn no_rule(what: impl Display) -> Error {
    misuse(format_args!("{what} has no derivative; give it one with `custom_jvp`, or use `stop_gradient`"))
}

/// If NaNs are being looked for, checks the tangent of a value that leaves the operation that the user called.
fn check_at_boundary(callee: &Callee, value: usize, tangent: Option<&Tensor>) -> Result<()> {
    let Some(tangent) = tangent.filter(|_| is_checking_finite()) else { return Ok(()) };
    let (function, site) = (&callee.function, callee.site_of(value));
    let mut readers =
        function.body().iter().zip(&callee.sites).filter(|(line, _)| line.operands.contains(&value));
    let is_result = function.outputs().contains(&value) || readers.any(|(_, &own)| Some(own) != site);
    if is_result { tangent.check_derivative() } else { Ok(()) }
}

/// Fails unless each of `found` has the dtype, shape and device of its place in `expected`.
fn check_alike(expected: &[Tensor], found: &[Tensor], what: &str) -> Result<()> {
    if expected.len() != found.len() {
        return Err(invalid(format_args!("{what} has {} arrays, not {}", found.len(), expected.len())));
    }
    expected.iter().zip(found).try_for_each(|(expected, found)| {
        expected.check_same_kind(found)?;
        let reason = "a tangent or cotangent must have the shape of its value";
        if expected.shape() == found.shape() {
            Ok(())
        } else {
            Err(mismatch(expected.shape(), found.shape(), reason))
        }
    })
}

impl Closure {
    /// A flag for each input and each output of its function: whether it is a float or complex, and is chosen.
    fn flags(
        &self,
        inputs: impl Fn(usize) -> bool,
        outputs: impl Fn(usize) -> bool,
    ) -> (Vec<bool>, Vec<bool>) {
        let of = |types: &[Type], is_chosen: &dyn Fn(usize) -> bool| {
            Vec::from_iter(types.iter().enumerate().map(|(at, ty)| is_chosen(at) && ty.dtype.is_inexact()))
        };
        (of(self.callee.function.inputs(), &inputs), of(&self.callee.results, &outputs))
    }

    fn own_flags(&self) -> (Vec<bool>, Vec<bool>) {
        self.flags(|at| at < self.arguments, |at| at < self.returned)
    }

    /// What it returns.
    pub fn values(&self) -> Result<Vec<Tensor>> {
        self.checked(call(self.device, &self.callee, &self.operands)?)
    }

    /// What it returns, and the tangents of that for these of its arguments.
    pub fn forward(&self, tangents: &[Tensor]) -> Result<(Vec<Tensor>, Vec<Tensor>)> {
        check_alike(&self.operands[..self.arguments], tangents, "the tangent")?;
        let (inputs, outputs) = self.own_flags();
        let program = forward::program(self.device, &self.callee, &inputs, &outputs)?;
        let mut values = program
            .unchecked_call(self.device, self.operands.iter().cloned().chain(flagged(tangents, &inputs)))?;
        let (mut tangents, values) = (values.split_off(outputs.len()), self.checked(values)?);
        program.settle(&mut tangents)?;
        let tangents = spread(&mut tangents.into_iter(), &outputs);
        Ok((values.clone(), or_zeros(&tangents, &values)))
    }

    /// The cotangents of its arguments for these of what it returns, after that itself if it `has_values`.
    pub fn reverse(&self, cotangents: &[Tensor], has_values: bool) -> Result<(Vec<Tensor>, Vec<Tensor>)> {
        let ((inputs, outputs), device) = (self.own_flags(), self.device);
        let like = Vec::from_iter(self.callee.results[..self.returned].iter().map(|ty| zeros(device, ty)));
        check_alike(&like, cotangents, "the cotangent")?;
        let program = Reversal { inputs: &inputs, outputs: &outputs, totals: &[], has_values }
            .program(device, &self.callee)?;
        let given = self.operands.iter().cloned().chain(flagged(cotangents, &outputs));
        let mut values = program.unchecked_call(device, given)?;
        let mut found = values.split_off(if has_values { outputs.len() } else { 0 });
        // The closure's own checks come first, since their failure is the cause of any other.
        let values = if has_values { self.checked(values)? } else { values };
        program.settle(&mut found)?;
        Ok((values, or_zeros(&spread(&mut found.into_iter(), &inputs), &self.operands[..self.arguments])))
    }

    /// Its one result of one element, and the gradient of that.
    pub fn value_and_gradient(&self) -> Result<(Tensor, Vec<Tensor>)> {
        let ty = &self.callee.results[0];
        if ty.len() != 1 {
            return Err(invalid(format_args!(
                "the function gave shape {:?}, not one element; reduce it, or use `vjp`",
                ty.shape
            )));
        }
        let (mut values, gradient) = self.reverse(&[zeros(self.device, ty).filled(1.0)], true)?;
        Ok((values.remove(0), gradient))
    }

    /// Of its one result in its one argument. It takes whichever mode needs fewer passes, or else the one that exists.
    pub fn jacobian(&self) -> Result<Tensor> {
        let is_reverse = self.callee.results[0].len() < self.operands[0].len();
        let program = match self.jacobian_program(is_reverse) {
            Err(first @ Error::Traced { .. }) => self.jacobian_program(!is_reverse).map_err(|_| first)?,
            program => program?,
        };
        if !self.explanations.is_empty() {
            self.values()?;
        }
        Ok(program.call(self.device, self.operands.iter().cloned())?.remove(0))
    }

    fn jacobian_program(&self, is_reverse: bool) -> Result<Arc<Program>> {
        let (device, (inputs, outputs), own) = (self.device, self.own_flags(), self.callee.function.inputs());
        let (from, to) = (&own[0], &self.callee.results[0]);
        let shape = [&to.shape[..], &from.shape].concat();
        device.check_new(to.dtype, &shape)?;
        Program::derived(
            device,
            (&self.callee, Derivation::Jacobian { is_reverse }),
            || own.into(),
            |operands| {
                let (one, seed, skipped) = match is_reverse {
                    true => (
                        Reversal { inputs: &inputs, outputs: &outputs, totals: &[], has_values: false }
                            .program(device, &self.callee)?,
                        to,
                        0,
                    ),
                    false => {
                        (forward::program(device, &self.callee, &inputs, &outputs)?, from, outputs.len())
                    }
                };
                let basis = Tensor::eye(device, seed.dtype, seed.len())?
                    .reshape(&[&[seed.len()], &seed.shape[..]].concat())?;
                let operands =
                    Vec::from_iter(operands.iter().cloned().chain([basis]).chain(one.constants(device)));
                let mut found = batch::call_on_all(device, &one.callee, seed.len(), &operands)?;
                one.settle(&mut found)?;
                let rows = &found[skipped];
                Ok(vec![
                    if is_reverse { rows.clone() } else { rows.move_axis(0, rows.rank() - 1) }
                        .reshape(&shape)?,
                ])
            },
        )
    }
}
