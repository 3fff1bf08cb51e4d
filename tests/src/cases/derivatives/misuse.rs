//! A derivative that cannot be had is an error that says why, and the switch finds the first NaN.

use std::sync::atomic::{AtomicI32, Ordering::Relaxed};

use fusor::{
    custom_jvp, custom_vjp, grad, hessian, iterate, jit, jvp, set_check_finite, vjp, vmap, while_loop,
};

use super::nesting::by_kernel;
use super::{Floats, vector};
use crate::cases::compiled::check_traced;
use crate::prelude::*;

pub fn a_missing_derivative_is_never_a_zero(_: &Context) -> Outcome {
    let x = vector(&[1.0, 2.0])?;
    check_traced(grad(&x, |x| by_kernel(x)?.sum(..)), &["grad", "squares", "custom_jvp"])?;
    check_traced(jvp(&x, &x, by_kernel), &["jvp", "squares"])?;
    let halved = |x: &Floats| while_loop(9, x, |x| x.max(..)?.gt(0.1), |x| Ok(x * 0.5))?.0.sum(..);
    check_traced(grad(&x, halved), &["while_loop", "iterate"])?;
    check_traced(
        jvp(&x, &x, |x| custom_vjp(x, |x| Ok(x * 2.0), |_, _, own| Ok(own * 2.0))),
        &["custom_vjp"],
    )?;
    let captured = |w: &Floats| custom_jvp(&x, |x| Ok(x * w), |_, _, own| Ok(own.clone()))?.sum(..);
    check_traced(grad(&x, captured), &["captured", "argument"])?;
    let curved = |x: &Floats| custom_jvp(x, |x| Ok(x * 2.0), |_, _, own| Ok(own.sin()))?.sum(..);
    check_traced(grad(&x, curved), &["not linear"])?;
    check_traced(grad(&(x.clone(), 2.0_f32), |(x, by)| (x * *by).sum(..)), &["plain float"])?;
    check_traced(grad(&x, |x| Array::scalar(x.sum(..)?.item()?)), &["item"])?;
    check_traced(grad(&x, |x| x.extract(&x.gt(1.0)?)?.sum(..)), &["extract"])?;
    let mut escaped = None;
    grad(&x, |x| escaped.insert(x * 2.0).sum(..))?;
    check_traced(grad(&x, |x| (x * escaped.expect("the closure has run")).sum(..)), &["escaped"])
}

pub fn wrong_arguments_of_derivatives(_: &Context) -> Outcome {
    let (x, calls) = (vector(&[1.0, 2.0])?, AtomicI32::new(0));
    check_error(grad(&x, |x| Ok(x.exp())), &["grad", "[2]", "vjp"])?;
    check_error(hessian(&x, |x| Ok(x.exp())), &["hessian", "[2]"])?;
    check_error(jvp(&x, &x.sum(..)?, |x| Ok(x.exp())), &["jvp", "[2]", "[]"])?;
    check_error(jvp(&vec![x.clone()], &vec![], |x| Ok(x.clone())), &["jvp", "list"])?;
    check_error(vjp(&x, |x| x.sum(..))?.1.apply(&x), &["vjp", "[2]", "[]"])?;
    check_error(
        grad(&x, |x| custom_vjp(x, |x| x.sum(..), |_, _, own| Ok(own.clone()))),
        &["custom_vjp", "[2]"],
    )?;
    check_error(grad(&x, |_| Err::<Floats, _>(Error::other("my own"))), &["my own"])?;

    let error =
        check_error(vmap(&(x.clone(), vector(&[1.0])?), |(a, b)| Ok(a + b)), &["vmap", "[2]", "[1]"])?;
    ensure!(matches!(error, Error::ShapeMismatch { .. }));
    check_error(vmap(&x.sum(..)?, |x| Ok(x.exp())), &["vmap", "0-d"])?;
    check_error(vmap(&3, |&n| Ok(n)), &["vmap", "no array"])?;
    check_traced(vmap(&x, |x| Ok(x + calls.fetch_add(1, Relaxed) as f32)), &["vmap", "called again"])?;
    check_traced(vmap(&x, |x| Ok(x + Rng::new(1).uniform::<f32>([])?)), &["uniform", "batch"])
}

