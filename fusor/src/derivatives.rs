//! Derivatives of closures, `vmap`, and the switch that finds NaNs.

use std::cell::RefCell;

use fusor_core::error;
use fusor_ops::Tensor;
use fusor_ops::transform::{self, Closure, Leaves};

use crate::tree::{flatten, rebuilt};
use crate::{Array, Element, Float, Result, Tree, get_active_device};

/// The gradient of `f` at `at`, as a tree like `at`. `f` must give one element.
///
/// `f` is called once, on arrays that have shapes but no values. Its derivative is planned and fused like any other
/// code, and the result is lazy. Whatever `f` captures is a constant, and integer arrays get zeros.
///
/// ```
/// # use fusor::{grad, prelude::*};
/// let x = Array::from_vec(vec![1.0f32, 2.0], [2])?;
/// assert_eq!(grad(&x, |x| x.square().sum(..))?.to_vec()?, [2.0, 4.0]);
/// # Ok::<(), Error>(())
/// ```
///
/// # Errors
/// Those of `f`, and `InvalidArgument` if it gives several elements. [`Traced`](crate::Error::Traced) if it reads
/// what depends on its argument, if an operation on the way has no derivative, or if `at` holds a plain float.
pub fn grad<I: Tree, T: Float>(at: &I, f: impl FnOnce(&I) -> Result<Array<T>>) -> Result<I> {
    named("grad", || gradient(at, f).map(|(_, gradient)| gradient))
}

/// What `f` gives, and its [`grad`]. The two share their work.
///
/// # Errors
/// As [`grad`].
pub fn value_and_grad<I: Tree, T: Float>(
    at: &I,
    f: impl FnOnce(&I) -> Result<Array<T>>,
) -> Result<(Array<T>, I)> {
    named("value_and_grad", || gradient(at, f))
}

fn gradient<I: Tree, T: Float>(at: &I, f: impl FnOnce(&I) -> Result<Array<T>>) -> Result<(Array<T>, I)> {
    let (value, gradient) = record_to_differentiate(at, f)?.0.value_and_gradient()?;
    Ok((Array::of(value), with_arrays(at, gradient)))
}

/// What `f` gives at `at`, and how fast that changes as `at` moves along `tangent`: forward mode.
///
/// ```
/// # use fusor::{jvp, prelude::*};
/// let x = Array::from_vec(vec![1.0f32, 2.0], [2])?;
/// let (squares, slopes) = jvp(&x, &x.ones_like(), |x| Ok(x * x))?;
/// assert_eq!((squares.to_vec()?, slopes.to_vec()?), (vec![1.0, 4.0], vec![2.0, 4.0]));
/// # Ok::<(), Error>(())
/// ```
///
/// # Errors
/// As [`grad`], for any result. The tangent must have the form and the shapes of `at`.
pub fn jvp<I: Tree, O: Tree>(at: &I, tangent: &I, f: impl FnOnce(&I) -> Result<O>) -> Result<(O, O)> {
    named("jvp", || {
        let (closure, output) = record_to_differentiate(at, f)?;
        let (values, tangents) = closure.forward(&arrays_like(at, tangent, "tangent")?)?;
        Ok((with_arrays(&output, values), with_arrays(&output, tangents)))
    })
}

/// What `f` gives at `at`, and the [`Pullback`] that takes a cotangent of that to one of `at`: reverse mode.
///
/// ```
/// # use fusor::{prelude::*, vjp};
/// let x = Array::from_vec(vec![1.0f32, 2.0, 4.0], [3])?;
/// let (steps, pullback) = vjp(&x, |x| x.diff(1, 0))?;
/// assert_eq!(pullback.apply(&steps)?.to_vec()?, [-1.0, -1.0, 2.0]);
/// # Ok::<(), Error>(())
/// ```
///
/// # Errors
/// As [`grad`], for any result. A missing derivative is an error of [`Pullback::apply`].
pub fn vjp<I: Tree, O: Tree>(at: &I, f: impl FnOnce(&I) -> Result<O>) -> Result<(O, Pullback<I, O>)> {
    named("vjp", || {
        let (closure, output) = record_to_differentiate(at, f)?;
        Ok((with_arrays(&output, closure.values()?), Pullback { closure, input: at.clone(), output }))
    })
}

/// The reverse derivative of a closure at one point, from [`vjp`].
///
/// It holds only the closure's arguments and captures. Each use computes again those values that it needs.
#[derive(Clone)]
pub struct Pullback<I, O> {
    closure: Closure,
    input: I,
    /// Only its form matters.
    output: O,
}

impl<I: Tree, O: Tree> Pullback<I, O> {
    /// The gradient of the sum of the closure's results, each element weighted by that of `cotangent`.
    ///
    /// # Errors
    /// As [`grad`]. The cotangent must have the form and the shapes of the results.
    pub fn apply(&self, cotangent: &O) -> Result<I> {
        named("vjp", || {
            let (_, found) =
                self.closure.reverse(&arrays_like(&self.output, cotangent, "cotangent")?, false)?;
            Ok(with_arrays(&self.input, found))
        })
    }
}

