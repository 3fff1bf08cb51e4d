//! Random operations on a variable, and the patterns of several that the fuser treats specially.

use fusor::DType;

use super::data::Flavour;
use super::generate::{Generator, bulk};
use super::program::{Id, Source};
use crate::oracle::{Binary, Cut, Edge, Op, Reduction, Statistic, Transform, Unary, broadcast};

const ARITHMETIC: &[Binary] = &[Binary::Add, Binary::Add, Binary::Sub, Binary::Mul, Binary::Maximum];
const SCANS: &[Reduction] =
    &[Reduction::Sum, Reduction::Sum, Reduction::Prod, Reduction::Min, Reduction::Max];

impl Generator {
    /// Applies something to `a`. After `None` the caller takes back what was added.
    pub fn propose(&mut self, a: Id) -> Option<Id> {
        let (dtype, shape) = self.signature(a);
        match self.random.u8(..108) {
            0..10 => self.try_each(Unary::ALL, |this, op| this.apply(Op::Unary(op), &[a])),
            10..20 => {
                let b = self.partner(dtype, &shape);
                let operands = self.pick(&[[a, b], [a, b], [b, a]]);
                self.try_each(Binary::ALL, |this, op| this.apply(Op::Binary(op), &operands))
            }
            20..32 => {
                let b = self.partner(dtype, &shape);
                self.combine(a, b)
            }
            32..38 => self.convert(a, dtype),
            38..43 => self.ternary(a),
            43..55 => {
                let keep = self.random.bool();
                self.reduce(a, keep)
            }
            55..75 => self.view(a),
            75..81 => self.join(a),
            81..88 => self.heavy(a),
            88..93 => {
                let statistic = self.reduce(a, true)?;
                self.combine(a, statistic)
            }
            93..97 => self.stencil(a),
            97..100 => self.all_pairs(a),
            100..104 => self.composite(a),
            _ => self.selection(a),
        }
    }

    /// Tries some of `choices` until one applies.
    fn try_each<T: Copy>(
        &mut self,
        choices: &[T],
        attempt: impl Fn(&mut Self, T) -> Option<Id>,
    ) -> Option<Id> {
        (0..6).find_map(|_| {
            let choice = self.pick(choices);
            attempt(self, choice)
        })
    }

    fn axis(&mut self, shape: &[usize]) -> Option<usize> {
        self.random.choice(0..shape.len())
    }

    /// An old or new variable of exactly this type and shape.
    fn twin(&mut self, dtype: DType, shape: &[usize]) -> Id {
        let found = self.find(|other| other.dtype == dtype && other.shape == shape);
        found.filter(|_| !self.one_in(4)).unwrap_or_else(|| self.input(dtype, shape))
    }

    /// An old or new variable that broadcasts with `shape`.
    fn partner(&mut self, dtype: DType, shape: &[usize]) -> Id {
        let room = self.room();
        let fits = |other: &[usize]| broadcast(other, shape).is_some_and(|both| bulk(&both) <= room);
        match (self.random.u8(..10), self.find(|other| other.dtype == dtype && fits(&other.shape))) {
            (0..5, Some(found)) => found,
            (0..7, _) => self.scalar(dtype),
            _ => {
                let shape = self.narrowed(shape);
                self.input(dtype, &shape)
            }
        }
    }

    /// A shape that broadcasts to `shape`.
    fn narrowed(&mut self, shape: &[usize]) -> Vec<usize> {
        let skipped = if self.one_in(4) { self.random.usize(..=shape.len()) } else { 0 };
        shape[skipped..].iter().map(|&extent| if self.one_in(4) { 1 } else { extent }).collect()
    }

    fn combine(&mut self, a: Id, b: Id) -> Option<Id> {
        let dtype = self.signature(a).0;
        let b = if self.signature(b).0 == dtype { b } else { self.apply(Op::Cast(dtype), &[b])? };
        let op = if dtype == DType::Bool { Binary::Xor } else { self.pick(ARITHMETIC) };
        let operands = self.pick(&[[a, b], [b, a]]);
        self.apply(Op::Binary(op), &operands)
    }

    fn convert(&mut self, a: Id, dtype: DType) -> Option<Id> {
        let choices = if self.one_in(3) { self.supported.clone() } else { self.palette.clone() };
        let op = match (self.random.u8(..8), self.pick(&choices)) {
            (0, _) => Op::Powi(self.random.i32(-3..=5)),
            (1..4, other) if other != dtype && other.size() == dtype.size() => Op::Bitcast(other),
            (_, other) => Op::Cast(other),
        };
        self.apply(op, &[a])
    }

