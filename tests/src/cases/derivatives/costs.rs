//! Counts of plans, kernels and bytes.

use fusor::{checkpoint, grad, iterate, tree, value_and_grad, vmap};

use super::{Floats, wavy};
use crate::prelude::*;

pub fn a_gradient_fuses(cx: &Context) -> Outcome {
    let x = wavy(&[64, 512])?;
    let (found, counts) = cx.count(|| Ok(grad(&x, |x| (x.sin() * x.exp()).square().mean(..))?))?;
    ensure!(counts.launched == 0, "{counts:?}");
    let (_, counts) = cx.count(|| Ok(found.eval()?))?;
    ensure!(counts.launched == 1 && counts.peak <= 4 * x.len() as u64, "{counts:?}");
    // The transpose of a stencil is a stencil.
    let sides = |x: &Floats| {
        Ok(x.slice(s![2.., 1..-1])? + x.slice(s![..-2, 1..-1])? - x.slice(s![1..-1, 2..])? * 2.0)
    };
    let (_, counts) = cx.count(|| Ok(grad(&x, |x| sides(x)?.square().sum(..))?.eval()?))?;
    ensure!(counts.launched <= 2, "{counts:?}");
    let (_, counts) = cx.count(|| Ok(vmap(&x, |row| grad(row, |row| row.tanh().logsumexp(..)))?.eval()?))?;
    ensure!(counts.launched == 1, "{counts:?}");
    Ok(())
}

pub fn a_training_loop_plans_a_few_times_in_flat_memory(cx: &Context) -> Outcome {
    let (inputs, targets) = (wavy(&[256, 16])?, wavy(&[256, 4])? * 0.5);
    let train = |steps: usize| {
        let (mut weights, mut losses) = ([wavy(&[16, 32])? * 0.2, wavy(&[32, 4])? * 0.2], Vec::new());
        for step in 0..steps {
            let (x, y) = (
                inputs.slice(s![step % 4 * 64..])?.slice(s![..64])?,
                targets.slice(s![step % 4 * 64..])?.slice(s![..64])?,
            );
            let (loss, slopes) =
                value_and_grad(&weights, |[a, b]| (x.matmul(a)?.tanh().matmul(b)? - &y).square().mean(..))?;
            let rate = 0.2 / (1.0 + step as f32 / 100.0);
            weights = tree::zip(&weights, &slopes, |own: &Floats, slope| Ok(own - slope * rate))?;
            losses.extend((step == 0 || step == steps - 1).then_some(loss));
        }
        Ok([losses[0].item()?, losses[1].item()?])
    };
    let ([first, last], short) = cx.count(|| train(100))?;
    let (_, long) = cx.count(|| train(cx.size(400, 4000)))?;
    ensure!(last < first, "{first} {last}");
    ensure!(short.planned + long.planned <= 12 && long.peak <= short.peak * 5 / 4, "{short:?} {long:?}");
    Ok(())
}

pub fn a_checkpoint_keeps_only_its_ends(cx: &Context) -> Outcome {
    let (x, w) = (wavy(&[512, 16])?, wavy(&[16, 16])? * 0.3);
    let peak = |is_checkpointed: bool| {
        cx.count(|| {
            let found = grad(&w, |w| {
                let block = |x: &Floats| (0..8).try_fold(x.clone(), |x, _| Ok(x.matmul(w)?.sin() + x));
                (0..8)
                    .try_fold(
                        x.clone(),
                        |x, _| if is_checkpointed { checkpoint(&x, block) } else { block(&x) },
                    )?
                    .mean(..)
            })?;
            Ok(found.eval().map(|()| found)?)
        })
    };
    let ((expected, all), (found, ends)) = (peak(false)?, peak(true)?);
    let slack = 1e-4 * f64::from(expected.abs().max(..)?.item()?);
    check_within(&found, &[16, 16], &expected.to_vec()?, 0.0, slack)?;
    ensure!(ends.peak * 3 < all.peak && all.peak <= 140 * 4 * x.len() as u64, "{ends:?} {all:?}");
    Ok(())
}

pub fn a_long_loop_stores_the_root_of_its_states(cx: &Context) -> Outcome {
    cx.require_real_driver()?;
    let (side, steps) = (256, cx.size(900, 10_000));
    let (start, device, bytes) = (wavy(&[side, side])?, cx.device(), 4 * (side * side) as u64);
    let last = |u: &Floats| iterate(steps, u, |u, _| (&u - u.powi(3) * 1e-4).roll(1, 0));
    device.set_memory_limit(device.stats().bytes_live + bytes * steps as u64 / 3);
    let found = cx.count(|| Ok(grad(&start, |u| last(u)?.sum(..))?.to_vec()?));
    device.set_memory_limit(u64::MAX);
    let (found, counts) = found?;
    ensure!(counts.peak <= bytes * (2 * steps.isqrt() as u64 + 16), "{counts:?}");
    // Each element follows du/dt = -u³, whose solution is u / √(1 + 2tu²).
    let exact = (start.square() * (2e-4 * steps as f32) + 1.0).pow(-1.5)?;
    check_close(&exact, &[side, side], &found, 1e-3)
}

pub fn a_wave_stores_one_field_for_each_step(cx: &Context) -> Outcome {
    cx.require_real_driver()?;
    let (start, steps) = (wavy(&[256, 256])?, 60);
    let step = |[u, before]: [Floats; 2]| Ok([(u.roll(1, 0)? - before * 0.5).sin(), u]);
    let gradient = |last: &dyn Fn([Floats; 2]) -> Result<[Floats; 2]>| {
        grad(&start, |u| last([u.clone(), u.cos()])?[0].sum(..))
    };
    let looped = |steps: usize| {
        cx.count(|| Ok(gradient(&|state| iterate(steps, &state, |state, _| step(state)))?.to_vec()?))
    };
    let ((found, short), (_, long)) = (looped(steps)?, looped(2 * steps)?);
    // The temporaries of a replayed stretch are some 30 fields more, however many the steps are.
    let fields = 4 * (start.len() * steps) as u64;
    ensure!(long.peak - short.peak <= fields && long.peak <= 3 * fields, "{short:?} {long:?}");
    let expected = gradient(&|state| (0..steps).try_fold(state, |state, _| step(state)))?;
    check_within(&expected, &[256, 256], &found, 0.0, 1e-4 * f64::from(expected.abs().max(..)?.item()?))
}

pub fn reading_each_row_costs_only_that_row(cx: &Context) -> Outcome {
    let table = wavy(&[64, 1024])?;
    let rows = |table: &Floats| {
        (0..64).try_fold(Floats::ones([1024])?, |sum, k| Ok((sum * table.slice(s![k])?).cos()))
    };
    let (_, counts) = cx.count(|| Ok(grad(&table, |table| rows(table)?.sum(..))?.eval()?))?;
    ensure!(counts.peak <= 4 * 4 * table.len() as u64, "{counts:?}");
    Ok(())
}