impl<I, O> std::fmt::Debug for Pullback<I, O> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Pullback").finish_non_exhaustive()
    }
}

/// The derivative of each element of `f`'s result in each element of `at`. It has the result's axes, then `at`'s.
///
/// ```
/// # use fusor::{jacobian, prelude::*};
/// let x = Array::from_vec(vec![2.0f32, 3.0], [2])?;
/// assert_eq!(jacobian(&x, |x| x.cumprod(0))?.to_vec()?, [1.0, 0.0, 3.0, 2.0]);
/// # Ok::<(), Error>(())
/// ```
///
/// # Errors
/// As [`grad`], for any result.
pub fn jacobian<T: Float>(at: &Array<T>, f: impl FnOnce(&Array<T>) -> Result<Array<T>>) -> Result<Array<T>> {
    named("jacobian", || record_to_differentiate(at, f)?.0.jacobian().map(Array::of))
}

/// The [`jacobian`] of the [`grad`]: the second derivatives of one element. It has the axes of `at` twice.
///
/// # Errors
/// As [`grad`].
pub fn hessian<T: Float>(at: &Array<T>, f: impl FnOnce(&Array<T>) -> Result<Array<T>>) -> Result<Array<T>> {
    named("hessian", || record_to_differentiate(at, |x| Ok(gradient(x, f)?.1))?.0.jacobian().map(Array::of))
}

/// What `f` gives at `at`. A reverse derivative keeps nothing from within `f`, but computes it again.
///
/// # Errors
/// Those of [`jit`](crate::jit).
pub fn checkpoint<I: Tree, O: Tree>(at: &I, f: impl FnOnce(&I) -> Result<O>) -> Result<O> {
    named("checkpoint", || {
        let (closure, output) = record(at, f)?;
        Ok(with_arrays(&output, closure.checkpointed()?))
    })
}

/// What `f` gives at `at`, with a derivative of your own. `rule` takes the input, the output and the input's tangent,
/// and gives the output's. It serves reverse mode too, so it must be linear in the tangent.
///
/// ```
/// # use fusor::{custom_jvp, grad, prelude::*};
/// let rounded = |x: &Array<f32>| custom_jvp(x, |x| Ok(x.round()), |_, _, tangent| Ok(tangent.clone()));
/// assert_eq!(grad(&Array::scalar(2.8)?, |x| Ok(rounded(x)?.square()))?.item()?, 6.0);
/// # Ok::<(), Error>(())
/// ```
///
/// # Errors
/// Those of `f` and `rule`. A derivative gives [`Traced`](crate::Error::Traced) if it reaches what either has captured.
pub fn custom_jvp<I: Tree, O: Tree>(
    at: &I,
    f: impl FnOnce(&I) -> Result<O>,
    rule: impl FnOnce(&I, &O, &I) -> Result<O>,
) -> Result<O> {
    named("custom_jvp", || {
        let (closure, output) = record(at, f)?;
        let found = with_rule(&closure, false, (at, &output, at), |(x, y, tangent)| {
            arrays_like(&output, &rule(x, y, tangent)?, "rule's result")
        });
        Ok(with_arrays(&output, found?))
    })
}

/// As [`custom_jvp`], but `rule` takes the output's cotangent, and gives the input's. It serves only reverse mode.
///
/// ```
/// # use fusor::{custom_vjp, grad, prelude::*};
/// let clipped = |x: &Array<f32>| custom_vjp(x, |x| Ok(x.clone()), |_, _, cotangent| cotangent.clip(-1.0, 1.0));
/// assert_eq!(grad(&Array::scalar(2.0)?, |x| Ok(clipped(x)? * 50.0))?.item()?, 1.0);
/// # Ok::<(), Error>(())
/// ```
///
/// # Errors
/// As [`custom_jvp`]. Forward mode gives `Traced`.
pub fn custom_vjp<I: Tree, O: Tree>(
    at: &I,
    f: impl FnOnce(&I) -> Result<O>,
    rule: impl FnOnce(&I, &O, &O) -> Result<I>,
) -> Result<O> {
    named("custom_vjp", || {
        let (closure, output) = record(at, f)?;
        let found = with_rule(&closure, true, (at, &output, &output), |(x, y, cotangent)| {
            arrays_like(at, &rule(x, y, cotangent)?, "rule's result")
        });
        Ok(with_arrays(&output, found?))
    })
}

