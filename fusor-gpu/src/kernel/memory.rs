//! A kernel's buffers and shared arrays, with their loads, stores and atomics.

use fusor_core::ir::{RegisterType, Storage};
use smallvec::SmallVec;

use super::ir::{Address, AddressSpace, Atomic, Declaration, Statement};
use super::{IntoVal, SourceBuilder, Val};

/// The bytes of the widest access.
const VECTOR_BYTES: usize = 16;

/// Consecutive elements.
pub type Lanes<'k> = SmallVec<[Val<'k>; 4]>;

/// A buffer or a shared array. Indices count elements, and are of any integer type.
#[derive(Clone, Copy, Debug)]
pub struct KernelArray<'k> {
    builder: &'k SourceBuilder,
    id: usize,
    storage: Storage,
    offset: usize,
}

impl SourceBuilder {
    /// The kernel's next buffer. One that is `written` may be read too.
    pub fn buffer(&self, storage: Storage, written: bool) -> KernelArray<'_> {
        self.declare(AddressSpace::Buffer { written }, storage)
    }

    /// The kernel's next buffer, which it only reads.
    pub fn input(&self, storage: Storage) -> KernelArray<'_> {
        self.buffer(storage, false)
    }

    /// The kernel's next buffer, which it writes and may read.
    pub fn output(&self, storage: Storage) -> KernelArray<'_> {
        self.buffer(storage, true)
    }

    /// The kernel's next buffer: `U32`s whose scalar stores reach workgroups that are running.
    pub fn coherent(&self) -> KernelArray<'_> {
        let buffer = self.output(Storage::Word(RegisterType::U32));
        buffer.note(|array| (array.atomic, array.coherent) = (true, true));
        buffer
    }

    /// `len` numbers of arbitrary contents, shared by a workgroup. Its size rounds up to 16 bytes.
    pub fn shared(&self, ty: RegisterType, len: usize) -> KernelArray<'_> {
        self.declare(
            AddressSpace::Shared { len: len.next_multiple_of(VECTOR_BYTES / ty.size()) },
            Storage::Word(ty),
        )
    }

    fn declare(&self, space: AddressSpace, storage: Storage) -> KernelArray<'_> {
        let arrays = &mut self.module.borrow_mut().arrays;
        arrays.push(Declaration {
            space,
            storage,
            widest_access: 1,
            narrowest_store: usize::MAX,
            atomic: false,
            coherent: false,
            holds_halves: false,
        });
        KernelArray { builder: self, id: arrays.len() - 1, storage, offset: 0 }
    }
}

impl<'k> KernelArray<'k> {
    /// How it holds its elements.
    pub fn storage(self) -> Storage {
        self.storage
    }

    /// The array from element `offset` on. Unlike a sum of indices, which might wrap, this folds
    /// into the instruction that accesses memory.
    pub fn skip(self, offset: usize) -> Self {
        Self { offset: self.offset + offset, ..self }
    }