pub fn checks_fail_through_derivatives_and_vmap(_: &Context) -> Outcome {
    let (x, at) = (vector(&[1.0, 7.0, 9.0])?, Array::from_vec(vec![0, 5, 4], [3])?);
    check_error(grad(&x, |x| x.take(&x.cast::<i32>()?, 0)?.sum(..)), &["take", "index 9 "])?;
    check_error(jvp(&x, &x, |x| x.take(&x.cast::<i32>()?, 0)), &["take", "index 9 "])?;
    check_error(vmap(&at, |at| x.take(at, 0)), &["take", "index 5 "])?;
    check_error(vmap(&at, |at| grad(&x, |x| x.take(at, 0))), &["take", "index 5 "])?;
    let singular = Floats::ones([2, 2, 2])?;
    check_error(grad(&singular, |a| fusor::linalg::inv(a)?.sum(..)), &["inv", "singular"])?;
    check_error(vmap(&singular, fusor::linalg::inv), &["inv", "singular"])?;
    Ok(())
}

pub fn the_switch_stops_at_the_first_nan(cx: &Context) -> Outcome {
    #[track_caller]
    fn check_stop<T>(result: Result<T>, words: &str) -> Outcome {
        let here = std::panic::Location::caller();
        let error = check_error(result.map(drop), &[words, &format!("{}:{}:", here.file(), here.line())])?;
        ensure!(matches!(error, Error::NotFinite { .. }), "{error:?}");
        Ok(())
    }
    cx.require_ieee()?;
    cx.in_new_process(&[], || {
        let x = vector(&[0.0, 1.0])?;
        let root = |x: &Floats| x.sqrt().sum(..);
        check_equal(&grad(&x, root)?, &[2], &[f32::INFINITY, 0.5])?;
        set_check_finite(true);
        check_stop(x.try_div(&x), "div: its result has a NaN")?;
        let panic = crate::harness::catch_panic(|| x.ln()).err().unwrap_or_default();
        ensure!(panic.contains("ln: its result has an infinity"), "{panic}");
        check_stop(jit(|x: &Floats| Ok((x - 1.0).sqrt().exp()))(&x), "sqrt: its result has a NaN")?;
        check_stop(iterate(9, &x, |x, _| Ok(x.exp() + 1.0)), "exp: its result has an infinity")?;
        check_stop(vmap(&x, |x| Ok(x.ln() * 2.0)), "ln: its result")?;
        check_stop(grad(&x, |x| (x.ln() * 2.0).sum(..)), "ln: its result")?;
        check_stop(grad(&x, |x| (x * 2.0).sqrt().sum(..)), "sqrt: its derivative has an infinity")?;
        check_stop(jvp(&x, &x, |x| Ok(x.sqrt() * 2.0)), "sqrt: its derivative has a NaN")?;
        check_stop(grad(&x, |x| iterate(3, x, |x, _| Ok(x.sqrt()))?.sum(..)), "sqrt: its derivative")?;
        // What a formula does within itself is no fault, and nor is a constant that the program asks for.
        let finite = |x: &Floats| Ok(fusor::linalg::norm(&(x * 1e30), ..)? + (x * 1e4).logsumexp(..)?);
        check_close(&grad(&x, finite)?, &[2], &[0.0, 1e30], 1e-6)?;
        check_same(&x.maximum(x.full_like(f32::NEG_INFINITY))?, &x)?;
        set_check_finite(false);
        check_equal(&grad(&x, root)?, &[2], &[f32::INFINITY, 0.5])
    })
}
