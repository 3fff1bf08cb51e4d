//! Derivatives of trees, of derivatives and of loops, with custom rules, and under `vmap`.

use fusor::kernel::{Dialect, Kernel};
use fusor::{
    Tree, checkpoint, custom_jvp, custom_vjp, grad, hessian, iterate, jacobian, jit, jvp, scan,
    value_and_grad, vjp, vmap, while_loop,
};

use super::{Floats, vector, wavy};
use crate::prelude::*;

#[derive(Clone, Tree)]
struct Model {
    layers: Vec<Floats>,
    unused: Option<Floats>,
    counts: Array<i32>,
    name: String,
}

pub fn a_gradient_is_a_tree_like_its_point(_: &Context) -> Outcome {
    let (x, counts) = (vector(&[1.0, 2.0])?, Array::from_vec(vec![3, 4], [2])?);
    let model =
        Model { layers: vec![x.clone(), x.clone()], unused: Some(x.clone()), counts, name: "mine".into() };
    let loss =
        |own: &Model| (&own.layers[0] * own.layers[1].square() * own.counts.cast::<f32>()? + &x).sum(..);
    let (value, found) = value_and_grad(&model, loss)?;
    check_equal(&value, &[], &[38.0])?;
    check_equal(&found.layers[0], &[2], &[3.0, 16.0])?;
    check_equal(&found.layers[1], &[2], &[6.0, 32.0])?;
    check_equal(&found.unused.expect("it keeps its form"), &[2], &[0.0; 2])?;
    check_equal(&found.counts, &[2], &[0; 2])?;
    ensure!(found.name == "mine");
    let ((double, label), pullback) = vjp(&x, |x| Ok((x * 2.0, x.argmax(..)?)))?;
    check_equal(&label, &[], &[1])?;
    check_equal(&pullback.apply(&(double, label.clone()))?, &[2], &[4.0, 8.0])?;
    check_equal(&pullback.apply(&(x.clone(), label))?, &[2], &[2.0, 4.0])
}

pub fn derivatives_nest_to_any_order(_: &Context) -> Outcome {
    fn nth(order: u32, x: &Floats) -> Result<Floats> {
        match order {
            0 => Ok(x.powi(7)),
            _ if order.is_multiple_of(3) => Ok(jvp(x, &x.ones_like(), |x| nth(order - 1, x))?.1),
            _ => grad(x, |x| nth(order - 1, x)),
        }
    }
    let x = Array::scalar(2.0)?;
    check_equal(&nth(5, &x)?, &[], &[2520.0 * 4.0])?;
    // The inner derivative must take the outer variable for a constant: d/dx (x * d/dy (x + y)) is 1.
    check_equal(&grad(&x, |x| Ok(x * grad(x, |y| Ok(x + y))?))?, &[], &[1.0])?;
    check_equal(&grad(&x, |x| Ok(x * grad(x, |y| Ok(x * y * y))?))?, &[], &[24.0])?;
    check_equal(&grad(&x, |x| grad(x, |x| Ok(x.square() * x.stop_gradient())))?, &[], &[4.0])?;
    check_equal(&jit(|x: &Floats| grad(x, jit(|x: &Floats| Ok(x.powi(3)))))(&x)?, &[], &[12.0])
}

pub fn a_jacobian_has_the_results_axes_first(_: &Context) -> Outcome {
    let (x, matrix) = (vector(&[1.0, 2.0])?, Array::from_vec(vec![1.0, 2.0, 3.0, 4.0, 5.0, 6.0], [3, 2])?);
    check_same(&jacobian(&x, |x| matrix.matmul(x))?, &matrix)?;
    check_same(&jacobian(&vector(&[0.0; 3])?, |y| y.matmul(&matrix))?, &matrix.t())?;
    check_equal(
        &jacobian(&matrix, |m| m.sum(0))?,
        &[2, 3, 2],
        &[1.0, 0.0, 1.0, 0.0, 1.0, 0.0, 0.0, 1.0, 0.0, 1.0, 0.0, 1.0],
    )?;
    check_equal(&hessian(&x, |x| Ok(x.prod(..)?.square()))?, &[2, 2], &[8.0, 8.0, 8.0, 2.0])
}

