//! Operations that depend on the order of elements, or put them in order: scans, sorts, runs and sets.

use fusor_core::ir::Reduction::{Max, Min, Prod, Sum};

use crate::{Array, Element, Int, Integer, Number, Operand, Real, Result, Side};

wrappers! { impl<T: Number> Array<T>:
    /// The running sum along `axis`. Its type and accuracy are those of [`sum`](Self::sum).
    ///
    /// The running sum of weights that are not negative never falls, and never moves at a zero. So it
    /// is a table for [`searchsorted`](Self::searchsorted).
    ///
    /// ```
    /// # use fusor::prelude::*;
    /// let a = Array::from_vec(vec![1i32, 2, 3, 4], [2, 2])?;
    /// assert_eq!(a.cumsum(0)?.to_vec()?, [1, 2, 4, 6]);
    /// assert_eq!(a.flatten().cumsum(0)?.to_vec()?, [1, 3, 6, 10]);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// If `axis` is out of range, as for every running operation.
    pub fn cumsum(&self, axis: impl Int) -> Result<Array<T::Sum>> = self.tensor.cumsum(self.axis(axis)?);

    /// The running product along `axis`. Its type and range are those of [`prod`](Self::prod).
    ///
    /// ```
    /// # use fusor::prelude::*;
    /// assert_eq!(Array::arange(1i32, 5, 1)?.cumprod(0)?.to_vec()?, [1, 2, 6, 24]);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn cumprod(&self, axis: impl Int) -> Result<Array<T::Sum>> = self.tensor.cumprod(self.axis(axis)?);

    /// The sum of the slices along `axis` from each of `starts` up to the next, or to the end: NumPy's `add.reduceat`, except that
    /// an empty segment gives 0. It waits to check `starts` the first time that it sees them.
    ///
    /// ```
    /// # use fusor::prelude::*;
    /// let a = Array::from_vec(vec![1.0f32, 2.0, 3.0, 4.0], [4])?;
    /// assert_eq!(a.sum_segments(&Array::from_vec(vec![0u32, 1, 1], [3])?, 0)?.to_vec()?, [1.0, 0.0, 9.0]);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// If `axis` is out of range, `starts` is not 1-d, falls or is out of range, or the devices differ.
    pub fn sum_segments<I: crate::Integer>(&self, starts: &Array<I>, axis: impl Int) -> Result<Array<T::Sum>> =
        self.tensor.sum_segments(&starts.tensor, self.axis(axis)?);

    /// Sums each run of slices along `axis` whose `keys` are equal, and returns each run's key and
    /// sum. It waits for the number of runs.
    ///
    /// As in ArrayFire, only neighbours make a run: to group equal keys wherever they are, sort by key
    /// first. The type and accuracy are those of [`sum`](Self::sum).
    ///
    /// ```
    /// # use fusor::prelude::*;
    /// let keys = Array::from_slice(&[7, 7, 2, 7], [4])?;
    /// let (keys, sums) = Array::arange(1i32, 5, 1)?.sum_by_key(&keys, 0)?;
    /// assert_eq!(keys.to_vec()?, [7, 2, 7]);
    /// assert_eq!(sums.to_vec()?, [3, 3, 4]);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// If `axis` is out of range, `keys` is not 1-d and of its length, the devices differ, or the
    /// device fails.
    pub fn sum_by_key<K: Element>(
        &self, keys: &Array<K>, axis: impl Int,
    ) -> Result<(Array<K>, Array<T::Sum>)> =
        self.tensor.reduce_by_key(Sum, &keys.tensor, self.axis(axis)?);

    /// The product of each run, as [`sum_by_key`](Self::sum_by_key) gives its sum.
    ///
    /// ```
    /// # use fusor::prelude::*;
    /// let keys = Array::from_slice(&[0, 0, 1, 1], [4])?;
    /// assert_eq!(Array::arange(1i32, 5, 1)?.prod_by_key(&keys, 0)?.1.to_vec()?, [2, 12]);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn prod_by_key<K: Element>(
        &self, keys: &Array<K>, axis: impl Int,
    ) -> Result<(Array<K>, Array<T::Sum>)> =
        self.tensor.reduce_by_key(Prod, &keys.tensor, self.axis(axis)?);
}

