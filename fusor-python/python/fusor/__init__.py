"""NumPy code, fused and run on any CPU or GPU: `import fusor as np`."""

from math import e as e, inf as inf, nan as nan, pi as pi

from fusor import (
    _methods,
    _native,
    _nvidia,
    _ufunc_methods as _ufunc_methods,
    exceptions as exceptions,
    fft as fft,
    lib as lib,
    linalg as linalg,
    ndimage as ndimage,
    nn as nn,
    random as random,
    signal as signal,
    sparse as sparse,
    special as special,
    tree as tree,
)
from fusor._compiled import *
from fusor._derivatives import *
from fusor._dtypes import *
from fusor._elementwise import *
from fusor._exchange import from_dlpack as from_dlpack
from fusor._files import *
from fusor._indexing import *
from fusor._joining import *
from fusor._making import *
from fusor._native import (
    Device as Device,
    __version__ as __version__,
    asarray as asarray,
    devices as devices,
    dtype as dtype,
    eval as eval,
    explain as explain,
    get_active_device as get_active_device,
    may_share_memory as may_share_memory,
    ndarray as ndarray,
    profile as profile,
    result_type as result_type,
    set_backend as set_backend,
    set_check_finite as set_check_finite,
    set_device as set_device,
    set_threads as set_threads,
    sync as sync,
    ufunc as ufunc,
)
from fusor._numerics import *
from fusor._order import *
from fusor._products import *
from fusor._reductions import *
from fusor._shapes import *
from fusor._statistics import *

__array_api_version__ = _methods.VERSIONS[-1]
newaxis = None


def get_active_backend() -> str:
    """The backend that new arrays are made on: "cpu", "wgpu", "opencl" or "cuda"."""
    return get_active_device().backend


_native.search_for_cuda_in(_nvidia.folders())
