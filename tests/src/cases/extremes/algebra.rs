//! Matrices that are degenerate, far from 1 in size, or not finite.

use fusor::linalg;

use super::{INF, NAN, named};
use crate::prelude::*;

pub fn ranks_agree(_: &Context) -> Outcome {
    let a = Array::from_vec((1..10).map(|tenths| tenths as f32 / 10.0).collect(), [3, 3])?;
    let fit = linalg::lstsq(&a, &Array::ones([3])?)?;
    assert_eq!((linalg::matrix_rank(&a)?.item()?, fit.rank.item()?), (2, 2));
    check_within(&fit.solution, &[3], &[-5.0, 0.0, 5.0], 0.0, 1e-4)?;
    check_close(&linalg::pinv(&a)?.slice(s![0])?, &[3], &[-115.0 / 18.0, -5.0 / 3.0, 55.0 / 18.0], 1e-5)?;
    assert_eq!(linalg::matrix_rank(&a.cast::<f16>()?)?.item()?, 2);
    assert_eq!(linalg::matrix_rank(&a.cast::<bf16>()?)?.item()?, 2);

    let years = Array::from_slice(&[2021.0f32, 1.0, 2022.0, 1.0, 2023.0, 1.0, 2024.0, 1.0], [4, 2])?;
    let trend = linalg::lstsq(&years, &Array::arange(1.0, 8.0, 2.0)?)?;
    check_close(&trend.solution, &[2], &[2.0, -4041.0], 1e-6)?;

    // A line through many points is no nearer to degenerate than one through a few.
    let x = Array::linspace(0.0f32, 1000.0, 50_000)?;
    let points = stack(&[&x, &x.ones_like()], 1)?;
    let line = linalg::lstsq(&points, &(&x * 2.0 + 300.0))?;
    assert_eq!((linalg::matrix_rank(&points)?.item()?, line.rank.item()?), (2, 2));
    check_close(&line.solution, &[2], &[2.0, 300.0], 1e-5)
}

pub fn factorisations_at_any_scale(cx: &Context) -> Outcome {
    cx.require(DType::F64)?;
    let unit = Array::from_slice(&[4.0, 1.0, 2.0, 1.0, 5.0, 3.0, 2.0, 3.0, 6.0], [3, 3])?;
    let z = Array::from_parts(&unit, unit.triu(1)?)?;
    for scale in [2f64.powi(900), 2f64.powi(-900)] {
        let (a, w) = (&unit * scale, &z * Complex::from(scale));
        let pairs = [
            ("inv", linalg::inv(&a)? * scale, linalg::inv(&unit)?),
            ("pinv", linalg::pinv(&a)? * scale, linalg::pinv(&unit)?),
            ("lstsq", linalg::lstsq(&a, &a)?.solution, Array::eye(3)?),
            ("lu", linalg::lu(&a)?.u / scale, linalg::lu(&unit)?.u),
            ("qr", linalg::qr(&a)?.r / scale, linalg::qr(&unit)?.r),
            ("cholesky", linalg::cholesky(&a)? / scale.sqrt(), linalg::cholesky(&unit)?),
            ("svd", linalg::svdvals(&a)? / scale, linalg::svdvals(&unit)?),
            ("eigh", linalg::eigvalsh(&a)? / scale, linalg::eigvalsh(&unit)?),
            (
                "slogdet",
                linalg::slogdet(&a)?.1 / 1024.0,
                (linalg::slogdet(&unit)?.1 + 3.0 * scale.ln()) / 1024.0,
            ),
            ("complex inv", linalg::inv(&w)?.abs() * scale, linalg::inv(&z)?.abs()),
            ("complex qr", linalg::qr(&w)?.r.abs() / scale, linalg::qr(&z)?.r.abs()),
            ("complex lu", linalg::lu(&w)?.u.abs() / scale, linalg::lu(&z)?.u.abs()),
        ];
        for (name, found, expected) in pairs {
            named((name, scale), check_within(&found, expected.shape(), &expected.to_vec()?, 0.0, 1e-12))?;
        }
    }
    Ok(())
}

/// Tiles are padded to their size, and that padding must not be multiplied by an infinity.
pub fn matrix_products_spread_only_along_rows_and_columns(cx: &Context) -> Outcome {
    let sizes = [[5, 3, 7], [33, 19, 35], [2, 301, 3], [130, 131, 129], [3, 5001, 70]];
    for &[m, k, n] in &sizes[..cx.size(3, 5)] {
        let (mut a, mut b) = (vec![1.0f32; m * k], vec![1.0f32; k * n]);
        (a[k - 1], a[m * k - 1], b[k * n - 1]) = (NAN, INF, INF);
        let element = |i: usize| {
            if i < n {
                NAN
            } else if i / n == m - 1 || i % n == n - 1 {
                INF
            } else {
                k as f32
            }
        };
        let product = Array::from_vec(a, [m, k])?.matmul(&Array::from_vec(b, [k, n])?)?;
        named([m, k, n], check_equal(&product, &[m, n], &(0..m * n).map(element).collect::<Vec<_>>()))?;
    }
    // The first product of the three is past the range of `f16`.
    let [large, small] = [512.0, 1.0 / 1024.0].map(|value| Array::full([2, 2], f16::from_f32(value)));
    let (large, small) = (large?, small?);
    let chain = linalg::einsum("ij,jk,kl->il", &[&large, &large, &small])?;
    check_equal(&chain, &[2, 2], &[f16::from_f32(1024.0); 4])
}
