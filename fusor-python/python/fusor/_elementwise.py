"""Functions of each element. The Array API's names stand beside NumPy's."""

import builtins

from fusor._arguments import ArrayLike, beside, inexact, stored
from fusor._dtypes import finfo, iinfo
from fusor._native import asarray, ndarray, ops, promoted, result_type, ufuncs
from fusor._shapes import broadcast_to

__all__ = [
    "abs", "absolute", "acos", "acosh", "add", "allclose", "angle", "arccos", "arccosh", "arcsin", "arcsinh", "arctan",
    "arctan2", "arctanh", "around", "array_equal", "asin", "asinh", "atan", "atan2", "atanh", "bitwise_and",
    "bitwise_invert", "bitwise_left_shift", "bitwise_not", "bitwise_or", "bitwise_right_shift", "bitwise_xor", "cbrt",
    "ceil", "clip", "conj", "conjugate", "copysign", "cos", "cosh", "deg2rad", "degrees", "divide", "divmod", "equal",
    "exp", "exp2", "expm1", "fabs", "floor", "floor_divide", "fmax", "fmin", "fmod", "greater", "greater_equal",
    "heaviside", "hypot", "i0", "imag", "invert", "isclose", "iscomplexobj", "isfinite", "isinf", "isnan", "isscalar",
    "left_shift", "less", "less_equal", "log", "log1p", "log2", "log10", "logaddexp", "logical_and", "logical_not",
    "logical_or", "logical_xor", "maximum", "minimum", "mod", "modf", "multiply", "nan_to_num", "negative", "nextafter",
    "not_equal", "positive", "pow", "power", "rad2deg", "radians", "real", "reciprocal", "remainder", "right_shift",
    "rint", "round", "select", "sign", "signbit", "sin", "sinc", "sinh", "sqrt", "square", "subtract", "tan", "tanh",
    "true_divide", "trunc", "where",
]  # fmt: skip

add = ufuncs["add"]
subtract = ufuncs["subtract"]
multiply = ufuncs["multiply"]
divide = true_divide = ufuncs["divide"]
floor_divide = ufuncs["floor_divide"]
remainder = mod = ufuncs["remainder"]
fmod = ufuncs["fmod"]
power = pow = ufuncs["power"]
maximum = ufuncs["maximum"]
minimum = ufuncs["minimum"]
fmax = ufuncs["fmax"]
fmin = ufuncs["fmin"]
equal = ufuncs["equal"]
not_equal = ufuncs["not_equal"]
less = ufuncs["less"]
less_equal = ufuncs["less_equal"]
greater = ufuncs["greater"]
greater_equal = ufuncs["greater_equal"]
bitwise_and = ufuncs["bitwise_and"]
bitwise_or = ufuncs["bitwise_or"]
bitwise_xor = ufuncs["bitwise_xor"]
left_shift = bitwise_left_shift = ufuncs["left_shift"]
right_shift = bitwise_right_shift = ufuncs["right_shift"]
logical_and = ufuncs["logical_and"]
logical_or = ufuncs["logical_or"]
logical_xor = ufuncs["logical_xor"]
arctan2 = atan2 = ufuncs["arctan2"]
hypot = ufuncs["hypot"]
copysign = ufuncs["copysign"]
nextafter = ufuncs["nextafter"]
logaddexp = ufuncs["logaddexp"]
negative = ufuncs["negative"]
positive = ufuncs["positive"]
absolute = abs = ufuncs["absolute"]
fabs = ufuncs["fabs"]
sign = ufuncs["sign"]
conjugate = conj = ufuncs["conjugate"]
square = ufuncs["square"]
reciprocal = ufuncs["reciprocal"]
invert = bitwise_invert = bitwise_not = ufuncs["invert"]
logical_not = ufuncs["logical_not"]
floor = ufuncs["floor"]
ceil = ufuncs["ceil"]
trunc = ufuncs["trunc"]
rint = ufuncs["rint"]
isnan = ufuncs["isnan"]
isinf = ufuncs["isinf"]
isfinite = ufuncs["isfinite"]
signbit = ufuncs["signbit"]
sqrt = ufuncs["sqrt"]
cbrt = ufuncs["cbrt"]
exp = ufuncs["exp"]
exp2 = ufuncs["exp2"]
expm1 = ufuncs["expm1"]
log = ufuncs["log"]
log2 = ufuncs["log2"]
log10 = ufuncs["log10"]
log1p = ufuncs["log1p"]
sin = ufuncs["sin"]
cos = ufuncs["cos"]
tan = ufuncs["tan"]
arcsin = asin = ufuncs["arcsin"]
arccos = acos = ufuncs["arccos"]
arctan = atan = ufuncs["arctan"]
sinh = ufuncs["sinh"]
cosh = ufuncs["cosh"]
tanh = ufuncs["tanh"]
arcsinh = asinh = ufuncs["arcsinh"]
arccosh = acosh = ufuncs["arccosh"]
arctanh = atanh = ufuncs["arctanh"]
degrees = rad2deg = ufuncs["degrees"]
radians = deg2rad = ufuncs["radians"]
i0 = ufuncs["i0"]
sinc = ufuncs["sinc"]


