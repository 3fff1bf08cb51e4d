//! Holds a function's `jvp` against finite differences, its `vjp` against that, and its `vmap` against a loop.
//!
//! The differences are always taken on the CPU, in `f64`. So a device without `f64` is checked too.

use fastrand::Rng;
use fusor::prelude::*;
use fusor::{jvp, vjp, vmap};

use crate::oracle::{Tensor, Value, round_to, working_type};
use crate::programs::{array_of, stacked, tensor_of};

/// Half the distance between the two points of a difference.
pub const STEP: f64 = 1e-7;

pub type Arrays = Vec<DynArray>;
/// A function that is written for any type of float, on the active device.
pub type Mapping<'a> = &'a (dyn Fn(Precision, &Arrays) -> Result<Arrays> + Sync);
type Verdict<T = ()> = Result<T, String>;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Precision {
    Single,
    Double,
}

impl Precision {
    pub fn best_of(device: &Device) -> Self {
        if device.supports(DType::F64) { Self::Double } else { Self::Single }
    }

    /// The type of this precision that is of the same kind as `dtype`.
    pub fn dtype(self, dtype: DType) -> DType {
        match self {
            _ if !dtype.is_inexact() => dtype,
            Self::Single => [DType::F32, DType::Complex64][usize::from(dtype.is_complex())],
            Self::Double => [DType::F64, DType::Complex128][usize::from(dtype.is_complex())],
        }
    }

    /// How far apart the same result may be when it is computed in two ways, as a share of the largest value.
    fn roundings(self) -> f64 {
        if self == Self::Single { 5e-4 } else { 1e-10 }
    }

    pub fn arrays(self, tensors: &[Tensor]) -> Result<Arrays> {
        let device = get_active_device()?;
        tensors
            .iter()
            .map(|own| array_of(&device, &Tensor { dtype: self.dtype(own.dtype), ..own.clone() }))
            .collect()
    }
}

/// `tensor`, with each part of each inexact element changed.
pub fn each_part(tensor: &Tensor, mut change: impl FnMut(f64) -> f64) -> Tensor {
    let changed = |value: &Value| match value.to_complex() {
        _ if !tensor.dtype.is_inexact() => *value,
        z if tensor.dtype.is_complex() => Value::complex(change(z.re), change(z.im)),
        x => Value::real(change(x.re)),
    };
    Tensor { values: tensor.values.iter().map(changed).collect(), ..tensor.clone() }
}

pub fn parts(tensor: &Tensor) -> impl Iterator<Item = f64> {
    let count = 1 + usize::from(tensor.dtype.is_complex());
    tensor
        .values
        .iter()
        .map(|value| value.to_complex())
        .flat_map(move |z| [z.re, z.im].into_iter().take(count))
}

/// The size of the largest part, which is infinite if any is NaN.
pub fn largest(parts: impl Iterator<Item = f64>) -> f64 {
    parts.fold(0.0, |most, part| if part.is_nan() { f64::INFINITY } else { most.max(part.abs()) })
}

/// `a + factor * b`, or `a` if that is of integers.
pub fn plus(a: &Tensor, factor: f64, b: &Tensor) -> Tensor {
    let mut others = parts(b);
    each_part(a, |own| own + factor * others.next().expect("they have one shape"))
}

/// Random tangents or cotangents, which `f32` holds exactly.
pub fn changes_like(tensors: &[Tensor], random: &mut Rng) -> Vec<Tensor> {
    tensors.iter().map(|own| each_part(own, |_| round_to(DType::F32, 2.0 * random.f64() - 1.0))).collect()
}

fn read(arrays: &Arrays) -> Result<Vec<Tensor>> {
    let all = Vec::from_iter(arrays.iter().map(|array| array as &dyn AnyArray));
    get_active_device()?.resolve_batch(&all)?;
    arrays.iter().map(tensor_of).collect()
}

fn within<T>(what: &str, work: impl FnOnce() -> Result<T>) -> Verdict<T> {
    crate::harness::catch_panic(work)
        .and_then(|found| found.map_err(|error| error.to_string()))
        .map_err(|cause| format!("{what}: {cause}"))
}

/// A function, where it is smooth.
#[derive(Clone, Copy)]
pub struct Check<'a> {
    pub function: Mapping<'a>,
    pub precision: Precision,
    /// The first is where the derivatives are taken. `vmap` takes both.
    pub points: [&'a [Tensor]; 2],
    pub direction: &'a [Tensor],
    /// The largest value or slope within the function, if that is more than those of its results.
    pub scale: f64,
}

