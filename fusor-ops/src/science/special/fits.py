"""Writes fits.rs, with mpmath: Chebyshev fits as polynomials on [-1, 1], for f32 and for f64."""

import pathlib
from collections.abc import Callable
from typing import Any

import mpmath as mp

mp.mp.dps = 60
NODES = 72
BESSEL_SPLIT, MODIFIED_SPLIT, CENTRE_END, SHOULDER_END, TAIL_ENDS = 5, 8, 5, 25, (110, 750)

Real = Any


def fit(function: Callable[[Real], Real], low: Real, high: Real, bits: int) -> list[float]:
    """The coefficients, highest first, of the shortest series that is right to these many bits of its mean."""
    angles = [mp.pi * (k + mp.mpf(0.5)) / NODES for k in range(NODES)]
    values = [function(low + (high - low) * (mp.cos(angle) + 1) / 2) for angle in angles]
    series = [sum(v * mp.cos(n * a) for v, a in zip(values, angles)) * (2 if n else 1) / NODES for n in range(NODES)]
    size = sum(map(abs, values)) / NODES
    count = next(n for n in range(NODES) if sum(map(abs, series[n:])) < size * mp.mpf(2) ** -bits)
    powers, before, now = [mp.mpf(0)] * count, [0, 1], [1]
    for weight in series[:count]:
        powers = [total + weight * own for total, own in zip(powers, now + [0] * count)]
        before, now = now, [2 * a - b for a, b in zip([0, *now], before + [0] * count)]
    return [float(power) for power in reversed(powers)]


def of_square(function: Callable[[Real], Real]) -> Callable[[int], list[float]]:
    return lambda bits: fit(lambda square: function(mp.sqrt(square)), 0, BESSEL_SPLIT**2, bits)


def far(order: int, is_lag: bool) -> Callable[[int], list[float]]:
    """Hankel's P, or his Q times x, in the square of the split over x."""

    def part(square: Real) -> Real:
        x = BESSEL_SPLIT / mp.sqrt(square)
        turned = mp.hankel1(order, x) * mp.expj((2 * order + 1) * mp.pi / 4 - x) * mp.sqrt(mp.pi * x / 2)
        return turned.imag * x if is_lag else turned.real

    return lambda bits: fit(part, 0, 1, bits - 4 * is_lag)


def modified(order: int) -> Callable[[int], list[float]]:
    def scaled(ratio: Real) -> Real:
        x = MODIFIED_SPLIT / ratio
        return mp.besseli(order, x) * mp.exp(-x) * mp.sqrt(x)

    return lambda bits: fit(scaled, 0, 1, bits)


def inverse_erf(w: Real) -> Real:
    """erfinv(x) / x, where w is -ln(1 - x²)."""
    x = mp.sqrt(-mp.expm1(-w))
    target = -w - mp.log1p(x)
    return mp.findroot(lambda y: mp.log(mp.erfc(y)) - target, mp.sqrt(w)) / x


def tail(low: int, high: int, bits: int) -> list[float]:
    return fit(
        lambda logarithm: inverse_erf(mp.exp(logarithm)) / mp.exp(logarithm / 2), mp.log(low), mp.log(high), bits
    )


FITS = {
    "J0": of_square(lambda x: mp.besselj(0, x)),
    "J1": of_square(lambda x: mp.besselj(1, x) / x),
    "Y0": of_square(lambda x: mp.bessely(0, x) - 2 / mp.pi * mp.log(x) * mp.besselj(0, x)),
    "Y1": of_square(lambda x: (mp.bessely(1, x) - 2 / mp.pi * (mp.log(x) * mp.besselj(1, x) - 1 / x)) / x),
    "P0": far(0, False),
    "Q0": far(0, True),
    "P1": far(1, False),
    "Q1": far(1, True),
    "I0": modified(0),
    "I1": modified(1),
    "ERFINV_CENTRE": lambda bits: fit(inverse_erf, 0, CENTRE_END, bits),
    "ERFINV_SHOULDER": lambda bits: tail(CENTRE_END, SHOULDER_END, bits),
    "ERFINV_TAIL": lambda bits: tail(SHOULDER_END, TAIL_ENDS[bits > 30], bits),
}

text = f"""//! Written by `fits.py`. Each fit is for `f32` and for `f64`, on [-1, 1], with its highest power first.

pub type Fit = [&'static [f64]; 2];

pub const BESSEL_SPLIT: f64 = {BESSEL_SPLIT}.0;
pub const MODIFIED_SPLIT: f64 = {MODIFIED_SPLIT}.0;
pub const CENTRE_END: f64 = {CENTRE_END}.0;
pub const SHOULDER_END: f64 = {SHOULDER_END}.0;
pub const TAIL_ENDS: (f32, f64) = ({TAIL_ENDS[0]}.0, {TAIL_ENDS[1]}.0);
"""
for name, make in FITS.items():
    lists = (make(bits) for bits in (26, 55))
    rows = (",\n      ".join(", ".join(map(repr, own[at : at + 4])) for at in range(0, len(own), 4)) for own in lists)
    text += f"\n#[rustfmt::skip]\npub const {name}: Fit = [\n" + "".join(f"    &[{row}],\n" for row in rows) + "];\n"
pathlib.Path(__file__).with_suffix(".rs").write_text(text)
