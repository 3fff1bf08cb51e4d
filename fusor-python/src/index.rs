//! NumPy's indexing. Integers, slices, `None` and `...` give a view. Arrays of positions and masks then pick from that view.

use std::ops::Bound::{Excluded, Unbounded};

use fusor::{DType, Error, Result};
use fusor_core::ir::Shape;
use fusor_ops::science::numerics::raveled;
use fusor_ops::{Exact, Pick, Tensor};
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyEllipsis, PyInt, PySlice, PyTuple};
use smallvec::SmallVec;

use crate::array::{Access, Array};
use crate::convert;
use crate::errors::{Outcome, guarded, index_error};

enum Item<'py> {
    Position(i128),
    Slice(Bound<'py, PySlice>),
    NewAxis,
    Ellipsis,
    Positions(Tensor),
    Mask(Tensor),
}

impl<'py> Item<'py> {
    fn of(object: &Bound<'py, PyAny>, array: &Array) -> Outcome<Self> {
        if let Ok(slice) = object.cast_exact::<PySlice>() {
            return Ok(Self::Slice(slice.clone()));
        } else if object.is_instance_of::<PyInt>() && !object.is_instance_of::<PyBool>() {
            return Ok(Self::Position(object.extract::<i64>().map_or(i64::MAX.into(), Into::into)));
        } else if object.is_none() {
            return Ok(Self::NewAxis);
        } else if object.is_instance_of::<PyEllipsis>() {
            return Ok(Self::Ellipsis);
        } else if !object.is_instance_of::<Array>()
            && !object.hasattr("__len__")?
            && !object.is_instance_of::<PyBool>()
            && let Ok(position) = object.extract::<i64>()
        {
            return Ok(Self::Position(position.into()));
        }
        match convert::tensor(object, None, Some(array.device)) {
            Ok(mask) if mask.dtype() == DType::Bool => Ok(Self::Mask(mask)),
            Ok(list) if list.dtype().is_integer() => Ok(Self::Positions(list)),
            Ok(list) if list.is_empty() && !object.hasattr("dtype")? => {
                Ok(Self::Positions(list.cast(DType::I64)))
            }
            _ => index_error(
                "an index is an integer, a slice, `...`, `None`, or an array of integers or booleans",
            ),
        }
    }

    /// How many of the array's axes it is for.
    fn axes(&self) -> usize {
        match self {
            Self::Mask(mask) => mask.rank(),
            Self::NewAxis | Self::Ellipsis => 0,
            _ => 1,
        }
    }
}

/// A parsed index.
struct Key {
    /// With all of each axis that an array picks from.
    view: Array,
    /// Each array, and its first axis of the view.
    arrays: Vec<(usize, Tensor)>,
    /// Whether a slice comes between the arrays and integers, which sends the result's new axes to the front.
    is_scattered: bool,
    /// Whether NumPy would give a scalar.
    is_element: bool,
}

impl Key {
    fn of(array: &Array, key: &Bound<'_, PyAny>, wants_view: bool) -> Outcome<Self> {
        let mut items: SmallVec<[Item<'_>; 4]> = match key.cast::<PyTuple>() {
            Ok(tuple) => tuple.iter().map(|own| Item::of(&own, array)).collect::<Outcome<_>>()?,
            Err(_) => smallvec::smallvec![Item::of(key, array)?],
        };
        let (rank, used) = (array.shape.len(), items.iter().map(Item::axes).sum::<usize>());
        if used > rank || items.iter().filter(|own| matches!(own, Item::Ellipsis)).count() > 1 {
            return index_error(format_args!("too many indices for an array of shape {:?}", array.shape));
        }
        let is_single = |own: &Item<'_>| {
            matches!(own, Item::Position(_)) || matches!(own, Item::Positions(own) if own.rank() == 0)
        };
        let is_element = used == rank && items.iter().all(is_single);
        // `a[a.argmax()]` is a view of a row, so the position must be read.
        if wants_view
            && !is_element
            && items.iter().all(|own| is_single(own) || !matches!(own, Item::Positions(_) | Item::Mask(_)))
        {
            for item in &mut items {
                if let Item::Positions(own) = item
                    && !own.node.is_traced()
                    && let Exact::Integer(position) = key.py().detach(|| own.item())?
                {
                    *item = Item::Position(position);
                }
            }
        }

