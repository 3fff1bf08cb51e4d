//! Closures that are recorded as a whole: `jit`, and the loops.

use std::cell::RefCell;
use std::ops::ControlFlow;

use fusor_core::error;
use fusor_ops::Tensor;
use fusor_ops::transform::{self, Leaves, Position, Repetition};

use crate::tree::{flatten, rebuilt};
use crate::{Array, Result, Tree, get_active_device};

/// Makes a function that is planned as a whole, however long it is, and whose index checks wait once, at its end.
///
/// `f` runs on every call, on arrays that have shapes but no values. So it sees its captures as they are then, and
/// draws new random numbers. A call that records the same operations reuses the plan. Results are lazy.
///
/// ```
/// # use fusor::{jit, prelude::*};
/// let mut normalised = jit(|x: &Array<f32>| x.try_div(x.sum(..)?));
/// assert_eq!(normalised(&Array::from_vec(vec![1.0, 3.0], [2])?)?.to_vec()?, [0.25, 0.75]);
/// # Ok::<(), Error>(())
/// ```
///
/// # Errors
/// A call gives those of `f`, and `DeviceMismatch` for arguments on several devices. It gives
/// [`Traced`](crate::Error::Traced) if `f` reads what depends on its argument, or records over 65,536 operations.
pub fn jit<I: Tree, O: Tree>(mut f: impl FnMut(&I) -> Result<O>) -> impl FnMut(&I) -> Result<O> {
    move |input| {
        let mut output = None;
        let results = transform::call(&flatten(input).tensors, &mut |arguments| {
            Ok(flatten(output.insert(f(&rebuilt(input, arguments, Vec::new()))?)).tensors)
        });
        let results = results.map_err(|cause| error::named("jit", cause))?;
        Ok(rebuilt(&output.expect("it has been called"), results, Vec::new()))
    }
}

/// Runs `body` `steps` times, each time on the state that it last returned and the step's number, from 0.
///
/// It gives what the plain loop would, but the body is recorded and planned once. So a step costs only its kernels.
/// The result is lazy, unless the body has indices to check or a factorisation.
///
/// ```
/// # use fusor::{iterate, prelude::*};
/// let total = iterate(5, &Array::<u32>::zeros([2])?, |total, step| total.try_add(step))?;
/// assert_eq!(total.to_vec()?, [10, 10]);
/// # Ok::<(), Error>(())
/// ```
///
/// To draw random numbers, put the [`Rng`](crate::Rng) in the state.
///
/// ```
/// # use fusor::{iterate, prelude::*};
/// let start = (Array::<f32>::zeros([100])?, Rng::new(7));
/// let (walkers, rng) = iterate(1000, &start, |(x, mut rng), _| Ok((x + rng.normal::<f32>([100])?, rng)))?;
/// # Ok::<(), Error>(())
/// ```
///
/// # Errors
/// Those of the body, a bad index included, and `TooLarge` for more than `u32::MAX` steps.
/// [`Traced`](crate::Error::Traced) if the body reads what depends on its arguments; changes a shape, device or plain
/// value of the state; draws from an `Rng` that is not in the state; or does something else when it is called again.
pub fn iterate<S: Tree>(
    steps: usize,
    state: &S,
    body: impl Fn(S, &Array<u32>) -> Result<S> + Sync,
) -> Result<S> {
    let body = |state, (), step: &Array<u32>| Ok((body(state, step)?, ()));
    Ok(repeat("iterate", Some(steps), (state, &()), &body, None, None)?.state)
}

/// As [`iterate`], but it runs at once, and gives `watch` the steps so far and the state several times a second.
///
/// If `watch` breaks, the loop ends there. It returns the last state and the number of steps.
///
/// ```
/// # use fusor::{iterate_with, prelude::*};
/// # use std::ops::ControlFlow;
/// let (x, steps) = iterate_with(1_000_000, &Array::<u32>::zeros([])?, |x, _| Ok(x + 1), |steps, _| {
///     if steps < 100 { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
/// })?;
/// assert!(steps >= 100 && x.item()? as usize == steps);
/// # Ok::<(), Error>(())
/// ```
///
/// # Errors
/// Those of [`iterate`] and of the device. `Traced` within the closure of `jit` or a loop.
pub fn iterate_with<S: Tree>(
    steps: usize,
    state: &S,
    body: impl Fn(S, &Array<u32>) -> Result<S> + Sync,
    mut watch: impl FnMut(usize, &S) -> ControlFlow<()>,
) -> Result<(S, usize)> {
    let body = |state, (), step: &Array<u32>| Ok((body(state, step)?, ()));
    repeat("iterate", Some(steps), (state, &()), &body, None, Some(&mut watch))
        .map(|end| (end.state, end.steps))
}

/// Runs `body` while `test` of the state holds, at most `limit` times. It returns the last state, and the 0-d count
/// of steps.
///
/// The test runs on the device, so a GPU does not wait for the host after each step. An [`Rng`](crate::Rng) in the
/// state ends up advanced as by `limit` steps.
///
/// ```
/// # use fusor::{prelude::*, while_loop};
/// let start = Array::from_vec(vec![1.0f32, 3.0], [2])?;
/// let (x, steps) = while_loop(100, &start, |x| x.lt(20.0)?.all(..), |x| Ok(x * 2.0))?;
/// assert_eq!((x.to_vec()?, steps.item()?), (vec![8.0, 24.0], 3));
/// # Ok::<(), Error>(())
/// ```
///
/// # Errors
/// As [`iterate`], and `InvalidArgument` unless the test gives one element.
pub fn while_loop<S: Tree>(
    limit: usize,
    state: &S,
    test: impl Fn(&S) -> Result<Array<bool>> + Sync,
    body: impl Fn(S) -> Result<S> + Sync,
) -> Result<(S, Array<u32>)> {
    let body = |state, (), _: &Array<u32>| Ok((body(state)?, ()));
    let mut end = repeat("while_loop", Some(limit), (state, &()), &body, Some(&test), None)?;
    Ok((end.state, Array::of(end.tested.remove(1))))
}