def where(condition: ArrayLike, x1: ArrayLike = None, x2: ArrayLike = None, /) -> ndarray:
    """`x1` where the condition holds, and `x2` elsewhere. With the condition alone, it is `nonzero`."""
    if x1 is None and x2 is None:
        return asarray(condition).nonzero()  # type: ignore[return-value]
    if isinstance(condition, ndarray) and not isinstance(x1, ndarray) and not isinstance(x2, ndarray):
        x1 = beside(condition, x1, result_type(x1, x2))
    x1, x2 = promoted(x1, x2)
    return ops.select(beside(x1, condition), x1, x2)


def select(condlist: list[ArrayLike], choicelist: list[ArrayLike], default: ArrayLike = 0) -> ndarray:
    """For each element, the choice of the first condition that holds."""
    *choices, found = promoted(*choicelist, default)
    for condition, choice in reversed(list(zip(condlist, choices, strict=True))):
        found = where(condition, choice, found)
    return found


def clip(x: ArrayLike, /, min: ArrayLike = None, max: ArrayLike = None, out: ndarray | None = None) -> ndarray:
    """Each element, raised to `min` and then lowered to `max`."""
    x = asarray(x)
    if x.dtype.kind in "iu":
        # A limit beyond the type's own is no limit.
        min = None if isinstance(min, int) and min < iinfo(x).min else min
        max = None if isinstance(max, int) and max > iinfo(x).max else max
    if min is not None and max is not None:
        return stored(ops.clip(*promoted(x, min, max)), out)
    return stored(maximum(x, min) if min is not None else x.copy() if max is None else minimum(x, max), out)


def round(x: ArrayLike, /, decimals: int = 0, out: ndarray | None = None) -> ndarray:
    """Each element to so many decimal places. A half goes to the even neighbour."""
    x, scale = asarray(x), 10.0 ** builtins.abs(decimals)
    if x.dtype.kind not in "fc" and decimals >= 0:
        return stored(x.copy(), out)
    found = rint(x) if decimals == 0 else rint(x * scale) / scale if decimals > 0 else rint(x / scale) * scale
    return stored(found.astype(x.dtype, copy=False), out)


around = round


def real(x: ArrayLike, /) -> ndarray:
    """A view of the real parts."""
    x = asarray(x)
    return x._part(False) if x.dtype.kind == "c" else x


def imag(x: ArrayLike, /) -> ndarray:
    """A view of the imaginary parts, which for a real array are read-only zeros."""
    x = asarray(x)
    return x._part(True) if x.dtype.kind == "c" else broadcast_to(beside(x, 0, x.dtype), x.shape)


def angle(z: ArrayLike, deg: bool = False) -> ndarray:
    """The angle of each number in the complex plane."""
    found = arctan2(imag(z), real(z))
    return degrees(found) if deg else found


def iscomplexobj(x: ArrayLike) -> bool:
    """Whether its type is complex."""
    return asarray(x).dtype.kind == "c"


def isscalar(element: object) -> bool:
    """Whether it is a number, or what NumPy would give as one."""
    return element._is_scalar if isinstance(element, ndarray) else isinstance(element, int | float | complex)


def modf(x: ArrayLike, /) -> tuple[ndarray, ndarray]:
    """The fraction and the whole part, each with the element's sign."""
    whole = trunc(inexact(x))
    return copysign(where(isinf(whole), 0, x - whole), whole), whole


def divmod(x1: ArrayLike, x2: ArrayLike, /) -> tuple[ndarray, ndarray]:
    """`x1 // x2` and `x1 % x2`."""
    return floor_divide(x1, x2), remainder(x1, x2)


def heaviside(x1: ArrayLike, x2: ArrayLike, /) -> ndarray:
    """0 below zero, 1 above it, and `x2` at it."""
    return where(equal(x1, 0), x2, maximum(sign(inexact(x1)), 0))


def nan_to_num(x: ArrayLike, *, nan: float = 0.0, posinf: float | None = None, neginf: float | None = None) -> ndarray:
    """A copy with numbers in place of NaN and the infinities, which are by default the greatest of the type."""
    x = asarray(x)
    if x.dtype.kind not in "fc":
        return x.copy()
    top = finfo(x).max
    replacements = [nan, top if posinf is None else posinf, -top if neginf is None else neginf]
    if x.dtype.kind == "c":
        return ops.complex(ops.nan_to_num(real(x), replacements), ops.nan_to_num(imag(x), replacements))
    return ops.nan_to_num(x, replacements)


def isclose(a: ArrayLike, b: ArrayLike, rtol: float = 1e-05, atol: float = 1e-08, equal_nan: bool = False) -> ndarray:
    """Whether `abs(a - b) <= atol + rtol * abs(b)`, or the two are equal."""
    a, b = promoted(a, b, inexact=True)
    found = ops.isclose(a, b, rtol, atol)
    return found | isnan(a) & isnan(b) if equal_nan else found


def allclose(a: ArrayLike, b: ArrayLike, rtol: float = 1e-05, atol: float = 1e-08, equal_nan: bool = False) -> bool:
    """Whether `isclose` holds everywhere."""
    return bool(isclose(a, b, rtol, atol, equal_nan).all())


def array_equal(a1: ArrayLike, a2: ArrayLike, equal_nan: bool = False) -> bool:
    """Whether the shapes and all the elements are equal."""
    a, b = promoted(a1, a2)
    return a.shape == b.shape and bool(((a == b) | isnan(a) & isnan(b) & equal_nan).all())
