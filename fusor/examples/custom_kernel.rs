//! One kernel of your own in WGSL, OpenCL C and CUDA C, run on every device between lazy operations.
//!
//! It counts Collatz steps: a loop whose length depends on the data, which array code cannot express.

use fusor::kernel::{Dialect, Kernel};
use fusor::prelude::*;

const WGSL: &str = "
    let i = global_id.x;
    if i >= n { return; }
    var count = 0u;
    for (var x = start[i]; x > 1u; count++) {
        x = select(3u * x + 1u, x / 2u, x % 2u == 0u);
    }
    steps[i] = count;";

const OPENCL: &str = "
    uint i = get_global_id(0);
    if (i >= n) return;
    uint count = 0;
    for (uint x = start[i]; x > 1; count++) x = x % 2 ? 3 * x + 1 : x / 2;
    steps[i] = count;";

const CUDA: &str = "
    unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n) return;
    unsigned count = 0;
    for (unsigned x = start[i]; x > 1; count++) x = x % 2 ? 3 * x + 1 : x / 2;
    steps[i] = count;";

/// No sequence that starts this low leaves 32 bits.
const COUNT: u32 = 100_000;
const THREADS: usize = 128;

fn main() -> Result<()> {
    let collatz = Kernel::builder("collatz")
        .input::<u32>("start")
        .output::<u32>("steps")
        .scalar::<u32>("n")
        .source(Dialect::Wgsl, WGSL)
        .source(Dialect::OpenCl, OPENCL)
        .source(Dialect::Cuda, CUDA)
        .host(|args| {
            let next = |&x: &u32| (x > 1).then(|| if x % 2 == 0 { x / 2 } else { 3 * x + 1 });
            for (steps, &start) in args.output::<u32>("steps")?.iter_mut().zip(args.input("start")?) {
                *steps = std::iter::successors(Some(start), next).count() as u32 - 1;
            }
            Ok(())
        })
        .build()?;

    for device in Device::find_all(|_| true)? {
        let start = device.arange(0, COUNT, 1)? + 1;
        let call =
            collatz.call(&device).input("start", &start).scalar("n", COUNT).output("steps", start.shape());
        // SAFETY: each body writes one element of `steps` for each thread below `n`, the arrays' length.
        let outputs = unsafe { call.grid(start.len().div_ceil(THREADS), THREADS).run()? };
        let steps = outputs.get::<u32>("steps")?;
        let (longest, position) = (steps.max(..)?.item()?, steps.argmax(..)?.item()?);
        println!("{} takes {longest} steps, the most up to {COUNT}, on {}", position + 1, device.info());
    }
    Ok(())
}
