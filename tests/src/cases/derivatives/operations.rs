//! Every public operation that has a derivative, as a row of a table. Each is [checked](Check) to the second order.

use fusor::linalg::{self, MatrixNorm};
use fusor::signal::{self, Conv2d, Method, Mode};
use fusor::{Bins, Float, Indexing, Inexact, OutOfRange, fft, meshgrid};

use crate::calculus::Arrays;
use crate::prelude::*;

pub struct Row {
    pub source: &'static str,
    /// Of the arguments. Their elements, or both parts of those, are between 0.1 and 0.9.
    pub shapes: &'static [&'static [usize]],
    pub function: fn(&Arrays) -> Result<Arrays>,
}

/// What an operation gives, as a list.
trait Results {
    fn list(self) -> Result<Arrays>;
}

impl<T: Element> Results for Array<T> {
    fn list(self) -> Result<Arrays> {
        Ok(vec![self.into()])
    }
}

impl<R: Results> Results for Result<R> {
    fn list(self) -> Result<Arrays> {
        self?.list()
    }
}

impl<R: Results> Results for Vec<R> {
    fn list(self) -> Result<Arrays> {
        Ok(self.into_iter().map(R::list).collect::<Result<Vec<_>>>()?.concat())
    }
}

impl<A: Results, B: Results> Results for (A, B) {
    fn list(self) -> Result<Arrays> {
        Ok([self.0.list()?, self.1.list()?].concat())
    }
}

/// Each group of expressions follows the names and shapes of its arguments.
macro_rules! rows {
    ($($arguments:tt => $($body:expr),+;)*) => { vec![$($(rows!(@row $arguments $body)),+),*] };
    (@row ($($name:ident $shape:expr),+) $body:expr) => {
        Row {
            source: stringify!($body),
            shapes: &[$(&$shape),+],
            function: |arguments| {
                let mut arguments = arguments.iter();
                $(let $name = &arguments.next().expect("it has each").typed::<T>()?;)+
                $body.list()
            },
        }
    };
}

fn ints(elements: &[i32], shape: &[usize]) -> Result<Array<i32>> {
    Array::from_slice(elements, shape)
}

fn list(elements: &[i32]) -> Result<Array<i32>> {
    ints(elements, &[elements.len()])
}

fn number<T: Sample>(x: f64) -> T {
    T::from_value(crate::oracle::Value::real(x))
}

/// The first row of `a`, scattered.
fn sparse<T: Inexact>(a: &Array<T>) -> Result<fusor::sparse::Csr<T>> {
    let [rows, columns] = [[2, 0, 2], [2, 1, 0]].map(|own| Array::from_slice(&own, [3]));
    fusor::sparse::Csr::from_triplets([3, 3], &rows?, &columns?, &a.slice(s![0])?)
}

/// Between -0.4 and 0.4.
fn centred<T: Inexact + Sample>(a: &Array<T>) -> Array<T> {
    a - number::<T>(0.5)
}

fn changed<T: Element>(a: &Array<T>, change: impl FnOnce(&mut Array<T>) -> Result<()>) -> Result<Array<T>> {
    let mut own = a.clone();
    change(&mut own).map(|()| own)
}

/// Far from singular, with its largest elements off the diagonal.
fn regular<T: Inexact + Sample>(a: &Array<T>) -> Result<Array<T>> {
    let [.., rows, columns] = *a.shape() else { unreachable!("it is a matrix") };
    let steps = Array::arange(2.0_f32, 2.0 + rows.max(columns) as f32, 1.0)?.cast::<T>()?;
    (a + steps.diagflat(0)?.slice(s![..rows, ..columns])?).roll(1, -2)
}

fn dominant<T: Inexact + Sample>(a: &Array<T>) -> Result<Array<T>> {
    regular(a)?.roll(-1, -2)
}

/// The outer product of each column with itself, which no choice of its sign or phase changes.
fn projections<T: Inexact>(left: &Array<T>, right: &Array<T>) -> Result<Array<T>> {
    Ok(left.expand_dims(-2)? * right.conj().expand_dims(-3)?)
}

