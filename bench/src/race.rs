//! Runs the chosen cases on the chosen devices and peers, strictly one at a time.

use std::time::{Duration, Instant};

use fusor::prelude::*;

use crate::cases::{self, Case, Group, Size};
use crate::options::Options;
use crate::peers::{self, Peer, Programs};
use crate::reference::{self, Expected};
use crate::results::{Entrant, Outcome, Race, Results, Row};
use crate::{Fallible, contestant, host, report};

/// Long enough for the last contestant's threads to stop spinning.
const REST: Duration = Duration::from_millis(100);

/// Runs everything that `options` ask for. Also returns what went wrong, if anything did.
pub fn run(options: &Options) -> Fallible<(Results, Vec<String>)> {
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
        programs: Programs::new(python, options.rust_peers.clone())?,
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

struct Session<'a> {
    options: &'a Options,
    programs: Programs,
    results: Results,
    faults: Vec<String>,
}

impl Session<'_> {
    fn race(&mut self, kind: DeviceKind, size: Size, devices: &[&Device]) -> Fallible<()> {
        let on_cpu = kind == DeviceKind::Cpu;
        let cases = cases::select(cases::catalogue(size, !on_cpu), &self.options.filters);
        let (mut peers, answers) = self.prepare(kind, &cases);
        let backend = |device: &&Device| {
            let id = if device.id() == 0 { String::new() } else { format!(":{}", device.id()) };
            Entrant { name: format!("{}{id}", device.backend()), detail: device.info().name.clone() }
        };
        let at = self.results.races.len();
        self.results.races.push(Race {
            size,
            backends: devices.iter().map(backend).collect(),
            peers: peers.iter().map(Peer::entrant).collect(),
            host_memory: on_cpu.then(|| host::memory(cases[0].job.shapes[0][0])),
            rows: Vec::new(),
        });
        for (number, (case, expected)) in cases.iter().zip(&answers).enumerate() {
            let race = &mut self.results.races[at];
            let peers = if case.group.is_raced() { &mut peers[..] } else { &mut [] };
            let rest = if on_cpu && size != Size::Small && !peers.is_empty() { REST } else { Duration::ZERO };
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
        Ok(())
    }

    /// Starts the peers, and works out the right answers while they compile.
    fn prepare(&mut self, kind: DeviceKind, cases: &[Case]) -> (Vec<Peer>, Vec<Expected>) {
        let (gpu, programs, start) = (kind == DeviceKind::Gpu, &self.programs, Instant::now());
        let jobs: Vec<_> = cases.iter().filter(|case| case.group.is_raced()).map(|case| &case.job).collect();
        let raced = (gpu || kind == DeviceKind::Cpu) && cases.iter().any(|case| case.group != Group::Copy);
        let libraries = self.options.libraries.iter().copied();
        let libraries =
            libraries.filter(|&library| raced && library.runs_on(gpu) && programs.program(library).is_some());
        std::thread::scope(|scope| {
            let jobs = &jobs;
            let starting: Vec<_> = libraries
                .map(|library| {
                    eprintln!("starting {}", library.name());
                    (
                        library,
                        scope.spawn(move || (Peer::start(library, programs, gpu, jobs), start.elapsed())),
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
