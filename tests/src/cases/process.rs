//! How a process starts and ends.

use std::sync::{OnceLock, mpsc};

use crate::prelude::*;

pub const CASES: &[Case] = cases![
    exit_with_an_array_in_a_static,
    exit_while_threads_work,
    the_environment_picks_the_device,
    a_bad_device_name_is_an_error,
    no_drivers,
];

fn exit_with_an_array_in_a_static(cx: &Context) -> Outcome {
    static KEPT: OnceLock<Array<f32>> = OnceLock::new();
    thread_local!(static PENDING: OnceLock<Array<f32>> = const { OnceLock::new() });
    cx.in_new_process(&[], || {
        let doubled = Array::from_vec([1_f32, 2.0, 3.0].repeat(100), [300])? * 2.0;
        let kept = KEPT.get_or_init(|| doubled);
        kept.eval()?;
        PENDING.with(|pending| pending.get_or_init(|| kept + 1.0).len());
        check_equal(&kept.sum(..)?, &[], &[1200.0])?;
        Ok(set_backend(BackendKind::Cpu)?)
    })
}

fn exit_while_threads_work(cx: &Context) -> Outcome {
    let leave_workers_running = || {
        let (sender, sums) = mpsc::channel();
        for sender in vec![sender; 3] {
            std::thread::spawn(move || {
                loop {
                    let sum =
                        Array::from_vec(vec![1_f32; 5000], [5000]).and_then(|ones| ones.sum(..)?.item());
                    // They go on when nobody listens any more.
                    let _ = sender.send(sum);
                }
            });
        }
        sums.iter().take(10).try_for_each(|sum| {
            ensure!(sum? == 5000.0);
            Ok(())
        })
    };
    // A race can pass once.
    (0..3).try_for_each(|_| cx.in_new_process(&[], leave_workers_running))
}

fn the_environment_picks_the_device(cx: &Context) -> Outcome {
    cx.in_new_process(&[], || {
        let a = Array::<f32>::zeros([1])?;
        ensure!(a.device() == cx.device() && get_active_backend() == cx.device().backend());
        Ok(())
    })
}

fn a_bad_device_name_is_an_error(cx: &Context) -> Outcome {
    cx.in_new_process(&[("FUSOR_DEVICE", "abacus")], || {
        check_error(Array::<f32>::zeros([1]), &["FUSOR_DEVICE", "abacus"])?;
        assert_eq!(get_active_backend(), BackendKind::Cpu);
        set_device(&cx.device());
        check_equal(&Array::<f32>::zeros([1])?, &[1], &[0.0])
    })
}

fn no_drivers(cx: &Context) -> Outcome {
    if !cfg!(target_os = "linux") {
        return skip("drivers cannot be hidden");
    }
    let nowhere = "/nonexistent";
    let hidden = [
        ("FUSOR_DEVICE", ""),
        ("OCL_ICD_VENDORS", nowhere),
        ("OCL_ICD_FILENAMES", ""),
        ("VK_ICD_FILENAMES", nowhere),
        ("VK_DRIVER_FILES", nowhere),
        ("CUDA_VISIBLE_DEVICES", ""),
    ];
    cx.in_new_process(&hidden, || {
        let a = Array::arange(0_f32, 4.0, 1.0)?;
        ensure!(a.device().is_cpu());
        check_equal(&a.sum(..)?, &[], &[6.0])?;
        assert_eq!((get_available_backends(), get_backend_count()), (vec![BackendKind::Cpu], 1));
        for backend in [BackendKind::Wgpu, BackendKind::OpenCl, BackendKind::Cuda] {
            let error = check_error(set_backend(backend), &[&backend.to_string()])?;
            let Error::BackendUnavailable { reason, .. } = error else {
                return fail(format_args!("{error:?}"));
            };
            ensure!(!reason.is_empty() && info().to_string().contains(&reason), "info() lacks {reason:?}");
        }
        ensure!(get_active_backend() == BackendKind::Cpu && Device::gpu_blocking().is_err());
        Ok(())
    })
}
