//! Scattered addition of integers, by atomics, since their sum is the same in any order.
//!
//! A million additions to 256 bins would queue for those few words. So for a small target, each workgroup
//! first adds up its share in a copy in shared memory.

use fusor_core::Result;
use fusor_core::ir::{RegisterType, ScatterAdd, Storage};

use crate::algorithms::workgroup;
use crate::kernel::{Atomic, KernelArray, SourceBuilder, Val};
use crate::{BufferSlot, Capabilities, KernelSource, KernelSpec, LaunchList, Parameters};

/// The words of a workgroup's own copy of the target, at most.
const COPY_WORDS: usize = 4000;
/// The values for each word of such a copy that pay for clearing and merging it.
const VALUES_PER_WORD: usize = 8;

pub fn add(launches: &mut LaunchList, capabilities: &Capabilities, task: &ScatterAdd) -> Result<()> {
    let ScatterAdd { ty, outer, len, count, inner, has_one_value } = *task;
    let (words, values, targets) = (ty.size() / 4, outer * count * inner, outer * len * inner);
    let index = capabilities.index_type(values.max(targets) * words)?;
    let copies = targets * words <= COPY_WORDS && values >= targets * words * VALUES_PER_WORD;
    let threads = workgroup(capabilities);
    let share = match copies {
        true => (targets * words * VALUES_PER_WORD).next_multiple_of(16 * threads),
        false => 2 * threads,
    };
    launches.add(
        if copies { "scatter_add through shared memory" } else { "scatter_add by atomics" },
        Scatter { words, index, copies, flat: outer * inner == 1, has_one_value },
        capabilities.flat_grid(values.div_ceil(share))?,
        &[0, 1, 2].map(BufferSlot::Task),
        Parameters::of(index, [len, count, inner, values, targets, share]),
    );
    Ok(())
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Scatter {
    /// In each element.
    words: usize,
    index: RegisterType,
    copies: bool,
    /// Whether there is only the one axis.
    flat: bool,
    has_one_value: bool,
}

/// Adds to an element of several words, the lowest first. The addition that wraps a word carries.
pub(super) fn add_words<'k>(array: KernelArray<'k>, element: Val<'k>, words: &[Val<'k>]) {
    let (k, address) = (element.builder(), element * words.len());
    let mut carry = k.u32(0);
    for (position, &word) in words.iter().enumerate() {
        let (array, addend) = (array.skip(position), word + carry);
        if position > 0 && position + 1 == words.len() {
            k.when(addend.ne(0), || _ = array.atomic(Atomic::Add, address, addend));
        } else {
            let before = array.atomic(Atomic::Add, address, addend);
            carry = (addend.lt(carry) | (before + addend).lt(addend)).cast(RegisterType::U32);
        }
    }
}

impl KernelSpec for Scatter {
    fn source(&self, capabilities: &Capabilities) -> KernelSource {
        let (Self { words, index, copies, flat, has_one_value }, threads) = (*self, workgroup(capabilities));
        let (k, word) = (&SourceBuilder::new(capabilities, threads as u32), Storage::Word(RegisterType::U32));
        let (indices, input, target) = (k.input(word), k.input(word), k.output(word));
        let [len, count, inner, values, targets, share] = k.parameters(index);
        let (thread, start) = (k.thread().cast(index), k.flat_group().cast(index) * share);
        let copy = copies.then(|| k.shared(RegisterType::U32, COPY_WORDS));
        if let Some(copy) = copy {
            k.for_range(thread, targets * words, threads, |word| copy.store(word, 0));
            k.barrier();
        }
        k.for_range(start + thread, (start + share).min(values), threads, |value| {
            let (number, column) = value.div_rem(inner);
            let (outer, entry) = number.div_rem(count);
            let position = indices.load(if flat { value } else { entry }).cast(index);
            let element = if flat { position } else { (outer * len + position) * inner + column };
            let addend = input.load_vector(value * if has_one_value { 0 } else { words }, words);
            k.when(position.lt(len), || add_words(copy.unwrap_or(target), element, &addend));
        });
        if let Some(copy) = copy {
            k.barrier();
            k.for_range(thread, targets, threads, |element| {
                add_words(target, element, &copy.load_vector(element * words, words));
            });
        }
        k.finish()
    }
}
