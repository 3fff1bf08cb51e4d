//! Factorisations of stacks and of large matrices, which a GPU does itself. They are held to LAPACK's test, on the CPU in `f64`.

use fusor::Float;
use fusor::linalg::{self, Basis, Eigh, Lu, Qr, Svd, Triangle};

use crate::prelude::*;

pub const CASES: &[Case] = cases![
    tiny_matrices,
    small_matrices,
    matrices_in_blocks,
    large_matrices,
    awkward_matrices,
    vectors_have_the_same_signs_everywhere,
    doubtful_matrices_go_to_the_host,
    a_solve_downloads_only_its_status,
    tall_least_squares,
    tridiagonal_systems,
];

type Wide = Array<f64>;

fn on_cpu<R>(work: impl FnOnce() -> Result<R>) -> Result<R> {
    with_device(&Device::cpu(), work)
}

fn random(shape: &[usize], seed: u64) -> Result<Wide> {
    on_cpu(|| Rng::new(seed).normal(shape))
}

fn identity(side: usize) -> Result<Wide> {
    Device::cpu().eye(side)
}

fn turned(a: &Wide) -> Result<Wide> {
    a.swap_axes(-1, -2)
}

fn wide<T: Float>(a: &Array<T>) -> Result<Wide> {
    a.to_device(&Device::cpu())?.cast()
}

/// `a` as the device holds it, and exactly that in `f64`.
fn rounded<T: Float>(a: &Wide) -> Result<(Array<T>, Wide)> {
    let own = a.cast::<T>()?;
    Ok((own.to_device(&get_active_device()?)?, own.cast()?))
}

/// The residual over the size, the factors' scale and the rounding is below 30.
fn check_product<T: Float>(name: &str, [left, right]: [&Wide; 2], expected: &Wide) -> Outcome {
    let greatest = |x: &Wide| x.abs().max([-1, -2]);
    let unit = left.shape()[left.ndim() - 1] as f64 * T::epsilon().to_f64().unwrap_or(0.0);
    let ratio = (greatest(&(left.matmul(right)? - expected))? / (greatest(left)? * greatest(right)? * unit))
        .max(..)?
        .item()?;
    ensure!(ratio < 30.0, "{name} of {} {:?}: {ratio}", T::DTYPE, expected.shape());
    Ok(())
}

fn check_orthonormal<T: Float>(name: &str, q: &Wide) -> Outcome {
    let unit = q.shape()[q.ndim() - 2] as f64 * T::epsilon().to_f64().unwrap_or(0.0);
    let ratio = (turned(q)?.matmul(q)? - identity(q.shape()[q.ndim() - 1])?).abs().max(..)?.item()? / unit;
    ensure!(ratio < 30.0, "{name} of {} {:?}: {ratio}", T::DTYPE, q.shape());
    Ok(())
}

fn check_eliminations<T: Float>(a: &Wide, sides: usize) -> Outcome {
    let (n, rows) = (a.shape()[a.ndim() - 1], &a.shape()[..a.ndim() - 1]);
    let ((given, a), (b, sides)) = (rounded::<T>(a)?, rounded::<T>(&random(&[rows, &[sides]].concat(), 9)?)?);
    check_product::<T>("solve", [&a, &wide(&linalg::solve(&given, &b)?)?], &sides)?;
    check_product::<T>("inv", [&a, &wide(&linalg::inv(&given)?)?], &identity(n)?)?;
    let Lu { p, l, u, .. } = linalg::lu(&given)?;
    let (l, u) = (wide(&l)?, wide(&u)?);
    check_product::<T>(
        "lu",
        [&l.tril(0)?.take_along_axis(&p.to_device(&l.device())?.expand_dims(-1)?, -2)?, &u.triu(0)?],
        &a,
    )?;
    let ((sign, logarithm), (expected_sign, expected)) = (linalg::slogdet(&given)?, linalg::slogdet(&a)?);
    check_equal(&wide(&sign)?, expected.shape(), &expected_sign.to_vec()?)?;
    check_within(&wide(&logarithm)?, expected.shape(), &expected.to_vec()?, 1e-4, 1e-2)?;

    let (given, positive) = rounded::<T>(&(a.matmul(&turned(&a)?)? + identity(n)? * a.square().max(..)?))?;
    let factor = linalg::cholesky(&given)?;
    let lower = wide(&factor)?;
    check_product::<T>("cholesky", [&lower, &turned(&lower)?], &positive)?;
    check_product::<T>(
        "lower",
        [&lower, &wide(&linalg::solve_triangular(&factor, &b, Triangle::Lower)?)?],
        &sides,
    )?;
    let found = linalg::solve_triangular(&factor.swap_axes(-1, -2)?, &b, Triangle::Upper)?;
    check_product::<T>("upper", [&turned(&lower)?, &wide(&found)?], &sides)
}

