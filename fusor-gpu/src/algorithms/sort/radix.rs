//! A radix sort, from the lowest digit up. With 256 threads a digit has 8 bits, so `u32`s take four passes.
//!
//! A row that fits a tile is sorted by one workgroup. Of a longer one, each pass counts every
//! tile's digits, scans the counts, and moves the elements.

use fusor_core::Result;
use fusor_core::ir::{Cumulative, Reduction, RegisterType, Storage};

use super::tile::{SortTile, SortTiling};
use super::{SortJob, last_bits};
use crate::algorithms::scan;
use crate::kernel::{Atomic, KernelArray, SourceBuilder, Val};
use crate::{BufferSlot, Capabilities, KernelSource, KernelSpec, LaunchList, Parameters};

pub fn add(
    launches: &mut LaunchList,
    capabilities: &Capabilities,
    job: &SortJob,
    index: RegisterType,
) -> Result<()> {
    let (rows, len, positions) = (job.rows, job.len, job.positions.is_some());
    let tiling = SortTiling::new(capabilities, job.ty, positions, len);
    if len <= tiling.len() {
        let kernel = WholeRows { tiling, index, values: job.values.is_some(), positions };
        let parameters =
            Parameters::of(RegisterType::U32, [rows, len, job.key_bits(), job.greatest as usize]);
        launches.add(
            "sort rows in shared memory",
            kernel,
            capabilities.flat_grid(rows)?,
            &job.buffers(),
            parameters,
        );
        return Ok(());
    }

    let tiles = len.div_ceil(tiling.len());
    let grid = capabilities.flat_grid(rows * tiles)?;
    let scan = Cumulative {
        op: Reduction::Sum,
        ty: RegisterType::U32,
        outer: rows,
        len: tiling.threads * tiles,
        inner: 1,
    };
    let [counts, ends] = [(); 2].map(|()| launches.add_scratch(rows * scan.len * 4));
    let earlier = launches.dispatches.len();
    scan::add(launches, capabilities, &scan, counts, ends)?;
    let scan_counts = launches.dispatches.split_off(earlier);

    // The passes alternate between two buffers, and the last one writes to the first of them.
    let mut pair = |output: Option<BufferSlot>, size: usize| {
        [output, None].map(|slot| slot.unwrap_or_else(|| launches.add_scratch(rows * len * size)))
    };
    let (value_pair, position_pair) =
        (pair(job.values, job.ty.size()), job.positions.map(|slot| pair(Some(slot), 4)));
    let passes = job.key_bits().div_ceil(tiling.digit_bits());
    for pass in 0..passes {
        let side = (passes - 1 - pass) % 2;
        let source = |pair: [BufferSlot; 2]| if pass == 0 { job.input } else { pair[1 - side] };
        let moves_values = usize::from(pass + 1 < passes || job.values.is_some());
        let parameters = Parameters::of(
            RegisterType::U32,
            [rows, len, tiles, pass * tiling.digit_bits(), job.greatest as usize, moves_values],
        );
        launches.add(
            "sort: count digits",
            Count { tiling, index },
            grid,
            &[source(value_pair), counts],
            parameters.clone(),
        );
        launches.dispatches.extend_from_slice(&scan_counts);
        let mut buffers = vec![ends, source(value_pair), value_pair[side]];
        buffers.extend(position_pair.into_iter().flat_map(|pair| [source(pair), pair[side]]));
        launches.add("sort: move by digit", Move { tiling, index, positions }, grid, &buffers, parameters);
    }
    Ok(())
}

/// The items of a tile that starts at `address`, padded from element `len` on with bits that sort last.
fn load_items<'k>(
    tiling: SortTiling,
    array: KernelArray<'k>,
    address: Val<'k>,
    len: Val<'k>,
) -> Vec<Val<'k>> {
    let k = address.builder();
    let (first, padding) = (tiling.first_item(k), k.bits(array.storage().ty(), last_bits(tiling.ty)));
    let address = address + first.cast(address.ty());
    let offsets = (0..tiling.items).map(|item| item * SortTiling::ITEM_STEP);
    offsets
        .map(|offset| k.guarded((first + offset).lt(len), padding, || array.skip(offset).load(address)))
        .collect()
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct WholeRows {
    tiling: SortTiling,
    index: RegisterType,
    values: bool,
    positions: bool,
}

impl KernelSpec for WholeRows {
    fn source(&self, capabilities: &Capabilities) -> KernelSource {
        let Self { tiling, index, .. } = *self;
        let k = &SourceBuilder::new(capabilities, tiling.threads as u32);
        let input = k.input(Storage::Word(tiling.ty.unsigned()));
        let values = self.values.then(|| k.output(input.storage()));
        let positions = self.positions.then(|| k.output(Storage::Word(RegisterType::U32)));
        let [rows, len, key_bits, greatest] = k.parameters(RegisterType::U32);
        k.return_if(k.flat_group().ge(rows));
        let (tile, first) = (SortTile::new(k, tiling), tiling.first_item(k));
        let row_start = k.flat_group().cast(index) * len.cast(index);
        let offsets = || (0..tiling.items).map(|item| first + item * SortTiling::ITEM_STEP);

        let mut columns = vec![(load_items(tiling, input, row_start, len), values)];
        columns.extend(positions.map(|positions| (offsets().collect(), Some(positions))));
        let held: Vec<Vec<_>> =
            columns.iter().map(|(items, _)| items.iter().map(|&item| k.var(item)).collect()).collect();
        k.for_range(0, key_bits, tiling.digit_bits(), |shift| {
            let digits: Vec<Val> =
                held[0].iter().map(|bits| tiling.digit(bits.get(), shift, greatest)).collect();
            let places = tile.rank(&digits).places;
            for (column, held) in held.iter().enumerate() {
                if column > 0 {
                    k.barrier();
                }
                let items: Vec<Val> = held.iter().map(|item| item.get()).collect();
                held.iter()
                    .zip(tile.exchange(&items, &places, first, SortTiling::ITEM_STEP))
                    .for_each(|(held, item)| held.set(item));
            }
        });
        for (held, output) in
            held.iter().zip(&columns).filter_map(|(held, &(_, output))| Some((held, output?)))
        {
            for (item, offset) in held.iter().zip(offsets()) {
                k.when(offset.lt(len), || output.store(row_start + offset.cast(index), item.get()));
            }
        }
        k.finish()
    }
}

