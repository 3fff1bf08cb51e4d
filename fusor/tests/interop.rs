//! Conversions to and from `ndarray`, `serde` and `image`, on every available backend.

use fusor::prelude::*;
use image::{DynamicImage, GrayImage, ImageBuffer, Luma, Rgb, RgbImage};
use ndarray::{Array2, Array3, ArrayD, Axis, ShapeBuilder};
use serde_json::json;

type Outcome = Result<(), Box<dyn std::error::Error>>;

fn on_every_backend(test: impl Fn() -> Outcome) -> Outcome {
    let on = |backend| with_device(&Device::open(backend, 0)?, &test);
    get_available_backends().into_iter().try_for_each(on)
}

#[track_caller]
fn assert_fails<T>(result: Result<T, impl ToString>, words: &[&str]) {
    let message = result.err().expect("an error is due").to_string();
    assert!(words.iter().all(|word| message.contains(word)), "{message}");
}

/// Row-major, column-major, permuted, reversed, stepped, offset, 0-d and empty.
fn layouts() -> Vec<ArrayD<i32>> {
    let number = |(i, j, k)| (100 * i + 10 * j + k) as i32;
    let cube = || Array3::from_shape_fn((3, 4, 5), number);
    vec![
        cube().into_dyn(),
        Array3::from_shape_fn((3, 4, 5).f(), number).into_dyn(),
        cube().permuted_axes([1, 2, 0]).into_dyn(),
        cube().slice_move(ndarray::s![..;-1, .., ..;-1]).into_dyn(),
        cube().slice_move(ndarray::s![1.., ..;-2, 1..;3]).into_dyn(),
        cube().index_axis_move(Axis(0), 2).into_dyn(),
        cube().slice_move(ndarray::s![1, 2, 3]).into_dyn(),
        cube().slice_move(ndarray::s![.., ..0, ..]).into_dyn(),
    ]
}

#[test]
fn ndarray_keeps_its_elements_in_any_layout() -> Outcome {
    on_every_backend(|| {
        for (original, expected) in layouts().into_iter().zip(layouts()) {
            assert_eq!(Array::try_from(&original)?.to_ndarray()?, expected);
            assert_eq!(Array::try_from(original.t())?.t().to_ndarray()?, expected);
            let array = Array::from_ndarray(original)?;
            assert_eq!((array.shape(), array.backend()), (expected.shape(), get_active_backend()));
            assert_eq!(array.to_vec()?, expected.iter().copied().collect::<Vec<_>>());
            assert_eq!(array.as_ndarray()?, expected);
            assert_eq!((&array + 1).as_ndarray()?, expected + 1);
        }
        Ok(())
    })
}

#[test]
fn the_cpu_shares_memory_with_ndarray() -> Outcome {
    for original in layouts().into_iter().filter(|original| !original.is_empty()) {
        let first = original.as_ptr();
        let array = with_device(&Device::cpu(), || Array::try_from(original))?;
        assert_eq!(array.as_ndarray()?.as_ptr(), first);
    }
    let repeated = Device::cpu().from_slice(&[true, false], [2])?.broadcast_to([3, 2])?;
    let lent = repeated.as_ndarray()?;
    assert_eq!((lent.strides(), lent[[2, 0]], lent[[2, 1]]), (&[0, 1][..], true, false));
    Ok(())
}

#[test]
fn lent_memory_is_never_written() -> Outcome {
    let array = Device::cpu().arange(0, 1 << 16, 1)? * 2;
    let lent = array.as_ndarray()?;
    let mut other = array.clone();
    other.assign(s![..10], -1)?;
    other += array.clone();
    other.eval()?;
    assert!(lent.is_view() && lent.iter().copied().eq((0..1 << 17).step_by(2)));
    Ok(())
}

#[test]
fn ndarray_refuses_another_rank() -> Outcome {
    assert_fails(Array2::try_from(&Device::cpu().zeros::<f32>([2, 3, 4])?), &["[2, 3, 4]", "2 axes"]);
    assert_fails(Array::from_ndarray(ArrayD::<f32>::zeros(vec![1; 33])), &["33", "32"]);
    Ok(())
}

