//! Conversions that an FFT pass applies as it loads and stores, so that they need no kernel of their own.
//!
//! An inverse transform is a forward one that conjugates its input and its output. Real rows, half spectra
//! and Bluestein's multiplications are handled at the same two ends.

use fusor_core::ir::{RegisterType, Storage};

use super::complex::{Complex, Roots};
use crate::algorithms::workgroup;
use crate::kernel::{KernelArray, SourceBuilder, Val};
use crate::{Capabilities, KernelSource, KernelSpec};

/// How a buffer holds a row of `n` complex numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Format {
    Complex,
    /// Their real parts.
    Real,
    /// The first `n / 2 + 1` of a spectrum that is its own mirrored conjugate.
    Half,
    /// They are the spectrum of `2n` reals taken in pairs; the buffer has the reals' own, of `n + 1`.
    Packed,
}

/// A step of Bluestein's algorithm.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum BluesteinFactor {
    None,
    /// Pads or cuts the signal, and multiplies it by the chirp.
    Chirp,
    /// Multiplies a spectrum by the filter's. The product is stored scaled and conjugated, so that a
    /// forward transform inverts it.
    Filter,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct End {
    pub format: Format,
    pub conjugate: bool,
    pub factor: BluesteinFactor,
}

impl End {
    pub const PLAIN: End = End { format: Format::Complex, conjugate: false, factor: BluesteinFactor::None };
}

/// One row of a buffer at an end of a pass.
#[derive(Clone, Copy)]
pub struct Row<'k> {
    pub end: End,
    pub buffer: KernelArray<'k>,
    pub table: Option<KernelArray<'k>>,
    pub number: Val<'k>,
    /// The complex numbers that it stands for.
    pub len: Val<'k>,
    /// Of order twice the length.
    pub packing_roots: Roots<'k>,
    /// The reciprocal of the length.
    pub scale: Val<'k>,
}

impl<'k> Row<'k> {
    pub fn load(&self, position: Val<'k>) -> Complex<'k> {
        let Some(chirps) = self.table else { return self.read(position) };
        let inside = position.min(self.len - 1);
        let value = self.read(inside) * Complex::load(chirps, inside).conj();
        value.or(position.lt(self.len), Complex::real(value.re.like(0)))
    }

    pub fn store(&self, position: Val<'k>, value: Complex<'k>) {
        match (self.end.factor, self.table) {
            (BluesteinFactor::Filter, Some(filter)) => {
                self.write(position, (value * Complex::load(filter, position)).scale(self.scale).conj());
            }
            (_, Some(chirps)) => position.builder().when(position.lt(self.len), || {
                self.write(position, (value * Complex::load(chirps, position)).conj());
            }),
            (_, None) => self.write(position, value),
        }
    }

    /// Stores `position` and its mirror image in a [`Format::Packed`] row, from the paired spectrum.
    pub fn unpack(&self, position: Val<'k>, spectrum: impl Fn(Val<'k>) -> Complex<'k>) {
        let mirror = self.len - position;
        let (near, far) = (spectrum(position), spectrum(position.eq(0).select(position, mirror)).conj());
        let (even, odd) = (near + far, (near - far).times_minus_i() * self.packing_roots.get(position));
        (even - odd).scale(0.5).conj().store(self.buffer, self.address(mirror));
        (even + odd).scale(0.5).store(self.buffer, self.address(position));
    }

    fn address(&self, position: Val<'k>) -> Val<'k> {
        let pitch = match self.end.format {
            Format::Complex | Format::Real => self.len,
            Format::Half => self.len / 2 + 1,
            Format::Packed => self.len + 1,
        };
        self.number * pitch.cast(self.number.ty()) + position.cast(self.number.ty())
    }

    fn read(&self, position: Val<'k>) -> Complex<'k> {
        let at = |position| Complex::load(self.buffer, self.address(position));
        let real_where = |condition, value: Complex<'k>| Complex::real(value.re).or(condition, value);
        let mirror = self.len - position;
        let value = match self.end.format {
            Format::Complex => at(position),
            Format::Real => Complex::real(self.buffer.load(self.address(position))),
            Format::Half => {
                let stored = real_where(position.eq(0) | position.eq(mirror), at(position.min(mirror)));
                stored.or(position.le(mirror), stored.conj())
            }
            Format::Packed => {
                let [near, far] =
                    [at(position), at(mirror).conj()].map(|value| real_where(position.eq(0), value));
                near + far - ((near - far) * self.packing_roots.get(position).conj()).times_minus_i()
            }
        };
        if self.end.conjugate { value.conj() } else { value }
    }

    fn write(&self, position: Val<'k>, value: Complex<'k>) {
        let (value, address) =
            (if self.end.conjugate { value.conj() } else { value }, self.address(position));
        match self.end.format {
            Format::Real => self.buffer.store(address, value.re),
            Format::Half => position.builder().when(position.le(self.len / 2), || {
                let is_real = position.eq(0) | position.eq(self.len - position);
                Complex::real(value.re).or(is_real, value).store(self.buffer, address);
            }),
            Format::Complex | Format::Packed => value.store(self.buffer, address),
        }
    }
}

/// [`Row::unpack`] as a kernel of its own.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Unpack {
    pub ty: RegisterType,
    pub index: RegisterType,
}

impl KernelSpec for Unpack {
    fn source(&self, capabilities: &Capabilities) -> KernelSource {
        let k = &SourceBuilder::new(capabilities, workgroup(capabilities) as u32);
        let (input, buffer) = (k.input(Storage::Word(self.ty)), k.output(Storage::Word(self.ty)));
        let ([rows, len], unit) = (k.parameters(self.index), k.parameter(self.ty));
        let (number, position) = k.global_thread(self.index).div_rem(len / 2 + 1);
        k.return_if(number.ge(rows));
        let (end, packing_roots) =
            (End { format: Format::Packed, ..End::PLAIN }, Roots::new(len.cast(RegisterType::U32) * 2, unit));
        let row = Row {
            end,
            buffer,
            table: None,
            number,
            len: len.cast(RegisterType::U32),
            packing_roots,
            scale: unit.like(1),
        };
        row.unpack(position.cast(RegisterType::U32), |position| {
            Complex::load(input, number * len + position.cast(self.index))
        });
        k.finish()
    }
}

/// Writes the filter of Bluestein's convolution: the conjugate chirp, from both ends of a row.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Chirp(pub RegisterType);

impl KernelSpec for Chirp {
    fn source(&self, capabilities: &Capabilities) -> KernelSource {
        let k = &SourceBuilder::new(capabilities, workgroup(capabilities) as u32);
        let output = k.output(Storage::Word(self.0));
        let ([len, signal_len], unit) = (k.parameters(RegisterType::U32), k.parameter(self.0));
        let position = k.global_thread(RegisterType::U32);
        k.return_if(position.ge(len));
        let (distance, order) = (position.min(len - position), signal_len * 2);
        let n = distance.min(signal_len);

        // The square modulo the order, by doubling and adding, since there may be no wider integer.
        let square = k.var(k.u32(0));
        k.for_range(0, k.u32(30), 1, |step| {
            let doubled = square.get() * 2;
            let sum = doubled.min(doubled - order) + (n >> (k.u32(29) - step) & 1) * n;
            square.set(sum.min(sum - order));
        });
        let chirp = Roots::new(order, unit).get(square.get()).conj();
        chirp.or(distance.lt(signal_len), Complex::real(unit.like(0))).store(output, position);
        k.finish()
    }
}
