//! Factorisations and solvers, on matrices so small that a GPU leaves most to the host.

use fusor::Inexact;
use fusor::linalg::{self, Basis, Eigh, Lu, MatrixNorm, Qr, Svd, Triangle};

use super::{C64, NUMPY, agrees, cost, given, noise};
use crate::prelude::*;

pub const CASES: &[Case] = cases![
    square_systems,
    square_systems_in_double_precision,
    determinants,
    least_squares,
    factors_are_numpy_s,
    factors_multiply_back,
    large_and_deficient_matrices_multiply_back,
    residuals_are_rounding_at_every_size,
    extreme_scales,
    singular_matrices,
    singular_is_told_from_ill_conditioned,
    nan_and_infinity,
    a_large_batch_keeps_its_order,
    empty_matrices,
    wrong_arguments,
    only_operands_and_results_move,
];

type C128 = Complex<f64>;

fn systems<T: Inexact + Sample>() -> Outcome {
    let (square, sides, vector) = (given::<T>("square")?, given::<T>("sides")?, given::<T>("vector")?);
    agrees(&linalg::solve(&square, &sides)?, "solve")?;
    agrees(&linalg::solve(&square, &vector)?, "solve_vector")?;
    agrees(&linalg::solve(&square, &given::<T>("cube")?.expand_dims(1)?)?, "solve_shared")?;
    agrees(&linalg::inv(&square)?, "inv")?;
    let first = square.slice(s![0])?;
    agrees(&linalg::solve_triangular(&first, &sides, Triangle::Lower)?, "solve_lower")?;
    agrees(&linalg::solve_triangular(&first, &vector, Triangle::Upper)?, "solve_upper")
}

fn square_systems(_: &Context) -> Outcome {
    systems::<f32>()?;
    agrees(&linalg::inv(&given::<f16>("square")?)?, "inv")?;
    agrees(&linalg::solve(&given::<C64>("square_z")?, &given("z")?)?, "solve_z")
}

fn square_systems_in_double_precision(cx: &Context) -> Outcome {
    cx.require(DType::F64)?;
    systems::<f64>()
}

fn determinants(_: &Context) -> Outcome {
    let (square, z) = (given::<f32>("square")?, given::<C64>("square_z")?);
    agrees(&linalg::det(&square)?, "det")?;
    agrees(&linalg::det(&z)?, "det_z")?;
    let (sign, log) = linalg::slogdet(&square)?;
    agrees(&sign, "slogdet_sign")?;
    agrees(&log, "slogdet_log")?;
    let (sign, log) = linalg::slogdet(&z)?;
    agrees(&(sign * log.exp().cast::<C64>()?), "det_z")
}

fn least_squares(_: &Context) -> Outcome {
    let (tall, flat, cube) = (given::<f32>("tall")?, given::<f32>("flat")?, given::<f32>("cube")?);
    let fit = linalg::lstsq(&tall, &cube.swap_axes(1, 2)?)?;
    agrees(&fit.solution.slice(s![0])?, "lstsq")?;
    agrees(&fit.residuals.slice(s![0])?, "lstsq_residuals")?;
    check_same(&fit.singular_values, &linalg::svdvals(&tall)?)?;
    let fit = linalg::lstsq(&flat, &tall.slice(s![.., 0])?)?;
    agrees(&fit.solution, "lstsq_flat")?;
    check_equal(&fit.rank, &[], &[2])?;
    check_equal(&linalg::matrix_rank(&stack(&[&tall, &flat, &flat.zeros_like()], 0)?)?, &[3], &[3, 2, 0])?;
    agrees(&linalg::pinv(&tall)?, "pinv")?;
    agrees(&linalg::pinv(&given::<C64>("z")?)?, "pinv_z")
}

