//! The workloads in candle's tensor operations, on its CPU backend.

use std::f64::consts::SQRT_2;

use candle_core::{DType, Device, Result, Tensor};

use crate::protocol::Formula;
use crate::{Fallible, Library};

pub struct Candle;

fn neighbours(u: &Tensor) -> Result<Tensor> {
    u.roll(1, 0)? + u.roll(-1, 0)? + u.roll(1, 1)? + u.roll(-1, 1)?
}

impl Library for Candle {
    const VERSION: &str = "0.11";
    type Array = Tensor;

    fn array(values: Vec<f32>, shape: &[usize]) -> Fallible<Tensor> {
        Ok(Tensor::from_vec(values, shape, &Device::Cpu)?)
    }

    fn values(array: &Tensor) -> Fallible<Vec<f32>> {
        Ok(array.to_dtype(DType::F32)?.flatten_all()?.to_vec1()?)
    }

    fn call(formula: Formula, inputs: &[Tensor]) -> Fallible<Vec<Tensor>> {
        Ok(match (formula, inputs) {
            (Formula::Copy, [a]) => vec![a.copy()?],
            (Formula::Chain, [a, b, c]) => {
                vec![((a * b)? + (c * 2.0)? - ((a - b)?.abs()?.sqrt()? / (c + 1.0)?)?)?]
            }
            (Formula::BlackScholes, [spot, strike, years]) => {
                let (rate, vol) = (0.02, 0.3);
                let spread = (years.sqrt()? * vol)?;
                let d1 = (((spot / strike)?.log()? + (years * (rate + 0.5 * vol * vol))?)? / &spread)?;
                let n1 = (&d1 / SQRT_2)?.erf()?.affine(0.5, 0.5)?;
                let n2 = ((d1 - spread)? / SQRT_2)?.erf()?.affine(0.5, 0.5)?;
                let present = (strike * (years * -rate)?.exp()?)?;
                let call = ((spot * &n1)? - (&present * &n2)?)?;
                vec![call, ((present * (1.0 - n2)?)? - (spot * (1.0 - n1)?)?)?]
            }
            (Formula::Distance, [a, b]) => vec![((a - b)? * (a - b)?)?.sum_all()?.sqrt()?],
            (Formula::ColumnSum, [a]) => vec![a.sum(0)?],
            (Formula::Softmax, [a]) => {
                let e = a.broadcast_sub(&a.max_keepdim(1)?)?.exp()?;
                vec![e.broadcast_div(&e.sum_keepdim(1)?)?]
            }
            (Formula::LayerNorm, [a, gain, bias]) => {
                let centred = a.broadcast_sub(&a.mean_keepdim(1)?)?;
                let spread = (centred.sqr()?.mean_keepdim(1)? + 1e-5)?.sqrt()?;
                vec![centred.broadcast_div(&spread)?.broadcast_mul(gain)?.broadcast_add(bias)?]
            }
            (Formula::TransposeAdd, [a, b]) => vec![(a + b.t()?)?],
            (Formula::Heat, [u]) => vec![(u + ((neighbours(u)? - (u * 4.0)?)? * 0.2)?)?],
            (Formula::CgStep, [x, r, p]) => {
                let q = ((p * 4.1)? - neighbours(p)?)?;
                let rr = r.sqr()?.sum_all()?;
                let alpha = (&rr / (p * &q)?.sum_all()?)?;
                let r = (r - q.broadcast_mul(&alpha)?)?;
                let direction = (&r + p.broadcast_mul(&(r.sqr()?.sum_all()? / rr)?)?)?;
                vec![(x + p.broadcast_mul(&alpha)?)?, r, direction]
            }
            (Formula::Nbody, [x, y, z, mass]) => {
                let offsets = |v: &Tensor| v.unsqueeze(0)?.broadcast_sub(&v.unsqueeze(1)?);
                let (dx, dy, dz) = (offsets(x)?, offsets(y)?, offsets(z)?);
                let r2 = ((dx.sqr()? + dy.sqr()? + dz.sqr()?)? + 1e-3)?;
                let pull = mass.unsqueeze(0)?.broadcast_div(&(&r2 * r2.sqrt()?)?)?;
                [dx, dy, dz].into_iter().map(|d| (d * &pull)?.sum(1)).collect::<Result<_>>()?
            }
            (Formula::NearestCentre, [points, centres]) => {
                vec![points.unsqueeze(1)?.broadcast_sub(&centres.unsqueeze(0)?)?.sqr()?.sum(2)?.argmin(1)?]
            }
            (Formula::Tiny, [a, b]) => vec![(((a * 0.99)? + b)?.tanh()? - (a * b)?)?],
            (Formula::Matmul, [a, b]) => vec![a.matmul(b)?],
            (Formula::Sort, [a]) => vec![a.sort_last_dim(true)?.0],
            (Formula::Cumsum, _) => return Err("candle's cumsum multiplies by an n×n matrix, which does not fit".into()),
            (other, _) => return Err(format!("candle has no {other:?}").into()),
        })
    }
}
