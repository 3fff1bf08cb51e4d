//! Prints every platform and device with all that it reports, and why each missing backend is missing.

use std::fmt::Display;

use fusor::prelude::*;

fn main() {
    for platform in platforms() {
        println!("{} platform: {}", platform.backend, platform.name);
        row(1, "vendor", platform.vendor.as_ref());
        row(1, "version", platform.version.as_ref());
        row(1, "extensions", list(&platform.extensions));
        platform.missing_libraries.iter().for_each(|missing| row(1, "missing", Some(missing)));
        platform.devices.iter().for_each(describe);
        println!();
    }
    for backend in [BackendKind::Wgpu, BackendKind::OpenCl, BackendKind::Cuda] {
        if !get_available_backends().contains(&backend)
            && let Err(reason) = Device::open(backend, 0)
        {
            println!("{reason}");
        }
    }
}

fn describe(device: &DeviceInfo) {
    println!("  {}:{} {}", device.backend, device.id, device.name);
    row(2, "kind", Some(format!("{:?}", device.kind)));
    row(2, "vendor", device.vendor.as_ref());
    row(2, "driver version", device.driver_version.as_ref());
    row(2, "API version", device.api_version.as_ref());
    row(2, "memory", device.memory.map(size));
    row(2, "shared with the host", device.unified_memory);
    row(2, "largest buffer", Some(size(device.max_buffer_size)));
    row(2, "compute units", device.compute_units);
    row(2, "clock", device.clock_mhz.map(|mhz| format!("{mhz} MHz")));
    row(2, "workgroup size", device.max_workgroup_size);
    row(2, "workgroup axes", device.max_workgroup_dims.and_then(list));
    row(2, "workgroup memory", device.shared_memory.map(size));
    row(2, "f32 vector width", device.vector_width);
    row(2, "IEEE arithmetic", Some(device.ieee));
    row(2, "dtypes", list(&device.dtypes));
    row(2, "placements", list(device.placements.iter().map(|placement| format!("{placement:?}"))));
    row(2, "extensions", list(&device.extensions));
}

/// A dash stands for what the API does not tell.
fn row(depth: usize, label: &str, value: Option<impl Display>) {
    let label = format!("{}{label}", "  ".repeat(depth));
    println!("{label:26}{}", value.map_or("-".into(), |value| value.to_string()));
}

fn list(items: impl IntoIterator<Item: Display>) -> Option<String> {
    items.into_iter().map(|item| item.to_string()).reduce(|list, item| list + ", " + &item)
}

fn size(bytes: u64) -> String {
    let units = ["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"];
    let power = bytes.max(1).ilog2() / 10;
    format!("{:.1} {}", bytes as f64 / 1024_f64.powi(power as i32), units[power as usize])
}
