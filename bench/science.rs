//! Times image, signal and random routines against SciPy's on the CPU, or CuPy's on a GPU.
//!
//! `science PYTHON [BACKEND] [NAME..]` runs `peers/science.py` in that interpreter, which has the same rows.

use std::process::Command;
use std::time::Instant;

use fusor::ndimage::{Connectivity, Mode::*, Order::*};
use fusor::prelude::*;
use fusor::signal::{Band, Segments, Window};
use fusor::{Bins, Replace, fft, ndimage as nd, signal, special};

const SAMPLES: usize = 10_000_000;
const FRAME: [usize; 2] = [2160, 3840];

type Row<'a> = (&'static str, Box<dyn Fn() -> Result<DynArray> + 'a>);

/// From 0 to 1, by a hash that the peer has too.
fn noise(shape: &[usize]) -> Result<Array<f32>> {
    let hashed = |at: usize| {
        let bits = (at as u32).wrapping_mul(2_654_435_761);
        ((bits ^ (bits >> 15)).wrapping_mul(2_246_822_519) >> 8) as f32 / 16_777_216.0
    };
    Array::from_vec((0..shape.iter().product()).map(hashed).collect(), shape)
}

/// The least milliseconds of five runs after a first, and the mean size of a result's elements.
fn time(run: &dyn Fn() -> Result<DynArray>) -> Result<(f64, f64)> {
    let mut times = Vec::new();
    for _ in 0..6 {
        let (start, result) = (Instant::now(), run()?);
        result.device().resolve(&result).and_then(|()| result.device().sync())?;
        times.push(start.elapsed().as_secs_f64() * 1e3);
    }
    let size = run()?.to_device(&Device::cpu())?.cast::<Complex<f64>>()?.abs().mean(..)?.item()?;
    Ok((times[1..].iter().copied().fold(f64::INFINITY, f64::min), size))
}

