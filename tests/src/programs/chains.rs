//! Random stencil programs, run as chains in tiny tiles, against the same with each statement evaluated by itself.

use fastrand::Rng;
use fusor::prelude::*;
use fusor::{Number, SliceItem, iterate};
use fusor_core::ir::{Caches, Tiles, Workgroups};

use crate::harness::{catch_panic, fence, tiles};
use crate::oracle::{Sample, Value};

const FIELDS: usize = 3;

/// How a statement reads a field.
#[derive(Clone, Copy, Debug)]
enum Read {
    Here,
    Rolled {
        axis: usize,
        by: isize,
    },
    /// By the rule of this number.
    Padded {
        axis: usize,
        by: isize,
        rule: usize,
    },
    /// A roll by hand.
    Rejoined {
        axis: usize,
    },
    /// These are no stencils.
    Flipped {
        axis: usize,
    },
    Line {
        axis: usize,
    },
    Centred {
        axis: usize,
    },
}

/// Each makes a new version of a field.
#[derive(Clone, Debug)]
enum Statement {
    /// From these reads, with the coefficient of this number.
    Whole(Vec<(usize, Read)>, usize),
    /// All but its ends along some axes, from shifted slices of another.
    Interior { from: usize, trimmed: Vec<bool>, shifts: Vec<Vec<isize>> },
    /// One end of an axis, from the line at this position of another, or else from a scalar.
    Wall { axis: usize, is_last: bool, from: Option<(usize, usize)> },
    /// From differences of differences, which are smaller arrays, padded again.
    Flux { axis: usize, rule: usize },
    /// It stays as it is, and is read at the end.
    Hold,
}

#[derive(Debug)]
struct Stencils {
    shape: Vec<usize>,
    body: Vec<(usize, Statement)>,
    steps: usize,
    is_compiled: bool,
    tiles: Tiles,
}

fn along(axis: usize, item: SliceItem) -> Vec<SliceItem> {
    (0..axis).map(|_| (..).into()).chain([item]).collect()
}

impl Stencils {
    fn new(random: &mut Rng, device: &Device) -> Self {
        let extents: [&[usize]; 4] =
            [&[3, 7, 64, 333, 1000, 4099], &[3, 4, 9, 31, 64, 150, 301], &[3, 5, 12, 17, 33], &[3, 4, 7, 12]];
        let rank = [1, 2, 2, 2, 3, 3, 4][random.usize(..7)];
        let shape = Vec::from_iter((0..rank).map(|_| random.choice(extents[rank - 1]).copied().unwrap_or(3)));
        let fields = random.usize(1..=FIELDS);
        let statement = |_| {
            let (own, axis, rule) = (random.usize(..fields), random.usize(..rank), random.usize(..4));
            let statement = match random.u8(..20) {
                0..9 => {
                    let coefficient = random.usize(..4);
                    Statement::Whole(
                        (0..random.usize(2..7))
                            .map(|_| (random.usize(..fields), Read::new(random, rank)))
                            .collect(),
                        coefficient,
                    )
                }
                9..13 => {
                    let trimmed = Vec::from_iter((0..rank).map(|_| random.u8(..4) > 0));
                    let shifts = (0..4)
                        .map(|_| {
                            trimmed.iter().map(|&own| if own { random.isize(-1..=1) } else { 0 }).collect()
                        })
                        .collect();
                    Statement::Interior { from: random.usize(..fields), trimmed, shifts }
                }
                13..17 => {
                    let position = [1, shape[axis] - 2, shape[axis] / 2][[0, 0, 1, 1, 2][random.usize(..5)]];
                    Statement::Wall {
                        axis,
                        is_last: random.bool(),
                        from: random.bool().then(|| (random.usize(..fields), position)),
                    }
                }
                17..19 => Statement::Flux { axis, rule },
                _ => Statement::Hold,
            };
            (own, statement)
        };
        let count = [1, 2, 3, 5][shape.iter().sum::<usize>() % 4];
        let body = (0..count).map(statement).collect();
        let (size, units) = (random.usize(8..17), random.usize(1..3));
        let tiles = match device.is_cpu() {
            true => Tiles::InCaches(Caches { bytes: 1 << size, threads: units }),
            false => Tiles::InRegisters(Workgroups {
                threads: if rank > 2 { 256 } else { 16 << (size % 4) },
                shared_bytes: 16 << 10,
                units,
            }),
        };
        Self { shape, body, steps: random.usize(1..8), is_compiled: random.u8(..4) == 0, tiles }
    }

