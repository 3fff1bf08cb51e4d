//! The composite operations, held to NumPy's and SciPy's answers in `fixtures/toolbox.txt`.

pub mod factorisations;
pub mod fft;
pub mod linalg;
pub mod order;
pub mod signal;
pub mod statistics;

use crate::harness::case::Counts;
use crate::prelude::*;

const NUMPY: Fixture = Fixture(include_str!("../../../fixtures/toolbox.txt"));

type C64 = Complex<f32>;

/// An input of the fixture, as a view with reversed and exchanged axes.
#[track_caller]
fn given<T: Sample>(name: &str) -> Outcome<Array<T>> {
    NUMPY.view(name)
}

/// `found` is the fixture's answer, to within a few roundings of its type.
#[track_caller]
fn agrees<T: Sample>(found: &Array<T>, name: &str) -> Outcome {
    let tolerance = match T::DTYPE {
        DType::F16 => 1e-3,
        DType::F32 | DType::Complex64 => 1e-5,
        DType::F64 | DType::Complex128 => 1e-11,
        _ => return NUMPY.check_equal(found, name),
    };
    NUMPY.check_close(found, name, tolerance)
}

/// Skips a case of many kernels where each takes a large part of a second to compile. Such a case
/// tests the front end, which is the same for every device.
fn require_quick_compiler(cx: &Context) -> Outcome {
    if cx.device().backend() == BackendKind::OpenCl { require_hardware(cx) } else { Ok(()) }
}

/// Skips a case of many Fourier transforms, whose kernels are large, on any software GPU.
fn require_hardware(cx: &Context) -> Outcome {
    if cx.device().info().kind == DeviceKind::Software { skip("many kernels") } else { Ok(()) }
}

/// Evaluated values from 0 to 1.
fn noise(seed: u64, shape: &[usize]) -> Outcome<Array<f32>> {
    let mut random = fastrand::Rng::with_seed(seed);
    Ok(Array::from_vec((0..shape.iter().product()).map(|_| random.f32()).collect(), shape)?)
}

/// What it costs to evaluate the result of `operation`.
fn cost<T: Element>(cx: &Context, operation: impl FnOnce() -> Result<Array<T>>) -> Outcome<Counts> {
    Ok(cx.count(|| Ok(operation()?.eval()?))?.1)
}

/// At ten times the length, `operation` takes about ten times the memory and a few more kernels,
/// and sends no more than a few numbers to or from the host.
#[track_caller]
fn grows_linearly<T: Element>(cx: &Context, operation: impl Fn(&Array<f32>) -> Result<Array<T>>) -> Outcome {
    require_quick_compiler(cx)?;
    let len = cx.size(6_000, 600_000);
    let (short, long) = (noise(1, &[len])?, noise(2, &[10 * len])?);
    let (small, large) = (cost(cx, || operation(&short))?, cost(cx, || operation(&long))?);
    // An algorithm may change between the sizes, and with it its scratch memory.
    let room = 13 * small.peak + 4 * 4 * long.len() as u64;
    ensure!(
        large.peak <= room
            && large.launched <= 3 * small.launched + 12
            && large.uploaded + large.downloaded <= 256,
        "{small:?} became {large:?}"
    );
    Ok(())
}
