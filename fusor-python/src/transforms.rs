//! Recording Python functions. They take and give flat lists here, and the Python half knows the trees.

use std::cell::RefCell;
use std::ops::ControlFlow;

use fusor::{Error, Result};
use fusor_ops::science::sparse::{Krylov, Method};
use fusor_ops::transform::{self, Closure, Leaves, Repetition};
use fusor_ops::{Generator, Tensor};
use pyo3::prelude::*;

use crate::array::Array;
use crate::device;
use crate::errors::guarded;
use crate::operations::In;
use crate::random::Stream;

/// A loop with more steps times elements than this stops now and then, to see if it has been interrupted.
const LONG_LOOP: usize = 1 << 28;
const LEAST_STEP: usize = 256;

type Flat<'py> = (Vec<In>, Vec<Bound<'py, Stream>>);
type Made = (Vec<Array>, Vec<Stream>);

/// Carries an exception from a callback through the Rust that called it.
#[derive(Default)]
struct Raised(RefCell<Option<PyErr>>);

impl Raised {
    fn keep<T>(&self, result: PyResult<T>) -> Result<T> {
        result.map_err(|error| {
            self.0.replace(Some(error));
            Error::other("a Python function raised an exception")
        })
    }

    fn around<T>(name: &'static str, work: impl FnOnce(&Self) -> Result<T>) -> PyResult<T> {
        guarded(name, || {
            let raised = Self::default();
            let result = work(&raised);
            raised.0.take().map_or_else(|| Ok(result?), |error| Err(error.into()))
        })
    }

    /// `function` of a list of arrays, which gives one.
    fn call(&self, function: &Bound<'_, PyAny>, arguments: Vec<Array>) -> Result<Vec<Tensor>> {
        self.keep(function.call1((arguments,)).and_then(|own| own.extract())).map(tensors)
    }
}

fn tensors(given: Vec<In>) -> Vec<Tensor> {
    given.into_iter().map(|own| own.0).collect()
}

fn results(found: Vec<Tensor>) -> Vec<Array> {
    found.into_iter().map(Array::result).collect()
}

/// A write to one could not reach the caller's array.
fn arguments(placeholders: Vec<Tensor>) -> Vec<Array> {
    let argument = |own: Tensor| {
        if own.rank() == 0 {
            Array::result(own)
        } else {
            Array::new(own).read_only("the argument of a transformed function")
        }
    };
    placeholders.into_iter().map(argument).collect()
}

fn leaves((arrays, streams): Flat<'_>) -> Leaves {
    Leaves {
        tensors: tensors(arrays),
        generators: streams.iter().map(|own| own.get().0.lock().clone()).collect(),
        ..Leaves::default()
    }
}

fn streams(generators: Vec<Generator>) -> Vec<Stream> {
    generators.into_iter().map(|own| Stream(own.into())).collect()
}

fn made(Leaves { tensors, generators, .. }: Leaves) -> Made {
    (results(tensors), streams(generators))
}

/// Calls `function` while the cells of `given` hold placeholders, so that its writes to them are part of the one call.
#[pyfunction]
fn jit(mut given: Vec<Bound<'_, Array>>, function: &Bound<'_, PyAny>) -> PyResult<Vec<Array>> {
    let mut distinct: Vec<Bound<'_, Array>> = Vec::new();
    for own in given.drain(..) {
        if !distinct.iter().any(|other| other.get().shares_cell(own.get())) {
            distinct.push(own);
        }
    }
    let before = Vec::from_iter(distinct.iter().map(|own| own.get().base()));
    let fill = |wholes: Vec<Tensor>| {
        distinct.iter().zip(wholes).for_each(|(own, whole)| drop(own.get().replace_base(whole)))
    };
    let found = Raised::around("jit", |raised| {
        transform::call(&before, &mut |placeholders| {
            fill(placeholders);
            let returned = raised.call(function, Vec::new())?;
            Ok(distinct.iter().map(|own| own.get().base()).chain(returned).collect())
        })
    });
    let (mut after, outcome) =
        found.map_or_else(|error| (before.clone(), Err(error)), |found| (found, Ok(())));
    let returned = after.split_off(before.len());
    fill(after);
    outcome.map(|()| results(returned))
}

/// A function, recorded at a point.
#[pyclass(module = "fusor._native", frozen)]
struct Recording(Closure);

#[pymethods]
impl Recording {
    #[new]
    fn new(point: Vec<In>, function: &Bound<'_, PyAny>) -> PyResult<Self> {
        Raised::around("grad", |raised| {
            let point = tensors(point);
            let device = point.first().map_or_else(device::active, |first| Ok(first.device()))?;
            Closure::record(device, &point, Box::new(|given| raised.call(function, arguments(given))))
                .map(Self)
        })
    }

    fn values(&self) -> PyResult<Vec<Array>> {
        guarded("vjp", || Ok(results(self.0.values()?)))
    }

    fn forward(&self, tangents: Vec<In>) -> PyResult<(Vec<Array>, Vec<Array>)> {
        guarded("jvp", || {
            Ok(self.0.forward(&tensors(tangents)).map(|(values, found)| (results(values), results(found)))?)
        })
    }

