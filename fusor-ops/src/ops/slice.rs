//! What a slice such as `s![1.., ..;2]` picks.

use std::ops::Bound::{self, *};

use fusor_core::Result;
use fusor_core::ir::{Binary, Shape, Term, ViewMap};

use super::check::{invalid, out_of_range};
use crate::{Tensor, position};

/// What to take along one axis. Negative positions count from the end.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Pick {
    Position(i128),
    /// With its start, end and step.
    Range(i128, Bound<i128>, i128),
    NewAxis,
    /// All of as many axes as the other picks leave.
    Ellipsis,
}

/// The shape and view that `picks` make of an array of shape `source`. Axes that are left over are taken whole.
pub fn selection(source: &[usize], picks: &[Pick]) -> Result<(Shape, ViewMap)> {
    let used = picks.iter().filter(|pick| matches!(pick, Pick::Position(_) | Pick::Range(..))).count();
    let gap = picks.iter().position(|&pick| pick == Pick::Ellipsis);
    let (before, after) = gap.map_or((picks, &[][..]), |gap| (&picks[..gap], &picks[gap + 1..]));
    let Some(left_over) = source.len().checked_sub(used) else {
        return Err(invalid(format_args!(
            "{used} axes are indexed, but shape {source:?} has {}",
            source.len()
        )));
    };
    let (mut map, mut shape) = (ViewMap::permuting(0..0), Shape::new());
    for &pick in
        before.iter().chain(std::iter::repeat_n(&Pick::Range(0, Unbounded, 1), left_over)).chain(after)
    {
        let input = map.starts.len();
        match pick {
            Pick::NewAxis => shape.push(1),
            Pick::Ellipsis => return Err(invalid("a slice can have only one `...`")),
            Pick::Position(index) => {
                map.starts
                    .push(position(index, source[input]).ok_or_else(|| out_of_range(index, source[input]))?);
            }
            Pick::Range(start, end, step) => {
                let (first, step, len) = span(start, end, step, source[input])?;
                map.starts.push(first);
                map.terms.push(Term { output: shape.len(), input, step });
                shape.push(len);
            }
        }
    }
    Ok((shape, map))
}

impl Tensor {
    /// This tensor with `binary` of the part that `picks` make and `value` in place of that part.
    pub fn update(&self, picks: &[Pick], binary: Binary, value: &Self) -> Result<Self> {
        let part = self.slice(picks)?;
        self.assign(picks, &part.try_binary(binary, &self.fitted(value, part.shape())?)?)
    }

    pub fn slice(&self, picks: &[Pick]) -> Result<Self> {
        let (shape, map) = crate::selection(self.shape(), picks)?;
        // No part of a dtype that the device lacks can go there yet.
        if self.device().check_dtype(self.dtype()).is_err() {
            return self.view(&shape, map);
        }
        self.on_host_if_oversized(&|x| x.view(&shape, map.clone()))
    }
}

/// The first position, step and count of a range along an axis of `len` elements.
fn span(start: i128, end: Bound<i128>, step: i128, len: usize) -> Result<(usize, isize, usize)> {
    if step == 0 {
        return Err(invalid("a step cannot be 0"));
    }
    let edge = |bound: i128, past: i128| {
        let edge = past + if bound < 0 { bound + len as i128 } else { bound };
        (0..=len as i128).contains(&edge).then_some(edge).ok_or_else(|| out_of_range(bound, len))
    };
    let start = edge(start, 0)?;
    let end = match end {
        Unbounded => len as i128,
        Excluded(end) => edge(end, 0)?,
        Included(end) => edge(end, 1)?,
    };
    let len = ((end - start).max(0) as u128).div_ceil(step.unsigned_abs()) as usize;
    let first = if step > 0 { start } else { end - 1 };
    // A step that is never taken may be too large for a stride.
    Ok((if len == 0 { 0 } else { first as usize }, if len > 1 { step as isize } else { 1 }, len))
}
