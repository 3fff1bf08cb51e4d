//! Wrong arguments fail at the call that has them, and say what was wrong.

use crate::harness::catch_panic;
use crate::prelude::*;

pub const CASES: &[Case] = cases![
    shapes_that_do_not_broadcast,
    operators_panic_at_the_callers_line,
    shapes_that_do_not_fit,
    axes_out_of_range,
    positions_out_of_range,
    extremes_of_nothing,
    operands_on_different_devices,
    devices_that_are_not_there,
    dtypes_that_the_device_lacks,
    absurd_shapes,
];

/// The call fails with this variant, and a message that holds these words.
macro_rules! refused {
    ($call:expr, $variant:ident $(, $word:expr)*) => {{
        let error = check_error($call, &[$($word),*])?;
        ensure!(matches!(error, Error::$variant { .. }), "{error:?} is not {}", stringify!($variant));
    }};
}

fn matrices() -> Result<(Array<f32>, Array<f32>)> {
    Ok((Array::ones([2, 3])?, Array::ones([4, 5])?))
}

fn shapes_that_do_not_broadcast(_: &Context) -> Outcome {
    let (a, b) = matrices()?;
    refused!(a.try_add(&b), ShapeMismatch, "add", "[2, 3]", "[4, 5]");
    refused!(a.lt(&b), ShapeMismatch, "lt", "[2, 3]", "[4, 5]");
    refused!(a.maximum(&b), ShapeMismatch, "maximum", "[2, 3]", "[4, 5]");
    refused!(a.gt(0.0)?.select(&a, &b), ShapeMismatch, "select", "[2, 3]", "[4, 5]");
    refused!(a.broadcast_to([2, 4]), ShapeMismatch, "broadcast_to", "[2, 3]", "[2, 4]");
    let mut target = a.clone();
    refused!(target.assign(s![.., ..], &b), ShapeMismatch, "assign", "[2, 3]", "[4, 5]");
    check_equal(&target, &[2, 3], &[1.0; 6])
}

fn operators_panic_at_the_callers_line(_: &Context) -> Outcome {
    let (a, b) = matrices()?;
    let message = check_error(a.try_mul(&b), &[])?.to_string();
    let (line, outcome) = (line!(), catch_panic(|| &a * &b));
    let Err(panic) = outcome else { return fail("it did not panic") };
    ensure!(panic.contains(&message) && panic.contains(&format!("{}:{line}", file!())), "{panic}");
    Ok(())
}

fn shapes_that_do_not_fit(_: &Context) -> Outcome {
    let (a, b) = matrices()?;
    refused!(a.matmul(&b), ShapeMismatch, "matmul", "[2, 3]", "[4, 5]");
    refused!(concat(&[&a, &b], 0), ShapeMismatch, "concat", "[2, 3]", "[4, 5]");
    refused!(stack(&[&a, &b], 0), ShapeMismatch, "stack", "[2, 3]", "[4, 5]");
    check_error(Array::from_vec(vec![1_u8; 5], [2, 3]), &["from_vec", "5", "[2, 3]"])?;
    check_error(a.reshape([4, -1]), &["reshape", "[2, 3]"])?;
    check_error(a.reshape([-1, -1]), &["reshape"])?;
    check_error(a.squeeze(0), &["squeeze", "[2, 3]"])?;
    check_error(a.item(), &["item", "[2, 3]"])?;
    check_error(a.pad(&[(1, 1)], Boundary::Wrap), &["pad"])?;
    check_error(concat(&Vec::<Array<f32>>::new(), 0), &["concat"])?;
    check_error(Array::arange(0, 5, 0), &["arange", "step"])?;
    Ok(())
}

fn axes_out_of_range(_: &Context) -> Outcome {
    let (a, _) = matrices()?;
    refused!(a.sum(2), InvalidAxis, "sum", "axis 2", "[2, 3]");
    refused!(a.argmax(Keep(-3)), InvalidAxis, "argmax", "axis -3");
    refused!(a.var([0, 5], 0), InvalidAxis, "var", "axis 5");
    refused!(a.roll(1, 2), InvalidAxis, "roll");
    refused!(a.flip(isize::MIN), InvalidAxis, "flip");
    refused!(a.swap_axes(0, 2), InvalidAxis, "swap_axes");
    refused!(a.expand_dims(3), InvalidAxis, "expand_dims");
    refused!(concat(&[&a, &a], 2), InvalidAxis, "concat");
    refused!(a.mean(usize::MAX), InvalidAxis, "mean");
    check_error(a.sum([1, -1]), &["sum"])?;
    check_error(a.permute([0, 0]), &["permute"])?;
    check_error(a.permute([0]), &["permute"])?;
    Ok(())
}