    fn reverse(&self, cotangents: Vec<In>, has_values: bool) -> PyResult<(Vec<Array>, Vec<Array>)> {
        guarded("grad", || {
            Ok(self
                .0
                .reverse(&tensors(cotangents), has_values)
                .map(|(values, found)| (results(values), results(found)))?)
        })
    }

    fn jacobian(&self) -> PyResult<Array> {
        guarded("jacobian", || Ok(Array::result(self.0.jacobian()?)))
    }

    fn checkpointed(&self) -> PyResult<Vec<Array>> {
        guarded("checkpoint", || Ok(results(self.0.checkpointed()?)))
    }

    fn with_rule(&self, is_reverse: bool, rule: &Bound<'_, PyAny>) -> PyResult<Vec<Array>> {
        Raised::around("custom rule", |raised| {
            self.0.with_rule(is_reverse, Box::new(|given| raised.call(rule, arguments(given)))).map(results)
        })
    }
}

#[pyfunction]
fn vmap(batch: Flat<'_>, function: &Bound<'_, PyAny>) -> PyResult<Made> {
    Raised::around("vmap", |raised| {
        let each = |one: Leaves| {
            raised.keep(
                function
                    .call1(((arguments(one.tensors), streams(one.generators)),))
                    .and_then(|own| own.extract()),
            )
        };
        transform::vmap(&leaves(batch), &|one| each(one).map(leaves)).map(made)
    })
}

/// The last state, the stacked rows, and for a loop with a `test` the steps that it took.
#[pyfunction]
fn repeat(
    steps: Option<usize>,
    state: Flat<'_>,
    scanned: Vec<In>,
    body: &Bound<'_, PyAny>,
    test: Option<&Bound<'_, PyAny>>,
) -> PyResult<(Made, Vec<Array>, Vec<Array>)> {
    Raised::around("loop", |raised| {
        let (state, scanned) = (&leaves(state), &tensors(scanned));
        let steps = steps.map_or_else(|| transform::common_length(scanned), Ok)?;
        let step = |given: Leaves, rows, number: &Tensor| {
            let returned =
                body.call1((made(given), arguments(rows), Array::result(number.cast(fusor::DType::I64))));
            let (next, row): (Flat<'_>, Vec<In>) = raised.keep(returned.and_then(|own| own.extract()))?;
            Ok((leaves(next), leaves((row, Vec::new()))))
        };
        let test = test.map(|test| {
            |given: &Leaves| {
                raised
                    .keep(test.call1((made(given.clone()),)).and_then(|own| own.extract::<In>()))
                    .map(|own| own.0)
            }
        });
        let work = steps.saturating_mul(state.tensors.iter().map(Tensor::len).sum::<usize>().max(LEAST_STEP));
        let mut watch = |_, _: &Leaves| match raised.keep(body.py().check_signals()) {
            // Other threads get a turn.
            Ok(()) => body.py().detach(|| ControlFlow::Continue(())),
            Err(_) => ControlFlow::Break(()),
        };
        let watch = (work > LONG_LOOP && !fusor_ops::is_tracing()).then_some(&mut watch as _);
        let test = test.as_ref().map(|test| test as _);
        let (end, stacked, _) = transform::run_loop(
            &Repetition { steps, state, scanned, body: &step, test, active_device: &device::active },
            watch,
        )?;
        Ok((made(end.state), results(stacked), results(end.tested)))
    })
}

/// The solution of a system whose matrix and preconditioner are functions.
#[pyfunction]
fn krylov(
    named: (String, usize),
    product: &Bound<'_, PyAny>,
    preconditioner: Option<&Bound<'_, PyAny>>,
    b: In,
    guess: Option<In>,
    options: (f64, f64, Option<usize>),
) -> PyResult<Array> {
    let (name, method) = match &*named.0 {
        "cg" => ("cg", Method::ConjugateGradients),
        "bicgstab" => ("bicgstab", Method::Bicgstab),
        _ => ("gmres", Method::Gmres(named.1)),
    };
    Raised::around(name, |raised| {
        let applied = |function, x: &Tensor| Ok(raised.call(function, arguments(vec![x.clone()]))?.remove(0));
        let rough = preconditioner.map(|function| move |x: &Tensor| applied(function, x));
        let krylov = Krylov { method, tolerance: options.0, absolute: options.1, limit: options.2 };
        let system = krylov.record(&|x| applied(product, x), rough.as_ref().map(|own| own as _), &b)?;
        let [x, ..] = product.py().detach(|| krylov.solve(system, &b, guess.as_deref()))?;
        Ok(Array::result(x))
    })
}

/// Makes an operation raise FloatingPointError as soon as it gives a NaN or an infinity.
#[pyfunction]
fn set_check_finite(is_on: bool) {
    fusor::set_check_finite(is_on);
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<Recording>()?;
    crate::add_functions!(module: jit, vmap, repeat, krylov, set_check_finite)
}
