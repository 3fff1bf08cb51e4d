//! The functions that give views, through which the array can be written.

use fusor_core::ir::{Term, ViewMap};
use fusor_ops::{axes_of, axis_of};
use pyo3::prelude::*;

use crate::array::Array;
use crate::errors::{guarded, value_error};

/// A view, or a copy if NumPy would need one and `copy` is not false.
#[pyfunction]
fn reshape(array: &Array, shape: Vec<i128>, copy: Option<bool>) -> PyResult<Array> {
    guarded("reshape", || {
        let outline = array.outline().reshape_inferring(&shape)?;
        match (array.reshaped(outline.shape())?, copy) {
            (Some(view), None | Some(false)) => Ok(view),
            (None, Some(false)) => value_error("these elements cannot be reshaped without a copy"),
            _ => Ok(Array::new(array.copy()?.reshape(outline.shape())?)),
        }
    })
}

#[pyfunction]
pub fn permute(array: &Array, axes: Vec<i128>) -> PyResult<Array> {
    guarded("transpose", || {
        let order = axes_of(Some(&axes), &array.shape)?;
        Ok(array.view(array.outline().permute(&order)?.shape(), ViewMap::permuting(order.into_iter()))?)
    })
}

#[pyfunction]
fn broadcast_to(array: &Array, shape: Vec<usize>) -> PyResult<Array> {
    guarded("broadcast_to", || {
        array.outline().broadcast_to(&shape)?;
        Ok(array.view(&shape, ViewMap::broadcasting(&array.shape, shape.len()))?.read_only("a broadcast"))
    })
}

#[pyfunction]
fn diagonal(array: &Array, offset: i128, axes: Vec<i128>) -> PyResult<Array> {
    guarded("diagonal", || {
        let (shape, map) = array.outline().diagonal_map(offset, &axes_of(Some(&axes), &array.shape)?);
        Ok(array.view(&shape, map)?.read_only("a diagonal"))
    })
}

#[pyfunction]
fn windows(array: &Array, window: usize, axis: i128) -> PyResult<Array> {
    guarded("sliding_window_view", || {
        let (axis, rank) = (axis_of(axis, &array.shape)?, array.shape.len());
        let mut map = ViewMap::permuting(0..rank);
        map.terms.push(Term { output: rank, input: axis, step: 1 });
        Ok(array
            .view(array.outline().sliding_window_view(window, axis)?.shape(), map)?
            .read_only("a view of windows"))
    })
}

/// Whether a write to one could change the other.
#[pyfunction]
fn may_share_memory(a: &Array, b: &Array) -> bool {
    a.shares_cell(b)
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    crate::add_functions!(module: reshape, permute, broadcast_to, diagonal, windows, may_share_memory)
}
