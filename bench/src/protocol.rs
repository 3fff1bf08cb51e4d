//! What every contestant shares: the inputs, the way of timing, and the messages to a peer.
//!
//! A peer is a process that answers each [`Request`], a line of JSON on its standard input, with a
//! [`Reply`] on its standard output. `peers/peers.py` mirrors this file, and `peers/rust` includes it.

use std::time::Instant;

use serde::{Deserialize, Serialize};

/// A computation that every contestant writes in its own library.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Formula {
    Copy,
    Chain,
    BlackScholes,
    Distance,
    ColumnSum,
    Softmax,
    LayerNorm,
    TransposeAdd,
    Heat,
    CgStep,
    Nbody,
    NearestCentre,
    Tiny,
    Matmul,
    MatmulF16,
    Cumsum,
    Sort,
    Fft,
    Upload,
    Download,
}

/// A formula at one size.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Job {
    pub formula: Formula,
    /// The shape of each input.
    pub shapes: Vec<Vec<usize>>,
    /// Calls between two readings of the clock.
    pub calls: usize,
}

/// A whole program at one size.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ProgramJob {
    pub name: String,
    pub sizes: Vec<usize>,
    pub is_f64: bool,
    #[serde(default)]
    pub is_differentiated: bool,
}

/// A message to a peer.
#[derive(Debug, Serialize, Deserialize)]
#[serde(tag = "verb", rename_all = "snake_case")]
pub enum Request {
    /// Compile, and make the first call. Peers do this side by side.
    Prepare { job: Job },
    /// Time the job, and read each flattened output at `positions`. Nothing else runs meanwhile.
    Time { job: Job, positions: Vec<Vec<usize>> },
    /// `Prepare`, for a program.
    PrepareProgram { job: ProgramJob },
    /// Time the program, and take the checksum of its results. Nothing else runs meanwhile.
    TimeProgram { job: ProgramJob },
}

/// A peer's answer.
#[derive(Debug, Serialize, Deserialize)]
#[serde(tag = "status", rename_all = "snake_case")]
pub enum Reply {
    /// Sent once, at start-up.
    Started {
        version: String,
    },
    Prepared {
        first_ms: f64,
    },
    /// A complex element gives two values.
    Timed {
        ms: f64,
        values: Vec<Vec<f64>>,
    },
    TimedProgram {
        ms: f64,
        checksum: f64,
        peak_bytes: Option<u64>,
    },
    Failed {
        reason: String,
    },
}

/// Input `k` hashes the counters from `k * STREAM` on.
pub const STREAM: u32 = 1 << 28;
/// The hash is `x ^= x >> shift; x *= factor` for each of these pairs.
pub const ROUNDS: [(u32, u32); 2] = [(16, 0x21f0_aaad), (15, 0x735a_2d97)];
/// The distance between neighbouring input values.
pub const GRAIN: f32 = 1.0 / (1 << 24) as f32;

/// Element `index` of input `input`: uniform in [0.1, 1.1).
///
/// A closed form lets each contestant fill its inputs on its own device, and lets the check find any
/// element without a download.
pub fn element(input: usize, index: usize) -> f32 {
    let counter = input as u32 * STREAM + index as u32;
    let hash = ROUNDS.iter().fold(counter, |x, &(shift, factor)| (x ^ (x >> shift)).wrapping_mul(factor));
    (hash >> 8) as f32 * GRAIN + 0.1
}

/// The median time of one call in ms, and the last result. `wait` returns once the device is idle.
///
/// One sample warms up and seven count. Where a sample takes over half a second, two more are made
/// and all three count.
pub fn measure<R, E>(
    calls: usize,
    mut call: impl FnMut() -> Result<R, E>,
    mut wait: impl FnMut() -> Result<(), E>,
) -> Result<(f64, R), E> {
    let mut sample = || {
        let start = Instant::now();
        let mut result = call()?;
        for _ in 1..calls {
            result = call()?;
        }
        wait()?;
        Ok((start.elapsed().as_secs_f64() * 1e3, result))
    };
    let (warm_up, _) = sample()?;
    let (mut times, wanted) = if warm_up > 500.0 { (vec![warm_up], 3) } else { (Vec::new(), 7) };
    loop {
        let (ms, result) = sample()?;
        times.push(ms);
        if times.len() == wanted {
            times.sort_by(f64::total_cmp);
            return Ok((times[wanted / 2] / calls as f64, result));
        }
    }
}