fn factors_are_numpy_s(_: &Context) -> Outcome {
    let (tall, cube) = (given::<f32>("tall")?, given::<f32>("cube")?);
    let Lu { p, l, u, .. } = linalg::lu(&tall)?;
    NUMPY.check_equal(&p, "lu_p")?;
    agrees(&l, "lu_l")?;
    agrees(&u, "lu_u")?;
    agrees(&linalg::qr(&tall)?.r.abs(), "qr_r")?;
    agrees(&linalg::svdvals(&cube)?, "singular_values")?;
    agrees(&linalg::svd(&cube)?.s, "singular_values")?;
    agrees(&linalg::matrix_norm(&cube, MatrixNorm::Spectral)?, "norm_spectral")?;
    agrees(&linalg::matrix_norm(&cube, MatrixNorm::Nuclear)?, "norm_nuclear")?;
    agrees(&linalg::cholesky(&given::<f32>("gram")?.tril(0)?)?, "cholesky")?;
    agrees(&linalg::eigvalsh(&given::<f32>("square")?)?, "eigenvalues")?;
    agrees(&linalg::eigh(&given::<C64>("square_z")?)?.eigenvalues, "eigenvalues_z")
}

/// Each factorisation of one matrix has its form, and its product is the matrix. The check is done
/// on the CPU, which spares a software GPU dozens of kernels.
fn multiplies_back<T: Inexact + Sample>(a: &Array<T>, tolerance: f64) -> Outcome {
    let cpu = Device::cpu();
    let wide = |x: &dyn AnyArray| x.to_dyn().cast::<T>()?.to_device(&cpu)?.cast::<C128>();
    let adjoint = |x: &Array<C128>| x.t().conj();
    let close = |what: &str, x: Array<C128>, y: &Array<C128>| -> Outcome {
        let room = tolerance * y.abs().max(..)?.item()?;
        ensure!(x.shape() == y.shape() && x.allclose(y, 0.0, room)?, "{what} of {a:?}:\n{x}, not\n{y}");
        Ok(())
    };
    let orthonormal = |what, q: &Array<C128>| close(what, adjoint(q).matmul(q)?, &cpu.eye(q.shape()[1])?);
    let (whole, size) = (wide(a)?, a.shape()[0].min(a.shape()[1]));

    let Lu { p, l, u, .. } = linalg::lu(a)?;
    close("lu", wide(&l)?.tril(0)?.matmul(&wide(&u)?.triu(0)?)?.take(&p.to_device(&cpu)?, 0)?, &whole)?;
    for basis in [Basis::Reduced, Basis::Complete] {
        let Qr { q, r, .. } = linalg::qr_with(a, basis)?;
        ensure!(q.shape()[1] == if basis == Basis::Reduced { size } else { a.shape()[0] });
        close("qr", wide(&q)?.matmul(&wide(&r)?.triu(0)?)?, &whole)?;
        orthonormal("q", &wide(&q)?)?;
        let Svd { u, s, vh, .. } = linalg::svd_with(a, basis)?;
        let (u, vh) = (wide(&u)?, wide(&vh)?);
        close("svd", (u.slice(s![.., ..size])? * wide(&s)?).matmul(&vh.slice(s![..size])?)?, &whole)?;
        orthonormal("u", &u)?;
        orthonormal("v", &adjoint(&vh))?;
    }
    let unit = &whole / C128::from(whole.abs().max(..)?.item()?.max(f64::MIN_POSITIVE));
    let gram = adjoint(&unit).matmul(&whole)?;
    let gram =
        &gram + cpu.eye::<C128>(gram.shape()[0])? * C128::from(gram.abs().max(..)?.item()?.max(1e-300));
    let there = gram.cast::<T>()?.to_device(&a.device())?;
    let Eigh { eigenvalues, eigenvectors, .. } = linalg::eigh(&there)?;
    let vectors = wide(&eigenvectors)?;
    close("eigh", (&vectors * wide(&eigenvalues)?).matmul(&adjoint(&vectors))?, &gram)?;
    let l = wide(&linalg::cholesky(&there)?)?;
    close("cholesky", l.tril(0)?.matmul(&adjoint(&l))?, &gram)
}

fn factors_multiply_back(_: &Context) -> Outcome {
    multiplies_back(&given::<f32>("tall")?, 1e-6)?;
    multiplies_back(&given::<C64>("z")?, 1e-6)?;
    multiplies_back(&given::<C64>("z")?.t(), 1e-6)
}

/// Whole numbers, whose products are exact.
fn digits(seed: u64, shape: &[usize]) -> Outcome<Array<f64>> {
    Ok((noise(seed, shape)? * 9.0).floor().cast()?)
}

