//! The distributed programs and the MPI examples under `mpirun`.

mod hosts;
mod job;
#[cfg(target_os = "linux")]
mod killed;
mod tcp;

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use fusor::dist::{Domain, Stencil, Task, World};
use fusor::io;
use fusor::prelude::*;
use fusor_tests::distributed::{self, PROGRAMS};
use mpi::Threading;
use mpi::topology::SimpleCommunicator;
use mpi::traits::{Communicator, Destination, Source};

use crate::hosts::Hosts;
use crate::job::{bare_job, ends_with, job, mpirun, report};
use crate::tcp::sends;

/// `mpirun` of an example, which `cargo test --workspace` has built.
fn example(ranks: usize, name: &str, backend: BackendKind) -> Command {
    let path = Path::new(env!("CARGO_BIN_EXE_conformance")).with_file_name("examples").join(name);
    assert!(path.exists(), "first run `cargo build --features mpi --examples`");
    let mut command = mpirun(ranks, path);
    command.env("FUSOR_DEVICE", backend.to_string());
    command
}

/// Whether `backend` is there. A skip is reported.
fn is_available(backend: BackendKind) -> bool {
    let is_available = get_available_backends().contains(&backend);
    if !is_available {
        report(format_args!("MPI on {backend}: skipped, no device"));
    }
    is_available
}

#[test]
fn every_program() {
    for ranks in [1, 2, 3, 6] {
        let programs = |world: &World| PROGRAMS.iter().try_for_each(|program| program(world));
        ends_with(0, &mut job(ranks, programs));
    }
}

#[test]
fn ranks_on_different_backends() {
    let program = |world: &World| {
        let backends = get_available_backends();
        set_backend(backends[world.rank() % backends.len()])?;
        distributed::spreading(world).and_then(|()| distributed::scatter_and_gather(world))
    };
    ends_with(0, &mut job(3, program));
}

#[test]
fn a_message_of_several_chunks() {
    let len = (5 << 20) + 9;
    sends([0, len], &mut job(2, |world| distributed::long_message(world, len)));
}

#[test]
fn halos_of_several_chunks_both_ways() {
    let (width, steps) = ((2 << 20) + 9, 3);
    let program = |world: &World| {
        let u = Domain::new(world, [2, width], 0)?.shard(Array::full([1, width], world.rank() as u8)?)?;
        let task = Task::new("swap", Stencil::new(&[(1, 0), (0, 0)], Boundary::Wrap), |u: &[Array<u8>]| {
            Ok(vec![u[0].slice(s![..1, ..])? + 2])
        });
        let expected = (1 - world.rank() + 2 * steps) as u8;
        assert!(task.iterate(&[&u], steps)?[0].local().to_vec()? == vec![expected; width]);
        Ok(())
    };
    sends([width * steps; 2], &mut job(2, program));
}

#[test]
#[ignore = "takes 4 GiB of memory"]
fn a_message_past_2_31_elements() {
    ends_with(0, &mut job(2, |world| distributed::long_message(world, (1 << 31) + 9)));
}

#[test]
fn a_rank_that_leaves_is_an_error() {
    let program = |world: &World| {
        if world.rank() != 1 {
            assert!(matches!(world.barrier(), Err(Error::Rank { rank: 1, .. })));
            assert!(world.barrier().is_err());
        }
        Ok(())
    };
    ends_with(0, &mut job(3, program));
}

#[test]
fn a_panic_aborts_the_job() {
    for place in ["body", "program"] {
        let program = |world: &World| {
            let is_due = |here: &str| world.rank() == 1 && std::env::var("PANIC_IN").unwrap() == here;
            assert!(!is_due("program"), "a planted fault");
            let task = Task::new("panics", Stencil::new(&[(1, 1)], Boundary::Wrap), |a: &[Array<f32>]| {
                assert!(!is_due("body"), "a planted fault");
                Ok(vec![a[0].slice(s![1..-1])?])
            });
            task.run(&[&Domain::new(world, [30], 0)?.shard(Array::zeros([10])?)?]).map(drop)
        };
        let text = ends_with(101, job(3, program).env("PANIC_IN", place));
        assert!(text.contains("a planted fault"), "{text}");
    }
}

#[test]
fn ranks_share_the_cores_and_start_once() {
    let program = |world: &World| {
        let cores = std::thread::available_parallelism().unwrap().get();
        let ranks_on_a_host = if Hosts::lent().is_some() { 1 } else { world.size() };
        assert_eq!(fusor::threads(), (cores / ranks_on_a_host).max(1));
        assert!(World::mpi().is_err_and(|error| error.to_string().contains("only once")));
        world.barrier()
    };
    ends_with(0, job(2, program).env_remove("FUSOR_THREADS"));
}

/// Runs fusor's messages between the program's own on `MPI_COMM_WORLD`: one that is not yet received,
/// and a receive of anything that is not yet sent.
fn beside_other_messages(world: &World) -> Result<()> {
    let shared = SimpleCommunicator::world();
    let other = shared.process_at_rank(1 - shared.rank());
    let (mut early, mut late) = (0_u8, 0_u8);
    mpi::request::scope(|scope| {
        let sent = other.immediate_send(scope, &7_u8);
        let result = distributed::scatter_and_gather(world);
        other.receive_into(&mut early);
        sent.wait();
        let awaited = shared.any_process().immediate_receive_into(scope, &mut late);
        let result = result.and(distributed::scatter_and_gather(world));
        other.send(&9_u8);
        awaited.wait();
        result
    })?;
    assert_eq!((early, late), (7, 9));
    Ok(())
}

