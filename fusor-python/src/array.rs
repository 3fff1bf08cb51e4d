//! NumPy's mutable arrays and views, over tensors that never change.
//!
//! An array and its views share one *cell*, which holds the present value of the whole. After `v = a[1:]`, `v` is only the way
//! from that cell to a part. `v += 1` reads along that way, and puts a new whole in the cell, so `a` sees it. What was computed
//! from the old whole still holds the old one. If nothing does, the planner writes in place.

use std::sync::Arc;

use fusor::{DType, Result};
use fusor_core::ir::{Layout, MergeableAxes, Shape, ViewMap};
use fusor_core::runtime::Device;
use fusor_ops::Tensor;
use parking_lot::Mutex;
use pyo3::prelude::*;

use crate::errors::{Outcome, value_error};

/// A lazy n-dimensional array on a CPU or a GPU, which behaves as NumPy's does.
#[pyclass(name = "ndarray", module = "fusor", frozen, weakref)]
pub struct Array {
    cell: Arc<Mutex<Tensor>>,
    /// Empty for the whole.
    path: Vec<Step>,
    pub shape: Shape,
    pub dtype: DType,
    pub device: Device,
    pub access: Access,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Access {
    Writable,
    /// What NumPy would give as a scalar. `+=` makes a new one, so that other names keep the old value.
    Scalar,
    /// With what it is, for the error.
    ReadOnly(&'static str),
}

#[derive(Clone, PartialEq)]
enum Step {
    View(Shape, ViewMap),
    /// One that merges axes, which no view can.
    Reshape(Shape),
    Part {
        is_imaginary: bool,
    },
}

impl Step {
    fn read(&self, outer: &Tensor) -> Result<Tensor> {
        match self {
            Self::View(shape, map) => outer.view(shape, map.clone()),
            Self::Reshape(shape) => outer.reshape(shape),
            Self::Part { is_imaginary } => Ok(if *is_imaginary { outer.imag() } else { outer.real() }),
        }
    }
}

/// `outer` with `value` at the end of `path`.
fn written(outer: &Tensor, path: &[Step], value: Tensor) -> Result<Tensor> {
    let Some((step, rest)) = path.split_first() else { return Ok(value) };
    let part = if rest.is_empty() { value } else { written(&step.read(outer)?, rest, value)? };
    match step {
        Step::View(_, map) if part.len() < outer.len() || !is_in_order(outer.shape(), map, part.shape()) => {
            outer.with_region(map.clone(), &Tensor::from(part.node))
        }
        Step::View(..) | Step::Reshape(_) => part.reshape(outer.shape()),
        Step::Part { is_imaginary: true } => Tensor::complex(&outer.real(), &part),
        Step::Part { is_imaginary: false } => Tensor::complex(&part, &outer.imag()),
    }
}

fn is_in_order(whole: &[usize], map: &ViewMap, shape: &[usize]) -> bool {
    Layout::contiguous(whole).viewed(map, shape.len()).is_contiguous(shape)
}

impl Array {
    pub fn new(tensor: Tensor) -> Self {
        let (shape, dtype, device) = (Shape::from_slice(tensor.shape()), tensor.dtype(), tensor.device());
        Self {
            cell: Arc::new(Mutex::new(tensor)),
            path: Vec::new(),
            shape,
            dtype,
            device,
            access: Access::Writable,
        }
    }

    /// The result of a computation, which with no axes is a scalar.
    pub fn result(tensor: Tensor) -> Self {
        let access = if tensor.rank() == 0 { Access::Scalar } else { Access::Writable };
        Self { access, ..Self::new(tensor) }
    }

    pub fn read_only(self, what: &'static str) -> Self {
        Self { access: Access::ReadOnly(what), ..self }
    }

    pub fn len(&self) -> usize {
        self.shape.iter().product()
    }

    /// The present value of the whole that this is a view of.
    pub fn base(&self) -> Tensor {
        self.cell.lock().clone()
    }

    /// The old value is returned, so that it is not dropped under the lock.
    pub fn replace_base(&self, whole: Tensor) -> Tensor {
        std::mem::replace(&mut self.cell.lock(), whole)
    }

    #[inline]
    pub fn read(&self) -> Result<Tensor> {
        self.path.iter().try_fold(self.base(), |outer, step| step.read(&outer))
    }

    /// A value that does not keep the rest of the whole alive, once it is computed.
    pub fn copy(&self) -> Result<Tensor> {
        self.read().map(|own| if own.len() < self.base().len() { own.copy() } else { own })
    }

    pub fn check_writable(&self) -> Outcome<()> {
        match self.access {
            Access::ReadOnly(what) => value_error(format_args!("{what} is read-only; write to its `copy()`")),
            _ => Ok(()),
        }
    }

    /// `value` has this dtype, and broadcasts to this shape. The interpreter's lock keeps other threads' writes out meanwhile.
    pub fn write(&self, value: &Tensor) -> Outcome<()> {
        self.check_writable()?;
        let base = self.base();
        let value = base.fitted(value, &self.shape)?;
        if !value.is_empty() {
            self.replace_base(written(&base, &self.path, value)?);
        }
        Ok(())
    }

    pub fn shares_cell(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.cell, &other.cell)
    }

    pub fn is_same_view(&self, other: &Self) -> bool {
        self.shares_cell(other) && self.path == other.path
    }

    fn with(&self, path: Vec<Step>, shape: &[usize], dtype: DType) -> Self {
        // A scalar never changes, so no view may reach its cell.
        let (cell, access) = match self.access {
            Access::Scalar => (Arc::new(Mutex::new(self.base())), Access::Writable),
            access => (self.cell.clone(), access),
        };
        Self { cell, path, shape: shape.into(), dtype, device: self.device, access }
    }

    /// The view that `map` describes, which stays within this array.
    pub fn view(&self, shape: &[usize], mut map: ViewMap) -> Result<Self> {
        if fusor_ops::check::checked_len(shape)? == 0 {
            return Ok(Self::new(Tensor::splat(self.device, self.dtype, shape, &[])));
        }
        map.terms.retain(|term| shape[term.output] > 1);
        let mut path = self.path.clone();
        if let Some(Step::View(_, outer)) = path.pop_if(|last| matches!(last, Step::View(..))) {
            map = outer.then(&map);
        }
        path.push(Step::View(shape.into(), map));
        Ok(self.with(path, shape, self.dtype))
    }

    /// The same elements in another shape of as many, if NumPy could show them so without a copy.
    pub fn reshaped(&self, shape: &[usize]) -> Result<Option<Self>> {
        if self.len() == 0 {
            return self.view(shape, ViewMap::permuting(0..0)).map(Some);
        }
        if !self.path.is_empty()
            && let Some(map) =
                ViewMap::reshaping(&self.shape, MergeableAxes::of(&self.shape, |_, _| false), shape)
        {
            return self.view(shape, map).map(Some);
        }
        let mut path = self.path.clone();
        path.pop_if(|last| matches!(last, Step::Reshape(_)));
        path.push(Step::Reshape(shape.into()));
        Ok(self.layout().reshaped(&self.shape, shape).map(|_| self.with(path, shape, self.dtype)))
    }

    /// Where its elements would be in NumPy, among those of a row-major whole.
    pub fn layout(&self) -> Layout {
        let whole = Shape::from_slice(self.cell.lock().shape());
        let follow = |(layout, outer): (Layout, Shape), step: &Step| match step {
            Step::View(shape, map) => (layout.viewed(map, shape.len()), shape.clone()),
            Step::Reshape(shape) => (layout.reshaped(&outer, shape).expect("it was checked"), shape.clone()),
            Step::Part { .. } => (layout, outer),
        };
        self.path.iter().fold((Layout::contiguous(&whole), whole), follow).0
    }

    /// Of a complex array.
    pub fn part(&self, is_imaginary: bool) -> Self {
        let path = [&self.path[..], &[Step::Part { is_imaginary }]].concat();
        self.with(path, &self.shape, fusor_core::ir::part_of(self.dtype))
    }

    /// A tensor of this shape with no elements of its own, to ask about slices.
    pub fn outline(&self) -> Tensor {
        Tensor::splat(self.device, self.dtype, &self.shape, &[])
    }
}
