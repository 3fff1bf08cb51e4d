//! The [`LaunchList`] that a generator hands to the executor: kernels, their arguments and scratch buffers.

use std::any::Any;
use std::fmt::Debug;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use fusor_core::ir::{BINDING_ALIGNMENT, RegisterType};
use smallvec::SmallVec;

use crate::{Capabilities, GpuWork};

/// The name of every generated kernel's entry point.
pub const ENTRY_POINT: &str = "fusor_kernel";

/// A printed kernel and its signature: the buffers in order, then one block of parameters.
///
/// - CUDA takes a pointer for each buffer, already offset, then the block as a struct by value.
/// - OpenCL takes a `cl_mem` for each buffer, then the block as a struct by value. The block ends
///   with the buffers' offsets: see [`append_offsets`].
/// - WGSL has the buffers in group 0, at bindings 0 and up. The block is immediate data if
///   `immediate`, and otherwise a uniform at the binding after them.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct KernelSource {
    /// The whole module.
    pub text: String,
    /// Threads in a workgroup, along x.
    pub threads: u32,
    /// The workgroups that should fit the registers of one multiprocessor, where that matters.
    pub resident_groups: Option<u32>,
    /// For each buffer, whether the kernel writes it.
    pub written: Vec<bool>,
    /// The size of the block: a multiple of 8, and never 0.
    pub parameter_bytes: usize,
    /// WGSL: whether the block is immediate data.
    pub immediate: bool,
}

/// Everything that decides a kernel's source, apart from the device.
pub trait KernelSpec: Debug + Hash + Eq + Send + Sync + 'static {
    /// Prints it. Called on a miss of the kernel cache.
    fn source(&self, capabilities: &Capabilities) -> KernelSource;
}

trait ErasedKernel: Any + Debug + Send + Sync {
    fn source(&self, capabilities: &Capabilities) -> KernelSource;
    fn equals(&self, other: &dyn Any) -> bool;
    fn hash_into(&self, state: &mut dyn Hasher);
}

impl<K: KernelSpec> ErasedKernel for K {
    fn source(&self, capabilities: &Capabilities) -> KernelSource {
        KernelSpec::source(self, capabilities)
    }

    fn equals(&self, other: &dyn Any) -> bool {
        other.downcast_ref() == Some(self)
    }

    fn hash_into(&self, mut state: &mut dyn Hasher) {
        self.hash(&mut state);
    }
}

/// Any [`KernelSpec`], as the key of a cache.
#[derive(Clone, Debug)]
pub struct KernelKey(Arc<dyn ErasedKernel>);

impl KernelKey {
    /// Erases the kernel's type.
    pub fn new(kernel: impl KernelSpec) -> Self {
        Self(Arc::new(kernel))
    }

    /// Prints the kernel.
    pub fn source(&self, capabilities: &Capabilities) -> KernelSource {
        self.0.source(capabilities)
    }
}

impl PartialEq for KernelKey {
    fn eq(&self, other: &Self) -> bool {
        self.0.equals(&*other.0)
    }
}

impl Eq for KernelKey {}

impl Hash for KernelKey {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.0.hash_into(state);
    }
}

/// The words of a parameter block. Most blocks need no allocation.
pub type ParameterBlock = SmallVec<[u32; 64]>;

/// The word of a generated kernel's block that holds the number of its launch's first workgroup.
pub(crate) const FIRST_GROUP: usize = 0;
/// The words before a kernel's own: that one and a spare. With an odd number, NVIDIA's OpenCL takes a third
/// longer over a stencil on a grid of odd width.
pub(crate) const LEADING_WORDS: usize = 2;

/// A dispatch's parameters, pushed in the order that its kernel declares them.
#[derive(Clone, Debug)]
pub struct Parameters {
    words: Vec<u32>,
    scalars: Vec<ScalarSlot>,
}

#[derive(Clone, Copy, Debug)]
struct ScalarSlot {
    scalar: usize,
    word: usize,
    wide: bool,
}

impl Default for Parameters {
    /// Those that every generated kernel starts with: the number of the first workgroup.
    fn default() -> Self {
        Self { words: vec![0; LEADING_WORDS], scalars: Vec::new() }
    }
}

impl Parameters {
    /// None at all, for a kernel that was not generated.
    pub(crate) fn empty() -> Self {
        Self { words: Vec::new(), scalars: Vec::new() }
    }

    /// These values, all of one integer type.
    pub fn of(ty: RegisterType, values: impl IntoIterator<Item = usize>) -> Self {
        Self::default().and(ty, values)
    }

    /// These parameters, then more values of one integer type.
    pub fn and(mut self, ty: RegisterType, values: impl IntoIterator<Item = usize>) -> Self {
        values.into_iter().for_each(|value| self.push(ty, value as u64));
        self
    }

    /// Adds a value from its bits, truncated to the type.
    pub fn push(&mut self, ty: RegisterType, bits: u64) {
        if ty.size() == 8 {
            self.words.resize(self.words.len().next_multiple_of(2), 0);
            self.words.extend([bits as u32, (bits >> 32) as u32]);
        } else {
            self.words.push(bits as u32);
        }
    }

