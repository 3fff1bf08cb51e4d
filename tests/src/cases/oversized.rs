//! Files with arrays that the device cannot hold as they are.

use fusor::dist::{Domain, World};
use fusor::io::{self, Archive};

use super::files::{File, fixture};
use crate::prelude::*;

pub const CASES: &[Case] = cases![
    doubles_load_and_cast_on_every_device,
    errors_about_doubles_name_the_file_and_the_array,
    a_tensor_past_the_buffer_limit_stays_on_the_host_until_it_fits,
];

/// Runs `body` where wgpu has WebGPU's limits: no `f64`, and buffers of at most 128 MiB.
fn at_webgpus_limits(cx: &Context, body: impl FnOnce() -> Outcome) -> Outcome {
    if cx.device().backend() != BackendKind::Wgpu {
        return skip("wgpu's");
    }
    cx.in_new_process(&[("FUSOR_WGPU_LIMITS", "webgpu")], body)
}

/// A file of each format, with the array `f8 > F` of `every_layout.npz`. It counts up in shape [2, 3, 4].
fn doubles() -> Outcome<[File; 3]> {
    let array = &fixture!("every_layout.npz").load()?["f8 > F"];
    let files = [File::with("a.npy", b"")?, File::with("a.npz", b"")?, File::with("a.safetensors", b"")?];
    io::save_npy(&files[0], array)?;
    io::save_npz(&files[1], [("w", array)])?;
    io::save_safetensors(&files[2], [("w", array)])?;
    Ok(files)
}

fn doubles_load_and_cast_on_every_device(cx: &Context) -> Outcome {
    let body = || {
        let layouts = fixture!("every_layout.npz").load()?;
        let mut arrays = vec![layouts["f8 > F"].clone()];
        doubles()?.iter().try_for_each(|file| file.load().map(|found| arrays.extend(found.into_values())))?;
        for array in arrays {
            let narrow = array.cast::<f32>()?;
            ensure!(
                array.dtype() == DType::F64
                    && array.device() == cx.device()
                    && narrow.device() == cx.device()
            );
            ensure!((narrow.placement() == Placement::Host) == cx.device().is_cpu());
            check_equal(&(narrow + 1.0), &[2, 3, 4], &Vec::from_iter((1..25_u8).map(f32::from)))?;
            let part = array.slice(s![1, ..;-1, 0])?;
            check_equal(&part.cast::<i32>()?, &[3], &[20, 16, 12])?;
            assert_eq!(part.to_string(), "[20. 16. 12.]");
            check_equal(&array.slice(s![..0])?.cast::<f32>()?, &[0, 3, 4], &[])?;
            cx.device().resolve_batch(&[&array])?;
        }
        let complex = layouts["c16 < C"].slice(s![0, 0, 1])?.cast::<Complex<f32>>()?;
        check_equal(&complex, &[], &[Complex::new(1.0, -2.0)])?;
        let empty = File::npy("{'descr': '<f8', 'fortran_order': False, 'shape': (0, 2)}", &[])?;
        io::save_npy(&empty, &io::load_npy_dyn(&empty)?)?;
        check_equal(&io::load_npy_dyn(&empty)?.cast::<f32>()?, &[0, 2], &[])
    };
    if cx.device().backend() == BackendKind::Wgpu { at_webgpus_limits(cx, body) } else { body() }
}

fn errors_about_doubles_name_the_file_and_the_array(cx: &Context) -> Outcome {
    at_webgpus_limits(cx, || {
        let [npy, npz, safetensors] = doubles()?;
        check_error(io::load_npy::<f64>(&npy), &["a.npy", "no f64", "load_npy_dyn"])?;
        check_error(io::load_npy_dyn(&npy)?.typed::<f64>(), &["a.npy", "no f64", "`cast`"])?;
        for file in [npz, safetensors] {
            let words = [&file.path.display().to_string(), "\"w\"", "no f64", "`cast`"];
            check_error(file.load()?["w"].cast::<f64>(), &words)?;
            check_error(Archive::open(&file)?.load::<f64>("w"), &words)?;
        }
        let by_blocks =
            World::local(1, |world| Domain::of_npy(world, &npy, 0)?.load_npy::<f64>(&npy).map(drop));
        check_error(by_blocks, &["a.npy", "no f64", "on a device that has it"])?;
        Ok(())
    })
}

fn a_tensor_past_the_buffer_limit_stays_on_the_host_until_it_fits(cx: &Context) -> Outcome {
    const WIDTH: usize = 1024;
    at_webgpus_limits(cx, || {
        let (file, cpu) = (File::with("model.safetensors", b"")?, Device::cpu());
        let rows = cx.device().info().max_buffer_size as usize / (4 * WIDTH) + 1;
        let at = |row: usize, column: usize| (row * WIDTH + column) as i32;
        let counting = cpu.arange(0, at(rows, 0), 1)?.reshape([rows, WIDTH])?;
        io::save_safetensors(&file, [("table", &counting), ("bias", &cpu.from_slice(&[1, 2], [2])?)])?;
        drop(counting);

        let (arrays, counts) = cx.count(|| Ok(file.load()?))?;
        ensure!(counts.uploaded < 4096, "{counts:?}");
        let (any, bias) = (&arrays["table"], arrays["bias"].typed::<i32>()?);
        let table = any.cast::<i32>()?;
        ensure!(table.device() == cx.device() && table.placement() == Placement::Host);

        let column = table.slice(s![..;rows - 1, 5])?;
        assert_eq!(column.placement(), Placement::Device);
        check_equal(&(column + &bias), &[2], &[6, at(rows - 1, 5) + 2])?;
        check_equal(&any.slice(s![-1, ..2])?.typed::<i32>()?, &[2], &[at(rows - 1, 0), at(rows - 1, 1)])?;
        check_equal(&table.t().slice(s![7, ..2])?, &[2], &[7, at(1, 7)])?;
        check_equal(&table.slice(s![.., ..;-1])?.slice(s![1, 0])?, &[], &[at(1, WIDTH - 1)])?;
        let picked = table.take(&(&bias - 2), 0)?;
        check_equal(&picked.slice(s![.., 3])?, &[2], &[at(rows - 1, 3), 3])?;
        let narrow = any.cast::<u8>()?;
        assert_eq!(narrow.placement(), Placement::Device);
        check_equal(&narrow.slice(s![-1, -2..])?, &[2], &[254, 255])?;
        check_equal(&table.cast::<u8>()?.slice(s![-1, -1])?, &[], &[255])?;
        check_equal(&any.cast::<f32>()?.slice(s![1, 1])?, &[], &[1025.0])?;
        ensure!(any.to_string().ends_with(&format!("{}]]", at(rows, 0) - 1)), "{any}");
        check_equal(&table.to_device(&cpu)?.max(..)?, &[], &[at(rows, 0) - 1])?;
        ensure!(matches!((&table + 1).eval(), Err(Error::TooLarge { .. })));

        io::save_npy(&file, &table.flip(0)?)?;
        check_equal(&io::load_npy::<i32>(&file)?.slice(s![0, 9])?, &[], &[at(rows - 1, 9)])
    })
}