    fn ternary(&mut self, a: Id) -> Option<Id> {
        let (dtype, shape) = self.signature(a);
        let (b, c) = (self.partner(dtype, &shape), self.partner(dtype, &shape));
        match self.random.u8(..5) {
            0 => self.apply(Op::MulAdd, &[a, b, c]),
            1 => self.apply(Op::Clip, &[a, b, c]),
            2 => {
                let mask = self.apply(Op::Binary(Binary::Lt), &[a, c])?;
                self.apply(Op::Select, &[mask, b, a])
            }
            _ => {
                let mask = self.partner(DType::Bool, &shape);
                self.apply(Op::Select, &[mask, a, b])
            }
        }
    }

    fn reduce(&mut self, a: Id, keep: bool) -> Option<Id> {
        let shape = self.signature(a).1;
        let mut axes: Vec<_> = match self.random.u8(..6) {
            0 => (0..shape.len()).collect(),
            1 => (0..shape.len()).filter(|_| self.random.bool()).collect(),
            2 | 3 => vec![shape.len().checked_sub(1)?],
            _ => vec![self.axis(&shape)?],
        };
        self.random.shuffle(&mut axes);
        let kinds = if self.random.bool() { &[Reduction::Sum, Reduction::Max] } else { Reduction::ALL };
        self.try_each(kinds, |this, kind| {
            let mut axes = axes.clone();
            if matches!(kind, Reduction::Argmin | Reduction::Argmax) {
                axes.sort_unstable();
            }
            this.apply(Op::Reduce { kind, axes, keep }, &[a])
        })
    }

    fn cuts(&mut self, shape: &[usize]) -> Vec<Cut> {
        let mut cuts = Vec::new();
        for &len in shape {
            let step = self.pick(&[1, 1, 1, 1, 2, 3, -1, -2]);
            let (start, end) = (self.random.usize(..=len / 3), len - self.random.usize(..=len / 3));
            cuts.push(match self.random.u8(..40) {
                0 => Cut::Range(start, start, step),
                1..6 if len > 0 => Cut::At(self.random.usize(..len)),
                6..26 => Cut::Range(start, end, step),
                _ => Cut::Range(0, len, 1),
            });
        }
        if self.one_in(6) {
            cuts.insert(self.random.usize(..=cuts.len()), Cut::NewAxis);
        }
        cuts
    }

    /// The same elements, with axes merged, split or swapped in length.
    fn refactored(&mut self, shape: &[usize]) -> Vec<usize> {
        let mut shape = shape.to_vec();
        for _ in 0..self.random.usize(1..3) {
            let Some(axis) = self.axis(&shape) else { return vec![1] };
            match self.random.u8(..5) {
                0 => self.random.shuffle(&mut shape),
                1 | 2 if axis > 0 => shape[axis - 1] *= shape.remove(axis),
                _ => {
                    let divisors: Vec<_> = (1..=64).filter(|&d| shape[axis].is_multiple_of(d)).collect();
                    let divisor = self.pick(&divisors);
                    shape[axis] /= divisor;
                    shape.insert(axis + self.random.usize(..2), divisor);
                }
            }
        }
        shape
    }

    fn view(&mut self, a: Id) -> Option<Id> {
        let (_, mut shape) = self.signature(a);
        let op = match self.random.u8(..24) {
            0..3 => Op::Reshape(self.refactored(&shape)),
            3..7 => {
                let mut axes: Vec<_> = (0..shape.len()).collect();
                self.random.shuffle(&mut axes);
                Op::Permute(axes)
            }
            7..9 => {
                shape.insert(0, 1);
                for axis in 0..shape.len() {
                    if shape[axis] == 1 {
                        shape[axis] = self.extent(bulk(&shape));
                    }
                }
                Op::Broadcast(shape)
            }
            9 => Op::Flip(self.axis(&shape)?),
            10..13 => {
                let axis = self.axis(&shape)?;
                let reach = self.pick(&[2, 2 * shape[axis] as isize]);
                Op::Roll(self.random.isize(-reach..=reach), axis)
            }
            13..15 => {
                let reach = self.pick(&[1, 2, 9]);
                let widths = shape
                    .iter()
                    .map(|_| (self.random.usize(..=reach), self.random.usize(..=reach)))
                    .collect();
                return self.pad(a, widths);
            }
            15 => Op::Tile(shape.iter().map(|_| self.pick(&[1, 1, 2, 3])).collect()),
            16 => Op::Repeat(self.random.usize(..4), self.axis(&shape)?),
            17 => Op::Windows(self.random.usize(1..5), self.axis(&shape)?),
            18 => self.pick(&[Op::Diagonal, Op::Tril, Op::Triu])(self.random.isize(-2..=2)),
            _ => Op::Slice(self.cuts(&shape)),
        };
        self.apply(op, &[a])
    }

