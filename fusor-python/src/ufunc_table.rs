//! Each ufunc: its name, the types that it takes, and its operation on `Tensor`.

#![allow(non_upper_case_globals, reason = "they are Python's names")]

use fusor::{DType, Result};
use fusor_core::ir::{Binary::*, MathFn2};
use fusor_ops::check::invalid;
use fusor_ops::science::{numerics, special};
use fusor_ops::{Exact, Tensor};

use crate::ufunc::{Definition, Formula, Takes};

macro_rules! ufuncs {
    ($($name:ident($takes:ident) $doc:literal = $arity:ident($formula:expr);)*) => {
        $(pub const $name: &Definition =
            &Definition { name: stringify!($name), doc: $doc, takes: Takes::$takes, formula: Formula::$arity($formula) };)*
        pub const ALL: &[&Definition] = &[$($name),*];
    };
}

ufuncs! {
    add(Any) "The sum. Integers wrap." = Two(|a, b| a.try_binary(if a.dtype() == DType::Bool { Or } else { Add }, b));
    subtract(Signed) "The difference. Integers wrap." = Two(|a, b| a.try_binary(Sub, b));
    multiply(Any) "The product. Integers wrap." = Two(|a, b| a.try_binary(if a.dtype() == DType::Bool { And } else { Mul }, b));
    divide(Ratio) "The quotient, as a float." = Two(|a, b| a.try_binary(Div, b));
    floor_divide(Real) "The quotient, rounded down." = Two(Tensor::floor_div);
    remainder(Real) "The remainder, with the divisor's sign." = Two(Tensor::floor_mod);
    fmod(Real) "The remainder, with the dividend's sign." = Two(|a, b| a.try_binary(Rem, b));
    power(Number) "The first to the power of the second." = Two(raised);
    maximum(Any) "The greater, or NaN if either is." = Two(|a, b| a.try_binary(if a.dtype() == DType::Bool { Or } else { Max }, b));
    minimum(Any) "The lesser, or NaN if either is." = Two(|a, b| a.try_binary(if a.dtype() == DType::Bool { And } else { Min }, b));
    fmax(Real) "The greater, passing over NaN." = Two(|a, b| (a.try_reversed(Le, b)? | b.is_nan()).try_select(a, b));
    fmin(Real) "The lesser, passing over NaN." = Two(|a, b| (a.try_binary(Le, b)? | b.is_nan()).try_select(a, b));
    equal(Compared) "Whether they are equal." = Two(|a, b| a.try_binary(Eq, b));
    not_equal(Compared) "Whether they differ." = Two(|a, b| a.try_binary(Ne, b));
    less(Compared) "Whether the first is less." = Two(|a, b| a.try_binary(Lt, b));
    less_equal(Compared) "Whether the first is less or equal." = Two(|a, b| a.try_binary(Le, b));
    greater(Compared) "Whether the first is greater." = Two(|a, b| a.try_reversed(Lt, b));
    greater_equal(Compared) "Whether the first is greater or equal." = Two(|a, b| a.try_reversed(Le, b));
    bitwise_and(Bits) "The bits of both." = Two(|a, b| a.try_binary(And, b));
    bitwise_or(Bits) "The bits of either." = Two(|a, b| a.try_binary(Or, b));
    bitwise_xor(Bits) "The bits of just one." = Two(|a, b| a.try_binary(Xor, b));
    left_shift(Integer) "The bits moved up." = Two(|a, b| a.try_binary(Shl, b));
    right_shift(Integer) "The bits moved down." = Two(|a, b| a.try_binary(Shr, b));
    logical_and(Truth) "Whether both are true." = Two(|a, b| a.try_binary(And, b));
    logical_or(Truth) "Whether either is true." = Two(|a, b| a.try_binary(Or, b));
    logical_xor(Truth) "Whether just one is true." = Two(|a, b| a.try_binary(Xor, b));
    arctan2(Float) "The angle of the point (x2, x1)." = Two(|a, b| a.try_apply2(MathFn2::Atan2, b));
    hypot(Float) "The length of (x1, x2)." = Two(|a, b| a.try_apply2(MathFn2::Hypot, b));
    copysign(Float) "The first, with the sign of the second." = Two(Tensor::copysign);
    nextafter(Float) "The float next to the first, towards the second." = Two(numerics::nextafter);
    logaddexp(Float) "log(exp(x1) + exp(x2))." = Two(|a, b| special::apply2(a, b, special::logaddexp));
    xlogy(Float) "x log(y), which is 0 where x is." = Two(|a, b| special::apply2(a, b, special::xlogy));

    negative(Signed) "Each with the other sign." = One(|x| -x);
    positive(Signed) "Each as it is." = One(Tensor::clone);
    absolute(Any) "The size of each." = One(|x| if x.dtype() == DType::Bool { x.clone() } else { x.abs() });
    fabs(Float) "The size of each, as a float." = One(Tensor::abs);
    sign(Signed) "Each over its size, and 0 for 0." = One(Tensor::signum);
    conjugate(Number) "The complex conjugate." = One(Tensor::conj);
    square(Number) "Each times itself." = One(Tensor::square);
    reciprocal(Number) "1 / x, in the type of x." = One(Tensor::recip);
    invert(Bits) "Each with its bits changed." = One(|x| !x);
    logical_not(Truth) "Whether each is false." = One(|x| !x);
    floor(Any) "Rounded down." = One(|x| whole(x, Tensor::floor));
    ceil(Any) "Rounded up." = One(|x| whole(x, Tensor::ceil));
    trunc(Any) "Rounded towards 0." = One(|x| whole(x, Tensor::trunc));
    rint(Inexact) "The nearest whole number, or of two the even one." = One(|x| whole(x, Tensor::round));
    isnan(Any) "Whether each is NaN." = One(Tensor::is_nan);
    isinf(Any) "Whether each is infinite." = One(Tensor::is_infinite);
    isfinite(Any) "Whether each is neither NaN nor infinite." = One(Tensor::is_finite);
    signbit(Float) "Whether the sign's bit is set." = One(Tensor::is_sign_negative);
    sqrt(Inexact) "The square root." = One(Tensor::sqrt);
    cbrt(Float) "The cube root." = One(Tensor::cbrt);
    exp(Inexact) "e to each power." = One(Tensor::exp);
    exp2(Inexact) "2 to each power." = One(Tensor::exp2);
    expm1(Inexact) "exp(x) - 1, with all its digits near 0." = One(Tensor::exp_m1);
    log(Inexact) "The natural logarithm." = One(Tensor::ln);
    log2(Inexact) "The logarithm to base 2." = One(Tensor::log2);
    log10(Inexact) "The logarithm to base 10." = One(Tensor::log10);
    log1p(Inexact) "log(1 + x), with all its digits near 0." = One(Tensor::ln_1p);
    sin(Inexact) "The sine." = One(Tensor::sin);
    cos(Inexact) "The cosine." = One(Tensor::cos);
    tan(Inexact) "The tangent." = One(Tensor::tan);
    arcsin(Inexact) "The inverse sine." = One(Tensor::asin);
    arccos(Inexact) "The inverse cosine." = One(Tensor::acos);
    arctan(Inexact) "The inverse tangent." = One(Tensor::atan);
    sinh(Inexact) "The hyperbolic sine." = One(Tensor::sinh);
    cosh(Inexact) "The hyperbolic cosine." = One(Tensor::cosh);
    tanh(Inexact) "The hyperbolic tangent." = One(Tensor::tanh);
    arcsinh(Inexact) "The inverse hyperbolic sine." = One(Tensor::asinh);
    arccosh(Inexact) "The inverse hyperbolic cosine." = One(Tensor::acosh);
    arctanh(Inexact) "The inverse hyperbolic tangent." = One(Tensor::atanh);
    degrees(Float) "Radians as degrees." = One(Tensor::to_degrees);
    radians(Float) "Degrees as radians." = One(Tensor::to_radians);

    erf(Float) "The error function." = One(Tensor::erf);
    erfc(Float) "1 - erf(x), with all its digits." = One(Tensor::erfc);
    gamma(Float) "The gamma function." = One(Tensor::gamma);
    gammaln(Float) "The logarithm of the gamma function's size." = One(Tensor::ln_gamma);
    expit(Float) "The logistic function." = One(Tensor::sigmoid);
    j0(Float) "Bessel's function of the first kind and order 0." = One(|x| special::apply(x, special::j0));
    j1(Float) "Bessel's function of the first kind and order 1." = One(|x| special::apply(x, special::j1));
    y0(Float) "Bessel's function of the second kind and order 0." = One(|x| special::apply(x, special::y0));
    y1(Float) "Bessel's function of the second kind and order 1." = One(|x| special::apply(x, special::y1));
    i0(Float) "The modified Bessel function of order 0." = One(|x| special::apply(x, special::i0));
    i1(Float) "The modified Bessel function of order 1." = One(|x| special::apply(x, special::i1));
    digamma(Float) "The slope of gammaln." = One(|x| special::apply(x, special::digamma));
    erfinv(Float) "The inverse of erf." = One(|x| special::apply(x, special::erfinv));
    ndtr(Float) "The share of the standard normal distribution below x." = One(|x| special::apply(x, special::ndtr));
    ndtri(Float) "The inverse of ndtr." = One(|x| special::apply(x, special::ndtri));
    sinc(Float) "sin(pi x) / (pi x)." = One(|x| special::apply(x, special::sinc));
}

fn whole(x: &Tensor, round: fn(&Tensor) -> Tensor) -> Tensor {
    if x.dtype().is_inexact() { x.each_part(&round) } else { x.clone() }
}

/// A small whole power is a few products, and a half is a root.
fn raised(base: &Tensor, exponent: &Tensor) -> Result<Tensor> {
    let (dtype, known) = (exponent.dtype(), exponent.node.splat_element().filter(|_| exponent.rank() == 0));
    let real = |own| if let Exact::Complex(re, 0.0) = own { Exact::Real(re) } else { own };
    match known.map(|bytes| real(Exact::from_bytes(dtype, &bytes[..dtype.size()]))) {
        Some(Exact::Integer(..0)) => Err(invalid("integers cannot be raised to negative powers")),
        Some(Exact::Integer(whole)) => Ok(base.powi(whole)),
        Some(Exact::Real(0.5)) => Ok(base.sqrt()),
        Some(Exact::Real(own @ -2.0..=4.0)) if own.fract() == 0.0 => Ok(base.powi(own as i128)),
        _ => base.pow(exponent, None),
    }
}
