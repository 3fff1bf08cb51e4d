//! The points of the domain that one thread holds: their coordinates and addresses.
//!
//! With an extent of 1000 and vectors of 4, the thread that would start at 1004 reads `996..1000` instead.
//! Every point past the end is moved back to the last vector like that, so loads stay in bounds without a
//! branch. Stores and reductions leave out those points, which are not `valid`.

use std::collections::BTreeMap;

use fusor_core::ir::{Binary, RegisterType};

use super::RowKernel;
use super::arguments::{Divisor, RowArgument};
use super::class::{DimWalk, Stride};
use super::layout::{Dim, DimRole, MAX_DIMS, VectorFit};
use crate::kernel::{SourceBuilder, Val};

/// A slot along each dimension.
pub(super) type Point = [u32; MAX_DIMS];

/// A bit for each dimension.
pub(super) type DimSet = u8;

/// A number with the part that is known when compiling kept apart, which shows what is adjacent.
#[derive(Clone, Copy)]
pub(super) struct Sum<'k> {
    pub base: Val<'k>,
    pub constant: isize,
}

impl<'k> Sum<'k> {
    fn of(base: Val<'k>) -> Self {
        Sum { base, constant: 0 }
    }

    pub fn value(self) -> Val<'k> {
        self.base + self.constant
    }

    fn plus(self, other: Self) -> Self {
        Sum { base: self.base + other.base, constant: self.constant + other.constant }
    }
}

