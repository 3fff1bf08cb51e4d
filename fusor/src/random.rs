//! Random arrays.

use std::fmt;
use std::ops::{Bound, RangeBounds};

use fusor_ops::{Draw, Generator, Tensor};

use crate::{Array, DType, Float, Integer, Result, Shape, get_active_device};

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
