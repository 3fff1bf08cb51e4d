//! The part of a random program that has a derivative at its inputs.
//!
//! `x.ln()` of a negative `x` is NaN, and `x.tril(0)?.sqrt()` has infinite slopes. So each step is tried on the CPU, at
//! the inputs and near them. One that is not finite, or that jumps, is left out, with whatever reads it.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;
use fusor::prelude::*;

use super::data::{self, Flavour};
use super::execute::{Machine, array_of};
use super::program::{Id, Program, Source, Step};
use crate::calculus::{Arrays, Precision, STEP, changes_like, each_part, largest, parts, plus};
use crate::oracle::{Edge, Op, Tensor, round_to};

const MOST_STEPS: usize = 120;
const LARGEST_VALUE: f64 = 300.0;
/// How much a step's result may grow the noise that the steps before it were given, as a share of its scale.
const MOST_GROWTH: f64 = 100.0;

#[derive(Clone, Default)]
pub struct Smooth {
    /// It does not make the arguments.
    pub program: Program,
    pub arguments: Vec<Id>,
    pub results: Vec<Id>,
    /// The arguments' values at two points, and their tangents at the first.
    pub points: [Vec<Tensor>; 2],
    pub direction: Vec<Tensor>,
    /// The largest value or slope.
    pub scale: f64,
}

/// One way to run the program.
#[derive(Clone, Copy, PartialEq)]
struct Trial {
    /// Which point the arguments in even and in odd places are from.
    point: [usize; 2],
    distance: f64,
    noise: f64,
}

impl Trial {
    fn all(precision: Precision) -> Vec<Self> {
        let at = |point, distance, noise| Self { point, distance, noise };
        let mut all = vec![at([0; 2], 0.0, 0.0), at([0; 2], STEP, 0.0), at([0; 2], -STEP, 0.0)];
        // Noise near a rounding finds the infinite slopes.
        all.extend([1e-13, -1e-13].map(|noise| at([0; 2], 0.0, noise)));
        let rounding = if precision == Precision::Single { 1e-6 } else { 1e-13 };
        for point in [[0, 0], [1, 1], [1, 0], [0, 1]] {
            all.extend([0.0, rounding, -rounding].map(|noise| at(point, 0.0, noise)));
        }
        all
    }
}

/// The operand whose values an operation needs, to know its result's shape or its own arguments.
fn read_operand(op: &Op) -> Option<usize> {
    match op {
        Op::Nonzero | Op::Unique { .. } => Some(0),
        Op::Compress(_) | Op::Extract | Op::Place | Op::ByKey(..) | Op::Pad(_, Edge::Constant) => Some(1),
        _ => None,
    }
}

fn in_precision(step: &Step, precision: Precision) -> Step {
    let mut step = step.clone();
    if let Step::Make { dtype, .. } | Step::Apply { op: Op::Cast(dtype), .. } = &mut step {
        *dtype = precision.dtype(*dtype);
    }
    step
}

/// Elements without special values, and for floats without ties, which `f32` holds exactly.
fn ordinary(dtype: DType, shape: &[usize], flavour: Flavour, random: &mut Rng) -> Tensor {
    let values = (0..shape.iter().product()).map(|_| data::draw(random, dtype, flavour)).collect();
    each_part(&Tensor { dtype, shape: shape.into(), values }, |part| round_to(DType::F32, part))
}