/// A workgroup's share of one pass over long rows.
struct RadixShare<'k> {
    tiling: SortTiling,
    row_start: Val<'k>,
    /// Where the tile starts in its row.
    start: Val<'k>,
    /// The elements from there to the end of the row.
    rest: Val<'k>,
    shift: Val<'k>,
    greatest: Val<'k>,
    moves_values: Val<'k>,
    /// The entry of this thread's digit in its row's counts, which go by digit and then by tile.
    entry: Val<'k>,
    /// That entry in the counts of all rows.
    counter: Val<'k>,
}

impl<'k> RadixShare<'k> {
    fn new(k: &'k SourceBuilder, tiling: SortTiling, index: RegisterType) -> Self {
        let [rows, len, tiles, shift, greatest, moves_values] = k.parameters(RegisterType::U32);
        let (row, tile) = k.flat_group().div_rem(tiles);
        k.return_if(row.ge(rows));
        let (start, entry) = (tile * tiling.len(), k.thread() * tiles + tile);
        Self {
            tiling,
            row_start: row.cast(index) * len.cast(index),
            start,
            rest: len - start,
            shift,
            greatest,
            moves_values: moves_values.ne(0),
            entry,
            counter: row.cast(index) * (tiles * k.threads()).cast(index) + entry.cast(index),
        }
    }

    fn address(&self, position: Val<'k>) -> Val<'k> {
        self.row_start + position.cast(self.row_start.ty())
    }

    fn digit(&self, bits: Val<'k>) -> Val<'k> {
        self.tiling.digit(bits, self.shift, self.greatest)
    }
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Count {
    tiling: SortTiling,
    index: RegisterType,
}

impl KernelSpec for Count {
    fn source(&self, capabilities: &Capabilities) -> KernelSource {
        let tiling = self.tiling;
        let k = &SourceBuilder::new(capabilities, tiling.threads as u32);
        let (input, counts) =
            (k.input(Storage::Word(tiling.ty.unsigned())), k.output(Storage::Word(RegisterType::U32)));
        let share = RadixShare::new(k, tiling, self.index);
        let items = load_items(tiling, input, share.address(share.start), share.rest);
        let histogram = k.shared(RegisterType::U32, tiling.threads);
        histogram.store(k.thread(), 0);
        k.barrier();
        // Padding has the last digit of the last tile, whose count moves nothing.
        items.into_iter().for_each(|bits| _ = histogram.atomic(Atomic::Add, share.digit(bits), 1));
        k.barrier();
        counts.store(share.counter, histogram.load(k.thread()));
        k.finish()
    }
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Move {
    tiling: SortTiling,
    index: RegisterType,
    positions: bool,
}

impl KernelSpec for Move {
    fn source(&self, capabilities: &Capabilities) -> KernelSource {
        let tiling = self.tiling;
        let k = &SourceBuilder::new(capabilities, tiling.threads as u32);
        k.keep_resident(2);
        let (word, element) = (Storage::Word(RegisterType::U32), Storage::Word(tiling.ty.unsigned()));
        let (ends, input, output) = (k.input(word), k.input(element), k.output(element));
        let positions = self.positions.then(|| (k.input(word), k.output(word)));
        let (share, tile) = (RadixShare::new(k, tiling, self.index), SortTile::new(k, tiling));
        // Where the first element with this thread's digit goes.
        let first_target = k.guarded(share.entry.gt(0), k.u32(0), || ends.load(share.counter - 1));

        let items = load_items(tiling, input, share.address(share.start), share.rest);
        let ranking = tile.rank(&items.iter().map(|&bits| share.digit(bits)).collect::<Vec<_>>());
        // Sorting the tile first lets neighbouring threads write neighbouring elements.
        let items = tile.exchange(&items, &ranking.places, k.thread(), tiling.threads);
        let displacements = tile.counts;
        displacements.store(k.thread(), first_target - ranking.digit_start);
        k.barrier();

        let places = || (0..tiling.items).map(|item| k.thread() + item * tiling.threads);
        let targets: Vec<Val> = places()
            .zip(&items)
            .map(|(place, &bits)| displacements.load(share.digit(bits)) + place)
            .collect();
        let write = |output, items: &[_]| {
            for ((place, &target), &item) in places().zip(&targets).zip(items) {
                k.when(place.lt(share.rest), || KernelArray::store(output, share.address(target), item));
            }
        };
        let Some((input, output_positions)) = positions else {
            write(output, &items);
            return k.finish();
        };
        k.when(share.moves_values, || write(output, &items));
        let (is_later, first) = (share.shift.gt(0), share.start + tiling.first_item(k));
        let earlier = load_items(tiling, input, share.address(share.start), is_later.select(share.rest, 0));
        let positions: Vec<Val> = (0..tiling.items)
            .map(|item| is_later.select(earlier[item], first + item * SortTiling::ITEM_STEP))
            .collect();
        write(output_positions, &tile.exchange(&positions, &ranking.places, k.thread(), tiling.threads));
        k.finish()
    }
}
