//! The lazy graph: untyped, immutable, counted nodes.
//!
//! Constructors check what a user can get wrong through the front end's thin wrappers (shapes,
//! devices, sizes), and name the operation `op` in their errors. Operand dtypes and axis numbers are
//! the front end's to get right.

pub mod custom;
mod heavy;
mod make;
mod map;
pub mod region;
pub mod transfer;
mod view;

use std::hash::BuildHasher;
use std::sync::{Arc, Weak};

use parking_lot::{Mutex, MutexGuard};
use rustc_hash::FxBuildHasher;
use smallvec::SmallVec;

use crate::eval::PendingCost;
use crate::ir::{INLINE_BYTES, Layout, Placement, Shape, shape_of};
use crate::runtime::{BINDING_ALIGNMENT, Buffer, Device};
use crate::{DType, eval};

pub(crate) use crate::ir::{MapOp, Op};
pub use heavy::Piece;

/// Pending work below this height is dropped by plain recursion.
const RECURSIVE_HEIGHT: u8 = 24;

/// An array's value: stored, or a record of how to compute it.
#[derive(Clone)]
pub struct Node(Arc<Inner>);

/// A node that may be gone. It counts as no handle.
pub(crate) struct WeakNode(Weak<Inner>);

impl WeakNode {
    pub(crate) fn upgrade(&self) -> Option<Node> {
        self.0.upgrade().map(Node)
    }
}

struct Inner {
    device: Device,
    dtype: DType,
    shape: Shape,
    len: usize,
    state: Mutex<State>,
}

/// All that evaluation changes in a node. Its value never changes.
pub(crate) struct State {
    pub(crate) body: Body,
    pub(crate) backlog: PendingCost,
    /// The last walk that visited the node, and the entry that it has there.
    pub(crate) visit: (u64, u32),
    /// Whether an earlier evaluation computed it without storing it.
    pub(crate) computed: bool,
    /// At least the longest chain of pending nodes from it down, unless it is `u8::MAX`.
    pub(crate) height: u8,
}

pub(crate) enum Body {
    Stored(Stored),
    /// One element for every position. All empty arrays are this.
    Splat(Literal),
    /// Every element, in row-major order.
    Inline(Literal),
    /// Evaluating it stores it contiguously from the start of a buffer.
    Pending(Op, Inputs),
}

pub(crate) type Literal = [u8; INLINE_BYTES];
pub(crate) type Inputs = SmallVec<[Node; 3]>;

/// Elements in a buffer, which other nodes may share.
#[derive(Clone)]
pub struct Stored {
    /// The memory.
    pub buffer: Arc<Buffer>,
    /// Where in it the elements are.
    pub layout: Layout,
    /// What the memory serves as: the buffer's placement, or `Device` for `DevicePeer` memory.
    pub placement: Placement,
}

impl Stored {
    /// A buffer of row-major elements.
    pub(crate) fn whole(buffer: Arc<Buffer>, shape: &[usize]) -> Self {
        Self { placement: buffer.placement(), buffer, layout: Layout::contiguous(shape) }
    }
}

impl Node {
    /// Inlined, so that the parts are written straight to the heap: moving them about the stack first
    /// doubles the cost of recording an operation.
    #[inline(always)]
    fn new(
        device: Device,
        dtype: DType,
        shape: &[usize],
        body: Body,
        backlog: PendingCost,
        height: u8,
    ) -> Self {
        let state = Mutex::new(State { body, backlog, visit: (0, 0), computed: false, height });
        Self(Arc::new(Inner { device, dtype, len: shape.iter().product(), shape: shape_of(shape), state }))
    }

    /// Records an operation, and evaluates older work if too much is now pending.
    fn pending(device: Device, dtype: DType, shape: &[usize], kind: Op, inputs: &[&Node]) -> Self {
        if shape.contains(&0) {
            return Self::splat(device, dtype, shape_of(shape), &[]);
        }
        let operation = match kind {
            Op::Map(op) => FxBuildHasher.hash_one(op),
            _ => FxBuildHasher.hash_one(std::mem::discriminant(&kind)),
        };
        let mut height = 0;
        let beneath = inputs.iter().map(|input| {
            let state = input.state();
            height = height.max(state.height);
            state.backlog
        });
        let backlog = PendingCost::over(beneath, operation as u32);
        let body = Body::Pending(kind, Inputs::new());
        let mut node = Self::new(device, dtype, shape, body, backlog, height.saturating_add(1));
        let inner = Arc::get_mut(&mut node.0).expect("it is new");
        if let Body::Pending(_, own) = &mut inner.state.get_mut().body {
            inputs.iter().for_each(|&input| own.push(input.clone()));
        }
        if backlog.needs_review(device) {
            eval::flush_if_large(&node);
        }
        node
    }

