//! DLPack from Rust. The other library is fusor itself, seen only through the tensors.

use std::sync::Arc;

use fusor::dlpack::dlpark::DlpackFlags;
use fusor::dlpack::dlpark::ffi::{DLDataType, DLDataTypeCode, DLDevice, DLTensor};
use fusor::dlpack::dlpark::metadata::Dynamic;
use fusor::dlpack::{self, Legacy, Stream, Versioned};

use crate::prelude::*;

pub const CASES: &[Case] = cases![
    every_kind_of_array_goes_out_and_back,
    any_device_exports_to_the_cpu,
    a_copy_has_memory_of_its_own,
    exported_memory_is_kept_and_unchanged,
    foreign_memory_is_only_read_and_then_released,
    foreign_elements_may_start_anywhere,
    bad_tensors_are_refused_and_released,
];

fn exchanging(cx: &Context) -> Outcome<Device> {
    match cx.device().backend() {
        BackendKind::Cpu | BackendKind::Cuda => Ok(cx.device()),
        _ => skip("DLPack reaches the CPU and CUDA"),
    }
}

pub fn address(tensor: &Versioned) -> usize {
    tensor.validate().expect("it is well formed").data_ptr().addr()
}

/// A producer's tensor over the memory of `whole`, which it holds until it is released.
pub fn part_of(
    whole: &Arc<Versioned>,
    shape: &[i64],
    strides: &[i64],
    change: impl FnOnce(&mut DLTensor),
) -> Versioned {
    let found = whole.validate().expect("it is well formed");
    let mut made =
        Dynamic::new(shape.to_vec(), strides.to_vec()).initialize(whole.clone()).expect("it is small");
    made.set_data(found.data_ptr().cast_mut()).set_dtype(found.dtype()).set_device(found.device());
    change(made.tensor_mut());
    // SAFETY: it holds the memory. The callers keep within that, or make a tensor that is refused before it is read.
    unsafe { made.finish() }
}

pub fn shared<T: Element>(tensor: Versioned) -> Result<Array<T>> {
    // SAFETY: no case writes to a tensor that it has shared.
    unsafe { dlpack::import_shared(tensor, Stream::ANY) }?.typed()
}

fn every_kind_of_array_goes_out_and_back(cx: &Context) -> Outcome {
    fn check<T: Sample>(device: &Device) -> Outcome {
        let whole = device
            .from_vec((0..120).map(|at| <T as Element>::from_f64(f64::from(at % 7))).collect(), [10, 12])?;
        let arrays = [
            whole.clone(),
            whole.t().slice(s![..;-1, 1..])?,
            whole.slice(s![1, 1])?,
            whole.slice(s![..0])?,
            whole.slice(s![3])?.broadcast_to([4, 12])?,
            whole.roll(1, 0)?,
            device.full([3, 5], <T as Element>::from_f64(1.0))?,
            whole.slice(s![0, 1..2])?.to_placement(Placement::Inline)?,
        ];
        for array in &arrays {
            let copy: Legacy = dlpack::export(array, device, Stream::LEGACY)?;
            let own: Versioned = dlpack::export_shared(array, Stream::ANY)?;
            let imported = [
                dlpack::import(copy, Stream::LEGACY)?.typed()?,
                dlpack::import(own, Stream::ANY)?.typed()?,
                shared(dlpack::export_shared(array, Stream::PER_THREAD)?)?,
            ];
            for found in imported {
                ensure!(found.device() == *device);
                check_same(&found, array)?;
            }
        }
        Ok(())
    }
    let device = exchanging(cx)?;
    let checks = [
        check::<bool>,
        check::<u8>,
        check::<i16>,
        check::<i64>,
        check::<bf16>,
        check::<f32>,
        check::<Complex<f64>>,
    ];
    checks.iter().try_for_each(|check| check(&device))
}

fn any_device_exports_to_the_cpu(cx: &Context) -> Outcome {
    let (device, array) = (cx.device(), Array::arange(0, 6, 1)?.reshape([2, 3])?.t());
    let tensor: Versioned = dlpack::export(&array, &Device::cpu(), Stream::ANY)?;
    let found = tensor.validate()?;
    ensure!(found.device() == DLDevice::CPU && found.shape() == [3, 2]);
    // SAFETY: nothing else has the copy.
    assert_eq!(unsafe { found.cpu_slice::<i32>() }?, [0, 3, 1, 4, 2, 5]);
    let in_place: Result<Versioned> =
        dlpack::export_shared(&array.to_placement(Placement::Host)?, Stream::ANY);
    match device.backend() {
        BackendKind::Cpu => drop(in_place?),
        BackendKind::Cuda => drop(check_error(in_place, &["only as a copy"])?),
        _ => drop(check_error(in_place, &["the CPU and CUDA", &device.to_string()])?),
    }
    Ok(())
}

