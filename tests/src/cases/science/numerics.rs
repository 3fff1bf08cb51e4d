use fusor::{Bins, Float, histogram2d, histogram2d_weighted, polyval, special};

use super::{Part, Table, given};
use crate::prelude::*;

pub(super) fn tools<T: Part>(table: &mut Table) -> Outcome {
    let [image, volume, tiny, long] = &given::<T, _>(["image", "volume", "tiny", "long"])?;
    let [places, holed, ends, arguments] = &given::<T, _>(["places", "holed", "ends", "arguments"])?;
    let (number, x, y) = (T::from_f64, &long.slice(s![0])?, &long.slice(s![1])?);
    table.row("gradient_uneven", || image.gradient(places, 1));
    table.row("bottom_k", || Ok(holed.tile([1, 20])?.bottom_k(5, 1)?.1));
    table.row("gradient", || image.gradient(number(0.5), 0));
    table.row("trapezoid", || image.trapezoid(number(0.5), 0));
    table.row("trapezoid_uneven", || image.trapezoid(places, -1));
    table.row("polyval", || polyval(places, image));
    table.row("polyfit", || fusor::polyfit(places, &image.t(), 2));
    let bins = [Bins::Range(3, number(-1.0), number(2.0)), Bins::Range(4, number(-2.0), number(2.0))];
    table.row("histogram2d", || Ok(histogram2d(x, y, bins)?.0));
    table.row("histogram2d edges", || Ok(histogram2d(x, y, bins)?.2));
    table.row("histogram2d weighted", || {
        Ok(histogram2d_weighted(x, y, [Bins::Edges(places), Bins::Count(2)], x)?.0)
    });
    table.row("roll", || volume.roll([1, -2, 1], [0, 1, 0]));
    table.row("ellipsis", || volume.slice(s![1.., ..., NewAxis, ..;-2]));

    let indices = [Array::from_vec(vec![2, 0, -1], [3, 1])?, Array::from_vec(vec![3, -4, 3], [3])?];
    let (mut put, mut added, values) = (volume.clone(), volume.clone(), tiny.slice(s![0])?);
    table.row("take_at", || volume.take_at(&indices));
    table.row("put_at", || put.put_at(&indices, &values).map(|()| put));
    table.row("scatter_add_at", || added.scatter_add_at(&indices, &values).map(|()| added));

    table.row("logaddexp", || special::logaddexp(&ends.expand_dims(1)?, ends));
    table.row("xlogy", || special::xlogy(&ends.expand_dims(1)?, ends));
    macro_rules! functions {
        ($($name:ident)*) => { $(table.row(stringify!($name), || Ok(special::$name(arguments)));)* };
    }
    functions!(j0 j1 y0 y1 i0 i1 digamma erfinv ndtr ndtri sinc);
    Ok(())
}

pub fn floats_step_to_their_neighbours(_: &Context) -> Outcome {
    let values = [0.0, -0.0, 1.0, -1.0, f32::MAX, f32::INFINITY, f32::from_bits(1), -f32::from_bits(1)];
    let x = Array::from_slice(&values, [8])?;
    for (towards, step) in
        [(f32::INFINITY, f32::next_up as fn(f32) -> f32), (f32::NEG_INFINITY, f32::next_down)]
    {
        check_equal(&x.nextafter(towards)?.bitcast::<u32>()?, &[8], &values.map(|own| step(own).to_bits()))?;
    }
    check_equal(&x.nextafter(f32::NAN)?.is_nan(), &[8], &[true; 8])?;

    fn extremes<T: Float + Sample>() -> Outcome {
        let x = Array::from_slice(&[T::nan(), T::infinity(), T::neg_infinity(), T::one()], [4])?;
        check_equal(&x.nan_to_num(), &[4], &[T::zero(), T::max_value(), T::min_value(), T::one()])
    }
    extremes::<f32>().and_then(|()| extremes::<f16>())
}
