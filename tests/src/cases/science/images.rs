use fusor::ndimage::*;

use super::{Part, SCIPY, Table, given};
use crate::prelude::*;

const MODES: [(&str, Mode); 7] = [
    ("reflect", Mode::Reflect),
    ("constant", Mode::Constant(1.5)),
    ("nearest", Mode::Nearest),
    ("mirror", Mode::Mirror),
    ("wrap", Mode::Wrap),
    ("grid-constant", Mode::GridConstant(1.5)),
    ("grid-wrap", Mode::GridWrap),
];

pub(super) fn filters<T: Part>(table: &mut Table) -> Outcome {
    let [image, volume, tiny, odd, even, wide] =
        &given::<T, _>(["image", "volume", "tiny", "odd", "even", "wide"])?;
    let (footprint, long) = (&SCIPY.array::<bool>("footprint")?, &SCIPY.array::<T>("long")?);
    for (name, mode) in &MODES[..5] {
        let mut row = |own: &str, work: &dyn Fn(Mode) -> Result<Array<T>>| {
            table.row(format!("{own} {name}"), || work(*mode))
        };
        row("correlate", &|mode| correlate(image, odd, mode));
        row("correlate_even", &|mode| correlate(image, even, mode));
        row("convolve_even", &|mode| convolve(image, even, mode));
        row("correlate_wide", &|mode| correlate(tiny, wide, mode));
        row("gaussian", &|mode| gaussian_filter(volume, [0.5, 0.0, 1.5], mode));
        row("gaussian_channels", &|mode| {
            gaussian_filter(&long.reshape([2, -1, 3])?.slice(s![..1, ..9])?, [0.0, 0.5, 0.0], mode)
        });
        row("gaussian_wide", &|mode| gaussian_filter(tiny, 9.0, mode));
        row("gaussian_slope", &|mode| gaussian_filter_with(image, 1.0, [1, 2], 2.0, mode));
        row("uniform", &|mode| uniform_filter(image, [4, 3], mode));
        row("uniform_wide", &|mode| uniform_filter(tiny, vec![5, 300], mode));
        row("median", &|mode| median_filter(image, 3, mode));
        row("median_even", &|mode| median_filter(image, footprint, mode));
        row("median_wide", &|mode| median_filter(tiny, [9, 10], mode));
        row("minimum", &|mode| minimum_filter(volume, [2, 3, 8], mode));
        row("maximum", &|mode| maximum_filter(image, footprint, mode));
        row("sobel", &|mode| sobel(volume, 1, mode));
        row("laplace", &|mode| laplace(volume, mode));
        row("erosion", &|mode| grey_erosion(image, footprint, mode));
        row("dilation", &|mode| grey_dilation(image, footprint, mode));
        row("opening", &|mode| grey_opening(image, [2, 3], mode));
        row("closing", &|mode| grey_closing(image, [2, 3], mode));
        row("bilateral", &|mode| bilateral_filter(image, [1.0, 0.75], 0.5, mode));
    }
    Ok(())
}

pub(super) fn masks<T: Part>(table: &mut Table) -> Outcome {
    let [mask, solid, far] = &given::<bool, _>(["mask", "solid", "far"])?;
    table.row("distances", || distance_transform_edt::<T>(mask, 1.0));
    table.row("distances solid", || distance_transform_edt::<T>(&!solid, [2.0, 0.5, 1.0]));
    table.row("distances far", || distance_transform_edt::<T>(far, 1.0)?.slice(s![..;3, ..;4]));
    macro_rules! binary {
        ($($name:ident)*) => {$(
            table.row(stringify!($name), || $name(mask, Connectivity(1), 1));
            table.row(concat!(stringify!($name), " even"), || $name(mask, [2, 3], 2));
        )*};
    }
    binary!(binary_erosion binary_dilation binary_opening binary_closing);
    table.row("binary_dilation all", || binary_dilation(solid, [1, 1, 3], 0));
    for connectivity in 1..=3 {
        table.row(format!("label {connectivity}"), || {
            let (labels, count) = label(solid, Connectivity(connectivity))?;
            assert_eq!(labels.max(..)?.item()? as usize, count);
            Ok(labels)
        });
    }
    Ok(())
}

