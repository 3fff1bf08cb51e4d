//! Times fusor's workloads on any backend, checks their results, and races other array libraries.
//!
//! The binary stands alone: it can be copied to a machine that has no Rust toolchain.

mod cases;
mod contestant;
mod formulas;
mod host;
mod options;
mod peer_times;
mod peers;
mod process;
mod programs;
mod protocol;
mod race;
mod reference;
mod report;
mod results;

use std::process::ExitCode;

use options::Options;

type Fallible<T> = Result<T, Box<dyn std::error::Error>>;

fn run() -> Fallible<()> {
    let options = Options::from_env()?;
    let (results, faults) = match &options.render {
        Some(path) => (report::load(path)?, Vec::new()),
        None => race::run(&options)?,
    };
    println!("{}", report::render(&results, &options.out)?);
    eprintln!("the results are in {}", options.out.display());
    if faults.is_empty() { Ok(()) } else { Err(faults.join("\nerror: ").into()) }
}

fn main() -> ExitCode {
    match run() {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
    }
}
