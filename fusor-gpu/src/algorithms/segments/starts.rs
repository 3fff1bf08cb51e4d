//! From where segments start to which segment an entry is in.

use fusor_core::Result;
use fusor_core::ir::{RegisterType, SegmentSum, Storage};

use super::{CHUNK, SegmentJob};
use crate::algorithms::workgroup;
use crate::kernel::{KernelArray, Lanes, SourceBuilder, Val};
use crate::{BufferSlot, Capabilities, GpuWork, KernelSource, KernelSpec, LaunchList, Parameters};

/// Adds a kernel that lists the segment of every `step`th entry, and then that of the last.
pub fn add_keys(
    launches: &mut LaunchList,
    capabilities: &Capabilities,
    job: &SegmentJob,
    index: RegisterType,
    step: usize,
) -> Result<BufferSlot> {
    let (SegmentSum { len, count, .. }, threads) = (job.task, workgroup(capabilities));
    let listed = count.div_ceil(step) + 1;
    let keys = launches.add_scratch(listed * 4);
    launches.add(
        "find segments",
        FindKeys { index },
        capabilities.flat_grid(listed.div_ceil(threads))?,
        &[job.segments, keys],
        Parameters::of(index, [len, count, step, listed]),
    );
    launches.weigh_groups(GpuWork::scattered(threads * (len.ilog2() as usize + 1)));
    Ok(keys)
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct FindKeys {
    index: RegisterType,
}

impl KernelSpec for FindKeys {
    fn source(&self, capabilities: &Capabilities) -> KernelSource {
        let k = &SourceBuilder::new(capabilities, workgroup(capabilities) as u32);
        let word = Storage::Word(RegisterType::U32);
        let (starts, keys) = (k.input(word), k.output(word));
        let [len, count, step, listed] = k.parameters(self.index);
        let number = k.global_thread(self.index);
        k.return_if(number.ge(listed));
        let [entry, last] = [(number * step).min(count - 1), len - 1].map(|x| x.cast(RegisterType::U32));
        keys.store(number, segment_of(starts, entry, k.u32(0), last));
        k.finish()
    }
}

/// The last of the segments `first..=last` that starts at or before `entry`. All are `U32`s.
fn segment_of<'k>(starts: KernelArray<'k>, entry: Val<'k>, first: Val<'k>, last: Val<'k>) -> Val<'k> {
    let k = entry.builder();
    let (low, high) = (k.var(first), k.var(last));
    k.repeat(|| {
        let (first, last) = (low.get(), high.get());
        k.break_if(first.ge(last));
        let middle = last - (last - first) / 2;
        let has_begun = starts.load(middle).le(entry);
        low.set(has_begun.select(middle, first));
        high.set(has_begun.select(last, middle - 1));
    });
    low.get()
}

/// The [mark](super::run::Run::mark) of each of this thread's entries in a shared `tile`, whose first entry
/// counts as a start. `firsts` has the segment of each tile's first entry. The whole workgroup runs it.
pub fn marks<'k>(
    starts: KernelArray<'k>,
    firsts: KernelArray<'k>,
    tile: Val<'k>,
    count: Val<'k>,
) -> Lanes<'k> {
    let k = tile.builder();
    let (thread, threads) = (k.thread(), k.threads() as usize);
    let [first, last] = [0, 1].map(|next| firsts.skip(next).load(tile));
    let [begin, count] = [tile * (threads * CHUNK), count].map(|x| x.cast(RegisterType::U32));
    let (entries, marks) =
        ((count - begin).min(threads * CHUNK), k.shared(RegisterType::U32, threads * CHUNK));
    marks.store_vector(thread * CHUNK, &[k.u32(0); CHUNK]);
    k.barrier();
    let from_segments = || {
        k.for_range(thread, last - first + 1, threads, |number| {
            let segment = first + number;
            let [start, end] = [0, 1].map(|next| starts.skip(next).load(segment));
            let place = start.max(begin) - begin;
            k.when(start.lt(end) & place.lt(entries), || marks.store(place, segment + 1));
        });
    };
    // Any number of empty segments may lie between two entries, so then each entry looks for its own.
    let from_entries = || {
        k.for_range(thread, entries, threads, |place| {
            let segment = segment_of(starts, begin + place, first, last);
            k.when(starts.load(segment).max(begin).eq(begin + place), || marks.store(place, segment + 1));
        });
    };
    k.branch((last - first).le(2 * threads * CHUNK), from_segments, from_entries);
    k.barrier();
    marks.load_vector(thread * CHUNK, CHUNK)
}