fn with_nans<T: Float + Sample>(a: &Array<T>) -> Result<Array<T>> {
    ints(&[0, 1, 0, 0, 0, 0, 0, 0, 1, 0, 0, 1], &[3, 4])?.eq(1)?.select(number::<T>(f64::NAN), a)
}

pub fn elementwise<T: Inexact<Part: Sample> + Sample>() -> Vec<Row> {
    rows! {
        (a [2, 3]) => -a, centred(a).abs(), a.real(), a.imag(), a.conj(), centred(a).signum(), a.square(), centred(a).angle(),
            a.sqrt(), a.recip(), a.exp(), a.exp2(), a.exp_m1(), a.ln(), a.ln_1p(), a.log2(), a.log10(), a.sin(), a.cos(), a.tan(),
            centred(a).asin(), centred(a).acos(), a.atan(), a.sinh(), a.cosh(), centred(a).tanh(), centred(a).asinh(),
            (a + number::<T>(1.0)).acosh(), centred(a).atanh(), vec![a.powi(0), a.powi(1), a.powi(5), a.powi(-2)],
            vec![a.pow(number::<T>(0.5))?, a.pow(number::<T>(2.0))?, a.pow(number::<T>(-1.5))?], a.cast::<T::Part>(), a.real().cast::<T>();
        (a [2, 1, 3], b [4, 1]) => a.try_add(b), a.try_sub(b), a.try_mul(b), a.try_div(b), a.try_rem(b), a.pow(b), a.maximum(b), a.minimum(b),
            a.lt(b)?.select::<T>(a.sin(), b * b);
        (a [2, 3], b [3], c []) => a.mul_add(b, c), a.clip(centred(b), c);
    }
}

pub fn elementwise_on_floats<T: Float + Sample>() -> Vec<Row>
where
    Complex<T>: Inexact<Part = T>,
{
    let rows = rows! {
        (a [2, 3]) => centred(a).cbrt(), centred(a).erf(), a.erfc(), centred(a).sigmoid(), a.to_degrees(), a.to_radians(),
            vec![a.gamma(), (a - number::<T>(2.0)).gamma()], vec![a.ln_gamma(), (a - number::<T>(3.0)).ln_gamma(), (a * number::<T>(30.0)).ln_gamma()],
            vec![a.recip().floor(), a.recip().ceil(), a.recip().trunc(), a.recip().round(), a.recip().fract()];
        (a [2, 3], b [3]) => centred(a).atan2(centred(b)), centred(a).hypot(b), centred(a).copysign(centred(b)), centred(a).floor_div(b),
            centred(a).floor_mod(centred(b)), Array::from_parts(a, b);
    };
    rows
}

pub fn reductions<T: Inexact<Part: Sample> + Sample>() -> Vec<Row> {
    rows! {
        (a [2, 3, 4]) => vec![a.sum(..)?, a.sum(Keep(1))?, a.mean([0, 2])?], vec![a.prod(1)?, a.prod([0, 2])?], vec![a.min(..)?, a.max([0, 2])?],
            (a.var(1, 1), a.std(.., 0)), vec![a.cumsum(1)?, a.cumprod(2)?], vec![a.cummin(1)?, a.cummax(2)?], a.diff(2, 2), a.sort(1), a.top_k(2, 2),
            linalg::norm(a, [1, 2]), vec![linalg::norm_with(a, 2, 1.0)?, linalg::norm_with(a, 2, 3.0)?, linalg::norm_with(a, 1, -2.0)?, linalg::norm_with(a, 1, f64::INFINITY)?],
            Vec::from([MatrixNorm::Frobenius, MatrixNorm::One, MatrixNorm::Infinity].map(|kind| linalg::matrix_norm(a, kind)));
        (a [6, 2]) => a.sum_segments(&list(&[1, 3, 3, 6])?, 0), a.sum_by_key(&list(&[1, 1, 4, 2, 2, 2])?, 0), a.prod_by_key(&list(&[1, 1, 4, 2, 2, 2])?, 0),
            a.min_by_key(&list(&[1, 1, 4, 2, 2, 2])?, 0), a.max_by_key(&list(&[1, 1, 4, 2, 2, 2])?, 0);
        (a [3, 5], w [5]) => a.average(1, &w.real()), (a * w).cov(1), (a * w).corrcoef();
    }
}

