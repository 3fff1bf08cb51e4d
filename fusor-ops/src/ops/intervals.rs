//! Carrying [`Bounds`] through arithmetic, so that computed indices need no check.
//!
//! Whatever `x` holds, `x % 8` is from -7 to 7 and `x.clip(0.0, 31.0).cast::<i32>() * 32` from 0 to 992.

use fusor_core::ir::{Binary, INLINE_BYTES};

use crate::{Bounds, Exact, Tensor};

impl Tensor {
    /// Its one value, if it is a constant.
    fn constant_value(&self) -> Option<Exact> {
        let element: [u8; INLINE_BYTES] = self.node.splat_element()?;
        Some(Exact::from_bytes(self.dtype(), &element[..self.dtype().size()]))
    }

    /// The least and greatest that these integers can be.
    fn interval(&self) -> Option<[i128; 2]> {
        match self.bounds {
            Some(bounds) => Some(bounds.ends()),
            None => self.constant_value().map(|value| [value.integer(); 2]),
        }
    }

    /// The bounds of `binary` of two integer tensors.
    pub(super) fn bounds_after(&self, binary: Binary, other: &Self) -> Option<Bounds> {
        let known = [self.interval(), other.interval()];
        let any = Bounds::of_dtype(self.dtype()).map_or([0, u64::MAX.into()], Bounds::ends);
        let [[a, b], [c, d]] = known.map(|interval| interval.unwrap_or(any));
        let corners = |corners: [i128; 4]| [corners.into_iter().min(), corners.into_iter().max()];
        let [least, greatest] = match binary {
            _ if known == [None; 2] => return None,
            Binary::Add => [a + c, b + d],
            Binary::Sub => [a - d, b - c],
            Binary::Mul => {
                let products = [a.checked_mul(c)?, a.checked_mul(d)?, b.checked_mul(c)?, b.checked_mul(d)?];
                corners(products).map(Option::unwrap)
            }
            Binary::Div if c > 0 => corners([a / c, a / d, b / c, b / d]).map(Option::unwrap),
            Binary::Rem => {
                let most = (c.abs().max(d.abs()) - 1).max(0);
                [a.clamp(-most, 0), b.clamp(0, most)]
            }
            Binary::Min => [a.min(c), b.min(d)],
            Binary::Max => [a.max(c), b.max(d)],
            Binary::And if c >= 0 => [0, d],
            _ => return None,
        };
        // A result that could wrap could be anything.
        Bounds::new(least, greatest, false)?.cast(self.dtype())
    }

    /// The bounds of integers modulo these.
    pub(super) fn bounds_of_residues(&self) -> Option<Bounds> {
        let [least, greatest] = self.interval()?;
        Bounds::new((least + 1).min(0), (greatest - 1).max(0), false)
    }

    /// The bounds of floats that are clipped to `low` and `high`.
    pub(super) fn bounds_between(low: &Self, high: &Self) -> Option<Bounds> {
        let [low, high] = [low.constant_value()?.real(), high.constant_value()?.real()];
        let bounds = Bounds::new(low.floor() as i128, high.ceil() as i128, false).filter(|_| low <= high)?;
        Some(Bounds { may_be_nan: true, ..bounds })
    }
}