    fn pad(&mut self, a: Id, widths: Vec<(usize, usize)>) -> Option<Id> {
        let (dtype, shape) = self.signature(a);
        let len: usize =
            shape.iter().zip(&widths).map(|(len, (before, after))| before + len + after).product();
        match self.pick(Edge::ALL) {
            _ if len > self.room() => None,
            Edge::Constant => {
                let fill = self.scalar(dtype);
                self.apply(Op::Pad(widths, Edge::Constant), &[a, fill])
            }
            edge => self.apply(Op::Pad(widths, edge), &[a]),
        }
    }

    fn indices(&mut self, shape: &[usize]) -> Id {
        let integers: Vec<_> = self.supported.iter().copied().filter(|dtype| dtype.is_integer()).collect();
        let any = self.pick(&integers);
        let dtype = self.pick(&[DType::U32, DType::I32, any]);
        self.twin(dtype, shape)
    }

    fn join(&mut self, a: Id) -> Option<Id> {
        let (dtype, mut shape) = self.signature(a);
        let axis = self.axis(&shape)?;
        match self.random.u8(..10) {
            0..4 => {
                let stacks = self.one_in(3);
                let mut parts = vec![a];
                for _ in 0..self.pick(&[1, 1, 2, 5]) {
                    if !stacks && self.random.bool() {
                        shape[axis] = self.random.usize(..5);
                    }
                    parts.push(self.twin(dtype, &shape));
                }
                self.random.shuffle(&mut parts);
                self.apply(if stacks { Op::Stack(axis + shape.len() % 2) } else { Op::Concat(axis) }, &parts)
            }
            4 => {
                shape[axis] = self.random.usize(1..6);
                let (indices, wrap) = (self.indices(&shape), self.random.bool());
                self.apply(Op::TakeAlong { axis, wrap }, &[a, indices])
            }
            5..7 => {
                let others = bulk(&shape) / shape[axis].max(1);
                let most = self.room() / others.max(1);
                let found = self.find(|other| other.dtype.is_integer() && other.values.len() <= most);
                let new_shape = [self.extent(others), 2];
                let rank = self.pick(&[0, 1, 1, 1, 2]);
                let indices =
                    found.filter(|_| self.random.bool()).unwrap_or_else(|| self.indices(&new_shape[..rank]));
                let wrap = self.random.bool();
                self.apply(Op::Take { axis, wrap }, &[a, indices])
            }
            _ => {
                let mut cuts = self.cuts(&shape);
                cuts.retain(|&cut| cut != Cut::NewAxis);
                let mut source = self.apply(Op::Slice(cuts.clone()), &[a])?;
                let region = self.signature(source).1;
                if self.random.bool() {
                    // What is written overlaps where it goes.
                    let axis = self.axis(&region)?;
                    let op = if self.random.bool() { Op::Flip(axis) } else { Op::Roll(1, axis) };
                    source = self.apply(op, &[source])?;
                } else {
                    source = self.partner(dtype, &region);
                }
                self.apply(Op::Assign(cuts), &[a, source])
            }
        }
    }

    fn heavy(&mut self, a: Id) -> Option<Id> {
        let (dtype, mut shape) = self.signature(a);
        let (axis, len) = (self.axis(&shape)?, bulk(&shape));
        match self.random.u8(..14) {
            0 if self.random.bool() => {
                let (kind, running) =
                    ([Reduction::Sum, Reduction::Prod][self.random.usize(..2)], self.random.bool());
                self.apply(Op::Wrapping { kind, axis, running }, &[a])
            }
            0..3 => self.try_each(SCANS, |this, kind| this.apply(Op::Scan(kind, axis), &[a])),
            3 | 4 => self.apply(Op::Sort(axis), &[a]),
            5 => self.apply(Op::Argsort(axis), &[a]),
            6 => {
                shape[axis] = self.extent(len / shape[axis].max(1));
                let (indices, values) = (self.indices(&[shape[axis]]), self.twin(dtype, &shape));
                self.apply(Op::ScatterAdd(axis), &[a, indices, values])
            }
            12 | 13 => {
                let kinds = [
                    Transform::Fft,
                    Transform::Ifft,
                    Transform::Rfft,
                    Transform::Irfft(self.extent(len / shape[axis].max(1))),
                ];
                self.try_each(&kinds, |this, kind| this.apply(Op::Transform(kind, axis), &[a]))
            }
            7 if shape.len() > 1 => {
                let mut axes: Vec<_> = (0..shape.len()).collect();
                axes.swap(shape.len() - 2, shape.len() - 1);
                let transposed = self.apply(Op::Permute(axes), &[a])?;
                let operands = self.pick(&[[a, transposed], [transposed, a]]);
                self.apply(Op::Matmul, &operands)
            }
            _ => {
                let k = shape.pop()?;
                shape.pop();
                let n = self.extent(len / 16);
                let other =
                    if self.one_in(5) { vec![k] } else { [self.narrowed(&shape), vec![k, n]].concat() };
                let b = self.twin(dtype, &other);
                self.apply(Op::Matmul, &[a, b])
            }
        }
    }