fn a_copy_has_memory_of_its_own(cx: &Context) -> Outcome {
    let (device, pending) = (exchanging(cx)?, Array::arange(0_f32, 1000.0, 1.0)? * 2.0);
    let (copy, counts) = cx.count(|| Ok(dlpack::export(&pending, &device, Stream::ANY)?))?;
    ensure!(counts.downloaded == 0, "it went through the host");
    let own: Versioned = dlpack::export_shared(&pending, Stream::ANY)?;
    ensure!(address(&copy) != address(&own));
    ensure!(copy.flags() == DlpackFlags::IS_COPIED && own.flags().is_empty());

    let whole = Arc::new(copy);
    let imported = dlpack::import(part_of(&whole, &[1000], &[1], |_| ()), Stream::ANY)?;
    ensure!(Arc::strong_count(&whole) == 1, "a tensor that has been copied is still held");
    ensure!(address(&dlpack::export_shared(&imported, Stream::ANY)?) != address(&whole));
    check_same(&imported.typed()?, &pending)
}

fn exported_memory_is_kept_and_unchanged(cx: &Context) -> Outcome {
    let (device, mut array) = (exchanging(cx)?, Array::from_vec(vec![1_f32; 1 << 16], [1 << 16])? + 1.0);
    let before = device.stats().bytes_live;
    let tensor: Versioned = dlpack::export_shared(&array, Stream::ANY)?;
    ensure!(address(&tensor) == address(&dlpack::export_shared(&array, Stream::ANY)?));
    array.assign(s![..100], 7.0)?;
    for _ in 0..4 {
        array *= 3.0;
        array.eval()?;
    }
    drop(array);
    check_equal(&dlpack::import(tensor, Stream::ANY)?.typed()?, &[1 << 16], &vec![2_f32; 1 << 16])?;
    ensure!(device.stats().bytes_live < before, "the memory outlives its tensor");
    Ok(())
}

fn foreign_memory_is_only_read_and_then_released(cx: &Context) -> Outcome {
    type Update = fn(Array<f32>) -> Result<Array<f32>>;
    let (device, ones) = (exchanging(cx)?, Array::<f32>::ones([1 << 16])?);
    let whole: Arc<Versioned> = Arc::new(dlpack::export(&ones, &device, Stream::ANY)?);
    let foreign = || shared::<f32>(part_of(&whole, &[1 << 16], &[1], |_| ()));
    let again: Versioned = dlpack::export_shared(&foreign()?, Stream::ANY)?;
    ensure!(address(&again) == address(&whole) && again.flags() == DlpackFlags::READ_ONLY);
    drop(again);
    let updates: [Update; 3] = [
        |x| Ok(x + 1.0),
        |mut x| x.assign(s![..1], 2.0).map(|()| x),
        |x| fusor::iterate(100, &x, |x, _| Ok(x + 0.01)),
    ];
    for update in updates {
        let updated = update(foreign()?)?;
        ensure!((updated.slice(s![0])?.item()? - 2.0).abs() < 1e-3);
        updated.eval()?;
        ensure!(Arc::strong_count(&whole) == 1, "the tensor is still held");
        // This would take the memory if it were in the pool.
        (&updated * 5.0).eval()?;
        check_same(&foreign()?, &ones)?;
    }
    Ok(())
}

fn foreign_elements_may_start_anywhere(cx: &Context) -> Outcome {
    let (device, numbers) = (exchanging(cx)?, Array::arange(0_f32, 2000.0, 1.0)?);
    let whole = Arc::new(dlpack::export(&numbers, &device, Stream::ANY)?);
    for start in [1, 3, 64, 67] {
        let found =
            shared::<f32>(part_of(&whole, &[30, 30], &[31, 1], |own| own.byte_offset = 4 * start as u64))?;
        let expected = numbers.slice(s![start..start + 930])?.reshape([30, 31])?.slice(s![.., ..30])?;
        check_same(&found, &expected)?;
        check_same(&(&found + &found).sum(1)?, &(&expected * 2.0).sum(1)?)?;
        check_same(
            &found.matmul(&found.gt(500.0)?.cast()?)?,
            &expected.matmul(&expected.gt(500.0)?.cast()?)?,
        )?;
    }
    Ok(())
}

fn bad_tensors_are_refused_and_released(cx: &Context) -> Outcome {
    let device = exchanging(cx)?;
    let whole = Arc::new(dlpack::export(&Array::<f32>::ones([64])?, &device, Stream::ANY)?);
    let changed = |change: fn(&mut DLTensor)| part_of(&whole, &[4], &[1], change);
    let tensors = [
        (changed(|own| own.byte_offset = 2), "aligned"),
        (changed(|own| own.data = std::ptr::null_mut()), "null"),
        (changed(|own| own.dtype.lanes = 4), "no type"),
        (
            changed(|own| own.dtype = DLDataType { code: DLDataTypeCode::FLOAT8_E5M2, bits: 8, lanes: 1 }),
            "no type",
        ),
        (changed(|own| own.device = DLDevice::metal(0)), "device type 8"),
        (part_of(&whole, &[4], &[i64::MAX], |_| ()), "overflow"),
    ];
    for (tensor, word) in tensors {
        check_error(dlpack::import(tensor, Stream::ANY), &["dlpack", word])?;
    }
    ensure!(dlpack::import(changed(|own| own.device = DLDevice::cuda(99)), Stream::ANY).is_err());
    ensure!(Arc::strong_count(&whole) == 1, "a refused tensor is still held");
    let traced = fusor::iterate(1, &Array::<f32>::ones([4])?, |x, _| {
        dlpack::export(&x, &device, Stream::ANY).map(|_: Versioned| x.clone())
    });
    ensure!(matches!(traced, Err(Error::Traced { .. })), "{traced:?}");
    Ok(())
}
