//! The [distributed programs](crate::distributed), with threads as ranks.

use fusor::dist::{Domain, Stencil, Task, World};

use crate::distributed::{self, Program};
use crate::prelude::*;

/// Runs `program` in worlds of several sizes, with every rank on the device under test.
fn on_threads(context: &Context, program: Program) -> Outcome {
    let device = context.device();
    let sizes: &[usize] = if device.is_cpu() { &[1, 2, 3, 4, 6, 8] } else { context.size(&[4], &[1, 3, 4]) };
    for &ranks in sizes {
        World::local(ranks, |world| with_device(&device, || program(world)))?;
    }
    Ok(())
}

macro_rules! programs {
    ($($name:ident),*) => {$(
        fn $name(context: &Context) -> Outcome {
            on_threads(context, distributed::$name)
        }
    )*};
}
programs!(
    spreading,
    heat,
    box_in_3d,
    halos,
    any_body,
    only_faces_move,
    scatter_and_gather,
    reductions,
    files_by_blocks
);
programs!(bad_arguments, disagreeing_ranks, failing_body, failing_files);
programs!(iterate_is_repeated_run, steps_are_replayed, failing_midway, no_memory_midway);

fn ranks_on_different_devices(context: &Context) -> Outcome {
    let devices = [context.device(), Device::cpu()];
    World::local(2, |world| with_device(&devices[world.rank()], || distributed::spreading(world)))?;
    Ok(())
}

fn a_rank_that_leaves_is_an_error(_: &Context) -> Outcome {
    let early = World::local(3, |world| if world.rank() == 1 { Ok(()) } else { world.barrier() });
    check_error(early, &["rank 1", "left"])?;
    let failed = World::local(3, |world| {
        if world.rank() == 2 {
            fusor::io::load_npy::<f32>("no such file.npy")?;
        }
        assert!(world.barrier().is_err_and(|error| error.to_string().contains("no such file.npy")));
        world.barrier()
    });
    ensure!(matches!(check_error(failed, &["no such file.npy"])?, Error::Io { .. }));
    check_error(World::local(2, |world| Domain::new(world, [4], [0; 0]).map(drop)), &["an axis"])?;
    check_error(World::local(0, |_| Ok(())), &["at least one"])?;
    check_error(World::local(usize::MAX, |_| Ok(())), &["too large"])?;
    Ok(())
}

fn a_panic_ends_every_rank(_: &Context) -> Outcome {
    let job = || {
        World::local(3, |world| {
            let (domain, rank) = (Domain::new(world, [30], 0)?, world.rank());
            let task = Task::new("panics", Stencil::new(&[(1, 1)], Boundary::Wrap), |a: &[Array<f32>]| {
                if rank == 1 {
                    std::panic::resume_unwind(Box::new(17_u8));
                }
                Ok(vec![a[0].slice(s![1..-1])?])
            });
            task.run(&[&domain.shard(Array::zeros([10])?)?]).map(drop)
        })
    };
    ensure!(std::panic::catch_unwind(job).is_err_and(|panic| panic.downcast_ref() == Some(&17_u8)));
    Ok(())
}

pub const CASES: &[Case] = cases![
    halos,
    iterate_is_repeated_run,
    steps_are_replayed,
    failing_midway,
    no_memory_midway,
    any_body,
    box_in_3d,
    heat,
    spreading,
    only_faces_move,
    scatter_and_gather,
    reductions,
    files_by_blocks,
    bad_arguments,
    disagreeing_ranks,
    failing_body,
    failing_files,
    ranks_on_different_devices,
    a_rank_that_leaves_is_an_error,
    a_panic_ends_every_rank,
];