impl Check<'_> {
    pub fn all(self) -> Verdict {
        self.reverse(&self.forward()?).and_then(|()| self.batched())
    }

    /// The same checks on the function's reverse derivative.
    pub fn second_order(self) -> Verdict {
        let cotangents = changes_like(&self.exactly(0.0)?, &mut Rng::with_seed(2));
        let function = &|precision: Precision, at: &Arrays| {
            vjp(at, |at| (self.function)(precision, at))?.1.apply(&precision.arrays(&cotangents)?)
        };
        Check { function, ..self }.all().map_err(|problem| format!("of the vjp, {problem}"))
    }

    /// The results this far along the direction.
    fn exactly(self, distance: f64) -> Verdict<Vec<Tensor>> {
        let at = Vec::from_iter(self.points[0].iter().zip(self.direction).map(|(x, v)| plus(x, distance, v)));
        let work = || read(&(self.function)(Precision::Double, &Precision::Double.arrays(&at)?)?);
        within("on the CPU", || with_device(&Device::cpu(), work))
    }

    /// Gives the tangents.
    pub fn forward(self) -> Verdict<Vec<Tensor>> {
        let (below, values, above) = (self.exactly(-STEP)?, self.exactly(0.0)?, self.exactly(STEP)?);
        let slope = |(above, below): (&Tensor, &Tensor)| match above.dtype.is_inexact() {
            true => each_part(&plus(above, -1.0, below), |rise| rise / (2.0 * STEP)),
            false => Tensor { values: vec![Value::Int(0); above.values.len()], ..above.clone() },
        };
        let slopes = Vec::from_iter(above.iter().zip(&below).map(slope));
        let (found, tangents) = within("jvp", || {
            let (at, direction) =
                (self.precision.arrays(self.points[0])?, self.precision.arrays(self.direction)?);
            let (found, tangents) = jvp(&at, &direction, |at| (self.function)(self.precision, at))?;
            Ok((read(&found)?, read(&tangents)?))
        })?;
        let wider = Self { scale: self.scale_of(&values), ..self };
        self.compare("jvp's value", &found, &values, self.precision.roundings())?;
        wider.compare("jvp", &tangents, &slopes, self.precision.roundings().max(1e-5)).map(|()| tangents)
    }

    /// For any cotangents `u` and the direction `v`, `u · jvp(v)` is `vjp(u) · v`.
    pub fn reverse(self, tangents: &[Tensor]) -> Verdict {
        let weights = changes_like(tangents, &mut Rng::with_seed(1));
        let found = within("vjp", || {
            let (_, pullback) =
                vjp(&self.precision.arrays(self.points[0])?, |at| (self.function)(self.precision, at))?;
            read(&pullback.apply(&self.precision.arrays(&weights)?)?)
        })?;
        let terms = |a: &[Tensor], b: &[Tensor]| {
            let inexact = a.iter().zip(b).filter(|(a, _)| a.dtype.is_inexact());
            Vec::from_iter(inexact.flat_map(|(a, b)| parts(a).zip(parts(b)).map(|(a, b)| a * b)))
        };
        let sides = [terms(&weights, tangents), terms(&found, self.direction)];
        let size = sides.iter().flatten().fold(0.0, |size: f64, term| size.hypot(*term)) + self.scale;
        let [forward, reverse] = sides.map(|terms| terms.iter().sum::<f64>());
        let is_shaped = found.iter().zip(self.direction).all(|(own, like)| own.shape == like.shape);
        match is_shaped && size.is_finite() && (forward - reverse).abs() <= self.precision.roundings() * size
        {
            true => Ok(()),
            false => Err(format!("vjp: the dot product is {reverse}, but {forward} by jvp")),
        }
    }

    /// Every second argument is left out of a second batch, since one that is the same for all has other rules.
    pub fn batched(self) -> Verdict {
        let count = self.points[0].len();
        (0..count.min(3)).try_for_each(|form| {
            let is_mapped = |at: usize| form == 0 || at % 2 == form - 1;
            let (found, expected) = within("vmap", || {
                let [first, second] =
                    [self.precision.arrays(self.points[0])?, self.precision.arrays(self.points[1])?];
                let mixed = |mapped: &Arrays| {
                    let mut mapped = mapped.iter();
                    let pick = |at: usize| {
                        if is_mapped(at) { mapped.next().expect("it has each") } else { &first[at] }
                    };
                    (self.function)(self.precision, &(0..count).map(pick).cloned().collect())
                };
                let rows = [&first, &second, &first].map(|all| {
                    Vec::from_iter((0..count).filter(|&at| is_mapped(at)).map(|at| all[at].clone()))
                });
                let as_batch = |rows: &[Arrays]| {
                    (0..rows[0].len())
                        .map(|at| stacked(rows.iter().map(|row| &row[at])))
                        .collect::<Result<Arrays>>()
                };
                let one_by_one = rows.iter().map(mixed).collect::<Result<Vec<_>>>()?;
                Ok((read(&vmap(&as_batch(&rows)?, mixed)?)?, read(&as_batch(&one_by_one)?)?))
            })?;
            self.compare(&format!("vmap (form {form})"), &found, &expected, self.precision.roundings())
        })
    }

    fn scale_of(self, tensors: &[Tensor]) -> f64 {
        let inexact = tensors.iter().filter(|own| own.dtype.is_inexact());
        largest(inexact.flat_map(parts)).max(self.scale)
    }

    fn compare(self, what: &str, found: &[Tensor], expected: &[Tensor], tolerance: f64) -> Verdict {
        found.iter().zip(expected).enumerate().try_for_each(|(result, (found, expected))| {
            let (dtype, slack) = (
                self.precision.dtype(expected.dtype),
                tolerance * self.scale_of(std::slice::from_ref(expected)),
            );
            if (working_type(found.dtype), found.dtype.is_complex(), &found.shape)
                != (working_type(dtype), dtype.is_complex(), &expected.shape)
            {
                return Err(format!(
                    "{what}: result {result} is {} {:?}, not {dtype} {:?}",
                    found.dtype, found.shape, expected.shape
                ));
            }
            let agree = |(a, b): (&Value, &Value)| match dtype.is_inexact() {
                true => slack.is_finite() && (a.to_complex() - b.to_complex()).norm() <= slack,
                false => a == b,
            };
            match found.values.iter().zip(&expected.values).position(|pair| !agree(pair)) {
                Some(at) => Err(format!(
                    "{what}: element {at} of result {result} is {:?}, not {:?}",
                    found.values[at], expected.values[at]
                )),
                None => Ok(()),
            }
        })
    }
}
