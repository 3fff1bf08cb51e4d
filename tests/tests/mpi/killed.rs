//! Jobs that lose a rank. They end soon with an error, and their folder is as it was before.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::time::{Duration, Instant};

use fusor::dist::{Domain, Shard, Stencil, Task, World};
use fusor::io;
use fusor::prelude::*;
use fusor_tests::harness::stall::{listing, stall_past};
use libc::{SIGINT, SIGKILL, SIGTERM, c_int, pid_t};

use crate::job::{ends_with, job};

const RANKS: usize = 3;
/// The bytes in a rank's block.
const BLOCK: usize = 4000;
/// What the new array is filled with.
const NEW: u8 = 0xA5;
/// A job takes a second or two to start or to end. `mpirun`'s own time limit is far above this.
const PATIENCE: Duration = Duration::from_secs(60);

/// Writes down this rank's process, in the folder for signals, and gives the new array and its path.
fn enrol(world: &World) -> Result<(Shard<u8>, PathBuf)> {
    std::env::set_current_dir(std::env::var("SIGNALS").unwrap()).unwrap();
    fs::write(world.rank().to_string(), std::process::id().to_string()).unwrap();
    let shard = Domain::new(world, [RANKS * BLOCK], 0)?.shard(Array::full([BLOCK], NEW)?)?;
    Ok((shard, std::env::var("OUTPUT").unwrap().into()))
}

/// Exchanges halos without end.
fn computing(world: &World) -> Result<()> {
    let (shard, path) = enrol(world)?;
    let steps = std::cell::Cell::new(0);
    let task = Task::new("shift", Stencil::new(&[(1, 1)], Boundary::Wrap), |u: &[Array<u8>]| {
        if steps.replace(steps.get() + 1) == 50 && world.rank() == 0 {
            fs::create_dir("stalled").unwrap();
        }
        Ok(vec![u[0].slice(s![2..])?])
    });
    task.iterate(&[&shard], usize::MAX)?[0].save_npy(path)
}

/// The last rank stalls in the middle of its block, and the others wait for it.
fn saving(world: &World) -> Result<()> {
    let (shard, path) = enrol(world)?;
    if world.rank() == RANKS - 1 {
        stall_past((RANKS * BLOCK - BLOCK / 2) as u64);
    }
    shard.save_npy(path)
}

/// Rank 0 stalls in the middle of an ordinary save of the whole array.
fn saving_alone(world: &World) -> Result<()> {
    let (shard, path) = enrol(world)?;
    if let Some(whole) = shard.gather(0)? {
        stall_past(BLOCK as u64);
        io::save_npy(path, &whole)?;
    }
    world.barrier()
}

/// A job of one of the programs above, which has come to where it is to be killed.
struct Doomed {
    mpirun: Child,
    signals: tempfile::TempDir,
    folder: tempfile::TempDir,
    old: Vec<u8>,
}

impl Doomed {
    fn start(mut job: Command) -> Self {
        let signals = tempfile::tempdir().unwrap();
        // A name that a shell would take apart.
        let folder = tempfile::Builder::new().prefix("-a b'\"$c*\n").tempdir().unwrap();
        let path = folder.path().join("out.npy");
        with_device(&Device::cpu(), || io::save_npy(&path, &Array::<u8>::arange(0, 99, 1)?)).unwrap();
        let (old, log) = (fs::read(&path).unwrap(), File::create(signals.path().join("log")).unwrap());
        job.env("SIGNALS", signals.path()).env("OUTPUT", path).stdout(log.try_clone().unwrap()).stderr(log);
        let mut doomed = Self { mpirun: job.spawn().expect("mpirun starts"), signals, folder, old };
        doomed.wait_until("the job stalls or ends", |job| job.has_stalled() || job.has_ended());
        assert!(!doomed.has_ended(), "{}", doomed.log());
        doomed
    }

    /// [`Self::start`], of a job that must by then have written a part of the new array.
    fn start_saving(job: Command) -> Self {
        let doomed = Self::start(job);
        let draft = doomed.names().into_iter().find(|name| name != ".fusor-locks" && name != "out.npy");
        let bytes = fs::read(doomed.folder.path().join(draft.expect("there is a draft"))).unwrap();
        let written = bytes.iter().filter(|&&byte| byte == NEW).count();
        assert!(0 < written && written < RANKS * BLOCK, "{written}");
        doomed
    }

    fn process(&self, rank: usize) -> pid_t {
        fs::read_to_string(self.signals.path().join(rank.to_string())).unwrap().parse().unwrap()
    }

    fn kill(self, rank: usize, signal: c_int) {
        send(self.process(rank), signal);
        self.ends_cleanly();
    }