#[test]
fn the_programs_own_messages_are_left_alone() {
    ends_with(0, &mut job(2, beside_other_messages));
}

#[test]
fn the_program_may_start_and_end_mpi() {
    let program = || {
        let (universe, _) = mpi::initialize_with_threading(Threading::Funneled).unwrap();
        let elsewhere = std::thread::spawn(|| World::mpi().map(drop)).join().unwrap();
        assert!(elsewhere.is_err_and(|error| error.to_string().contains("the thread that started MPI")));
        beside_other_messages(&World::mpi()?)?;
        // The first world has gone, and has left MPI running.
        let outliving = World::mpi()?;
        outliving.barrier()?;
        drop(universe);
        for result in [outliving.barrier(), {
            drop(outliving);
            World::mpi().map(drop)
        }] {
            assert!(result.is_err_and(|error| error.to_string().contains("finalised")));
        }
        Ok(())
    };
    ends_with(0, &mut bare_job(2, program));
}

/// Over TCP, MPICH's `MPI_Finalize` hangs by chance, most often after messages that got no answer.
#[test]
#[ignore = "starts 12 jobs"]
fn a_finished_job_ends() {
    let program = || {
        let is_own = std::env::var("MPI_STARTED_BY").unwrap() == "program";
        let _universe = is_own.then(|| mpi::initialize_with_threading(Threading::Funneled));
        distributed::scatter_and_gather(&World::mpi()?)
    };
    for ranks in [3, 4, 5, 6, 7, 8] {
        for starter in ["fusor", "program"] {
            ends_with(
                0,
                bare_job(ranks, program).env("MPI_STARTED_BY", starter).env("MPIEXEC_TIMEOUT", "60"),
            );
        }
    }
}

/// A thread that sleeps gives up its core voluntarily; one that spins or yields does not.
#[test]
#[cfg(target_os = "linux")]
fn a_waiting_rank_sleeps() {
    let sleeps = || {
        let status = std::fs::read_to_string("/proc/thread-self/status").unwrap();
        let count = status.lines().find_map(|line| line.strip_prefix("voluntary_ctxt_switches:"));
        count.unwrap().trim().parse::<u64>().unwrap()
    };
    let program = |world: &World| {
        let before = sleeps();
        if world.rank() == 0 {
            std::thread::sleep(Duration::from_secs(1));
        }
        world.barrier()?;
        assert!(world.rank() == 0 || sleeps() > before + 5);
        Ok(())
    };
    ends_with(0, &mut job(2, program));
}

/// A folder with an `in.npy` that none of 2, 3, 4 and 6 ranks divides evenly.
fn heat_files() -> (tempfile::TempDir, PathBuf, PathBuf, Array<f32>) {
    let folder = tempfile::tempdir().unwrap();
    let (input, output) = (folder.path().join("in.npy"), folder.path().join("out.npy"));
    let start = with_device(&Device::cpu(), || Rng::new(1).uniform::<f32>([67, 53])).unwrap();
    io::save_npy(&input, &start).unwrap();
    (folder, input, output, start)
}

fn heat_matches_plain_fusor(backend: BackendKind, worlds: &[usize], tolerance: f32) -> Result<()> {
    let (_folder, input, output, mut u) = heat_files();
    for _ in 0..9 {
        u = &u + 0.2 * (u.roll(1, 0)? + u.roll(-1, 0)? + u.roll(1, 1)? + u.roll(-1, 1)? - 4.0 * &u);
    }
    for &ranks in if is_available(backend) { worlds } else { &[] } {
        ends_with(0, example(ranks, "heat_mpi", backend).args([&input, &output]).arg("9"));
        let found = with_device(&Device::cpu(), || io::load_npy::<f32>(&output))?;
        assert_eq!(found.shape(), u.shape());
        let error = (found - &u).abs().max(..)?.item()?;
        assert!(error <= tolerance, "{ranks} ranks on {backend} are off by {error}");
        std::fs::remove_file(&output).unwrap();
    }
    Ok(())
}

#[test]
fn heat_on_the_cpu() -> Result<()> {
    heat_matches_plain_fusor(BackendKind::Cpu, &[1, 2, 3, 4, 6], 0.0)
}

#[test]
fn heat_on_opencl() -> Result<()> {
    heat_matches_plain_fusor(BackendKind::OpenCl, &[1, 2, 3, 4, 6], 0.0)
}

#[test]
fn heat_on_wgpu() -> Result<()> {
    heat_matches_plain_fusor(BackendKind::Wgpu, &[1, 2, 3, 4, 6], 1e-6)
}

#[test]
fn heat_says_once_what_is_wrong() -> Result<()> {
    let (folder, input, output, start) = heat_files();
    let (flat, nowhere) = (folder.path().join("flat.npy"), folder.path().join("nowhere/a.npy"));
    io::save_npy(&flat, &start.flatten())?;
    let runs = [
        ([&nowhere, &output], "1", "nowhere"),
        ([&input, &nowhere], "1000000000", "nowhere"),
        ([&flat, &output], "1", "2-D"),
        ([&input, &output], "-1", "STEPS must"),
    ];
    for (paths, steps, word) in runs {
        let text = ends_with(1, example(3, "heat_mpi", BackendKind::Cpu).args(paths).arg(steps));
        assert!(text.matches(word).count() == 1 && !output.exists(), "{text}");
    }
    Ok(())
}

#[test]
fn conjugate_gradients_converge() {
    for ranks in [1, 4] {
        let text = ends_with(0, example(ranks, "cg_mpi", BackendKind::Cpu).arg("25"));
        assert!(text.contains("largest error"), "{text}");
    }
}
