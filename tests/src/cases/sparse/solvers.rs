use fusor::sparse::{Csr, Solution, Solver, bicgstab_with, cg, cg_with, gmres, gmres_with};
use fusor::{Inexact, grad, hessian, iterate, jvp, linalg};

use super::{list, scattered};
use crate::prelude::*;

type Method<T> = fn(&Csr<T>, &Array<T>, Solver<'_, T>) -> Result<Solution<T>>;

/// The first needs a Hermitian matrix.
fn methods<T: Inexact>() -> [Method<T>; 3] {
    [
        |a, b, own| cg_with(a, b, own),
        |a, b, own| bicgstab_with(a, b, own),
        |a, b, own| gmres_with(a, b, own.restart(6)),
    ]
}

fn check_solvers<T: Inexact + Sample>(unit: T) -> Outcome {
    let off = scattered::<T>([30, 30], 60, 6)?.1 * unit;
    let general = &off + (Array::<f32>::eye(30)? * 60.0).cast::<T>()?;
    let x = Array::<f32>::linspace(1.0, 2.0, 30)?.cast::<T>()?;
    for (method, dense) in methods().into_iter().zip([&general + off.t().conj(), general.clone(), general]) {
        let (a, b) = (Csr::from_dense(&dense)?, dense.matmul(&x)?);
        let found = method(&a, &b, Solver::new().tolerance(1e-6))?;
        check_close(&found.x, &[30], &x.to_vec()?, 2e-5)?;
        let (iterations, residual) = (found.iterations.item()?, found.residual.cast::<f32>()?.item()?);
        ensure!((2..20).contains(&iterations) && residual < 2e-6, "{iterations} {residual}");
        check_equal(&method(&a, &b.zeros_like(), Solver::new().guess(&x))?.x, &[30], &[T::zero(); 30])?;
    }
    Ok(())
}

pub fn each_solver_solves(cx: &Context) -> Outcome {
    check_solvers(1.0_f32)?;
    // A field needs no flattening, and no square of its elements may underflow.
    let heat =
        |u: &Array<f32>| Ok(u * 5.0 - u.roll(1, 0)? - u.roll(-1, 0)? - u.roll(1, 1)? - u.roll(-1, 1)?);
    let field = Rng::new(1).uniform::<f32>([6, 7])? + 1.0;
    check_close(&(cg(heat, &(heat(&field)? * 1e-30))?.x * 1e30), &[6, 7], &field.to_vec()?, 1e-4)?;
    if cx.is_large() || cx.device().is_cpu() { check_solvers(Complex::new(0.6_f32, 0.8)) } else { Ok(()) }
}

pub fn a_preconditioner_and_a_guess_save_iterations(_: &Context) -> Outcome {
    let diagonal = Array::<f32>::arange(1.0, 41.0, 1.0)?;
    let a = Csr::from_dense(&diagonal.diagflat(0)?)?;
    for method in methods() {
        let count = |options| method(&a, &diagonal, options)?.iterations.item();
        let exact = Solver::new().preconditioner(|r: &Array<f32>| Ok(r / &diagonal));
        let counts =
            [count(Solver::new())?, count(exact)?, count(Solver::new().guess(&diagonal.ones_like()))?];
        ensure!(matches!(counts, [(10..), 1, 0]), "{counts:?}");
    }
    Ok(())
}

pub fn failing_to_converge_is_an_error(cx: &Context) -> Outcome {
    let (a, b) = (Csr::from_dense(&Array::<f32>::arange(1.0, 41.0, 1.0)?.diagflat(0)?)?, Array::ones([40])?);
    for method in methods() {
        let error =
            check_error(method(&a, &b, Solver::new().limit(3)), &["did not converge in 3 iterations"])?;
        ensure!(matches!(error, Error::Linalg { .. }), "{error:?}");
        if cx.require_ieee().is_ok() {
            check_error(method(&a.scale(0.0)?, &b, Solver::new()), &["broke down"])?;
            check_error(method(&a, &(&b * f32::NAN), Solver::new()), &["broke down"])?;
        }
    }
    check_error(
        iterate(2, &b, |b, _| Ok(cg_with(&a, &b, Solver::new().limit(3))?.x)),
        &["did not converge"],
    )?;
    check_error(cg(|x: &Array<f32>| x.sum(..), &b), &["cg", "product has shape []"])?;
    check_error(cg_with(&a, &b, Solver::new().tolerance(f64::NAN)), &["`tolerance`"]).map(drop)
}

pub fn a_solve_is_differentiated_by_another(cx: &Context) -> Outcome {
    // [[p, q], [0, p]] x = [1, s] has x[0] = 1 / p - q s / p².
    let first = |at: &Array<f32>| {
        let [p, q, s] = [0, 1, 2].map(|own| at.slice(s![own]).unwrap());
        let product = |x: &Array<f32>| Ok(&p * x + &q * x.flip(0)? * list(&[1.0, 0.0])?);
        let options = Solver::new().preconditioner(|r: &Array<f32>| Ok(r / &p));
        bicgstab_with(product, &stack(&[&s.ones_like(), &s], 0)?, options)?.x.slice(s![0])
    };
    let at = list(&[2.0, 3.0, 5.0])?;
    check_close(&grad(&at, first)?, &[3], &[3.5_f32, -1.25, -0.75], 1e-4)?;
    check_close(&jvp(&at, &at.ones_like(), first)?.1, &[], &[1.5_f32], 1e-4)?;
    // With nothing to solve, no iteration runs, yet the slope is not 0.
    let a = Csr::from_dense(&list(&[2.0_f32, 4.0])?.diagflat(0)?)?;
    check_close(&grad(&list(&[0.0_f32; 2])?, |b| gmres(&a, b)?.x.sum(..))?, &[2], &[0.5_f32, 0.25], 1e-5)?;
    check_close(
        grad(&a, |a| cg(a, &Array::ones([2])?)?.x.sum(..))?.values(),
        &[2],
        &[-0.25_f32, -0.0625],
        1e-5,
    )?;
    if cx.is_large() || cx.device().is_cpu() {
        let expected = [-5.375_f32, 1.25, 0.75, 1.25, 0.0, -0.25, 0.75, -0.25, 0.0];
        check_within(&hessian(&at, first)?, &[3, 3], &expected, 0.0, 1e-3)?;
    }
    Ok(())
}

pub fn an_exponential_turns_and_grows(_: &Context) -> Outcome {
    let (angles, turn) = ([0.0_f32, 0.3, 20.0], Array::from_vec(vec![0.0_f32, -1.0, 1.0, 0.0], [2, 2])?);
    let expected = angles.map(|own| [own.cos(), -own.sin(), own.sin(), own.cos()]);
    let found = linalg::expm(&(list(&angles)?.reshape([3, 1, 1])? * &turn))?;
    check_within(&found, &[3, 2, 2], expected.as_flattened(), 0.0, 1e-5)?;
    let sheared = linalg::expm(&Array::from_vec(vec![1.0_f32, 1e4, 0.0, -1.0], [2, 2])?)?;
    check_close(&sheared, &[2, 2], &[1_f32.exp(), 1e4 * 1_f32.sinh(), 0.0, (-1_f32).exp()], 1e-5)?;
    check_error(linalg::expm(&Array::<f32>::ones([2, 3])?), &["expm", "square"]).map(drop)
}
