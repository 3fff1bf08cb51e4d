//! Speaks for ndarray or candle in fusor's benchmark: `rust-peers ndarray|candle cpu`.

mod with_candle;
mod with_ndarray;

#[path = "../../../src/protocol.rs"]
mod protocol;

use std::time::Instant;

use protocol::{Formula, Job, Reply, Request, element, measure};

type Fallible<T> = Result<T, Box<dyn std::error::Error>>;

trait Library {
    const VERSION: &str;
    type Array;
    fn array(values: Vec<f32>, shape: &[usize]) -> Fallible<Self::Array>;
    fn call(formula: Formula, inputs: &[Self::Array]) -> Fallible<Vec<Self::Array>>;
    /// The elements in row-major order.
    fn values(array: &Self::Array) -> Fallible<Vec<f32>>;
}

fn inputs<L: Library>(job: &Job) -> Fallible<Vec<L::Array>> {
    let input = |(index, shape): (usize, &Vec<usize>)| {
        L::array((0..shape.iter().product()).map(|i| element(index, i)).collect(), shape)
    };
    job.shapes.iter().enumerate().map(input).collect()
}

fn answer<L: Library>(line: &str) -> Fallible<Reply> {
    match serde_json::from_str(line)? {
        Request::Prepare { job } => {
            let (inputs, start) = (inputs::<L>(&job)?, Instant::now());
            L::call(job.formula, &inputs)?;
            Ok(Reply::Prepared { first_ms: start.elapsed().as_secs_f64() * 1e3 })
        }
        Request::Time { job, positions } => {
            let inputs = inputs::<L>(&job)?;
            let (ms, outputs) = measure(job.calls, || L::call(job.formula, &inputs), || Ok(()))?;
            let read = |(output, positions): (&L::Array, Vec<usize>)| {
                L::values(output).map(|values| positions.iter().map(|&i| values[i].into()).collect())
            };
            Ok(Reply::Timed { ms, values: outputs.iter().zip(positions).map(read).collect::<Fallible<_>>()? })
        }
        Request::PrepareProgram { .. } | Request::TimeProgram { .. } => Err("it has no programs".into()),
    }
}

fn serve<L: Library>() -> Fallible<()> {
    println!("{}", serde_json::to_string(&Reply::Started { version: L::VERSION.into() })?);
    for line in std::io::stdin().lines() {
        let reply = answer::<L>(&line?).unwrap_or_else(|error| Reply::Failed { reason: error.to_string() });
        println!("{}", serde_json::to_string(&reply)?);
    }
    Ok(())
}

fn main() -> Fallible<()> {
    match std::env::args().nth(1).as_deref() {
        Some("ndarray") => serve::<with_ndarray::Ndarray>(),
        Some("candle") => serve::<with_candle::Candle>(),
        _ => Err("usage: rust-peers ndarray|candle cpu; `cargo xtask bench --rust-peers` runs it".into()),
    }
}