    /// One element.
    pub fn load(self, index: Val<'k>) -> Val<'k> {
        if self.per_word() > 1 && self.builder.is_wgsl() {
            let (word, shift) = self.locate(index);
            return self.load_cells(word, 1)[0] >> shift & self.mask();
        }
        self.load_cells(self.address(index), 1)[0]
    }

    /// Starts to bring an element of a buffer into cache.
    /// It takes [`Capabilities::ptx`](crate::Capabilities::ptx).
    pub fn prefetch(self, index: Val<'k>) {
        self.builder.emit(Statement::Prefetch(self.address(index)));
    }

    /// Writes one element. WGSL takes two atomics for a byte or a short, so prefer whole words.
    pub fn store(self, index: Val<'k>, value: impl IntoVal<'k>) {
        let value = value.to_val(self.builder, self.storage.ty());
        if self.per_word() > 1 && self.builder.is_wgsl() {
            let (word, shift) = self.locate(index);
            self.update(Atomic::And, word, !(value.like(self.mask()) << shift));
            self.update(Atomic::Or, word, (value & self.mask()) << shift);
        } else {
            self.store_cells(self.address(index), &[value]);
        }
    }

    /// `lanes` elements, a power of two, in accesses of up to 16 bytes. `index` is a multiple of
    /// the elements in one access.
    pub fn load_vector(self, index: Val<'k>, lanes: usize) -> Lanes<'k> {
        let per_word = self.per_word();
        if lanes < per_word {
            return (0..lanes).map(|lane| self.skip(lane).load(index)).collect();
        }
        let (start, cells) = (self.words(index), lanes / per_word);
        let step = cells.min(VECTOR_BYTES / start.cell.size());
        let pieces = (0..cells).step_by(step).map(|cell| Address { offset: start.offset + cell, ..start });
        let cells = pieces.flat_map(|address| self.load_cells(address, step));
        if per_word == 1 {
            return cells.collect();
        }
        let bits = 32 / per_word;
        cells.flat_map(|word| (0..per_word).map(move |lane| word >> (lane * bits) & self.mask())).collect()
    }

    /// `count` words of narrow elements as they are, aligned as one vector.
    pub fn load_words(self, index: Val<'k>, count: usize) -> Lanes<'k> {
        self.load_cells(self.words(index), count)
    }

    /// Writes consecutive elements, aligned as for [`load_vector`](Self::load_vector).
    pub fn store_vector(self, index: Val<'k>, values: &[Val<'k>]) {
        let per_word = self.per_word();
        if values.len() < per_word {
            return values.iter().enumerate().for_each(|(lane, &value)| self.skip(lane).store(index, value));
        }
        let pack = |lanes: &[Val<'k>]| match *lanes {
            [whole] => whole.to_val(self.builder, self.storage.ty()),
            _ => lanes.iter().enumerate().fold(self.builder.u32(0), |word, (lane, &value)| {
                word | (value & self.mask()) << (lane * 32 / per_word)
            }),
        };
        let (start, cells) = (self.words(index), values.chunks(per_word).map(pack).collect::<Lanes>());
        let step = VECTOR_BYTES / start.cell.size();
        for (piece, cells) in cells.chunks(step).enumerate() {
            self.store_cells(Address { offset: start.offset + piece * step, ..start }, cells);
        }
    }

    /// Changes an element of a `U32` buffer or shared array, and gives what it held.
    pub fn atomic(self, op: Atomic, index: Val<'k>, value: impl IntoVal<'k>) -> Val<'k> {
        self.update(op, self.address(index), self.builder.u32(value))
    }

    fn per_word(self) -> usize {
        (4 / self.storage.size()).max(1)
    }

    fn mask(self) -> u32 {
        u32::MAX >> (32 - 32 / self.per_word())
    }

    pub(super) fn address(self, index: Val<'k>) -> Address {
        let index = if self.builder.is_wgsl() { index.cast(RegisterType::U32) } else { index };
        Address { array: self.id, cell: self.storage, index: index.term, offset: self.offset }
    }

    /// The address of the word that holds an element.
    fn words(self, index: Val<'k>) -> Address {
        match self.per_word() {
            1 => self.address(index),
            per_word => {
                let word = self.address((index + self.offset) >> per_word.ilog2());
                Address { cell: Storage::Word(RegisterType::U32), offset: 0, ..word }
            }
        }
    }

    /// The word that holds a narrow element, and the element's lowest bit in it.
    fn locate(self, index: Val<'k>) -> (Address, Val<'k>) {
        let lane = (index.cast(RegisterType::U32) + self.offset) & (self.per_word() - 1);
        (self.words(index), lane * (32 / self.per_word()))
    }

    pub(super) fn note(self, change: impl FnOnce(&mut Declaration)) {
        change(&mut self.builder.module.borrow_mut().arrays[self.id]);
    }

    fn load_cells(self, address: Address, count: usize) -> Lanes<'k> {
        self.note(|array| array.widest_access = array.widest_access.max(count));
        let results: Lanes = (0..count).map(|_| self.builder.local(address.cell.ty())).collect();
        self.builder
            .emit(Statement::Load { results: results.iter().map(|value| value.term).collect(), address });
        results
    }

    fn store_cells(self, address: Address, values: &[Val<'k>]) {
        self.note(|array| {
            array.widest_access = array.widest_access.max(values.len());
            array.narrowest_store = array.narrowest_store.min(values.len());
        });
        self.builder
            .emit(Statement::Store { values: values.iter().map(|value| value.term).collect(), address });
    }

    fn update(self, op: Atomic, address: Address, value: Val<'k>) -> Val<'k> {
        self.note(|array| array.atomic = true);
        let result = self.builder.local(RegisterType::U32);
        self.builder.emit(Statement::Atomic { result: result.term, op, address, value: value.term });
        result
    }
}
