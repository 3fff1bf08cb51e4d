//! One value of the graph: stored, or a record of how to compute it.
//!
//! A node's value never changes. Evaluation only swaps its record for a buffer, and lets go of its
//! operands. Making a node runs nothing.

use std::any::Any;
use std::borrow::Borrow;
use std::mem::ManuallyDrop;
use std::sync::atomic::{AtomicU8, AtomicU32, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Weak};

use once_cell::race::OnceBox;
use parking_lot::{Mutex, MutexGuard};
use smallvec::SmallVec;

use super::claim::lock_claims;
use super::counted::{self, Strong};
use super::orphans::{self, SHALLOW};
use super::{Call, pins};
use crate::DType;
use crate::ir::{INLINE_BYTES, Layout, Op, Placement, Shape, Site, Type, shape_of};
use crate::runtime::{Buffer, Device, Executable};

/// An array's value: stored, or a record of how to compute it.
#[derive(Clone)]
pub struct Node(Strong);

/// A node that may be gone. It counts as no handle.
pub(super) struct WeakNode(counted::Weak);

impl WeakNode {
    pub(super) fn upgrade(&self) -> Option<Node> {
        self.0.upgrade().map(Node)
    }

    #[inline]
    pub(super) fn is(&self, node: &Node) -> bool {
        self.0.is(&node.0)
    }

    /// How many handles and edges reach it.
    #[inline]
    pub(super) fn references(&self) -> usize {
        self.0.strong_count()
    }
}

pub(super) struct Inner {
    header: Header,
    state: Mutex<State>,
}

/// What is read without a lock.
struct Header {
    device: Device,
    dtype: DType,
    shape: Shape,
    len: usize,
    /// For a task with several results, which has no value of its own: the type and node of each.
    results: OnceBox<Vec<(Type, WeakNode)>>,
    site: Option<Site>,
    /// The last walk that visited it, and its number there. The device's claims guard both.
    walk: AtomicU64,
    visit: AtomicU32,
    memo: OnceBox<Box<dyn Any + Send + Sync>>,
    trace: u64,
    serial: u32,
    hops: AtomicU8,
    height: AtomicU8,
}

/// Where a pending node was recorded.
#[derive(Clone, Copy, Default)]
pub(super) struct Lineage {
    /// Its number on its thread's tape.
    pub serial: u32,
    /// See [`Node::hops`].
    pub hops: u8,
    /// See [`Node::trace`].
    pub trace: u64,
}

/// All that evaluation changes in a node. Its value never changes.
pub(super) struct State {
    pub(super) body: Body,
    /// Whether an earlier evaluation computed it without storing it.
    pub(super) was_computed: bool,
}

pub(super) enum Body {
    Stored(Stored),
    /// One element for every position. All empty arrays are this.
    Splat(Literal),
    /// Every element, in row-major order.
    Inline(Literal),
    Pending(Op, Inputs),
    /// The argument of a [traced](super::trace) closure.
    Placeholder,
    /// The result at this position of a task or a call. Evaluating one stores all that are held.
    Result(usize, Node),
}

pub(super) type Literal = [u8; INLINE_BYTES];
pub(super) type Inputs = SmallVec<[Node; 3]>;

/// Elements in a buffer, which other nodes may share.
#[derive(Clone)]
pub struct Stored {
    /// The memory.
    pub buffer: Arc<Buffer>,
    /// Where in it the elements are.
    pub layout: Layout,
    /// What the memory serves as: the buffer's placement, or `Device` for `DevicePeer` memory.
    pub placement: Placement,
    /// For a result of a task that ran at its call, its steps, which `explain` shows while they are cached.
    pub(super) made_by: Option<Weak<Executable>>,
}

impl Stored {
    /// Row-major elements, from the one at `offset` in a buffer.
    pub(super) fn row_major(buffer: Arc<Buffer>, shape: &[usize], offset: usize) -> Self {
        Self {
            placement: buffer.placement(),
            buffer,
            layout: Layout { offset, ..Layout::contiguous(shape) },
            made_by: None,
        }
    }
}