pub fn statistics<T: Float + Sample>() -> Vec<Row> {
    rows! {
        (a [3, 4]) => a.softmax(1), a.log_softmax(0), a.logsumexp(..), vec![a.median(0)?, a.median(1)?], a.quantile(0.3, ..), a.quantiles(&[0.0, 0.6], 1),
            with_nans(a)?.nansum(1), with_nans(a)?.nanprod(1), with_nans(a)?.nanmean(1), with_nans(a)?.nanvar(1, 1), with_nans(a)?.nanstd(1, 0),
            with_nans(a)?.nanmin(1), with_nans(a)?.nanmax(1), with_nans(a)?.nanmedian(1), with_nans(a)?.nanquantile(0.3, 1);
        (a [6], w [6]) => a.histogram_weighted(Bins::Range(3, number(0.0), number(1.0)), w), list(&[1, 1, 4, 2, 0, 2])?.bincount_weighted(3, &(a * w));
        (x [7], xp [4], fp [4]) => signal::interp(x * number::<T>(3.0), &xp.cumsum(0)?, fp);
    }
}

pub fn arrangements<T: Inexact + Sample>() -> Vec<Row> {
    rows! {
        (a [2, 3, 4]) => vec![a.reshape([4, 6])?, a.t().flatten()], vec![a.swap_axes(0, 1)?, a.move_axis(0, 2)?, a.permute([2, 0, 1])?],
            a.expand_dims(1)?.broadcast_to([2, 2, 5, 3, 4]), a.slice(s![..1])?.squeeze(0), vec![a.flip([0, 2])?, a.roll(-1, 1)?],
            vec![a.slice(s![1, 1.., ..;-2])?, a.slice(s![.., ..;-1, 1..])?, a.slice(s![0, 0, 0])?], a.diagonal(1, 1, 2), vec![a.tril(0)?, a.triu(1)?],
            a.sliding_window_view(2, 2)?.sliding_window_view(2, 1), a.tile([1, 2, 2]), a.repeat(3, 1), a.split(2, 2),
            Vec::from([Boundary::Constant(number::<T>(2.0)), Boundary::Edge].map(|rule| a.pad(&[(0, 1), (2, 0), (1, 5)], rule))),
            Vec::from([Boundary::Wrap, Boundary::Reflect].map(|rule| a.pad(&[(0, 1), (7, 0), (1, 5)], rule))),
            vec![fft::fftshift(a, ..)?, fft::ifftshift(a, 1)?], a.take(&ints(&[2, 0, -1, 0], &[2, 2])?, 1), a.take_with(&list(&[9, -9, 1])?, 2, OutOfRange::Clip),
            a.take_along_axis(&a.real().argsort(1)?, 1), a.take_along_axis_with(&ints(&[5, 0, 1, 2, 1, 1], &[2, 3, 1])?, 2, OutOfRange::Wrap),
            a.compress(&list(&[1, 0, 1])?.eq(1)?, 1), a.extract(&list(&[1, 0, 1, 1])?.eq(1)?.broadcast_to([2, 3, 4])?);
        (a [140]) => a.sliding_window_view(70, 0);
        (a [3], b [2]) => (a.diagflat(1), b.diagflat(0)), meshgrid(&[a, b], Indexing::Xy), concat(&[a, b, a], 0), stack(&[&a.slice(s![1..])?, b], 1);
        (a [5, 4], b [3, 4]) => changed(a, |a| a.assign(s![1..4], b)), changed(a, |a| a.assign(s![..;-2, 1], b.slice(s![.., 0])?)),
            changed(a, |a| a.assign_add(s![..;2], b)), changed(a, |a| a.assign_sub(s![2..], b)), changed(a, |a| a.assign_mul(s![..3], b)),
            changed(a, |a| a.assign_div(s![4], b.slice(s![1])?)), changed(a, |a| a.put(&list(&[4, 1, 4])?, b, 0)),
            changed(a, |a| a.put_with(&list(&[7, 1, 0])?, b, 0, OutOfRange::Wrap)), changed(a, |a| a.scatter_add(&list(&[4, 1, 4])?, b, 0)),
            changed(a, |a| a.scatter_add_with(&a.real().argmax(0)?.slice(s![..3])?, b, 0, OutOfRange::Clip)),
            changed(a, |a| a.putmask(&a.lt(number::<T>(0.5))?, b.slice(s![0])?)),
            changed(a, |a| a.place(&list(&[1, 0, 1, 0, 1])?.eq(1)?.expand_dims(1)?.broadcast_to([5, 4])?, b.flatten()));
    }
}

