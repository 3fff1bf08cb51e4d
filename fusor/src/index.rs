//! Reading and writing the elements that indices, masks or slices pick. A write that fails leaves the
//! array as it was.

use fusor_ops::science::numerics::{raveled, written_at};

use crate::slice::picks;
use crate::wrappers::tensors;
use crate::{Array, Element, Int, Integer, Number, Operand, OutOfRange, Result, SliceItem};

wrappers! { impl<T: Element> Array<T>:
    /// The slices at `indices` along `axis`, whose place in the shape `indices`' axes take. Negative
    /// indices count from the end.
    ///
    /// Checking the indices waits for them to be computed, unless their bounds are known: for host data
    /// of up to 2²⁰ elements, `arange`, `Rng::integers`, `argmax`, `argsort` and the like, and for
    /// views and casts of those. What the check finds stays with `indices` and its clones, so only their
    /// first use waits. [`take_with`](Self::take_with) never waits.
    ///
    /// ```
    /// # use fusor::prelude::*;
    /// let table = Array::arange(0, 6, 1)?.reshape([3, 2])?;
    /// let rows = Array::from_slice(&[-1, 0], [2])?;
    /// assert_eq!(table.take(&rows, 0)?.to_string(), "[[4 5]\n [0 1]]");
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// If `axis` or an index is out of range, or the devices differ.
    pub fn take<I: Integer>(&self, indices: &Array<I>, axis: impl Int) -> Result<Self> =
        self.tensor.take(&indices.tensor, self.axis(axis)?, None);

    /// As [`take`](Self::take), with a rule for indices outside the axis in place of the check.
    ///
    /// ```
    /// # use fusor::{OutOfRange, prelude::*};
    /// let (a, indices) = (Array::arange(10, 13, 1)?, Array::from_slice(&[-1, 4], [2])?);
    /// assert_eq!(a.take_with(&indices, 0, OutOfRange::Clip)?.to_vec()?, [10, 12]);
    /// assert_eq!(a.take_with(&indices, 0, OutOfRange::Wrap)?.to_vec()?, [12, 11]);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// If `axis` is out of range or empty, or the devices differ.
    pub fn take_with<I: Integer>(
        &self, indices: &Array<I>, axis: impl Int, rule: OutOfRange,
    ) -> Result<Self> =
        self.tensor.take(&indices.tensor, self.axis(axis)?, Some(rule));

    /// NumPy's `a[rows, columns]`, with an array of `indices` for each of the first axes. Those broadcast together, and are
    /// checked as by [`take`](Self::take).
    ///
    /// ```
    /// # use fusor::prelude::*;
    /// let table = Array::arange(0, 6, 1)?.reshape([2, 3])?;
    /// let (rows, columns) = (Array::from_slice(&[0, 1], [2])?, Array::from_slice(&[2, -3], [2])?);
    /// assert_eq!(table.take_at(&[&rows, &columns])?.to_vec()?, [2, 3]);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// If an index is out of range, there are more arrays than axes or none, they do not broadcast, or the devices differ.
    pub fn take_at<I: Integer>(&self, indices: &[impl AsRef<Array<I>>]) -> Result<Self> =
        raveled(&self.tensor, 0, &tensors(indices)).and_then(|(merged, positions)| merged.take(&positions, 0, None));

    /// NumPy's `a[rows, columns] = values`: [`put`](Self::put) at the places of [`take_at`](Self::take_at).
    ///
    /// ```
    /// # use fusor::prelude::*;
    /// let (mut a, both) = (Array::<i32>::zeros([2, 2])?, Array::arange(0, 2, 1)?);
    /// a.put_at(&[&both, &both], 7)?;
    /// assert_eq!(a.to_vec()?, [7, 0, 0, 7]);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn put_at<I: Integer>(&mut self, indices: &[impl AsRef<Array<I>>], values: impl Operand<T>) -> Result<()> =
        self.set(written_at(&self.tensor, &tensors(indices), |x, at| x.put(at, &self.operand(&values), 0, None)));

    /// From each line along `axis`, the elements at that line's own `indices`, which have the array's
    /// rank and broadcast with it along the other axes. They are checked as by [`take`](Self::take).
    ///
    /// ```
    /// # use fusor::prelude::*;
    /// let a = Array::from_vec(vec![3, 9, 4, 8, 1, 5], [2, 3])?;
    /// assert_eq!(a.take_along_axis(&a.argmax(Keep(1))?, 1)?.to_vec()?, [9, 8]);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// If `axis` or an index is out of range, the shapes do not fit, or the devices differ.
    pub fn take_along_axis<I: Integer>(&self, indices: &Array<I>, axis: impl Int) -> Result<Self> =
        self.tensor.take_along_axis(&indices.tensor, self.axis(axis)?, None);

    /// As [`take_along_axis`](Self::take_along_axis), with a rule for indices outside the axis in place
    /// of the check.
    ///
    /// ```
    /// # use fusor::{OutOfRange, prelude::*};
    /// let (a, indices) = (Array::arange(0, 4, 1)?.reshape([2, 2])?, Array::from_vec(vec![3, 2], [2, 1])?);
    /// assert_eq!(a.take_along_axis_with(&indices, 1, OutOfRange::Wrap)?.to_vec()?, [1, 2]);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn take_along_axis_with<I: Integer>(
        &self, indices: &Array<I>, axis: impl Int, rule: OutOfRange,
    ) -> Result<Self> =
        self.tensor.take_along_axis(&indices.tensor, self.axis(axis)?, Some(rule));

    /// Writes `value`, an array or a scalar, to the part that [`s!`](crate::s) describes.
    ///
    /// The write is in place if nothing else shares the array's memory. Clones and views made
    /// earlier keep the old elements, so `value` may overlap what it replaces. `a.slice(..)?.assign(..)`
    /// changes only that slice; to change `a` through one, use [`slice_mut`](Self::slice_mut).
    ///
    /// ```
    /// # use fusor::prelude::*;
    /// let mut a = Array::arange(0, 5, 1)?;
    /// a.assign(s![1..], a.slice(s![..-1])?)?;
    /// a.assign(s![0], 9)?;
    /// assert_eq!(a.to_vec()?, [9, 0, 1, 2, 3]);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// As [`slice`](Self::slice), and if `value` does not broadcast to the part or the devices differ.
    pub fn assign(&mut self, items: impl AsRef<[SliceItem]>, value: impl Operand<T>) -> Result<()> =
        self.set(self.tensor.assign(&picks(items.as_ref()), &self.operand(&value)));

    /// Writes `values` to the slices at `indices` along `axis`: NumPy's `a[indices] = values`. An index
    /// that repeats gets the last of its values.
    ///
    /// `values` broadcasts to the shape that [`take`](Self::take) would give, and the indices are
    /// checked as there. It costs the slices written, and on a GPU a sort of the indices. The write is in
    /// place if nothing else shares the array's memory; otherwise the array is copied first.
    ///
    /// ```
    /// # use fusor::prelude::*;
    /// let mut a = Array::<i32>::zeros([3])?;
    /// a.put(&Array::from_slice(&[2, 0, 2], [3])?, Array::from_slice(&[7, 8, 9], [3])?, 0)?;
    /// assert_eq!(a.to_vec()?, [8, 0, 9]);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// If `axis` or an index is out of range, `values` does not broadcast, or the devices differ.
    pub fn put<I: Integer>(
        &mut self, indices: &Array<I>, values: impl Operand<T>, axis: impl Int,
    ) -> Result<()> =
        self.set(self.tensor.put(&indices.tensor, &self.operand(&values), self.axis(axis)?, None));

    /// As [`put`](Self::put), with a rule for indices outside the axis in place of the check.
    ///
    /// ```
    /// # use fusor::{OutOfRange, prelude::*};
    /// let mut a = Array::<i32>::zeros([3])?;
    /// a.put_with(&Array::scalar(4)?, 9, 0, OutOfRange::Wrap)?;
    /// assert_eq!(a.to_vec()?, [0, 9, 0]);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn put_with<I: Integer>(
        &mut self, indices: &Array<I>, values: impl Operand<T>, axis: impl Int, rule: OutOfRange,
    ) -> Result<()> =
        self.set(self.tensor.put(&indices.tensor, &self.operand(&values), self.axis(axis)?, Some(rule)));

    /// The coordinates of the `n` elements that are true or other than 0, in row-major order, with
    /// shape `[n, ndim]`: NumPy's `argwhere`. It waits for `n`.
    ///
    /// ```
    /// # use fusor::prelude::*;
    /// let a = Array::from_vec(vec![0, 7, 8, 0], [2, 2])?;
    /// assert_eq!(a.nonzero()?.to_string(), "[[0 1]\n [1 0]]");
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// If the array has more than `u32::MAX` elements, or the device fails.
    pub fn nonzero(&self) -> Result<Array<u32>> = self.tensor.nonzero();

    /// As [`nonzero`](Self::nonzero), with a row-major position for each element.
    ///
    /// ```
    /// # use fusor::prelude::*;
    /// let a = Array::from_vec(vec![0, 7, 8, 0], [2, 2])?;
    /// assert_eq!(a.flatnonzero()?.to_vec()?, [1, 2]);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn flatnonzero(&self) -> Result<Array<u32>> = self.tensor.flatnonzero();

    /// The elements where `mask` is true, in row-major order: NumPy's `a[mask]`. A mask of only the
    /// leading axes picks whole slices. It waits for their number.
    ///
    /// ```
    /// # use fusor::prelude::*;
    /// let a = Array::from_vec(vec![3, -1, -4, 1], [2, 2])?;
    /// assert_eq!(a.extract(&a.gt(0)?)?.to_vec()?, [3, 1]);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// If the array's shape does not begin with the mask's, the devices differ, or the device fails.
    pub fn extract(&self, mask: &Array<bool>) -> Result<Self> = self.tensor.extract(&mask.tensor);

    /// The slices along `axis` where the 1-d `mask` is true. It waits for their number.
    ///
    /// ```
    /// # use fusor::prelude::*;
    /// let a = Array::arange(0, 6, 1)?.reshape([2, 3])?;
    /// let mask = Array::from_slice(&[true, false, true], [3])?;
    /// assert_eq!(a.compress(&mask, 1)?.to_string(), "[[0 2]\n [3 5]]");
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// If `axis` is out of range or not of the mask's length, the devices differ, or the device fails.
    pub fn compress(&self, mask: &Array<bool>, axis: impl Int) -> Result<Self> =
        self.tensor.compress(&mask.tensor, self.axis(axis)?);

    /// Where `mask` is true, writes the element of `value` at the same position. Both broadcast to the
    /// array's shape, and nothing waits.
    ///
    /// ```
    /// # use fusor::prelude::*;
    /// let mut a = Array::from_slice(&[3, -1, -4], [3])?;
    /// a.putmask(&a.lt(0)?, 0)?;
    /// assert_eq!(a.to_vec()?, [3, 0, 0]);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// If either does not broadcast to the array's shape, or the devices differ.
    pub fn putmask(&mut self, mask: &Array<bool>, value: impl Operand<T>) -> Result<()> =
        self.set(self.tensor.putmask(&mask.tensor, &self.operand(&value)));

    /// Writes `values` in order to where `mask` is true: NumPy's `a[mask] = values`, and the inverse of
    /// [`extract`](Self::extract). With more than one value or slice, it waits to check their number.
    ///
    /// ```
    /// # use fusor::prelude::*;
    /// let mut a = Array::from_slice(&[3, -1, -4], [3])?;
    /// a.place(&a.lt(0)?, Array::from_slice(&[10, 20], [2])?)?;
    /// assert_eq!(a.to_vec()?, [3, 10, 20]);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// As `extract`, and if `values` does not broadcast to what that would give.
    pub fn place(&mut self, mask: &Array<bool>, values: impl Operand<T>) -> Result<()> =
        self.set(self.tensor.place(&mask.tensor, &self.operand(&values)));

    /// Each matrix of the last two axes with zeros above diagonal `k`. The main diagonal is 0, and
    /// those above it are positive.
    ///
    /// ```
    /// # use fusor::prelude::*;
    /// let a = Array::arange(1, 5, 1)?.reshape([2, 2])?;
    /// assert_eq!(a.tril(0)?.to_vec()?, [1, 0, 3, 4]);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// If the array has fewer than two axes.
    pub fn tril(&self, k: impl Int) -> Result<Self> = self.tensor.tril(k.widen());

    /// Each matrix with zeros below diagonal `k`, as [`tril`](Self::tril) has them above.
    ///
    /// ```
    /// # use fusor::prelude::*;
    /// let a = Array::arange(1, 5, 1)?.reshape([2, 2])?;
    /// assert_eq!(a.triu(1)?.to_vec()?, [0, 2, 0, 0]);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn triu(&self, k: impl Int) -> Result<Self> = self.tensor.triu(k.widen());

    /// The square matrix with the flattened array on diagonal `k`, and zeros elsewhere.
    ///
    /// ```
    /// # use fusor::prelude::*;
    /// assert_eq!(Array::arange(1, 3, 1)?.diagflat(0)?.to_string(), "[[1 0]\n [0 2]]");
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// If the matrix would be too large.
    pub fn diagflat(&self, k: impl Int) -> Result<Self> = self.tensor.diagflat(k.widen());
}

