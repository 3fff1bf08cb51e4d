//! Launching kernels, and replaying a sequence that comes back as one CUDA graph.
//!
//! A time step of twenty small kernels is twenty calls of the driver, each of which takes longer than its kernel.
//! When the runtime says that a sequence repeats, its launches are *gathered* instead. The third time that the
//! same kernels are gathered, they become a graph. After that, only the arguments that differ are set again.
//!
//! Every other use of the stream first starts what is gathered, so all work keeps its order.

use std::ffi::c_void;
use std::ptr::{from_ref, null_mut};
use std::sync::Arc;

use cudarc::driver::sys;
use fusor_core::ir::Grid;
use fusor_core::runtime::Cache;
use fusor_core::{Error, Result, error};
use fusor_gpu::ParameterBlock;
use parking_lot::Mutex;
use smallvec::SmallVec;

use crate::stream::{BoundStream, Graph, GraphExec};

/// Fewer kernels start as quickly one by one.
const SHORTEST_GRAPH: usize = 3;
/// Building a graph costs about as much as launching its kernels this often.
const LAUNCHES_BEFORE_GRAPH: u32 = 2;
const CACHED_SEQUENCES: usize = 64;

/// One kernel, with its arguments.
#[derive(Clone, PartialEq)]
pub(crate) struct Launch {
    pub function: sys::CUfunction,
    pub grid: Grid,
    pub addresses: SmallVec<[sys::CUdeviceptr; 16]>,
    pub block: ParameterBlock,
}

// SAFETY: the driver API is thread-safe.
unsafe impl Send for Launch {}

impl Launch {
    /// `call` may keep no pointer of what it is given.
    fn described<R>(&self, call: impl FnOnce(&sys::CUDA_KERNEL_NODE_PARAMS) -> R) -> R {
        let pointers = self.addresses.iter().map(|address| from_ref(address).cast::<c_void>());
        let mut arguments: SmallVec<[_; 33]> = pointers.chain([self.block.as_ptr().cast()]).collect();
        let Grid { groups, threads } = self.grid;
        call(&sys::CUDA_KERNEL_NODE_PARAMS {
            func: self.function,
            gridDimX: groups[0],
            gridDimY: groups[1],
            gridDimZ: groups[2],
            blockDimX: threads[0],
            blockDimY: threads[1],
            blockDimZ: threads[2],
            sharedMemBytes: 0,
            kernelParams: arguments.as_mut_ptr().cast(),
            extra: null_mut(),
            kern: null_mut(),
            ctx: null_mut(),
        })
    }

    /// # Safety
    /// The kernel is loaded, its arguments match it, and it keeps within their buffers.
    pub unsafe fn start(&self, stream: &BoundStream) -> Result<()> {
        let Grid { groups: [x, y, z], threads: [i, j, k] } = self.grid;
        // SAFETY: the driver copies the arguments before it returns, and the caller vouches for them.
        stream.check(self.described(|own| unsafe {
            sys::cuLaunchKernel(own.func, x, y, z, i, j, k, 0, stream.raw, own.kernelParams, null_mut())
        }))
    }
}

/// A graph that runs some kernels one after another.
struct Replay {
    exec: GraphExec,
    /// It owns the nodes.
    _graph: Graph,
    /// Each node, with the arguments that it has now.
    nodes: Vec<(sys::CUgraphNode, Launch)>,
}

// SAFETY: the driver API is thread-safe, and a lock keeps a graph to one thread at a time.
unsafe impl Send for Replay {}

