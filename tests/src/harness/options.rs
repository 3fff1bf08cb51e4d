//! The command line.

use std::num::NonZero;
use std::time::Duration;

use fusor::BackendKind;
use pico_args::Arguments;

use super::memory;
use super::target::Variant;

const USAGE: &str = "\
usage: conformance [OPTIONS] [FILTER...]

Runs the cases whose names hold a FILTER, or all of them, on every device.

  --backend NAME    only cpu, wgpu, opencl or cuda; may be repeated
  --device NAME:ID  only this device; may be repeated
  --variant NAME    only plain, webgpu, oclgrind, fastmaths, nvrtc13 or nvrtc12; may be repeated
  --hardware        leave out software GPUs
  --require NAME    fail if this backend has no device; may be repeated
  --require-nvrtc   fail if NVRTC 13 or 12 is missing
  --skip FILTER     leave out these cases; may be repeated
  --quick           leave out large cases
  --programs N      random programs for each device (default: by the kind of device)
  --seed N          the seed of the first random program (default: 0)
  --jobs N          worker processes (default: one for each core, as memory allows)
  --timeout SECONDS for one case (default: 600)
  --stop-after SECONDS  skip what has not begun by then
  --verbose         print each case with its time
  --list            print the names of the cases";

pub struct Options {
    pub filters: Vec<String>,
    pub skips: Vec<String>,
    pub backends: Vec<BackendKind>,
    pub devices: Vec<String>,
    pub variants: Vec<Variant>,
    pub required: Vec<BackendKind>,
    pub require_nvrtc: bool,
    pub hardware: bool,
    pub quick: bool,
    pub programs: Option<u64>,
    pub seed: u64,
    pub jobs: usize,
    pub timeout: Duration,
    pub stop_after: Option<Duration>,
    pub verbose: bool,
    pub list: bool,
}

impl Options {
    pub fn parse(mut args: Arguments) -> Result<Self, String> {
        if args.contains(["-h", "--help"]) {
            return Err(USAGE.into());
        }
        let options = Self::from_args(args).map_err(|error| format!("{error}\n\n{USAGE}"))?;
        match options.filters.iter().find(|filter| filter.starts_with('-')) {
            Some(unknown) => Err(format!("there is no option {unknown}\n\n{USAGE}")),
            None => Ok(options),
        }
    }

    fn from_args(mut args: Arguments) -> Result<Self, pico_args::Error> {
        let cores = std::thread::available_parallelism().map_or(1, NonZero::get);
        let room = memory::available().map_or(cores, |bytes| (bytes / memory::ALLOWANCE) as usize);
        Ok(Self {
            skips: args.values_from_str("--skip")?,
            backends: args.values_from_str("--backend")?,
            devices: args.values_from_str("--device")?,
            variants: args.values_from_str("--variant")?,
            required: args.values_from_str("--require")?,
            require_nvrtc: args.contains("--require-nvrtc"),
            hardware: args.contains("--hardware"),
            quick: args.contains("--quick"),
            programs: args.opt_value_from_str("--programs")?,
            seed: args.opt_value_from_str("--seed")?.unwrap_or(0),
            jobs: args.opt_value_from_str("--jobs")?.map_or(room.clamp(1, cores), NonZero::get),
            timeout: Duration::from_secs(args.opt_value_from_str("--timeout")?.unwrap_or(600)),
            stop_after: args.opt_value_from_str("--stop-after")?.map(Duration::from_secs),
            verbose: args.contains("--verbose"),
            list: args.contains("--list"),
            filters: args.finish().iter().map(|filter| filter.to_string_lossy().into()).collect(),
        })
    }

    pub fn selects(&self, name: &str) -> bool {
        let matches = |filter: &String| name.contains(filter.as_str());
        (self.filters.is_empty() || self.filters.iter().any(matches)) && !self.skips.iter().any(matches)
    }
}