impl Node {
    /// Each half is small enough to be built straight in the heap, where `finish` may add to it. Moving
    /// a whole node about the stack first doubles the cost of recording an operation.
    #[inline(always)]
    fn new(
        device: Device,
        dtype: DType,
        shape: &[usize],
        (Lineage { serial, hops, trace }, height): (Lineage, u8),
        body: impl FnOnce() -> Body,
        finish: impl FnOnce(&mut State),
    ) -> Self {
        let (len, results, site) = (shape.iter().product(), OnceBox::new(), Call::site());
        let (hops, height, (walk, visit)) = (hops.into(), height.into(), Default::default());
        // SAFETY: nothing else has the node, and these are its only fields.
        Self(unsafe {
            Strong::new(|inner| {
                let shape = shape_of(shape);
                let header = Header {
                    device,
                    dtype,
                    shape,
                    len,
                    results,
                    memo: OnceBox::new(),
                    site,
                    walk,
                    visit,
                    trace,
                    serial,
                    hops,
                    height,
                };
                (&raw mut (*inner).header).write(header);
                (&raw mut (*inner).state).write(Mutex::new(State { body: body(), was_computed: false }));
                finish((*inner).state.get_mut());
            })
        })
    }

    /// The one `element`, as native bytes, at every position; no bytes mean zero. This is also how
    /// a scalar becomes an operand. A user's shape needs [`Device::check_new`] first.
    pub fn splat(device: Device, dtype: DType, shape: &[usize], element: &[u8]) -> Self {
        let finish = |state: &mut State| {
            if let Body::Splat(literal) = &mut state.body {
                literal[..element.len()].copy_from_slice(element);
            }
        };
        Self::new(device, dtype, shape, Default::default(), || Body::Splat([0; _]), finish)
    }

    /// Every element, as at most [`INLINE_BYTES`] native bytes, kept in the node itself.
    pub(super) fn inline(device: Device, dtype: DType, shape: &[usize], elements: &[u8]) -> Self {
        let literal = std::array::from_fn(|byte| elements.get(byte).copied().unwrap_or(0));
        Self::new(device, dtype, shape, Default::default(), || Body::Inline(literal), |_| {})
    }

    /// The row-major contents of `buffer`, which is the device's or the host's.
    pub fn stored(device: Device, dtype: DType, shape: &[usize], buffer: Buffer) -> Self {
        assert!(buffer.size() >= shape.iter().product::<usize>() * dtype.size(), "the buffer is too short");
        pins::note_allocation(device, buffer.size());
        Self::sharing(device, dtype, shape, Stored::row_major(Arc::new(buffer), shape, 0))
    }

    /// Elements of a buffer that other nodes may have too.
    pub(super) fn sharing(device: Device, dtype: DType, shape: &[usize], stored: Stored) -> Self {
        if shape.contains(&0) {
            return Self::splat(device, dtype, shape, &[]);
        }
        Self::new(device, dtype, shape, Default::default(), || Body::Stored(stored), |_| {})
    }

    /// A node that `op` will compute.
    #[inline(always)]
    pub(super) fn pending(
        device: Device,
        dtype: DType,
        shape: &[usize],
        op: Op,
        inputs: &[&impl Borrow<Node>],
        lineage: Lineage,
    ) -> Self {
        let height = inputs.iter().map(|&input| input.borrow().height()).max().unwrap_or(0).saturating_add(1);
        let finish = |state: &mut State| {
            if let Body::Pending(_, own) = &mut state.body {
                inputs.iter().for_each(|&input| own.push(input.borrow().clone()));
            }
        };
        Self::new(device, dtype, shape, (lineage, height), || Body::Pending(op, Inputs::new()), finish)
    }

    pub(super) fn placeholder(device: Device, dtype: DType, shape: &[usize], lineage: Lineage) -> Self {
        Self::new(device, dtype, shape, (lineage, 0), || Body::Placeholder, |_| {})
    }

    /// A pending task or call, and a node for each of its results. With no `lineage`, it is to run at once.
    pub(super) fn task(
        device: Device,
        op: Op,
        inputs: &[Node],
        types: &[Type],
        lineage: Option<Lineage>,
    ) -> (Self, Vec<Self>) {
        let first = lineage.unwrap_or_default();
        let task = Self::pending(device, DType::Bool, &[], op, &Vec::from_iter(inputs), first);
        let result = |(position, Type { dtype, shape }): (usize, &Type)| {
            if shape.contains(&0) {
                return Self::splat(device, *dtype, shape, &[]);
            }
            let own = Lineage { serial: first.serial.wrapping_add(position as u32), ..first };
            let place = lineage.map(|_| (own, task.height())).unwrap_or_default();
            Self::new(device, *dtype, shape, place, || Body::Result(position, task.clone()), |_| {})
        };
        let results = Vec::from_iter(types.iter().enumerate().map(result));
        let weak = types.iter().cloned().zip(results.iter().map(Self::downgrade));
        task.0.header.results.get_or_init(|| Box::new(weak.collect()));
        (task, results)
    }