impl Smooth {
    pub fn part_of(program: &Program, seed: u64, precision: Precision) -> Self {
        let (cpu, trials, mut random) = (Device::cpu(), Trial::all(precision), Rng::with_seed(seed));
        let mut machines = vec![Machine::new(&cpu, None); trials.len()];
        let (mut smooth, mut scales, mut traced) =
            (Self::default(), BTreeMap::<Id, f64>::new(), BTreeSet::new());
        let steps = program
            .steps
            .iter()
            .filter_map(|step| Some((step.defines()?, in_precision(step, Precision::Double))));
        for (id, mut step) in steps.take(MOST_STEPS) {
            let scale = step.uses().iter().try_fold(1.0, |most: f64, id| Some(most.max(*scales.get(id)?)));
            let Some(mut scale) = scale else { continue };
            let kept = match &mut step {
                Step::Make { dtype, shape, source, .. } => {
                    let usual = if dtype.is_inexact() { Flavour::Signed } else { Flavour::Whole };
                    let flavour = random.choice([Flavour::Positive, usual]).expect("there are two");
                    let points = [0, 1].map(|_| ordinary(*dtype, shape, flavour, &mut random));
                    if !matches!(source, Source::Scalar(_)) && (traced.is_empty() || random.u8(..4) > 0) {
                        let (direction, place) =
                            (changes_like(&points[..1], &mut random).remove(0), smooth.arguments.len() % 2);
                        for (machine, trial) in machines.iter_mut().zip(&trials) {
                            let moved = plus(&points[trial.point[place]], trial.distance, &direction);
                            machine.set(id, array_of(&cpu, &moved).expect("the CPU holds it"));
                        }
                        smooth.points.iter_mut().zip(points).for_each(|(all, own)| all.push(own));
                        smooth.direction.push(direction);
                        smooth.arguments.push(id);
                        traced.insert(id);
                        scales.insert(id, 3.0);
                        continue;
                    }
                    let [Tensor { values, .. }, _] = points;
                    *source = if let Source::Scalar(_) = source {
                        Source::Scalar(values[0])
                    } else {
                        Source::Listed(values)
                    };
                    machines.iter_mut().all(|machine| machine.run(&step).is_ok())
                }
                Step::Apply { op: Op::Bitcast(_), .. } => false,
                Step::Apply { op, operands, .. }
                    if read_operand(op).is_some_and(|at| traced.contains(&operands[at])) =>
                {
                    false
                }
                _ => try_step(&step, &mut machines, &trials, &mut scale).is_some(),
            };
            if kept {
                if step.uses().iter().any(|id| traced.contains(id)) {
                    traced.insert(id);
                    smooth.results.retain(|result| !step.uses().contains(result) || random.u8(..4) == 0);
                    smooth.results.push(id);
                }
                smooth.scale = smooth.scale.max(scale);
                scales.insert(id, scale);
                smooth.program.steps.push(step);
            }
        }
        smooth
    }

    pub fn call(&self, precision: Precision, arguments: &Arrays) -> Result<Arrays> {
        let device = get_active_device()?;
        let mut machine = Machine::new(&device, None);
        self.arguments.iter().zip(arguments).for_each(|(&id, array)| machine.set(id, array.clone()));
        self.program.steps.iter().try_for_each(|step| machine.run(&in_precision(step, precision)))?;
        Ok(self.results.iter().filter_map(|&id| machine.get(id)).collect())
    }

    /// With this one result, and only the steps that it needs.
    pub fn only(&self, result: Id) -> Self {
        let (mut needed, mut steps) = (BTreeSet::from([result]), Vec::new());
        for step in self.program.steps.iter().rev() {
            if step.defines().is_some_and(|id| needed.contains(&id)) {
                needed.extend(step.uses());
                steps.insert(0, step.clone());
            }
        }
        Self { program: Program { steps }, results: vec![result], ..self.clone() }
    }
}

/// Runs a step in each trial, and adds its noise. If it is smooth, `scale` grows to its largest value or slope.
fn try_step(step: &Step, machines: &mut [Machine<'_>], trials: &[Trial], scale: &mut f64) -> Option<()> {
    let id = step.defines()?;
    let run = |machine: &mut Machine<'_>| machine.run(step).and_then(|()| machine.read(id)).ok();
    let found = machines.iter_mut().map(run).collect::<Option<Vec<_>>>()?;
    found.iter().all(|own| own.shape == found[0].shape).then_some(())?;
    let calm =
        |trial: &Trial| &found[trials.iter().position(|own| own.point == trial.point).expect("it is one")];
    if !found[0].dtype.is_inexact() {
        return found.iter().zip(trials).all(|(own, trial)| own == calm(trial)).then_some(());
    }
    let distance = |a: &Tensor, b: &Tensor| largest(parts(&plus(a, -1.0, b)));
    *scale =
        scale.max(largest(found.iter().flat_map(parts))).max(distance(&found[1], &found[2]) / (2.0 * STEP));
    let bend = largest(parts(&plus(&plus(&found[1], 1.0, &found[2]), -2.0, &found[0])));
    let is_stable = |(own, trial): (&Tensor, &Trial)| {
        trial.noise == 0.0 || distance(own, calm(trial)) <= MOST_GROWTH * trial.noise.abs() * *scale
    };
    if *scale > LARGEST_VALUE || bend > 5e-6 * STEP * *scale || !found.iter().zip(trials).all(is_stable) {
        return None;
    }
    for ((machine, own), trial) in
        machines.iter_mut().zip(&found).zip(trials).filter(|(_, trial)| trial.noise != 0.0)
    {
        let mut random = Rng::with_seed(id as u64);
        let noisy = each_part(own, |part| {
            part + trial.noise * (1.0 + part.abs()) * if random.bool() { 1.0 } else { -1.0 }
        });
        machine.set(id, array_of(&Device::cpu(), &noisy).ok()?);
    }
    Some(())
}