pub(super) fn geometry<T: Part>(table: &mut Table) -> Outcome {
    let [image, volume, large, plain] = &given::<T, _>(["image", "volume", "large", "plain"])?;
    let [points, matrix] = &given::<T, _>(["points", "matrix"])?;
    for (number, order) in [(0, Order::Nearest), (1, Order::Linear), (3, Order::Cubic)] {
        for (name, mode) in MODES {
            table.row(format!("map {number} {name}"), || {
                map_coordinates(large, &(points * T::from_f64(3.0)), order, mode)
            });
            table.row(format!("affine {number} {name}"), || {
                affine_transform(large, matrix, [3, 4], order, mode)
            });
        }
        table.row(format!("rotate {number}"), || rotate(image, 25.0, order, Mode::Constant(0.0)));
        table.row(format!("rotate_with {number}"), || {
            rotate_with(volume, -115.0, [2, 1], false, order, Mode::Mirror)
        });
        table.row(format!("zoom {number}"), || zoom(image, [1.6, 0.7], order, Mode::Mirror));
        table.row(format!("resize {number}"), || resize(plain, [3, 11], order, Mode::Mirror));
    }
    Ok(())
}

pub(super) fn colours<T: Part>(table: &mut Table) -> Outcome {
    let [rgb, image] = &given::<T, _>(["rgb", "image"])?;
    table.row("rgb2hsv", || rgb2hsv(rgb));
    table.row("equalize_hist", || equalize_hist(image));
    table.row("rgb2gray", || rgb2gray(rgb));
    table.row("hsv2rgb", || hsv2rgb(rgb));
    table.row("rgb2ycbcr", || rgb2ycbcr(rgb));
    table.row("ycbcr2rgb", || ycbcr2rgb(&(rgb * T::from_f64(200.0))));
    Ok(())
}

pub fn bytes_round_and_saturate(cx: &Context) -> Outcome {
    Table::check(cx, DType::F32, |table| {
        let [pixels] = &given::<u8, _>(["pixels"])?;
        table.row("sobel bytes", || sobel(pixels, 0, Mode::Reflect));
        table.row("equalize_hist bytes", || equalize_hist(pixels));
        table.row("gaussian bytes", || gaussian_filter(pixels, 1.0, Mode::Reflect));
        table.row("median bytes", || median_filter(pixels, 3, Mode::Reflect));
        table.row("zoom bytes", || zoom(pixels, 1.5, Order::Cubic, Mode::Mirror));
        Ok(())
    })?;
    let ends = Array::from_slice(&[i16::MIN, i16::MAX, i16::MIN], [3])?;
    check_equal(&laplace(&ends, Mode::Nearest)?, &[3], &[i16::MAX, i16::MIN, i16::MAX])
}

/// Passing labels between neighbours would take as many rounds as the spiral is long.
pub fn a_spiral_is_one_region(cx: &Context) -> Outcome {
    cx.require_large()?;
    let side = 401_usize;
    let is_set = |at: usize| {
        let (row, column) = (at / side, at % side);
        let ring = row.min(column).min(side - 1 - row).min(side - 1 - column);
        ring.is_multiple_of(2) != (row == column + 1 && row <= side / 2)
    };
    let spiral = Array::from_vec((0..side * side).map(is_set).collect(), [side, side])?;
    let ((labels, count), cost) = cx.count(|| Ok(label(&spiral, Connectivity(1))?))?;
    ensure!(count == 1 && cost.launched < 600, "{count} regions, for {cost:?}");
    check_same(&labels, &spiral.cast()?)
}
