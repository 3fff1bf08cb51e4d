//! Scatter, gather, reductions and files.

use fusor::dist::{Domain, ReduceOp, Stencil, Task, World};
use fusor::io;
use fusor::prelude::*;

use super::{Folder, coordinates, filled, label, own};

/// Shapes and the axes to split: uneven, shorter than the ranks, and empty.
const SPLITS: [(&[usize], &[usize]); 5] =
    [(&[11], &[0]), (&[7, 5], &[0, 1]), (&[2, 3], &[0]), (&[3, 4, 5], &[1, 2]), (&[0, 4], &[0, 1])];

fn labels(shape: &[usize]) -> Vec<i32> {
    coordinates(shape).iter().map(|at| label(at)).collect()
}

pub fn scatter_and_gather(world: &World) -> Result<()> {
    let root = world.size() - 1;
    for (shape, split) in SPLITS {
        let domain = Domain::new(world, shape, split)?;
        let whole = (world.rank() == root).then(|| Array::from_vec(labels(shape), shape)).transpose()?;
        let shard = domain.scatter(root, whole.as_ref())?;
        assert_eq!(shard.local().shape(), domain.local_shape());
        assert_eq!(shard.local().to_vec()?, own(&domain, label));
        let back = shard.gather(root / 2)?.map(|whole| whole.to_vec()).transpose()?;
        assert_eq!(back, (world.rank() == root / 2).then(|| labels(shape)));
    }
    let domain = Domain::new(world, [9], 0)?;
    let even = Task::new("even", Stencil::none(), |a: &[Array<i32>]| Ok(vec![(&a[0] % 2).eq(0)?]));
    let wholes =
        even.gather(&[&filled(&domain, label)?], root)?.map(|wholes| wholes[0].to_vec()).transpose()?;
    assert_eq!(wholes, (world.rank() == root).then(|| (0..9).map(|i| i % 2 == 0).collect()));
    Ok(())
}

pub fn reductions(world: &World) -> Result<()> {
    let (rank, size) = (world.rank() as i32, world.size() as i32);
    let a = Array::from_vec(vec![rank + 1, -1], [2])?;
    let all = |op| world.all_reduce(&a, op)?.to_vec();
    assert_eq!(all(ReduceOp::Sum)?, [size * (size + 1) / 2, -size]);
    assert_eq!(all(ReduceOp::Prod)?, [(1..=size).product(), (-1_i32).pow(size as u32)]);
    assert_eq!((all(ReduceOp::Min)?, all(ReduceOp::Max)?), (vec![1, -1], vec![size, -1]));

    let spoilt = Array::scalar(if rank == size - 1 { f32::NAN } else { 1.0 })?;
    assert!(world.all_reduce(&spoilt, ReduceOp::Max)?.item()?.is_nan());
    // A sum whose bits depend on its order has the same ones on every rank.
    let sum = world.all_reduce(&Array::scalar(0.1_f32.powi(rank) + 1e-3)?, ReduceOp::Sum)?;
    assert_eq!(
        world.all_reduce(&sum, ReduceOp::Min)?.item()?,
        world.all_reduce(&sum, ReduceOp::Max)?.item()?
    );

    // No rank's share overflows on its way, and an integer that does not fit is an error.
    let far = |rank: i32| if rank == size - 1 { 0.0 } else { 1e30_f32 };
    assert_eq!(world.all_reduce(&Array::scalar(far(rank))?, ReduceOp::Prod)?.item()?, 0.0);
    let ramp = filled(&Domain::new(world, [1000], 0)?, |at| at[0] as f32)?;
    let same = Task::new("same", Stencil::none(), |a: &[Array<f32>]| Ok(a.to_vec()));
    assert_eq!(same.reduce(&[&ramp], ReduceOp::Prod)?, [0.0]);
    let image = filled(&Domain::new(world, [3], 0)?, |_| 100_u8)?;
    let bytes = Task::new("bytes", Stencil::none(), |a: &[Array<u8>]| Ok(a.to_vec()));
    assert!(bytes.reduce(&[&image], ReduceOp::Sum).is_err_and(|error| error.to_string().contains("fit u8")));
    let wide = Task::new("wide", Stencil::none(), |a: &[Array<u8>]| Ok(vec![a[0].cast::<u64>()?]));
    assert_eq!(wide.reduce(&[&image], ReduceOp::Sum)?, [300]);

    // With more than two ranks, some blocks are empty.
    let a = filled(&Domain::new(world, [2], 0)?, |at| at[0] as i32 + 3)?;
    let both = Task::new("both", Stencil::none(), |a: &[Array<i32>]| Ok(vec![a[0].clone(), -&a[0]]));
    let reduced =
        [ReduceOp::Sum, ReduceOp::Prod, ReduceOp::Min, ReduceOp::Max].map(|op| both.reduce(&[&a], op));
    assert_eq!(reduced.into_iter().collect::<Result<Vec<_>>>()?, [[7, -7], [12, 12], [3, -4], [4, -3]]);

    let nothing = filled(&Domain::new(world, [0], 0)?, label)?;
    assert_eq!(both.reduce(&[&nothing], ReduceOp::Sum)?, [0, 0]);
    assert!(both.reduce(&[&nothing], ReduceOp::Min).is_err());
    Ok(())
}

pub fn files_by_blocks(world: &World) -> Result<()> {
    let folder = Folder::new(world)?;
    let (by_blocks, at_once) = (folder.path.join("blocks.npy"), folder.path.join("whole.npy"));
    for (shape, split) in SPLITS {
        filled(&Domain::new(world, shape, split)?, label)?.save_npy(&by_blocks)?;
        folder.prepare(|| io::save_npy(&at_once, &Array::from_vec(labels(shape), shape)?))?;
        assert_eq!(std::fs::read(&by_blocks).unwrap(), std::fs::read(&at_once).unwrap());
        let domain = Domain::of_npy(world, &at_once, -1)?;
        assert_eq!(domain.load_npy::<i32>(&at_once)?.local().to_vec()?, own(&domain, label));
    }
    let foreign = folder.path.join("foreign.npy");
    folder.prepare(|| {
        std::fs::write(&foreign, include_bytes!("../../fixtures/files/fortran_big_endian.npy")).unwrap();
        Ok(())
    })?;
    let domain = Domain::of_npy(world, &foreign, ..)?;
    let position = |at: &[isize]| (at[0] * 12 + at[1] * 4 + at[2]) as i32;
    assert_eq!(domain.load_npy::<i32>(&foreign)?.local().to_vec()?, own(&domain, position));
    assert_eq!(folder.finish()?, ["blocks.npy", "foreign.npy", "whole.npy"]);
    Ok(())
}

/// Sends rank 0 one block of `len` elements.
pub fn long_message(world: &World, len: usize) -> Result<()> {
    let domain = Domain::new(world, [1, len], 0)?;
    let marks = [0, (2 << 20) - 1, 2 << 20, len - 9, len - 1];
    let whole = (world.rank() == 1).then(|| {
        let mut values = vec![0_u8; len];
        (1..).zip(marks).for_each(|(value, at)| values[at] = value);
        Array::from_vec(values, [1, len])
    });
    let shard = domain.scatter(1, whole.transpose()?.as_ref())?;
    if world.rank() == 0 {
        let found = marks.map(|at| shard.local().slice(s![0, at])?.item());
        assert_eq!(found.into_iter().collect::<Result<Vec<_>>>()?, [1, 2, 3, 4, 5]);
    }
    Ok(())
}
