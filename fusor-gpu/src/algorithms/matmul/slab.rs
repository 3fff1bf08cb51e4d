//! The way of an operand through shared memory, a *slab* of some steps along the contracted axis at a time.
//!
//! The next is fetched while one is multiplied. The slab that falls short comes first, so the loop checks no bounds.

use fusor_core::DType;
use fusor_core::ir::{Matrices, RegisterType, Storage};

use super::source::Source;
use super::{has_vectors, widen};
use crate::draft::KernelDraft;
use crate::kernel::{KernelArray, Lanes, MatrixFactor, Side, TensorCores, Val, Var};
use crate::{Capabilities, Dialect};

/// How a slab is read from its source.
#[derive(Clone, Copy, Debug)]
pub(super) struct Reading {
    /// Whether neighbouring threads go along the contracted axis, or across it.
    pub along_depth: bool,
    /// Whether they read aligned vectors.
    pub has_vectors: bool,
}

impl Reading {
    /// For vectors of this many `lanes`.
    pub fn new(
        side: &Matrices,
        [lines, depth]: [usize; 2],
        [line_stride, depth_stride]: [usize; 2],
        lanes: usize,
    ) -> Self {
        let along_depth = depth_stride == 1 || (line_stride != 1 && depth_stride < line_stride);
        let has_vectors = match along_depth {
            true => has_vectors(side, lanes, depth_stride, depth, line_stride),
            false => has_vectors(side, lanes, line_stride, lines, depth_stride),
        };
        Self { along_depth, has_vectors }
    }
}

/// How a slab lies in shared memory.
#[derive(Clone, Copy, Debug)]
pub(super) struct SlabShape {
    pub lines: usize,
    pub depth: usize,
    /// Spare cells after each row, which spread accesses over the banks.
    pub padding: usize,
    pub reading: Reading,
    /// Whether a cell is two 16-bit elements, with rows as in the source. If not it is one widened element, with a row for each step.
    pub is_paired: bool,
    /// How many shared memory has room for: 2, or 1 if the next waits in registers until a second barrier.
    pub copies: usize,
}

impl SlabShape {
    /// The elements of a vector.
    pub const fn vector(is_paired: bool) -> usize {
        if is_paired { 8 } else { 4 }
    }

    /// The `copies` for a kernel that `waits_for_loads`, as with tensor cores or computed operands. With one, NVIDIA's Vulkan runs such
    /// a kernel up to twice as fast.
    pub fn copies(capabilities: &Capabilities, waits_for_loads: bool) -> usize {
        if capabilities.dialect == Dialect::Wgsl && waits_for_loads { 1 } else { 2 }
    }

    pub fn pitch(&self) -> usize {
        let row = if self.is_paired && self.reading.along_depth { self.depth } else { self.lines };
        row / if self.is_paired { 2 } else { 1 } + self.padding
    }

    /// Its cells.
    pub fn len(&self) -> usize {
        self.pitch() * if self.is_paired && self.reading.along_depth { self.lines } else { self.depth }
    }

    /// The elements that a thread takes at a time.
    fn run(&self) -> usize {
        if self.reading.has_vectors { Self::vector(self.is_paired) } else { 1 + usize::from(self.is_paired) }
    }

    fn place<'k>(&self, line: Val<'k>, depth: Val<'k>) -> Val<'k> {
        match (self.is_paired, self.reading.along_depth) {
            (true, true) => line * self.pitch() + depth / 2,
            (true, false) => depth * self.pitch() + line / 2,
            (false, _) => depth * self.pitch() + line,
        }
    }
}

pub(super) struct Slabs<'k> {
    draft: &'k KernelDraft<'k>,
    pub source: Source<'k>,
    pub shape: SlabShape,
    dtype: DType,
    pub shared: KernelArray<'k>,
    /// Those that copy for it, past the registers.
    copier: Option<&'k TensorCores<'k>>,
    fetches: Vec<Fetch<'k>>,
}

/// One run that a thread takes of each slab.
struct Fetch<'k> {
    /// False for a thread that has none left.
    is_real: Val<'k>,
    place: Val<'k>,
    /// The line and the depth of its vector, or of each element.
    parts: Vec<(Lanes<'k>, Val<'k>)>,
    held: Vec<Var<'k>>,
}