/// It reads its state, a row, a capture and the step's number, and it has a state with no derivative.
fn filtered(x: &Floats, gain: &Floats, rows: &Floats, is_compiled: bool) -> Result<Floats> {
    let step = |(x, count): (Floats, Array<u32>), row: Floats| {
        let next = (x.roll(1, 0)? * gain + row * (count.cast::<f32>()? * 0.1).cos()).sin();
        Ok(((next.clone(), count + 1), next.square().mean(..)?))
    };
    let (mut state, mut means) = ((x.clone(), Array::scalar(0)?), Vec::new());
    if is_compiled {
        let ((last, _), means) = scan(&state, rows, step)?;
        let last =
            iterate(20, &last, |x, step| Ok((&x * gain + step.cast::<f32>()? * 0.1).sin() * 0.5 + x * 0.5))?;
        return Ok(last.sum(..)? + means.cumsum(0)?.mean(..)?);
    }
    for k in 0..rows.shape()[0] {
        let mean;
        (state, mean) = step(state, rows.slice(s![k])?)?;
        means.push(mean);
    }
    let last = (0..20).fold(state.0, |x, step| (&x * gain + step as f32 * 0.1).sin() * 0.5 + x * 0.5);
    Ok(last.sum(..)? + stack(&Vec::from_iter(&means), 0)?.cumsum(0)?.mean(..)?)
}

pub fn loops_have_the_plain_loops_derivatives(cx: &Context) -> Outcome {
    let at = [wavy(&[500])?, wavy(&[500])? * 0.1 + 0.9, wavy(&[23, 500])?];
    let derivatives = |is_compiled: bool| {
        let first = |at: &[Floats; 3]| grad(at, |[x, gain, rows]| filtered(x, gain, rows, is_compiled));
        let second = if cx.device().is_cpu() {
            grad(&at, |at| first(at)?[1].square().sum(..))?.into()
        } else {
            vec![]
        };
        let (_, forward) = jvp(&at, &at, |[x, gain, rows]| filtered(x, gain, rows, is_compiled))?;
        Ok::<_, Error>([first(&at)?.into(), vec![forward], second].concat())
    };
    let expected = with_device(&Device::cpu(), || derivatives(false))?;
    // The room for states is an eighth of the limit, so the second time there is too little for them all.
    for limit in [u64::MAX, 1 << 18] {
        cx.device().set_memory_limit(limit);
        let found = derivatives(true);
        cx.device().set_memory_limit(u64::MAX);
        for (found, expected) in found?.iter().zip(&expected) {
            let slack = 2e-5 * f64::from(expected.abs().max(..)?.item()?);
            check_within(found, expected.shape(), &expected.to_vec()?, 0.0, slack)?;
        }
    }
    Ok(())
}

pub fn states_may_trail_and_swap(cx: &Context) -> Outcome {
    let at = [wavy(&[3])?, wavy(&[3])?.cos(), wavy(&[3])?.exp() * 0.3];
    // Each next state is one of the three, or a function of them all.
    for choice in (0..64).step_by(if cx.device().is_cpu() { 1 } else { 21 }) {
        let step = |[a, b, c, sum]: [Floats; 4]| {
            let new = (&a * &b + c.square()).sin();
            let [a, b, c] = [1, 4, 16].map(|place| [&a, &b, &c, &new][choice / place % 4].clone());
            [a, b, c, sum + new]
        };
        let derivatives = |is_compiled: bool| {
            let loss = |[a, b, c]: &[Floats; 3]| {
                let start = [a.clone(), b.clone(), c.clone(), a.zeros_like()];
                let last = if is_compiled {
                    iterate(4, &start, |own, _| Ok(step(own)))?
                } else {
                    (0..4).fold(start, |own, _| step(own))
                };
                (&last[0] * &last[3]).sum(..)
            };
            let (first, pullback) = vjp(&at, |at| grad(at, loss))?;
            stack(&Vec::from_iter(first.iter().chain(&pullback.apply(&at)?)), 0)
        };
        let expected = derivatives(false)?.to_vec()?;
        crate::cases::algorithms::about(choice, || {
            check_within(&derivatives(true)?, &[6, 3], &expected, 1e-4, 1e-4)
        })?;
    }
    Ok(())
}

