//! The operations of neural networks, with PyTorch's conventions. Layers and optimisers are your own code.
//!
//! Convolution is [`signal::conv2d`](crate::signal::conv2d). 16-bit floats are computed in `f32`, and rounded once.
//!
//! ```
//! use fusor::{grad, nn, prelude::*};
//!
//! let (inputs, labels) = (Array::<f32>::eye(2)?, Array::from_vec(vec![1u32, 0], [2])?);
//! let slopes = grad(&Array::zeros([2, 2])?, |weights| nn::cross_entropy(&inputs.matmul(weights)?, &labels))?;
//! assert_eq!(format!("{slopes:.2}"), "[[ 0.25 -0.25]\n [-0.25  0.25]]");
//! # Ok::<(), Error>(())
//! ```

use fusor_ops::science::nn as untyped;
#[doc(inline)]
pub use fusor_ops::science::nn::Pool2d;

use crate::signal::Conv2d;
use crate::{Array, Float, Integer, Number, Operand, Result};

/// The options of [`attention_with`], such as `Attention::new().causal()`.
#[derive(Clone, Default)]
#[must_use]
pub struct Attention(untyped::Attention);

impl Attention {
    /// Every query sees every key, and scores are divided by the root of the depth.
    pub fn new() -> Self {
        Self::default()
    }

    /// What the scores are multiplied by.
    pub fn scale(self, scale: f64) -> Self {
        Self(untyped::Attention { scale: Some(scale), ..self.0 })
    }

    /// The last query sees every key, the one before it all but the last, and so on. So new tokens can attend to a cache.
    pub fn causal(self) -> Self {
        Self(untyped::Attention { is_causal: true, ..self.0 })
    }

    /// Which keys each query sees. It broadcasts to `[.., queries, keys]`.
    pub fn mask(self, allowed: &Array<bool>) -> Self {
        Self(untyped::Attention { mask: Some(allowed.tensor.clone()), ..self.0 })
    }
}

impl std::fmt::Debug for Attention {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Attention")
            .field("scale", &self.0.scale)
            .field("causal", &self.0.is_causal)
            .finish_non_exhaustive()
    }
}

