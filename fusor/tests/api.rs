//! Each form in which the released API may be called. A change that breaks this file breaks users.

use fusor::prelude::*;
use fusor::{Float, Integer, Number, OutOfRange, fft, io};

fn is_shared<T: Clone + Send + Sync + 'static>() {}

fn block_on<F: Future + Send>(future: F) -> F::Output {
    pollster::block_on(future)
}

#[test]
fn handles_cross_threads() {
    is_shared::<(Array<Complex<f64>>, DynArray, Device, Error, Rng, Stats, DeviceInfo, PlatformInfo)>();
    is_shared::<(fusor::half::bf16, fusor::num_complex::Complex32, BackendKind, Placement, DType)>();
}

#[test]
fn devices_are_found_and_asked() -> Result<()> {
    assert_eq!("OpenCL".parse::<BackendKind>()?.to_string(), "opencl");
    assert_eq!(get_backend_count(), get_available_backends().len());
    assert!(platforms().iter().any(|platform| platform.backend == BackendKind::Cpu));
    assert!(devices().iter().all(|device| info().to_string().contains(&device.name)));

    let cpu = Device::find(|device: &DeviceInfo| device.kind == DeviceKind::Cpu)?;
    assert_eq!(
        [Device::cpu(), Device::default(), Device::open(BackendKind::Cpu, 0)?],
        [0; 3].map(|_| cpu.clone())
    );
    assert_eq!(Device::find_all(|device| device.backend == BackendKind::Cpu)?.len(), 1);
    assert!(cpu.is_cpu() && !cpu.is_gpu() && cpu.as_gpu().is_none() && cpu.supports(DType::F64));
    assert_eq!(block_on(Device::new()).ok(), Device::gpu_blocking().ok());
    assert_eq!(block_on(Device::auto()), block_on(Device::gpu()).unwrap_or_default());

    let (a, b) = (cpu.zeros::<f32>([2])?.exp(), DynArray::from(cpu.from_slice(&[1u8], 1)?));
    let batch: Vec<&dyn AnyArray> = vec![&a, &b];
    cpu.resolve_batch(&batch)?;
    assert_eq!(block_on(a.to_vec_async())?, [1.0, 1.0]);
    assert!(!a.needs_copy(&cpu, Placement::Inline) && Placement::Host.needs_copy_to(Placement::Device));
    let Stats { kernels_launched, bytes_live, .. } = cpu.stats();
    assert!(kernels_launched > 0_u64 && bytes_live > 0_u64);
    Ok(())
}

#[test]
fn shapes_and_axes_take_any_form() -> Result<()> {
    let (rows, shape) = (2_usize, vec![2_usize, 3]);
    let a = Array::<f32>::ones([rows, 3])?;
    let borrowed: &[usize; 2] = &[2, 3];
    let same = [
        Array::zeros(borrowed)?,
        Array::zeros(&shape)?,
        Array::zeros(shape.clone())?,
        Array::zeros(a.shape())?,
        Array::zeros((2, 3))?,
        Rng::new(1).uniform(&shape[..])?,
        a.reshape([-1, 3])?,
        a.reshape([rows, 3])?,
        a.reshape([rows as isize, -1])?,
        a.reshape((rows, -1))?,
        a.flatten().reshape(&shape)?,
        a.permute([0, 1])?.permute(vec![0_usize, 1])?,
        a.roll(-1, 0)?.roll(rows, -1_isize)?.flip(1_usize)?,
        a.expand_dims(-1)?.squeeze(rows)?,
        a.slice(s![..rows, -3_isize..])?,
        a.slice(s![0, NewAxis, ..=2;-1])?.broadcast_to(&shape)?,
        a.sum([])?,
    ];
    assert!(same.iter().all(|array| array.shape() == shape));
    assert_eq!(Array::<f32>::zeros([])?.reshape([])?.ndim(), 0);

    let totals =
        [a.sum(..)?, a.sum([0, -1])?, a.sum(vec![1_usize, 0])?, a.sum(Keep(..))?, a.sum(Keep([0, 1]))?];
    assert_eq!(totals.map(|total| total.item()), [const { Ok(6.0) }; 5]);
    assert_eq!(a.argmax(Keep(-1))?.shape(), a.var(Keep(rows - 1), 1)?.shape());
    Ok(())
}

