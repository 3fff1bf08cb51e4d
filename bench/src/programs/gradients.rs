//! Programs that spend their time in derivatives.

use fusor::prelude::*;
use fusor::{grad, iterate, scan, tree, value_and_grad, vmap};

use super::forms::{Runs, with_clones};
use super::inputs::{field, noise, stored};
use super::{A, Sizes};

const CLASSES: usize = 10;

/// Each layer's weights and biases.
type Layers = Vec<(A, A)>;

fn layers(widths: &[usize]) -> Result<Layers> {
    let layer = |(at, pair): (usize, &[usize])| {
        let (seed, range) = (10 + 2 * at as u32, (6.0 / pair[0] as f32).sqrt());
        Ok((field(pair, seed, -range, 2.0 * range)?, field(&pair[1..], seed + 1, -0.1, 0.2)?))
    };
    widths.windows(2).enumerate().map(layer).collect()
}

/// Rows of features, and their classes as rows with a single 1.
fn examples(rows: usize, features: usize) -> Result<(A, A)> {
    let is_class = |i: usize| f32::from((noise(i / CLASSES, 2) * CLASSES as f32) as usize == i % CLASSES);
    Ok((
        field(&[rows, features], 1, -1.0, 2.0)?,
        stored((0..rows * CLASSES).map(is_class).collect(), &[rows, CLASSES])?,
    ))
}

fn cross_entropy(layers: &Layers, x: &A, y: &A, activation: fn(&A) -> Result<A>) -> Result<A> {
    let ((weights, biases), hidden) = layers.split_last().expect("there are layers");
    let last = hidden
        .iter()
        .try_fold(x.clone(), |x, (weights, biases)| activation(&(x.matmul(weights)? + biases)))?;
    let logits = last.matmul(weights)? + biases;
    (logits.logsumexp(-1)? - (logits * y).sum(-1)?).mean(..)
}

/// Trains a network of two hidden layers with Adam.
pub fn adam_training([batch, width, steps]: Sizes) -> Result<Runs> {
    type State = [Layers; 3];
    let (start, (x, y)) = (layers(&[784, width, width, CLASSES])?, examples(batch, 784)?);
    let step = move |[layers, mean, square]: &State, count: &A| -> Result<State> {
        let slopes = grad(layers, |layers| cross_entropy(layers, &x, &y, |x| x.maximum(0.0)))?;
        let mean = tree::zip(mean, &slopes, |mean: &A, slope| Ok(mean * 0.9 + slope * 0.1))?;
        let square =
            tree::zip(square, &slopes, |square: &A, slope| Ok(square * 0.999 + slope.square() * 0.001))?;
        let (early, late) = (1.0 - (count * 0.9_f32.ln()).exp(), 1.0 - (count * 0.999_f32.ln()).exp());
        let change = tree::zip(&mean, &square, |mean: &A, square| {
            Ok(mean / &early / ((square / &late).sqrt() + 1e-5))
        })?;
        Ok([tree::zip(layers, &change, |own: &A, change| Ok(own - change * 1e-4))?, mean, square])
    };
    let zeros = tree::map(&start, |own: &A| Ok(own.zeros_like()))?;
    let start = [start, zeros.clone(), zeros];
    let weights = |[layers, ..]: State| layers.into_iter().flat_map(<[A; 2]>::from).collect();
    let plain = with_clones!([start, step], move || {
        let mut state = start.clone();
        for count in 1..=steps {
            state = step(&state, &A::scalar(count as f32)?)?;
        }
        Ok(weights(state))
    });
    let compiled =
        move || iterate(steps, &start, |state, k| step(&state, &(k.cast::<f32>()? + 1.0))).map(weights);
    Ok(Runs::new(plain, compiled))
}

/// Fits a regularised logistic regression by gradient descent.
pub fn logistic_regression([rows, features, steps]: Sizes) -> Result<Runs> {
    let x = field(&[rows, features], 1, -1.0, 2.0)?;
    let is_true = |row: usize| f32::from(noise(row * features, 1) + noise(row, 2) > 0.9);
    let y = stored((0..rows).map(is_true).collect(), &[rows])?;
    let start = (field(&[features], 3, -0.1, 0.2)?, stored(vec![0.0], &[])?);
    let step = move |fit: &(A, A)| {
        let slopes = grad(fit, |(weights, bias)| {
            let z = x.matmul(weights)? + bias;
            let losses = z.maximum(0.0)? + (-z.abs()).exp().ln_1p() - z * &y;
            Ok(losses.mean(..)? + weights.square().sum(..)? * 1e-3)
        })?;
        tree::zip(fit, &slopes, |own: &A, slope| Ok(own - slope * 0.5))
    };
    let plain = with_clones!([start, step], move || {
        let mut fit = start.clone();
        for _ in 0..steps {
            fit = step(&fit)?;
        }
        Ok(vec![fit.0, fit.1])
    });
    let compiled = move || iterate(steps, &start, |fit, _| step(&fit)).map(|fit| vec![fit.0, fit.1]);
    Ok(Runs::new(plain, compiled))
}