fn newtons_root(a: &Floats) -> Result<Floats> {
    let is_off = |x: &Floats| (x.square() - a).abs().max(..)?.gt(1e-6);
    Ok(while_loop(50, a, is_off, |x| Ok((a / &x + x) * 0.5))?.0)
}

pub fn a_while_loop_has_a_forward_derivative(_: &Context) -> Outcome {
    let a = vector(&[4.0, 0.25])?;
    check_close(&jvp(&a, &a.ones_like(), newtons_root)?.1, &[2], &[0.25, 1.0], 1e-5)?;
    check_close(&jacobian(&a, |a| newtons_root(a)?.sum(..))?, &[2], &[0.25, 1.0], 1e-5)?;
    let with_rule = |a: &Floats| custom_jvp(a, newtons_root, |_, root, tangent| Ok(tangent / root * 0.5));
    check_close(&grad(&a, |a| with_rule(a)?.sum(..))?, &[2], &[0.25, 1.0], 1e-5)
}

pub fn custom_rules_serve_under_other_transforms(_: &Context) -> Outcome {
    let (x, scale) = (vector(&[1.0, 2.0])?, Array::scalar(10.0)?);
    let forward = |x: &Floats| custom_jvp(x, |x| Ok(x.round()), |x, y, tangent| Ok(tangent * x * y * &scale));
    let reverse =
        |x: &Floats| custom_vjp(x, |x| Ok(x.round()), |x, y, cotangent| Ok(cotangent * x * y * &scale));
    let functions: [&(dyn Fn(&Floats) -> _ + Sync); 2] = [&forward, &reverse];
    for f in functions {
        check_same(&f(&x)?, &x)?;
        check_equal(&grad(&x, |x| f(x)?.sum(..))?, &[2], &[10.0, 40.0])?;
        check_equal(&vmap(&x, |x| grad(x, f))?, &[2], &[10.0, 40.0])?;
        check_equal(&grad(&x, |x| vmap(x, f)?.sum(..))?, &[2], &[10.0, 40.0])?;
        check_equal(&grad(&x, |x| iterate(2, x, |x, _| f(&x))?.sum(..))?, &[2], &[100.0, 1600.0])?;
        // The rule reads the output, whose own derivative is the rule again.
        check_equal(&hessian(&x, |x| f(x)?.sum(..))?, &[2, 2], &[110.0, 0.0, 0.0, 820.0])?;
    }
    check_equal(&jvp(&x, &x, forward)?.1, &[2], &[10.0, 80.0])?;
    let twice = |x: &Floats| checkpoint(x, |x| checkpoint(x, |x| Ok(x.powi(3) * &scale)))?.sum(..);
    check_equal(&hessian(&x, twice)?, &[2, 2], &[60.0, 0.0, 0.0, 120.0])?;
    check_equal(&grad(&scale, |scale| checkpoint(&x, |x| Ok(x * scale))?.sum(..))?, &[], &[3.0])
}

