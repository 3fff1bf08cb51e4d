//! `Task::iterate`, against as many calls of `Task::run`.

use std::cell::{Cell, RefCell};

use fusor::dist::{Domain, Shard, Stencil, Task, World};
use fusor::prelude::*;

use super::stencils::heat_task;
use super::{filled, label};

type Fields = Vec<Array<i32>>;

/// The values of each field, or an error; and how often the body was called.
type Ending = (Result<Vec<Vec<i32>>>, usize);

/// Takes `steps` by `run`, and then by `iterate`. The body is told of its earlier calls, and given a generator.
fn both_ways(
    start: &Shard<i32>,
    stencil: &Stencil<i32>,
    steps: usize,
    body: impl Fn(&[Array<i32>], usize, &mut Rng) -> Result<Fields>,
) -> [Ending; 2] {
    [false, true].map(|iterates| {
        let (calls, rng) = (Cell::new(0), RefCell::new(Rng::new(7)));
        let task = Task::new("loop", stencil.clone(), |blocks: &[Array<i32>]| {
            body(blocks, calls.replace(calls.get() + 1), &mut rng.borrow_mut())
        });
        let shards = if iterates {
            task.iterate(&[start], steps)
        } else {
            (0..steps).try_fold(vec![start.clone()], |shards, _| task.run(&Vec::from_iter(&shards)))
        };
        (shards.and_then(|shards| shards.iter().map(|shard| shard.local().to_vec()).collect()), calls.get())
    })
}

/// Whatever a body captures or changes from step to step, it is called as often and gives the same.
pub fn iterate_is_repeated_run(world: &World) -> Result<()> {
    let is_cpu = get_active_device()?.is_cpu();
    let stencil = Stencil::new(&[(1, 1), (1, 1)], Boundary::Wrap).boundary(1, Boundary::Constant(3))?;
    let inner = |u: &Array<i32>| u.slice(s![1..-1, 1..-1]);
    let mixed =
        |u: &Array<i32>| Ok((u.slice(s![2.., 2..])? + 3 * u.slice(s![..-2, ..-2])?) % 1009) as Result<_>;
    // The second has blocks that are empty or all edge.
    for shape in &[[17, 14], [2, 1]][..if is_cpu { 2 } else { 1 }] {
        let domain = Domain::new(world, *shape, ..)?;
        let (start, weights) = (filled(&domain, label)?, filled(&domain, |at| label(at) % 7)?);
        let sum = RefCell::new(weights.local().clone());
        type Body<'a> = &'a dyn Fn(&[Array<i32>], usize, &mut Rng) -> Result<Fields>;
        let bodies: [Body<'_>; 11] = [
            // The same operations on other values: a scalar, a slice of a stored array, and random numbers.
            &|u, call, _| Ok(vec![mixed(&u[0])? * weights.local() + call as i32]),
            &|u, call, _| {
                let table = Array::from_vec(Vec::from_iter(0..99), [99])?;
                Ok(vec![mixed(&u[0])? + table.slice(s![call..call + domain.local_shape()[1]])?])
            },
            &|u, _, rng| {
                Ok(vec![mixed(&u[0])? + (rng.uniform::<f32>(domain.local_shape())? * 99.0).cast::<i32>()?])
            },
            // Values that it reads, and an array that it keeps.
            &|u, _, _| Ok(vec![mixed(&u[0])? + u[0].wrapping_sum(..)?.item()? % 5]),
            &|u, call, _| {
                sum.replace_with(|sum| if call == 0 { weights.local().clone() } else { &*sum + 1 });
                Ok(vec![mixed(&u[0])? + &*sum.borrow()])
            },
            // Other operations: by turns, in every call, and late ones whose interior needs the halo.
            &|u, call, _| Ok(vec![if call / 2 % 2 == 0 { mixed(&u[0])? } else { inner(&u[0])? + 1 }]),
            &|u, call, _| Ok(vec![mixed(&u[0].roll(call as isize % 3, 0)?)?]),
            &|u, call, _| Ok(vec![if call < 10 { mixed(&u[0])? } else { mixed(&u[0].wrapping_cumsum(0)?)? }]),
            // Outputs that are one array, or no work at all; and more fields after the first step.
            &|u, _, _| Ok(vec![mixed(&u[u.len() - 1])?; 2]),
            &|u, _, _| Ok(vec![weights.local().clone(), mixed(&u[0])? + inner(&u[u.len() - 1])?]),
            // Another number of fields after every step.
            &|u, _, _| {
                (0..u.len() % 3 + 1).map(|field| Ok(mixed(&u[field % u.len()])? + field as i32)).collect()
            },
        ];
        for (number, body) in bodies[..if is_cpu { bodies.len() } else { 1 }].iter().enumerate() {
            for steps in [0, 1, 9] {
                let [(run, run_calls), (iterated, calls)] = both_ways(&start, &stencil, steps, body);
                assert_eq!(
                    (iterated?, calls),
                    (run?, run_calls),
                    "{steps} steps of body {number} on {domain:?}"
                );
            }
        }
    }
    Ok(())
}

