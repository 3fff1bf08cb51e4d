//! Iterative solvers.

use fusor_ops::Tensor;
use fusor_ops::science::sparse::{Krylov, Method};

use super::Csr;
use crate::wrappers::Typed;
use crate::{Array, Inexact, Result};

/// What multiplies a vector: a `&Csr`, a dense `&Array`, or a closure such as `|x: &Array<f32>| Ok(x * 2.0)`.
///
/// A closure must be linear, and give an array of the shape that it is given, which may have any rank. It is recorded once.
pub trait Operator<T: Inexact> {
    /// The product with `x`.
    ///
    /// # Errors
    /// The closure's, or those of `matmul`.
    fn apply(&self, x: &Array<T>) -> Result<Array<T>>;
}

impl<T: Inexact> Operator<T> for &Csr<T> {
    fn apply(&self, x: &Array<T>) -> Result<Array<T>> {
        self.matmul(x)
    }
}

impl<T: Inexact> Operator<T> for &Array<T> {
    fn apply(&self, x: &Array<T>) -> Result<Array<T>> {
        self.matmul(x)
    }
}

impl<T: Inexact, F: Fn(&Array<T>) -> Result<Array<T>>> Operator<T> for F {
    fn apply(&self, x: &Array<T>) -> Result<Array<T>> {
        self(x)
    }
}

/// The options of a solver, such as `Solver::new().tolerance(1e-8).limit(500)`.
pub struct Solver<'a, T: Inexact> {
    tolerance: f64,
    limit: Option<usize>,
    restart: usize,
    guess: Option<Array<T>>,
    preconditioner: Option<Box<dyn Operator<T> + 'a>>,
}

impl<T: Inexact> Default for Solver<'_, T> {
    fn default() -> Self {
        Self { tolerance: 1e-5, limit: None, restart: 20, guess: None, preconditioner: None }
    }
}

impl<'a, T: Inexact> Solver<'a, T> {
    /// SciPy's defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// It stops when the residual is this share of the length of `b`. The default is 1e-5.
    pub fn tolerance(self, tolerance: f64) -> Self {
        Self { tolerance, ..self }
    }

    /// The most iterations. The default is ten for each unknown.
    pub fn limit(self, iterations: usize) -> Self {
        Self { limit: Some(iterations), ..self }
    }

    /// The iterations after which `gmres` starts again. It stores a vector for each. The default is 20.
    pub fn restart(self, iterations: usize) -> Self {
        Self { restart: iterations, ..self }
    }

    /// Where it starts. The default is 0.
    pub fn guess(self, x: &Array<T>) -> Self {
        Self { guess: Some(x.clone()), ..self }
    }

    /// A cheap stand-in for the matrix's inverse, such as a division by its diagonal.
    pub fn preconditioner(self, inverse: impl Operator<T> + 'a) -> Self {
        Self { preconditioner: Some(Box::new(inverse)), ..self }
    }

    fn run(&self, method: Method, a: &dyn Operator<T>, b: &Array<T>) -> Result<[Tensor; 3]> {
        let untyped = |own: &dyn Operator<T>, x: &Tensor| Ok(own.apply(&Array::of(x.clone()))?.tensor);
        let rough = self.preconditioner.as_deref().map(|own| move |x: &Tensor| untyped(own, x));
        let krylov = Krylov { method, tolerance: self.tolerance, absolute: 0.0, limit: self.limit };
        let system = krylov.record(&|x| untyped(a, x), rough.as_ref().map(|own| own as _), &b.tensor)?;
        krylov.solve(system, &b.tensor, self.guess.as_ref().map(|guess| &guess.tensor))
    }
}

/// What a solver has found.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Solution<T: Inexact> {
    /// It has the shape of `b`.
    pub x: Array<T>,
    /// How many it took.
    pub iterations: Array<u32>,
    /// The length of `b - a x` over that of `b`, computed anew. If the matrix is badly conditioned, rounding can leave it above
    /// the tolerance, which `cg` and `bicgstab` test against the residual that they track.
    pub residual: Array<T::Part>,
}

impl<T: Inexact> Typed for Solution<T> {
    type Untyped = [Tensor; 3];

    fn typed(_: &'static str, [x, iterations, residual]: [Tensor; 3]) -> Self {
        Self { x: Array::of(x), iterations: Array::of(iterations), residual: Array::of(residual) }
    }
}

wrappers! {
    /// Solves `a x = b` by conjugate gradients, for a matrix that is symmetric or Hermitian, and positive definite.
    ///
    /// The loop runs on the device, and the call waits for its end. Its derivative is one more solve, in `b` and in whatever
    /// `a` holds or captures.
    ///
    /// ```
    /// # use fusor::{prelude::*, sparse};
    /// // One implicit step of heat flow round a ring.
    /// let step = |u: &Array<f32>| Ok(u * 3.0 - u.roll(1, 0)? - u.roll(-1, 0)?);
    /// let found = sparse::cg(step, &Array::from_vec(vec![15.0, 0.0, 0.0, 0.0], [4])?)?;
    /// assert_eq!((found.x.round().to_vec()?, found.iterations.item()?), (vec![7.0, 3.0, 2.0, 3.0], 3));
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// [`Linalg`](crate::Error::Linalg) if it does not converge. Also if a product does not have the shape of `b`, or the
    /// elements are 16-bit floats.
    pub fn cg<T: Inexact>(a: impl Operator<T>, b: &Array<T>) -> Result<Solution<T>> =
        Solver::new().run(Method::ConjugateGradients, &a, b);

    /// [`cg`] with options. A preconditioner must be symmetric and positive definite too.
    pub fn cg_with<T: Inexact>(a: impl Operator<T>, b: &Array<T>, options: Solver<'_, T>) -> Result<Solution<T>> =
        options.run(Method::ConjugateGradients, &a, b);

    /// As [`cg`], for any square matrix, by stabilised biconjugate gradients. An iteration is two products.
    pub fn bicgstab<T: Inexact>(a: impl Operator<T>, b: &Array<T>) -> Result<Solution<T>> =
        Solver::new().run(Method::Bicgstab, &a, b);

    /// [`bicgstab`] with options.
    pub fn bicgstab_with<T: Inexact>(a: impl Operator<T>, b: &Array<T>, options: Solver<'_, T>) -> Result<Solution<T>> =
        options.run(Method::Bicgstab, &a, b);

    /// As [`cg`], for any square matrix, by generalised minimal residuals. The residual never grows.
    pub fn gmres<T: Inexact>(a: impl Operator<T>, b: &Array<T>) -> Result<Solution<T>> =
        Solver::new().run(Method::Gmres(Solver::<T>::new().restart), &a, b);

    /// [`gmres`] with options.
    pub fn gmres_with<T: Inexact>(a: impl Operator<T>, b: &Array<T>, options: Solver<'_, T>) -> Result<Solution<T>> =
        options.run(Method::Gmres(options.restart), &a, b);
}
