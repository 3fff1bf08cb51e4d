//! What a device tells of its work: `profile`, `explain` and `tracing` spans.

use std::time::{Duration, Instant};

use fusor::kernel::{Dialect, Kernel};

use super::spans::recorded;
use crate::harness::catch_panic;
use crate::prelude::*;

pub const CASES: &[Case] = cases![
    a_profile_has_launches_bytes_and_time,
    a_profile_sees_only_its_thread_and_scope,
    a_profile_names_a_users_kernel,
    explain_shows_the_source_and_runs_nothing,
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
    ensure!(table.lines().count() == 3 && table.contains("GB/s") && table.contains(&map.name), "{table}");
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
