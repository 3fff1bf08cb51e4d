//! Takes a photo through twelve steps of `ndimage`, and saves them side by side.
//!
//! `cargo run --release --features image --example contact_sheet [PHOTO [SHEET]]` reads a PNG or JPEG. Without one, it draws some
//! coins on a table.

use std::error::Error;

use fusor::ndimage::{self as nd, Connectivity, Mode, Order};
use fusor::prelude::*;
use image::{DynamicImage, ImageDecoder, ImageReader, RgbImage};

/// Red, green and blue from 0 to 1, along the last axis.
type Photo = Array<f32>;

const LONGEST_SIDE: usize = 400;
const COLUMNS: usize = 4;
const COINS: usize = 6;
const EDGE: Mode = Mode::Reflect;

fn read(path: &str) -> Result<Photo, Box<dyn Error>> {
    let mut decoder = ImageReader::open(path)?.with_guessed_format()?.into_decoder()?;
    // A phone stores its photos as the sensor saw them, with a note of how it was held.
    let (orientation, mut photo) = (decoder.orientation()?, DynamicImage::from_decoder(decoder)?);
    photo.apply_orientation(orientation);
    Ok(Array::from_image(photo.into_rgb32f())?)
}

/// Lit from one side, and with a sensor's noise.
fn coins() -> Result<Photo> {
    let y = Array::linspace(0.0f32, 3.0, 600)?.reshape([-1, 1, 1])?;
    let x = Array::linspace(0.0f32, 4.0, 800)?.reshape([-1, 1])?;
    let mut photo = Array::from_slice(&[0.1, 0.14, 0.2], [3])? * (0.6 + 0.2 * &x);
    for coin in 0..COINS {
        let (row, column, hue) = ((coin / 3) as f32, (coin % 3) as f32, coin as f32 / 12.0);
        let distance =
            (&x - (0.7 + 1.2 * column + 0.2 * row)).hypot(&y - (0.7 + 1.3 * row + 0.15 * column))?;
        let colour =
            nd::hsv2rgb(&Array::from_slice(&[hue, 0.5, 0.9], [3])?)? * (0.9 + 0.1 * (&distance * 50.0).cos());
        photo = distance.lt(0.3 + 0.4 * hue)?.select::<f32>(colour, photo)?;
    }
    Ok(Rng::new(1).poisson(photo * 30.0, [600, 800, 3])?.cast::<f32>()? / 30.0)
}

/// Each step's name and picture, and the number of bright regions.
fn steps(photo: &Photo) -> Result<(Vec<(&'static str, Photo)>, usize)> {
    let longest = photo.shape()[0].max(photo.shape()[1]);
    let size = [0, 1].map(|axis| (photo.shape()[axis] * LONGEST_SIDE).div_ceil(longest));
    let small = nd::resize(photo, size, Order::Linear, Mode::Mirror)?.clip(0.0, 1.0)?;
    let grey = nd::gaussian_filter(&nd::rgb2gray(&small)?, 1.0, EDGE)?;
    let edges = nd::sobel(&grey, 0, EDGE)?.hypot(nd::sobel(&grey, 1, EDGE)?)?;
    let bright = nd::binary_opening(&grey.gt(grey.mean(..)? * 1.2)?, Connectivity(2), 2)?;
    let (labels, count) = nd::label(&bright, Connectivity(2))?;
    let depth = nd::distance_transform_edt::<f32>(&bright, 1.0)?;

    let to_white = |a: &Photo| nd::gray2rgb(&(a / a.max(..)?).nan_to_num());
    let hues = (labels.cast::<f32>()? * 0.618) % 1.0;
    let mut shifted = nd::rgb2hsv(&small)?;
    shifted.assign_add(s![..., 0], 0.4)?;
    let pictures = vec![
        ("resized", small.clone()),
        ("Gaussian blur", nd::gaussian_filter(&small, [4.0, 4.0, 0.0], EDGE)?),
        ("median", nd::median_filter(&small, [5, 5, 1], EDGE)?),
        ("bilateral", nd::bilateral_filter(&small, [2.0, 2.0, 0.0], 0.15, EDGE)?),
        ("rotated", nd::rotate_with(&small, 20.0, [0, 1], false, Order::Cubic, Mode::Constant(0.0))?),
        ("hue shifted", nd::hsv2rgb(&shifted)?),
        ("dilated", nd::grey_dilation(&small, [9, 9, 1], EDGE)?),
        ("equalised", nd::gray2rgb(&nd::equalize_hist(&grey)?)?),
        ("edges", to_white(&edges)?),
        ("bright parts", nd::gray2rgb(&bright.cast()?)?),
        ("regions", nd::hsv2rgb(&stack(&[&hues, &hues.full_like(0.7), &bright.cast()?], -1)?)?),
        ("depth in each", to_white(&depth)?),
    ];
    Ok((pictures, count))
}

fn sheet(pictures: &[(&str, Photo)]) -> Result<RgbImage> {
    let framed = pictures.iter().map(|(_, own)| own.pad(&[(4, 4), (4, 4), (0, 0)], Boundary::Constant(1.0)));
    let rows = framed
        .collect::<Result<Vec<_>>>()?
        .chunks(COLUMNS)
        .map(|row| concat(row, 1))
        .collect::<Result<Vec<_>>>()?;
    (concat(&rows, 0)? * 255.0).round().cast::<u8>()?.to_image()
}

fn main() -> Result<(), Box<dyn Error>> {
    let (given, path) =
        (std::env::args().nth(1), std::env::args().nth(2).unwrap_or("contact_sheet.png".into()));
    let photo = match &given {
        Some(given) => read(given).map_err(|error| format!("{given}: {error}"))?,
        None => coins()?,
    };
    let (pictures, regions) = steps(&photo)?;
    sheet(&pictures)?.save(&path).map_err(|error| format!("{path}: {error}"))?;
    println!("found {regions} bright regions on {}, and wrote {path}:", photo.device().info());
    pictures
        .chunks(COLUMNS)
        .for_each(|row| println!("  {}", Vec::from_iter(row.iter().map(|own| own.0)).join(", ")));
    Ok(())
}

#[test]
fn it_counts_the_coins() -> Result<()> {
    let (pictures, regions) = steps(&coins()?)?;
    assert_eq!((regions, sheet(&pictures)?.dimensions()), (COINS, (4 * 408, 3 * 308)));
    Ok(())
}