/// An Asian call's price by Monte Carlo, and its slopes in the spot, the rate, the skew and each step's volatility.
pub fn option_greeks([paths, steps, _]: Sizes) -> Result<Runs> {
    let (draws, dt) = (field(&[steps, paths], 1, -1.732_050_8, 3.464_101_6)?, 1.0 / steps as f32);
    let market = [
        stored(vec![1.05], &[])?,
        stored(vec![0.03], &[])?,
        stored(vec![0.4], &[])?,
        field(&[steps], 2, 0.15, 0.1)?,
    ];
    let step = move |(price, total): (A, A), (draw, level): (A, A), rate: &A, skew: &A| {
        let volatility = level * (1.0 + skew * (1.0 - &price).tanh());
        let price = price * ((rate - volatility.square() * 0.5) * dt + volatility * draw * dt.sqrt()).exp();
        (price.clone(), total + price)
    };
    let run = move |is_compiled: bool| {
        let (value, slopes) = value_and_grad(&market, |[spot, rate, skew, levels]| {
            let mut state = (spot.broadcast_to([paths])?, A::zeros([paths])?);
            if is_compiled {
                (state, ()) = scan(&state, &(draws.clone(), levels.clone()), |state, row| {
                    Ok((step(state, row, rate, skew), ()))
                })?;
            } else {
                for k in 0..steps {
                    state = step(state, (draws.slice(s![k])?, levels.slice(s![k])?), rate, skew);
                }
            }
            Ok((state.1 * dt - 1.0).maximum(0.0)?.mean(..)? * (-rate).exp())
        })?;
        Ok([value].into_iter().chain(slopes).collect())
    };
    Ok(Runs::new(with_clones!([run], move || run(false)), move || run(true)))
}

/// The gradient of a misfit at a line of sensors, in the wave speed at each point.
pub fn wave_adjoint([side, steps, _]: Sizes) -> Result<Runs> {
    let (speed, start) = (field(&[side, side], 1, 0.4, 0.2)?, field(&[side, side], 2, -0.5, 1.0)?);
    let recorded = field(&[steps, side], 3, -0.1, 0.2)?;
    let step = move |(u, before): (A, A), wanted: A, square: &A| {
        let around = u.roll(1, 0)? + u.roll(-1, 0)? + u.roll(1, 1)? + u.roll(-1, 1)?;
        let next = &u * 2.0 - before + square * (around - &u * 4.0);
        let misfit = (next.slice(s![side / 4])? - wanted).square().sum(..)?;
        Ok(((next, u), misfit))
    };
    let run = move |is_compiled: bool| {
        let (value, slopes) = value_and_grad(&speed, |speed| {
            let (mut state, square) = ((start.clone(), start.clone()), speed.square());
            if is_compiled {
                return scan(&state, &recorded, |state, wanted| step(state, wanted, &square))?.1.sum(..);
            }
            let mut total = A::zeros([])?;
            for k in 0..steps {
                let misfit;
                (state, misfit) = step(state, recorded.slice(s![k])?, &square)?;
                total += misfit;
            }
            Ok(total)
        })?;
        Ok(vec![value / (steps * side) as f32, slopes])
    };
    Ok(Runs::new(with_clones!([run], move || run(false)), move || run(true)))
}

/// Moves atoms by the gradient of their Lennard-Jones energy, over all pairs.
pub fn molecular_forces([edge, steps, _]: Sizes) -> Result<Runs> {
    const DT: f32 = 0.005;
    let atoms = edge.pow(3);
    let place = |i: usize| 1.1 * (i / 3 / edge.pow(i as u32 % 3) % edge) as f32 + 0.1 * noise(i, 1);
    let start =
        (stored((0..3 * atoms).map(place).collect(), &[atoms, 3])?, field(&[atoms, 3], 2, -0.5, 1.0)?);
    let energy = move |places: &A| {
        let squares = (places.expand_dims(1)? - places).square().sum(2)?;
        // An atom is a distance of 1 from itself, where the energy is 0.
        let sixth = (squares + A::eye(atoms)?).recip().powi(3);
        Ok((sixth.square() - sixth).sum(..)? * 2.0)
    };
    let step = move |(places, speeds): (A, A)| {
        let speeds = speeds - grad(&places, energy)? * DT;
        Ok((places + &speeds * DT, speeds))
    };
    let plain = with_clones!([start], move || {
        let mut state = start.clone();
        for _ in 0..steps {
            state = step(state)?;
        }
        Ok(vec![state.0, state.1])
    });
    let compiled = move || iterate(steps, &start, |state, _| step(state)).map(|state| vec![state.0, state.1]);
    Ok(Runs::new(plain, compiled))
}

/// Descends along the mean of each example's own gradient, clipped to a length of 1, as private training does.
pub fn clipped_gradients([batch, width, steps]: Sizes) -> Result<Runs> {
    let (start, examples) = (layers(&[width, width, CLASSES])?, examples(batch, width)?);
    let step = move |layers: &Layers| {
        let clipped = vmap(&examples, |(x, y)| {
            let slopes = grad(layers, |layers| cross_entropy(layers, x, y, |x| Ok(x.tanh())))?;
            let mut squares = A::zeros([])?;
            for (weights, biases) in &slopes {
                squares += weights.square().sum(..)? + biases.square().sum(..)?;
            }
            let length = squares.sqrt().maximum(1.0)?;
            tree::map(&slopes, |slope: &A| Ok(slope / &length))
        })?;
        tree::zip(layers, &clipped, |own: &A, all| Ok(own - all.mean(0)?))
    };
    let weights = |layers: Layers| layers.into_iter().flat_map(<[A; 2]>::from).collect();
    let plain = with_clones!([start, step], move || {
        let mut layers = start.clone();
        for _ in 0..steps {
            layers = step(&layers)?;
        }
        Ok(weights(layers))
    });
    Ok(Runs::new(plain, move || iterate(steps, &start, |layers, _| step(&layers)).map(weights)))
}