fn positions_out_of_range(_: &Context) -> Outcome {
    let (mut a, _) = matrices()?;
    refused!(a.slice(s![2, ..]), IndexOutOfRange, "slice", "2");
    check_error(a.slice(s![.., .., ..]), &["slice"])?;
    check_error(a.slice(s![..;0, ..]), &["slice", "step"])?;
    // Pending, so that only running it can tell.
    let indices = Array::from_slice(&[0_u32, 6], [2])? + 1;
    refused!(a.take(&indices, 1), IndexOutOfRange, "take", "7", "3");
    refused!(a.scatter_add(&indices, &Array::ones([2, 2])?, 1), IndexOutOfRange, "scatter_add", "7", "3");
    check_equal(&a, &[2, 3], &[1.0; 6])
}

fn extremes_of_nothing(_: &Context) -> Outcome {
    let empty = Array::<f32>::zeros([0, 3])?;
    check_error(empty.min(..), &["min"])?;
    check_error(empty.max(0), &["max"])?;
    check_error(empty.argmin(0), &["argmin"])?;
    Ok(())
}

fn operands_on_different_devices(cx: &Context) -> Outcome {
    let device = cx.device();
    if device.is_cpu() {
        return skip("needs a GPU backend");
    }
    let (here, there) = (Array::<f32>::ones([2, 2])?, Device::cpu().ones::<f32>([2, 2])?);
    let name = device.to_string();
    refused!(here.try_add(&there), DeviceMismatch, "add", &name, "cpu:0", "to_device");
    refused!(here.matmul(&there), DeviceMismatch, "matmul", &name, "cpu:0");
    refused!(concat(&[&here, &there], 0), DeviceMismatch, "concat", &name, "cpu:0");
    refused!(here.take(&Device::cpu().zeros::<u32>([1])?, 0), DeviceMismatch, "take");
    refused!(device.resolve_batch(&[&here, &there]), DeviceMismatch, "resolve_batch");
    check_equal(&(here + there.to_device(&device)?), &[2, 2], &[2.0; 4])
}

fn devices_that_are_not_there(cx: &Context) -> Outcome {
    refused!(Device::open(cx.device().backend(), 99), DeviceNotFound, "99");
    refused!(Device::find(|_| false), DeviceNotFound);
    check_error("metal".parse::<BackendKind>(), &["metal", "cpu", "wgpu", "opencl", "cuda"])?;
    Ok(())
}

fn dtypes_that_the_device_lacks(cx: &Context) -> Outcome {
    if cx.device().supports(DType::F64) {
        return skip("has f64");
    }
    refused!(Array::<f64>::zeros([2]), UnsupportedDType, "f64");
    refused!(Array::<f32>::zeros([2])?.cast::<f64>(), UnsupportedDType, "f64");
    refused!(Device::cpu().zeros::<f64>([2])?.to_device(&cx.device()), UnsupportedDType, "f64");
    Ok(())
}

fn absurd_shapes(_: &Context) -> Outcome {
    let (a, _) = matrices()?;
    const HALF: u32 = usize::BITS / 2;
    refused!(Array::<f32>::zeros([usize::MAX, 2]), TooLarge);
    refused!(Array::<u8>::ones([1 << (HALF + 8); 2]), TooLarge);
    refused!(Array::<f32>::eye(1 << (HALF + 8)), TooLarge);
    refused!(Array::arange(0.0, f32::MAX, 1.0), TooLarge);
    refused!(Rng::new(0).uniform::<f32>([usize::MAX]), TooLarge);
    refused!(a.broadcast_to([1 << (usize::BITS - 2), 2, 3]), TooLarge);
    refused!(a.pad(&[(usize::MAX, 1), (0, 0)], Boundary::Edge), TooLarge);
    refused!(Array::<f32>::zeros([1; 33]), TooLarge, "33", "32");
    check_error(Array::<u8>::from_vec(Vec::new(), [1 << HALF; 2]), &[])?;
    let (Some(long), Some(vast)) = (1_usize.checked_shl(33), 1_usize.checked_shl(48)) else { return Ok(()) };
    check_error(Array::<u8>::zeros([long]).and_then(|long| long.argmax(0)), &[])?;
    // A petabyte can be described, but not stored.
    let error = check_error(Array::<f32>::ones([vast]).and_then(|vast| (vast + 1.0).to_vec()), &[])?;
    ensure!(matches!(error, Error::TooLarge { .. } | Error::OutOfMemory { .. }), "{error:?}");
    Ok(())
}
