//! Metal may abandon a command buffer and say nothing. A stand-in for Vulkan's loader does the same.

use crate::cases::drivers::mock;
use crate::harness::case::Start;
use crate::prelude::*;

const LOADER: &str = "libvulkan.so";
/// The number of the command buffer to drop, counted from when this is set.
const DROP: &str = "FUSOR_CONFORMANCE_DROP";
/// The call during which a process has [`DROP`] set, and its value: `sync 3`.
const PLANNED: &str = "FUSOR_CONFORMANCE_PLANNED_DROP";
/// A folder for the files `dropped` and `lost`, which say what happened.
const FOLDER: &str = "FUSOR_CONFORMANCE_FOLDER";

/// Passes every call to the loader `REAL`, but for one command buffer of one submission.
const DROPPING_LOADER: &str = r#"
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
typedef void* (*Find)(void*, const char*);
typedef struct {
    int type; void* next; unsigned waits; void *semaphores, *stages;
    unsigned count; void** buffers; unsigned signals; void* signalled;
} Submit;
static Find find_in_device;
static int (*real_submit)(void*, unsigned, const Submit*, void*);

static int submit(void* queue, unsigned count, const Submit* submits, void* fence) {
    static int seen;
    const char* drop = getenv("FUSOR_CONFORMANCE_DROP");
    if (!drop || count != 1) return real_submit(queue, count, submits, fence);
    Submit changed = *submits;
    void* kept[changed.count + 1];
    changed.count = 0;
    changed.buffers = kept;
    for (unsigned i = 0; i < submits->count; i++) {
        char path[4096];
        snprintf(path, sizeof path, "%s/dropped", getenv("FUSOR_CONFORMANCE_FOLDER"));
        if (seen++ == atoi(drop)) fclose(fopen(path, "w"));
        else kept[changed.count++] = submits->buffers[i];
    }
    return real_submit(queue, 1, &changed, fence);
}

static void* device_function(void* device, const char* name) {
    void* real = find_in_device(device, name);
    if (strcmp(name, "vkQueueSubmit")) return real;
    real_submit = real;
    return submit;
}

void* vkGetInstanceProcAddr(void* instance, const char* name) {
    void* real = ((Find)dlsym(dlopen(REAL, RTLD_NOW), "vkGetInstanceProcAddr"))(instance, name);
    if (!real || strcmp(name, "vkGetDeviceProcAddr")) return real;
    find_in_device = real;
    return device_function;
}
"#;

/// The file that this process's Vulkan loader came from.
fn real_loader() -> Outcome<String> {
    let Ok(maps) = std::fs::read_to_string("/proc/self/maps") else { return skip("no /proc") };
    let path = maps.split_whitespace().find(|word| word.contains(LOADER));
    path.map_or_else(|| skip("not Vulkan"), |path| Ok(path.into()))
}

/// Each command buffer of an upload, a kernel, a wait and a read is dropped in its turn, while all
/// after it run. Those that hold only barriers may go unnoticed, but no wrong element may be seen.
pub fn a_dropped_command_buffer_loses_the_device(cx: &Context) -> Outcome {
    cx.in_new_processes(|start| drop_each(cx, start), || work_through_a_drop(cx))
}

fn drop_each(cx: &Context, start: Start<'_>) -> Outcome {
    let info = cx.device().info();
    if info.backend != BackendKind::Wgpu || info.kind != DeviceKind::Software {
        return skip("for wgpu's software devices");
    }
    let folder = tempfile::tempdir()?;
    let source = format!("#define REAL {:?}\n{DROPPING_LOADER}", real_loader()?);
    mock::library(folder.path(), &format!("{LOADER}.1"), &source)?;
    let path = folder.path().to_string_lossy();
    // An upload and a kernel come before the wait. Each submission has its writes, dispatches and copies.
    for (call, submissions) in [("sync", 2), ("read", 1)] {
        let mut losses = 0;
        for number in 0.. {
            start(&[("LD_LIBRARY_PATH", &path), (FOLDER, &path), (PLANNED, &format!("{call} {number}"))])?;
            let [dropped, lost] =
                ["dropped", "lost"].map(|name| std::fs::remove_file(folder.path().join(name)).is_ok());
            ensure!(dropped || !lost, "the device was lost, though nothing was dropped");
            if !dropped {
                break;
            }
            losses += usize::from(lost);
        }
        ensure!(losses >= 3 * submissions, "{call} failed {losses} times");
    }
    Ok(())
}

/// Runs `work`, with the planned drop if that is for this `call`.
fn during<R>(call: &str, work: impl FnOnce() -> R) -> Outcome<(R, bool)> {
    let planned = std::env::var(PLANNED)?;
    let Some(number) = planned.strip_prefix(call) else { return Ok((work(), false)) };
    // SAFETY: the device is idle, so no other thread reads the environment.
    unsafe { std::env::set_var(DROP, number) };
    let result = work();
    // SAFETY: as above, since the work ends with a wait.
    unsafe { std::env::remove_var(DROP) };
    Ok((result, true))
}

fn work_through_a_drop(cx: &Context) -> Outcome {
    const LEN: usize = 1000;
    let device = cx.device();
    let compute = || {
        let a = Array::from_vec(vec![7_u32; LEN], [LEN])? * 3;
        Ok::<_, Error>((a.eval().and_then(|()| device.sync()), a))
    };
    let (computed, is_in_sync) = during("sync", compute)?;
    let (waited, a) = computed?;
    match (waited, during("read", || a.to_vec())?.0) {
        (Ok(()), Ok(found)) if found == [21; LEN] => return Ok(()),
        (Ok(()), Err(Error::DeviceLost { .. })) if !is_in_sync => {}
        (Err(Error::DeviceLost { .. }), Err(Error::DeviceLost { .. })) => {}
        (waited, read) => return fail(format_args!("{waited:?}, then {:?}", read.map(|found| found[0]))),
    }
    Ok(std::fs::write(std::path::Path::new(&std::env::var(FOLDER)?).join("lost"), "")?)
}
