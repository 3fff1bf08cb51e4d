//! A failure on one rank is an error on all of them, and the world goes on afterwards.

use fusor::dist::{Domain, ReduceOp, Stencil, Task, World};
use fusor::io;
use fusor::prelude::*;

use super::{Folder, filled, label};

#[track_caller]
fn fails<T>(result: Result<T>, words: &[&str]) -> Error {
    let Err(error) = result else { panic!("no error, where one with {words:?} is due") };
    assert!(words.iter().all(|word| error.to_string().contains(word)), "\"{error}\" lacks one of {words:?}");
    error
}

/// The last rank has its own error, and the others one that names it.
#[track_caller]
fn fails_at_last<T>(world: &World, result: Result<T>, words: &[&str]) {
    let blamed = match fails(result, words) {
        Error::Rank { rank, .. } => Some(rank),
        _ => None,
    };
    assert_eq!(blamed, (!is_last(world)).then_some(world.size() - 1));
}

fn is_last(world: &World) -> bool {
    world.rank() == world.size() - 1
}

fn middle(a: &[Array<i32>]) -> Result<Vec<Array<i32>>> {
    Ok(vec![a[0].slice(s![1..-1])?])
}

pub fn bad_arguments(world: &World) -> Result<()> {
    fails(Domain::new(world, [4, 4], 2), &["axis 2", "[4, 4]"]);
    fails(Domain::new(world, [usize::MAX, 2], 0), &["too large"]);
    fails(Stencil::new(&[(1, 1)], Boundary::<f32>::Wrap).boundary(1, Boundary::Edge), &["axis 1"]);

    let domain = Domain::new(world, [24], 0)?;
    let a = filled(&domain, label)?;
    let len = domain.local_shape()[0] + usize::from(is_last(world));
    fails_at_last(world, domain.shard(Array::<i32>::zeros([len])?), &["local_shape"]);
    fails_at_last(world, domain.scatter::<i32>(world.size() - 1, None), &["no array"]);
    fails_at_last(
        world,
        domain.scatter(world.size() - 1, Some(&Array::<i32>::zeros([23])?)),
        &["[23]", "[24]"],
    );
    fails(a.gather(world.size()), &["root"]);
    fails(a.with_halo(&Stencil::new(&[(1, 1), (1, 1)], Boundary::Wrap)), &["2 axes", "[24]"]);
    fails(a.with_halo(&Stencil::new(&[(usize::MAX, 1)], Boundary::Wrap)), &["too large"]);

    let task = Task::new("middle", Stencil::new(&[(1, 1)], Boundary::Wrap), middle);
    fails(task.run(&[]), &["middle", "at least one"]);
    fails(task.run(&[&a, &filled(&Domain::new(world, [25], 0)?, label)?]), &["different domains"]);
    fails(task.run(&[&filled(&Domain::new(world, [0], 0)?, label)?]), &["empty"]);
    world.barrier()
}

pub fn disagreeing_ranks(world: &World) -> Result<()> {
    if world.size() == 1 {
        return world.barrier();
    }
    let odd = usize::from(is_last(world));
    fails(Domain::new(world, [8 + odd, 4], 0), &["disagree", "[8, 4]", "[9, 4]"]);
    fails(world.all_reduce(&Array::<f32>::ones([2 + odd])?, ReduceOp::Sum), &["disagree", "[2]", "[3]"]);

    let a = filled(&Domain::new(world, [24], 0)?, label)?;
    fails(a.with_halo(&Stencil::new(&[(1, 1 + odd)], Boundary::Wrap)), &["disagree"]);
    fails(a.gather(odd), &["disagree"]);
    let task = Task::new("middle", Stencil::new(&[(1, 1)], Boundary::Wrap), middle);
    fails(if is_last(world) { world.barrier() } else { task.run(&[&a]).map(drop) }, &["barrier", "middle"]);
    fails(task.iterate(&[&a], 5 + odd), &["disagree", "5 steps", "6 steps"]);
    let copies = Task::new("copies", Stencil::none(), |a: &[Array<i32>]| Ok(vec![a[0].clone(); 1 + odd]));
    fails(copies.run(&[&a]), &["1 outputs", "2 outputs"]);
    fails(copies.reduce(&[&a], ReduceOp::Sum), &["disagree"]);
    world.barrier()
}

pub fn failing_body(world: &World) -> Result<()> {
    let a = filled(&Domain::new(world, [60], 0)?, label)?;
    let (stencil, is_last) = (Stencil::new(&[(1, 1)], Boundary::Wrap), is_last(world));
    let picky = Task::new("picky", stencil.clone(), |a: &[Array<i32>]| {
        if is_last { Ok(vec![a[0].wrapping_sum(7)?]) } else { middle(a) }
    });
    fails_at_last(world, picky.run(&[&a]), &["axis 7"]);
    fails_at_last(world, picky.reduce(&[&a], ReduceOp::Sum), &["axis 7"]);
    fails_at_last(world, picky.gather(&[&a], 0), &["axis 7"]);
    let talking = Task::new("talking", stencil.clone(), |a: &[Array<i32>]| {
        if is_last {
            world.barrier()?;
        }
        middle(a)
    });
    fails_at_last(world, talking.run(&[&a]), &["collective", "barrier"]);
    let untrimmed = Task::new(
        "untrimmed",
        stencil.clone(),
        |a: &[Array<i32>]| if is_last { Ok(a.to_vec()) } else { middle(a) },
    );
    fails_at_last(world, untrimmed.run_sync(&[&a]), &["untrimmed", "without its halo"]);
    assert_eq!(Task::new("middle", stencil, middle).run(&[&a])?[0].local().to_vec()?, a.local().to_vec()?);
    Ok(())
}

pub fn failing_files(world: &World) -> Result<()> {
    let folder = Folder::new(world)?;
    let (path, missing) = (folder.path.join("a.npy"), folder.path.join("missing.npy"));
    let domain = Domain::new(world, [12], 0)?;
    filled(&domain, label)?.save_npy(&path)?;
    let either = if is_last(world) { &missing } else { &path };
    fails_at_last(world, domain.load_npy::<i32>(either), &["missing.npy"]);
    fails_at_last(world, Domain::of_npy(world, either, 0), &["missing.npy"]);
    fails(domain.load_npy::<f32>(&path), &["a.npy", "f32", "i32"]);
    fails(Domain::new(world, [13], 0)?.load_npy::<i32>(&path), &["a.npy", "[12]", "[13]"]);

    let zeros = filled(&domain, |_| 0)?;
    fails(zeros.save_npy(folder.path.join("nowhere/a.npy")), &["nowhere"]);
    if world.size() > 1 {
        fails(zeros.save_npy(either), &["disagree"]);
    }
    assert_eq!(io::load_npy::<i32>(&path)?.to_vec()?, (100..112).collect::<Vec<_>>());
    assert_eq!(folder.finish()?, ["a.npy"]);
    Ok(())
}
