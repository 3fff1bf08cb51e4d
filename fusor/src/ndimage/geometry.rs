//! Reading an image between its samples. SciPy's defaults are [`Order::Cubic`] and `Mode::Constant(0.0)`.

use fusor_ops::science::ndimage::resample::Spline;

use super::{Mode, Order, PerAxis};
use crate::{Array, Axes, Float, Real, Result, Shape};

wrappers! {
    /// The image at some points. Row `k` of `coordinates` holds their positions along axis `k`, and its shape is the result's.
    ///
    /// A cubic spline is smooth, so a NaN spoils the results up to 30 cells from it. In SciPy it spoils them all.
    ///
    /// ```
    /// # use fusor::{ndimage::{self, Mode, Order}, prelude::*};
    /// let image = Array::from_vec(vec![0.0f32, 10.0, 20.0, 30.0], [2, 2])?;
    /// let points = Array::from_vec(vec![0.5f32, 1.0, 0.5, 0.25], [2, 2])?; // (0.5, 0.5) and (1, 0.25)
    /// assert_eq!(ndimage::map_coordinates(&image, &points, Order::Linear, Mode::Nearest)?.to_vec()?, [15.0, 22.5]);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn map_coordinates<T: Real, C: Float>(image: &Array<T>, coordinates: &Array<C>, order: Order, mode: Mode) -> Result<Array<T>> =
        Spline(order, mode).map_coordinates(&image.tensor, &coordinates.tensor);

    /// An array of `shape` whose element at `o` is the image at `matrix × o`. For `n` axes, `matrix` is `[n, n]`, or its diagonal,
    /// or has SciPy's `offset` as one more column. A row below that is ignored.
    ///
    /// ```
    /// # use fusor::{ndimage::{self, Mode, Order}, prelude::*};
    /// let (a, halve_and_shift) = (Array::from_slice(&[0, 10, 20], [3])?, Array::from_vec(vec![0.5f32, 1.0], [1, 2])?);
    /// let found = ndimage::affine_transform(&a, &halve_and_shift, [4], Order::Linear, Mode::Constant(-1.0))?;
    /// assert_eq!(found.to_vec()?, [10, 15, 20, -1]);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn affine_transform<T: Real, C: Float>(
        image: &Array<T>, matrix: &Array<C>, shape: impl Shape, order: Order, mode: Mode,
    ) -> Result<Array<T>> = Spline(order, mode).affine(&image.tensor, &matrix.tensor, &shape.to_dims());

    /// The image turned anticlockwise in the plane of its first two axes, in a frame that has grown to hold it.
    ///
    /// ```
    /// # use fusor::{ndimage::{self, Mode, Order}, prelude::*};
    /// let a = Array::arange(0, 6, 1)?.reshape([2, 3])?;
    /// assert_eq!(ndimage::rotate(&a, 90.0, Order::Cubic, Mode::Constant(0.0))?.to_string(), "[[2 5]\n [1 4]\n [0 3]]");
    /// # Ok::<(), Error>(())
    /// ```
    pub fn rotate<T: Real>(image: &Array<T>, degrees: f64, order: Order, mode: Mode) -> Result<Array<T>> =
        Spline(order, mode).rotate(&image.tensor, degrees, &image.axes([0, 1])?, true);

    /// [`rotate`] in the plane of two `axes`. Unless `reshape`, the frame stays as it is.
    pub fn rotate_with<T: Real>(
        image: &Array<T>, degrees: f64, axes: impl Axes, reshape: bool, order: Order, mode: Mode,
    ) -> Result<Array<T>> = Spline(order, mode).rotate(&image.tensor, degrees, &image.axes(axes)?, reshape);

    /// The image with each axis `factor` times as long, and its first and last samples kept. To shrink one, prefer [`resize`].
    ///
    /// ```
    /// # use fusor::{ndimage::{self, Mode, Order}, prelude::*};
    /// let a = Array::from_slice(&[0u8, 30], [2])?;
    /// assert_eq!(ndimage::zoom(&a, 2.0, Order::Linear, Mode::Nearest)?.to_vec()?, [0, 10, 20, 30]);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn zoom<T: Real>(image: &Array<T>, factor: impl PerAxis<f64>, order: Order, mode: Mode) -> Result<Array<T>> =
        Spline(order, mode).zoom(&image.tensor, &factor.for_shape("factor", image.shape())?);

    /// The image with a new `shape` for its first axes, as scikit-image resizes it. Its defaults are [`Order::Linear`] and
    /// [`Mode::Mirror`].
    ///
    /// An axis that shrinks is first blurred against aliasing, except by [`Order::Nearest`]. A cubic spline is clipped to the
    /// image's range.
    ///
    /// ```
    /// # use fusor::{ndimage::{self, Mode, Order}, prelude::*};
    /// let photo = Array::<u8>::full([480, 640, 3], 9)?;
    /// assert_eq!(ndimage::resize(&photo, [48, 64], Order::Linear, Mode::Mirror)?.shape(), [48, 64, 3]);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn resize<T: Real>(image: &Array<T>, shape: impl Shape, order: Order, mode: Mode) -> Result<Array<T>> =
        Spline(order, mode).resize(&image.tensor, &shape.to_dims());
}
