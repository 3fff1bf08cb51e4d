//! Complex functions, composite reductions and products, against NumPy and SciPy.

use fusor::{Float, Inexact};

use super::arrays::NUMPY;
use crate::prelude::*;

pub const CASES: &[Case] = cases![
    complex_functions_in_f32,
    complex_functions_in_f64,
    real_formulas,
    variances,
    complex_reductions,
    complex_order,
    products,
];

/// Each element is within `relative` of the size of the fixture's.
#[track_caller]
fn check_relative<T: Sample>(found: &Array<T>, name: &str, relative: f64) -> Outcome {
    let (shape, expected) = NUMPY.elements::<Complex<f64>>(name)?;
    check_close(found, &shape, &expected, relative).map_err(|stop| Stop::Failed(format!("{name}: {stop:?}")))
}

fn complex_functions<T: Float + Sample>(cx: &Context) -> Outcome
where
    Complex<T>: Inexact<Part = T> + Sample,
{
    cx.require(Complex::<T>::DTYPE)?;
    let tolerance = 8.0 * T::epsilon().to_value().to_complex().re;
    macro_rules! check {
        ($input:ident: $($function:ident)*) => {$(
            check_relative(&$input.$function(), concat!(stringify!($function), "_", stringify!($input)), tolerance)?;
        )*};
    }
    let (plane, far) = (NUMPY.array::<Complex<T>>("plane")?, NUMPY.array::<Complex<T>>("far")?);
    check!(plane: sqrt ln ln_1p log2 log10 asin acos atan asinh acosh atanh signum conj abs angle);
    check!(plane: exp exp2 exp_m1 sin cos tan sinh cosh tanh recip);
    check!(far: sqrt ln ln_1p log2 log10 asin acos atan asinh acosh atanh signum conj abs angle);
    let constant = |re, im| Complex::new(T::from_f64(re), T::from_f64(im));
    check_relative(&(&far / (&far * constant(0.5, 0.25))), "div_far", tolerance)?;
    check_relative(&plane.powi(-3), "powi_plane", tolerance)?;
    check_relative(&plane.pow(constant(0.5, -0.25))?, "pow_plane", tolerance)?;
    check_same(&Array::from_parts(&plane.real(), plane.imag())?, &plane)
}

fn complex_functions_in_f32(cx: &Context) -> Outcome {
    complex_functions::<f32>(cx)
}

fn complex_functions_in_f64(cx: &Context) -> Outcome {
    complex_functions::<f64>(cx)
}

fn real_formulas(_: &Context) -> Outcome {
    let x = NUMPY.view::<f32>("x")?;
    check_relative(&x.to_degrees(), "to_degrees", 2e-7)?;
    check_relative(&x.to_radians(), "to_radians", 2e-7)?;
    check_relative(&x.angle(), "angle", 2e-7)?;
    check_relative(&x.sigmoid(), "sigmoid", 5e-7)?;
    check_relative(&x.slice(s![1..])?.gamma(), "gamma", 2e-6)?;
    NUMPY.check_close(&x.slice(s![1..])?.ln_gamma(), "ln_gamma", 1e-6)
}

fn variances(_: &Context) -> Outcome {
    let real = NUMPY.view::<f32>("real")?;
    NUMPY.check_close(&real.var([0, 2], 1)?, "var", 1e-6)?;
    NUMPY.check_close(&real.std(Keep(1), 0)?, "std", 1e-6)?;
    NUMPY.check_close(&(&real + 4096.0).var(2, 0)?, "var_far", 1e-6)?;
    NUMPY.check_close(&real.cast::<f16>()?.var([0, 2], 1)?, "var", 5e-4)?;
    check_equal(&real.slice(s![0, 0, ..1])?.var(.., 1)?, &[], &[f32::NAN])
}

fn complex_reductions(_: &Context) -> Outcome {
    let z = NUMPY.view::<Complex<f32>>("z")?;
    NUMPY.check_equal(&z.sum(0)?, "sum_z")?;
    NUMPY.check_close(&z.prod(1)?, "prod_z", 1e-6)?;
    NUMPY.check_close(&z.prod(..)?, "prod_all_z", 2e-6)?;
    NUMPY.check_close(&z.mean(..)?, "mean_z", 1e-6)?;
    NUMPY.check_close(&z.var(1, 0)?, "var_z", 1e-6)?;
    check_equal(&z.slice(s![..0, 0])?.prod(0)?, &[], &[Complex::from(1.0)])
}

fn complex_order(_: &Context) -> Outcome {
    let ties = NUMPY.view::<Complex<f32>>("ties")?;
    NUMPY.check_equal(&ties.min(1)?, "min_z")?;
    NUMPY.check_equal(&ties.max(0)?, "max_z")?;
    NUMPY.check_equal(&ties.argmin(1)?, "argmin_z")?;
    NUMPY.check_equal(&ties.argmax(..)?, "argmax_z")?;
    NUMPY.check_equal(&ties.lt(ties.slice(s![0])?)?, "lt_z")?;
    NUMPY.check_equal(&ties.maximum(ties.slice(s![0])?)?, "maximum_z")
}

fn products(_: &Context) -> Outcome {
    let (cube, real) = (NUMPY.view::<i32>("cube")?, NUMPY.view::<f32>("real")?);
    NUMPY.check_equal(&cube.matmul(&cube.slice(s![0])?.t())?, "matmul_integers")?;
    let narrow = cube.cast::<i8>()?;
    NUMPY.check_equal(&narrow.matmul(&narrow.slice(s![0])?.t())?, "matmul_wrapping")?;
    let z = NUMPY.view::<Complex<f32>>("z")?;
    NUMPY.check_equal(&z.matmul(&z.t())?, "matmul_z")?;
    NUMPY.check_equal(&real.slice(s![0, .., 0])?.matmul(&real)?, "matmul_row")?;
    NUMPY.check_equal(&real.slice(s![..2, NewAxis])?.matmul(&real.swap_axes(1, 2)?)?, "matmul_stacks")
}