pub fn products<T: Inexact<Part: Sample> + Sample>() -> Vec<Row>
where
    Complex<T::Part>: Inexact<Part = T::Part>,
{
    rows! {
        (a [2, 3, 4], b [4, 5]) => a.matmul(b), b.t().matmul(&a.swap_axes(1, 2)?), linalg::dot(a, b), linalg::einsum("bij,jk->kb", &[a, b]),
            vec![a.matmul(&b.slice(s![.., 0])?)?, a.slice(s![0, 0])?.matmul(b)?];
        (a [2, 1, 3, 4], b [3, 4, 2]) => a.matmul(b);
        (a [3, 3], b [3]) => linalg::kron(a, b), linalg::cross(a, b);
        (a [2, 3], b [4]) => linalg::solve_tridiagonal(a, &b.cosh(), &a.sin(), b);
        (a [3, 3]) => linalg::matrix_power(a, 5), linalg::expm(a),
            sparse(a)?.add(&sparse(a)?.transpose()?.scale(number::<T>(2.0))?)?.to_dense(), (sparse(a)?.matmul(a), sparse(a)?.diagonal()),
            (sparse(a)?.sum(0), sparse(a)?.with_values(&a.slice(s![.., 0])?)?.sum(1));
        (a [4], b [4]) => linalg::vdot(a, b), linalg::trace(&linalg::outer(a, b)?);
        (a [3, 5]) => (fft::fft(a, 1), fft::ifft(a, 0)), (fft::fftn(a, ..), fft::ifftn(a, ..));
        (a [6, 7], b [2, 3]) => Vec::from([Mode::Full, Mode::Same, Mode::Valid].map(|mode| signal::convolve(a, b, mode))), signal::correlate(a, b, Mode::Same),
            signal::convolve_with(a, b, Mode::Same, .., Method::Fft), signal::correlate_with(a, b, Mode::Full, .., Method::Direct);
        (a [90], b [70]) => signal::convolve_with(a, b, Mode::Same, .., Method::Direct);
        (a [2, 2, 5, 6], b [3, 2, 3, 2]) => signal::conv2d(a, b), signal::conv2d_with(a, b, Conv2d::new().stride([2, 1]).padding([1, 2]).dilation([1, 2]));
        (a [1, 4, 4, 4], b [2, 2, 3, 3]) => signal::conv2d_with(a, b, Conv2d::new().groups(2).padding([1, 1]));
    }
}

pub fn real_transforms<T: Float + Sample>() -> Vec<Row>
where
    Complex<T>: Inexact<Part = T>,
{
    rows! {
        (a [4, 5]) => (fft::rfft(a, 0), fft::rfft(a, 1)), fft::rfftn(a, ..);
        (a [3, 4], b [3, 4]) => Vec::from([6, 7, 4, 10].map(|len| fft::irfft(&Array::from_parts(a, b)?, len, 1))),
            fft::irfftn(&Array::from_parts(a, b)?, [3, 6], ..);
    }
}

