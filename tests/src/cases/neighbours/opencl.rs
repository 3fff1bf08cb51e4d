//! PoCL, made to look like drivers that are not here.

use fusor::fft::fft;
use fusor::kernel::{Dialect, Kernel};

use crate::cases::drivers::{POCL, mock};
use crate::prelude::*;

fn pocl_devices() -> Vec<DeviceInfo> {
    platforms().into_iter().filter(|platform| platform.name == POCL).flat_map(|pocl| pocl.devices).collect()
}

/// Runs `body` behind the stand-in loader, once for each of `settings`.
fn behind_loader(cx: &Context, settings: &[(&str, &str)], body: impl FnOnce() -> Outcome) -> Outcome {
    cx.in_new_processes(
        |start| {
            mock::require(cx)?;
            if pocl_devices().is_empty() {
                return skip("no PoCL");
            }
            let folder = tempfile::tempdir()?;
            let links = ["-Wl,--no-as-needed", "-l:libOpenCL.so.1", "-ldl"];
            let loader = mock::linked_library(folder.path(), "loader.so", include_str!("opencl.c"), &links)?;
            let loader = ("OPENCL_DYLIB_PATH", &*loader.to_string_lossy());
            settings.iter().try_for_each(|&setting| start(&[loader, setting]))
        },
        body,
    )
}

type Program = fn(&Array<f32>) -> Result<Array<f32>>;

/// Each with the fewest threads that it can do with. On whole numbers they are exact.
const PROGRAMS: &[(usize, Program)] = &[
    (1, |a| Ok(a - a.sum(1)?.reshape([-1, 1])?)),
    (1, |a| a.slice(s![.., ..37])?.sum(0)),
    (1, |a| a.matmul(&a.t())),
    (1, |a| a.slice(s![..2, ..])?.matmul(&a.reshape([512, 48])?)),
    (1, |a| a.flatten().cumsum(0)),
    (8, |a| Ok(fusor::fft::ifft(&fft(a, 1)?, 1)?.real().round())),
    (32, |a| a.flatten().sort(0)),
];

pub fn kernels_fit_their_own_thread_limit(cx: &Context) -> Outcome {
    behind_loader(cx, &[("MOCK_THREADS", "48"), ("MOCK_THREADS", "1")], || {
        let limit: usize = std::env::var("MOCK_THREADS")?.parse()?;
        let device = Device::open(BackendKind::OpenCl, pocl_devices()[0].id)?;
        let values =
            Device::cpu().from_vec((0..48 * 512).map(|i| (i * 7 % 11) as f32).collect(), [48, 512])?;
        let input = values.to_device(&device)?;
        for (number, (fewest, program)) in PROGRAMS.iter().enumerate() {
            crate::harness::progress(format_args!("program {number}, with {limit} threads"));
            if limit >= *fewest {
                check_same(&program(&input)?, &program(&values)?)?;
            } else {
                check_error(program(&input)?.eval(), &["threads in a workgroup", "limit of 1"])?;
            }
        }

        let body = "y[get_global_id(0)] = 7;";
        let fill = Kernel::builder("fill").output::<i32>("y").source(Dialect::OpenCl, body).build()?;
        // SAFETY: each thread writes its own element.
        let run =
            |threads: usize| unsafe { fill.call(&device).output("y", [threads]).grid(1, threads).run() };
        let error =
            check_error(run(64), &["64 threads in a workgroup of this kernel", &format!("of {limit}")])?;
        ensure!(matches!(error, Error::TooLarge { .. }), "{error:?}");
        check_equal(&run(limit)?.get("y")?, &[limit], &vec![7; limit])
    })
}

pub fn an_accelerator_is_never_the_default(cx: &Context) -> Outcome {
    behind_loader(cx, &[("MOCK_EMULATORS", "1")], || {
        let emulator = Device::open(BackendKind::OpenCl, 0)?;
        ensure!(emulator.info().kind == DeviceKind::Accelerator, "{:?}", emulator.info());
        ensure!(Device::auto_blocking() != emulator && Device::gpu_blocking() != Ok(emulator.clone()));
        // Asking for its backend gives it only if that has no other device.
        set_backend(BackendKind::OpenCl)?;
        assert_eq!(get_active_device()? == emulator, Device::open(BackendKind::OpenCl, 1).is_err());
        check_equal(&emulator.from_vec(vec![1_u8, 2], [2])?, &[2], &[1, 2])
    })
}