wrappers! { impl<T: Integer> Array<T>:
    /// [`cumsum`](Self::cumsum) in the elements' own type, in which it wraps.
    ///
    /// ```
    /// # use fusor::prelude::*;
    /// assert_eq!(Array::from_slice(&[200u8, 100], [2])?.wrapping_cumsum(0)?.to_vec()?, [200, 44]);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn wrapping_cumsum(&self, axis: impl Int) -> Result<Self> =
        self.tensor.running(Sum, self.axis(axis)?);

    /// [`cumprod`](Self::cumprod) in the elements' own type, in which it wraps.
    ///
    /// ```
    /// # use fusor::prelude::*;
    /// assert_eq!(Array::from_slice(&[20u8, 15], [2])?.wrapping_cumprod(0)?.to_vec()?, [20, 44]);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn wrapping_cumprod(&self, axis: impl Int) -> Result<Self> =
        self.tensor.running(Prod, self.axis(axis)?);
}

wrappers! { impl<T: Element> Array<T>:
    /// The least element so far along `axis`: NumPy's `minimum.accumulate`. NaN propagates.
    ///
    /// ```
    /// # use fusor::prelude::*;
    /// assert_eq!(Array::from_slice(&[3, 4, 1, 2], [4])?.cummin(0)?.to_vec()?, [3, 3, 1, 1]);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn cummin(&self, axis: impl Int) -> Result<Self> = self.tensor.running(Min, self.axis(axis)?);

    /// The greatest element so far along `axis`: NumPy's `maximum.accumulate`. NaN propagates.
    ///
    /// ```
    /// # use fusor::prelude::*;
    /// assert_eq!(Array::from_slice(&[3, 4, 1, 5], [4])?.cummax(0)?.to_vec()?, [3, 4, 4, 5]);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn cummax(&self, axis: impl Int) -> Result<Self> = self.tensor.running(Max, self.axis(axis)?);

    /// Each element less the one before it along `axis`, `n` times over, which shortens the axis by
    /// `n` or empties it. Integers wrap, and `bool`s give whether they differ.
    ///
    /// ```
    /// # use fusor::prelude::*;
    /// let squares = Array::from_slice(&[1, 4, 9, 16], [4])?;
    /// assert_eq!(squares.diff(1, 0)?.to_vec()?, [3, 5, 7]);
    /// assert_eq!(squares.diff(2, 0)?.to_vec()?, [2, 2]);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// If `axis` is out of range.
    pub fn diff(&self, n: usize, axis: impl Int) -> Result<Self> = Ok(self.tensor.diff(n, self.axis(axis)?));

    /// The elements in rising order along `axis`, with NaN last. Complex numbers are ordered by their
    /// real parts, then by their imaginary parts.
    ///
    /// ```
    /// # use fusor::prelude::*;
    /// let a = Array::from_vec(vec![3, 1, 2, 9, 0, 5], [2, 3])?;
    /// assert_eq!(a.sort(-1)?.to_vec()?, [1, 2, 3, 0, 5, 9]);
    /// assert_eq!(a.sort(-1)?.flip(-1)?.to_vec()?, [3, 2, 1, 9, 5, 0]);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// If `axis` is out of range, or longer than `u32::MAX`.
    pub fn sort(&self, axis: impl Int) -> Result<Self> = self.tensor.sort(self.axis(axis)?);

    /// The positions along `axis` that [`sort`](Self::sort) the array. Equal elements keep their order.
    ///
    /// ```
    /// # use fusor::prelude::*;
    /// let ages = Array::from_slice(&[30, 10, 30, 20], [4])?;
    /// let order = ages.argsort(0)?;
    /// assert_eq!(order.to_vec()?, [1, 3, 0, 2]);
    /// assert_eq!(ages.take(&order, 0)?.to_vec()?, [10, 20, 30, 30]);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// As [`sort`](Self::sort).
    pub fn argsort(&self, axis: impl Int) -> Result<Array<u32>> = self.tensor.argsort(self.axis(axis)?);

    /// The `k` greatest elements along `axis`, from the greatest down, and their positions. NaN is
    /// greater than any number, and of equal elements the first comes first.
    ///
    /// ```
    /// # use fusor::prelude::*;
    /// let (values, positions) = Array::from_slice(&[3, 9, 4, 9], [4])?.top_k(3, 0)?;
    /// assert_eq!(values.to_vec()?, [9, 9, 4]);
    /// assert_eq!(positions.to_vec()?, [1, 3, 2]);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// As [`sort`](Self::sort), and if the axis is shorter than `k`.
    pub fn top_k(&self, k: usize, axis: impl Int) -> Result<(Self, Array<u32>)> =
        self.tensor.top_k(k, self.axis(axis)?);

    /// Where each of `values` would go in this array, which must be in the order of
    /// [`sort`](Self::sort). That is not checked.
    ///
    /// If the array is 1-d, `values` has any shape. Otherwise each line along the last axis is
    /// searched for its own line of `values`, and the axes before broadcast.
    ///
    /// ```
    /// # use fusor::{Side, prelude::*};
    /// let (sorted, values) = (Array::from_slice(&[1, 2, 2, 5], [4])?, Array::from_slice(&[2, 9], [2])?);
    /// assert_eq!(sorted.searchsorted(&values, Side::Left)?.to_vec()?, [1, 4]);
    /// assert_eq!(sorted.searchsorted(&values, Side::Right)?.to_vec()?, [3, 4]);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// If the array is 0-d or its last axis longer than `u32::MAX`, the axes before do not broadcast,
    /// or the devices differ.
    pub fn searchsorted(&self, values: impl Operand<T>, side: Side) -> Result<Array<u32>> =
        self.tensor.searchsorted(&self.operand(&values), side);

    /// The least element of each run, as [`sum_by_key`](Self::sum_by_key) gives its sum. NaN propagates.
    ///
    /// ```
    /// # use fusor::prelude::*;
    /// let keys = Array::from_slice(&[0, 0, 1, 1], [4])?;
    /// assert_eq!(Array::arange(1, 5, 1)?.min_by_key(&keys, 0)?.1.to_vec()?, [1, 3]);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn min_by_key<K: Element>(&self, keys: &Array<K>, axis: impl Int) -> Result<(Array<K>, Self)> =
        self.tensor.reduce_by_key(Min, &keys.tensor, self.axis(axis)?);

    /// The greatest element of each run, as [`sum_by_key`](Self::sum_by_key) gives its sum. NaN
    /// propagates.
    ///
    /// ```
    /// # use fusor::prelude::*;
    /// let keys = Array::from_slice(&[0, 0, 1, 1], [4])?;
    /// assert_eq!(Array::arange(1, 5, 1)?.max_by_key(&keys, 0)?.1.to_vec()?, [2, 4]);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn max_by_key<K: Element>(&self, keys: &Array<K>, axis: impl Int) -> Result<(Array<K>, Self)> =
        self.tensor.reduce_by_key(Max, &keys.tensor, self.axis(axis)?);

    /// The distinct elements, sorted. All NaNs count as one. It waits for their number.
    ///
    /// ```
    /// # use fusor::prelude::*;
    /// assert_eq!(Array::from_vec(vec![3, 1, 3, 2], [2, 2])?.unique()?.to_vec()?, [1, 2, 3]);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// If the array has more than `u32::MAX` elements, or the device fails.
    pub fn unique(&self) -> Result<Self> = self.tensor.unique();

    /// The [`unique`](Self::unique) elements, and how often each occurs.
    ///
    /// ```
    /// # use fusor::prelude::*;
    /// let (values, counts) = Array::from_slice(&[3, 1, 3, 3], [4])?.unique_counts()?;
    /// assert_eq!((values.to_vec()?, counts.to_vec()?), (vec![1, 3], vec![1, 3]));
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// As `unique`.
    pub fn unique_counts(&self) -> Result<(Self, Array<u32>)> = self.tensor.unique_counts();

    /// The [`unique`](Self::unique) elements, and in the array's shape each element's position among
    /// them.
    ///
    /// ```
    /// # use fusor::prelude::*;
    /// let (values, inverse) = Array::from_slice(&[30, 10, 30], [3])?.unique_inverse()?;
    /// assert_eq!(inverse.to_vec()?, [1, 0, 1]);
    /// assert_eq!(values.take(&inverse, 0)?.to_vec()?, [30, 10, 30]);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// As `unique`.
    pub fn unique_inverse(&self) -> Result<(Self, Array<u32>)> = self.tensor.unique_inverse();

    /// The [`unique`](Self::unique) elements of the two arrays together.
    ///
    /// ```
    /// # use fusor::prelude::*;
    /// let (a, b) = (Array::from_slice(&[3, 1, 3], [3])?, Array::from_slice(&[4, 3], [2])?);
    /// assert_eq!(a.union1d(&b)?.to_vec()?, [1, 3, 4]);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// As `unique`, and if the devices differ.
    pub fn union1d(&self, other: &Self) -> Result<Self> = self.tensor.union1d(&other.tensor);

    /// The [`unique`](Self::unique) elements that are also in `other`.
    ///
    /// ```
    /// # use fusor::prelude::*;
    /// let (a, b) = (Array::from_slice(&[3, 1, 3], [3])?, Array::from_slice(&[4, 3], [2])?);
    /// assert_eq!(a.intersect1d(&b)?.to_vec()?, [3]);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// As `unique`, and if the devices differ.
    pub fn intersect1d(&self, other: &Self) -> Result<Self> = self.tensor.intersect1d(&other.tensor);

    /// The [`unique`](Self::unique) elements that are not in `other`.
    ///
    /// ```
    /// # use fusor::prelude::*;
    /// let (a, b) = (Array::from_slice(&[3, 1, 3], [3])?, Array::from_slice(&[4, 3], [2])?);
    /// assert_eq!(a.setdiff1d(&b)?.to_vec()?, [1]);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// As `unique`, and if the devices differ.
    pub fn setdiff1d(&self, other: &Self) -> Result<Self> = self.tensor.setdiff1d(&other.tensor);

    /// Whether each element equals any of `members`; NaN equals none. Nothing waits.
    ///
    /// ```
    /// # use fusor::prelude::*;
    /// let (a, b) = (Array::from_slice(&[3, 1, 3], [3])?, Array::from_slice(&[4, 3], [2])?);
    /// assert_eq!(a.isin(&b)?.to_vec()?, [true, false, true]);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// If there are more than `u32::MAX` members, or the devices differ.
    pub fn isin(&self, members: &Self) -> Result<Array<bool>> = self.tensor.isin(&members.tensor);
}

wrappers! { impl<T: Real> Array<T>:
    /// The `k` least elements along `axis`, from the least up, and their positions: the start of a [`sort`](Self::sort).
    ///
    /// ```
    /// # use fusor::prelude::*;
    /// let (values, positions) = Array::from_slice(&[4, 3, 9, 3], [4])?.bottom_k(3, 0)?;
    /// assert_eq!((values.to_vec()?, positions.to_vec()?), (vec![3, 3, 4], vec![1, 3, 0]));
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// As [`top_k`](Self::top_k).
    pub fn bottom_k(&self, k: usize, axis: impl Int) -> Result<(Self, Array<u32>)> =
        self.tensor.bottom_k(k, self.axis(axis)?);
}