pub fn images<T: Float + Sample>() -> Vec<Row> {
    use fusor::ndimage::{
        Mode::{self, Constant, Mirror, Reflect, Wrap},
        Order::{Cubic, Linear},
        *,
    };
    rows! {
        (a [4, 5], w [2, 3]) => correlate(a, w, Reflect), convolve(a, w, Mirror);
        (a [4, 5]) => gaussian_filter(a, 0.6, Reflect), gaussian_filter_with(a, 1.0, [1, 0], 2.0, Wrap), uniform_filter(a, [2, 3], Mode::Nearest),
            median_filter(a, 3, Constant(0.5)), median_filter(a, [1, 83], Wrap), minimum_filter(a, 2, Reflect), maximum_filter(a, Connectivity(1), Reflect),
            (sobel(a, 0, Mirror), laplace(a, Reflect)), bilateral_filter(a, 0.5, 0.3, Reflect), (grey_erosion(a, 2, Wrap), grey_dilation(a, 2, Wrap)),
            (grey_opening(a, [1, 2], Wrap), grey_closing(a, [2, 1], Wrap)), rotate(a, 30.0, Linear, Constant(0.0)),
            rotate_with(a, 10.0, [0, 1], false, Order::Nearest, Wrap), zoom(a, [1.5, 1.0], Cubic, Mirror), resize(a, [2, 7], Linear, Mirror);
        (a [4, 5], at [2, 3]) => map_coordinates(a, &(at * number::<T>(3.0)), Cubic, Mirror), affine_transform(a, at, [2, 2], Linear, Mode::Nearest);
        (a [4, 3]) => (rgb2gray(a), gray2rgb(a)), rgb2hsv(a), hsv2rgb(a), (rgb2ycbcr(a), ycbcr2rgb(a)), equalize_hist(a);
    }
}

pub fn real_science<T: Float + Sample>() -> Vec<Row>
where
    Complex<T>: Inexact<Part = T>,
{
    use fusor::nn;
    use fusor::special::*;
    use signal::{Segments, hilbert, istft, rolling_max, rolling_min, rolling_var, stft, welch};
    let mut rows = rows! {
        (a [2, 12]) => stft(a, Segments::new(6)), istft(&stft(a, Segments::new(4))?.square(), Segments::new(4)), welch(a, 2.0, Segments::new(5)),
            hilbert(a, 1), (rolling_min(a, 3, 1), rolling_max(a, 2, 0)), rolling_var(a, 4, 1, 1), Ok(a.bottom_k(3, 1)?.0);
        (a [2, 3, 4], b [3, 4]) => nn::attention(a, b, &b.square()), nn::attention_with(a, b, b, nn::Attention::new().causal().mask(&b.slice(s![.., 0])?.gt(number::<T>(0.0))?)),
            nn::layer_norm(a, b, b, 0.1), nn::rms_norm(a, b, 0.1),
            nn::conv_transpose2d(a, &b.reshape([2, 1, 3, 2])?, signal::Conv2d::new().stride([2, 1]), [1, 0]);
        (a [3, 4]) => nn::cross_entropy(a, &list(&[1, 0, 3])?), Vec::from([nn::relu, nn::gelu, nn::gelu_tanh, nn::silu].map(|function| function(&centred(a)))),
            nn::max_pool2d(a, nn::Pool2d::new([2, 3]).padding([1, 1])), nn::avg_pool2d(a, nn::Pool2d::new([2, 2]).stride([1, 1]));
        (a [280]) => rolling_var(a, 270, 0, 0), rolling_max(a, 270, 0);
        (a [6]) => Vec::from([j0, j1, y0, y1, digamma, sinc].map(|function| function(&(a * number::<T>(9.0))))),
            Vec::from([i0, i1].map(|function| function(&(a * number::<T>(12.0))) * (a * number::<T>(-12.0)).exp())), vec![erfinv(a), ndtr(a), ndtri(a)];
        (a [6], b [6]) => (logaddexp(a, b), xlogy(a, b)), a.nextafter(b), (a.gradient(b.cumsum(0)?, 0), a.trapezoid(b, 0)),
            Ok(fusor::histogram2d_weighted(a, b, [Bins::Range(2, number(0.0), number(1.0)); 2], &(a * b))?.0);
    };
    rows.extend(rows! { (a [6], b [6]) => fusor::polyfit(&centred(&a.cumsum(0)?), b, 1); });
    rows
}