    /// Records an operation on `inputs`.
    pub fn record(device: Device, dtype: DType, shape: &[usize], op: Op, inputs: &[&Node]) -> Self {
        match &op {
            Op::View(map) => inputs[0].view("view", shape, map).expect("it was checked"),
            Op::Reshape => inputs[0].reshape("reshape", shape).expect("it was checked"),
            Op::Reduce { .. } => {
                let reduced = Self::pending(device, dtype, shape, op, inputs);
                eval::track_unread_reduction(&reduced, inputs[0].bytes());
                reduced
            }
            Op::Matmul => Self::matmul("matmul", inputs[0], inputs[1]).expect("it was checked"),
            _ if op.needs_own_task() => {
                let pieces = if let Op::Assemble(regions) = &op { regions.len() } else { 0 };
                let dense =
                    |(at, &input): (usize, &&Node)| if at < pieces { input.clone() } else { input.dense() };
                let inputs: Vec<Node> = inputs.iter().enumerate().map(dense).collect();
                Self::pending(device, dtype, shape, op, &Vec::from_iter(&inputs))
            }
            _ => Self::pending(device, dtype, shape, op, inputs),
        }
    }

    /// Records an operation on this node alone.
    fn derive(&self, dtype: DType, shape: &[usize], kind: Op) -> Self {
        Self::pending(self.device(), dtype, shape, kind, &[self])
    }

    pub(crate) fn downgrade(&self) -> WeakNode {
        WeakNode(Arc::downgrade(&self.0))
    }

    #[inline]
    pub(crate) fn state(&self) -> MutexGuard<'_, State> {
        self.0.state.lock()
    }

    /// How many handles and edges reach it.
    pub(crate) fn references(&self) -> usize {
        Arc::strong_count(&self.0)
    }

    /// The device that computes with it.
    #[inline]
    pub fn device(&self) -> Device {
        self.0.device
    }

    /// The type of its elements.
    #[inline]
    pub fn dtype(&self) -> DType {
        self.0.dtype
    }

    /// The extent of each axis.
    #[inline]
    pub fn shape(&self) -> &[usize] {
        &self.0.shape
    }

    /// The number of axes.
    #[inline]
    pub fn rank(&self) -> usize {
        self.0.shape.len()
    }

    /// The number of elements.
    #[inline]
    pub fn len(&self) -> usize {
        self.0.len
    }

    /// Whether it has no elements.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.0.len == 0
    }

    /// The size of its elements together.
    #[inline]
    pub fn bytes(&self) -> usize {
        self.0.len * self.0.dtype.size()
    }

    /// Where its elements are, or will be once it is evaluated.
    pub fn placement(&self) -> Placement {
        match &self.state().body {
            Body::Stored(stored) => stored.placement,
            Body::Inline(_) => Placement::Inline,
            Body::Splat(_) | Body::Pending(..) => self.device().placement(),
        }
    }

    /// Its buffer and layout, if it has been evaluated.
    pub fn as_stored(&self) -> Option<Stored> {
        match &self.state().body {
            Body::Stored(stored) => Some(stored.clone()),
            _ => None,
        }
    }

    /// Whether reading it would run a kernel.
    pub fn is_pending(&self) -> bool {
        !self.is_empty() && matches!(self.state().body, Body::Splat(_) | Body::Pending(..))
    }

    /// Whether it is pending, and will be stored whatever reads it.
    pub(crate) fn is_always_stored(&self) -> bool {
        matches!(&self.state().body, Body::Pending(kind, _) if kind.needs_own_task())
    }

    /// A node of the same value that evaluates to a contiguous run starting at an aligned offset.
    pub(crate) fn dense(&self) -> Self {
        let is_dense = match &self.state().body {
            Body::Stored(Stored { layout, .. }) => {
                layout.is_contiguous(self.shape())
                    && (layout.offset * self.dtype().size()).is_multiple_of(BINDING_ALIGNMENT)
            }
            Body::Inline(_) => false,
            Body::Splat(_) | Body::Pending(..) => true,
        };
        if is_dense { self.clone() } else { self.copy() }
    }
}

/// A chain may be longer than any stack, so its nodes are dropped in a loop.
impl Drop for Inner {
    fn drop(&mut self) {
        let State { body: Body::Pending(_, inputs), height: RECURSIVE_HEIGHT.., .. } = self.state.get_mut()
        else {
            return;
        };
        let mut orphans = std::mem::take(inputs);
        while let Some(Node(node)) = orphans.pop() {
            if let Some(mut inner) = Arc::into_inner(node)
                && let Body::Pending(_, inputs) = &mut inner.state.get_mut().body
            {
                orphans.append(inputs);
            }
        }
    }
}
