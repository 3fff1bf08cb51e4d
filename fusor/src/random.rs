//! Random arrays.

use std::fmt;
use std::ops::{Bound, RangeBounds};

#[doc(inline)]
pub use fusor_ops::science::Replace;
use fusor_ops::{Draw, Generator, Tensor};

use crate::elementwise::source;
use crate::{Array, DType, Element, Float, Integer, Operand, Result, Shape, get_active_device};

/// A source of random arrays, made lazily on the active device. It is not for cryptography.
///
/// Each element is Philox 4×32-10 of the seed, the number of the draw and the element's position. So
/// [`uniform`](Self::uniform) and [`integers`](Self::integers) give the same bits on every backend,
/// in whatever order the arrays are read.
///
/// ```
/// # use fusor::prelude::*;
/// let mut rng = Rng::new(7);
/// let (first, second) = (rng.uniform::<f32>([4])?, rng.uniform::<f32>([4])?);
/// assert_ne!(first.to_vec()?, second.to_vec()?);
/// assert_eq!(first.to_vec()?, Rng::new(7).uniform::<f32>([4])?.to_vec()?);
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone)]
pub struct Rng(pub(crate) Generator);

impl Rng {
    /// A generator that has made no draw yet.
    pub fn new(seed: u64) -> Self {
        Self(Generator::new(seed, 0))
    }

    /// Stream number `index` of those that this generator has at its present place, for a thread or a rank. Each is
    /// independent of the others and of this one, and a clone gives the same streams.
    ///
    /// ```
    /// # use fusor::prelude::*;
    /// let rank = 3;
    /// let mut own = Rng::new(7).stream(rank);
    /// assert_ne!(own.uniform::<f32>([4])?.to_vec()?, Rng::new(7).stream(2).uniform::<f32>([4])?.to_vec()?);
    /// # Ok::<(), Error>(())
    /// ```
    #[must_use]
    pub fn stream(&self, index: u64) -> Self {
        Self(self.0.stream(index))
    }

    /// `count` new [streams](Self::stream). This counts as a draw, so the next call gives others.
    ///
    /// # Errors
    /// In a loop's body, as any draw from a generator that is not in its state.
    pub fn spawn(&mut self, count: usize) -> Result<Vec<Self>> {
        let streams = (0..count as u64).map(|index| self.stream(index)).collect();
        self.0.advance(1).map(|()| streams)
    }

    fn draw(
        &mut self,
        dtype: DType,
        shape: &[usize],
        make: impl FnOnce(Draw<'_>) -> Result<Tensor>,
    ) -> Result<Tensor> {
        self.0.draw(get_active_device()?.0, dtype, shape, make)
    }
}

impl PartialEq for Rng {
    fn eq(&self, other: &Self) -> bool {
        (self.0.seed, self.0.draws) == (other.0.seed, other.0.draws)
    }
}

impl Eq for Rng {}

impl fmt::Debug for Rng {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Rng").field("seed", &self.0.seed).field("draws", &self.0.draws).finish()
    }
}

// A draw counts only once it has been made, so a panic cannot leave it half done.
impl std::panic::UnwindSafe for Rng {}
impl std::panic::RefUnwindSafe for Rng {}