impl Replay {
    /// # Safety
    /// As for [`Launch::start`].
    unsafe fn new(stream: &BoundStream, launches: &[Launch]) -> Result<Self> {
        let (mut raw, mut nodes) = (null_mut(), Vec::<(sys::CUgraphNode, Launch)>::new());
        // SAFETY: it fills the handle that it is given.
        stream.check(unsafe { sys::cuGraphCreate(&mut raw, 0) })?;
        let graph = Graph { raw, stream: **stream };
        for launch in launches {
            let (mut node, before) = (null_mut(), nodes.last().map(|last| from_ref(&last.0)));
            let (count, before) = (usize::from(before.is_some()), before.unwrap_or(std::ptr::null()));
            // SAFETY: the driver copies the arguments before it returns, and `before` is a node of this graph.
            stream.check(launch.described(|own| unsafe {
                sys::cuGraphAddKernelNode_v2(&mut node, graph.raw, before, count, own)
            }))?;
            nodes.push((node, launch.clone()));
        }
        let mut raw = null_mut();
        // SAFETY: the graph is live, and it fills the handle that it is given.
        stream.check(unsafe { sys::cuGraphInstantiateWithFlags(&mut raw, graph.raw, 0) })?;
        Ok(Self { exec: GraphExec { raw, stream: **stream }, _graph: graph, nodes })
    }

    /// If it fails, it has queued nothing.
    ///
    /// # Safety
    /// As for [`Launch::start`]. The kernels are those that it was made of.
    unsafe fn start(&mut self, stream: &BoundStream, launches: &[Launch]) -> Result<()> {
        for ((node, old), new) in self.nodes.iter_mut().zip(launches).filter(|(own, new)| own.1 != **new) {
            // SAFETY: the node is the graph's, and the driver copies the arguments. Launches under way keep theirs.
            stream.check(new.described(|own| unsafe {
                sys::cuGraphExecKernelNodeSetParams_v2(self.exec.raw, *node, own)
            }))?;
            old.clone_from(new);
        }
        // SAFETY: the caller vouches for what its nodes now do.
        stream.check(unsafe { sys::cuGraphLaunch(self.exec.raw, stream.raw) })
    }
}

/// What is known of one sequence of kernels and grids.
#[derive(Default)]
struct Sequence {
    launched: u32,
    replay: Option<Replay>,
}

/// A stream's launches that have not started yet.
pub(crate) struct Gathered {
    /// Whether further ones join them.
    pub is_open: bool,
    launches: Vec<Launch>,
    sequences: Cache<Vec<(usize, Grid)>, Arc<Mutex<Sequence>>>,
    /// Arrays already count on gathered kernels, so one that then fails to start loses the device.
    failure: Option<Error>,
}

impl Gathered {
    pub fn new() -> Self {
        Self { is_open: false, launches: Vec::new(), sequences: Cache::new(CACHED_SEQUENCES), failure: None }
    }

    /// # Safety
    /// As for [`Launch::start`], until the next [`start`](Self::start).
    pub unsafe fn push(&mut self, launch: Launch) {
        self.launches.push(launch);
    }

    pub fn start(&mut self, stream: &BoundStream) -> Result<()> {
        if !self.launches.is_empty() && self.failure.is_none() && !self.start_as_graph(stream) {
            // SAFETY: whoever pushed them vouches for them.
            let started = self.launches.iter().try_for_each(|launch| unsafe { launch.start(stream) });
            self.failure = started.err().map(|cause| error::device_lost(stream.device, cause));
        }
        self.launches.clear();
        self.failure.clone().map_or(Ok(()), Err)
    }

    fn start_as_graph(&mut self, stream: &BoundStream) -> bool {
        if self.launches.len() < SHORTEST_GRAPH {
            return false;
        }
        let key = Vec::from_iter(self.launches.iter().map(|launch| (launch.function.addr(), launch.grid)));
        let sequence = self.sequences.get(&key).unwrap_or_else(|| {
            let new = Arc::<Mutex<Sequence>>::default();
            self.sequences.insert(key, new.clone());
            new
        });
        let Sequence { launched, replay } = &mut *sequence.lock();
        // SAFETY: whoever pushed them vouches for them, and the key says that the kernels are the graph's.
        unsafe {
            // A graph takes device memory. If there is none, the sequence does without.
            if *launched == LAUNCHES_BEFORE_GRAPH {
                *replay = Replay::new(stream, &self.launches).ok();
            }
            *launched = launched.saturating_add(1);
            replay.take_if(|replay| replay.start(stream, &self.launches).is_err());
        }
        replay.is_some()
    }

    /// Before a kernel is unloaded, since another may then get its address.
    pub fn forget_graphs(&mut self) {
        self.sequences.take();
    }
}