    /// The fields at the end, and those that were held.
    fn run<T: Number + Sample>(&self, is_stepwise: bool) -> Result<Vec<Array<T>>> {
        let (mut random, len) = (Rng::with_seed(1), self.shape.iter().product());
        let mut draw = |shape: &[usize], len: usize| {
            let elements =
                (0..len).map(|_| super::data::draw(&mut random, T::DTYPE, super::Flavour::Positive));
            Array::from_vec(elements.map(T::from_value).collect(), shape)
        };
        let start = (0..FIELDS).map(|_| draw(&self.shape, len)).collect::<Result<Vec<_>>>()?;
        let row = self.shape[self.shape.len() - 1];
        let constants = [draw(&self.shape, len)?, draw(&[row], row)?, draw(&[], 1)?];
        let step = |mut fields: Vec<Array<T>>, number: &Array<u32>, held: &mut Vec<Array<T>>| {
            let coefficients = [&constants[..], &[(number % 2).cast()?]].concat();
            for (own, statement) in &self.body {
                held.extend(matches!(statement, Statement::Hold).then(|| fields[*own].clone()));
                fields[*own] = statement.apply(*own, &fields, &coefficients)?;
                if is_stepwise {
                    fields[*own].eval()?;
                }
            }
            Ok(fields)
        };
        let mut held = Vec::new();
        let mut results = match self.is_compiled && !is_stepwise {
            true => iterate(self.steps, &start, |fields, number| step(fields, number, &mut Vec::new()))?,
            false => (0..self.steps as u32)
                .try_fold(start, |fields, number| step(fields, &Array::scalar(number)?, &mut held))?,
        };
        results.extend(held.into_iter().filter(|_| !self.is_compiled));
        results[0].device().resolve_batch(&Vec::from_iter(results.iter().map(|own| own as &dyn AnyArray)))?;
        Ok(results)
    }

    /// Says whether a chain ran.
    fn check<T: Number + Sample>(&self, device: &Device, engine: fusor_cpu::Engine) -> Result<bool, String> {
        let run =
            |is_stepwise| catch_panic(|| self.run::<T>(is_stepwise))?.map_err(|error| error.to_string());
        let chained = || device.profile(|| fence::with_engine(engine, || run(false)));
        let (expected, (found, profile)) = (run(true)?, tiles::with_tiles(self.tiles, chained));
        for (number, (found, expected)) in found?.iter().zip(&expected).enumerate() {
            crate::harness::check::check_same(found, expected)
                .map_err(|stop| format!("result {number}: {stop:?}"))?;
        }
        Ok(profile.to_string().contains("chain of"))
    }
}

fn boundary<T: Sample>(rule: usize) -> Boundary<T> {
    [Boundary::Wrap, Boundary::Edge, Boundary::Reflect, Boundary::Constant(T::from_value(Value::Int(2)))]
        [rule]
}

fn padded<T: Sample>(x: &Array<T>, axis: usize, width: usize, rule: usize) -> Result<Array<T>> {
    let widths = Vec::from_iter((0..x.ndim()).map(|own| if own == axis { (width, width) } else { (0, 0) }));
    x.pad(&widths, boundary(rule))
}

