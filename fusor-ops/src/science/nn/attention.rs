//! Attention, for a block of queries at a time.
//!
//! 8 heads of 16,384 tokens have 2³¹ scores. A block of 128 queries has 2²⁴, and they are freed before the next block's are made.
//! A gradient makes them again. Tensor cores have a kernel that stores none.

use fusor_core::ir::{self, Attending, Op, TaskOp};
use fusor_core::{DType, Result, error};

use crate::check::{broadcast, mismatch};
use crate::transform::Closure;
use crate::{Tensor, concat};

/// The scores of a block, where it can have so few: those that a CPU's cache holds, and enough to fill a GPU.
const CPU_SCORES: usize = 1 << 20;
const GPU_SCORES: usize = 1 << 24;
/// With fewer queries, reading the keys would take longer than the products.
const LEAST_QUERIES: usize = 64;

#[derive(Clone, Default)]
pub struct Attention {
    pub scale: Option<f64>,
    pub is_causal: bool,
    pub mask: Option<Tensor>,
}

/// The weighted mean of the values for each query. `allowed` broadcasts to the scores.
fn attend([q, k, v]: [&Tensor; 3], allowed: Option<&Tensor>) -> Result<Tensor> {
    let scores = q.matmul(&k.swap_axes(k.rank() - 2, k.rank() - 1))?;
    let (last, masked) =
        ([scores.rank() - 1], |x: &Tensor, fill: f64| allowed.map_or(x.clone(), |own| own.select(x, fill)));
    let top = masked(&scores, scores.by_width(f32::MIN, f64::MIN)).max(&last)?.stop_gradient();
    let weights = masked(&(scores - top), f64::NEG_INFINITY).exp();
    let total = weights.sum(&last)?;
    Ok(weights.matmul(v)? / total.eq(0.0).select(1.0, &total))
}

/// With fewer heads of keys than of queries, each serves a run of them.
fn heads_per_key(q: &Tensor, k: &Tensor) -> Option<[usize; 2]> {
    let heads = |x: &Tensor| x.rank().checked_sub(3).map(|axis| x.shape()[axis]);
    let (own, shared) = heads(q).zip(heads(k))?;
    (1 < shared && shared < own && own.is_multiple_of(shared)).then(|| [shared, own / shared])
}

pub fn attention([q, k, v]: [&Tensor; 3], options: &Attention) -> Result<Tensor> {
    let ((_, queries, depth), (_, keys, key_depth), (_, values, width)) =
        (q.matrices()?, k.matrices()?, v.matrices()?);
    [k, v].into_iter().chain(&options.mask).try_for_each(|own| q.check_same_device(own))?;
    if depth != key_depth {
        return Err(mismatch(q.shape(), k.shape(), "queries and keys need one depth"));
    } else if keys != values {
        return Err(mismatch(k.shape(), v.shape(), "each key needs one value"));
    } else if let Some(mask) = options.mask.as_ref().filter(|mask| mask.dtype() != DType::Bool) {
        return Err(error::dtype_mismatch(error::UNNAMED, DType::Bool, mask.dtype()));
    }
    if let Some(groups @ [shared, run]) = heads_per_key(q, k) {
        let grouped = |x: &Tensor| match x.rank().checked_sub(3) {
            Some(axis) if x.shape()[axis] == shared * run => x.reshape(&x.shape_with(axis, &groups)),
            Some(axis) => x.expand_dims(axis + 1),
            None => Ok(x.clone()),
        };
        let mask = options.mask.as_ref().map(grouped).transpose()?;
        let found = attention([&grouped(q)?, &grouped(k)?, &grouped(v)?], &Attention { mask, ..*options })?;
        return found
            .reshape(&[&found.shape()[..found.rank() - 4], &[shared * run, queries, width]].concat());
    }

    let batch = broadcast(&broadcast(q.matrices()?.0, k.matrices()?.0)?, v.matrices()?.0)?;
    let all_scores = [&batch[..], &[queries, keys]].concat();
    if let Some(mask) = options
        .mask
        .as_ref()
        .filter(|mask| !broadcast(mask.shape(), &all_scores).is_ok_and(|own| *own == *all_scores))
    {
        return Err(mismatch(mask.shape(), &all_scores, "the mask must broadcast to the scores"));
    }
    let (axis, dtype, shape) = (batch.len(), q.dtype(), [&batch[..], &[queries, width]].concat());
    q.device().check_new(dtype, &shape)?;
    if shape.contains(&0) {
        return Ok(q.zeros(dtype, &shape));
    }
    let scale = options.scale.unwrap_or((depth.max(1) as f64).sqrt().recip());
    let mask = options.mask.as_ref().map(|mask| mask.with_rank(axis + 2)).transpose()?;
    let all = [
        q.broadcast_to(&[&batch[..], &[queries, depth]].concat())?,
        k.with_rank(axis + 2)?,
        v.with_rank(axis + 2)?,
    ];
    let formula = || in_blocks(&all, mask.as_ref(), scale, options.is_causal);
    let fits = |width: usize| width.is_multiple_of(16) && (1..=ir::Attention::WIDEST).contains(&width);
    let has_kernel = q.device().executor().target().has_attention
        && matches!(dtype, DType::F32 | DType::F16 | DType::BF16)
        && fits(depth)
        && fits(width)
        && queries.min(keys) >= 16
        && (1e-30..1e30).contains(&scale);
    if !has_kernel {
        return formula();
    }
    let task =
        TaskOp::Attention(Attending { scale_bits: (scale as f32).to_bits(), is_causal: options.is_causal });
    let operands = Vec::from_iter(all.iter().chain(&mask).map(Tensor::stop_gradient));
    Tensor::record(Op::Task(task), &Vec::from_iter(&operands), dtype, &shape).try_differentiated_as(formula)
}

