//! Fourier transforms.
//!
//! A length with no prime factor above 13, such as 1000, takes one [`FftPass`] through shared memory, or a
//! few if it is long. Any other becomes a convolution of such a length, by Bluestein's algorithm: 1009
//! becomes 2048. A real signal of even length and small factors is transformed as half as many complex
//! numbers.

mod complex;
mod ends;
mod pass;

use fusor_core::ir::primes::{factors_above, prime_factors};
use fusor_core::ir::{Fft, FftKind, RegisterType};
use fusor_core::{Result, error};

use self::ends::{BluesteinFactor, Chirp, End, Format, Unpack};
use self::pass::FftPass;
use super::workgroup;
use crate::{BufferSlot, Capabilities, LaunchList, Parameters};

/// The primes up to this have a transform in registers.
const LARGEST_PRIME: usize = 13;

/// Keeps the order of every root of unity below 2^31.
const LONGEST: usize = 1 << 29;

pub fn add(launches: &mut LaunchList, capabilities: &Capabilities, task: &Fft) -> Result<()> {
    let Fft { kind, ty, rows, len } = *task;
    if len > LONGEST {
        return Err(error::too_large("fft", len as u128, LONGEST as u128, "elements in a row"));
    }
    let mut planner = Planner { launches, capabilities, ty };
    let packs = len.is_multiple_of(2) && has_small_factors(len);
    let (from, to, complex_len) = match kind {
        FftKind::Forward | FftKind::Inverse => (Format::Complex, Format::Complex, len),
        FftKind::RealForward if packs => (Format::Complex, Format::Packed, len / 2),
        FftKind::RealInverse if packs => (Format::Packed, Format::Complex, len / 2),
        FftKind::RealForward => (Format::Real, Format::Half, len),
        FftKind::RealInverse => (Format::Half, Format::Real, len),
    };
    // An inverse transform is the forward one between two conjugations.
    let conjugate = matches!(kind, FftKind::Inverse | FftKind::RealInverse);
    let end = |slot, format| (slot, End { format, conjugate, factor: BluesteinFactor::None });
    let (input, output) = (end(BufferSlot::Task(0), from), end(BufferSlot::Task(1), to));
    match has_small_factors(complex_len) {
        true => planner.transform(
            &ForwardTransform { rows, len: complex_len, signal_len: complex_len, input, output, table: None },
            &mut Vec::new(),
        ),
        false => planner.bluestein(rows, len, input, output),
    }
}

fn has_small_factors(len: usize) -> bool {
    factors_above(len, LARGEST_PRIME) == 1
}

/// Splits `len` into the fewest factors of at most `limit`, as even as they come.
fn split(len: usize, limit: usize) -> Vec<usize> {
    let primes = Vec::from_iter(prime_factors(len));
    let mut count = 1;
    loop {
        let mut factors = vec![1; count];
        for prime in primes.iter().rev() {
            factors.sort_unstable();
            factors[0] *= prime;
        }
        factors.sort_unstable_by(|a, b| b.cmp(a));
        if factors[0] <= limit || count >= primes.len() {
            return factors;
        }
        count += 1;
    }
}

/// A forward transform of a length with small factors.
struct ForwardTransform {
    rows: usize,
    len: usize,
    /// The length of the signal at an end that has [`BluesteinFactor::Chirp`].
    signal_len: usize,
    input: (BufferSlot, End),
    output: (BufferSlot, End),
    /// The tables of the input's and the output's factors.
    table: Option<[BufferSlot; 2]>,
}

struct Planner<'a> {
    launches: &'a mut LaunchList,
    capabilities: &'a Capabilities,
    ty: RegisterType,
}