impl Read {
    fn new(random: &mut Rng, rank: usize) -> Self {
        let (axis, by) = (random.usize(..rank), [-1, 1, -1, 1, -2, 2][random.usize(..6)]);
        match random.u8(..60) {
            0..8 => Self::Here,
            8..30 => Self::Rolled { axis, by },
            30..52 => Self::Padded { axis, by, rule: random.usize(..4) },
            52..57 => Self::Rejoined { axis },
            57 => Self::Flipped { axis },
            58 => Self::Line { axis },
            _ => Self::Centred { axis },
        }
    }

    fn apply<T: Number + Sample>(self, x: &Array<T>) -> Result<Array<T>> {
        match self {
            Self::Here => Ok(x.clone()),
            Self::Rolled { axis, by } => x.roll(by, axis),
            Self::Padded { axis, by, rule } => {
                let start = (2 + by) as usize;
                padded(x, axis, 2, rule)?.slice(along(axis, (start..start + x.shape()[axis]).into()))
            }
            Self::Rejoined { axis } => {
                concat(&[&x.slice(along(axis, (1..).into()))?, &x.slice(along(axis, (..1).into()))?], axis)
            }
            Self::Flipped { axis } => x.flip(axis),
            Self::Line { axis } => x.slice(along(axis, (1..2).into())),
            Self::Centred { axis } => Ok(x - x.max(Keep(axis))?),
        }
    }
}

impl Statement {
    fn apply<T: Number + Sample>(
        &self,
        own: usize,
        fields: &[Array<T>],
        coefficients: &[Array<T>],
    ) -> Result<Array<T>> {
        let mut next = fields[own].clone();
        match self {
            Self::Whole(reads, coefficient) => {
                let sum = reads.iter().try_fold(next.zeros_like(), |sum, &(field, read)| {
                    Ok::<_, Error>(read.apply(&fields[field])? - sum)
                })?;
                next += sum * &coefficients[*coefficient];
            }
            Self::Interior { from, trimmed, shifts } => {
                let part = |shift: &[isize]| {
                    let range = |((&len, &trim), by): ((&usize, &bool), &isize)| {
                        (isize::from(trim) + by..len as isize - isize::from(trim) + by).into()
                    };
                    Vec::<SliceItem>::from_iter(fields[own].shape().iter().zip(trimmed).zip(shift).map(range))
                };
                let parts = shifts
                    .iter()
                    .map(|shift| fields[*from].slice(part(shift)))
                    .collect::<Result<Vec<_>>>()?;
                next.assign_add(
                    part(&vec![0; trimmed.len()]),
                    &parts[0] - &parts[1] + (&parts[2] - &parts[3]) * &coefficients[2],
                )?;
            }
            &Self::Wall { axis, is_last, from } => {
                let line = from.map_or(Ok(coefficients[3].clone()), |(field, at)| {
                    fields[field].slice(along(axis, at.into()))
                })?;
                next.assign(along(axis, (-isize::from(is_last)).into()), line)?;
            }
            &Self::Flux { axis, rule } => {
                let flux = next.diff(1, axis)?;
                next += padded(
                    &(flux.maximum(&coefficients[2])? - &flux * &coefficients[2]).diff(1, axis)?,
                    axis,
                    1,
                    rule,
                )?;
            }
            Self::Hold => {}
        }
        Ok(next)
    }
}

/// Says whether a chain ran.
pub fn check_seed(seed: u64, device: &Device) -> Result<bool, String> {
    let mut random = Rng::with_seed(seed);
    let (stencils, engines) = (Stencils::new(&mut random, device), Vec::from_iter(fence::engines()));
    let engine = engines[random.usize(..engines.len())];
    let checked = match seed % 8 {
        // Elsewhere a compiler may contract floats in one kernel and not in another.
        0..4 if device.info().ieee => stencils.check::<f32>(device, engine),
        4 | 5 if device.info().ieee && device.supports(DType::F64) => stencils.check::<f64>(device, engine),
        4 => stencils.check::<i64>(device, engine),
        0..7 => stencils.check::<i32>(device, engine),
        _ => stencils.check::<u8>(device, engine),
    };
    checked.map_err(|problem| format!("by {engine}: {problem}\n{stencils:?}"))
}
