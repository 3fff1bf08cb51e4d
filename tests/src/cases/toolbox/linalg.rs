//! Products and norms, which run on the device.

use fusor::linalg::{self, MatrixNorm, einsum};

use super::{C64, agrees, cost, given, noise, require_quick_compiler};
use crate::prelude::*;

pub const CASES: &[Case] = cases![
    products,
    einstein_summation,
    einsum_of_other_element_types,
    einsum_multiplies_the_smallest_first,
    norms,
    empty_arrays,
    wrong_arguments,
];

fn products(_: &Context) -> Outcome {
    let (cube, tall, square) = (given::<f32>("cube")?, given::<f32>("tall")?, given::<f32>("square")?);
    let vector = given::<f32>("vector")?;
    agrees(&linalg::dot(&cube, &tall)?, "dot")?;
    agrees(&linalg::dot(&square, &cube)?, "dot_stacks")?;
    agrees(&linalg::dot(&vector, &vector)?, "dot_vectors")?;
    check_same(&linalg::dot(&Array::scalar(2.0)?, &tall)?, &(&tall * 2.0))?;
    agrees(&linalg::vdot(&given::<C64>("z")?.slice(s![.., ..3])?, &given("square_z")?)?, "vdot")?;
    agrees(&linalg::outer(&vector, &tall)?, "outer")?;
    agrees(&linalg::trace(&square)?, "trace")
}

fn einstein_summation(_: &Context) -> Outcome {
    let (cube, tall, square) = (given::<f32>("cube")?, given::<f32>("tall")?, given::<f32>("square")?);
    let (sides, vector) = (given::<f32>("sides")?, given::<f32>("vector")?);
    agrees(&einsum("bij, jk -> kbi", &[&cube, &tall])?, "einsum_batched")?;
    agrees(&einsum("bii->ib", &[&square])?, "einsum_diagonal")?;
    agrees(&einsum("...ii", &[&square])?, "trace")?;
    agrees(&einsum("ij,bik,kl", &[&sides, &cube, &tall])?, "einsum_three")?;
    agrees(&einsum("...i,...ij->...j", &[&vector, &square])?, "einsum_ellipsis")?;
    let column = tall.slice(s![.., ..1])?;
    agrees(&einsum("ij,kj,k->i", &[&sides, &column, &column.flatten()])?, "einsum_broadcast")?;
    check_same(&einsum(",ji", &[&Array::scalar(2.0)?, &tall])?, &(tall.t() * 2.0))
}

fn einsum_of_other_element_types(cx: &Context) -> Outcome {
    require_quick_compiler(cx)?;
    agrees(&einsum("ba,Ab", &[&given::<C64>("z")?, &given("square_z")?])?, "einsum_z")?;
    agrees(&einsum("bij,jk->kbi", &[&given::<f16>("cube")?, &given("tall")?])?, "einsum_batched")?;
    let a = Array::from_slice(&[100u8, 2, 3, 4], [2, 2])?;
    check_equal(&einsum("ij,jk", &[&a, &a])?, &[2, 2], &[22, 208, 56, 22])
}

fn einsum_multiplies_the_smallest_first(cx: &Context) -> Outcome {
    require_quick_compiler(cx)?;
    const LEN: usize = 2000;
    let (tall, wide) = (noise(1, &[LEN, 4])?, noise(2, &[4, LEN])?);
    let counts = cost(cx, || einsum("ij,jk,kl->il", &[&tall, &wide, &tall]))?;
    ensure!(counts.peak < (LEN * LEN / 4) as u64, "{counts:?}");
    let counts = cost(cx, || Ok(einsum("ij,ji->i", &[&tall, &wide])?.sqrt()))?;
    ensure!(counts.launched == 1, "{counts:?}");
    Ok(())
}

fn norms(_: &Context) -> Outcome {
    let cube = given::<f32>("cube")?;
    agrees(&linalg::norm(&cube, ..)?, "norm")?;
    agrees(&linalg::norm(&given::<C64>("z")?, 1)?, "norm_z")?;
    for (p, name) in
        [(0.0, "0"), (1.0, "1"), (3.0, "3"), (f64::INFINITY, "inf"), (f64::NEG_INFINITY, "least")]
    {
        agrees(&linalg::norm_with(&cube, 1, p)?, &format!("norm_{name}"))?;
    }
    agrees(&linalg::matrix_norm(&cube, MatrixNorm::Frobenius)?, "norm_frobenius")?;
    agrees(&linalg::matrix_norm(&cube, MatrixNorm::One)?, "norm_one")?;
    agrees(&linalg::matrix_norm(&cube, MatrixNorm::Infinity)?, "norm_infinity")?;
    // The squares are past the range of the type.
    let halves = Array::from_slice(&[3000.0, 4000.0].map(f16::from_f32), [2])?;
    check_close(&linalg::norm(&halves, ..)?, &[], &[5000.0], 1e-3)
}

fn empty_arrays(_: &Context) -> Outcome {
    let none = Array::<f32>::zeros([2, 0])?;
    check_equal(&linalg::dot(&none, &none.t())?, &[2, 2], &[0.0; 4])?;
    check_equal(&einsum("ij,ik->jk", &[&none, &Array::ones([2, 3])?])?, &[0, 3], &[])?;
    check_equal(&linalg::trace(&none)?, &[], &[0.0])?;
    check_equal(&linalg::norm_with(&none, 1, f64::INFINITY)?, &[2], &[0.0; 2])
}

fn wrong_arguments(_: &Context) -> Outcome {
    let a = Array::<f32>::zeros([2, 3])?;
    check_error(linalg::dot(&a, &a), &["dot", "[2, 3]", "columns"])?;
    check_error(linalg::vdot(&a, &a.slice(s![0])?), &["vdot", "as many elements"])?;
    check_error(linalg::trace(&a.flatten()), &["trace", "[6]", "matrix"])?;
    check_error(linalg::norm_with(&a, .., f64::NAN), &["norm", "NaN"])?;
    check_error(einsum::<f32>("", &[]), &["einsum", "0 operands"])?;
    check_error(einsum(&["ij"; 65].join(","), &[&a; 65]), &["einsum", "at most 64"])?;
    for (subscripts, cause) in [
        ("ij", "1 terms and 2 operands"),
        ("ij,j", "each axis of shape [2, 3]"),
        ("ij,...ijk", "each axis of shape [2, 3]"),
        ("ij,jk", "not as long"),
        ("ii,jk", "not as long"),
        ("ij,i1", "'1' is out of place"),
        ("ij,ié", "'é' is out of place"),
        ("ij,..j", "'.' is out of place"),
        ("ij,ij->i->j", "'-' is out of place"),
        ("ij,ij->k", "in an operand"),
        ("ij,ij->ii", "must come once"),
        ("ij,...j->i", "needs `...`"),
    ] {
        check_error(einsum(subscripts, &[&a, &a]), &["einsum", subscripts, cause])?;
    }
    Ok(())
}