fn check_orthogonal<T: Float>(a: &Wide, basis: Basis) -> Outcome {
    let ((given, a), rank) = (rounded::<T>(a)?, a.ndim());
    let Qr { q, r, .. } = linalg::qr_with(&given, basis)?;
    check_product::<T>("qr", [&wide(&q)?, &wide(&r)?.triu(0)?], &a)?;
    check_orthonormal::<T>("q", &wide(&q)?)?;
    let (Svd { u, s, vh, .. }, k) =
        (linalg::svd_with(&given, basis)?, a.shape()[rank - 1].min(a.shape()[rank - 2]));
    let (u, s, v) = (wide(&u)?, wide(&s)?, turned(&wide(&vh)?)?);
    check_product::<T>(
        "svd",
        [&(u.slice(s![..., ..k])? * s.expand_dims(-2)?), &turned(&v.slice(s![..., ..k])?)?],
        &a,
    )?;
    check_orthonormal::<T>("u", &u).and(check_orthonormal::<T>("v", &v))?;
    ensure!(s.diff(1, -1)?.le(0.0)?.all(..)?.item()?, "the singular values rise");
    let (given, symmetric) = rounded::<T>(&turned(&a)?.matmul(&a)?)?;
    let Eigh { eigenvalues, eigenvectors, .. } = linalg::eigh(&given)?;
    let (values, vectors) = (wide(&eigenvalues)?, wide(&eigenvectors)?);
    check_product::<T>("eigh", [&(&vectors * values.expand_dims(-2)?), &turned(&vectors)?], &symmetric)?;
    ensure!(values.diff(1, -1)?.ge(0.0)?.all(..)?.item()?, "the eigenvalues fall");
    check_orthonormal::<T>("vectors", &vectors)
}

fn tiny_matrices(cx: &Context) -> Outcome {
    check_eliminations::<f32>(&(random(&[131, 3, 3], 1)? + identity(3)?), 2)?;
    check_orthogonal::<f32>(&random(&[131, 3, 2], 2)?, Basis::Complete)?;
    if cx.is_large() {
        check_eliminations::<f32>(&random(&[7, 50, 1, 1], 1)?, 1)?;
        check_orthogonal::<f32>(&random(&[100_000, 3, 3], 2)?, Basis::Reduced)?;
        check_orthogonal::<f32>(&random(&[300, 1, 4], 2)?, Basis::Complete)?;
    }
    Ok(())
}

fn small_matrices(cx: &Context) -> Outcome {
    check_eliminations::<f32>(&random(&[9, 7, 7], 1)?, 3)?;
    check_orthogonal::<f32>(&random(&[9, 5, 7], 2)?, Basis::Reduced)?;
    if cx.is_large() {
        check_eliminations::<f32>(&random(&[70, 32, 32], 1)?, 32)?;
        check_orthogonal::<f32>(&random(&[70, 32, 31], 2)?, Basis::Complete)?;
    }
    Ok(())
}

fn matrices_in_blocks(cx: &Context) -> Outcome {
    check_eliminations::<f32>(&random(&[2, 35, 35], 1)?, 3)?;
    check_orthogonal::<f32>(&random(&[2, 50, 37], 2)?, Basis::Complete)?;
    cx.require_real_driver()?;
    check_eliminations::<f32>(&random(&[150, 150], 1)?, 1)
}

