//! Fluids, whose steps have several stages.

use fusor::prelude::*;

use super::inputs::{field, stored};
use super::{A, Run, Sizes};

/// Lattice Boltzmann flow past a cylinder: collide, bounce back, stream.
pub fn lbm_d2q9([ny, nx, steps]: Sizes) -> Result<Run> {
    const CX: [i32; 9] = [0, 1, 0, -1, 0, 1, -1, -1, 1];
    const CY: [i32; 9] = [0, 0, 1, 0, -1, 1, 1, -1, -1];
    const W: [f32; 9] = [16.0, 4.0, 4.0, 4.0, 4.0, 1.0, 1.0, 1.0, 1.0];
    let column = |values: [f32; 9]| stored(values.to_vec(), &[9, 1, 1]);
    let (cx, cy, w) =
        (column(CX.map(|c| c as f32))?, column(CY.map(|c| c as f32))?, column(W.map(|w| w / 36.0))?);
    let opposite = stored(vec![0, 3, 4, 1, 2, 7, 8, 5, 6], &[9])?;
    let inside =
        |i: usize| (i / nx).abs_diff(ny / 2).pow(2) + (i % nx).abs_diff(nx / 4).pow(2) < (ny / 8).pow(2);
    let solid = stored((0..ny * nx).map(inside).collect(), &[ny, nx])?;
    let f = &w * (field(&[9, ny, nx], 1, 1.0, 0.01)? + 0.15 * &cx);
    f.eval()?;
    Ok(Box::new(move || {
        let mut f = f.clone();
        for _ in 0..steps {
            let rho = f.sum(0)?;
            let (ux, uy) = ((&f * &cx).sum(0)? / &rho, (&f * &cy).sum(0)? / &rho);
            let cu = 3.0 * (&cx * &ux + &cy * &uy);
            let equilibrium = &w * &rho * (1.0 + &cu + 0.5 * &cu * &cu - 1.5 * (&ux * &ux + &uy * &uy));
            let out = solid.select(f.take(&opposite, 0)?, &f - 1.25 * (&f - equilibrium))?;
            let moved: Vec<A> =
                (0..9).map(|i| out.slice(s![i])?.roll(CY[i], 0)?.roll(CX[i], 1)).collect::<Result<_>>()?;
            f = stack(&moved.iter().collect::<Vec<_>>(), 0)?;
        }
        Ok(vec![f])
    }))
}
