//! Stable radix sorts. A row that fits in a cache is sorted by one thread. A longer one is first split by
//! key into buckets that do fit, whose bounds come from a sample, and threads sort those.

use std::ops::Range;

use fusor_core::Result;
use fusor_core::runtime::Account;
use parking_lot::Mutex;

use crate::pool::{self, SharedPtr};
use crate::tasks::{Pieces, Working, vectorised};

/// Something with a key. Of two with one key, `Ord` puts the earlier first, or cannot tell them apart.
pub(super) trait SortItem: Copy + Default + Ord + Send + Sync + 'static {
    type Key: Copy + Ord + Into<u64>;

    fn narrow_key(self) -> Self::Key;

    #[inline(always)]
    fn key(self) -> u64 {
        self.narrow_key().into()
    }
}

/// Up to this length, comparing is faster than counting.
const COMPARED: usize = 128;
/// Wider digits scatter to more lines than the first-level cache holds.
const DIGIT_BITS: u32 = 10;

/// Sorts `items`, and returns them from whichever of the two slices they end in.
pub(super) fn sort<'a, T: SortItem>(mut items: &'a mut [T], spare: &'a mut [T]) -> &'a mut [T] {
    if items.len() <= COMPARED {
        items.sort_unstable();
        return items;
    }
    let mut spare = &mut spare[..items.len()];
    let (least, greatest) = key_range(items);
    let bits = bit_width(greatest - least);
    // Past a few bits more than the length has, ties are rare enough to be settled one by one.
    let length_bits = items.len().ilog2();
    let widest = DIGIT_BITS.min(length_bits);
    let passes = bits.min(length_bits + 6).div_ceil(widest);
    let width = widest.min(bits.div_ceil(passes.max(1)));
    let ignored = bits.saturating_sub(passes * width);
    for pass in 0..passes {
        distribute(items, spare, least, ignored + pass * width, width);
        std::mem::swap(&mut items, &mut spare);
    }
    if ignored > 0 {
        let sorted_part = |item: T| (item.key() - least) >> ignored;
        let mut start = 0;
        while let Some(skipped) = items[start..].windows(2).position(|pair| pair[0].key() > pair[1].key()) {
            let (inversion, tie) = (start + skipped, sorted_part(items[start + skipped]));
            let tied = |item: &&T| sorted_part(**item) == tie;
            let first = inversion - items[..inversion].iter().rev().take_while(tied).count();
            start = inversion + items[inversion..].iter().take_while(tied).count();
            let run = &mut items[first..start];
            let len = run.len();
            if sort(run, spare).as_ptr() != run.as_ptr() {
                run.copy_from_slice(&spare[..len]);
            }
        }
    }
    items
}

fn bit_width(value: u64) -> u32 {
    u64::BITS - value.leading_zeros()
}

fn key_range<T: SortItem>(items: &[T]) -> (u64, u64) {
    vectorised(
        #[inline(always)]
        || {
            let (mut least, mut greatest) = (items[0].narrow_key(), items[0].narrow_key());
            for item in items {
                (least, greatest) = (least.min(item.narrow_key()), greatest.max(item.narrow_key()));
            }
            (least.into(), greatest.into())
        },
    )
}

/// A counting sort by `width` bits of `key - least`, from bit `shift` up.
fn distribute<T: SortItem>(items: &[T], out: &mut [T], least: u64, shift: u32, width: u32) {
    assert!(out.len() == items.len() && width <= DIGIT_BITS);
    vectorised(
        #[inline(always)]
        || {
            let mask = ((1 << width) - 1) & ((1 << DIGIT_BITS) - 1);
            let digit = |item: T| ((item.key() - least) >> shift) as usize & mask;
            let mut next = [0u32; 1 << DIGIT_BITS];
            for &item in items {
                next[digit(item)] += 1;
            }
            let mut start = 0;
            for next in &mut next[..=mask] {
                (*next, start) = (start, start + *next);
            }
            for &item in items {
                let next = &mut next[digit(item)];
                // SAFETY: the counts add up to the length.
                unsafe { *out.get_unchecked_mut(*next as usize) = item };
                *next += 1;
            }
        },
    );
}

/// What a bucket should hold, so that it and its spare fit the second-level cache.
const BUCKET_BYTES: usize = 1 << 17;
const MAX_BUCKETS: usize = 1024;
const SAMPLES_PER_BUCKET: usize = 32;
/// The items that are read at a time.
const BLOCK: usize = 1024;

/// Maps keys, in order, to buckets that a sample fills evenly.
struct Buckets {
    least: u64,
    shift: u32,
    of_bin: Vec<u16>,
}