/// As [`while_loop`], but it runs at once, and is watched as [`iterate_with`] is.
///
/// # Errors
/// Those of both.
pub fn while_loop_with<S: Tree>(
    limit: usize,
    state: &S,
    test: impl Fn(&S) -> Result<Array<bool>> + Sync,
    body: impl Fn(S) -> Result<S> + Sync,
    mut watch: impl FnMut(usize, &S) -> ControlFlow<()>,
) -> Result<(S, usize)> {
    let body = |state, (), _: &Array<u32>| Ok((body(state)?, ()));
    let end = repeat("while_loop", Some(limit), (state, &()), &body, Some(&test), Some(&mut watch))?;
    Ok((end.state, end.steps))
}

/// Runs `body` on the state and each row of `inputs` in turn. It returns the last state, and the body's other
/// results stacked along a new axis 0.
///
/// To go backwards, [`flip`](Array::flip) the inputs; that copies nothing.
///
/// ```
/// # use fusor::{prelude::*, scan};
/// let readings = Array::from_vec(vec![4.0f32, 8.0, 0.0], [3])?;
/// let (_, smoothed) = scan(&Array::zeros([])?, &readings, |level, reading| {
///     let level = 0.5 * (level + reading);
///     Ok((level.clone(), level))
/// })?;
/// assert_eq!(smoothed.to_vec()?, [2.0, 5.0, 2.5]);
/// # Ok::<(), Error>(())
/// ```
///
/// # Errors
/// As [`iterate`]; `ShapeMismatch` if the inputs' lengths differ, and others if there is none or one is 0-d.
pub fn scan<S: Tree, X: Tree, Y: Tree>(
    state: &S,
    inputs: &X,
    body: impl Fn(S, X) -> Result<(S, Y)> + Sync,
) -> Result<(S, Y)> {
    repeat("scan", None, (state, inputs), &|state, row, _| body(state, row), None, None)
        .map(|end| (end.state, end.stacked))
}

/// As [`scan`], but it runs at once, and is watched as [`iterate_with`] is. If `watch` breaks, the stacked results
/// are those of the steps so far.
///
/// # Errors
/// Those of both.
pub fn scan_with<S: Tree, X: Tree, Y: Tree>(
    state: &S,
    inputs: &X,
    body: impl Fn(S, X) -> Result<(S, Y)> + Sync,
    mut watch: impl FnMut(usize, &S) -> ControlFlow<()>,
) -> Result<(S, Y)> {
    let end =
        repeat("scan", None, (state, inputs), &|state, row, _| body(state, row), None, Some(&mut watch))?;
    Ok((end.state, end.stacked))
}

struct End<S, Y> {
    state: S,
    stacked: Y,
    /// See [`Position::tested`].
    tested: Vec<Tensor>,
    steps: usize,
}

type Body<'a, S, X, Y> = &'a dyn Fn(S, X, &Array<u32>) -> Result<(S, Y)>;
type Test<'a, S> = &'a dyn Fn(&S) -> Result<Array<bool>>;
type Watch<'a, S> = &'a mut dyn FnMut(usize, &S) -> ControlFlow<()>;

/// Any of the loops. With no count of `steps`, it takes one for each row of the inputs.
fn repeat<S: Tree, X: Tree, Y: Tree>(
    name: &'static str,
    steps: Option<usize>,
    (state, inputs): (&S, &X),
    body: Body<'_, S, X, Y>,
    test: Option<Test<'_, S>>,
    watch: Option<Watch<'_, S>>,
) -> Result<End<S, Y>> {
    let (typed, row) =
        (|leaves: Leaves| rebuilt(state, leaves.tensors, leaves.generators), RefCell::new(None));
    let untyped_body = |given, rows, step: &Tensor| {
        let (next, stacked) =
            body(typed(given), rebuilt(inputs, rows, Vec::new()), &Array::of(step.clone()))?;
        Ok((flatten(&next), flatten(row.borrow_mut().insert(stacked))))
    };
    let test = test.map(|test| move |given: &Leaves| Ok(test(&typed(given.clone()))?.tensor));
    let mut watch = watch.map(|watch| move |steps, now: &Leaves| watch(steps, &typed(now.clone())));
    let run = |watch| {
        let (scanned, active_device) = (&flatten(inputs).tensors, &|| Ok(get_active_device()?.0));
        let steps = steps.map_or_else(|| transform::common_length(scanned), Ok)?;
        let test = test.as_ref().map(|test| test as _);
        transform::run_loop(
            &Repetition { steps, state: &flatten(state), scanned, body: &untyped_body, test, active_device },
            watch,
        )
    };
    let (Position { state, tested }, stacked, steps) =
        run(watch.as_mut().map(|watch| watch as _)).map_err(|cause| error::named(name, cause))?;
    let row = row.take().expect("the body has been called");
    Ok(End { state: typed(state), stacked: rebuilt(&row, stacked, Vec::new()), tested, steps })
}