/// Squares each element, in a kernel that has no derivative.
pub fn by_kernel(x: &Floats) -> Result<Floats> {
    static SQUARE: std::sync::OnceLock<Kernel> = std::sync::OnceLock::new();
    let body = |start: &str| format!("{start}; if (i < n) {{ y[i] = x[i] * x[i]; }}");
    let kernel = SQUARE.get_or_init(|| {
        let builder = Kernel::builder("squares").input::<f32>("x").output::<f32>("y").scalar::<u32>("n");
        let builder = builder
            .source(Dialect::Wgsl, body("let i = global_id.x"))
            .source(Dialect::OpenCl, body("uint i = get_global_id(0)"))
            .source(Dialect::Cuda, body("unsigned i = threadIdx.x"));
        let on_host = builder.host(|args| {
            args.output::<f32>("y")?.iter_mut().zip(args.input::<f32>("x")?).for_each(|(y, x)| *y = x * x);
            Ok(())
        });
        on_host.build().expect("it is well formed")
    });
    let call = kernel.call(&x.device()).input("x", x).scalar("n", x.len() as u32).output("y", x.shape());
    // SAFETY: each body writes one element of `y` for each thread below `n`, the arrays' length.
    unsafe { call.grid(1, 32).run()?.get("y") }
}

pub fn a_kernel_takes_a_custom_rule(_: &Context) -> Outcome {
    let x = Array::from_vec(vec![1.0, 2.0, 3.0, 4.0], [2, 2])?;
    let squares = |x: &Floats| custom_vjp(x, by_kernel, |x, _, cotangent| Ok(cotangent * x * 2.0));
    check_equal(&vmap(&x, by_kernel)?, &[2, 2], &[1.0, 4.0, 9.0, 16.0])?;
    check_equal(&vmap(&x, |row| grad(row, |row| squares(row)?.sum(..)))?, &[2, 2], &[2.0, 4.0, 6.0, 8.0])?;
    check_equal(&grad(&x, |x| (by_kernel(&x.stop_gradient())? * x).sum(..))?, &[2, 2], &[1.0, 4.0, 9.0, 16.0])
}

pub fn vmap_nests_and_runs_loops(_: &Context) -> Outcome {
    let (a, b) = (wavy(&[3, 4])?, wavy(&[5, 4])?);
    let distances = vmap(&a, |a| vmap(&b, |b| (a - b).abs().max(..)))?;
    check_same(&distances, &(a.expand_dims(1)? - &b).abs().max(2)?)?;
    let (constant, same) = vmap(&a, |row| Ok((b.slice(s![0])?, row.clone())))?;
    check_same(&constant, &b.slice(s![0])?.broadcast_to([3, 4])?)?;
    check_same(&same, &a)?;
    // Each element stops by itself.
    let collatz =
        |n: &Array<i32>| while_loop(100, n, |n| n.gt(1), |n| (&n % 2).eq(0)?.select(&n / 2, &n * 3 + 1));
    let (ends, steps) = vmap(&Array::from_vec(vec![1, 6, 7, 27], [4])?, collatz)?;
    check_equal(&steps, &[4], &[0, 8, 16, 100])?;
    check_equal(&ends, &[4], &[1, 1, 1, 53])
}

pub fn each_element_has_its_own_random_stream(_: &Context) -> Outcome {
    let draw = |(_, rng): &(Floats, Rng)| {
        let mut rng = rng.clone();
        Ok((concat(&[&rng.integers(0..u32::MAX, [4])?, &rng.integers(0..u32::MAX, [4])?], 0)?, rng))
    };
    let (batch, mut plain) = (wavy(&[50])?, Rng::new(7));
    let (first, advanced) = vmap(&(batch.clone(), plain.clone()), draw)?;
    let (second, _) = vmap(&(batch.clone(), advanced), draw)?;
    let all = [first.to_vec()?, second.to_vec()?, plain.integers(0..u32::MAX, [4])?.to_vec()?].concat();
    ensure!(std::collections::BTreeSet::from_iter(&all).len() == 804, "numbers repeat: {all:?}");
    check_same(&vmap(&(batch.clone(), Rng::new(7)), draw)?.0, &first)?;
    // A derivative draws what plain code would.
    let mut rng = Rng::new(3);
    check_same(&grad(&batch, |x| (x * rng.uniform::<f32>([50])?).sum(..))?, &Rng::new(3).uniform([50])?)
}
