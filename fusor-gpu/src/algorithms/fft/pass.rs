//! One kernel of an FFT, by Stockham's algorithm.
//!
//! A row of 65,536 is too long for shared memory, so it may take two passes of radix 256. Within a pass,
//! each transform of 256 is the same algorithm again, in shared memory: say two stages of radix 16.
//!
//! A pass or stage of radix `r` over `n` elements, after ones whose radices multiply to `done`, takes for
//! each `j` below `n / r` the elements `j + i × n / r`. It rotates them by `i × (j % done) / (done × r)` of
//! a turn, transforms them, and puts them at `(j - j % done) × r + j % done + i × done`.

use fusor_core::ir::{RegisterType, Storage};

use super::complex::{Complex, Roots, transform};
use super::ends::{BluesteinFactor, End, Format, Row};
use super::split;
use crate::algorithms::workgroup;
use crate::kernel::{SourceBuilder, Val};
use crate::{Capabilities, KernelSource, KernelSpec};

/// The columns of a pass among several, at least: fewer would waste most of each line of memory.
const FEWEST_COLUMNS: usize = 8;

/// The elements that a thread holds, at most.
const THREAD_ELEMENTS: usize = 16;

/// The radix of each pass of a transform.
pub fn sizes(capabilities: &Capabilities, ty: RegisterType, len: usize) -> Vec<usize> {
    let room = (workgroup(capabilities) * THREAD_ELEMENTS)
        .min(shared_elements(capabilities, ty) * 16 / 17 - FEWEST_COLUMNS);
    if len <= room { vec![len] } else { split(len, room / FEWEST_COLUMNS) }
}

fn shared_elements(capabilities: &Capabilities, ty: RegisterType) -> usize {
    capabilities.max_shared_bytes.min(48 << 10) / (2 * ty.size())
}

/// The elements from one transform to the next in shared memory: odd, and with room for [`padded`].
fn pitch(size: usize) -> usize {
    (size + (size - 1) / 16) | 1
}

/// Spreads a stage's strided stores over the banks.
fn padded(position: Val<'_>) -> Val<'_> {
    position + position / 16
}

/// Which of a transform's passes this is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum PassKind {
    Only,
    First,
    Later,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct FftPass {
    ty: RegisterType,
    index: RegisterType,
    kind: PassKind,
    /// The radix of each stage.
    radices: Vec<usize>,
    /// The threads for each transform in shared memory.
    team: usize,
    /// The transforms of a workgroup.
    batch: usize,
    from: End,
    to: End,
}

impl FftPass {
    pub fn new(
        capabilities: &Capabilities,
        ty: RegisterType,
        index: RegisterType,
        [len, done, size]: [usize; 3],
        from: End,
        to: End,
    ) -> Self {
        let kind = match done {
            _ if size == len => PassKind::Only,
            1 => PassKind::First,
            _ => PassKind::Later,
        };
        let widest = if ty == RegisterType::F64 || capabilities.software { 8 } else { 16 };
        // Fewer than four threads to a row would each use a fraction of what they fetch.
        let widest = if kind == PassKind::Only { (size / 4).clamp(2, widest) } else { widest };
        let twos = 1 << size.trailing_zeros();
        let mut radices = split(twos, widest);
        radices.extend(split(size / twos, 9));
        radices.retain(|&radix| radix > 1);
        if radices.is_empty() {
            radices.push(1);
        }
        let threads = workgroup(capabilities);
        let mut team = size / radices.iter().max().unwrap_or(&1);
        let most = if kind == PassKind::Only { threads } else { threads / FEWEST_COLUMNS };
        team = team.div_ceil(team.div_ceil(most));
        // Small workgroups wait less at barriers, but columns must be many.
        let wanted = if kind == PassKind::Only { threads.min(128) } else { threads };
        let batch = 1 << (wanted / team).min(shared_elements(capabilities, ty) / pitch(size)).max(1).ilog2();
        Self { ty, index, kind, radices, team, batch, from, to }
    }

    pub fn batch(&self) -> usize {
        self.batch
    }

    fn size(&self) -> usize {
        self.radices.iter().product()
    }
}

/// The transform that a thread works on in a stage.
struct Assignment<'k> {
    /// The thread's number in the team.
    member: Val<'k>,
    /// Where the transform is in shared memory.
    shared_start: Val<'k>,
    /// False in the last workgroup's spare teams, which repeat the last transform.
    real: Val<'k>,
    /// The pass's `j`.
    column: Val<'k>,
    /// `j % done`.
    phase: Val<'k>,
    input: Row<'k>,
    output: Row<'k>,
}

impl KernelSpec for FftPass {
    fn source(&self, capabilities: &Capabilities) -> KernelSource {
        let k = SourceBuilder::new(capabilities, (self.team * self.batch) as u32);
        self.build(&k);
        k.finish()
    }
}

