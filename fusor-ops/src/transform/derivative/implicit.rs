//! The derivative of an iterative solver, by one more solve.
//!
//! If `A x = b`, then `A dx = db - dA x`, however `x` was found. `A` is a closure, and what it captures may be being differentiated.
//! So it is recorded, and those captures become the arguments of a custom rule.

use fusor_core::{Error, Result};

use crate::Tensor;
use crate::check::invalid;
use crate::transform::Closure;

/// The order up to which derivatives are exact. Each is recorded beforehand, as two more solves.
const ORDERS: usize = 2;

/// A linear function from an array to one like it.
#[derive(Clone)]
pub struct LinearMap {
    closure: Closure,
    is_adjoint: bool,
}

impl LinearMap {
    pub fn record(like: &Tensor, map: &dyn Fn(&Tensor) -> Result<Tensor>, what: &str) -> Result<Self> {
        let flat = |given: Vec<Tensor>| Ok(vec![Self::alike(like, &map(&given[0])?, what)?]);
        Ok(Self {
            closure: Closure::record(like.device(), &[like.filled(0.0)], Box::new(flat))?,
            is_adjoint: false,
        })
    }

    /// `found`, if it has the type and shape of the right-hand side.
    pub fn alike(side: &Tensor, found: &Tensor, what: &str) -> Result<Tensor> {
        side.check_same_kind(found)?;
        if side.shape() != found.shape() {
            return Err(invalid(format_args!(
                "{what} has shape {:?}, but `b` has {:?}",
                found.shape(),
                side.shape()
            )));
        }
        Ok(found.clone())
    }

    pub fn apply(&self, x: &Tensor) -> Result<Tensor> {
        if self.is_adjoint {
            return Ok(self.closure.reverse(std::slice::from_ref(x), false)?.1.remove(0));
        }
        let mut closure = self.closure.clone();
        closure.operands[0] = x.clone();
        Ok(closure.values()?.remove(0))
    }

    /// The captures that could be differentiated.
    fn parameters(&mut self) -> impl Iterator<Item = &mut Tensor> {
        self.closure.operands[1..].iter_mut().filter(|own| own.node.is_traced() && own.dtype().is_inexact())
    }

    fn with_parameters(&self, given: &[Tensor]) -> Self {
        let mut changed = self.clone();
        changed.parameters().zip(given).for_each(|(own, new)| *own = new.clone());
        changed
    }
}

#[derive(Clone)]
pub struct LinearSystem {
    pub matrix: LinearMap,
    /// A preconditioner. The solution does not depend on it.
    pub rough: Option<LinearMap>,
    pub is_hermitian: bool,
}

/// From a system, its right-hand side and a guess, to the solution and then whatever it reports.
type Solver<'a> = &'a dyn Fn(&LinearSystem, &Tensor, &Tensor) -> Result<Vec<Tensor>>;

impl LinearSystem {
    pub fn solve(mut self, b: &Tensor, guess: &Tensor, solver: Solver<'_>) -> Result<Vec<Tensor>> {
        self.rough.iter_mut().flat_map(LinearMap::parameters).for_each(|own| *own = own.stop_gradient());
        let guess = &guess.stop_gradient();
        match self.differentiable(b, guess, solver, ORDERS) {
            // The matrix has no derivative, which matters only if one is asked for. Then the loop has none either.
            Err(Error::Traced { .. }) => solver(&self, b, guess),
            found => found,
        }
    }

    fn with_parameters(&self, given: &[Tensor]) -> Self {
        Self { matrix: self.matrix.with_parameters(given), ..self.clone() }
    }

    fn differentiable(
        &self,
        b: &Tensor,
        guess: &Tensor,
        solver: Solver<'_>,
        orders: usize,
    ) -> Result<Vec<Tensor>> {
        let arguments =
            Vec::from_iter(self.clone().matrix.parameters().map(|own| own.clone()).chain([b.clone()]));
        if orders == 0 || !arguments.iter().any(|own| own.node.is_traced()) {
            return solver(self, b, guess);
        }
        let (device, count) = (b.device(), arguments.len() - 1);
        let plain = |given: Vec<Tensor>| solver(&self.with_parameters(&given), &given[count], guess);
        let rule = |all: Vec<Tensor>| {
            let (parameters, tangents) = (&all[..count], &all[all.len() - count - 1..]);
            let outputs = &all[count + 1..all.len() - count - 1];
            let product =
                |given: Vec<Tensor>| Ok(vec![self.matrix.with_parameters(&given).apply(&outputs[0])?]);
            let (_, moved) =
                Closure::record(device, parameters, Box::new(product))?.forward(&tangents[..count])?;
            let change = self.with_parameters(parameters).reversible(
                &(&tangents[count] - &moved[0]),
                solver,
                orders,
            )?;
            Ok([change].into_iter().chain(outputs[1..].iter().map(|report| report.filled(0.0))).collect())
        };
        Closure::record(device, &arguments, Box::new(plain))?.with_rule(false, Box::new(rule))
    }

    /// A solve, whose reverse is a solve of the adjoint system.
    fn reversible(&self, side: &Tensor, solver: Solver<'_>, orders: usize) -> Result<Tensor> {
        let (zeros, mut adjoint) = (&side.filled(0.0), self.clone());
        for map in adjoint.rough.iter_mut().chain([&mut adjoint.matrix]) {
            map.is_adjoint ^= !self.is_hermitian;
        }
        let only_solution = |mut found: Vec<Tensor>| vec![found.swap_remove(0)];
        let plain = |given: Vec<Tensor>| solver(self, &given[0], zeros).map(only_solution);
        let rule =
            |all: Vec<Tensor>| adjoint.differentiable(&all[2], zeros, solver, orders - 1).map(only_solution);
        let closure = Closure::record(side.device(), std::slice::from_ref(side), Box::new(plain))?;
        Ok(closure.with_rule(true, Box::new(rule))?.remove(0))
    }
}
