//! One array over many ranks: MPI processes, or threads with a device each.
//!
//! A [`World`] is the ranks. A [`Domain`] splits a global shape into one block per rank, and a
//! [`Shard`] is a rank's block of one array. A [`Task`] maps shards to shards through a body of
//! ordinary array code, which sees each block with the halo that its [`Stencil`] asks for.
//!
//! ```
//! use fusor::dist::{Domain, Stencil, Task, World};
//! use fusor::prelude::*;
//!
//! let results = World::local(3, |world| {
//!     let domain = Domain::new(world, [6], 0)?;
//!     let start = Array::from_vec(vec![1.0_f32, 0.0, 0.0, 0.0, 0.0, 0.0], [6])?;
//!     let u = domain.scatter(0, Some(&start))?;
//!     let spread = Task::new("spread", Stencil::new(&[(1, 1)], Boundary::Wrap), |u: &[Array<f32>]| {
//!         Ok(vec![u[0].slice(s![..-2])? + u[0].slice(s![2..])?])
//!     });
//!     spread.iterate(&[&u], 3)?[0].gather(0)?.map(|whole| whole.to_vec()).transpose()
//! })?;
//! assert_eq!(results[0], Some(vec![0.0, 3.0, 0.0, 2.0, 0.0, 3.0]));
//! # Ok::<(), Error>(())
//! ```
//!
//! # Collective calls
//!
//! Every call here that returns a `Result` and takes a world, a domain or a shard is *collective*:
//! all ranks must make it, in the same order. It succeeds on all of them or on none. A rank that
//! failed gets its own error, and the others [`Error::Rank`](crate::Error::Rank) with its text; the
//! world can go on afterwards. Ranks that make different calls, or wait for one that has finished,
//! get an error too. A panic ends the whole job.

mod alarm;
mod domain;
mod files;
mod grid;
mod halo;
mod host;
mod reduce;
mod shard;
mod stencil;
mod task;
mod transport;
mod world;

pub use domain::Domain;
pub use reduce::ReduceOp;
pub use shard::Shard;
pub use stencil::Stencil;
pub use task::Task;
pub use world::World;