/// All have one rank, and the queries have every axis of the batch.
fn in_blocks([q, k, v]: &[Tensor; 3], mask: Option<&Tensor>, scale: f64, is_causal: bool) -> Result<Tensor> {
    let ((batch, queries, _), (_, keys, width), dtype) = (q.matrices()?, v.matrices()?, q.dtype());
    let (axis, q, k, v) = (batch.len(), q.widened() * scale, k.widened(), v.widened());
    let most_scores = if q.device().is_cpu() { CPU_SCORES } else { GPU_SCORES };
    let rows = (most_scores / batch.iter().fold(keys.max(1), |count, &len| count.saturating_mul(len)))
        .max(LEAST_QUERIES);
    let block = |start: usize| {
        let count = rows.min(queries - start);
        // The last query sees the last key, and what a whole block cannot see is skipped.
        let seen = if is_causal { (keys + start + count).saturating_sub(queries) } else { keys };
        if seen == 0 {
            return Ok(q.zeros(q.dtype(), &[batch, &[count, width]].concat()));
        }
        let part = |x: &Tensor, axis: usize, start, len| {
            if x.shape()[axis] == 1 { x.clone() } else { x.stretch(axis, start, len) }
        };
        let is_earlier = (is_causal && count > 1).then(|| {
            let places = |shape: &[usize]| Tensor::iota(q.device(), shape);
            (places(&[1, seen]) + count as f64).le(places(&[count, 1]) + seen as f64)
        });
        let own_mask = mask.map(|mask| part(&part(mask, axis, start, count), axis + 1, 0, seen));
        let allowed = is_earlier.into_iter().chain(own_mask).reduce(|a, b| a & b);
        let operands = [q.stretch(axis, start, count), k.stretch(axis, 0, seen), v.stretch(axis, 0, seen)];
        if rows >= queries || !operands.iter().any(|own| own.node.is_traced()) {
            return attend(operands.each_ref(), allowed.as_ref());
        }
        let flat =
            |given: Vec<Tensor>| Ok(vec![attend([&given[0], &given[1], &given[2]], allowed.as_ref())?]);
        Ok(Closure::record(q.device(), &operands, Box::new(flat))?.checkpointed()?.remove(0))
    };
    let blocks = (0..queries).step_by(rows).map(block).collect::<Result<Vec<_>>>()?;
    Ok(concat(&Vec::from_iter(&blocks), axis)?.cast(dtype))
}
