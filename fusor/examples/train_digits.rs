//! Trains a small network on handwritten digits with Adam, and scores it on rows that it has not seen.
//!
//! The model is a struct of arrays, its gradient is another, and the optimiser is three lines. `data/` has the digits'
//! credit.

use std::time::Instant;

use fusor::prelude::*;
use fusor::{Tree, io, tree, value_and_grad};

const DATA: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/examples/data");
const PIXELS: usize = 64;
const HIDDEN: usize = 128;
const CLASSES: usize = 10;
const BATCH: usize = 128;
const STEPS: i32 = 600;
const RATE: f32 = 0.01;
/// The deviation of the noise that is added to the pixels in training, which are between 0 and 1.
const NOISE: f32 = 0.15;

type Floats = Array<f32>;

#[derive(Clone, Tree)]
struct Layer {
    weights: Floats,
    biases: Floats,
}

impl Layer {
    fn new(inputs: usize, outputs: usize, rng: &mut Rng) -> Result<Self> {
        let weights = rng.normal::<f32>([inputs, outputs])? * (2.0 / inputs as f32).sqrt();
        Ok(Self { weights, biases: Array::zeros([outputs])? })
    }

    fn apply(&self, x: &Floats) -> Result<Floats> {
        Ok(x.matmul(&self.weights)? + &self.biases)
    }
}

type Network = [Layer; 2];

fn logits([hidden, last]: &Network, images: &Floats) -> Result<Floats> {
    last.apply(&hidden.apply(images)?.maximum(0.0)?)
}

fn cross_entropy(network: &Network, images: &Floats, labels: &Array<u32>) -> Result<Floats> {
    Ok(-logits(network, images)?.log_softmax(1)?.take_along_axis(&labels.expand_dims(1)?, 1)?.mean(..)?)
}

fn train(images: &Floats, labels: &Array<u32>) -> Result<Network> {
    let mut rng = Rng::new(1);
    let mut network = [Layer::new(PIXELS, HIDDEN, &mut rng)?, Layer::new(HIDDEN, CLASSES, &mut rng)?];
    let mut mean = tree::map(&network, |own: &Floats| Ok(own.zeros_like()))?;
    let mut square = mean.clone();
    for step in 1..=STEPS {
        let rows = rng.integers(0..labels.len() as u32, [BATCH])?;
        let (x, y) =
            (images.take(&rows, 0)? + NOISE * rng.normal::<f32>([BATCH, PIXELS])?, labels.take(&rows, 0)?);
        let (loss, slopes) = value_and_grad(&network, |network| cross_entropy(network, &x, &y))?;

        mean = tree::zip(&mean, &slopes, |mean: &Floats, slope| Ok(0.9 * mean + 0.1 * slope))?;
        square =
            tree::zip(
                &square,
                &slopes,
                |square: &Floats, slope| Ok(0.999 * square + 0.001 * slope.square()),
            )?;
        let change = tree::zip(&mean, &square, |mean: &Floats, square| Ok(mean / (square.sqrt() + 1e-8)))?;
        // The averages start at 0, which the first factor makes up for. The second lets the rate fall to 0.
        let rate = RATE * (1.0 - 0.999_f32.powi(step)).sqrt() / (1.0 - 0.9_f32.powi(step))
            * (1.0 - step as f32 / STEPS as f32);
        network = tree::zip(&network, &change, |own: &Floats, change| Ok(own - rate * change))?;
        if step % 100 == 0 {
            println!("step {step}: loss {:.4}", loss.item()?);
        }
    }
    Ok(network)
}

/// Trains on four rows of every five, and gives the share of the others that it gets right.
fn held_out_accuracy() -> Result<f32> {
    let images = io::load_npy_dyn(format!("{DATA}/digits.npy"))?.cast::<f32>()? / 16.0;
    let labels = io::load_npy_dyn(format!("{DATA}/digit_labels.npy"))?.cast::<u32>()?;
    let is_seen = (Array::arange(0, labels.len() as u32, 1)? % 5).ne(0)?;
    let network = train(&images.compress(&is_seen, 0)?, &labels.compress(&is_seen, 0)?)?;
    let guesses = logits(&network, &images.slice(s![..;5])?)?.argmax(1)?;
    guesses.eq(labels.slice(s![..;5])?)?.cast::<f32>()?.mean(..)?.item()
}

fn main() -> Result<()> {
    let (device, start) = (get_active_device()?, Instant::now());
    println!("training on {}", device.info());
    let accuracy = held_out_accuracy()?;
    println!(
        "{:.1}% of the held-out digits are right, after {:.2?} and {} plans",
        100.0 * accuracy,
        start.elapsed(),
        device.stats().plans_made
    );
    Ok(())
}

#[test]
fn it_learns_the_digits() -> Result<()> {
    let accuracy = held_out_accuracy()?;
    assert!(accuracy >= 0.97, "{accuracy}");
    Ok(())
}