fn large_matrices(cx: &Context) -> Outcome {
    cx.require_large()?;
    check_eliminations::<f32>(&random(&[1101, 1101], 1)?, 130)?;
    check_orthogonal::<f32>(&random(&[1300, 260], 2)?, Basis::Reduced)?;
    check_orthogonal::<f32>(&random(&[70, 90], 2)?, Basis::Complete)?;
    cx.require(DType::F64)?;
    check_eliminations::<f64>(&random(&[300, 300], 1)?, 2)?;
    check_orthogonal::<f64>(&random(&[140, 135], 2)?, Basis::Complete)?;
    check_orthogonal::<f64>(&random(&[2, 200, 270], 2)?, Basis::Complete)?;
    check_orthogonal::<f64>(&random(&[20, 9, 6], 2)?, Basis::Complete)
}

/// Hilbert's, graded, deficient and badly scaled.
fn awkward_matrices(cx: &Context) -> Outcome {
    for (count, n) in [(12, 5), (1, 48), (1, 200)].into_iter().take(cx.size(1, 3)) {
        let places = Device::cpu().arange(0.0, n as f64, 1.0)?;
        let (graded, stack) = ((&places * (-12.0 / n as f64)).exp(), random(&[count, n, n], 1)?);
        let hilbert = (places.expand_dims(1)? + &places + 1.0).recip().broadcast_to([count, n, n])?;
        let deficient = stack.slice(s![.., .., ..2])?.matmul(&stack.slice(s![.., ..2])?)?;
        let regular = [&stack * &graded * graded.expand_dims(1)?, &stack * 1e15, &stack * 1e-15];
        regular.iter().try_for_each(|a| check_eliminations::<f32>(a, 1))?;
        regular
            .iter()
            .chain([&hilbert, &deficient])
            .try_for_each(|a| check_orthogonal::<f32>(a, Basis::Reduced))?;
        let ((given, hilbert), (b, sums)) =
            (rounded::<f32>(&hilbert)?, rounded::<f32>(&hilbert.sum(Keep(-1))?)?);
        check_product::<f32>("hilbert", [&hilbert, &wide(&linalg::solve(&given, &b)?)?], &sums)?;
    }
    Ok(())
}

fn vectors_have_the_same_signs_everywhere(cx: &Context) -> Outcome {
    for shape in [[30, 3, 3], [1, 40, 40]].into_iter().take(cx.size(1, 2)) {
        let (given, a) = rounded::<f32>(&random(&shape, 1)?)?;
        let pairs = [
            (linalg::eigh(&given)?.eigenvectors, linalg::eigh(&a)?.eigenvectors),
            (linalg::svd(&given)?.vh, linalg::svd(&a)?.vh),
            (linalg::qr(&given)?.q, linalg::qr(&a)?.q),
        ];
        pairs
            .iter()
            .try_for_each(|(found, expected)| check_within(found, &shape, &expected.to_vec()?, 0.0, 2e-3))?;
    }
    Ok(())
}

fn doubtful_matrices_go_to_the_host(_: &Context) -> Outcome {
    for (count, n) in [(12, 5), (1, 40)] {
        let digits = |shape: &[usize], seed| random(shape, seed).map(|own| (own * 3.0).round());
        let mut a = digits(&[count, n, n], 1)?;
        let regular = rounded::<f32>(&a)?.0;
        a.assign(s![-1], digits(&[n, n - 1], 2)?.matmul(&digits(&[n - 1, n], 3)?)?)?;
        check_error(linalg::inv(&rounded::<f32>(&a)?.0), &[&format!("at [{}] is singular", count - 1)])?;
        check_error(linalg::cholesky(&regular), &["not positive definite"])?;
        let mut spoilt = regular.clone();
        spoilt.assign(s![0, 2, 1], f32::NAN)?;
        check_error(linalg::eigh(&spoilt), &["NaN or infinite"])?;
        check_error(linalg::qr(&spoilt), &["NaN or infinite"])?;
        let is_nan = linalg::inv(&spoilt)?.is_nan();
        ensure!(is_nan.slice(s![0])?.all(..)?.item()? && !is_nan.slice(s![1..])?.any(..)?.item()?);
    }
    Ok(())
}

