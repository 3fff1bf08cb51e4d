//! What a device tells of its work: `profile`, `explain` and `tracing` spans.

use std::sync::Arc;
use std::time::Duration;

use web_time::Instant;

use fusor::kernel::{Dialect, Kernel};

use super::spans::recorded;
use crate::harness::catch_panic;
use crate::prelude::*;

pub const CASES: &[Case] = cases![
    a_profile_has_launches_bytes_and_time,
    a_profile_sees_only_its_thread_and_scope,
    a_profile_names_a_users_kernel,
    explain_shows_the_source_and_runs_nothing,
    explain_prints_the_function,
    the_copy_before_a_write_is_reported,
    the_upload_of_a_host_operand_is_reported,
    a_factorisation_is_reported,
    a_users_kernel_is_planned_once_and_explained,
    a_cached_plan_does_not_keep_a_closure,
    a_closure_may_read_the_arrays_of_its_call,
    spans_cover_kernels_and_transfers,
];

const LEN: usize = 50_000;
const BYTES: u64 = 4 * LEN as u64;

fn ones() -> Result<Array<f32>> {
    Array::from_vec(vec![1.0; LEN], [LEN])
}

fn a_profile_has_launches_bytes_and_time(cx: &Context) -> Outcome {
    let (a, b, start) = (ones()?, ones()?, Instant::now());
    let (total, profile) = cx.device().profile(|| {
        (0..3).try_for_each(|k| (&a * k as f32 + &b).eval())?;
        a.sum(..)?.item()
    });
    let elapsed = start.elapsed();
    assert_eq!(total?, LEN as f32);
    let [map, sum] = &profile.kernels[..] else { return fail(profile) };
    assert_eq!((map.launches, map.bytes, sum.launches, sum.bytes), (3, 9 * BYTES, 1, BYTES + 4));
    ensure!(map.time > Duration::ZERO && map.time + sum.time <= elapsed, "in {elapsed:?}:\n{profile}");
    let table = profile.to_string();
    ensure!(table.lines().count() == 4 && table.contains("GB/s") && table.contains(&map.name), "{table}");
    Ok(())
}

fn a_profile_sees_only_its_thread_and_scope(cx: &Context) -> Outcome {
    let (device, a) = (cx.device(), ones()?);
    let launches =
        |profile: &fusor::Profile| profile.kernels.iter().map(|kernel| kernel.launches).sum::<u64>();
    let step = || (&a + 1.0).to_vec().map(|found| found == [2.0; LEN]);
    let (inner, outer) = device.profile(|| {
        let elsewhere = std::thread::scope(|scope| {
            let other = scope.spawn(|| (0..10).all(|_| step() == Ok(true)));
            ensure!(step()?);
            Ok(other.join().expect("no thread panics"))
        });
        ensure!(elsewhere?);
        ensure!(catch_panic(|| device.profile(|| panic!("unwinds through a profile"))).is_err());
        let (result, inner) = device.profile(step);
        ensure!(result?);
        Ok(inner)
    });
    assert_eq!((launches(&inner?), launches(&outer)), (1, 2));
    Ok(())
}

fn a_profile_names_a_users_kernel(cx: &Context) -> Outcome {
    let dialects = [Dialect::Wgsl, Dialect::OpenCl, Dialect::Cuda];
    let builder = Kernel::builder("first").input::<f32>("x").output::<f32>("y").host(|args| {
        args.output::<f32>("y")?[0] = args.input("x")?[0];
        Ok(())
    });
    let kernel =
        dialects.into_iter().fold(builder, |builder, dialect| builder.source(dialect, "y[0] = x[0];"));
    let call = kernel.build()?.call(&cx.device()).input("x", &ones()?).output("y", [1]).grid(1, 1);
    // SAFETY: one thread writes the one element.
    let ((outputs, profile), counts) = cx.count(|| Ok(cx.device().profile(|| unsafe { call.run() })))?;
    let [row] = &profile.kernels[..] else { return fail(profile) };
    assert_eq!((&*row.name, row.launches, row.bytes, counts.launched), ("first", 1, BYTES + 4, 1));
    check_equal(&outputs?.get("y")?, &[1], &[1_f32])
}

