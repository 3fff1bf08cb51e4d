//! Runs the chosen cases and programs on the chosen devices and peers, strictly one at a time.

use std::time::{Duration, Instant};

use fusor::prelude::*;

use crate::cases::{self, Case, Group, Size};
use crate::options::Options;
use crate::peer_times::PeerTimes;
use crate::peers::{self, Launcher, Library, Peer, Task};
use crate::programs::catalogue::{self, Program};
use crate::programs::race::Rivals;
use crate::programs::results::ProgramRace;
use crate::reference::{self, Expected};
use crate::results::{Entrant, Outcome, Race, Results, Row};
use crate::{Fallible, contestant, host, programs, report};

/// Long enough for the last contestant's threads to stop spinning.
const REST: Duration = Duration::from_millis(100);

/// Runs everything that `options` ask for. Also returns what went wrong, if anything did.
pub fn run(options: &Options) -> Fallible<(Results, Vec<String>)> {
    let peer_times =
        options.peer_times.as_ref().map(|file| PeerTimes::load(file, &options.out)).transpose()?;
    let devices = open_devices(options)?;
    let python = match &options.python {
        None if options.install_peers => {
            let gpu = devices.iter().any(|device| device.info().kind == DeviceKind::Gpu);
            let more: &[&str] = if gpu { &["jax[cuda13]", "cupy-cuda13x"] } else { &["jax"] };
            Some(peers::set_up_python(&[&["numpy", "scipy", "torch"], more].concat())?)
        }
        named => named.clone(),
    };
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    let mut session = Session {
        options,
        launcher: Launcher::new(python, options.rust_peers.clone(), options.peer_limit)?,
        peer_times,
        results: Results {
            arguments: std::env::args_os().skip(1).map(|word| word.display().to_string()).collect(),
            host: format!("{}, {cores} threads", Device::cpu().info().name),
            races: Vec::new(),
        },
        faults: Vec::new(),
    };
    for (kind, size) in [
        (DeviceKind::Gpu, Size::Gpu),
        (DeviceKind::Accelerator, Size::Gpu),
        (DeviceKind::Cpu, Size::Cpu),
        (DeviceKind::Software, Size::Small),
    ] {
        let devices: Vec<_> = devices.iter().filter(|device| device.info().kind == kind).collect();
        if !devices.is_empty() {
            session.race(kind, if options.small { Size::Small } else { size }, &devices)?;
        }
    }
    Ok((session.results, session.faults))
}

fn open_devices(options: &Options) -> Result<Vec<Device>> {
    let open = |&(backend, id): &(BackendKind, Option<usize>)| match id {
        Some(id) => Device::open(backend, id),
        None => set_backend(backend).and_then(|()| get_active_device()),
    };
    if !options.backends.is_empty() {
        return options.backends.iter().map(open).collect();
    }
    let mut devices = Vec::new();
    for backend in get_available_backends() {
        let device = open(&(backend, None))?;
        if device.info().kind == DeviceKind::Software {
            eprintln!(
                "skipped {backend}: {} is a software driver; `--backend {backend}` runs it",
                device.info().name
            );
        } else {
            devices.push(device);
        }
    }
    Ok(devices)
}

fn has_peers(kind: DeviceKind) -> bool {
    matches!(kind, DeviceKind::Gpu | DeviceKind::Cpu)
}

struct Session<'a> {
    options: &'a Options,
    launcher: Launcher,
    peer_times: Option<PeerTimes>,
    results: Results,
    faults: Vec<String>,
}