fn a_solve_downloads_only_its_status(cx: &Context) -> Outcome {
    if cx.device().is_cpu() {
        return skip("the host itself");
    }
    for shape in [[100, 3, 3], [9, 7, 7], [2, 35, 35], [1, 1101, 1101]].into_iter().take(cx.size(3, 4)) {
        let a = random(&shape, 1)?;
        let [a, positive] = [&a + identity(shape[1])? * 6.0, a.matmul(&turned(&a)?)? + identity(shape[1])?]
            .map(|own| rounded::<f32>(&own));
        let (a, positive) = (a?.0, positive?.0);
        let (_, counts) = cx.count(|| {
            Ok((linalg::solve(&a, &a)?, linalg::det(&a)?, linalg::qr(&a)?, linalg::cholesky(&positive)?))
        })?;
        ensure!((counts.downloaded, counts.uploaded) == (4 * 8, 0), "{shape:?}: {counts:?}");
    }
    Ok(())
}

fn tall_least_squares(cx: &Context) -> Outcome {
    cx.require_real_driver()?;
    let mut a = random(&[9001, 8], 1)?.round();
    a.assign(s![.., 7], a.slice(s![.., 0])? + a.slice(s![.., 1])?)?;
    let ((given, a), (sides, b)) = (rounded::<f32>(&a)?, rounded::<f32>(&random(&[9001], 2)?)?);
    let (found, expected) = (linalg::lstsq(&given, &sides)?, linalg::lstsq(&a, &b)?);
    check_equal(&found.rank, &[], &[7])?;
    check_within(&found.solution, &[8], &expected.solution.to_vec()?, 1e-5, 1e-7)?;
    check_close(&found.residuals, &[], &expected.residuals.to_vec()?, 1e-5)?;
    check_within(&found.singular_values, &[8], &expected.singular_values.to_vec()?, 1e-5, 1e-5)
}

fn tridiagonal_systems(_: &Context) -> Outcome {
    for n in [1, 2, 23] {
        let all = [vec![5, n - 1], vec![n], vec![3, 1, n - 1], vec![5, n]]
            .into_iter()
            .zip(1..)
            .map(|(shape, seed)| rounded::<f32>(&random(&shape, seed)?));
        let (given, all): (Vec<_>, Vec<_>) = all.collect::<Result<_>>()?;
        let found = wide(&linalg::solve_tridiagonal(&given[0], &given[1], &given[2], &given[3])?)?;
        let band = |own: &Wide, by: isize| {
            let rows = own.pad(
                &[&vec![(0, 0); own.ndim() - 1][..], &[(usize::from(by < 0), usize::from(by > 0))]].concat(),
                Boundary::Constant(0.0),
            )?;
            Ok::<_, Error>(rows.expand_dims(-1)? * identity(n)?.roll(by, 1)?)
        };
        let whole = band(&all[0], -1)? + band(&all[1], 0)? + band(&all[2], 1)?;
        check_product::<f32>("tridiagonal", [&whole, &found.expand_dims(-1)?], &all[3].expand_dims(-1)?)?;
    }
    let (ones, zeros) = (Array::<f32>::ones([1])?, Array::zeros([2])?);
    check_equal(
        &linalg::solve_tridiagonal(&ones, &zeros, &ones, &Array::from_slice(&[3.0, 4.0], [2])?)?,
        &[2],
        &[4.0, 3.0],
    )?;
    check_error(
        linalg::solve_tridiagonal(&ones, &(&zeros + 1.0), &ones, &zeros),
        &["solve_tridiagonal", "singular"],
    )?;
    check_error(linalg::solve_tridiagonal(&zeros, &zeros, &ones, &zeros), &["less one"]).map(drop)
}