fn explain_shows_the_source_and_runs_nothing(cx: &Context) -> Outcome {
    let pending = (ones()? * 3.0 + 1.0).sqrt();
    let (text, counts) = cx.count(|| Ok(pending.explain()))?;
    assert_eq!((counts.launched, counts.peak), (0, 0));
    let source = match cx.device().backend() {
        BackendKind::Wgpu => "@compute",
        BackendKind::OpenCl => "__kernel",
        BackendKind::Cuda => "__global__",
        _ => "",
    };
    for word in [&cx.device().to_string(), "1 kernel", &format!("{} bytes", 2 * BYTES), source] {
        ensure!(text.contains(word), "{word:?} is not in:\n{text}");
    }
    ensure!(text.to_lowercase().contains("sqrt"), "{text}");
    let (_, counts) = cx.count(|| check_equal(&pending, &[LEN], &[2.0; LEN]))?;
    assert_eq!((counts.launched, counts.compiled), (1, 0));
    ensure!(pending.explain().contains("nothing is pending"));
    Ok(())
}

fn explain_prints_the_function(_: &Context) -> Outcome {
    let text = (ones()? * 2.0).sum(..)?.explain();
    let function = "\
fn(v0: f32[50000], v1: f32[]) {
    v2: f32[50000] = mul(v0, v1)
    v3: f32[1] = sum[0](v2)
    v4: f32[] = reshape(v3)
    return v4
}";
    ensure!(text.contains(function), "{text}");
    Ok(())
}

/// The launches and bytes of each row of a profile whose name starts so.
fn rows(profile: &fusor::Profile, start: &str) -> Vec<(u64, u64)> {
    let named = profile.kernels.iter().filter(|row| row.name.starts_with(start));
    named.map(|row| (row.launches, row.bytes)).collect()
}

fn the_copy_before_a_write_is_reported(cx: &Context) -> Outcome {
    let (device, original) = (cx.device(), ones()?);
    let mut written = original.clone();
    for (value, copies) in [(5.0, 1), (6.0, 0)] {
        written.assign(s![7], value)?;
        let (text, before) = (written.explain(), device.stats().bytes_copied);
        assert_eq!(text.matches(&format!("copy of {BYTES} bytes")).count(), copies, "{text}");
        let (result, profile) = device.profile(|| written.eval());
        result?;
        assert_eq!(rows(&profile, "copy"), vec![(1, BYTES); copies]);
        assert_eq!(device.stats().bytes_copied - before, copies as u64 * BYTES);
    }
    assert_eq!((original.to_vec()?[7], written.to_vec()?[7]), (1.0, 6.0));
    Ok(())
}

fn the_upload_of_a_host_operand_is_reported(cx: &Context) -> Outcome {
    let (doubled, uploads) = (ones()?.to_placement(Placement::Host)? * 2.0, cx.device().is_gpu().into());
    assert_eq!(doubled.explain().matches(&format!("upload of {BYTES} bytes")).count(), uploads);
    let (result, profile) = cx.device().profile(|| doubled.eval());
    result?;
    assert_eq!(rows(&profile, "upload"), vec![(1, BYTES); uploads]);
    check_equal(&doubled, &[LEN], &[2.0; LEN])
}

fn a_factorisation_is_reported(cx: &Context) -> Outcome {
    let (device, a) = (cx.device(), Array::from_vec(vec![4_f32, 2.0, 2.0, 10.0], [2, 2])?);
    let ((lower, profile), counts) = cx.count(|| Ok(device.profile(|| fusor::linalg::cholesky(&a))))?;
    let (lower, transfers) = (lower?, vec![(1, 16); device.is_gpu().into()]);
    assert_eq!((rows(&profile, "cholesky f32[2, 2]"), counts.launched), (vec![(1, 32)], 1));
    assert_eq!([rows(&profile, "download"), rows(&profile, "upload")], [transfers.clone(), transfers]);
    for text in [lower.explain(), (lower.t() + 1.0).explain()] {
        ensure!(text.contains("ran at its call") && text.contains("cholesky f32[2, 2]"), "{text}");
    }
    // A pending operand is computed in the same plan, and a flipped one is copied there.
    let (halved, counts) = cx.count(|| Ok(fusor::linalg::cholesky(&(&a * 0.25))?))?;
    assert_eq!((counts.launched, counts.planned), (2, 1));
    check_equal(&fusor::linalg::det(&a.flip(0)?)?, &[], &[-36.0])?;
    check_equal(&halved, &[2, 2], &[1.0, 0.0, 0.5, 1.5])?;
    check_equal(&lower, &[2, 2], &[2.0, 0.0, 1.0, 3.0])
}

