//! Lloyd's k-means on the rows of a `.npy` file, started from its first `k` rows.
//!
//! ```text
//! cargo run --release --example kmeans                    # 1,797 handwritten digits, k = 10
//! cargo run --release --example kmeans -- points.npy 4
//! ```
//!
//! A file that is not in the current folder is looked for in `data/`, which holds `digits.npy` and its
//! credit. `FUSOR_DEVICE` picks the device.

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Instant;

use fusor::io;
use fusor::prelude::*;

const DATA: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/examples/data");
const DIGITS: &str = "digits.npy";
const MOST_ITERATIONS: usize = 1000;

struct Clusters {
    /// The sum of the squared distances from each point to its centre.
    inertia: f32,
    sizes: Vec<u32>,
    iterations: usize,
}

/// `[n, k]`. The `[n, k, d]` differences are fused away, and never stored.
fn squared_distances(points: &Array<f32>, centres: &Array<f32>) -> Result<Array<f32>> {
    (points.expand_dims(1)? - centres).square().sum(-1)
}

fn kmeans(points: &Array<f32>, k: usize) -> Result<Clusters> {
    let clusters = Array::arange(0, k as u32, 1)?.expand_dims(1)?;
    let mut centres = points.slice(s![..k])?;
    let mut labels = squared_distances(points, &centres)?.argmin(1)?;
    let mut iterations = 0;
    while iterations < MOST_ITERATIONS {
        let members = labels.eq(&clusters)?.cast::<f32>()?;
        let sizes = members.sum(Keep(1))?;
        // A cluster that has lost all its points stays where it is.
        centres = sizes.gt(0.0)?.select(members.matmul(points)? / &sizes, &centres)?;
        let previous = std::mem::replace(&mut labels, squared_distances(points, &centres)?.argmin(1)?);
        iterations += 1;
        if labels.eq(&previous)?.all(..)?.item()? {
            break;
        }
    }
    let inertia = (points - centres.take(&labels, 0)?).square().sum(..)?.item()?;
    Ok(Clusters { inertia, sizes: labels.eq(&clusters)?.count_nonzero(1)?.to_vec()?, iterations })
}

fn locate(path: &Path) -> PathBuf {
    let shipped = Path::new(DATA).join(path);
    if !path.exists() && shipped.exists() { shipped } else { path.into() }
}

fn load(path: &Path, k: usize) -> Result<Array<f32>, Box<dyn std::error::Error>> {
    let points = io::load_npy_dyn(path)?.cast::<f32>()?;
    let problem = match *points.shape() {
        [n, _] if !(1..=n).contains(&k) => format!("k is {k}, but must be from 1 to the {n} rows"),
        [_, _] if !points.is_finite().all(..)?.item()? => "some values are NaN or infinite".into(),
        [_, _] => return Ok(points),
        ref shape => format!("shape {shape:?} is not [points, coordinates]"),
    };
    Err(format!("{}: {problem}", path.display()).into())
}

fn run() -> Result<(), Box<dyn std::error::Error>> {
    const USAGE: &str = "usage: kmeans [POINTS.npy [K]]";
    let mut args = std::env::args_os().skip(1);
    let path = args.next().map_or_else(|| Path::new(DATA).join(DIGITS), |path| locate(path.as_ref()));
    let k = args.next().map_or(Some(10), |k| k.to_str()?.parse().ok()).ok_or(USAGE)?;
    if args.next().is_some() {
        return Err(USAGE.into());
    }

    let points = load(&path, k)?;
    let device = points.device();
    println!("{}: {:?} on {device}, {}", path.display(), points.shape(), device.info().name);
    let start = Instant::now();
    let Clusters { inertia, sizes, iterations } = kmeans(&points, k)?;
    let ending = if iterations < MOST_ITERATIONS { "converged" } else { "stopped" };
    println!("{ending} after {iterations} iterations, in {:.1?}", start.elapsed());
    println!("inertia {inertia:.1}");
    println!("cluster sizes {}", sizes.iter().map(u32::to_string).collect::<Vec<_>>().join(" "));
    Ok(())
}

fn main() -> ExitCode {
    run().inspect_err(|error| eprintln!("kmeans: {error}")).map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

/// The answer is scikit-learn's.
#[test]
fn digits_cluster_alike_on_every_backend() -> Result<(), Box<dyn std::error::Error>> {
    for backend in get_available_backends() {
        set_backend(backend)?;
        let Clusters { inertia, sizes, .. } = kmeans(&load(&locate(DIGITS.as_ref()), 10)?, 10)?;
        assert_eq!(sizes, [179, 120, 89, 178, 163, 370, 181, 199, 164, 154], "on {backend}");
        assert!((inertia - 1_167_859.4).abs() < 1.0, "the inertia is {inertia} on {backend}");
    }
    Ok(())
}