impl FftPass {
    fn build<'k>(&self, k: &'k SourceBuilder) {
        let (&Self { ty, index, kind, team, batch, .. }, size) = (self, self.size());
        let buffers = [k.input(Storage::Word(ty)), k.output(Storage::Word(ty))];
        let tables = [self.from, self.to]
            .map(|end| (end.factor != BluesteinFactor::None).then(|| k.input(Storage::Word(ty))));
        let (transforms, [len, signal_len, done]) = (k.parameter(index), k.parameters(RegisterType::U32));
        let [unit, packing_unit, scale] = k.parameters(ty);
        let (len, columns) = if kind == PassKind::Only { (k.u32(size), k.u32(1)) } else { (len, len / size) };
        let done = if kind == PassKind::Later { done } else { k.u32(1) };
        let shared = k.shared(ty, 2 * batch * pitch(size));
        let first_transform = k.flat_group().cast(index) * batch;
        k.return_if(first_transform.ge(transforms));

        // Neighbouring threads take neighbouring columns wherever those are neighbours in a buffer.
        let assignment = |by_columns: bool| {
            let (slot, member) =
                if by_columns { (k.thread() % batch, k.thread() / batch) } else { k.thread().div_rem(team) };
            let transform = first_transform + slot.cast(index);
            let (number, column) = transform.min(transforms - 1).div_rem(columns.cast(index));
            let column = if kind == PassKind::Only { k.u32(0) } else { column.cast(RegisterType::U32) };
            let [input, output] = [(0, self.from), (1, self.to)].map(|(side, end)| {
                let row_len = if end.factor == BluesteinFactor::Chirp { signal_len } else { len };
                let packing_roots = Roots::new(len * 2, packing_unit);
                Row {
                    end,
                    buffer: buffers[side],
                    table: tables[side],
                    number,
                    len: row_len,
                    packing_roots,
                    scale,
                }
            });
            let (shared_start, real) = (slot * pitch(size), transform.lt(transforms));
            Assignment { member, shared_start, real, column, phase: column % done, input, output }
        };
        let (reading, writing) = (assignment(kind != PassKind::Only), assignment(kind == PassKind::Later));
        let unpacks = self.to.format == Format::Packed;

        let mut stages_done = 1;
        for (stage, &radix) in self.radices.iter().enumerate() {
            let (is_last, count) = (stage + 1 == self.radices.len(), size / radix);
            let assignment = if stage == 0 { &reading } else { &writing };
            let read = |j: Val<'k>| -> Vec<Complex> {
                let positions = (0..radix).map(|i| j + i * count);
                if stage > 0 {
                    let load = |position| Complex::load(shared, assignment.shared_start + padded(position));
                    let mut values: Vec<Complex> = positions.map(load).collect();
                    Roots::fixed(k, ty, stages_done * radix).twiddle(&mut values, j % stages_done);
                    return values;
                }
                let mut values: Vec<Complex> = positions
                    .map(|position| assignment.input.load(assignment.column + position * columns))
                    .collect();
                if kind == PassKind::Later {
                    let roots = Roots::new(done * size, unit);
                    let common = roots.get(assignment.phase * j);
                    roots.twiddle(&mut values, assignment.phase * count);
                    values.iter_mut().for_each(|value| *value = *value * common);
                }
                values
            };
            // Threads past the last butterfly repeat it, and store nothing.
            let butterflies: Vec<(Val, Val, Vec<Complex>)> = (0..count)
                .step_by(team)
                .map(|first| match assignment.member + first {
                    j if first + team <= count => (j, k.constant(RegisterType::Bool, 1), transform(&read(j))),
                    j => (j, j.lt(count), transform(&read(j.min(count - 1)))),
                })
                .collect();

            let to_buffer = is_last && !unpacks;
            if stage > 0 && !to_buffer {
                k.barrier();
            }
            for (j, stores, values) in butterflies {
                let first = if is_last { j } else { (j - j % stages_done) * radix + j % stages_done };
                k.when(if to_buffer { stores & assignment.real } else { stores }, || {
                    let row_start = (assignment.column - assignment.phase) * size + assignment.phase;
                    for (i, value) in values.into_iter().enumerate() {
                        let position = first + i * stages_done;
                        match to_buffer {
                            true => assignment.output.store(row_start + position * done, value),
                            false => value.store(shared, assignment.shared_start + padded(position)),
                        }
                    }
                });
            }
            if !to_buffer {
                k.barrier();
            }
            stages_done *= radix;
        }

        if unpacks {
            k.for_range(writing.member, writing.real.select(k.u32(size / 2 + 1), 0), team, |position| {
                writing.output.unpack(position, |position| {
                    Complex::load(shared, writing.shared_start + padded(position))
                });
            });
        }
    }
}