fn with_rule<I: Tree, O: Tree, C: Tree>(
    closure: &Closure,
    is_reverse: bool,
    (input, output, change): (&I, &O, &C),
    rule: impl FnOnce(&(I, O, C)) -> Result<Vec<Tensor>>,
) -> Result<Vec<Tensor>> {
    let like = (input.clone(), output.clone(), change.clone());
    closure.with_rule(is_reverse, Box::new(|arrays| rule(&with_arrays(&like, arrays))))
}

/// What `f` gives for each element of `batch` along axis 0, stacked. `f` is recorded once, and runs on all together.
///
/// What `f` captures is the same for every element. An [`Rng`](crate::Rng) in the batch gives each element a stream
/// of its own. If `f` returns it, it comes back advanced.
///
/// ```
/// # use fusor::{grad, prelude::*, vmap};
/// let points = Array::from_vec(vec![3.0f32, 4.0, 0.0, 2.0], [2, 2])?;
/// let directions = vmap(&points, |point| grad(point, |p| Ok(p.square().sum(..)?.sqrt())))?;
/// assert_eq!(format!("{directions:.1}"), "[[0.6 0.8]\n [0.  1. ]]");
/// # Ok::<(), Error>(())
/// ```
///
/// # Errors
/// As [`scan`](crate::scan).
pub fn vmap<I: Tree, O: Tree>(batch: &I, f: impl Fn(&I) -> Result<O> + Sync) -> Result<O> {
    let output = RefCell::new(None);
    let found = named("vmap", || {
        transform::vmap(&flatten(batch), &|Leaves { tensors, generators, .. }| {
            let returned = f(&rebuilt(batch, tensors, generators))?;
            Ok(flatten(output.borrow_mut().insert(returned)))
        })
    })?;
    Ok(rebuilt(&output.take().expect("it has been called"), found.tensors, found.generators))
}

wrappers! { impl<T: Element> Array<T>:
    /// The same values, which every derivative takes for constants.
    ///
    /// ```
    /// # use fusor::{grad, prelude::*};
    /// assert_eq!(grad(&Array::scalar(3.0f32)?, |x| Ok(x * x.stop_gradient()))?.item()?, 3.0);
    /// # Ok::<(), Error>(())
    /// ```
    #[must_use]
    pub fn stop_gradient(&self) -> Self = self.tensor.stop_gradient();
}

/// Has the whole program stop at the first operation that gives a NaN or an infinity, in its result or its derivative.
///
/// That is [`NotFinite`](crate::Error::NotFinite), which names the operation and its source line. What cannot return an
/// error panics with it. Within the closure of `jit`, a loop, `vmap` or a derivative, the outermost call returns it.
/// It is for debugging: nothing fuses, and each operation waits for the device.
///
/// ```standalone_crate
/// # use fusor::{grad, prelude::*, set_check_finite};
/// set_check_finite(true);
/// let error = grad(&Array::<f32>::zeros([3])?, |x| x.sqrt().sum(..)).unwrap_err();
/// assert!(error.to_string().starts_with("sqrt: its derivative has an infinity, at "));
/// # Ok::<(), Error>(())
/// ```
pub fn set_check_finite(is_on: bool) {
    fusor_ops::set_check_finite(is_on);
}

fn named<R>(call: &'static str, work: impl FnOnce() -> Result<R>) -> Result<R> {
    work().map_err(|cause| error::named(call, cause))
}

fn with_arrays<S: Tree>(like: &S, arrays: Vec<Tensor>) -> S {
    rebuilt(like, arrays, Vec::new())
}

/// The arrays of `tree`, if it has the form of `like`.
fn arrays_like<S: Tree>(like: &S, tree: &S, what: &str) -> Result<Vec<Tensor>> {
    let Leaves { tensors, structure, .. } = flatten(tree);
    if structure != flatten(like).structure {
        return Err(fusor_ops::check::invalid(format_args!(
            "the {what} differs from its value in the length of a list or an `Option`"
        )));
    }
    Ok(tensors)
}

/// Also gives what `f` returned, whose arrays are traced.
fn record<I: Tree, O: Tree>(at: &I, f: impl FnOnce(&I) -> Result<O>) -> Result<(Closure, O)> {
    let (arguments, mut output) = (flatten(at).tensors, None);
    let device = arguments
        .first()
        .map_or_else(|| get_active_device().map(|active| active.0), |first| Ok(first.device()))?;
    let untyped = Box::new(|arrays| Ok(flatten(output.insert(f(&with_arrays(at, arrays))?)).tensors));
    let closure = Closure::record(device, &arguments, untyped)?;
    Ok((closure, output.expect("it has been called")))
}

fn record_to_differentiate<I: Tree, O: Tree>(
    at: &I,
    f: impl FnOnce(&I) -> Result<O>,
) -> Result<(Closure, O)> {
    if flatten(at).has_plain_float {
        let reason = "a plain float has no derivative, and its value would pass for one; make it an array, or capture it";
        return Err(error::traced(error::UNNAMED, reason));
    }
    record(at, f)
}