/// At these sizes faer works in blocks.
fn large_and_deficient_matrices_multiply_back(cx: &Context) -> Outcome {
    if !cx.device().is_cpu() {
        return skip("the same on every device");
    }
    let mut gapped = digits(1, &[70, 40])?;
    gapped.assign(s![.., 1..;3], 0.0)?;
    let deficient = digits(2, &[60, 5])?.matmul(&digits(3, &[5, 80])?)?;
    check_equal(&linalg::matrix_rank(&deficient)?, &[], &[5])?;
    let small = [Array::ones([3, 3])?, Array::ones([3, 4])?.triu(2)?, Array::ones([1, 1])?];
    // A matrix this narrow goes to the SVD by way of QR.
    let narrow = [gapped.slice(s![.., ..12])?, deficient.slice(s![.., ..12])?];
    check_equal(&linalg::matrix_rank(&narrow[1])?, &[], &[5])?;
    for a in [digits(4, &[140, 135])?, gapped.t(), gapped, deficient].iter().chain(&small).chain(&narrow) {
        multiplies_back(a, 1e-12)?;
    }
    multiplies_back(&Array::from_parts(&digits(5, &[40, 50])?, digits(6, &[40, 50])?)?, 1e-12)
}

fn extreme_scales(cx: &Context) -> Outcome {
    cx.require(DType::F64)?;
    let (_, elements) = NUMPY.elements::<f64>("square")?;
    for scale in [1e-200, 1e200] {
        let a = Array::from_vec(elements[..16].iter().map(|x| x * scale).collect(), [4, 4])?;
        multiplies_back(&a, 1e-12)?;
        check_equal(&linalg::matrix_rank(&a)?, &[], &[4])?;
    }
    let uneven = Array::from_slice(&[1e200, 1e200, 1e-200, 1e-190], [4])?.diagflat(0)?;
    check_close(&linalg::det(&uneven)?, &[], &[1e10], 1e-12)?;
    check_close(&linalg::solve(&uneven, &Array::ones([4])?)?, &[4], &[1e-200, 1e-200, 1e200, 1e190], 1e-15)
}

fn singular_matrices(_: &Context) -> Outcome {
    // Rounding leaves the last pivot of the first near 0, and not at it.
    let counting = Array::arange(1.0f32, 10.0, 1.0)?.reshape([3, 3])?;
    for a in [&counting, &counting.ones_like(), &counting.zeros_like()] {
        ensure!(matches!(check_error(linalg::inv(a), &["inv", "singular"])?, Error::Linalg { .. }));
        check_error(linalg::solve(a, &counting), &["solve", "singular", "lstsq"])?;
        check_within(&linalg::det(a)?, &[], &[0.0], 0.0, 1e-14)?;
    }
    let (sign, log) = linalg::slogdet(&counting.ones_like())?;
    check_equal(&stack(&[&sign, &log], 0)?, &[2], &[0.0, f32::NEG_INFINITY])?;
    check_error(linalg::solve_triangular(&(&counting - 5.0), &counting, Triangle::Upper), &["singular"])?;
    check_error(linalg::cholesky(&counting), &["cholesky", "not positive definite"])?;
    let mut batch = Array::<f32>::eye(2)?.broadcast_to([30, 10, 2, 2])?;
    batch.assign(s![17.., 4..], 1.0)?;
    check_error(linalg::inv(&batch), &["the matrix at [17, 4] is singular"])?;
    Ok(())
}

fn singular_is_told_from_ill_conditioned(cx: &Context) -> Outcome {
    if !cx.device().is_cpu() {
        return skip("the same on every device");
    }
    for (seed, len) in (0..200).zip([2, 3, 4, 7, 20, 50].into_iter().cycle()) {
        let one_short = digits(seed, &[len, len - 1])?.matmul(&digits(seed + 1000, &[len - 1, len])?)?;
        check_error(linalg::inv(&one_short), &["singular"])?;
    }
    // Hilbert's matrix, whose condition number is 1.6e13, with rows of very different sizes.
    let counting = Array::arange(0.0f64, 10.0, 1.0)?;
    let column = counting.expand_dims(1)?;
    let hilbert = (&column * 40.0).exp2() / (&column + counting + 1.0);
    check_close(&linalg::solve(&hilbert, &hilbert.sum(1)?)?, &[10], &[1.0; 10], 0.05)
}

