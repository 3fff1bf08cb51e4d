//! Graphs and sparse matrices.

use fusor::OutOfRange;
use fusor::prelude::*;

use super::inputs::{field, noise, stored};
use super::{Run, Sizes};

/// Conjugate gradients on a graph Laplacian with 1 to 17 entries in a row, sorted by row.
pub fn sparse_cg([n, iterations, _]: Sizes) -> Result<Run> {
    const OFFSETS: [usize; 8] = [1, 2, 7, 61, 509, 4099, 32771, 131101];
    let (mut rows, mut columns, mut values) = (Vec::new(), Vec::new(), Vec::new());
    for i in 0..n {
        let mut diagonal = 0.05f32;
        for (k, offset) in OFFSETS.iter().enumerate() {
            let (ahead, behind) = ((i + offset) % n, (i + n - offset % n) % n);
            for (j, edge) in [(ahead, noise(8 * i + k, 1)), (behind, noise(8 * behind + k, 1))] {
                if edge < 0.6 {
                    columns.push(j as i32);
                    values.push(-(0.5 + edge));
                    diagonal += 0.5 + edge;
                }
            }
        }
        columns.push(i as i32);
        values.push(diagonal);
        rows.resize(columns.len(), i as i32);
    }
    let entries = [rows.len()];
    let (rows, columns, values) =
        (stored(rows, &entries)?, stored(columns, &entries)?, stored(values, &entries)?);
    let b = field(&[n], 2, -0.5, 1.0)?;
    Ok(Box::new(move || {
        let (mut x, mut r, mut p) = (b.zeros_like(), b.clone(), b.clone());
        let mut squared = r.square().sum(..)?;
        for _ in 0..iterations {
            // The `_with` forms, since the guide says that the others wait for the device.
            let mut q = p.zeros_like();
            q.scatter_add_with(
                &rows,
                &values * p.take_with(&columns, 0, OutOfRange::Clip)?,
                0,
                OutOfRange::Clip,
            )?;
            let alpha = &squared / (&p * &q).sum(..)?;
            x += &alpha * &p;
            r -= alpha * q;
            let next = r.square().sum(..)?;
            p = &r + &next / squared * p;
            squared = next;
        }
        Ok(vec![x])
    }))
}