        let (mut picks, mut arrays, mut axis, mut shown) = (SmallVec::<[Pick; 4]>::new(), Vec::new(), 0, 0);
        for item in &items {
            let (whole, before) = (Pick::Range(0, Unbounded, 1), picks.len());
            match item {
                Item::Position(position) => picks.push(Pick::Position(*position)),
                Item::Slice(slice) => picks.push(range(slice, array.shape[axis])?),
                Item::NewAxis => picks.push(Pick::NewAxis),
                Item::Ellipsis => picks.extend(std::iter::repeat_n(whole, rank - used)),
                Item::Mask(mask) if mask.rank() == 0 => {
                    picks.push(Pick::NewAxis);
                    arrays.push((shown, mask.flatten()));
                }
                Item::Mask(mask)
                    if !mask
                        .shape()
                        .iter()
                        .zip(&array.shape[axis..])
                        .all(|(own, len)| own == len || *own == 0) =>
                {
                    return index_error(format_args!(
                        "a mask of shape {:?} does not fit shape {:?} from axis {axis}",
                        mask.shape(),
                        array.shape
                    ));
                }
                Item::Positions(own) | Item::Mask(own) => {
                    picks.extend(std::iter::repeat_n(whole, item.axes()));
                    arrays.push((shown, own.clone()));
                }
            }
            axis += picks[before..].iter().filter(|&&pick| pick != Pick::NewAxis).count();
            shown += picks[before..].iter().filter(|pick| !matches!(pick, Pick::Position(_))).count();
        }
        let is_advanced =
            |own: &Item<'_>| matches!(own, Item::Position(_) | Item::Positions(_) | Item::Mask(_));
        let is_scattered = items
            .iter()
            .skip_while(|own| !is_advanced(own))
            .skip_while(|own| is_advanced(own))
            .any(is_advanced);
        let (shape, map) = fusor_ops::selection(&array.shape, &picks)?;
        Ok(Self { view: array.view(&shape, map)?, arrays, is_scattered, is_element })
    }

    /// The one mask, if it is for the first axes.
    fn only_mask(&self) -> Option<&Tensor> {
        let [(0, mask)] = &self.arrays[..] else { return None };
        Some(mask).filter(|mask| mask.dtype() == DType::Bool && self.view.shape.starts_with(mask.shape()))
    }

    /// It waits for the number that each mask picks.
    fn gathering(&self) -> Outcome<Gathering> {
        let (mut axes, mut lists) = (Shape::new(), Vec::new());
        for (first, own) in &self.arrays {
            match (own.dtype(), own.rank()) {
                (DType::Bool, 1) => lists.push(own.flatnonzero()?),
                (DType::Bool, _) => lists
                    .extend(fusor_ops::science::numerics::unravel_index(&own.flatnonzero()?, own.shape())?),
                _ => lists.push(own.clone()),
            }
            axes.extend(*first..first + lists.len() - axes.len());
        }
        let (start, view) = (if self.is_scattered { 0 } else { axes[0] }, self.view.read()?);
        let others = || (0..view.rank()).filter(|axis| !axes.contains(axis));
        let order =
            Shape::from_iter(others().take(start).chain(axes.iter().copied()).chain(others().skip(start)));
        let arranged = view.permute(&order)?;
        let (merged, positions) = if let [only] = &lists[..] {
            (arranged.clone(), only.clone())
        } else {
            match raveled(&arranged, start, &Vec::from_iter(&lists)) {
                Err(error @ Error::ShapeMismatch { .. }) => return index_error(error),
                found => found?,
            }
        };
        Ok(Gathering { merged, positions, axis: start, arranged: arranged.shape().into(), order })
    }
}