    fn composite(&mut self, a: Id) -> Option<Id> {
        let (dtype, shape) = self.signature(a);
        let (axis, choice) = (self.axis(&shape)?, self.random.bool());
        match self.random.u8(..11) {
            0 | 1 => {
                let axes = if self.one_in(3) { (0..shape.len()).collect() } else { vec![axis] };
                let ddof = self.random.usize(..2);
                self.apply(Op::Variance { axes, ddof, root: choice }, &[a])
            }
            2 => {
                let times = self.random.usize(1..4);
                self.apply(Op::Diff(times, axis), &[a])
            }
            3 => {
                let k = self.pick(&[1, 2, 3, shape[axis]]);
                self.apply(Op::TopK { k, axis, positions: choice }, &[a])
            }
            4 => {
                let len = self.random.usize(..6);
                let members = self.twin(dtype, &[len]);
                self.apply(Op::Isin, &[a, members])
            }
            5..8 => self.try_each(Statistic::ALL, |this, kind| this.apply(Op::Statistic(kind, axis), &[a])),
            8 => {
                let taps: Vec<_> = shape.iter().map(|_| self.pick(&[1, 1, 2, 3])).collect();
                let kernel = self.twin(dtype, &taps);
                self.apply(Op::Convolve, &[a, kernel])
            }
            9 => {
                let mut region = shape;
                region[axis] = self.random.usize(..6);
                let (indices, values) = (self.indices(&[region[axis]]), self.partner(dtype, &region));
                self.apply(Op::Put(axis), &[a, indices, values])
            }
            _ => {
                let imaginary = self.twin(dtype, &shape);
                self.apply(Op::FromParts, &[a, imaginary])
            }
        }
    }

    /// Operations that hang on elements, most of which evaluate something as they are recorded.
    fn selection(&mut self, a: Id) -> Option<Id> {
        let (dtype, shape) = self.signature(a);
        let (axis, choice) = (self.axis(&shape)?, self.random.bool());
        match self.random.u8(..7) {
            0 => self.apply(Op::Nonzero, &[a]),
            1 => self.apply(Op::Unique { counts: choice }, &[a]),
            2 => {
                let mask = self.twin(DType::Bool, &[shape[axis]]);
                self.apply(Op::Compress(axis), &[a, mask])
            }
            3 => {
                let keys = self.make(DType::I32, &[shape[axis]], Source::Data(Flavour::Whole, axis as u64));
                let keys = if choice { self.apply(Op::Sort(0), &[keys])? } else { keys };
                self.try_each(SCANS, |this, kind| this.apply(Op::ByKey(kind, axis), &[a, keys]))
            }
            4 => {
                let len = self.extent(1);
                let line = self.twin(dtype, &[len]);
                let sorted = self.apply(Op::Sort(0), &[line])?;
                self.apply(Op::Search { right: choice }, &[sorted, a])
            }
            _ => {
                let mask = self.twin(DType::Bool, &shape[..=axis]);
                let extracted = self.apply(Op::Extract, &[a, mask])?;
                if choice {
                    return Some(extracted);
                }
                let region = self.signature(extracted).1;
                let values = self.partner(dtype, &region);
                self.apply(Op::Place, &[a, mask, values])
            }
        }
    }

    /// Combines `a` with its neighbours along some axes.
    fn stencil(&mut self, a: Id) -> Option<Id> {
        let shape = self.signature(a).1;
        let padded = if self.random.bool() { self.pad(a, vec![(1, 1); shape.len()]) } else { None };
        (0..self.random.usize(1..4)).try_fold(a, |total, _| {
            let window = |&len| {
                let start = self.random.usize(..3);
                Cut::Range(start, start + len, 1)
            };
            let cuts = shape.iter().map(window).collect();
            let roll = Op::Roll(self.pick(&[1, -1]), self.axis(&shape)?);
            let neighbour = match padded {
                Some(padded) => self.apply(Op::Slice(cuts), &[padded])?,
                None => self.apply(roll, &[a])?,
            };
            self.combine(total, neighbour)
        })
    }

    /// Combines each row of `a` with each of another array, and reduces that once or twice.
    fn all_pairs(&mut self, a: Id) -> Option<Id> {
        let (dtype, mut shape) = self.signature(a);
        let (len, axis) = (bulk(&shape), self.axis(&shape)?);
        let mut spread = shape.clone();
        spread.insert(axis + 1, 1);
        let spread = self.apply(Op::Reshape(spread), &[a])?;
        shape[axis] = self.extent(len / 8);
        let other = self.twin(dtype, &shape[axis..]);
        let pairs = self.combine(spread, other)?;
        let once = self.reduce(pairs, false)?;
        self.reduce(once, false).or(Some(once))
    }
}