impl Session<'_> {
    fn race(&mut self, kind: DeviceKind, size: Size, devices: &[&Device]) -> Fallible<()> {
        let on_cpu = kind == DeviceKind::Cpu;
        let cases = cases::select(cases::catalogue(size, !on_cpu), &self.options.filters);
        let programs = catalogue::select(&self.options.filters);
        let backend = |device: &&Device| {
            let id = if device.id() == 0 { String::new() } else { format!(":{}", device.id()) };
            Entrant { name: format!("{}{id}", device.backend()), detail: device.info().name.clone() }
        };
        let backends: Vec<_> = devices.iter().map(backend).collect();
        let saved = match &self.peer_times {
            Some(times) if has_peers(kind) && !programs.is_empty() => {
                Some(times.find(size, &backends, on_cpu.then_some(&self.results.host))?)
            }
            _ => None,
        };
        let (mut peers, answers) = self.prepare(kind, size, &cases, &programs);
        let rest = if on_cpu && size != Size::Small && !peers.is_empty() { REST } else { Duration::ZERO };
        let at = self.results.races.len();
        self.results.races.push(Race {
            size,
            backends,
            peers: peers.iter().map(Peer::entrant).collect(),
            host_memory: cases.first().filter(|_| on_cpu).map(|copy| host::memory(copy.job.shapes[0][0])),
            rows: Vec::new(),
            programs: ProgramRace::default(),
        });
        for (number, (case, expected)) in cases.iter().zip(&answers).enumerate() {
            let race = &mut self.results.races[at];
            let peers = if case.group.is_raced() { &mut peers[..] } else { &mut [] };
            let rest = if peers.is_empty() { Duration::ZERO } else { rest };
            eprint!("[{}/{}] {:22}", number + 1, cases.len(), case.name);
            let announce = |entrant: &Entrant, outcome: Outcome| {
                eprint!("  {} {}", entrant.name, report::time(&outcome));
                std::thread::sleep(rest);
                outcome
            };
            let ours = devices.iter().zip(&race.backends);
            let backends: Vec<_> =
                ours.map(|(d, name)| announce(name, contestant::run(d, case, expected))).collect();
            let theirs = peers.iter_mut().zip(&race.peers);
            let peers = theirs.map(|(peer, name)| announce(name, peer.run(&case.job, expected))).collect();
            eprintln!();
            for (entrant, outcome) in race.backends.iter().zip(&backends) {
                if let Outcome::Failed(reason) = outcome {
                    self.faults.push(format!("{} on {}: {reason}", case.name, entrant.name));
                }
            }
            race.rows.push(Row {
                name: case.name.clone(),
                group: case.group,
                baseline: case.baseline.clone(),
                shape: case.job.shapes[0].clone(),
                bytes: case.bytes(),
                backends,
                peers,
            });
            // A run that is cut short keeps what it has measured.
            report::save(&self.results, &self.options.out)?;
        }
        if programs.is_empty() {
            return Ok(());
        }
        let rivals = match &saved {
            Some(race) => Rivals::Saved(race),
            None => Rivals::Live(peers.iter_mut().filter(|peer| peer.library.is_python()).collect()),
        };
        self.race_programs(&programs, devices, rivals, rest)
    }

    /// Adds `programs` to the latest race.
    fn race_programs(
        &mut self,
        programs: &[&Program],
        devices: &[&Device],
        mut rivals: Rivals<'_>,
        rest: Duration,
    ) -> Fallible<()> {
        let at = self.results.races.len() - 1;
        self.results.races[at].programs = rivals.empty_race();
        for (number, program) in programs.iter().enumerate() {
            let race = &mut self.results.races[at];
            eprint!("[{}/{}] {:22}", number + 1, programs.len(), program.name);
            let forms = &self.options.forms;
            let row = programs::race::run(program, race.size, forms, devices, &mut rivals, rest);
            for (i, backend) in race.backends.iter().enumerate() {
                for (form, outcome) in forms.iter().filter_map(|&form| Some((form, row.outcome(form, i)?))) {
                    let label = form.label(&backend.name);
                    eprint!("  {label} {}", report::time(outcome));
                    if let Outcome::Failed(reason) = outcome {
                        self.faults.push(format!("{} on {label}: {reason}", program.name));
                    }
                }
            }
            for (peer, outcome) in race.programs.peers.iter().zip(&row.peers) {
                eprint!("  {} {}", peer.name, report::time(outcome));
            }
            eprintln!();
            for (device, backend) in devices.iter().zip(&race.backends).filter(|_| self.options.profiles) {
                let profiles = programs::timing::profiles(device, program, race.size, forms);
                for (form, profile) in forms.iter().zip(profiles) {
                    eprintln!("{} on {}:\n{profile}", program.name, form.label(&backend.name));
                }
            }
            race.programs.rows.push(row);
            report::save(&self.results, &self.options.out)?;
        }
        Ok(())
    }

    /// Starts the peers, and works out the right answers while they compile.
    fn prepare(
        &mut self,
        kind: DeviceKind,
        size: Size,
        cases: &[Case],
        programs: &[&Program],
    ) -> (Vec<Peer>, Vec<Expected>) {
        let (gpu, launcher, start) = (kind == DeviceKind::Gpu, &self.launcher, Instant::now());
        let program_jobs: Vec<_> = programs.iter().map(|program| program.job(size)).collect();
        let tasks = |library: Library| -> Vec<_> {
            let cases = cases.iter().filter(|case| case.group.is_raced()).map(|case| Task::Case(&case.job));
            cases.chain(program_jobs.iter().filter(|job| library.can_run(job)).map(Task::Program)).collect()
        };
        let has_work = |library: Library| {
            cases.iter().any(|case| case.group != Group::Copy)
                || program_jobs.iter().any(|job| library.can_run(job))
        };
        let libraries = self.options.libraries.iter().copied().filter(|&library| {
            has_peers(kind)
                && has_work(library)
                && library.runs_on(gpu)
                && launcher.executable(library).is_some()
        });
        std::thread::scope(|scope| {
            let starting: Vec<_> = libraries
                .map(|library| {
                    eprintln!("starting {}", library.name());
                    let tasks = tasks(library);
                    (
                        library,
                        scope.spawn(move || (Peer::start(library, launcher, gpu, &tasks), start.elapsed())),
                    )
                })
                .collect();
            eprintln!("working out the right answers");
            let answers = cases.iter().map(reference::expected).collect();
            let mut peers = Vec::new();
            for (library, thread) in starting {
                match thread.join().expect("it does not panic") {
                    (Ok(peer), elapsed) => {
                        eprintln!("{} was ready after {elapsed:.0?}", library.name());
                        peers.push(peer);
                    }
                    (Err(reason), _) => {
                        self.faults.push(format!("{} did not start: {reason}", library.name()))
                    }
                }
            }
            (peers, answers)
        })
    }
}