fn main() -> std::result::Result<(), Box<dyn std::error::Error>> {
    let arguments = Vec::from_iter(std::env::args().skip(1));
    let python = arguments.first().ok_or("usage: science PYTHON [BACKEND] [NAME..]")?;
    let (backend, chosen) = (arguments.get(1).map_or("cpu", |name| name), arguments.get(2..).unwrap_or(&[]));
    set_backend(backend.parse()?)?;

    let (grey, rgb, x) = (&noise(&FRAME)?, &noise(&[FRAME[0], FRAME[1], 3])?, &noise(&[SAMPLES])?);
    let (bytes, weights) = (&(grey * 255.0).cast::<u8>()?.copy()?, &noise(&[5, 5])?);
    let blobs = &nd::gaussian_filter(grey, 4.0, Reflect)?.gt(0.5)?.copy()?;
    let points = &(noise(&[2, FRAME[0], FRAME[1]])? * 8.0 + stack(&places()?, 0)?).copy()?;
    let (sos, (b, a)) =
        (&signal::butter_sos(8, Band::Lowpass(0.1))?, &signal::butter(2, Band::Lowpass(0.1))?);
    let (taps, rng) = (&signal::firwin(101, Band::Lowpass(0.1), Window::Hamming)?, || Rng::new(1));
    let spectra = &signal::stft(x, Segments::new(1024))?.copy()?;
    let (rows, unit) = (&x.reshape([-1, 1000])?, Bins::Range(100, 0.0, 1.0));
    macro_rules! rows {
        ($($name:ident = $result:expr;)*) => { [$((stringify!($name), Box::new(|| Ok(DynArray::from($result))) as _)),*] };
    }
    let all: [Row<'_>; _] = rows! {
        correlate = nd::correlate(grey, weights, Reflect)?;
        gaussian_filter = nd::gaussian_filter(grey, 3.0, Reflect)?;
        uniform_filter = nd::uniform_filter(grey, 15, Reflect)?;
        median_filter = nd::median_filter(grey, 5, Reflect)?;
        median_of_bytes = nd::median_filter(bytes, 3, Reflect)?;
        maximum_filter = nd::maximum_filter(grey, 7, Reflect)?;
        sobel = nd::sobel(grey, 0, Reflect)?;
        laplace = nd::laplace(grey, Reflect)?;
        grey_opening = nd::grey_opening(bytes, 5, Reflect)?;
        binary_closing = nd::binary_closing(blobs, Connectivity(1), 2)?;
        map_coordinates = nd::map_coordinates(grey, points, Linear, Mirror)?;
        rotate = nd::rotate(grey, 30.0, Cubic, Constant(0.0))?;
        zoom = nd::zoom(grey, 1.5, Cubic, Mirror)?;
        label = nd::label(blobs, Connectivity(1))?.0;
        distance_transform_edt = nd::distance_transform_edt::<f32>(blobs, 1.0)?;
        resize = nd::resize(rgb, [720, 1280], Linear, Mirror)?;
        equalize_hist = nd::equalize_hist(grey)?;
        rgb2hsv = nd::rgb2hsv(rgb)?;
        rgb2ycbcr = nd::rgb2ycbcr(rgb)?;
        lfilter = signal::lfilter(b, a, x, 0)?;
        fir = signal::lfilter(taps, &[1.0], x, 0)?;
        sosfilt = signal::sosfilt(sos, x, 0)?;
        sosfiltfilt = signal::sosfiltfilt(sos, x, 0)?;
        stft = signal::stft(x, Segments::new(1024))?;
        istft = signal::istft(spectra, Segments::new(1024))?;
        welch = signal::welch(x, 1.0, Segments::new(1024))?.1;
        hilbert = signal::hilbert(x, 0)?;
        resample_poly = signal::resample_poly(x, 160, 441, 0)?;
        decimate = signal::resample_poly(x, 1, 4, 0)?;
        rolling_mean = signal::rolling_mean(x, 1000, 0)?;
        rolling_max = signal::rolling_max(x, 1000, 0)?;
        dct = fft::dct(rows, 1)?;
        j0 = special::j0(&(x * 20.0));
        digamma = special::digamma(&(x + 0.1));
        ndtri = special::ndtri(&(x * 0.98 + 0.01));
        permutation = rng().permutation(SAMPLES)?;
        choice = rng().choice_weighted(&x.slice(s![..1000])?, SAMPLES, Replace::Yes, &x.slice(s![..1000])?)?;
        exponential = rng().exponential(2.0f32, SAMPLES)?;
        gamma = rng().gamma(2.5f32, 1.0, SAMPLES)?;
        poisson = rng().poisson(30.0f32, SAMPLES)?;
        binomial = rng().binomial(100, 0.3f32, SAMPLES)?;
        gradient = grey.gradient(1.0, 1)?;
        histogram2d = fusor::histogram2d(x, &x.flip(0)?, [unit; 2])?.0;
    };

    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/peers/science.py");
    let all =
        Vec::from_iter(all.iter().filter(|row| chosen.is_empty() || chosen.iter().any(|name| name == row.0)));
    let peer = Command::new(python).args([script, backend]).args(all.iter().map(|row| row.0)).output()?;
    eprint!("{}", String::from_utf8_lossy(&peer.stderr));
    let theirs: Vec<Option<(f64, f64)>> = serde_json::from_slice(&peer.stdout)?;
    println!("| Routine | Peer, ms | fusor, ms | Ratio |\n|---|--:|--:|--:|");
    let (mut ratios, digits) = (Vec::new(), if backend == "cpu" { 1 } else { 2 });
    for ((name, run), theirs) in all.into_iter().zip(theirs) {
        let (ours, size) = time(run)?;
        let Some((theirs, expected)) = theirs else {
            println!("| `{name}` | skipped | {ours:.1} | |");
            continue;
        };
        assert!(
            (size - expected).abs() <= 2e-3 * expected,
            "{name} has a mean size of {size}, not {expected}"
        );
        println!("| `{name}` | {theirs:.digits$} | {ours:.digits$} | {:.digits$}× |", theirs / ours);
        ratios.push(theirs / ours);
    }
    let mean = (ratios.iter().map(|ratio| ratio.ln()).sum::<f64>() / ratios.len() as f64).exp();
    println!(
        "\nGeometric mean {mean:.2}×, worst {:.2}×",
        ratios.iter().copied().fold(f64::INFINITY, f64::min)
    );
    Ok(())
}

/// Each pixel's row and column.
fn places() -> Result<Vec<Array<f32>>> {
    let [rows, columns] = FRAME.map(|len| Array::arange(0.0, len as f32, 1.0));
    fusor::meshgrid(&[&rows?, &columns?], fusor::Indexing::Ij)
}