/// Each rank gets the error that `run` gives it, soon, even from a rank that sends it no halo.
pub fn failing_midway(world: &World) -> Result<()> {
    let (rank, last) = (world.rank(), world.size() - 1);
    let delay = world.size().next_power_of_two().ilog2() as usize;
    let refusal = |u: &Array<i32>| u.wrapping_sum(7).map(|sum| vec![sum]);
    type Fault<'a> = &'a dyn Fn(&Array<i32>, usize) -> Option<Result<Fields>>;
    // With one or two calls in a step, each starts between steps 3 and 8.
    let faults: [Fault<'_>; 6] = [
        &|u, call| (rank == last && call >= 7).then(|| refusal(u)),
        &|u, call| (rank == last / 2 && call >= 7).then(|| Ok(vec![u.expand_dims(0)?])),
        // A rank that would fail a step later, and one that fails in the same step.
        &|u, call| (call >= if rank == last { 6 } else { 8 }).then(|| refusal(u)),
        &|u, call| (rank >= last / 2 && call >= 7).then(|| refusal(u)),
        // Ranks that disagree on the number of fields, and no fields to go on with.
        &|u, call| (rank == last && call >= 7).then(|| Ok(vec![u.clone(); 2 * last.min(1)])),
        &|_, call| (call >= 7).then(|| Ok(vec![])),
    ];
    for (len, (before, after)) in [(60, (1, 1)), (60, (0, 1)), (60, (0, 0)), (2, (1, 1))] {
        let domain = Domain::new(world, [len], 0)?;
        let (start, stencil) = (filled(&domain, |_| 0)?, Stencil::new(&[(before, after)], Boundary::Edge));
        let count_up = |u: &Array<i32>| {
            // Every element counts the steps, so a halo from a rank that has stopped would be behind.
            assert!(u.to_vec()?.windows(2).all(|pair| pair[0] == pair[1]), "a stale halo on {domain:?}");
            Ok(u.slice(s![before..before + domain.local_shape()[0]])? + 1) as Result<_>
        };
        for (number, fault) in faults.iter().enumerate() {
            // The short loops end before all can have heard.
            for steps in [4, 5, 8, usize::MAX] {
                let [(run, run_calls), (iterated, calls)] =
                    both_ways(&start, &stencil, steps, |u, call, _| {
                        let next = count_up(&u[0])?;
                        fault(&next, call).unwrap_or(Ok(vec![next]))
                    });
                let place = format!("{steps} steps with fault {number} on {domain:?} and {stencil:?}");
                assert!(steps < usize::MAX || iterated.is_err(), "{place}");
                assert_eq!(format!("{iterated:?}"), format!("{run:?}"), "{place}");
                assert!(calls <= run_calls + 2 * delay, "{calls} calls, not {run_calls}, in {place}");
            }
        }
    }
    world.barrier()
}

/// The body succeeds, and the device then cannot do its work.
pub fn no_memory_midway(world: &World) -> Result<()> {
    let (start, last) = (filled(&Domain::new(world, [60], 0)?, label)?, world.size() - 1);
    let stencil = Stencil::new(&[(1, 1)], Boundary::Wrap);
    let endings = both_ways(&start, &stencil, usize::MAX, |u, call, _| {
        let next = u[0].slice(s![2..])?;
        if world.rank() < last || call < 9 {
            return Ok(vec![next]);
        }
        let vast = next.slice(s![..1])?.broadcast_to([1 << 24, 1 << 24])?.wrapping_cumsum(1)?;
        Ok(vec![next + vast.max(..)?])
    });
    for (ending, _) in endings {
        match ending {
            Err(Error::Rank { rank, .. }) => assert!(rank == last && world.rank() != last),
            Err(Error::OutOfMemory { .. } | Error::TooLarge { .. }) => assert_eq!(world.rank(), last),
            other => panic!("{other:?}"),
        }
    }
    world.barrier()
}

/// By the counters of a device that all the ranks share: later steps plan nothing, and mend their edges in place.
pub fn steps_are_replayed(world: &World) -> Result<()> {
    let (shape, device) = ([64 * world.size(), 256], get_active_device()?);
    let u = filled(&Domain::new(world, shape, 0)?, |at| at[0] as f32)?;
    let stats_after = |steps| {
        heat_task().iterate(&[&u], steps)?;
        device.sync()?;
        world.barrier()?;
        let stats = device.stats();
        world.barrier().map(|()| stats)
    };
    stats_after(5)?;
    device.reset_peak();
    let (before, after) = (stats_after(0)?, stats_after(40)?);
    assert_eq!((after.plans_made, after.kernels_compiled), (before.plans_made, before.kernels_compiled));
    let (launched, most) =
        (after.kernels_launched - before.kernels_launched, if world.size() == 1 { 1 } else { 6 });
    assert!(launched <= most * 40 * world.size() as u64, "{launched} kernels");
    // A step's input and its result. A GPU's queue may hold on to those of earlier steps.
    let (peak, field) = (after.bytes_peak - before.bytes_live, (shape[0] * shape[1] * 4) as u64);
    assert!(!device.is_cpu() || peak <= field * 5 / 2, "{peak} bytes for a field of {field}");
    Ok(())
}
