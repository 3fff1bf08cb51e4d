//! Arrays in any of serde's formats.

use std::convert::identity;

use fusor_core::error::named;
use fusor_core::runtime::HostMemory;
use fusor_ops::{Generator, Tensor};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de, ser};

use crate::{AnyArray, Array, Complex, DType, DynArray, Element, Result, Rng, bf16, f16, get_active_device};

#[derive(Serialize, Deserialize)]
#[serde(rename = "Array")]
struct Record {
    shape: Vec<usize>,
    data: Elements,
}

/// A row is a dtype, its element, the type that it is written as, and the ways there and back.
macro_rules! elements {
    ($($dtype:ident: $element:ty as $written:ty, $write:expr, $read:expr;)*) => {
        /// Binary formats number the variants, so a new one goes last.
        #[derive(Serialize, Deserialize)]
        #[serde(rename_all = "lowercase")]
        enum Elements {
            $($dtype(Vec<$written>),)*
        }

        impl Record {
            fn of(array: &DynArray) -> Result<Self> {
                let array = DynArray::new(array.tensor.readable()?);
                let data = match array.dtype() {
                    $(DType::$dtype => {
                        Elements::$dtype(array.typed::<$element>()?.to_vec()?.into_iter().map($write).collect())
                    })*
                    other => unreachable!("{other} has no element type"),
                };
                Ok(Self { shape: array.shape().to_vec(), data })
            }

            fn into_array(self) -> Result<DynArray> {
                let (dtype, memory) = match self.data {
                    $(Elements::$dtype(data) => {
                        (DType::$dtype, HostMemory::adopt::<$element>(data.into_iter().map($read).collect()))
                    })*
                };
                let loaded = Tensor::loaded(get_active_device()?.0, dtype, &self.shape, memory);
                loaded.map(DynArray::new).map_err(|cause| named("deserialize", cause))
            }
        }
    };
}

elements! {
    Bool: bool as bool, identity, identity;
    I8: i8 as i8, identity, identity;
    I16: i16 as i16, identity, identity;
    I32: i32 as i32, identity, identity;
    I64: i64 as i64, identity, identity;
    U8: u8 as u8, identity, identity;
    U16: u16 as u16, identity, identity;
    U32: u32 as u32, identity, identity;
    U64: u64 as u64, identity, identity;
    F16: f16 as f32, f32::from, f16::from_f32;
    BF16: bf16 as f32, f32::from, bf16::from_f32;
    F32: f32 as f32, identity, identity;
    F64: f64 as f64, identity, identity;
    Complex64: Complex<f32> as (f32, f32), |z| (z.re, z.im), |(re, im)| Complex::new(re, im);
    Complex128: Complex<f64> as (f64, f64), |z| (z.re, z.im), |(re, im)| Complex::new(re, im);
}

/// Evaluates the array, and writes its shape and, under the name of their dtype, its elements in
/// row-major order. A complex number is a pair. JSON has no NaN or infinity, so an array with one
/// does not come back from it. Needs the feature `serde`.
///
/// ```
/// # use fusor::prelude::*;
/// let text = serde_json::to_string(&Array::<f32>::eye(2)?)?;
/// assert_eq!(text, r#"{"shape":[2,2],"data":{"f32":[1.0,0.0,0.0,1.0]}}"#);
/// assert_eq!(serde_json::from_str::<Array<f32>>(&text)?.shape(), [2, 2]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
impl<T: Element> Serialize for Array<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.to_dyn().serialize(serializer)
    }
}

/// Writes what an [`Array`] does.
impl Serialize for DynArray {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        Record::of(self).map_err(ser::Error::custom)?.serialize(serializer)
    }
}

/// Makes the array on the active device. It fails if the dtype is not `T`'s, or the shape has another
/// number of elements. Needs the feature `serde`.
impl<'de, T: Element> Deserialize<'de> for Array<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let array = DynArray::deserialize(deserializer)?;
        let (found, device) = (array.dtype(), array.device());
        let advice = "deserialize a `DynArray`, and `cast` it";
        if found != T::DTYPE {
            return Err(de::Error::custom(format_args!(
                "expected {} elements but found {found}; {advice}",
                T::DTYPE
            )));
        }
        array.typed().map_err(|_| de::Error::custom(format_args!("{device} has no {found}; {advice}")))
    }
}

/// Reads an [`Array`] of any dtype, even one that the active device lacks.
impl<'de> Deserialize<'de> for DynArray {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Record::deserialize(deserializer)?.into_array().map_err(de::Error::custom)
    }
}

#[derive(Serialize, Deserialize)]
#[serde(rename = "Rng")]
struct StoredRng {
    seed: u64,
    draws: u64,
}

impl Serialize for Rng {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if self.0.is_in_loop() {
            return Err(serde::ser::Error::custom(
                "the `Rng` of a loop's body is at another draw in each step",
            ));
        }
        StoredRng { seed: self.0.seed, draws: self.0.draws }.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Rng {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        StoredRng::deserialize(deserializer)
            .map(|StoredRng { seed, draws }| Self(Generator::new(seed, draws)))
    }
}
