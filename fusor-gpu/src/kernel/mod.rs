//! A small typed builder that writes a kernel once, for WGSL, OpenCL C or CUDA C.
//!
//! Each operation appends one statement to the block that is open, so a [`Val`] can be used in that
//! block and those within it; constants, parameters and thread numbers can be used anywhere. Rust
//! loops unroll, and the builder's own loops run on the device. There is no optimiser, beyond
//! folding integer constants and not repeating an operation: the driver has one.
//!
//! ```
//! use fusor_core::ir::{Storage, RegisterType};
//! use fusor_gpu::{Capabilities, Dialect, kernel::SourceBuilder};
//!
//! let capabilities = Capabilities::baseline(Dialect::Wgsl);
//! let k = SourceBuilder::new(&capabilities, 256);
//! let floats = Storage::Word(RegisterType::F32);
//! let (input, output) = (k.input(floats), k.output(floats));
//! let len = k.parameter(RegisterType::U32);
//! let i = k.flat_group() * 256 + k.thread();
//! k.when(i.lt(len), || output.store(i, input.load(i) * 2.0));
//! assert_eq!(k.finish().written, [false, true]);
//! ```

mod dialect;
mod exact;
mod functions;
mod guards;
mod ir;
mod matrix;
mod memory;
mod pair;
mod print;
mod row_ops;
mod split;
mod value;

use std::cell::RefCell;

use fusor_core::ir::RegisterType;

use self::ir::{
    AddressSpace, Builtin, Declaration, KernelModule, KernelTerm, NativeOp, Statement, TermPlace,
};
pub use self::ir::{Atomic, Estimate, Shuffle};
pub use self::matrix::{MATRIX_LANES, MATRIX_SIDE, MatrixFactor, MatrixSums, Side, TensorCores};
pub use self::memory::{KernelArray, Lanes};
pub use self::value::{IntoVal, Val, ValKey, Var};
use crate::launch_list::LEADING_WORDS;
use crate::{Capabilities, KernelSource};

/// A kernel being written.
#[derive(Debug)]
pub struct SourceBuilder {
    capabilities: Capabilities,
    module: RefCell<KernelModule>,
}

impl SourceBuilder {
    /// An empty kernel whose workgroups have `threads` threads.
    pub fn new(capabilities: &Capabilities, threads: u32) -> Self {
        Self {
            capabilities: capabilities.clone(),
            module: RefCell::new(KernelModule {
                threads,
                parameters: vec![RegisterType::U32; LEADING_WORDS],
                ..KernelModule::default()
            }),
        }
    }

    /// The device that it is for.
    pub fn capabilities(&self) -> &Capabilities {
        &self.capabilities
    }

    /// Threads in a workgroup.
    pub fn threads(&self) -> u32 {
        self.module.borrow().threads
    }

    /// The bytes of the shared arrays that it has so far.
    pub fn shared_bytes(&self) -> usize {
        let bytes = |array: &Declaration| match array.space {
            AddressSpace::Shared { len } => len * array.storage.size(),
            _ => 0,
        };
        self.module.borrow().arrays.iter().map(bytes).sum()
    }

    /// Asks NVIDIA's compilers to leave registers for this many workgroups on a multiprocessor.
    pub fn keep_resident(&self, groups: u32) {
        self.module.borrow_mut().resident_groups = Some(groups);
    }

    /// Prints the kernel.
    pub fn finish(&self) -> KernelSource {
        let (module, capabilities) = (self.module.borrow(), &self.capabilities);
        match capabilities.int64 {
            true => print::print(&module, capabilities),
            false => print::print(&split::split(&module, capabilities), capabilities),
        }
    }

