//! Serves the demo, or tests it in Chromium, with WebGPU and without.

use std::f64::consts::TAU;
use std::io::{Cursor, Write};

use anyhow::{Context, Result, ensure};
use flate2::Compression;
use flate2::write::GzEncoder;
use xshell::Shell;

use crate::chromium::Chromium;
use crate::server;
use crate::site::{self, Site};

const MOST_COMPRESSED_BYTES: usize = 2_000_000;

/// Holds the page's frames back until `takeSteps` asks for them, so that a stroke is the same however fast the machine is.
const FRAMES_ON_DEMAND: &str = "
    const nextFrame = requestAnimationFrame.bind(window), held = [];
    window.requestAnimationFrame = (callback) => held.push(callback);
    window.takeSteps = async (goesOn) => {
        for (let taken = 0; ; taken++) {
            do {
                await new Promise(nextFrame);
                const notice = document.getElementById('notice').textContent;
                if (notice.includes('stopped')) throw new Error(notice);
            } while (held.length === 0);
            if (!goesOn(taken)) return;
            held.pop()();
        }
    };";

/// With the bytes of its wasm after gzip.
fn build(shell: &Shell) -> Result<(Site, usize)> {
    let site =
        site::build(shell, &["--package=fusor-demo", "--profile=demo"], "demo/fusor_demo.wasm", "demo/page")?;
    let (wasm, mut encoder) =
        (&site["fusor_demo_bg.wasm"], GzEncoder::new(Vec::new(), Compression::default()));
    encoder.write_all(wasm)?;
    let compressed = encoder.finish()?.len();
    println!("the demo's wasm has {} bytes, and {compressed} after gzip", wasm.len());
    Ok((site, compressed))
}

pub fn serve(shell: &Shell, port: u16) -> Result<()> {
    println!("open {} in a browser; Ctrl-C ends this", server::start(build(shell)?.0, port)?);
    loop {
        std::thread::park();
    }
}

pub fn test(shell: &Shell) -> Result<()> {
    let (site, compressed) = build(shell)?;
    ensure!(compressed < MOST_COMPRESSED_BYTES, "that is past the limit of {MOST_COMPRESSED_BYTES}");
    let page = server::start(site, 0)?;
    let run = |has_webgpu: bool, name: &str| -> Result<Picture> {
        let browser = Chromium::start(has_webgpu)?;
        browser.open(&format!("{page}?still"), FRAMES_ON_DEMAND)?;
        let outcome = check(&browser, has_webgpu);
        let file = site::folder()?.join(format!("demo-{name}.png"));
        shell.write_file(&file, browser.screenshot()?)?;
        println!("{}\nits screenshot is {}", text(&browser, "header")?.replace("\n\n", "\n"), file.display());
        outcome.with_context(|| format!("the demo failed on {name}"))
    };
    let difference = run(true, "webgpu")?.difference(&run(false, "cpu")?);
    println!("after the same stroke, their pixels differ by {difference:.2} of 255 on average");
    ensure!(difference < 1.0, "WebGPU and the CPU show different fluids");
    println!("the demo passed");
    Ok(())
}

/// Gives the picture after one stroke.
fn check(browser: &Chromium, has_webgpu: bool) -> Result<Picture> {
    take_steps(browser, 3)?;
    let (backend, notice) = (text(browser, "#backend")?, text(browser, "#notice")?);
    ensure!(
        backend.starts_with(if has_webgpu { "WebGPU" } else { "CPU (simd128)" }),
        "the backend is {backend:?}"
    );
    ensure!(
        if has_webgpu { notice.is_empty() } else { notice.contains("no WebGPU") },
        "the notice is {notice:?}"
    );

    // Places are across and down, from 0 to 1.
    let (on_the_stroke, past_its_end, far_away) = ([0.3, 0.7], [0.52, 0.7], [[0.25, 0.25], [0.9, 0.7]]);
    let before = Picture::of(browser)?;
    ensure!(before.brightness(on_the_stroke) == 0, "there is dye before the pointer has moved");
    let stir = |[x, y]: [f64; 2]| {
        browser.point_at([x * before.width as f64, y * before.height as f64].map(|pixel| pixel as u32))?;
        take_steps(browser, 1)
    };
    (0..=15).try_for_each(|step| stir([0.1 + 0.02 * f64::from(step), 0.7]))?;
    let stirred = Picture::of(browser)?;
    ensure!(stirred.brightness(on_the_stroke) > 60, "the stroke has left no dye");
    let mut clear = far_away.into_iter().chain([past_its_end]);
    ensure!(clear.all(|place| stirred.brightness(place) < 10), "there is dye away from the stroke");
    take_steps(browser, 30)?;
    ensure!(Picture::of(browser)?.brightness(past_its_end) > 60, "the dye has not flowed on from the stroke");

    // A figure of eight, for the screenshot. The last steps run freely, so that the rate shown is the page's own.
    let angles = (0..90).map(|step| TAU * f64::from(step) / 100.0);
    angles.map(|angle| [0.5 + 0.34 * angle.sin(), 0.55 - 0.25 * (2.0 * angle).sin()]).try_for_each(stir)?;
    browser.run("const end = performance.now() + 2200; return takeSteps(() => performance.now() < end)")?;
    ensure!(text(browser, "#rate")?.parse::<u32>()? > 0, "it shows no steps a second");
    Ok(stirred)
}

fn text(browser: &Chromium, selector: &str) -> Result<String> {
    let found = browser.run(&format!("return document.querySelector('{selector}').innerText"))?;
    Ok(found.as_str().unwrap_or_default().into())
}

fn take_steps(browser: &Chromium, steps: u32) -> Result<()> {
    browser.run(&format!("return takeSteps((taken) => taken < {steps})")).map(drop)
}

/// What the page looks like.
struct Picture {
    width: usize,
    height: usize,
    channels: usize,
    bytes: Vec<u8>,
}

impl Picture {
    fn of(browser: &Chromium) -> Result<Self> {
        let mut reader = png::Decoder::new(Cursor::new(browser.screenshot()?)).read_info()?;
        let mut bytes = vec![0; reader.output_buffer_size().context("the screenshot is too large")?];
        let frame = reader.next_frame(&mut bytes)?;
        Ok(Self {
            width: frame.width as usize,
            height: frame.height as usize,
            channels: frame.color_type.samples(),
            bytes,
        })
    }

    /// The mean distance between their bytes, in the lower half, which has no text.
    fn difference(&self, other: &Self) -> f64 {
        let half = self.bytes.len() / 2;
        let distances =
            self.bytes.iter().zip(&other.bytes).skip(half).map(|(a, b)| f64::from(a.abs_diff(*b)));
        distances.sum::<f64>() / half as f64
    }

    /// The greatest red, green or blue on a short upright line through `place`.
    fn brightness(&self, [x, y]: [f64; 2]) -> u8 {
        let (column, row) = ((x * self.width as f64) as usize, (y * self.height as f64) as usize);
        let pixel = |row: usize| &self.bytes[(row * self.width + column) * self.channels..][..3];
        (row - self.height / 12..row + self.height / 12).flat_map(pixel).copied().max().unwrap_or(0)
    }
}
