//! Runs a program as the closure of `jit` or of a loop. Half its inputs are arguments, and the rest captures.

use std::collections::BTreeMap;

use fusor::prelude::*;
use fusor::{checkpoint, iterate, jit, scan, while_loop};

use super::execute::{Machine, stacked, zeros_like};
use super::program::{Id, Program, Source, Step};
use crate::oracle::{Edge, Op, Tensor};

#[derive(Clone, Copy, Debug)]
pub enum Wrapper {
    Jit,
    Iterate,
    WhileLoop,
    Scan,
    Checkpoint,
}

type Results = Vec<Option<DynArray>>;

impl Wrapper {
    pub const ALL: [Self; 5] = [Self::Jit, Self::Iterate, Self::WhileLoop, Self::Scan, Self::Checkpoint];

    /// What `closure` gives, once or more.
    pub fn call(
        self,
        given: &Vec<DynArray>,
        closure: &(dyn Fn(&Vec<DynArray>) -> Result<Results> + Sync),
    ) -> Result<Vec<Results>> {
        let (device, jitted) = (get_active_device()?, jit(closure)(given)?);
        // The results start as zeros, and the arguments are carried too, as copies.
        let start =
            (given.clone(), Vec::from_iter(jitted.iter().map(|result| result.as_ref().map(zeros_like))));
        let step = |given: &Vec<DynArray>| {
            let copies =
                given.iter().map(|array| stacked([array; 2])?.slice(s![1])).collect::<Result<Vec<_>>>()?;
            Ok((copies, closure(given)?))
        };
        Ok(match self {
            Self::Jit => vec![jitted],
            Self::Checkpoint => vec![checkpoint(given, closure)?],
            Self::Iterate => vec![iterate(3, &start, |(given, _), _| step(&given))?.1],
            Self::WhileLoop => {
                let body = |((given, _), count): ((Vec<_>, _), Array<u32>)| Ok((step(&given)?, count + 1));
                vec![while_loop(9, &(start, device.scalar(0_u32)?), |state| state.1.lt(3), body)?.0.0.1]
            }
            Self::Scan => {
                let rows = given.iter().map(|array| stacked([array; 3])).collect::<Result<Vec<_>>>()?;
                let (_, all) =
                    scan(&(), &(rows, device.zeros::<u32>([3])?), |(), (row, _)| Ok(((), closure(&row)?)))?;
                let row = |at: usize| {
                    all.iter().map(move |all| all.as_ref().map(|all| all.slice(s![at])).transpose())
                };
                [0, 2].into_iter().map(|at| row(at).collect()).collect::<Result<_>>()?
            }
        })
    }
}

/// Whether an operation needs its operands' values, and so may be refused.
fn reads_values(op: &Op) -> bool {
    use Op::*;
    matches!(op, Nonzero | Unique { .. } | Compress(_) | Extract | Place | ByKey(..) | Pad(_, Edge::Constant))
}

/// The value of each variable that the program reads, unless that depends on a refused operation.
pub fn run_wrapped(program: &Program, device: &Device, wrapper: Wrapper) -> Result<Vec<(Id, Tensor)>> {
    let (mut outside, mut arguments, mut reads) = (Machine::new(device, None), Vec::new(), Vec::new());
    for step in &program.steps {
        match step {
            Step::Make { id, source, shape, .. } => {
                outside.run(step)?;
                let is_argument =
                    !matches!(source, Source::Scalar(_)) && (arguments.is_empty() || id % 2 == 0);
                arguments.extend((is_argument && shape.len() < 16).then_some(*id));
            }
            Step::Read(id) if !reads.contains(id) => reads.push(*id),
            _ => {}
        }
    }
    let given = Vec::from_iter(arguments.iter().filter_map(|&id| outside.get(id)));
    let closure = |given: &Vec<DynArray>| {
        let mut inside = outside.clone();
        arguments.iter().zip(given).for_each(|(&id, array)| inside.set(id, array.clone()));
        for step in &program.steps {
            match step {
                Step::Apply { op, operands, .. } if operands.iter().all(|&id| inside.get(id).is_some()) => {
                    match inside.run(step) {
                        Err(Error::Traced { .. }) if reads_values(op) => {}
                        outcome => outcome?,
                    }
                }
                _ => {}
            }
        }
        Ok(Vec::from_iter(reads.iter().map(|&id| inside.get(id))))
    };
    let results = wrapper.call(&given, &closure)?;
    let found = results.into_iter().map(|results| BTreeMap::from_iter(reads.iter().copied().zip(results)));
    let read = |(id, array): (Id, Option<DynArray>)| {
        outside.set(id, array?);
        Some(outside.read(id).map(|tensor| (id, tensor)))
    };
    found.flatten().filter_map(read).collect()
}