fn nan_and_infinity(_: &Context) -> Outcome {
    const NAN: f32 = f32::NAN;
    for odd in [NAN, f32::INFINITY] {
        let a = Array::from_slice(&[0.0, 1.0, odd, 3.0], [2, 2])?;
        let words = &["NaN or infinite"];
        check_error(linalg::svd(&a), words)?;
        check_error(linalg::eigh(&a), words)?;
        check_error(linalg::qr(&a), words)?;
        check_error(linalg::lu(&a), words)?;
        check_error(linalg::cholesky(&a), words)?;
        check_error(linalg::pinv(&a), words)?;
        check_error(linalg::matrix_rank(&a), words)?;
        check_error(linalg::lstsq(&a, &a), words)?;
    }
    let batch = Array::from_slice(&[0.0, 1.0, NAN, 3.0, 2.0, 0.0, 0.0, 4.0], [2, 2, 2])?;
    check_equal(&linalg::det(&batch)?, &[2], &[NAN, 8.0])?;
    check_equal(&linalg::solve(&batch, &Array::ones([2])?)?, &[2, 2], &[NAN, NAN, 0.5, 0.25])?;
    let unread = Array::from_slice(&[4.0, NAN, 0.0, 9.0], [2, 2])?;
    check_equal(&linalg::cholesky(&unread)?, &[2, 2], &[2.0, 0.0, 0.0, 3.0])
}

fn a_large_batch_keeps_its_order(_: &Context) -> Outcome {
    let sizes = Array::arange(1.0f32, 1002.0, 1.0)?;
    check_same(&linalg::det(&(sizes.reshape([-1, 1, 1])? * Array::eye(2)?))?, &sizes.square())
}

fn empty_matrices(_: &Context) -> Outcome {
    let zeros = |shape: &[usize]| Array::<f32>::zeros(shape);
    check_equal(&linalg::det(&zeros(&[2, 0, 0])?)?, &[2], &[1.0; 2])?;
    check_equal(&linalg::inv(&zeros(&[0, 3, 3])?)?, &[0, 3, 3], &[])?;
    check_equal(&linalg::solve(&Array::eye(2)?, &zeros(&[0, 2, 3])?)?, &[0, 2, 3], &[])?;
    check_equal(&linalg::eigvalsh(&zeros(&[0, 0])?)?, &[0], &[])?;
    for shape in [[2, 0], [0, 2]] {
        let (a, [rows, columns]) = (zeros(&shape)?, shape);
        check_same(&linalg::svd(&a)?.u, &Array::eye(rows)?)?;
        check_same(&linalg::qr_with(&a, Basis::Complete)?.q, &Array::eye(rows)?)?;
        check_same(&linalg::lu(&a)?.p, &Array::arange(0, rows as u32, 1)?)?;
        check_equal(&linalg::matrix_rank(&a)?, &[], &[0])?;
        check_same(&linalg::lstsq(&a, &Array::ones([rows])?)?.solution, &zeros(&[columns])?)?;
    }
    Ok(())
}

fn wrong_arguments(cx: &Context) -> Outcome {
    let (tall, square) = (given::<f32>("tall")?, given::<f32>("square")?);
    check_error(linalg::det(&tall), &["det", "[5, 3]", "not square"])?;
    check_error(linalg::eigh(&tall), &["eigh", "not square"])?;
    check_error(linalg::solve(&tall, &square), &["solve", "not square"])?;
    check_error(linalg::qr(&tall.flatten()), &["qr", "[15]", "matrix"])?;
    check_error(linalg::solve(&square, &tall), &["solve", "[2, 4, 4]", "[5, 3]", "rows"])?;
    check_error(linalg::solve(&square, &Array::scalar(1.0)?), &["solve", "rows"])?;
    check_error(linalg::solve(&square, &given("cube")?), &["solve", "broadcast"])?;
    check_error(linalg::pinv_with(&tall, -1.0), &["pinv", "tolerance"])?;
    let unaffordable = check_error(linalg::svd(&Array::<f32>::ones([1 << 23, 1])?), &[])?;
    ensure!(matches!(unaffordable, Error::TooLarge { .. } | Error::OutOfMemory { .. }));
    if cx.device().is_gpu() {
        check_error(
            linalg::solve(&square, &square.to_device(&Device::cpu())?),
            &["solve", "different devices"],
        )?;
    }
    Ok(())
}

