//! Gradients at zeros, ties and huge values.

use fusor::{Float, grad, hessian, jacobian, jvp, linalg};

use crate::prelude::*;

const JAX: Fixture = Fixture(include_str!("../../../fixtures/derivatives.txt"));

type Function<T> = fn(&Array<T>) -> Result<Array<T>>;

fn number<T: Float>(x: f64) -> T {
    T::from(x).expect("a float holds it")
}

/// The functions of `fixtures/derivatives.py`.
fn points<T: Float>() -> Vec<(&'static str, Function<T>)> {
    vec![
        ("max", |x| x.max(1)),
        ("min", |x| x.min(..)),
        ("sort", |x| x.sort(1)),
        ("top_k", |x| Ok(x.top_k(2, 1)?.0)),
        ("maximum", |x| x.maximum(x.slice(s![1])?)),
        ("variance", |x| x.var(1, 0)),
        ("relu", |x| x.maximum(T::zero())),
        ("clip", |x| x.clip(T::zero(), T::one())),
        ("steps", |x| Ok(x.signum() + x.floor() + x.round())),
        ("guarded_root", |x| {
            x.gt(T::zero())?.select(x.gt(T::zero())?.select::<T>(x, T::one())?.sqrt(), T::zero())
        }),
        ("powers", |x| Ok(x.pow(T::zero())? + x.pow(T::one())? + x.pow(number::<T>(3.0))?)),
        ("exponent", |x| x.zeros_like().pow(x + number::<T>(2.0))),
        ("root", |x| Ok(x.sqrt())),
        ("logarithm", |x| Ok(x.ln())),
        ("prod", |x| x.prod(1)),
        ("prod_twice", |x| grad(x, |x| x.prod(1)?.sum(..))),
        ("cumprod", |x| x.cumprod(1)),
        ("softmax", |x| x.softmax(1)),
        ("logsumexp", |x| x.logsumexp(1)),
        ("cross_entropy", |x| x.log_softmax(1)?.slice(s![.., 1])),
        ("sigmoid", |x| Ok(x.sigmoid())),
        ("sigmoid_twice", |x| grad(x, |x| x.sigmoid().sum(..))),
        ("tanh", |x| Ok(x.tanh())),
        ("det", linalg::det),
    ]
}

fn agree_with_jax<T: Float + Sample>(cx: &Context, tolerance: f64) -> Outcome {
    cx.require(T::DTYPE)?;
    cx.require_ieee()?;
    for (name, function) in points::<T>() {
        let weighted = |x: &Array<T>| {
            let flat = function(x)?.flatten();
            (Array::arange(1, flat.len() as u32 + 1, 1)?.cast::<T>()? * flat).sum(..)
        };
        let found = grad(&JAX.array::<T>(&format!("{name}_at"))?, weighted)?;
        crate::cases::algorithms::about(name, || JAX.check_close(&found, name, tolerance))?;
    }
    Ok(())
}

pub fn awkward_points_agree_with_jax_in_f32(cx: &Context) -> Outcome {
    agree_with_jax::<f32>(cx, 2e-6)
}

pub fn awkward_points_agree_with_jax_in_f64(cx: &Context) -> Outcome {
    cx.require_large()?;
    agree_with_jax::<f64>(cx, 1e-14)
}

/// JAX gives NaN or 1 for these.
pub fn lengths_have_no_slope_at_zero(_: &Context) -> Outcome {
    let zeros = Array::<f32>::from_vec(vec![0.0; 3], [3])?;
    let lengths = |x: &Array<f32>| {
        let of_each = x.abs() + x.hypot(x)? + Array::from_parts(x, x)?.abs();
        Ok(of_each.sum(..)? + linalg::norm(x, ..)? + linalg::norm_with(x, .., 3.0)? + x.std(.., 0)?)
    };
    check_same(&grad(&zeros, lengths)?, &zeros)?;
    check_equal(&jvp(&zeros, &zeros.ones_like(), lengths)?.1, &[], &[0.0])
}

pub fn huge_and_tiny_values_have_their_slopes(_: &Context) -> Outcome {
    for size in [1e30_f32, 1e-30] {
        let x = Array::from_vec(vec![3.0 * size, 4.0 * size], [2])?;
        check_close(&grad(&x, |x| linalg::norm(x, ..))?, &[2], &[0.6, 0.8], 1e-6)?;
        check_close(&grad(&x, |x| x.std(.., 0))?, &[2], &[-0.5, 0.5], 1e-6)?;
    }
    Ok(())
}

pub fn a_complex_gradient_points_uphill(_: &Context) -> Outcome {
    let z = Array::from_vec(vec![Complex::new(3.0_f32, -4.0)], [1])?;
    check_close(&grad(&z, |z| z.abs().sum(..))?, &[1], &[Complex::new(0.6, -0.8)], 1e-6)?;
    check_equal(&grad(&z, |z| z.square().imag().sum(..))?, &[1], &[Complex::new(-8.0, 6.0)])
}

pub fn half_floats_have_derivatives(_: &Context) -> Outcome {
    fn check<T: Float + Sample>(tolerance: f64) -> Outcome {
        fn loss<T: Float>(x: &Array<T>) -> Result<Array<T>> {
            Ok(x.matmul(&x.t())?.tanh().logsumexp(..)? + x.var(.., 0)? + x.slice(s![0])?.prod(..)?)
        }
        let x = Array::<f32>::from_vec(vec![0.25, -0.5, 0.75, 1.0, 0.125, -0.25], [2, 3])?;
        check_within(&grad(&x.cast::<T>()?, loss)?, &[2, 3], &grad(&x, loss)?.to_vec()?, 0.0, tolerance)
    }
    check::<f16>(2e-3).and_then(|()| check::<bf16>(2e-2))
}

pub fn empty_arrays_have_derivatives(_: &Context) -> Outcome {
    let at = (Array::<f32>::zeros([0, 3])?, Array::<f32>::ones([3, 2])?);
    let (of_x, of_w) = grad(&at, |(x, w)| Ok(x.matmul(w)?.exp().sum(..)? + x.prod(0)?.sum(..)?))?;
    check_equal(&of_x, &[0, 3], &[])?;
    check_equal(&of_w, &[3, 2], &[0.0; 6])?;
    check_equal(&jacobian(&at.0, |x| x.sum(0))?, &[3, 0, 3], &[])?;
    check_equal(&jacobian(&at.1, |w| at.0.matmul(w))?, &[0, 2, 3, 2], &[])?;
    check_equal(&hessian(&at.0, |x| x.square().sum(..))?, &[0, 3, 0, 3], &[])?;
    check_equal(&fusor::vmap(&at.0, |row| row.matmul(&at.1))?, &[0, 2], &[])
}