wrappers! {
    /// For each query, the mean of the values, weighted by the softmax of its products with the keys.
    ///
    /// Each is `[.., tokens, depth]`, and the leading axes broadcast. If `k` and `v` have fewer heads than `q`, on the axis before
    /// the tokens, each serves a run of its heads. Memory grows with the tokens and not their square, in a gradient too.
    ///
    /// ```
    /// # use fusor::{nn, prelude::*};
    /// let (keys, values) = (Array::<f32>::eye(2)?, Array::from_vec(vec![10.0, 20.0], [2, 1])?);
    /// let queries = Array::from_vec(vec![99.0, 0.0, 1.0, 1.0], [2, 2])?;
    /// assert_eq!(nn::attention(&queries, &keys, &values)?.round().to_vec()?, [10.0, 15.0]);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// If an array has fewer than two axes, the shapes do not fit, or the devices differ.
    pub fn attention<T: Float>(q: &Array<T>, k: &Array<T>, v: &Array<T>) -> Result<Array<T>> =
        untyped::attention([&q.tensor, &k.tensor, &v.tensor], &Attention::new().0);

    /// [`attention`] with options. A query that sees no key gives zeros.
    pub fn attention_with<T: Float>(q: &Array<T>, k: &Array<T>, v: &Array<T>, options: Attention) -> Result<Array<T>> =
        untyped::attention([&q.tensor, &k.tensor, &v.tensor], &options.0);

    /// The greatest of each window over the last two axes.
    ///
    /// ```
    /// # use fusor::{nn::{self, Pool2d}, prelude::*};
    /// let image = Array::arange(0.0f32, 8.0, 1.0)?.reshape([2, 4])?;
    /// assert_eq!(nn::max_pool2d(&image, Pool2d::new([2, 2]))?.to_vec()?, [5.0, 7.0]);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// If a stride is 0, or a window is no wider than its padding or does not fit a padded image.
    pub fn max_pool2d<T: Float>(images: &Array<T>, pool: Pool2d) -> Result<Array<T>> = images.tensor.max_pool2d(pool);

    /// The mean of each window's pixels. Unlike PyTorch's default, padding does not count. Errors are as for [`max_pool2d`].
    pub fn avg_pool2d<T: Float>(images: &Array<T>, pool: Pool2d) -> Result<Array<T>> = images.tensor.avg_pool2d(pool);

    /// Each element, or 0 if it is negative. Its slope at 0 is 0.
    pub fn relu<T: Float>(x: &Array<T>) -> Array<T> = untyped::relu(&x.tensor);

    /// Each element times the share of the normal distribution below it.
    pub fn gelu<T: Float>(x: &Array<T>) -> Array<T> = untyped::gelu(&x.tensor);

    /// The approximation of [`gelu`] by `tanh`, which GPT-2 was trained with.
    pub fn gelu_tanh<T: Float>(x: &Array<T>) -> Array<T> = untyped::gelu_tanh(&x.tensor);

    /// Each element times its sigmoid.
    pub fn silu<T: Float>(x: &Array<T>) -> Array<T> = untyped::silu(&x.tensor);

    /// Each line along the last axis, less its mean and over `√(variance + epsilon)`, then times `weight` and plus `bias`.
    ///
    /// ```
    /// # use fusor::{nn, prelude::*};
    /// let x = Array::from_vec(vec![1.0f32, 5.0], [2])?;
    /// assert_eq!(nn::layer_norm(&x, 3.0, 10.0, 1e-5)?.round().to_vec()?, [7.0, 13.0]);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// If `x` is 0-d, `weight` or `bias` does not broadcast to it, or `epsilon` is negative.
    pub fn layer_norm<T: Float>(x: &Array<T>, weight: impl Operand<T>, bias: impl Operand<T>, epsilon: f64) -> Result<Array<T>> =
        untyped::normalised(&x.tensor, &x.operand(&weight), Some(&x.operand(&bias)), epsilon);

    /// Each line along the last axis over `√(mean square + epsilon)`, times `weight`. Errors are as for [`layer_norm`].
    pub fn rms_norm<T: Float>(x: &Array<T>, weight: impl Operand<T>, epsilon: f64) -> Result<Array<T>> =
        untyped::normalised(&x.tensor, &x.operand(&weight), None, epsilon);

    /// For each label, a new last axis with 1 at that class and 0 elsewhere.
    ///
    /// # Errors
    /// If a label is negative, or is not below `classes`. It waits to check that, as `take` does.
    pub fn one_hot<T: Number>(labels: &Array<impl Integer>, classes: usize) -> Result<Array<T>> =
        untyped::one_hot(&labels.tensor, classes)?.try_cast(T::DTYPE);

    /// The mean, over the labels, of minus the logarithm of the chance that the softmax of `logits` gives each. The classes are the last axis.
    ///
    /// # Errors
    /// As [`one_hot`], and if `logits` does not have the shape of `labels` before its classes.
    pub fn cross_entropy<T: Float>(logits: &Array<T>, labels: &Array<impl Integer>) -> Result<Array<T>> =
        untyped::cross_entropy(&logits.tensor, &labels.tensor);

    /// The transpose of [`conv2d_with`](crate::signal::conv2d_with), which enlarges images by its stride.
    ///
    /// `filters` is `[channels, new channels of a group, rows, columns]`. Several sizes convolve to one, so `extra` rows and
    /// columns, fewer than the stride, choose among them: PyTorch's `output_padding`.
    ///
    /// ```
    /// # use fusor::{nn, prelude::*, signal::Conv2d};
    /// let (image, filter) = (Array::from_vec(vec![1.0f32, 2.0], [1, 1, 2])?, Array::ones([1, 1, 1, 3])?);
    /// let wider = nn::conv_transpose2d(&image, &filter, Conv2d::new().stride([1, 2]), [0, 0])?;
    /// assert_eq!(wider.to_vec()?, [1.0, 1.0, 3.0, 2.0, 2.0]);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// As `conv2d_with`, and if `extra` or the padding is too large.
    pub fn conv_transpose2d<T: Float>(images: &Array<T>, filters: &Array<T>, options: Conv2d, extra: [usize; 2]) -> Result<Array<T>> =
        untyped::conv_transpose2d(&images.tensor, &filters.tensor, options, extra);
}