wrappers! { impl<T: Number> Array<T>:
    /// Adds `values` to the slices at `indices` along `axis`: NumPy's `add.at`. An index that repeats
    /// gets every one of its values, in an order that is the same on each run.
    ///
    /// `values` broadcasts to the shape that [`take`](Self::take) would give, and the indices are
    /// checked as there.
    ///
    /// To add floats a GPU sorts the indices, unless they were made from sorted host data. So keep indices
    /// that you use again. From their second use with an axis of one length, they and their clones hold
    /// their sorted order and where each position's values start: at most about 8 bytes for each index, freed
    /// with them. The CPU keeps the starts of indices that are sorted. None of this changes a bit of a sum.
    ///
    /// ```
    /// # use fusor::prelude::*;
    /// let mut counts = Array::<u32>::zeros([3])?;
    /// counts.scatter_add(&Array::from_slice(&[2, 0, 2], [3])?, 1, 0)?;
    /// assert_eq!(counts.to_vec()?, [1, 0, 2]);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// If `axis` or an index is out of range, `values` does not broadcast, or the devices differ.
    pub fn scatter_add<I: Integer>(
        &mut self, indices: &Array<I>, values: impl Operand<T>, axis: impl Int,
    ) -> Result<()> =
        self.set(self.tensor.scatter_add(&indices.tensor, &self.operand(&values), self.axis(axis)?, None));

    /// NumPy's `add.at(a, (rows, columns), values)`: [`scatter_add`](Self::scatter_add) at the places of
    /// [`take_at`](Self::take_at).
    ///
    /// ```
    /// # use fusor::prelude::*;
    /// let (mut a, twice) = (Array::<i32>::zeros([2, 2])?, Array::from_slice(&[1, 1], [2])?);
    /// a.scatter_add_at(&[&twice, &twice], 3)?;
    /// assert_eq!(a.to_vec()?, [0, 0, 0, 6]);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn scatter_add_at<I: Integer>(&mut self, indices: &[impl AsRef<Array<I>>], values: impl Operand<T>) -> Result<()> =
        self.set(written_at(&self.tensor, &tensors(indices), |x, at| x.scatter_add(at, &self.operand(&values), 0, None)));

    /// As [`scatter_add`](Self::scatter_add), with a rule for indices outside the axis in place of the
    /// check.
    ///
    /// ```
    /// # use fusor::{OutOfRange, prelude::*};
    /// let mut counts = Array::<u32>::zeros([3])?;
    /// counts.scatter_add_with(&Array::from_slice(&[-5, 2, 9], [3])?, 1, 0, OutOfRange::Clip)?;
    /// assert_eq!(counts.to_vec()?, [1, 0, 2]);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn scatter_add_with<I: Integer>(
        &mut self, indices: &Array<I>, values: impl Operand<T>, axis: impl Int, rule: OutOfRange,
    ) -> Result<()> = self.set(
        self.tensor.scatter_add(&indices.tensor, &self.operand(&values), self.axis(axis)?, Some(rule)),
    );
}