    /// Notes that `executable` has stored it from this byte of a buffer. An empty node stays as it is.
    #[inline]
    pub(super) fn settle(&self, buffer: &Arc<Buffer>, offset: usize, executable: &Arc<Executable>) {
        if self.is_empty() {
            return;
        }
        let mut stored = Stored::row_major(buffer.clone(), self.shape(), offset / self.dtype().size());
        let mut state = self.state();
        let ran_at_call = matches!(state.body, Body::Result(..)) && self.height() == 0;
        stored.made_by = ran_at_call.then(|| Arc::downgrade(executable));
        self.0.header.height.store(0, Relaxed);
        let record = std::mem::replace(&mut state.body, Body::Stored(stored));
        drop(state);
        drop(record);
    }

    /// Has a stored node use a copy of its elements, unless its memory has been [lent](Self::lend) or a walk may have noted
    /// where it is.
    pub(super) fn move_to(&self, copy: Stored) {
        let claims = lock_claims(self.device());
        if claims.active.is_empty()
            && let Body::Stored(stored) = &mut self.state().body
            && stored.placement == copy.placement
            && !stored.buffer.is_lent.load(Relaxed)
        {
            *stored = copy;
        }
    }

    /// As [`as_stored`](Self::as_stored), but the node then keeps that buffer for good.
    pub fn lend(&self) -> Option<Stored> {
        let Body::Stored(stored) = &self.state().body else { return None };
        stored.buffer.is_lent.store(true, Relaxed);
        Some(stored.clone())
    }

    /// Its elements as the vector that they fill, if nothing else can reach them. Otherwise the node, as it was.
    pub fn into_vec<T: bytemuck::Pod>(self) -> Result<Vec<T>, Self> {
        let claims = lock_claims(self.device());
        let mut state = self.state();
        let taken = match &mut state.body {
            Body::Stored(Stored { buffer, layout, .. })
                if self.references() == 1
                    && buffer.size() == self.bytes()
                    && *layout == Layout::contiguous(self.shape()) =>
            {
                Arc::get_mut(buffer).and_then(Buffer::take_vec)
            }
            _ => None,
        };
        if taken.is_some() {
            // A flush on another thread may still find the node, and must not find the emptied buffer.
            state.body = Body::Splat([0; _]);
        }
        drop((state, claims));
        taken.ok_or(self)
    }

    pub(super) fn forget_hops(&self) {
        self.0.header.hops.store(0, Relaxed);
    }

    #[inline]
    pub(super) fn downgrade(&self) -> WeakNode {
        WeakNode(self.0.downgrade())
    }

    /// # Safety
    /// It is new: no other handle on it has been made.
    #[inline]
    pub(super) unsafe fn first_weak(&self) -> WeakNode {
        // SAFETY: the caller's promise is passed on.
        WeakNode(unsafe { self.0.first_weak() })
    }

    /// A handle that is not counted.
    ///
    /// # Safety
    /// A counted one must outlive its every use.
    #[inline]
    pub(super) unsafe fn uncounted(&self) -> ManuallyDrop<Node> {
        // SAFETY: the copy is never dropped, and the caller keeps the node alive.
        ManuallyDrop::new(unsafe { std::ptr::read(self) })
    }

    /// The last walk that visited it, and its number there. Only the holder of the claims may ask.
    #[inline]
    pub(super) fn last_visit(&self) -> (u64, u32) {
        (self.0.header.walk.load(Relaxed), self.0.header.visit.load(Relaxed))
    }

    #[inline]
    pub(super) fn note_visit(&self, walk: u64, visit: u32) {
        self.0.header.walk.store(walk, Relaxed);
        self.0.header.visit.store(visit, Relaxed);
    }