/// How much of a slab exists.
#[derive(Clone, Copy)]
enum Reach<'k> {
    Whole,
    /// So many steps.
    Short(Val<'k>),
    /// At most so many. The last of them stands in for any more.
    Clamped(Val<'k>),
}

impl<'k> Slabs<'k> {
    /// For the lines from `first` on, of a source that has so many `lines`.
    pub fn new(
        draft: &'k KernelDraft<'k>,
        (source, dtype): (Source<'k>, DType),
        shape: SlabShape,
        [first, lines]: [Val<'k>; 2],
        cores: Option<&'k TensorCores<'k>>,
    ) -> Self {
        let (k, Reading { along_depth, has_vectors }, run) = (draft.k, shape.reading, shape.run());
        let (threads, runs) = (k.threads() as usize, shape.lines * shape.depth / run);
        let (row, rows) =
            if along_depth { (shape.depth / run, shape.lines) } else { (shape.lines / run, shape.depth) };
        // A computed element costs less where a thread's fetches share their depth.
        let shares_depth = !along_depth
            && !matches!(source, Source::Stored(_))
            && threads % rows == 0
            && runs % threads == 0;
        let fetch = |number: usize| {
            let own = k.thread() + number * threads;
            let (down, across) = match shares_depth {
                true => {
                    (k.thread() / (threads / rows), k.thread() % (threads / rows) + number * (threads / rows))
                }
                false if threads % row == 0 => {
                    (k.thread() / row + number * (threads / row), k.thread() % row)
                }
                false => own.div_rem(row),
            };
            let (line, depth) = if along_depth { (down, across * run) } else { (across * run, down) };
            let part = |lane: usize| {
                let [line, depth] = if along_depth { [line, depth + lane] } else { [line + lane, depth] }
                    .map(|own| own.cast(draft.index));
                // Lines past the edge repeat the last, and reach only results that are not stored.
                let last = lines - if has_vectors && !along_depth { run } else { 1 };
                (source.line(draft, (first + line).min(last)), depth)
            };
            let zero = k.bits(Storage::of(dtype).ty(), 0);
            Fetch {
                is_real: if (number + 1) * threads > runs {
                    own.lt(runs)
                } else {
                    k.bits(RegisterType::Bool, 1)
                },
                place: shape.place(line, depth),
                parts: (0..if has_vectors { 1 } else { run }).map(part).collect(),
                held: (0..if has_vectors { 4 } else { run }).map(|_| k.var(zero)).collect(),
            }
        };
        let fetches = (0..runs.div_ceil(threads)).map(fetch).collect();
        let cell = if shape.is_paired { RegisterType::U32 } else { super::sum_type(dtype) };
        let copier = cores.filter(|cores| has_vectors && cores.copies_ahead());
        Self {
            draft,
            source,
            shape,
            dtype,
            shared: k.shared(cell, shape.copies * shape.len()),
            copier,
            fetches,
        }
    }

    /// Runs `multiply` on each slab of all of `slabs` from `start` to `end`, which must be more. It is given where that slab's cells
    /// start in each, as a count of slabs, and its range of depths.
    pub fn each(slabs: &[Self], [start, end]: [Val<'k>; 2], multiply: impl FnOnce(Val<'k>, [Val<'k>; 2])) {
        let (k, depth) = (start.builder(), slabs[0].shape.depth);
        let short = (end - start - 1) % depth + 1;
        let (count, is_single) = ((end - start).div_ceil(depth), slabs[0].shape.copies == 1);
        for own in slabs {
            own.fetches.iter().for_each(|fetch| own.fetch(fetch, start, Reach::Short(short)));
        }
        let publish_first = || {
            slabs.iter().for_each(|own| own.publish(k.u32(0)));
            k.barrier();
        };
        if !is_single {
            publish_first();
        }
        k.for_range_rolled(count, |slab| {
            let next = start + short + slab * depth;
            let range = [slab.eq(0).select(start, next - depth), next];
            if is_single {
                publish_first();
                // A branch round these would have the driver wait for them at its end. So the last turn fetches what it will not use.
                let from = next.lt(end).select(next, start);
                for own in slabs {
                    own.fetches.iter().for_each(|fetch| own.fetch(fetch, from, Reach::Clamped(end - start)));
                }
                multiply(k.u32(0), range);
            } else {
                let current = slab.cast(RegisterType::U32) & 1;
                k.when((slab + 1).lt(count), || slabs.iter().for_each(|own| own.start(next, current ^ 1)));
                multiply(current, range);
                for own in slabs {
                    own.copier.map_or_else(|| own.publish(current ^ 1), TensorCores::finish_copies);
                }
            }
            k.barrier();
        });
    }

    /// The 16 × 16 elements of slab 0 or 1 from this line and depth on. The contracted axis is the depth, or else the lines.
    pub fn factor(
        &self,
        cores: &TensorCores<'k>,
        side: Side,
        slab: Val<'k>,
        corner: Val<'k>,
        [line, depth]: [usize; 2],
        contracts_depth: bool,
    ) -> MatrixFactor<'k> {
        let (k, shape) = (self.draft.k, &self.shape);
        let offset = shape.place(k.u32(line), k.u32(depth)).as_constant().expect("it folds") as usize;
        let start = slab * shape.len() + shape.place(corner, k.u32(0));
        cores.load(
            side,
            self.shared.skip(offset),
            start,
            shape.pitch(),
            shape.reading.along_depth == contracts_depth,
        )
    }

    /// Starts to bring in the slab from this depth on, as slab 0 or 1.
    fn start(&self, start: Val<'k>, slab: Val<'k>) {
        for fetch in &self.fetches {
            let Some(copier) = self.copier else {
                self.fetch(fetch, start, Reach::Whole);
                continue;
            };
            let from = self
                .source
                .place(&fetch.parts[0].0, [start, fetch.parts[0].1])
                .expect("only memory has vectors");
            self.draft.k.when(fetch.is_real, || {
                copier.start_copy(from, (self.shared, slab * self.shape.len() + fetch.place))
            });
        }
    }

    /// Reads a run into registers.
    fn fetch(&self, fetch: &Fetch<'k>, start: Val<'k>, reach: Reach<'k>) {
        let Reading { along_depth, has_vectors } = self.shape.reading;
        for (part, &(ref line, depth)) in fetch.parts.iter().enumerate() {
            let (is_read, depth) = match reach {
                Reach::Whole => (fetch.is_real, depth),
                Reach::Short(short) => (fetch.is_real & depth.lt(short), depth),
                Reach::Clamped(len) => (
                    fetch.is_real,
                    depth.min(len - if along_depth && has_vectors { self.shape.run() } else { 1 }),
                ),
            };
            self.draft.k.when(is_read, || {
                let values = match self.source.place(line, [start, depth]).filter(|_| has_vectors) {
                    Some((buffer, address)) if self.shape.is_paired => buffer.load_words(address, 4),
                    Some((buffer, address)) => buffer.load_vector(address, 4),
                    None => [self.source.element(self.draft, line, start + depth).0][..].into(),
                };
                fetch.held[part..].iter().zip(values).for_each(|(held, value)| held.set(value));
            });
        }
    }

    /// Stores what was fetched as slab 0 or 1.
    fn publish(&self, slab: Val<'k>) {
        let shape = &self.shape;
        for fetch in &self.fetches {
            self.draft.k.when(fetch.is_real, || {
                let (held, place) = (
                    Lanes::from_iter(fetch.held.iter().map(|held| held.get())),
                    slab * shape.len() + fetch.place,
                );
                let widened = || Lanes::from_iter(held.iter().map(|&own| widen(self.dtype, own)));
                match held[..] {
                    [first, second] => self.shared.store(place, first | second << 16),
                    _ if shape.is_paired => self.shared.store_vector(place, &held),
                    _ if !shape.reading.along_depth => self.shared.store_vector(place, &widened()),
                    _ => widened()
                        .into_iter()
                        .enumerate()
                        .for_each(|(lane, own)| self.shared.skip(lane * shape.pitch()).store(place, own)),
                }
            });
        }
    }
}
