"""Derives coefficients.rs. Needs mpmath: python3 coefficients.py > coefficients.rs"""

from mpmath import mp, mpf

mp.dps = 50
PRECISIONS = (24, 53)


def rounded(value, bits, rounding="n"):
    return mp.fadd(value, 0, prec=bits, rounding=rounding)


def remez(points, powers):
    """The coefficients of `powers` with the least greatest error over (x, value, weight) points."""
    count = len(powers) + 1
    nodes = [(2 * i + 1) * len(points) // (2 * count) for i in range(count)]
    for _ in range(12):
        chosen = [points[node] for node in nodes]
        rows = [[x**k for k in powers] + [(-1) ** i / weight] for i, (x, _, weight) in enumerate(chosen)]
        *coefficients, level = mp.lu_solve(mp.matrix(rows), mp.matrix([value for _, value, _ in chosen]))
        errors = [(mp.polyval(coefficients[::-1], x) * x ** powers[0] - y) * w for x, y, w in points]
        peaks = [0]
        for i, error in enumerate(errors):
            if error * errors[peaks[-1]] < 0:
                peaks.append(i)
            elif abs(error) > abs(errors[peaks[-1]]):
                peaks[-1] = i
        worst = max(map(abs, errors))
        if worst < 1.02 * abs(level) or len(peaks) < count:
            break
        while len(peaks) > count:
            peaks.pop(0 if abs(errors[peaks[0]]) < abs(errors[peaks[-1]]) else -1)
        nodes = peaks
    return coefficients


def fit(function, weight, low, high, terms, bits):
    """A minimax polynomial with `bits`-bit coefficients, and its weighted error in units of 2^-bits."""
    grid = [(low + high) / mpf(2) - (high - low) * mp.cospi((i + 0.5) / 300) / 2 for i in range(300)]
    points = [(x, function(x), abs(weight(x))) for x in grid]
    # The leading coefficients are rounded one by one, so that the others can make up for them.
    fixed, rest = [], points
    while len(fixed) < terms:
        free = remez(rest, range(len(fixed), terms))
        one_by_one = len(fixed) < 2 and low >= 0
        for coefficient in free[:1] if one_by_one else free:
            fixed.append(rounded(coefficient, bits))
        rest = [(x, y - mp.polyval(fixed[::-1], x), w) for x, y, w in points]
    return fixed, max(abs(y * w) for _, y, w in rest) * 2**bits


def emit(name, doc, values):
    def literal(value):
        return f"&[{', '.join(map(literal, value))}]" if isinstance(value, list) else repr(float(value))

    kind = "&[f64]" if isinstance(values[0], list) else "f64"
    print(f"\n/// {doc}")
    print(f"pub(super) const {name}: ByWidth<{kind}> = ByWidth({', '.join(map(literal, values))});")


def polynomial(name, doc, single, double):
    """Each width gives (function, weight, low, high, terms)."""
    fits = [fit(*spec, bits) for spec, bits in zip((single, double), PRECISIONS)]
    errors = " and ".join(mp.nstr(error, 2) for _, error in fits)
    emit(name, f"{doc}\n/// Errors, in half ulps of 1: {errors}.", [values for values, _ in fits])


def same(name, doc, function, weight, low, high, terms):
    polynomial(name, doc, *[(function, weight, low, high, count) for count in terms])


def parts(value, widths, rounding="n"):
    result = []
    for bits in widths:
        result.append(rounded(value - sum(result), bits, rounding))
    return result


def low_part(name, doc, value):
    emit(name, f"What rounding {doc} leaves out.", [parts(value, [bits, bits])[1] for bits in PRECISIONS])


def constants():
    high, low = zip(parts(+mp.ln2, [14, 24]), parts(+mp.ln2, [40, 53]))
    emit("LN_2_HIGH", "The start of ln 2, short enough that its product with an exponent is exact.", high)
    emit("LN_2_LOW", "The rest of ln 2.", low)
    low_part("PI_LOW", "π", +mp.pi)
    low_part("LOG10_2_LOW", "log10(2)", mp.log10(2))
    low_part("TWO_THIRDS_LOW", "2/3", mpf(2) / 3)
    emit("LN_SQRT_2PI", "ln √(2π).", [mp.log(2 * mp.pi) / 2] * 2)
    low_part("LN_SQRT_2PI_LOW", "ln √(2π)", mp.log(2 * mp.pi) / 2)
    with mp.workprec(1500):
        doc = "π as a sum. Positive parts keep the sign of a zero angle."
        emit("PI_PARTS", doc, [parts(+mp.pi, [bits] * 3, "d") for bits in PRECISIONS])
        doc = "The same, with products that are exact without fusing."
        emit("PI_SHORT_PARTS", doc, [parts(+mp.pi, w, "d") for w in ([12] * 4 + [24], [32] * 3 + [53])])
        digits = [
            [int(mp.floor(2 ** (bits * (i + 1)) / mp.pi)) % 2**bits for i in range(limit // bits + 4)]
            for bits, limit in zip(PRECISIONS, (128, 1024))
        ]
        emit("INVERSE_PI_DIGITS", "The digits of 1/π, each as wide as a significand.", digits)


def polynomials():
    root = mp.sqrt
    same(
        "EXP", "`(e^r - 1 - r) / r²` for `|r| <= ln 2 / 2`.",
        lambda r: (mp.expm1(r) - r) / r**2, lambda r: r**2 / mp.expm1(r), -0.3467, 0.3468, (5, 11),
    )
    polynomial(
        "LN", "`(ln(1 + f) - f) / f²` for `f32`; `(2 atanh s - 2s) / s³` in `s²` for `f64`.",
        (lambda f: (mp.log1p(f) - f) / f**2, lambda f: f**2 / mp.log1p(f), -0.2929, 0.4143, 8),
        (lambda z: 2 * (mp.atanh(root(z)) / root(z) - 1) / z, lambda z: z / 2, 0, 0.02944, 7),
    )
    same(
        "SIN", "`(sin r - r) / r³` in `r²`, for `|r| <= π/2`.",
        lambda z: (mp.sinc(root(z)) - 1) / z, lambda z: z / mp.sinc(root(z)), 0, 2.49, (4, 8),
    )
    erf = (lambda x: mp.log(mp.erfc(x)) / x, lambda x: x * mp.erfc(x) / mp.erf(x), 0)
    polynomial("ERF", "`ln(erfc x) / x`, until `erf` rounds to 1.", (*erf, 4, 8), (*erf, 6, 24))
    same(
        "SINH", "`(sinh x - x) / x³` in `x²`, for `|x| <= 1`.",
        lambda z: (mp.sinh(root(z)) / root(z) - 1) / z, lambda z: z, 0, 1, (3, 7),
    )
    same(
        "LN_TAIL", "`(2 atanh s - 2s - 2s³/3) / s⁵` in `s²`.",
        lambda z: 2 * (mp.atanh(root(z)) / root(z) - 1 - z / 3) / z**2, lambda z: z**2 / 2, 0, 0.02944, (3, 8),
    )
    same(
        "CBRT", "`cbrt(1 + f)` to half the precision.",
        lambda f: mp.cbrt(1 + f), lambda f: 1, -0.2929, 0.4143, (4, 10),
    )
    same(
        "TAN", "`(tan r - r) / r³` in `r²`, for `|r| <= π/4`.",
        lambda z: (mp.tan(root(z)) / root(z) - 1) / z, lambda z: z, 0, 0.63, (6, 14),
    )
    same(
        "ASIN", "`(asin x - x) / x³` in `x²`, for `|x| <= 1/2`.",
        lambda z: (mp.asin(root(z)) / root(z) - 1) / z, lambda z: z, 0, 0.25, (5, 12),
    )
    same(
        "ATAN", "`(atan x - x) / x³` in `x²`, for `|x| <= 1`.",
        lambda z: (mp.atan(root(z)) / root(z) - 1) / z, lambda z: z, 0, 1, (8, 20),
    )

    def erfc(pole, limit, terms):
        def function(u):
            x = pole * (u + 0.5) / (0.5 - u)
            return ((1 + 2 * x) * mp.exp(x * x) * mp.erfc(x) - 1) / (u + 0.5)

        return function, lambda u: u + 0.5, -0.5, limit / (limit + pole) - 0.5, terms

    emit("ERFC_POLE", "The `k` of `ERFC`.", (2, 4))
    doc = "`((1 + 2x) e^(x²) erfc x - 1) / t` in `t - 1/2`, where `t = x / (x + k)`."
    polynomial("ERFC", doc, erfc(2, 10.1, 10), erfc(4, 27.3, 22))

    def stirling(z):
        w = 1 / root(z)
        return w * (mp.loggamma(w) - (w - 0.5) * mp.log(w) + w - mp.log(2 * mp.pi) / 2)

    doc = "`w` times what Stirling's formula leaves of `ln Γ(w)`, in `1/w²`, for `w >= 8`."
    same("STIRLING", doc, stirling, root, 0, 1 / 64, (3, 7))
    for zero, terms in ((1, (7, 14)), (2, (5, 11))):
        same(
            f"LN_GAMMA_{zero}", f"`ln Γ({zero} + t) / t` for `|t| <= 1/8`.",
            lambda t: mp.loggamma(zero + t) / t, lambda t: 2, -0.125, 0.125, terms,
        )


print("//! Written by `coefficients.py`. Polynomials are minimax, with the constant term first.")
print("#![allow(clippy::approx_constant)]\n\nuse super::primitives::ByWidth;")
constants()
polynomials()