/// Adds `step` to the first element of `y`. On the CPU it calls `also` first.
fn nudge(also: impl Fn() -> Result<()> + Send + Sync + 'static) -> Result<Kernel> {
    let builder = Kernel::builder("nudge").output::<f32>("y").scalar::<f32>("step").host(move |args| {
        also()?;
        args.output::<f32>("y")?[0] += args.scalar::<f32>("step")?;
        Ok(())
    });
    let dialects = [Dialect::Wgsl, Dialect::OpenCl, Dialect::Cuda].into_iter();
    dialects.fold(builder, |builder, dialect| builder.source(dialect, "y[0] += step;")).build()
}

fn nudged(kernel: &Kernel, start: Array<f32>, step: f32) -> Result<Array<f32>> {
    let call = kernel.call(&start.device()).output_from("y", &start).scalar("step", step).grid(1, 1);
    drop(start);
    // SAFETY: one thread updates one element of an output that starts whole.
    unsafe { call.run() }?.get("y")
}

fn a_users_kernel_is_planned_once_and_explained(cx: &Context) -> Outcome {
    let (device, kernel, start) = (cx.device(), nudge(|| Ok(()))?, ones()?);
    let (first, profile) = device.profile(|| nudged(&kernel, start.clone(), 1.0));
    assert_eq!(rows(&profile, "copy"), [(1, BYTES)]);
    // Nothing else holds what these start from, so they write over it.
    let copied = device.stats().bytes_copied;
    let (last, counts) =
        cx.count(|| Ok((2..=10).try_fold(first?, |y, step| nudged(&kernel, y, step as f32))?))?;
    assert_eq!((counts.launched, counts.planned, device.stats().bytes_copied), (9, 1, copied));
    ensure!(last.explain().contains("step 1: nudge"), "{}", last.explain());
    assert_eq!((&start.to_vec()?[..2], &last.to_vec()?[..2]), (&[1.0, 1.0][..], &[56.0, 1.0][..]));
    Ok(())
}

fn a_cached_plan_does_not_keep_a_closure(_: &Context) -> Outcome {
    let capture = Arc::new(());
    let held = capture.clone();
    let kernel = nudge(move || {
        assert_eq!(Arc::strong_count(&held), 2);
        Ok(())
    })?;
    let result = nudged(&kernel, ones()?, 1.0)?;
    drop(kernel);
    assert_eq!((Arc::strong_count(&capture), result.to_vec()?[0]), (1, 2.0));
    Ok(())
}

fn a_closure_may_read_the_arrays_of_its_call(_: &Context) -> Outcome {
    let doubled = ones()? * 2.0;
    let (start, read) = (&doubled + 1.0, doubled.clone());
    let kernel = nudge(move || read.max(..)?.item().map(|greatest| assert_eq!(greatest, 2.0)))?;
    assert_eq!(nudged(&kernel, start, 1.0)?.to_vec()?[..2], [4.0, 3.0]);
    Ok(())
}

fn spans_cover_kernels_and_transfers(cx: &Context) -> Outcome {
    cx.in_new_process(&[], || {
        let device = cx.device();
        let (profile, spans) = recorded(|| {
            let a = ones()?;
            (&a + 1.0).eval()?;
            let (result, profile) = device.profile(|| (&a + 2.0).to_vec());
            result.map(|_| profile)
        });
        let field = |name: &str, field: &str| -> Vec<_> {
            spans
                .iter()
                .filter(|span| span.name == name)
                .map(|span| span.fields.get(field).cloned())
                .collect()
        };
        let text = |value: &dyn ToString| Some(value.to_string());
        assert_eq!(field("kernel", "bytes"), [text(&(2 * BYTES)), text(&(2 * BYTES))]);
        assert_eq!(field("kernel", "device"), [text(&device), text(&device)]);
        assert_eq!(field("kernel", "nanoseconds"), [None, text(&profile?.kernels[0].time.as_nanos())]);
        assert_eq!(field("plan", "nodes").len(), 1);
        if device.is_gpu() {
            assert_eq!(
                (field("upload", "bytes"), field("download", "bytes")),
                (vec![text(&BYTES)], vec![text(&BYTES)])
            );
            assert_eq!(field("compile", "bytes").len(), 1);
        }
        Ok(())
    })
}
