//! A row kernel's loads and stores. Where a thread's addresses are adjacent and aligned, such as 8 to 11,
//! they become one vector access.

use std::collections::HashMap;

use fusor_core::ir::Store;

use super::arguments::RowArgument;
use super::tile::{DimSet, Point, Sum, ThreadTile};
use crate::kernel::{KernelArray, Lanes, SourceBuilder, Val, ValKey};

/// A buffer of the program, as the kernel binds it.
#[derive(Clone, Copy)]
pub(super) struct BoundBuffer<'k> {
    pub array: KernelArray<'k>,
    pub is_written: bool,
}

#[derive(Clone)]
pub(super) struct GlobalMemory<'k> {
    pub buffers: Vec<Option<BoundBuffer<'k>>>,
    /// The vectors already loaded, by buffer, address and width.
    loaded: HashMap<(usize, ValKey, isize, isize), Lanes<'k>>,
}

/// One element to store.
struct Write<'k> {
    address: Sum<'k>,
    value: Val<'k>,
    valid: Val<'k>,
}

/// `address`, as an array and an index that the instruction can add a constant to.
fn locate<'k>(array: KernelArray<'k>, address: Sum<'k>) -> (KernelArray<'k>, Val<'k>) {
    match usize::try_from(address.constant) {
        Ok(constant) => (array.skip(constant), address.base),
        Err(_) => (array, address.value()),
    }
}

fn load_vector<'k>(array: KernelArray<'k>, address: Sum<'k>, width: isize) -> Lanes<'k> {
    let (array, index) = locate(array, address);
    array.load_vector(index, width as usize)
}

impl<'k> GlobalMemory<'k> {
    pub fn new(buffers: Vec<Option<BoundBuffer<'k>>>) -> Self {
        GlobalMemory { buffers, loaded: HashMap::new() }
    }

    fn bound(&self, buffer: usize) -> BoundBuffer<'k> {
        self.buffers[buffer].expect("the kernel binds every buffer that it uses")
    }

    /// The elements of a load whose vectors stay whole where its edge indices are in range. A thread that
    /// is clear of the edges reads them so, with no boundary logic.
    pub fn load_with_edges(
        &self,
        tile: &ThreadTile<'k>,
        (buffer, access): (usize, usize),
        dims: DimSet,
    ) -> Vec<Val<'k>> {
        let zeros = vec![tile.k.bits(self.bound(buffer).array.storage().ty(), 0); tile.points(dims).len()];
        let read = |tile: &ThreadTile<'k>| self.clone().load(tile, (buffer, access), dims, |_| None).into();
        tile.k.either(tile.is_clear_of(access), &zeros, || read(&tile.interior()), || read(tile)).into_vec()
    }

    /// The elements at `tile.points(dims)`. `index` gives the computed part of an address.
    pub fn load(
        &mut self,
        tile: &ThreadTile<'k>,
        (buffer, access): (usize, usize),
        dims: DimSet,
        index: impl Fn(Point) -> Option<Val<'k>>,
    ) -> Vec<Val<'k>> {
        let (class, BoundBuffer { array, is_written }) = (&tile.kernel.accesses[access], self.bound(buffer));
        let is_broken = class.interior.is_some() && !tile.is_interior;
        let width = if is_broken { 1 } else { isize::from(class.alignment) };
        let zeros: Lanes = (0..width).map(|_| tile.k.bits(array.storage().ty(), 0)).collect();
        let element = |point: Point| {
            let mut address = tile.address(access, point);
            if let Some(index) = index(point) {
                address.base = address.base
                    + index.cast(tile.kernel.index) * tile.argument(RowArgument::IndexStride(access));
            }
            let lane = address.constant.rem_euclid(width);
            address.constant -= lane;
            let read = || load_vector(array, address, width);
            let key = (buffer, address.base.key(), address.constant, width);
            // In place, the element that a surplus thread falls back on is another thread's to write.
            let lanes = self.loaded.entry(key).or_insert_with(|| match is_written {
                true => tile.k.either(tile.valid(point, dims), &zeros, read, Lanes::new),
                false => read(),
            });
            lanes[lane as usize]
        };
        tile.points(dims).into_iter().map(element).collect()
    }

    /// Starts to bring a load's elements at `tile.points(dims)` into cache.
    pub fn prefetch(&self, tile: &ThreadTile<'k>, (buffer, access): (usize, usize), dims: DimSet) {
        let starts_vector =
            |point: &Point| tile.members(dims).all(|(index, dim)| point[index].is_multiple_of(dim.vector));
        for point in tile.points(dims).into_iter().filter(starts_vector) {
            let (array, index) = locate(self.bound(buffer).array, tile.address(access, point));
            array.prefetch(index);
        }
    }

    /// Does `stores` at `tile.points(dims)`.
    pub fn store(
        &self,
        tile: &ThreadTile<'k>,
        stores: &[&Store],
        dims: DimSet,
        value: impl Fn(&Store, Point) -> Val<'k>,
    ) {
        let mut runs: Vec<(usize, usize, Vec<Write<'k>>)> = Vec::new();
        for &store in stores {
            let alignment = tile.kernel.accesses[store.access].alignment.into();
            for point in tile.points(dims) {
                let (address, valid) = (tile.address(store.access, point), tile.valid(point, dims));
                let write = Write { address, value: value(store, point), valid };
                let is_beside = |run: &&mut (usize, usize, Vec<Write>)| {
                    run.0 == store.buffer && run.2[0].address.base.key() == address.base.key()
                };
                match runs.iter_mut().find(is_beside) {
                    Some(run) => run.2.push(write),
                    None => runs.push((store.buffer, alignment, vec![write])),
                }
            }
        }
        for (buffer, alignment, mut writes) in runs {
            writes.sort_by_key(|write| write.address.constant);
            let mut rest = &writes[..];
            while let [first, ..] = rest {
                let start = first.address.constant;
                let fills = |&width: &usize| {
                    let end = rest.get(width - 1).map(|last| last.address.constant + 1);
                    width <= alignment && start % width as isize == 0 && end == Some(start + width as isize)
                };
                let (vector, after) = rest.split_at([4, 2].into_iter().find(fills).unwrap_or(1));
                store_vector(tile.k, self.bound(buffer).array, vector);
                rest = after;
            }
        }
    }
}

fn store_vector<'k>(k: &'k SourceBuilder, array: KernelArray<'k>, writes: &[Write<'k>]) {
    let store = |writes: &[Write<'k>]| {
        let (array, index) = locate(array, writes[0].address);
        array.store_vector(index, &writes.iter().map(|write| write.value).collect::<Lanes>());
    };
    let first = writes[0].valid;
    if writes.iter().all(|write| write.valid.key() == first.key()) {
        return k.when(first, || store(writes));
    }
    let all = writes[1..].iter().fold(first, |all, write| all & write.valid);
    k.branch(all, || store(writes), || writes.chunks(1).for_each(|one| k.when(one[0].valid, || store(one))));
}