fn only_operands_and_results_move(cx: &Context) -> Outcome {
    if cx.device().is_cpu() {
        return skip("the host itself");
    }
    let (a, b) = (noise(1, &[8, 8])?, noise(2, &[100, 8, 1])?);
    ensure!(linalg::lstsq(&a, &b)?.solution.device() == cx.device());
    let counts = cost(cx, || linalg::lstsq(&a, &b).map(|fit| fit.solution))?;
    ensure!(counts.downloaded == 4 * (64 + 800) && counts.uploaded == 4 * (800 + 100 + 1 + 8), "{counts:?}");
    Ok(())
}

/// LAPACK's test: the residual over the size, the factors' scale and the rounding is below 30.
fn check_residual<T: Inexact<Part = f64>>(
    name: &str,
    [left, right]: [&Array<T>; 2],
    expected: &Array<T>,
) -> Outcome {
    let (greatest, size) = (|x: &Array<T>| x.abs().max(..)?.item(), left.shape()[1] as f64);
    let ratio = greatest(&(left.matmul(right)? - expected))?
        / (size * greatest(left)? * greatest(right)? * f64::EPSILON);
    ensure!(ratio < 30.0, "{name} of {} {:?}: {ratio}", T::DTYPE, expected.shape());
    Ok(())
}

fn check_residuals<T: Inexact<Part = f64>>(a: &Array<T>) -> Outcome {
    let (n, identity) = (a.shape()[0], Array::<f64>::eye(a.shape()[0])?.cast::<T>()?);
    check_residual("inv", [a, &linalg::inv(a)?], &identity)?;
    for part in [a.clone(), a.slice(s![..n.div_ceil(2)])?, a.slice(s![.., ..n.div_ceil(2)])?] {
        let Lu { p, l, u, .. } = linalg::lu(&part)?;
        check_residual("lu", [&l.take(&p, 0)?, &u], &part)?;
    }
    let hermitian = a.matmul(&a.t().conj())? + identity;
    let lower = linalg::cholesky(&hermitian.tril(0)?)?;
    check_residual("cholesky", [&lower, &lower.t().conj()], &hermitian)?;
    check_residual("solve_triangular", [&lower, &linalg::solve_triangular(&lower, a, Triangle::Lower)?], a)?;
    let Eigh { eigenvalues: values, eigenvectors: vectors, .. } = linalg::eigh(&hermitian)?;
    check_residual("eigh", [&(&vectors * values.cast::<T>()?), &vectors.t().conj()], &hermitian)
}

/// The smallest are worked on the stack, and those past 128 columns in blocks.
fn residuals_are_rounding_at_every_size(cx: &Context) -> Outcome {
    if !cx.device().is_cpu() {
        return skip("the same on every device");
    }
    let random = |n: usize, seed| Rng::new(seed).normal::<f64>([n, n]);
    for n in [2, 3, 4, 5, 6, 7, 129, 270] {
        let places = Array::arange(0.0, n as f64, 1.0)?;
        let graded = (&places * (-20.0 / n as f64)).exp();
        check_residuals(&random(n, 1)?)?;
        if n < 8 {
            check_residuals(&(random(n, 2)? * graded.expand_dims(1)? * &graded))?;
            check_residuals(&(places.expand_dims(1)? + &places + 1.0).recip())?;
        }
    }
    check_residuals(&Array::<C128>::from_parts(&random(140, 1)?, random(140, 2)?)?)?;
    // The last block finds the fault, and the sign counts every block's exchanges.
    let mut a = Array::<f64>::eye(200)?;
    check_equal(&linalg::det(&a.roll(1, 0)?)?, &[], &[-1.0])?;
    a.assign(s![199, 199], 0.0)?;
    check_error(linalg::cholesky(&a), &["positive definite"])?;
    check_error(linalg::inv(&a), &["singular"]).map(drop)
}