/// The view with the axes that the arrays are for merged into one, and the positions along that.
struct Gathering {
    merged: Tensor,
    positions: Tensor,
    axis: usize,
    /// The shape before the merge, and the view's axes in it.
    arranged: Shape,
    order: Shape,
}

impl Gathering {
    /// The view, from a changed `merged`.
    fn restored(&self, merged: &Tensor) -> Result<Tensor> {
        let mut undone = Shape::from_iter(0..self.order.len());
        undone.sort_by_key(|&axis| self.order[axis]);
        merged.reshape(&self.arranged)?.permute(&undone)
    }
}

/// Python's slices clamp, and one that runs backwards starts at its first bound.
fn range(slice: &Bound<'_, PySlice>, len: usize) -> PyResult<Pick> {
    let found = slice.indices(len as isize)?;
    let [start, stop, step] = [found.start, found.stop, found.step].map(|own| own as i128);
    Ok(match found.slicelength {
        0 => Pick::Range(0, Excluded(0), 1),
        _ if step > 0 => Pick::Range(start, Excluded(stop), step),
        _ => Pick::Range(stop + 1, Excluded(start + 1), step),
    })
}

pub fn get(array: &Array, key: &Bound<'_, PyAny>) -> Outcome<Array> {
    let parsed = Key::of(array, key, true)?;
    let found = match parsed.only_mask() {
        _ if parsed.arrays.is_empty() && !parsed.is_element => return Ok(parsed.view),
        _ if parsed.arrays.is_empty() => parsed.view.read()?,
        Some(mask) => key.py().detach(|| parsed.view.read()?.extract(mask))?,
        None => key.py().detach(|| {
            parsed.gathering().and_then(|own| Ok(own.merged.take(&own.positions, own.axis, None)?))
        })?,
    };
    let is_row = parsed.arrays.iter().all(|own| own.1.rank() == 0) && !parsed.is_element;
    Ok(if is_row { Array::new(found).read_only("a part at a traced position") } else { Array::result(found) })
}

pub fn set(array: &Array, key: &Bound<'_, PyAny>, value: &Bound<'_, PyAny>) -> Outcome<()> {
    if array.access == Access::Scalar {
        // A view of a scalar has a cell of its own, so the write is made on a copy.
        let own = Array::new(array.read()?);
        return set(&own, key, value).and_then(|()| array.write(&own.read()?));
    }
    array.check_writable()?;
    let parsed = Key::of(array, key, false)?;
    // `a[1:] += b` ends by assigning the view that it has already written through.
    if parsed.arrays.is_empty()
        && value.cast_exact::<Array>().is_ok_and(|own| own.get().is_same_view(&parsed.view))
    {
        return Ok(());
    }
    let value = convert::tensor(value, Some(array.dtype), Some(array.device))?;
    parsed.view.write(&match parsed.only_mask() {
        _ if parsed.arrays.is_empty() => value,
        Some(mask) => parsed.view.read()?.place(mask, &value)?,
        None => {
            let own = parsed.gathering()?;
            own.restored(&own.merged.put(&own.positions, &value, own.axis, None)?)?
        }
    })
}

/// NumPy's `add.at`.
#[pyfunction]
fn add_at(array: &Array, key: &Bound<'_, PyAny>, value: &Bound<'_, PyAny>) -> PyResult<()> {
    guarded("add.at", || {
        let (parsed, value) =
            (Key::of(array, key, false)?, convert::tensor(value, Some(array.dtype), Some(array.device))?);
        if array.dtype == DType::Bool {
            return crate::errors::type_error("add.at takes numbers, not booleans");
        } else if parsed.arrays.is_empty() {
            return parsed.view.write(&parsed.view.read()?.update(
                &[],
                fusor_core::ir::Binary::Add,
                &value,
            )?);
        }
        let own = parsed.gathering()?;
        parsed.view.write(&own.restored(&own.merged.scatter_add(
            &own.positions,
            &value,
            own.axis,
            None,
        )?)?)
    })
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    crate::add_functions!(module: add_at)
}