    #[inline]
    pub(super) fn state(&self) -> MutexGuard<'_, State> {
        self.0.state.lock()
    }

    /// [`state`](Self::state) without its lock, whose atomic steps are half of a walk's time.
    ///
    /// # Safety
    /// The caller holds the device's claims, and no walk is active. Whoever changes a state has one or the other.
    #[inline]
    pub(super) unsafe fn unlocked_state(&self) -> &State {
        // SAFETY: by the caller's promise, other threads at most read it.
        unsafe { &*self.0.state.data_ptr() }
    }

    /// For a task with several results, the type and node of each.
    #[inline]
    pub(super) fn results(&self) -> Option<&[(Type, WeakNode)]> {
        self.0.header.results.get().map(Vec::as_slice)
    }

    /// What has been found out about its value, which is dropped with it. Every caller must name the same
    /// type, and keep nothing there that reaches this node.
    pub fn memo<M: Any + Default + Send + Sync>(&self) -> &M {
        let memo = self.0.header.memo.get_or_init(|| Box::new(Box::<M>::default()));
        memo.downcast_ref().expect("a node has one type of memo")
    }

    /// What tells it from every other live node.
    pub fn address(&self) -> usize {
        std::ptr::from_ref::<Inner>(&self.0).addr()
    }

    /// Its dtype and shape.
    pub fn ty(&self) -> Type {
        Type { dtype: self.dtype(), shape: self.shape().into() }
    }

    /// The types of the values that its instruction gives.
    pub(super) fn result_types(&self) -> SmallVec<[Type; 1]> {
        self.results()
            .map_or_else(|| [self.ty()].into(), |results| results.iter().map(|(ty, _)| ty.clone()).collect())
    }

    /// Whether the two are handles on one node.
    pub fn is(&self, other: &Node) -> bool {
        self.0.is(&other.0)
    }

    /// How many handles and edges reach it.
    pub(super) fn references(&self) -> usize {
        self.0.count()
    }

    /// The line that recorded it.
    pub(super) fn site(&self) -> Option<Site> {
        self.0.header.site
    }

    #[inline]
    pub(super) fn serial(&self) -> u32 {
        self.0.header.serial
    }

    /// How often the chain of pending work beneath it leaves one tape for another.
    #[inline]
    pub(super) fn hops(&self) -> u8 {
        self.0.header.hops.load(Relaxed)
    }

    /// At least the longest chain of recorded operations from it down, unless it is `u8::MAX`. It is 0 once
    /// the node is stored.
    #[inline]
    pub(super) fn height(&self) -> u8 {
        self.0.header.height.load(Relaxed)
    }

    one_liners! { #[inline]:
        /// The device that computes with it.
        pub fn device(&self) -> Device = self.0.header.device;
        /// The innermost [trace](super::trace) whose placeholders it depends on, or 0.
        pub fn trace(&self) -> u64 = self.0.header.trace;
        /// Whether it depends on a placeholder, and so has no values.
        pub fn is_traced(&self) -> bool = self.0.header.trace != 0;
        /// The type of its elements.
        pub fn dtype(&self) -> DType = self.0.header.dtype;
        /// The extent of each axis.
        pub fn shape(&self) -> &[usize] = &self.0.header.shape;
        /// The number of axes.
        pub fn rank(&self) -> usize = self.0.header.shape.len();
        /// The number of elements.
        pub fn len(&self) -> usize = self.0.header.len;
        /// Whether it has no elements.
        pub fn is_empty(&self) -> bool = self.0.header.len == 0;
        /// The size of its elements together.
        pub fn bytes(&self) -> usize = self.0.header.len * self.0.header.dtype.size();
    }

    /// Where its elements are, or will be once it is evaluated.
    pub fn placement(&self) -> Placement {
        match &self.state().body {
            Body::Stored(stored) => stored.placement,
            Body::Inline(_) => Placement::Inline,
            Body::Splat(_) | Body::Pending(..) | Body::Placeholder | Body::Result(..) => {
                self.device().placement()
            }
        }
    }

    /// Its buffer and layout, if it has been evaluated.
    pub fn as_stored(&self) -> Option<Stored> {
        match &self.state().body {
            Body::Stored(stored) => Some(stored.clone()),
            _ => None,
        }
    }

    /// What it is a view of, unless it has been evaluated or another thread is at that.
    pub fn viewed(&self) -> Option<Node> {
        // A walk takes what is not held for unreachable, so no handle may appear on a node that it has.
        let claims = lock_claims(self.device());
        let Body::Pending(Op::View(_), inputs) = &self.state().body else { return None };
        (!claims.active.contains(&inputs[0].last_visit().0)).then(|| inputs[0].clone())
    }

    /// The native bytes of its one element, if it is a [`splat`](Self::splat).
    pub fn splat_element(&self) -> Option<Literal> {
        let Body::Splat(element) = self.state().body else { return None };
        Some(element)
    }

    /// Whether it is a formula of each element that only this handle holds, so that it needs no buffer but its result's.
    pub fn is_computed_afresh(&self) -> bool {
        self.references() == 1 && matches!(self.state().body, Body::Pending(Op::Map(_), _))
    }

    /// Whether reading it would run a kernel.
    pub fn is_pending(&self) -> bool {
        !self.is_empty() && !matches!(self.state().body, Body::Stored(_) | Body::Inline(_))
    }
}

impl Drop for Inner {
    fn drop(&mut self) {
        if let (Body::Pending(_, inputs), SHALLOW..) =
            (&mut self.state.get_mut().body, *self.header.height.get_mut())
        {
            orphans::release(inputs);
        }
    }
}