    fn ends_cleanly(mut self) {
        self.wait_until("mpirun ends", Self::has_ended);
        assert!(!self.mpirun.wait().unwrap().success(), "{}", self.log());
        self.wait_until("every rank ends", |job| (0..RANKS).all(|rank| !is_running(job.process(rank))));
        self.wait_until("only the old file is left", |job| job.names() == ["out.npy"]);
        assert_eq!(fs::read(self.folder.path().join("out.npy")).unwrap(), self.old);
    }

    fn wait_until(&mut self, event: &str, has_happened: impl Fn(&mut Self) -> bool) {
        let start = Instant::now();
        while !has_happened(self) {
            assert!(start.elapsed() < PATIENCE, "waited until {event}: {:?}\n{}", self.names(), self.log());
            std::thread::sleep(Duration::from_millis(10));
        }
    }

    fn has_stalled(&self) -> bool {
        self.signals.path().join("stalled").exists()
    }

    fn has_ended(&mut self) -> bool {
        self.mpirun.try_wait().unwrap().is_some()
    }

    fn names(&self) -> Vec<String> {
        listing(self.folder.path()).unwrap()
    }

    fn log(&self) -> String {
        fs::read_to_string(self.signals.path().join("log")).unwrap()
    }
}

impl Drop for Doomed {
    /// After a failure, the ranks would otherwise go on.
    fn drop(&mut self) {
        if !self.has_ended() {
            send(self.mpirun.id() as pid_t, SIGTERM);
            let _ = self.mpirun.wait();
        }
    }
}

fn send(process: pid_t, signal: c_int) {
    // SAFETY: it takes no pointer, and the process belongs to this test's job.
    assert_eq!(unsafe { libc::kill(process, signal) }, 0);
}

/// One that has ended counts as such before its parent has asked how.
fn is_running(process: pid_t) -> bool {
    fs::read_to_string(format!("/proc/{process}/status")).is_ok_and(|status| !status.contains("State:\tZ"))
}

fn children(process: pid_t) -> Vec<pid_t> {
    let parent = format!("\nPPid:\t{process}\n");
    let is_child = |id: &pid_t| {
        fs::read_to_string(format!("/proc/{id}/status")).is_ok_and(|status| status.contains(&parent))
    };
    listing(Path::new("/proc"))
        .unwrap()
        .iter()
        .filter_map(|name| name.parse().ok())
        .filter(is_child)
        .collect()
}

#[test]
fn during_a_computation() {
    Doomed::start(job(RANKS, computing)).kill(1, SIGKILL);
}

#[test]
fn during_a_save() {
    // The one that has made the draft, and the one that is writing to it.
    for rank in [0, RANKS - 1] {
        Doomed::start_saving(job(RANKS, saving)).kill(rank, SIGKILL);
    }
}

#[test]
fn while_another_saves_alone() {
    Doomed::start_saving(job(RANKS, saving_alone)).kill(1, SIGKILL);
}

#[test]
#[ignore = "starts 18 jobs"]
fn any_rank_at_any_time() {
    for rank in 0..RANKS {
        for signal in [SIGKILL, SIGTERM] {
            let program = |world: &World| match &*std::env::var("PROGRAM").unwrap() {
                "computing" => computing(world),
                "saving" => saving(world),
                _ => saving_alone(world),
            };
            let job = |name| {
                let mut job = job(RANKS, program);
                job.env("PROGRAM", name);
                job
            };
            Doomed::start(job("computing")).kill(rank, signal);
            Doomed::start_saving(job("saving")).kill(rank, signal);
            Doomed::start_saving(job("saving_alone")).kill(rank, signal);
        }
    }
}

/// As when rank 0's machine fails, nothing of that rank is left to tidy up.
#[test]
#[ignore = "for `cargo xtask test --platform cluster`"]
fn with_all_that_it_started() {
    let doomed = Doomed::start_saving(job(RANKS, saving));
    children(doomed.process(0)).into_iter().for_each(|child| send(child, SIGKILL));
    doomed.kill(0, SIGKILL);
}

/// As a scheduler cancels a job, by a signal to each of its processes.
#[test]
#[ignore = "for `cargo xtask test --platform cluster`"]
fn with_every_other_process() {
    let doomed = Doomed::start_saving(job(RANKS, saving));
    let helpers = (0..RANKS).flat_map(|rank| children(doomed.process(rank)));
    helpers.for_each(|helper| send(helper, SIGTERM));
    doomed.kill(1, SIGTERM);
}

#[test]
#[ignore = "for `cargo xtask test --platform cluster`"]
fn by_an_interrupt_of_mpirun() {
    let doomed = Doomed::start_saving(job(RANKS, saving));
    send(doomed.mpirun.id() as pid_t, SIGINT);
    doomed.ends_cleanly();
}

#[test]
fn a_finished_save_leaves_no_process() {
    let program = |world: &World| {
        fusor_tests::distributed::files_by_blocks(world)?;
        assert_eq!(children(std::process::id() as pid_t), [0; 0]);
        Ok(())
    };
    ends_with(0, &mut job(2, program));
}
