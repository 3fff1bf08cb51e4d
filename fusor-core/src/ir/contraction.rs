//! Matrix products that compute their operands, or go on from their result, without storing those. A CPU runs only plain convolutions.
//!
//! In `relu(conv(x, w) + b)`, the product's right operand is a column for each window of `x`, and each of its results goes
//! through the map that adds `b`. Only `x`, `w` and `b` are read, and only the end is written.

use std::fmt;

use super::{DType, Layout, Matmul, Matrices, Stage, Type, ViewMap};

/// How a convolution's windows move. Each pair is for the rows and then the columns.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub struct Sliding {
    pub taps: [usize; 2],
    pub stride: [usize; 2],
    pub padding: [usize; 2],
    pub dilation: [usize; 2],
}

/// A matrix for each group of channels, with a row for each channel and tap, and a column for each image and window. A tap
/// beyond an edge adds nothing, even with an infinite weight.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Windows {
    /// How they move.
    pub sliding: Sliding,
    /// `[images, groups, channels, rows, columns]`.
    pub shape: [usize; 5],
    /// Of those.
    pub layout: Layout,
    /// How many fit down an image, and across.
    pub counts: [usize; 2],
}

/// Where an operand of a product comes from. Each number is an entry of the launch's buffers.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum ProductSource {
    /// Memory.
    Stored(usize),
    /// Images in memory.
    Windows(usize, Windows),
    /// A map that stores it as a field, row-major.
    Mapped(Stage),
}

/// Where the result of a product goes.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum ProductSink {
    /// To this entry of the launch's buffers.
    Stored(usize),
    /// To a map that loads each element once, as a field, rounded to its dtype. Its scalars are the launch's first.
    Mapped(Stage),
}

/// A product with its two operands and its result.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub struct Contraction {
    pub product: Matmul,
    pub sources: [ProductSource; 2],
    pub sink: ProductSink,
}

impl Contraction {
    /// Each extent of a product is at least this, or else tiles would be mostly empty.
    pub const LEAST_EXTENT: usize = 16;

    /// The same as the plain product.
    pub fn plain(product: Matmul) -> Self {
        Self { product, sources: [0, 1].map(ProductSource::Stored), sink: ProductSink::Stored(2) }
    }

    /// Its windows, if it is a convolution with no maps.
    pub fn only_windows(&self) -> Option<&Windows> {
        match (&self.sources, &self.sink) {
            ([ProductSource::Stored(0), ProductSource::Windows(1, windows)], ProductSink::Stored(2)) => {
                Some(windows)
            }
            _ => None,
        }
    }

    /// Of filters `[groups, count, taps]` and images, to `[groups, count, images, rows, columns]`.
    pub(super) fn convolution(sliding: Sliding, operands: &[(&Type, &Layout)], result: &Type) -> Self {
        let [(filters, weights), (images, layout)] = *operands else { unreachable!("it has two operands") };
        let (shape, counts) =
            (images.shape[..].try_into().expect("it has five axes"), [result.shape[3], result.shape[4]]);
        let (left, windows) =
            (Matrices::of(filters, weights, 3), Windows { sliding, shape, layout: layout.clone(), counts });
        let [groups, m, k] = filters.shape[..] else { unreachable!("it has three axes") };
        let (batch, n) = ([groups][..].into(), result.shape[2..].iter().product());
        let right = Matrices { offset: 0, batch_strides: [0][..].into(), row_stride: n, column_stride: 1 };
        let mut own = Self::plain(Matmul { dtype: result.dtype, batch, m, n, k, left, right });
        own.sources[1] = ProductSource::Windows(1, windows);
        own
    }
}

impl fmt::Display for Contraction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.product.fmt(f)?;
        for source in &self.sources {
            match source {
                ProductSource::Stored(_) => {}
                ProductSource::Windows(..) => f.write_str(" of windows")?,
                ProductSource::Mapped(_) => f.write_str(" of a map")?,
            }
        }
        match &self.sink {
            ProductSink::Stored(_) => Ok(()),
            ProductSink::Mapped(stage) => {
                write!(f, ", then {} instructions", stage.stencil.program.body.len())
            }
        }
    }
}

impl Matrices {
    /// Those of an operand as it broadcasts to this `rank`.
    fn of(ty: &Type, layout: &Layout, rank: usize) -> Self {
        let layout = layout.viewed(&ViewMap::broadcasting(&ty.shape, rank), rank);
        let stride = |axis: usize| layout.strides[axis] as usize;
        let batch_strides = (0..rank - 2).map(stride).collect();
        Self {
            offset: layout.offset,
            batch_strides,
            row_stride: stride(rank - 2),
            column_stride: stride(rank - 1),
        }
    }
}

/// The options of attention.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Attending {
    /// The bits of a positive `f32` that multiplies the scores.
    pub scale_bits: u32,
    /// Whether the last query sees the last key, and each earlier one a key less.
    pub is_causal: bool,
}

/// For each query, the mean of the values, weighted by the softmax of its products with the keys. One that sees none gets 0.
///
/// A launch binds the queries, keys, values, perhaps a mask of what each query may see, and the result.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub struct Attention {
    pub options: Attending,
    /// `F32`, `F16` or `BF16`. Tensor cores round the weights to it, and sums are in `f32`.
    pub dtype: DType,
    pub batch: Vec<usize>,
    pub queries: usize,
    pub keys: usize,
    /// Of a query or key, and of a value. Each is a multiple of 16, up to [`Self::WIDEST`].
    pub widths: [usize; 2],
    pub operands: Vec<Matrices>,
}

impl Attention {
    /// A thread's registers hold no wider a part.
    pub const WIDEST: usize = 128;

    pub(super) fn new(options: Attending, operands: &[(&Type, &Layout)], result: &Type) -> Self {
        let (&[ref batch @ .., queries, width], &[.., keys, depth]) =
            (&result.shape[..], &operands[1].0.shape[..])
        else {
            unreachable!("they are stacks of matrices")
        };
        let operands =
            operands.iter().map(|(ty, layout)| Matrices::of(ty, layout, result.shape.len())).collect();
        Self {
            options,
            dtype: result.dtype,
            batch: batch.into(),
            queries,
            keys,
            widths: [depth, width],
            operands,
        }
    }
}