pub fn science<T: Inexact + Sample>() -> Vec<Row> {
    use fusor::fft::{Norm, dct, dct_with, dst, dst_with, idct, idct_with, idst, idst_with};
    use signal::{lfilter, resample_poly, rolling_mean, rolling_sum, sosfilt, sosfiltfilt};
    const SECTION: [f64; 6] = [0.5, 0.2, 0.1, 1.0, -0.5, 0.25];
    rows! {
        (a [70]) => lfilter(&[1.0, 0.5], &[1.0, -0.5], a, 0), sosfilt(&[SECTION], a, 0), sosfiltfilt(&[SECTION], a, 0);
        (a [2, 5]) => (resample_poly(a, 2, 3, 1), resample_poly(a, 5, 2, 1)), (rolling_sum(a, 2, 1), rolling_mean(a, 3, 1)),
            vec![dct(a, 1)?, idct(a, 0)?, dst(a, 0)?, idst(a, 1)?], (dct_with(a, 1, 1, Norm::Ortho), idct_with(a, 1, 4, Norm::Forward)),
            (dst_with(a, 1, 1, Norm::Backward), idst_with(a, 1, 3, Norm::Ortho)), (a.nan_to_num(), a.nan_to_num_with(0.0, 1.0, 2.0)),
            a.take_at(&[list(&[1, 1, 0])?, list(&[4, 4, 2])?]), a.copy();
        (a [2, 5], b [3]) => fusor::polyval(b, a), changed(a, |a| a.put_at(&[list(&[1, 1, 0])?, list(&[4, 3, 2])?], b)),
            changed(a, |a| a.scatter_add_at(&[list(&[1, 1, 0])?, list(&[4, 4, 2])?], b)), changed(a, |a| a.slice_mut(s![1, ..;2])?.assign(b));
    }
}

pub fn factorisations<T: Inexact<Part: Sample> + Sample>() -> Vec<Row>
where
    Complex<T::Part>: Inexact<Part = T::Part>,
{
    use linalg::{Basis, Triangle};

    fn lu<T: Inexact + Sample>(a: &Array<T>) -> Result<impl Results> {
        linalg::lu(&regular(a)?).map(|own| (own.p, (own.l, own.u)))
    }
    fn singular<T: Inexact>(own: linalg::Svd<T>) -> Result<impl Results> {
        Ok((projections(&own.u, &own.vh.conj().swap_axes(-1, -2)?)?, own.s))
    }
    rows! {
        (a [2, 3, 3]) => linalg::inv(&regular(a)?), linalg::det(&regular(a)?), linalg::slogdet(&regular(a)?), lu(a), linalg::cholesky(&dominant(a)?),
            linalg::qr_with(&regular(a)?, Basis::Complete).map(|own| (own.q, own.r)), singular(linalg::svd(&regular(a)?)?), linalg::eigvalsh(&dominant(a)?),
            linalg::eigh(&dominant(a)?).map(|own| (projections(&own.eigenvectors, &own.eigenvectors), own.eigenvalues)),
            Vec::from([MatrixNorm::Spectral, MatrixNorm::Nuclear].map(|kind| linalg::matrix_norm(&regular(a)?, kind)));
        (a [3, 3]) => linalg::eigvals(&regular(a)?)?.exp().sum(..), linalg::eig(&regular(a)?)?.1.sin().sum(..),
            Vec::from([MatrixNorm::Spectral, MatrixNorm::Frobenius].map(|norm| linalg::cond(&regular(a)?, norm)));
        (a [4, 2]) => (lu(a), lu(&a.t())), linalg::qr(&regular(a)?).map(|own| (own.q, own.r)), linalg::qr(&regular(a)?.t()).map(|own| (own.q, own.r)),
            singular(linalg::svd_with(&regular(a)?, Basis::Reduced)?), singular(linalg::svd_with(&regular(a)?.t(), Basis::Reduced)?),
            linalg::svdvals(&regular(a)?), linalg::pinv(&regular(a)?), linalg::pinv_with(&regular(a)?.t(), 1e-4);
        (a [3, 3], b [2, 3, 2]) => linalg::solve(&regular(a)?, b), linalg::solve(&regular(a)?, &b.slice(s![0, .., 0])?),
            Vec::from([Triangle::Lower, Triangle::Upper].map(|side| linalg::solve_triangular(&dominant(a)?, b, side)));
        (a [4, 2], b [4, 3]) => linalg::lstsq(&regular(a)?, b).map(|own| (own.solution, (own.residuals, own.singular_values))),
            linalg::lstsq_with(&regular(a)?.t(), &b.slice(s![..2])?, 1e-4).map(|own| own.solution);
    }
}