impl Planner<'_> {
    fn scratch(&mut self, elements: usize) -> BufferSlot {
        self.launches.add_scratch(elements * 2 * self.ty.size())
    }

    fn grid(&self, threads: usize) -> Result<[u32; 3]> {
        self.capabilities.flat_grid(threads.div_ceil(workgroup(self.capabilities)))
    }

    /// Adds the passes of a transform. `spare` holds buffers of its size, and gains those it needs.
    fn transform(&mut self, transform: &ForwardTransform, spare: &mut Vec<BufferSlot>) -> Result<()> {
        let ForwardTransform { rows, len, signal_len, input, mut output, table } = *transform;
        let (ty, index) = (self.ty, self.capabilities.index_type(2 * rows * (len + 1))?);
        let sizes = pass::sizes(self.capabilities, ty, len);
        let mut between = |planner: &mut Self, pass: usize| {
            spare.resize_with(spare.len().max(pass % 2 + 1), || planner.scratch(rows * len));
            (spare[pass % 2], End::PLAIN)
        };
        // Unpacking pairs elements from both ends of a row, which no pass of several holds together.
        let unpacked = (output.1.format == Format::Packed && sizes.len() > 1).then_some(output.0);
        if unpacked.is_some() {
            output = between(self, sizes.len() - 1);
        }

        let (mut from, mut done) = (input, 1);
        for (number, &size) in sizes.iter().enumerate() {
            let to = if number + 1 == sizes.len() { output } else { between(self, number) };
            let pass = FftPass::new(self.capabilities, ty, index, [len, done, size], from.1, to.1);
            let mut buffers = vec![from.0, to.0];
            let tables = [from.1, to.1].into_iter().zip(table.into_iter().flatten());
            buffers.extend(
                tables.filter(|(end, _)| end.factor != BluesteinFactor::None).map(|(_, table)| table),
            );
            let transforms = rows * (len / size);
            let mut parameters =
                Parameters::of(index, [transforms]).and(RegisterType::U32, [len, signal_len, done]);
            [complex::unit(done * size), complex::unit(2 * len), 1.0 / len as f64]
                .iter()
                .for_each(|&x| push_float(&mut parameters, ty, x));
            let grid = self.capabilities.flat_grid(transforms.div_ceil(pass.batch()))?;
            self.launches.add(
                format!("fft: {size} points in shared memory"),
                pass,
                grid,
                &buffers,
                parameters,
            );
            (from, done) = (to, done * size);
        }

        if let Some(unpacked) = unpacked {
            let mut parameters = Parameters::of(index, [rows, len]);
            push_float(&mut parameters, ty, complex::unit(2 * len));
            let grid = self.grid(rows * (len / 2 + 1))?;
            self.launches.add("fft: unpack", Unpack { ty, index }, grid, &[output.0, unpacked], parameters);
        }
        Ok(())
    }

    /// With `c[n] = exp(-πi n² / len)`, the transform of `x` is `c` times the convolution of `c × x`
    /// with the conjugate of `c`.
    fn bluestein(
        &mut self,
        rows: usize,
        signal_len: usize,
        input: (BufferSlot, End),
        output: (BufferSlot, End),
    ) -> Result<()> {
        let len = (2 * signal_len - 1).next_power_of_two();
        let [chirp, filter, product] = [len, len, rows * len].map(|elements| self.scratch(elements));
        let mut parameters = Parameters::of(RegisterType::U32, [len, signal_len]);
        push_float(&mut parameters, self.ty, complex::unit(2 * signal_len));
        self.launches.add("fft: chirp", Chirp(self.ty), self.grid(len)?, &[chirp], parameters);

        let with = |(slot, end): (BufferSlot, End), factor| (slot, End { factor, ..end });
        let plain = |slot| (slot, End::PLAIN);
        let base =
            |rows, input, output, table| ForwardTransform { rows, len, signal_len, input, output, table };
        let filtered = with(plain(product), BluesteinFactor::Filter);
        let mut spare = Vec::new();
        self.transform(&base(1, plain(chirp), plain(filter), None), &mut Vec::new())?;
        self.transform(
            &base(rows, with(input, BluesteinFactor::Chirp), filtered, Some([chirp, filter])),
            &mut spare,
        )?;
        self.transform(
            &base(rows, plain(product), with(output, BluesteinFactor::Chirp), Some([chirp; 2])),
            &mut spare,
        )
    }
}

fn push_float(parameters: &mut Parameters, ty: RegisterType, value: f64) {
    parameters
        .push(ty, if ty == RegisterType::F64 { value.to_bits() } else { (value as f32).to_bits().into() });
}
