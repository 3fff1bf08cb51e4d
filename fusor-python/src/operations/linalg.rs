//! Products, factorisations and Fourier transforms.

use fusor_core::ir::FactorJob;
use fusor_ops::MatrixNorm;
use fusor_ops::check::invalid;
use fusor_ops::science::{Norm, Trigonometric};
use pyo3::prelude::*;

use super::{Alike, Axes, In, wide};
use crate::device::{On, chosen};
use crate::dtype::Named;

fn norm_named(name: &str) -> fusor::Result<MatrixNorm> {
    Ok(match name {
        "fro" => MatrixNorm::Frobenius,
        "nuc" => MatrixNorm::Nuclear,
        "1" => MatrixNorm::One,
        "2" => MatrixNorm::Spectral,
        "inf" => MatrixNorm::Infinity,
        _ => return Err(invalid(format_args!("{name} is no order of a matrix norm"))),
    })
}

operations! {
    matmul(a: In, b: In) = a.matmul(&b)?;
    dot(a: In, b: In) = a.dot(&b)?;
    einsum(subscripts: &str, operands: Alike) = fusor_ops::einsum(subscripts, &operands.all())?;
    kron(a: In, b: In) = a.kron(&b)?;
    cross(a: In, b: In) = a.cross(&b)?;
    matrix_power(a: In, exponent: i128) = a.matrix_power(exponent)?;
    expm(a: In) = a.expm()?;
    vector_norm(x: In, axes: Axes, keep: bool, order: f64) = x.reduced(&axes, keep, |x, axes| x.norm(axes, order))?;
    matrix_norm(a: In, order: &str) = a.matrix_norm(norm_named(order)?)?;
    cond(a: In, order: &str) = a.cond(norm_named(order)?)?;

    solve(a: In, b: In) = a.solve(FactorJob::Solve, &b)?;
    solve_triangular(a: In, b: In, is_lower: bool) = a.solve(FactorJob::SolveTriangular { is_lower }, &b)?;
    solve_tridiagonal(lower: In, diagonal: In, upper: In, b: In) = fusor_ops::science::solve_tridiagonal([&lower, &diagonal, &upper], &b)?;
    lstsq(a: In, b: In, tolerance: Option<f64>) = a.lstsq(&b, tolerance)?;
    inv(a: In) = a.first_result(FactorJob::Inverse)?;
    pinv(a: In, tolerance: Option<f64>) = a.pinv(tolerance)?;
    det(a: In) = a.first_result(FactorJob::Determinant)?;
    slogdet(a: In) = a.slogdet()?;
    matrix_rank(a: In) = wide(a.matrix_rank(None)?);
    lu(a: In) = a.lu()?;
    cholesky(a: In) = a.first_result(FactorJob::Cholesky)?;
    qr(a: In, is_complete: bool) = a.factorise::<2>(FactorJob::Qr { is_complete })?;
    svd(a: In, is_complete: bool) = a.factorise::<3>(FactorJob::Svd { is_complete })?;
    svdvals(a: In) = a.svdvals()?;
    eigh(a: In) = a.factorise::<2>(FactorJob::Eigh { has_vectors: true })?;
    eigvalsh(a: In) = a.first_result(FactorJob::Eigh { has_vectors: false })?;
    eig(a: In) = a.eig::<2>()?;
    eigvals(a: In) = a.eig().map(|[values]| values)?;

    fft(x: In, axes: Axes) = x.fft(&x.axes(&axes)?)?;
    ifft(x: In, axes: Axes) = x.ifft(&x.axes(&axes)?)?;
    rfft(x: In, axes: Axes) = x.rfft(&x.axes(&axes)?)?;
    irfft(x: In, lens: Vec<usize>, axes: Axes) = x.irfft(&lens, &x.axes(&axes)?)?;
    fftshift(x: In, axes: Axes) = x.fftshift(&x.axes(&axes)?)?;
    ifftshift(x: In, axes: Axes) = x.ifftshift(&x.axes(&axes)?)?;
    fftfreq(len: usize, spacing: f64, is_half: bool, dtype: Named, device: Option<On>) =
        fusor_ops::frequencies(chosen(device)?, dtype.0, len, spacing, is_half)?;
    dct(x: In, axis: i128, is_sine: bool, is_inverse: bool, kind: usize, norm: usize) =
        Trigonometric { is_sine, is_inverse, kind, norm: [Norm::Backward, Norm::Ortho, Norm::Forward][norm] }.apply(&x, x.axis(axis)?)?;
}
