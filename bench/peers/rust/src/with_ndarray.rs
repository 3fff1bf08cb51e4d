//! The workloads in ndarray's array operators, reusing temporaries as those allow.

use std::f32::consts::SQRT_2;

use ndarray::{Array1, Array2, ArrayD, ArrayView1, ArrayView2, Axis, Slice, concatenate};

use crate::protocol::Formula;
use crate::{Fallible, Library};

pub struct Ndarray;

fn roll(u: &ArrayView2<f32>, shift: isize, axis: usize) -> Fallible<Array2<f32>> {
    let part = |slice| u.slice_axis(Axis(axis), slice);
    Ok(concatenate(Axis(axis), &[part(Slice::from(-shift..)), part(Slice::from(..-shift))])?)
}

fn neighbours(u: &ArrayView2<f32>) -> Fallible<Array2<f32>> {
    Ok(roll(u, 1, 0)? + roll(u, -1, 0)? + roll(u, 1, 1)? + roll(u, -1, 1)?)
}

fn column(values: Array1<f32>) -> Array2<f32> {
    values.insert_axis(Axis(1))
}

fn row_means(a: &ArrayView2<f32>) -> Array2<f32> {
    column(a.sum_axis(Axis(1)) / a.ncols() as f32)
}

impl Library for Ndarray {
    const VERSION: &str = "0.17";
    type Array = ArrayD<f32>;

    fn array(values: Vec<f32>, shape: &[usize]) -> Fallible<ArrayD<f32>> {
        Ok(ArrayD::from_shape_vec(shape, values)?)
    }

    fn values(array: &ArrayD<f32>) -> Fallible<Vec<f32>> {
        Ok(array.iter().copied().collect())
    }

    fn call(formula: Formula, inputs: &[ArrayD<f32>]) -> Fallible<Vec<ArrayD<f32>>> {
        let vector = |i: usize| -> Fallible<ArrayView1<f32>> { Ok(inputs[i].view().into_dimensionality()?) };
        let matrix = |i: usize| -> Fallible<ArrayView2<f32>> { Ok(inputs[i].view().into_dimensionality()?) };
        let output = match formula {
            Formula::Copy => inputs[0].clone(),
            Formula::Chain => {
                let (a, b, c) = (&vector(0)?, &vector(1)?, &vector(2)?);
                (a * b + c * 2.0 - (a - b).mapv_into(f32::abs).mapv_into(f32::sqrt) / (c + 1.0)).into_dyn()
            }
            Formula::BlackScholes => {
                let (spot, strike, years) = (&vector(0)?, &vector(1)?, &vector(2)?);
                let (rate, vol) = (0.02, 0.3);
                let spread = years.sqrt() * vol;
                let d1 = ((spot / strike).mapv_into(f32::ln) + years * (rate + 0.5 * vol * vol)) / &spread;
                let n1 = (&d1 / SQRT_2).mapv_into(libm::erff) * 0.5 + 0.5;
                let n2 = ((d1 - spread) / SQRT_2).mapv_into(libm::erff) * 0.5 + 0.5;
                let present = (years * -rate).mapv_into(f32::exp) * strike;
                let call = spot * &n1 - &present * &n2;
                let put = present * (1.0_f32 - n2) - (1.0_f32 - n1) * spot;
                return Ok(vec![call.into_dyn(), put.into_dyn()]);
            }
            Formula::Distance => {
                let (a, b) = (&vector(0)?, &vector(1)?);
                ndarray::arr0(((a - b) * (a - b)).sum().sqrt()).into_dyn()
            }
            Formula::ColumnSum => matrix(0)?.sum_axis(Axis(0)).into_dyn(),
            Formula::Softmax => {
                let a = &matrix(0)?;
                let top = a.map_axis(Axis(1), |row| row.fold(f32::NEG_INFINITY, |top, &x| top.max(x)));
                let e = (a - &column(top)).mapv_into(f32::exp);
                let total = column(e.sum_axis(Axis(1)));
                (e / &total).into_dyn()
            }
            Formula::LayerNorm => {
                let a = &matrix(0)?;
                let centred = a - &row_means(a);
                let spread = (row_means(&(&centred * &centred).view()) + 1e-5).sqrt();
                (centred / &spread * vector(1)? + vector(2)?).into_dyn()
            }
            Formula::TransposeAdd => (&matrix(0)? + &matrix(1)?.t()).into_dyn(),
            Formula::Heat => {
                let u = &matrix(0)?;
                ((neighbours(u)? - u * 4.0) * 0.2 + u).into_dyn()
            }
            Formula::CgStep => {
                let (x, r, p) = (&matrix(0)?, &matrix(1)?, &matrix(2)?);
                let q = p * 4.1 - neighbours(p)?;
                let rr = (r * r).sum();
                let alpha = rr / (p * &q).sum();
                let r = q * -alpha + r;
                let direction = p * ((&r * &r).sum() / rr) + &r;
                return Ok(vec![(p * alpha + x).into_dyn(), r.into_dyn(), direction.into_dyn()]);
            }
            Formula::Nbody => {
                let offsets = |v: ArrayView1<f32>| &v.insert_axis(Axis(0)) - &v.insert_axis(Axis(1));
                let [dx, dy, dz] = [vector(0)?, vector(1)?, vector(2)?].map(offsets);
                let r2 = &dx * &dx + &dy * &dy + &dz * &dz + 1e-3;
                let pull = &vector(3)?.insert_axis(Axis(0)) / (r2.sqrt() * r2);
                return Ok([dx, dy, dz].map(|d| (d * &pull).sum_axis(Axis(1)).into_dyn()).into());
            }
            Formula::NearestCentre => {
                let d = &matrix(0)?.insert_axis(Axis(1)) - &matrix(1)?.insert_axis(Axis(0));
                let argmin = |row: ArrayView1<f32>| {
                    (1..row.len()).fold(0, |best, i| if row[i] < row[best] { i } else { best }) as f32
                };
                (&d * &d).sum_axis(Axis(2)).map_axis(Axis(1), argmin).into_dyn()
            }
            Formula::Tiny => {
                let (a, b) = (&vector(0)?, &vector(1)?);
                ((a * 0.99 + b).mapv_into(f32::tanh) - a * b).into_dyn()
            }
            Formula::Matmul => matrix(0)?.dot(&matrix(1)?).into_dyn(),
            Formula::Cumsum => {
                let mut sums = vector(0)?.to_owned();
                sums.accumulate_axis_inplace(Axis(0), |before, sum| *sum += before);
                sums.into_dyn()
            }
            Formula::Sort => {
                let mut values = vector(0)?.to_vec();
                values.sort_unstable_by(f32::total_cmp);
                Array1::from(values).into_dyn()
            }
            other => return Err(format!("ndarray has no {other:?}").into()),
        };
        Ok(vec![output])
    }
}