#[derive(Clone)]
pub(super) struct ThreadTile<'k> {
    pub k: &'k SourceBuilder,
    pub kernel: &'k RowKernel,
    arguments: &'k BTreeMap<RowArgument, Val<'k>>,
    /// The workgroup's number along each dimension.
    pub groups: [Val<'k>; MAX_DIMS],
    /// The first coordinate of the tile along each dimension.
    starts: [Val<'k>; MAX_DIMS],
    /// The thread's number along each dimension.
    pub lanes: [Val<'k>; MAX_DIMS],
    dims: &'k [Dim],
    /// Whether its points are known to be in the domain, and every edge index to be in range.
    pub is_interior: bool,
    /// Within a recurrence's loop, the `U32` number of the turn.
    pub turn: Option<Val<'k>>,
}

impl<'k> ThreadTile<'k> {
    pub fn new(
        k: &'k SourceBuilder,
        kernel: &'k RowKernel,
        arguments: &'k BTreeMap<RowArgument, Val<'k>>,
    ) -> Self {
        let (zeros, dims) = ([k.bits(kernel.index, 0); MAX_DIMS], &kernel.layout.dims);
        let mut tile = ThreadTile {
            k,
            kernel,
            arguments,
            groups: zeros,
            starts: zeros,
            lanes: zeros,
            dims,
            is_interior: false,
            turn: None,
        };
        tile.distribute(0..dims.len());
        let grid = tile.dims_where(|dim| {
            dim.role == DimRole::Row || (kernel.layout.split && dim.role == DimRole::Column)
        });
        let mut group = k.flat_group();
        for (index, dim) in tile.members(grid) {
            // The grid's surplus lands past the end of the last dimension.
            let mut own = group;
            if grid >> index > 1 {
                (group, own) = tile.divide(group, Divisor::Groups(index));
            }
            tile.groups[index] = own.cast(kernel.index);
            let steps = if dim.looped { tile.argument(RowArgument::Steps) } else { tile.index(1) };
            tile.move_to(index, tile.groups[index] * steps);
        }
        tile
    }

    /// Numbers the threads along these dimensions, the first changing fastest.
    fn distribute(&mut self, order: impl IntoIterator<Item = usize>) {
        let mut below = 1;
        for index in order {
            let (lanes, lane) = (self.dims[index].lanes, self.k.thread() / below);
            below *= lanes;
            let lane = if lanes > 1 && below == self.k.threads() { lane } else { lane % lanes };
            self.lanes[index] = lane.cast(self.kernel.index);
        }
    }

    /// This thread's part of the same tile in the layout's `crosswise` dimensions.
    pub fn crosswise(&self) -> Self {
        let dims = self.kernel.layout.crosswise.as_ref().expect("only such a layout has crosswise loads");
        let mut tile = ThreadTile { dims, ..self.clone() };
        tile.distribute([1, 0]);
        tile
    }

    /// The tile without its boundary logic, for where [`is_clear_of`](Self::is_clear_of) holds.
    pub fn interior(&self) -> Self {
        ThreadTile { is_interior: true, ..self.clone() }
    }

    /// Whether the thread's points of `access` are all in the domain, and no edge rule moves one.
    pub fn is_clear_of(&self, access: usize) -> Val<'k> {
        let last: Point = std::array::from_fn(|index| self.dims.get(index).map_or(0, |dim| dim.slots() - 1));
        let (interior, mut is_clear) = (self.interior(), self.valid(last, self.access_dims(access)));
        for &(edge, _) in &self.kernel.accesses[access].edges {
            let dims = self.edge_dims(edge);
            let is_monotonic = self.members(dims).all(|(_, dim)| dim.axes.len() == 1);
            for point in if is_monotonic { vec![[0; MAX_DIMS], last] } else { self.points(dims) } {
                is_clear = is_clear & interior.is_inside(edge, point);
            }
        }
        is_clear
    }

    /// Whether this thread is the one of those sharing its rows that writes their results.
    pub fn is_first(&self) -> Val<'k> {
        (self.k.thread() & self.kernel.layout.column_bits().iter().sum::<u32>()).eq(0)
    }

    /// The quotient and the remainder.
    fn divide(&self, number: Val<'k>, divisor: Divisor) -> (Val<'k>, Val<'k>) {
        let whole = self.argument(RowArgument::Divisor(divisor)).cast(number.ty());
        if number.ty() != RegisterType::U32 {
            return number.div_rem(whole);
        }
        let high =
            self.k.binary(Binary::MulHigh, number << 1, self.argument(RowArgument::Multiplier(divisor)));
        let quotient = high >> self.argument(RowArgument::Shift(divisor));
        (quotient, number - quotient * whole)
    }

    pub fn argument(&self, argument: RowArgument) -> Val<'k> {
        let advance = match argument {
            RowArgument::Origin(access) => self.arguments.get(&RowArgument::Advance(access)),
            RowArgument::Scalar(scalar) => self.arguments.get(&RowArgument::Count(scalar)),
            _ => None,
        };
        let first = self.arguments[&argument];
        self.turn.zip(advance).map_or(first, |(turn, &advance)| first + turn.cast(first.ty()) * advance)
    }

    pub fn index(&self, number: isize) -> Val<'k> {
        self.k.constant(self.kernel.index, number)
    }

    pub fn dims(&self) -> &'k [Dim] {
        self.dims
    }

    pub fn dims_where(&self, wanted: impl Fn(&Dim) -> bool) -> DimSet {
        self.dims().iter().rev().fold(0, |set, dim| set << 1 | DimSet::from(wanted(dim)))
    }

    pub fn dims_of(&self, role: DimRole) -> DimSet {
        self.dims_where(|dim| dim.role == role)
    }

    /// The members of `set`, with their numbers.
    pub fn members(&self, set: DimSet) -> impl Iterator<Item = (usize, &'k Dim)> + use<'k> {
        self.dims().iter().enumerate().filter(move |(index, _)| set >> index & 1 == 1)
    }

    /// Moves to the tile of this number along a dimension.
    pub fn move_to(&mut self, dim: usize, number: Val<'k>) {
        self.starts[dim] = number * self.dims()[dim].span();
    }

    /// `origin` with every combination of slots along `set`, the first dimension changing fastest.
    pub fn points_from(&self, origin: Point, set: DimSet) -> Vec<Point> {
        self.members(set).fold(vec![origin], |points, (index, dim)| {
            let at = |slot: u32, mut point: Point| {
                point[index] = slot;
                point
            };
            (0..dim.slots()).flat_map(|slot| points.iter().map(move |&point| at(slot, point))).collect()
        })
    }

    pub fn points(&self, set: DimSet) -> Vec<Point> {
        self.points_from([0; MAX_DIMS], set)
    }

    /// Where the point that agrees with `point` along `set` is among `points(set)`.
    pub fn rank(&self, point: Point, set: DimSet) -> usize {
        let step = |(rank, stride), (index, dim): (usize, &Dim)| {
            (rank + point[index] * stride, stride * dim.slots())
        };
        self.members(set).fold((0, 1), step).0 as usize
    }

    /// A coordinate, counted from the start of the tile.
    pub fn within(&self, index: usize, point: Point) -> Sum<'k> {
        let (dim, slot) = (&self.dims[index], point[index]);
        let constant = slot / dim.vector * dim.lanes * dim.vector + slot % dim.vector;
        Sum { base: self.lanes[index] * dim.vector, constant: constant as isize }
    }

    /// A coordinate before it is moved back within the extent. Its constant is within its vector.
    pub fn unclamped(&self, index: usize, point: Point) -> Sum<'k> {
        let (within, lane) = (self.within(index, point), (point[index] % self.dims[index].vector) as isize);
        Sum { base: self.starts[index] + within.base + (within.constant - lane), constant: lane }
    }

    /// Whether `point` is in the domain along `set`.
    pub fn valid(&self, point: Point, set: DimSet) -> Val<'k> {
        self.members(set).fold(self.k.bits(RegisterType::Bool, 1), |valid, (index, dim)| {
            let coordinate = self.unclamped(index, point);
            match dim.fit {
                VectorFit::Exact => valid,
                _ if dim.is_inside(point[index]) => valid,
                VectorFit::Whole => valid & coordinate.base.lt(self.argument(RowArgument::Extent(index))),
                VectorFit::Ragged => valid & coordinate.value().lt(self.argument(RowArgument::Extent(index))),
            }
        })
    }

    /// Whether a coordinate needs neither moving back nor dividing among axes, so that its distance
    /// from the thread's first can stay a constant.
    fn is_plain(&self, index: usize, point: Point) -> bool {
        let dim = &self.dims[index];
        dim.axes.len() == 1 && (self.is_interior || dim.is_inside(point[index]))
    }

    /// The coordinate in a vector that starts within the extent.
    fn in_vector(&self, index: usize, point: Point) -> Sum<'k> {
        let (coordinate, vector) = (self.unclamped(index, point), self.dims()[index].vector);
        let last = match self.dims()[index].fit {
            _ if self.is_plain(index, point) => {
                return Sum::of(self.starts[index]).plus(self.within(index, point));
            }
            VectorFit::Exact => return coordinate,
            _ if self.is_interior => return coordinate,
            VectorFit::Whole => self.argument(RowArgument::Extent(index)) - vector,
            VectorFit::Ragged => (self.argument(RowArgument::Extent(index)) - 1) / vector * vector,
        };
        Sum { base: coordinate.base.min(last), ..coordinate }
    }

    /// The coordinate along a dimension.
    pub fn flat(&self, index: usize, point: Point) -> Sum<'k> {
        match self.dims()[index].fit {
            _ if self.is_plain(index, point) => self.in_vector(index, point),
            VectorFit::Exact | VectorFit::Whole => self.in_vector(index, point),
            VectorFit::Ragged => Sum::of(
                self.unclamped(index, point).value().min(self.argument(RowArgument::Extent(index)) - 1),
            ),
        }
    }

    /// The coordinate along an axis.
    fn coordinate(&self, axis: usize, point: Point) -> Sum<'k> {
        let Some((index, dim)) = self.members(self.dims_with(axis)).next() else {
            return Sum::of(self.index(0));
        };
        let mut rest = self.flat(index, point);
        for &faster in dim.axes[1..].iter().rev() {
            let (quotient, remainder) = self.divide(rest.base, Divisor::Axis(faster));
            if faster == axis {
                return Sum { base: remainder, ..rest };
            }
            rest = Sum::of(quotient);
        }
        rest
    }

    fn dims_with(&self, axis: usize) -> DimSet {
        self.dims_where(|dim| dim.axes.contains(&axis))
    }

    /// The dimension that an edge index varies along, if any.
    pub fn edge_dims(&self, edge: usize) -> DimSet {
        self.dims_with(self.kernel.program.edges[edge].axis)
    }

    /// The dimensions that an access varies along.
    pub fn access_dims(&self, access: usize) -> DimSet {
        let class = &self.kernel.accesses[access];
        let walked =
            class.walks.iter().rev().fold(0, |set, walk| set << 1 | DimSet::from(*walk != DimWalk::STILL));
        class.edges.iter().fold(walked, |set, &(edge, _)| set | self.edge_dims(edge))
    }

    fn times(&self, coordinate: Sum<'k>, stride: Stride, given: RowArgument) -> Sum<'k> {
        match stride {
            Stride::Known(stride) => Sum {
                base: coordinate.base * isize::from(stride),
                constant: coordinate.constant * isize::from(stride),
            },
            Stride::Given => Sum::of(coordinate.value() * self.argument(given)),
        }
    }

    /// An edge index's position before its rule wraps, clamps or reflects it.
    fn position(&self, edge: usize, point: Point) -> Sum<'k> {
        let coordinate = self.coordinate(self.kernel.program.edges[edge].axis, point);
        let moved = self.times(coordinate, self.kernel.edge_steps[edge], RowArgument::EdgeStep(edge));
        moved.plus(Sum::of(self.argument(RowArgument::EdgeStart(edge))))
    }

    pub fn is_inside(&self, edge: usize, point: Point) -> Val<'k> {
        self.position(edge, point).value().lt(self.argument(RowArgument::EdgeLen(edge)))
    }

    fn mapped(&self, edge: usize, point: Point) -> Val<'k> {
        let len = self.argument(RowArgument::EdgeLen(edge));
        self.position(edge, point).value().within(self.kernel.program.edges[edge].rule, len)
    }

    /// The address of `access` at `point`.
    pub fn address(&self, access: usize, point: Point) -> Sum<'k> {
        let class = &self.kernel.accesses[access];
        let given = |axis: usize| RowArgument::Stride { access: class.like, axis };
        let mut address =
            Sum { base: self.argument(RowArgument::Origin(class.origin)), constant: class.lead.into() };
        // What changes from one step of the loop to the next goes last, so the rest can be hoisted.
        let looped = self.dims_where(|dim| dim.looped);
        for (index, dim) in self.members(!looped).chain(self.members(looped)) {
            match &class.walks[index] {
                &DimWalk::STILL => {}
                DimWalk::Run => address = address.plus(self.in_vector(index, point)),
                &DimWalk::Flat(stride) => {
                    let last = dim.axes[dim.axes.len() - 1];
                    address = address.plus(self.times(self.flat(index, point), stride, given(last)));
                }
                DimWalk::Axes(strides) => {
                    for (&axis, &stride) in
                        dim.axes.iter().zip(strides).filter(|pair| *pair.1 != Stride::Known(0))
                    {
                        address = address.plus(self.times(self.coordinate(axis, point), stride, given(axis)));
                    }
                }
            }
        }
        for (entry, &(edge, stride)) in class.edges.iter().enumerate() {
            let position = match self.is_interior {
                true => self.position(edge, point),
                false => Sum::of(self.mapped(edge, point)),
            };
            address = address.plus(self.times(
                position,
                stride,
                RowArgument::EdgeStride { access: class.like, entry },
            ));
        }
        address
    }
}
