//! Lets the workgroups of one launch pass words to each other: one posts a word, and others wait for it.
//!
//! `0x1234_5678` is posted as two cells, `0x1_5678` and `0x1_1234`. Each carries its own "posted" bit, so a
//! reader needs no fence. Waiting is safe only on some devices: see [`are_available`].

use fusor_core::Result;
use fusor_core::ir::{RegisterType, Storage};

use crate::kernel::{KernelArray, Lanes, SourceBuilder, Val};
use crate::{BufferSlot, Capabilities, KernelSource, KernelSpec, LaunchList, Parameters};

/// A cell holds half of a word and this flag, so that it needs no fence to be trusted.
const POSTED: u32 = 1 << 16;
const CLEARING_THREADS: u32 = 256;

/// Whether waiting is safe. It takes workgroups that start in order and then keep running, as NVIDIA's do.
pub fn are_available(capabilities: &Capabilities) -> bool {
    capabilities.compute_capability.is_some()
}

/// Adds a buffer for this many `words`, with none of them posted.
pub fn add(launches: &mut LaunchList, capabilities: &Capabilities, words: usize) -> Result<BufferSlot> {
    let cells = words.saturating_mul(2);
    let index = capabilities.index_type(cells)?;
    let mailbox = launches.add_scratch(cells.saturating_mul(4));
    let grid = capabilities.flat_grid(cells.div_ceil(4 * CLEARING_THREADS as usize))?;
    launches.add("clear posts", Clear { index }, grid, &[mailbox], Parameters::of(index, [cells]));
    Ok(mailbox)
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Clear {
    index: RegisterType,
}

impl KernelSpec for Clear {
    fn source(&self, capabilities: &Capabilities) -> KernelSource {
        let k = SourceBuilder::new(capabilities, CLEARING_THREADS);
        let (mailbox, cells) = (k.output(Storage::Word(RegisterType::U32)), k.parameter(self.index));
        let first = k.global_thread(self.index) * 4;
        k.when(first.lt(cells), || mailbox.store_vector(first, &[k.u32(0); 4]));
        k.finish()
    }
}

/// The buffer that [`add`] gave, within a kernel. Each word is posted once at most.
#[derive(Clone, Copy)]
pub struct WorkgroupMailbox<'k>(KernelArray<'k>);

impl<'k> WorkgroupMailbox<'k> {
    /// Takes the kernel's next buffer.
    pub fn new(k: &'k SourceBuilder) -> Self {
        WorkgroupMailbox(k.coherent())
    }

    pub fn post(self, index: Val<'k>, word: Val<'k>) {
        self.0.store(index * 2, word & (POSTED - 1) | POSTED);
        self.0.skip(1).store(index * 2, word >> 16 | POSTED);
    }

    /// Starts to bring a word into cache, which makes posting it and waiting for it quicker.
    pub fn prefetch(self, index: Val<'k>) {
        self.0.prefetch(index * 2);
    }

    /// The words at `indices`, once all of them are posted.
    pub fn wait(self, indices: &[Val<'k>]) -> Lanes<'k> {
        let k = indices[0].builder();
        let words: Vec<_> = indices.iter().map(|_| k.var(k.u32(0))).collect();
        k.repeat(|| {
            let mut all = k.u32(POSTED);
            for (&index, word) in indices.iter().zip(&words) {
                let [low, high] = [0, 1].map(|half| self.0.skip(half).load(index * 2));
                word.set(high << 16 | low & (POSTED - 1));
                all = all & low & high;
            }
            k.break_if(all.ne(0));
        });
        words.iter().map(|word| word.get()).collect()
    }
}