    /// The next field of the parameter block, in the order of [`Parameters`](crate::Parameters).
    pub fn parameter(&self, ty: RegisterType) -> Val<'_> {
        if ty == RegisterType::Bool {
            return self.parameter(RegisterType::U32).ne(0);
        }
        let mut module = self.module.borrow_mut();
        if ty.size() == 8 && module.parameter_words() % 2 == 1 {
            module.parameters.push(RegisterType::U32);
        }
        let word = module.parameter_words();
        module.parameters.push(ty);
        self.value(ty, TermPlace::Parameter(word))
    }

    /// The next `N` parameters.
    pub fn parameters<const N: usize>(&self, ty: RegisterType) -> [Val<'_>; N] {
        std::array::from_fn(|_| self.parameter(ty))
    }

    /// This thread's number in its workgroup, a `U32`.
    pub fn thread(&self) -> Val<'_> {
        self.value(RegisterType::U32, TermPlace::Builtin(Builtin::Thread))
    }

    /// This workgroup's coordinate along an axis of the grid, a `U32`.
    pub fn group(&self, axis: usize) -> Val<'_> {
        self.value(RegisterType::U32, TermPlace::Builtin(Builtin::Group(axis)))
    }

    /// The grid's extent along an axis, a `U32`.
    pub fn groups(&self, axis: usize) -> Val<'_> {
        self.value(RegisterType::U32, TermPlace::Builtin(Builtin::Groups(axis)))
    }

    /// This workgroup's number in a [`Capabilities::flat_grid`], a `U32`. A launch may be only a range
    /// of that grid, so every kernel's first parameter is the number that its launch starts at.
    pub fn flat_group(&self) -> Val<'_> {
        let own = self.group(1) * self.groups(0) + self.group(0);
        // Even this one addition can lead a compiler to a worse schedule, so it is made only where needed.
        if self.capabilities.has_watchdog {
            own + self.value(RegisterType::U32, TermPlace::Parameter(0))
        } else {
            own
        }
    }

    /// This thread's number in a [`Capabilities::flat_grid`], as an `index`.
    pub fn global_thread(&self, index: RegisterType) -> Val<'_> {
        self.flat_group().cast(index) * self.threads() + self.thread().cast(index)
    }

    /// A constant from its bits, which are truncated to the type.
    pub fn bits(&self, ty: RegisterType, bits: u64) -> Val<'_> {
        self.value(ty, TermPlace::Constant(if ty.size() == 8 { bits } else { bits & u64::from(u32::MAX) }))
    }

    /// A Rust number as a constant of any type.
    pub fn constant<'k>(&'k self, ty: RegisterType, number: impl IntoVal<'k>) -> Val<'k> {
        number.to_val(self, ty)
    }

    /// A `U32` constant.
    pub fn u32<'k>(&'k self, number: impl IntoVal<'k>) -> Val<'k> {
        number.to_val(self, RegisterType::U32)
    }

    /// A variable that starts as `value`.
    pub fn var<'k>(&'k self, value: Val<'k>) -> Var<'k> {
        let variable = self.local(value.ty());
        self.emit(Statement::Var { variable: variable.term, value: value.term });
        Var(variable)
    }

    /// Runs `body` where `condition` holds.
    pub fn when(&self, condition: Val<'_>, body: impl FnOnce()) {
        match condition.as_constant() {
            Some(0) => {}
            Some(_) => body(),
            None => self.block(Statement::If(condition.term), body),
        }
    }

    /// Runs one of two bodies.
    pub fn branch(&self, condition: Val<'_>, then: impl FnOnce(), otherwise: impl FnOnce()) {
        match condition.as_constant() {
            Some(0) => otherwise(),
            Some(_) => then(),
            None => self.block(Statement::If(condition.term), || {
                then();
                self.emit(Statement::Else);
                otherwise();
            }),
        }
    }

    /// What `then` gives where `condition` holds, which is the only place it runs; else `otherwise`.
    pub fn guarded<'k>(
        &'k self,
        condition: Val<'k>,
        otherwise: Val<'k>,
        then: impl FnOnce() -> Val<'k>,
    ) -> Val<'k> {
        let result = self.var(otherwise);
        self.when(condition, || result.set(then()));
        result.get()
    }

    /// What `then` gives where `condition` holds, and else what `otherwise` gives; only one of them
    /// runs. Results that it leaves out are `defaults`.
    pub fn either<'k>(
        &'k self,
        condition: Val<'k>,
        defaults: &[Val<'k>],
        then: impl FnOnce() -> Lanes<'k>,
        otherwise: impl FnOnce() -> Lanes<'k>,
    ) -> Lanes<'k> {
        let results: Vec<_> = defaults.iter().map(|&default| self.var(default)).collect();
        let set =
            |values: Lanes<'k>| results.iter().zip(values).for_each(|(result, value)| result.set(value));
        self.branch(condition, || set(then()), || set(otherwise()));
        results.iter().map(|result| result.get()).collect()
    }

    /// Runs `body` for `start`, `start + step` and so on, below `end`.
    pub fn for_range<'k>(
        &'k self,
        start: impl IntoVal<'k>,
        end: Val<'k>,
        step: impl IntoVal<'k>,
        body: impl FnOnce(Val<'k>),
    ) {
        let (start, step) = (start.to_val(self, end.ty()).term, step.to_val(self, end.ty()).term);
        let counter = self.local(end.ty());
        self.block(Statement::For { counter: counter.term, start, end: end.term, step }, || body(counter));
    }

    /// Runs `body` for each number below `end`, in a loop that the compiler is asked not to unroll.
    pub fn for_range_rolled<'k>(&'k self, end: Val<'k>, body: impl FnOnce(Val<'k>)) {
        self.emit(Statement::KeepRolled);
        self.for_range(0, end, 1, body);
    }

    /// Runs `body` until it [breaks](Self::break_if).
    pub fn repeat(&self, body: impl FnOnce()) {
        self.block(Statement::Loop, body);
    }

    /// Leaves the innermost loop where `condition` holds.
    pub fn break_if(&self, condition: Val<'_>) {
        self.when(condition, || self.emit(Statement::Break));
    }

    /// Ends the thread where `condition` holds. Before a barrier, the whole workgroup must agree.
    pub fn return_if(&self, condition: Val<'_>) {
        self.when(condition, || self.emit(Statement::Return));
    }

    /// Waits for the whole workgroup, and its writes to shared arrays.
    pub fn barrier(&self) {
        self.emit(Statement::Barrier { has_buffers: false });
    }

    /// A [`barrier`](Self::barrier) that waits for the workgroup's writes to buffers too.
    pub fn memory_barrier(&self) {
        self.emit(Statement::Barrier { has_buffers: true });
    }

    /// `value` in another lane. It takes [`Capabilities::subgroup`], and all lanes must run it.
    pub fn shuffle<'k>(&'k self, kind: Shuffle, value: Val<'k>, lane: impl IntoVal<'k>) -> Val<'k> {
        let lane = self.u32(lane);
        let word = |word: Val<'k>| self.native(NativeOp::Shuffle(kind), RegisterType::U32, &[word, lane]);
        match value.ty() {
            RegisterType::Bool => word(value.cast(RegisterType::U32)).ne(0),
            ty => Val::from_words(ty, value.words().into_iter().map(word)),
        }
    }

    /// A bit for each lane of a subgroup of 32, set where `value & mask` is zero and here it is not, or
    /// the other way round. All lanes must run it.
    pub fn lanes_that_differ<'k>(&'k self, value: Val<'k>, mask: u32) -> Val<'k> {
        self.native(NativeOp::LanesThatDiffer, RegisterType::U32, &[value, self.u32(mask)])
    }

    /// A function of an `F32` to about an ulp, with subnormals as zeros. It takes [`Capabilities::ptx`], or for `Exp2` WGSL.
    pub fn estimate<'k>(&'k self, function: Estimate, value: Val<'k>) -> Val<'k> {
        self.native(NativeOp::Estimate(function), RegisterType::F32, &[value])
    }

    fn value(&self, ty: RegisterType, place: TermPlace) -> Val<'_> {
        Val { builder: self, term: KernelTerm { ty, place } }
    }

    fn local(&self, ty: RegisterType) -> Val<'_> {
        let mut module = self.module.borrow_mut();
        module.locals += 1;
        self.value(ty, TermPlace::Local(module.locals))
    }

    fn emit(&self, statement: Statement) {
        let module = &mut *self.module.borrow_mut();
        match statement {
            Statement::If(_) | Statement::For { .. } | Statement::Loop => module.depth += 1,
            Statement::Else | Statement::End => {
                module.computed.retain(|_, (_, depth)| *depth < module.depth);
                module.depth -= usize::from(matches!(statement, Statement::End));
            }
            _ => {}
        }
        module.body.push(statement);
    }

    fn block(&self, opening: Statement, body: impl FnOnce()) {
        self.emit(opening);
        body();
        self.emit(Statement::End);
    }

    fn native<'k>(&'k self, op: NativeOp, ty: RegisterType, operands: &[Val<'k>]) -> Val<'k> {
        let mut terms: smallvec::SmallVec<[KernelTerm; 3]> =
            operands.iter().map(|operand| operand.term).collect();
        let is_pure = !matches!(op, NativeOp::Copy | NativeOp::Shuffle(_) | NativeOp::LanesThatDiffer);
        let key = (op, terms.clone());
        if let Some(&(term, _)) = self.module.borrow().computed.get(&key) {
            return Val { builder: self, term };
        }
        // WGSL evaluates an expression of constants early, and refuses one that overflows.
        if op != NativeOp::Copy && operands.iter().all(|operand| operand.as_constant().is_some()) {
            terms[0] = self.native(NativeOp::Copy, terms[0].ty, &operands[..1]).term;
        }
        let result = self.local(ty);
        self.emit(Statement::Let { result: result.term, op, operands: terms });
        if is_pure {
            let module = &mut *self.module.borrow_mut();
            module.computed.insert(key, (result.term, module.depth));
        }
        result
    }
}