#[test]
fn operands_are_arrays_references_or_scalars() -> Result<()> {
    let a = Array::from_slice(&[1.0_f32, 4.0], [2])?;
    let mut b = (2.0 * &a - a.clone() + 1.0) / (&a + a.clone()) % 8.0;
    b *= &a;
    b -= -a.clone();
    b /= 0.5;
    assert_eq!((1.0 - b).abs().try_add(&a)?.try_mul(2.0)?.to_vec()?, [8.0, 32.0]);

    let mut bits = (1 << Array::arange(0_u8, 2, 1)? | 4) ^ !Array::full([2], 254)?;
    bits >>= 1;
    assert_eq!((3 & &bits).to_vec()?, [2, 3]);

    let mask = a.gt(2.0)? | a.ne(&a)? & true;
    assert_eq!(mask.select(&a, 0.0)?.maximum(mask.select(1.0, a.clone())?)?.to_vec()?, [1.0, 4.0]);
    assert_eq!(mask.select(1, -1)?.floor_mod(3)?.to_vec()?, [2, 1]);
    assert_eq!(a.clip(2.0, &a + 1.0)?.mul_add(&a, 1.0)?.pow(2.0)?.to_vec()?, [9.0, 289.0]);
    assert_eq!((f16::ONE + a.cast::<f16>()?).cast::<bf16>()?.max(..)?.item()?, bf16::from_f32(5.0));
    assert_eq!((Complex::i() * a.cast::<Complex<f32>>()?).imag().to_vec()?, [1.0, 4.0]);
    Ok(())
}

#[test]
fn generic_code_needs_one_bound() -> Result<()> {
    fn count<T: Element>(a: &Array<T>) -> Result<u32> {
        a.sort(0)?.ge(T::from_f64(1.0))?.count_nonzero(..)?.item()
    }
    fn energy<T: Number>(a: &Array<T>) -> Result<T::Sum> {
        (-a * T::from_f64(-1.0)).cumsum(0)?.matmul(&a.cast()?)?.item()
    }
    fn parity<T: Integer>(a: &Array<T>) -> Array<T> {
        (a.abs() >> T::from_f64(1.0)) & T::from_f64(1.0)
    }
    fn spread<T: Float>(a: &Array<T>) -> Result<Array<T>> {
        (a - a.mean(..)?).abs().round().powi(1).try_div(a.std(.., 0)?)
    }
    let a = Array::<i32>::from_slice(&[0, 2], [2])?;
    assert_eq!((count(&a)?, energy(&a)?, parity(&a).to_vec()?), (1, 4, vec![0, 1]));
    assert_eq!(spread(&a.cast::<f32>()?)?.to_vec()?, [1.0, 1.0]);
    Ok(())
}

#[test]
fn indexing_transforms_and_files() -> Result<(), Box<dyn std::error::Error>> {
    let mut a = Array::<f32>::eye(2)?.pad(&[(0, 0), (1, 1)], Boundary::Constant(2.0))?;
    let order = a.slice(s![0])?.argsort(-1)?;
    a.assign(s![..], &a.take(&order, 1)?)?;
    a.scatter_add(&order, &a.take_with(&order, -1, OutOfRange::Clip)?, 1)?;
    let joined = concat(&[&a, &stack(&[&a.sum(0)?], 0)?], 0)?;
    assert_eq!(joined.nonzero()?.shape(), [10, 2]);
    let z = joined.cast::<Complex<f32>>()?;
    assert_eq!(fft::fft(&z, -1)?.shape(), fft::fftn(&z, [0, 1])?.shape());

    let folder = tempfile::tempdir()?;
    let path = folder.path().join("a");
    io::save_npy(&path, &joined)?;
    io::save_npy(&path, &io::load_npy_dyn(&path)?)?;
    io::save_npz(&path, [("a", &io::load_npy::<f32>(&path)?)])?;
    io::save_safetensors(&path, &io::load_npz(&path)?)?;
    assert_eq!(io::load_safetensors(&path)?["a"].typed::<f32>()?.to_vec()?, joined.to_vec()?);
    Ok(())
}

#[test]
fn an_error_from_main_shows_its_message() -> Result<()> {
    let error = Array::<f32>::ones([2])?.sum(1).unwrap_err();
    assert_eq!(format!("{error:?}"), format!("InvalidAxis({error})"));
    assert_eq!(format!("{:?}", Error::other("no convergence")), "Other(no convergence)");
    Ok(())
}