wrappers! { impl Rng:
    /// Numbers spread evenly over `[0, 1)`.
    ///
    /// ```
    /// # use fusor::prelude::*;
    /// let a = Rng::new(1).uniform::<f32>([100])?;
    /// assert!(a.to_vec()?.iter().all(|x| (0.0..1.0).contains(x)));
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// As [`Array::from_vec`]. A draw that fails does not count.
    pub fn uniform<T: Float>(&mut self, shape: impl Shape) -> Result<Array<T>> =
        self.draw(T::DTYPE, &shape.to_dims(), |draw| draw.uniform());

    /// Normal numbers of mean 0 and variance 1. They agree between backends to rounding.
    ///
    /// ```
    /// # use fusor::prelude::*;
    /// let a = Rng::new(1).normal::<f32>([10_000])?;
    /// assert!((a.std(.., 0)?.item()? - 1.0).abs() < 0.05);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// As [`uniform`](Self::uniform).
    pub fn normal<T: Float>(&mut self, shape: impl Shape) -> Result<Array<T>> =
        self.draw(T::DTYPE, &shape.to_dims(), |draw| draw.normal());

    /// Integers spread evenly over `range`, with a bias below one part in 2³².
    ///
    /// ```
    /// # use fusor::prelude::*;
    /// let dice = Rng::new(1).integers(1..7, [100])?;
    /// assert!(dice.to_vec()?.iter().all(|die| (1..7).contains(die)));
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// If `range` is empty, and as [`uniform`](Self::uniform).
    pub fn integers<T: Integer>(
        &mut self, range: impl RangeBounds<T>, shape: impl Shape,
    ) -> Result<Array<T>> =
        self.draw(T::DTYPE, &shape.to_dims(), |draw| draw.integers(ends(range)));

    /// The numbers from 0 to below `len` in a random order. To shuffle an array, [`take`](Array::take) it at these.
    ///
    /// ```
    /// # use fusor::prelude::*;
    /// assert_eq!(Rng::new(1).permutation(4)?.sort(0)?.to_vec()?, [0, 1, 2, 3]);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn permutation(&mut self, len: usize) -> Result<Array<u32>> =
        self.draw(DType::U32, &[len], |draw| draw.permutation(len));

    /// `count` of the slices along the first axis of `a`, on its device.
    ///
    /// ```
    /// # use fusor::{Replace, prelude::*};
    /// let hand = Rng::new(1).choice(&Array::arange(0, 52, 1)?, 5, Replace::No)?;
    /// assert_eq!(hand.unique()?.len(), 5);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// If there are too few to choose from.
    pub fn choice<T: Element>(&mut self, a: &Array<T>, count: usize, replace: Replace) -> Result<Array<T>> =
        self.0.draw(a.tensor.device(), T::DTYPE, &[count], |draw| draw.choice(&a.tensor, count, replace, None));

    /// As [`choice`](Self::choice), with chances in proportion to `weights`, which need not add up to 1. It waits to check them.
    ///
    /// ```
    /// # use fusor::{Replace, prelude::*};
    /// let (faces, weights) = (Array::arange(1, 4, 1)?, Array::from_slice(&[0.0f32, 5.0, 0.0], [3])?);
    /// assert_eq!(Rng::new(1).choice_weighted(&faces, 2, Replace::Yes, &weights)?.to_vec()?, [2, 2]);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// If a weight is negative or not finite, too few are positive, or there is not one for each slice.
    pub fn choice_weighted<T: Element, W: Float>(
        &mut self, a: &Array<T>, count: usize, replace: Replace, weights: &Array<W>,
    ) -> Result<Array<T>> =
        self.0.draw(a.tensor.device(), T::DTYPE, &[count], |draw| draw.choice(&a.tensor, count, replace, Some(&weights.tensor)));

    /// Waiting times with a mean of `scale`.
    ///
    /// Here and in the next four, a parameter is a scalar or an array that broadcasts to `shape`. Checking an array waits for it.
    ///
    /// ```
    /// # use fusor::prelude::*;
    /// let waits = Rng::new(1).exponential(2.0f32, [10_000])?;
    /// assert!((waits.mean(..)?.item()? - 2.0).abs() < 0.1);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// If a parameter is out of its range or does not broadcast, and as [`uniform`](Self::uniform).
    pub fn exponential<T: Float>(&mut self, scale: impl Operand<T>, shape: impl Shape) -> Result<Array<T>> =
        self.draw(T::DTYPE, &shape.to_dims(), |draw| draw.exponential(&parameter(draw, &scale)));

    /// Gamma numbers of shape `k`, with a mean of `k * scale`. They have a derivative in `scale`, but not in `k`.
    pub fn gamma<T: Float>(&mut self, k: impl Operand<T>, scale: impl Operand<T>, shape: impl Shape) -> Result<Array<T>> =
        self.draw(T::DTYPE, &shape.to_dims(), |draw| draw.gamma(&parameter(draw, &k), &parameter(draw, &scale)));

    /// Beta numbers, from 0 to 1 with a mean of `a / (a + b)`.
    pub fn beta<T: Float>(&mut self, a: impl Operand<T>, b: impl Operand<T>, shape: impl Shape) -> Result<Array<T>> =
        self.draw(T::DTYPE, &shape.to_dims(), |draw| draw.beta(&parameter(draw, &a), &parameter(draw, &b)));

    /// Counts of events with this `mean`, which is at most 10⁷, or 10⁹ as an `f64`.
    ///
    /// ```
    /// # use fusor::prelude::*;
    /// let brightness = Array::linspace(0.0f32, 100.0, 64)?;
    /// assert_eq!(Rng::new(1).poisson(&brightness, [64])?.to_vec()?[0], 0);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn poisson<T: Float>(&mut self, mean: impl Operand<T>, shape: impl Shape) -> Result<Array<u32>> =
        self.draw(T::DTYPE, &shape.to_dims(), |draw| draw.poisson(&parameter(draw, &mean)));

    /// Counts of successes in `n` trials of chance `p`. Over 2²⁴ trials need an `f64` for `p`.
    pub fn binomial<T: Float>(&mut self, n: u32, p: impl Operand<T>, shape: impl Shape) -> Result<Array<u32>> =
        self.draw(T::DTYPE, &shape.to_dims(), |draw| draw.binomial(n, &parameter(draw, &p)));

    /// Normal vectors along a last axis after `shape`, on the device of `mean`. Needs the feature `linalg`.
    ///
    /// ```
    /// # use fusor::prelude::*;
    /// let covariance = Array::from_vec(vec![2.0f32, 1.0, 1.0, 2.0], [2, 2])?;
    /// assert_eq!(Rng::new(1).multivariate_normal(&Array::zeros([2])?, &covariance, [100])?.shape(), [100, 2]);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// If the shapes do not fit, or `covariance` is not symmetric and positive semidefinite.
    #[cfg(feature = "linalg")]
    pub fn multivariate_normal<T: Float>(
        &mut self, mean: &Array<T>, covariance: &Array<T>, shape: impl Shape,
    ) -> Result<Array<T>> = self.0.draw(mean.tensor.device(), T::DTYPE, &shape.to_dims(), |draw| {
        draw.multivariate_normal(&mean.tensor, &covariance.tensor)
    });
}

fn parameter<T: Float>(draw: Draw<'_>, given: &impl Operand<T>) -> Tensor {
    source(given).on(draw.device, T::DTYPE).into_owned()
}

/// The least and greatest integers in `range`.
fn ends<T: Integer>(range: impl RangeBounds<T>) -> [i128; 2] {
    let wide = |end: T| end.to_i128().expect("no element is wider");
    let inclusive = |bound: Bound<&T>, extreme: T, inward: i128| match bound {
        Bound::Included(&end) => wide(end),
        Bound::Excluded(&end) => wide(end) + inward,
        Bound::Unbounded => wide(extreme),
    };
    [inclusive(range.start_bound(), T::min_value(), 1), inclusive(range.end_bound(), T::max_value(), -1)]
}
