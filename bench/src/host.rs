//! What the host's memory can do without any array library.

use std::convert::Infallible;
use std::time::Instant;

use rayon::prelude::*;

use crate::protocol::measure;
use crate::results::HostMemory;

/// Times a copy of `len` floats on every core, into used pages and into fresh ones.
pub fn memory(len: usize) -> HostMemory {
    let chunk = len.div_ceil(rayon::current_num_threads());
    let (source, mut target) = (vec![1.0_f32; len], vec![0.0_f32; len]);
    let mut copy = || {
        target
            .par_chunks_mut(chunk)
            .zip(source.par_chunks(chunk))
            .for_each(|(to, from)| to.copy_from_slice(from));
        std::hint::black_box(&mut target);
        Ok::<_, Infallible>(())
    };
    let start = Instant::now();
    let Ok(()) = copy();
    let first_ms = start.elapsed().as_secs_f64() * 1e3;
    let Ok((copy_ms, ())) = measure(1, copy, || Ok(()));
    HostMemory { bytes: 4 * len as u64, copy_ms, fresh_pages_ms: (first_ms - copy_ms).max(0.0) }
}
