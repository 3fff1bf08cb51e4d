//! `cargo xtask ulp`: the table of measured errors.

use std::error::Error;
use std::ffi::OsString;
use std::process::ExitCode;

use fusor::{BackendKind, DType, Device};
use pico_args::Arguments;

use super::{Effort, Function, Worst, measure};

/// Prints a table for each float type, and fails if an error is over its bound.
pub fn main() -> ExitCode {
    match run(Arguments::from_vec(std::env::args_os().skip(2).collect())) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("{error}");
            ExitCode::FAILURE
        }
    }
}

fn run(mut args: Arguments) -> Result<(), Box<dyn Error>> {
    let mut backends: Vec<BackendKind> = args.values_from_str("--backend")?;
    let samples = args.opt_value_from_str("--samples")?.unwrap_or(1 << 18);
    let effort = Effort { samples, exhaustive: args.contains("--exhaustive") };
    let find = |name: &OsString| {
        let found = Function::ALL.iter().find(|function| name == function.name()).copied();
        found.ok_or_else(|| format!("{name:?} is no function or option; see `cargo xtask ulp --help`"))
    };
    let named: Vec<Function> = args.finish().iter().map(find).collect::<Result<_, _>>()?;
    let functions = if named.is_empty() { Function::ALL } else { &named };
    if backends.is_empty() {
        backends = fusor::get_available_backends();
    }
    let open = |&backend: &BackendKind| fusor::set_backend(backend).and_then(|()| fusor::get_active_device());
    let devices: Vec<Device> = backends.iter().map(open).collect::<Result<_, _>>()?;
    devices.iter().for_each(|device| println!("- {}: {}", device.backend(), device.info().name));

    let mut failures = Vec::new();
    for dtype in [DType::F32, DType::F64, DType::F16, DType::BF16] {
        let mut columns = Vec::new();
        for device in devices.iter().filter(|device| device.supports(dtype)) {
            let (backend, errors) = (device.backend(), measure(device, dtype, functions, effort)?);
            let over = errors.iter().filter(|worst| worst.ulps > worst.bound);
            failures.extend(over.map(|worst| format!("{backend}, {dtype}: {worst}")));
            columns.push((backend, errors));
        }
        print(dtype, functions, &columns);
    }
    if failures.is_empty() { Ok(()) } else { Err(failures.join("\n").into()) }
}

fn print(dtype: DType, functions: &[Function], columns: &[(BackendKind, Vec<Worst>)]) {
    let row = |first: &str, cell: &dyn Fn(BackendKind, &[Worst]) -> String| {
        let cells = columns.iter().map(|(backend, errors)| format!(" {:>6} |", cell(*backend, errors)));
        println!("| {first:10} |{}", cells.collect::<String>());
    };
    println!();
    row(&dtype.to_string(), &|backend, _| backend.to_string());
    row("---", &|_, _| "---:".into());
    for (i, function) in functions.iter().enumerate() {
        row(&format!("`{}`", function.name()), &|_, errors| format!("{:.2}", errors[i].ulps));
    }
}