#[test]
fn serde_keeps_every_dtype() -> Outcome {
    fn check<T: Element>(name: &str, elements: [T; 2], written: serde_json::Value) -> Outcome {
        if !get_active_device()?.supports(T::DTYPE) {
            return Ok(());
        }
        let value = serde_json::to_value(Array::from_slice(&elements, [2, 1])?.t())?;
        assert_eq!(value, json!({"shape": [1, 2], "data": {name: written}}));
        let array: Array<T> = serde_json::from_str(&value.to_string())?;
        assert_eq!((array.shape(), array.to_vec()?), (&[1, 2][..], elements.to_vec()));
        assert_eq!(serde_json::from_value::<DynArray>(value)?.dtype(), T::DTYPE);
        Ok(())
    }
    macro_rules! integers {
        ($($type:ident)*) => {$(
            check(stringify!($type), [$type::MIN, $type::MAX], json!([$type::MIN, $type::MAX]))?;
        )*};
    }
    on_every_backend(|| {
        integers!(i8 i16 i32 i64 u8 u16 u32 u64);
        check("bool", [true, false], json!([true, false]))?;
        check("f16", [f16::MAX, f16::NEG_ONE], json!([65504.0, -1.0]))?;
        check("bf16", [bf16::EPSILON, bf16::ONE], json!([0.0078125, 1.0]))?;
        check("f32", [0.1_f32, -2.0], json!([0.1_f32, -2.0]))?;
        check("f64", [0.1, 1e300], json!([0.1, 1e300]))?;
        check("complex64", [Complex::i(), Complex::new(2.0_f32, 0.5)], json!([[0.0, 1.0], [2.0, 0.5]]))?;
        check("complex128", [Complex::i(), Complex::new(0.1, 0.5)], json!([[0.0, 1.0], [0.1, 0.5]]))
    })
}

#[test]
fn serde_refuses_what_does_not_add_up() {
    let read = |shape, data| serde_json::from_value::<Array<u8>>(json!({"shape": shape, "data": data}));
    assert_fails(read(json!([3]), json!({"u8": [1, 2]})), &["[3]", "[2]"]);
    assert_fails(read(json!([1]), json!({"i8": [1]})), &["u8", "i8"]);
    assert_fails(read(json!([1]), json!({"u8": [256]})), &["256"]);
    assert_fails(read(json!([u64::MAX, 2]), json!({"u8": []})), &["too large"]);
}

/// It runs again in a process whose wgpu devices have WebGPU's limits, and so no `f64`.
#[test]
fn serde_reads_a_dtype_that_the_device_lacks() -> Outcome {
    if std::env::var_os("FUSOR_WGPU_LIMITS").is_none() {
        let mut again = std::process::Command::new(std::env::current_exe()?);
        let output = again.arg("serde_reads_a_dtype").env("FUSOR_WGPU_LIMITS", "webgpu").output()?;
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stdout));
        return Ok(());
    }
    let value = json!({"shape": [2], "data": {"f64": [0.1, 1e300]}});
    on_every_backend(|| {
        let (array, device) = (serde_json::from_value::<DynArray>(value.clone())?, get_active_device()?);
        let narrow = array.cast::<f32>()?;
        assert_eq!((narrow.device(), narrow.to_vec()?), (device.clone(), vec![0.1, f32::INFINITY]));
        assert_eq!(serde_json::to_value(&array)?, value);
        if device.backend() == BackendKind::Wgpu {
            assert_fails(
                serde_json::from_value::<Array<f64>>(value.clone()),
                &["no f64", "DynArray", "cast"],
            );
            assert_fails(
                serde_json::from_value::<DynArray>(json!({"shape": [3], "data": {"f64": []}})),
                &["[3]"],
            );
        }
        Ok(())
    })
}

#[test]
fn a_generator_resumes_where_it_was_saved() -> Outcome {
    let mut rng = Rng::new(3);
    rng.uniform::<f32>([2])?;
    assert_eq!(serde_json::from_str::<Rng>(&serde_json::to_string(&rng)?)?, rng);
    Ok(())
}

#[test]
fn images_are_rows_of_pixels() -> Outcome {
    let colour = RgbImage::from_fn(3, 2, |x, y| Rgb([x as u8, y as u8, 7]));
    on_every_backend(|| {
        let array = Array::from_image(colour.clone())?;
        assert_eq!((array.shape(), array.slice(s![1, 2])?.to_vec()?), (&[2, 3, 3][..], vec![2, 1, 7]));
        assert_eq!(array.flip(1)?.to_image()?, image::imageops::flip_horizontal(&colour));
        let red = GrayImage::from_fn(3, 2, |x, _| Luma([x as u8]));
        assert_eq!(array.slice(s![.., .., 0])?.to_image()?, red);
        assert_eq!(array.slice(s![.., .., ..1])?.to_image()?, red);
        assert_fails(array.to_image::<Luma<u8>>(), &["to_image", "[2, 3, 3]", "[height, width, 1]"]);

        let roomy = ImageBuffer::<Luma<f32>, _>::from_raw(2, 1, vec![0.5; 9]).ok_or("too short")?;
        assert_eq!(Array::from_image(roomy)?.shape(), [1, 2]);
        let deep = DynArray::from_image(DynamicImage::from(colour.clone()).into_rgb16().into())?;
        assert_eq!(deep.typed::<u16>()?.slice(s![1, 2])?.to_vec()?, [2 * 257, 257, 7 * 257]);
        Ok(())
    })
}