    /// Adds a value that each launch supplies: this entry of its scalars.
    pub fn push_scalar(&mut self, ty: RegisterType, scalar: usize) {
        self.push_sum(ty, 0, scalar);
    }

    /// Adds the sum of `bits` and this entry of each launch's scalars, which wraps.
    pub(crate) fn push_sum(&mut self, ty: RegisterType, bits: u64, scalar: usize) {
        self.push(ty, bits);
        self.scalars.push(ScalarSlot {
            scalar,
            word: self.words.len() - ty.size() / 4,
            wide: ty.size() == 8,
        });
    }

    /// The size of [`block`](Self::block).
    pub fn bytes(&self) -> usize {
        padded_words(self.words.len()) * 4
    }

    /// The block for one launch.
    pub fn block(&self, scalars: &[u64]) -> ParameterBlock {
        let mut block = ParameterBlock::from_slice(&self.words);
        block.resize(padded_words(block.len()), 0);
        for slot in &self.scalars {
            let high = if slot.wide { u64::from(block[slot.word + 1]) << 32 } else { 0 };
            let sum = (high | u64::from(block[slot.word])).wrapping_add(scalars[slot.scalar]);
            block[slot.word] = sum as u32;
            if slot.wide {
                block[slot.word + 1] = (sum >> 32) as u32;
            }
        }
        block
    }
}

pub(crate) fn padded_words(words: usize) -> usize {
    words.max(1).next_multiple_of(2)
}

/// Completes an OpenCL block with each binding's offset in bytes, which spares it sub-buffers.
pub fn append_offsets(block: &mut ParameterBlock, offsets: impl IntoIterator<Item = usize>) {
    block.extend(offsets.into_iter().map(|offset| (offset / BINDING_ALIGNMENT) as u32));
    block.resize(padded_words(block.len()), 0);
}

/// A buffer of a launch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BufferSlot {
    /// This entry of the launch's buffers.
    Task(usize),
    /// This entry of its scratch.
    Scratch(usize),
}

/// One run of one kernel.
#[derive(Clone, Debug)]
pub struct Dispatch {
    /// What it does, in a few words, for `explain` and `profile`.
    pub name: String,
    /// The kernel.
    pub kernel: KernelKey,
    /// Workgroups along each axis.
    pub groups: [u32; 3],
    /// What each of the kernel's buffers is bound to.
    pub buffers: SmallVec<[BufferSlot; 8]>,
    /// Its parameters.
    pub parameters: Parameters,
    /// What all its workgroups cost. They share it evenly.
    pub work: GpuWork,
    /// Runs of this many workgroups stay in one launch.
    pub together: usize,
}

impl Dispatch {
    /// The workgroups of its grid.
    pub fn group_count(&self) -> usize {
        self.groups.iter().fold(1, |count, &groups| count.saturating_mul(groups as usize))
    }
}

/// How to run a task. Each dispatch sees all that the earlier ones wrote.
#[derive(Clone, Debug, Default)]
pub struct LaunchList {
    /// The sizes in bytes of its temporary buffers, none of them 0.
    pub scratch: Vec<usize>,
    /// The kernels, in order.
    pub dispatches: Vec<Dispatch>,
}

impl LaunchList {
    /// Adds a temporary buffer of arbitrary contents.
    pub fn add_scratch(&mut self, bytes: usize) -> BufferSlot {
        self.scratch.push(bytes.max(1).next_multiple_of(BINDING_ALIGNMENT));
        BufferSlot::Scratch(self.scratch.len() - 1)
    }

    /// Adds a dispatch. Unless its work is then set, it counts as one pass over the task's data.
    pub fn add(
        &mut self,
        name: impl Into<String>,
        kernel: impl KernelSpec,
        groups: [u32; 3],
        buffers: &[BufferSlot],
        parameters: Parameters,
    ) {
        let (name, kernel, buffers) = (name.into(), KernelKey::new(kernel), buffers.into());
        let work = GpuWork::default();
        self.dispatches.push(Dispatch { name, kernel, groups, buffers, parameters, work, together: 1 });
    }

    /// Says what each workgroup of the last dispatch costs, and gives that dispatch.
    pub(crate) fn weigh_groups(&mut self, work: GpuWork) -> &mut Dispatch {
        let dispatch = self.dispatches.last_mut().expect("a dispatch has been added");
        dispatch.work = work * dispatch.group_count();
        dispatch
    }

    /// Appends a list whose scratch buffers are this one's, each as large as either needs it.
    pub(crate) fn follow_with(&mut self, next: LaunchList) {
        self.scratch.resize(self.scratch.len().max(next.scratch.len()), 0);
        self.scratch.iter_mut().zip(next.scratch).for_each(|(kept, bytes)| *kept = bytes.max(*kept));
        self.dispatches.extend(next.dispatches);
    }
}
