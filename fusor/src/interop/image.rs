//! To and from `image`.

use fusor_core::error;
use fusor_core::runtime::wait;
use image::{DynamicImage, ImageBuffer, Pixel};

use crate::{Array, Device, DynArray, Element, Result, get_active_device, with_device};

impl<T: Element> Array<T> {
    /// An image's samples on the active device, with shape `[height, width, channels]`, or
    /// `[height, width]` if it has one channel. The CPU does not copy them. Needs the feature `image`.
    ///
    /// ```
    /// # use fusor::prelude::*;
    /// let picture = image::RgbImage::from_pixel(4, 2, image::Rgb([10, 20, 60]));
    /// let grey = Array::from_image(picture)?.cast::<f32>()?.mean(-1)?;
    /// assert_eq!((grey.shape(), grey.max(..)?.item()?), (&[2, 4][..], 30.0));
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// As every constructor; see [`from_vec`](Self::from_vec).
    pub fn from_image<P: Pixel<Subpixel = T>>(image: ImageBuffer<P, Vec<T>>) -> Result<Self> {
        let extents = [image.height() as usize, image.width() as usize, P::CHANNEL_COUNT.into()];
        let mut samples = image.into_raw();
        // An image's vector may be longer than its pixels.
        samples.truncate(extents.iter().product());
        Self::from_vec(samples, &extents[..if P::CHANNEL_COUNT == 1 { 2 } else { 3 }])
    }

    /// Evaluates the array and copies it into an image of `P` pixels: the inverse of
    /// [`from_image`](Self::from_image). Nothing is scaled. Needs the feature `image`.
    ///
    /// ```
    /// # use fusor::prelude::*;
    /// let ramp = Array::linspace(0.0f32, 255.0, 4)?.broadcast_to([2, 4])?;
    /// let picture: image::GrayImage = ramp.round().cast::<u8>()?.to_image()?;
    /// assert_eq!((picture.dimensions(), picture[(1, 0)].0), ((4, 2), [85]));
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// Unless the shape is `[height, width, channels]` with `P`'s channels, or `[height, width]` for
    /// one channel; and as [`to_vec`](Self::to_vec).
    pub fn to_image<P: Pixel<Subpixel = T>>(&self) -> Result<ImageBuffer<P, Vec<T>>> {
        wait::blocking("to_image", "await `to_image_async`", self.to_image_async())
    }

    /// [`to_image`](Self::to_image), without blocking while a GPU works.
    pub async fn to_image_async<P: Pixel<Subpixel = T>>(&self) -> Result<ImageBuffer<P, Vec<T>>> {
        let (height, width) = picture_size(self.shape(), P::CHANNEL_COUNT.into())?;
        Ok(ImageBuffer::from_raw(width, height, self.to_vec_async().await?)
            .expect("the shape is the image's"))
    }
}

fn picture_size(shape: &[usize], channels: usize) -> Result<(u32, u32)> {
    const OP: &str = "to_image";
    let side = |len: usize| {
        u32::try_from(len).map_err(|_| error::too_large(OP, len as u128, u32::MAX.into(), "pixels on a side"))
    };
    match *shape {
        [height, width, found] if found == channels => Ok((side(height)?, side(width)?)),
        [height, width] if channels == 1 => Ok((side(height)?, side(width)?)),
        _ => Err(error::invalid(OP, format_args!("shape {shape:?} is not [height, width, {channels}]"))),
    }
}

impl DynArray {
    /// As [`Array::from_image`], for what `image::open` returns: its own channels, as `u8`, `u16` or
    /// `f32`. One past the device's buffer limit stays on the host. Needs the feature `image`.
    ///
    /// ```
    /// # use fusor::prelude::*;
    /// let samples = DynArray::from_image(image::DynamicImage::new_rgba16(4, 2))?;
    /// assert_eq!((samples.shape(), samples.dtype()), (&[2, 4, 4][..], DType::U16));
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// As [`Array::from_image`].
    pub fn from_image(image: DynamicImage) -> Result<Self> {
        let samples = with_device(&Device::cpu(), || Self::samples_of(image))?;
        samples.tensor.moved_to(get_active_device()?.0).map(Self::new)
    }

    fn samples_of(image: DynamicImage) -> Result<Self> {
        use DynamicImage::*;
        Ok(match image {
            ImageLuma8(image) => Array::from_image(image)?.into(),
            ImageLumaA8(image) => Array::from_image(image)?.into(),
            ImageRgb8(image) => Array::from_image(image)?.into(),
            ImageRgba8(image) => Array::from_image(image)?.into(),
            ImageLuma16(image) => Array::from_image(image)?.into(),
            ImageLumaA16(image) => Array::from_image(image)?.into(),
            ImageRgb16(image) => Array::from_image(image)?.into(),
            ImageRgba16(image) => Array::from_image(image)?.into(),
            ImageRgb32F(image) => Array::from_image(image)?.into(),
            widest => Array::from_image(widest.into_rgba32f())?.into(),
        })
    }
}