impl Buckets {
    fn new<T: SortItem>(len: usize, count: usize, read: Read<'_, T>) -> Self {
        let samples = count * SAMPLES_PER_BUCKET;
        let mut keys: Vec<u64> = (1..=samples as u64)
            .map(|sample| {
                // Steps of the golden ratio do not fall in with any period of the data.
                let fraction = sample.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32;
                let mut item = [T::default()];
                read(((fraction * len as u64) >> 32) as usize, &mut item);
                item[0].key()
            })
            .collect();
        keys.sort_unstable();
        // The outer buckets take whatever lies beyond their neighbours, so outliers cost no bins.
        let bounds: Vec<u64> = keys.into_iter().step_by(SAMPLES_PER_BUCKET).skip(1).collect();
        let least = bounds[0].saturating_sub(1);
        let span = bounds[count - 2] - least;
        let shift = bit_width(span).saturating_sub(count.ilog2() + 7);
        let mut of_bin = Vec::new();
        for (bucket, bound) in bounds.iter().enumerate() {
            of_bin.resize(((bound - least) >> shift) as usize + 1, bucket as u16);
        }
        of_bin.push(bounds.len() as u16);
        Self { least, shift, of_bin }
    }

    /// Calls `visit` with each item of `range` and its bucket.
    fn visit<T: SortItem>(&self, range: Range<usize>, read: Read<'_, T>, mut visit: impl FnMut(T, usize)) {
        let (mut items, mut bins) = ([T::default(); BLOCK], [0u32; BLOCK]);
        let (least, shift, of_bin) = (self.least, self.shift, &self.of_bin[..]);
        for block in Pieces::new(range.len(), BLOCK).iter() {
            let items = &mut items[..block.len()];
            read(range.start + block.start, items);
            vectorised(
                #[inline(always)]
                || {
                    for (bin, item) in bins.iter_mut().zip(&*items) {
                        *bin =
                            (item.key().saturating_sub(least) >> shift).min(of_bin.len() as u64 - 1) as u32;
                    }
                },
            );
            for (&item, &bin) in items.iter().zip(&bins) {
                visit(item, usize::from(of_bin[bin as usize]) % MAX_BUCKETS);
            }
        }
    }
}

/// Fills a slice with the items from a position on, the same each time.
type Read<'a, T> = &'a (dyn Fn(usize, &mut [T]) + Sync);

/// Sorts as many items as `room` holds, and hands `write` each sorted run with its position.
pub(super) fn sort_in_parallel<T: SortItem>(
    account: &Account,
    room: &mut [T],
    read: Read<'_, T>,
    write: &(dyn Fn(usize, &[T]) + Sync),
) -> Result<()> {
    let len = room.len();
    let count = (size_of_val(room) / BUCKET_BYTES).clamp(16, MAX_BUCKETS);
    let buckets = Buckets::new(len, count, read);
    let chunks = Pieces::new(len, len.div_ceil(4 * pool::threads()).max(16 * BLOCK));

    let places: Vec<_> = (0..chunks.count()).map(|_| Mutex::new([0u32; MAX_BUCKETS])).collect();
    pool::run(chunks.count(), |chunk| {
        let counts = &mut *places[chunk].lock();
        buckets.visit(chunks.get(chunk), read, |_, bucket| counts[bucket] += 1);
    });
    let mut places: Vec<_> = places.into_iter().map(Mutex::into_inner).collect();
    let mut starts = vec![0];
    for bucket in 0..count {
        let mut start = starts[bucket] as u32;
        for places in &mut places {
            (places[bucket], start) = (start, start + places[bucket]);
        }
        starts.push(start as usize);
    }

    let room = SharedPtr(room.as_mut_ptr());
    pool::run(chunks.count(), |chunk| {
        let (mut next, room) = (places[chunk], room.get());
        buckets.visit(chunks.get(chunk), read, |item, bucket| {
            // SAFETY: this chunk counted these same items, and so has these places to itself.
            let place = unsafe { room.add(next[bucket] as usize) };
            next[bucket] += 1;
            // SAFETY: as above.
            unsafe { place.write(item) };
            // The hardware follows only a few streams, and there is one for each bucket.
            crate::host::prefetch(place.cast::<u8>().wrapping_add(64));
        });
    });

    pool::try_run_with(
        count,
        || Working::new(account, 0),
        |spare, bucket| {
            let (start, len) = (starts[bucket], starts[bucket + 1] - starts[bucket]);
            if spare.len() < len {
                // The old one is freed first. Room to grow spares most later buckets an allocation.
                *spare = Working::new(account, 0)?;
                *spare = Working::new(account, len + len.min(BUCKET_BYTES) / 4)?;
            }
            // SAFETY: the buckets are disjoint parts of the room.
            write(start, sort(unsafe { std::slice::from_raw_parts_mut(room.get().add(start), len) }, spare));
            Ok(())
        },
    )
}
