//! Nodes with no inputs.

use std::sync::Arc;

use super::{Body, Literal, Node, Op, Stored};
use crate::eval::PendingCost;
use crate::ir::{INLINE_BYTES, Shape, checked_len};
use crate::runtime::{Buffer, Device};
use crate::{DType, Result, error};

fn literal(bytes: &[u8]) -> Literal {
    let mut literal = [0; INLINE_BYTES];
    literal[..bytes.len()].copy_from_slice(bytes);
    literal
}

impl Node {
    /// The length of a new array, if `device` has its dtype and could hold it.
    pub fn check_new(op: &'static str, device: Device, dtype: DType, shape: &[usize]) -> Result<usize> {
        device.check_dtype(dtype)?;
        let len = checked_len(op, shape)?;
        device.check_fits(op, len * dtype.size())?;
        Ok(len)
    }

    /// The one `element`, as native bytes, at every position; no bytes mean zero. This is also how
    /// a scalar becomes an operand. A user's shape needs [`Self::check_new`] first.
    pub fn splat(device: Device, dtype: DType, shape: Shape, element: &[u8]) -> Self {
        Self::new(device, dtype, &shape, Body::Splat(literal(element)), PendingCost::default(), 0)
    }

    /// Every element, as native bytes, kept in the node itself.
    ///
    /// # Errors
    /// `TooLarge` past [`INLINE_BYTES`].
    pub fn inline(device: Device, dtype: DType, shape: &[usize], elements: &[u8]) -> Result<Self> {
        let len = Self::check_new("inline", device, dtype, shape)?;
        Self::check_inline(len * dtype.size())?;
        let body = Body::Inline(literal(elements));
        Ok(Self::new(device, dtype, shape, body, PendingCost::default(), 0))
    }

    pub(crate) fn check_inline(bytes: usize) -> Result<()> {
        if bytes > INLINE_BYTES {
            return Err(error::too_large(
                "to_placement",
                bytes as u128,
                INLINE_BYTES as u128,
                "inline bytes",
            ));
        }
        Ok(())
    }

    /// The row-major position of each element, as `U32` (which must hold them all) or `U64`.
    pub fn iota(device: Device, dtype: DType, shape: &[usize]) -> Self {
        debug_assert!(matches!(dtype, DType::U32 | DType::U64));
        Self::pending(device, dtype, shape, Op::Iota, &[])
    }

    /// Whether `start` plus the coordinate along `axis` is within `0..len`: the mask that goes with
    /// [`Self::fold`]. Give the other axes extent 1, and let it broadcast.
    pub fn inside(device: Device, shape: &[usize], axis: usize, start: isize, len: usize) -> Self {
        if len == 0 {
            return Self::splat(device, DType::Bool, Shape::from_slice(shape), &[]);
        }
        let kind = Op::Inside { axis, start, len };
        Self::pending(device, DType::Bool, shape, kind, &[])
    }

    /// The row-major contents of `buffer`, which is the device's or the host's.
    pub fn stored(device: Device, dtype: DType, shape: &[usize], buffer: Buffer) -> Self {
        assert!(buffer.size() >= shape.iter().product::<usize>() * dtype.size(), "the buffer is too short");
        let stored = Stored::whole(Arc::new(buffer), shape);
        Self::sharing(device, dtype, shape, stored)
    }

    /// Elements of a buffer that other nodes may have too.
    pub(crate) fn sharing(device: Device, dtype: DType, shape: &[usize], stored: Stored) -> Self {
        let shape = Shape::from_slice(shape);
        if shape.contains(&0) {
            return Self::splat(device, dtype, shape, &[]);
        }
        let backlog = PendingCost::default().settled(stored.buffer.size());
        Self::new(device, dtype, &shape, Body::Stored(stored), backlog, 0)
    }
}
