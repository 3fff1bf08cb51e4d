"""DLPack on CUDA, with PyTorch and CuPy.

The tests of streams keep one stream busy, so that work which fails to wait for it sees the wrong numbers. Each has several
rounds, since compiling and allocating make the first one wait anyway.
"""

import gc
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from typing import Any

import numpy
import pytest

import fusor

CUDA = [own for own in fusor.devices() if own.backend == "cuda"]
pytestmark = pytest.mark.skipif(not CUDA, reason="there is no cuda device")

DTYPES = ["bool", "uint8", "int16", "int32", "int64", "float16", "float32", "float64", "complex64", "complex128"]
PICKS: dict[str, Callable[[Any], Any]] = {
    "whole": lambda a: a,
    "transposed": lambda a: a.T,
    "gaps": lambda a: a[1::3, 5:40:2],
    "unaligned": lambda a: a.reshape(-1)[67:1070],
    "scalar": lambda a: a[1, 1, ...],
    "empty": lambda a: a[:0],
}
LEN = 1 << 20
# About a fifth of a second.
BUSY_CYCLES = 400_000_000


class Torch:
    def __init__(self) -> None:
        self.module = pytest.importorskip("torch")
        if not self.module.cuda.is_available():
            pytest.skip("this PyTorch has no CUDA")

    def of(self, host: numpy.ndarray) -> Any:
        return self.module.from_numpy(host).cuda()

    def host(self, x: Any) -> Any:
        return x.cpu().numpy()

    def address(self, x: Any) -> int:
        return int(x.data_ptr())

    def stream(self, is_side: bool) -> AbstractContextManager[Any]:
        cuda = self.module.cuda
        return cuda.stream(cuda.Stream() if is_side else cuda.default_stream())

    def keep_busy(self) -> None:
        self.module.cuda._sleep(BUSY_CYCLES)

    def sync(self) -> None:
        self.module.cuda.synchronize()

    def bytes_used(self) -> int:
        return int(self.module.cuda.memory_allocated())


class CuPy:
    def __init__(self) -> None:
        self.module = pytest.importorskip("cupy")
        spin = f"long long start = clock64(); while (clock64() - start < {BUSY_CYCLES}) {{}}"
        self.spin = self.module.RawKernel(f'extern "C" __global__ void spin() {{ {spin} }}', "spin")

    def of(self, host: numpy.ndarray) -> Any:
        return self.module.asarray(host)

    def host(self, x: Any) -> Any:
        return x.get()

    def address(self, x: Any) -> int:
        return int(x.data.ptr)

    def stream(self, is_side: bool) -> AbstractContextManager[Any]:
        streams = self.module.cuda.Stream
        return streams(non_blocking=True) if is_side else streams.null

    def keep_busy(self) -> None:
        self.spin((1,), (1,), ())

    def sync(self) -> None:
        self.module.cuda.runtime.deviceSynchronize()

    def bytes_used(self) -> int:
        return int(self.module.get_default_memory_pool().used_bytes())


Peer = Torch | CuPy


class Shared:
    """Has any consumer ask for `copy=False`, whether or not its `from_dlpack` takes that."""

    def __init__(self, array: fusor.ndarray) -> None:
        self.array = array

    def __dlpack__(self, **options: Any) -> Any:
        return self.array.__dlpack__(**{**options, "copy": False})

    def __dlpack_device__(self) -> tuple[int, int]:
        return self.array.__dlpack_device__()


@pytest.fixture(params=[Torch, CuPy])
def peer(request: pytest.FixtureRequest) -> Iterator[Peer]:
    made, before = request.param(), fusor.get_active_device()
    fusor.set_device(CUDA[0])
    yield made
    made.sync()
    fusor.set_device(before)


def given(peer: Peer, array: fusor.ndarray, copy: bool | None) -> Any:
    return peer.module.from_dlpack(Shared(array) if copy is False else array)


def assert_equal(found: Any, expected: Any) -> None:
    numpy.testing.assert_array_equal(numpy.asarray(found), expected, strict=True)


@pytest.mark.parametrize("copy", [None, False])
@pytest.mark.parametrize("pick", PICKS.values(), ids=PICKS.keys())
@pytest.mark.parametrize("dtype", DTYPES)
def test_round_trips(peer: Peer, dtype: str, pick: Callable[[Any], Any], copy: bool | None) -> None:
    whole = (numpy.arange(30 * 41) % 23).reshape(30, 41).astype(dtype)
    expected = pick(whole)
    ours = fusor.from_dlpack(pick(peer.of(whole)), copy=copy)
    assert ours.device == CUDA[0]
    assert_equal(ours, expected)
    assert_equal(ours + ours, expected + expected)
    assert_equal(peer.host(given(peer, pick(fusor.asarray(whole)), copy)), expected)


@pytest.mark.parametrize("copy", [None, False])
def test_broadcast_and_reversed_arrays(peer: Peer, copy: bool | None) -> None:
    row = numpy.arange(300, dtype="f4")
    wide = peer.module.broadcast_to(peer.of(row), (5, 300))
    assert_equal(fusor.from_dlpack(wide, copy=copy).sum(0), row * 5)
    # A copy is row-major, which PyTorch needs: it has no negative strides.
    assert_equal(peer.host(given(peer, fusor.asarray(row)[::-1], None)), row[::-1])


@pytest.mark.parametrize("start", [0, 1, 2, 64])
def test_libraries_read_shared_memory_from_any_element(peer: Peer, start: int) -> None:
    whole = (numpy.arange(start + 256 * 256) % 5).astype("f4")
    expected = whole[start:].reshape(256, 256)
    ours = fusor.from_dlpack(peer.of(whole)[start:].reshape(256, 256), copy=False)
    assert_equal(ours @ ours, expected @ expected)
    assert_equal(fusor.sort(ours), numpy.sort(expected))
    assert_equal(fusor.cumsum(ours.reshape(-1)), numpy.cumsum(expected))
    numpy.testing.assert_allclose(numpy.asarray(fusor.fft.rfft(ours)), numpy.fft.rfft(expected), atol=1e-2)


def test_nothing_passes_through_the_host(peer: Peer) -> None:
    theirs, before = peer.of(numpy.ones(LEN, "f4")), CUDA[0].stats()
    results = [given(peer, fusor.from_dlpack(theirs, copy=copy) * 2, copy) for copy in (None, False)]
    for name in "bytes_uploaded", "bytes_downloaded":
        assert CUDA[0].stats()[name] == before[name]
    assert [float(own.sum()) for own in results] == [2 * LEN] * 2
    assert fusor.asarray(theirs).device == CUDA[0]
    assert fusor.from_dlpack(theirs, device="cpu").sum() == LEN


def test_a_later_write_changes_nothing(peer: Peer) -> None:
    theirs = peer.of(numpy.ones(LEN, "f4"))
    ours = fusor.from_dlpack(theirs)
    recorded = ours * 2
    theirs[:] = 7
    exported = given(peer, ours, None)
    exported[:] = 9
    peer.sync()
    assert (recorded.sum(), ours.sum()) == (2 * LEN, LEN)


def test_memory_is_shared_on_request_and_never_written(peer: Peer) -> None:
    theirs = peer.of(numpy.ones(LEN, "f4"))
    shared = fusor.from_dlpack(theirs, copy=False)
    theirs[:1] = 2
    peer.sync()
    assert shared.sum() == LEN + 1
    with pytest.raises(ValueError, match="read-only"):
        shared[0] = 3
    result = shared * 3
    del shared
    fusor.eval(result)
    fusor.eval(fusor.arange(LEN, dtype="f4") * 5)
    fusor.sync()
    assert float(theirs.sum()) == LEN + 1

    first, second = given(peer, result, False), given(peer, result, False)
    assert peer.address(first) == peer.address(second) != peer.address(given(peer, result, None))


@pytest.mark.parametrize("copy", [None, False])
@pytest.mark.parametrize("is_side", [False, True])
def test_an_import_waits_for_the_producer(peer: Peer, is_side: bool, copy: bool | None) -> None:
    theirs = peer.of(numpy.zeros(LEN, "f4"))
    peer.sync()
    with peer.stream(is_side):
        for value in range(1, 5):
            peer.keep_busy()
            theirs += 1
            ours = fusor.from_dlpack(theirs, copy=copy)
            # A download and a kernel may take different streams.
            assert (ours.min() if value % 2 else numpy.asarray(ours).min()) == value
        peer.sync()


@pytest.mark.parametrize("is_side", [False, True])
def test_a_write_straight_after_an_import_is_not_seen(peer: Peer, is_side: bool) -> None:
    theirs = peer.of(numpy.zeros(LEN, "f4"))
    peer.sync()
    with peer.stream(is_side):
        for value in range(3):
            busy = slow_ones()
            fusor.eval(busy)
            ours = fusor.from_dlpack(theirs)
            theirs += 1
            assert ours.max() == value
        peer.sync()


def slow_ones() -> fusor.ndarray:
    """Ones that take the device tens of milliseconds, in a few launches."""
    product = matrix = fusor.full((4096, 4096), 1 / 4096, "f8")
    for _ in range(8):
        product = product @ matrix
    return (product[:256] * 4096).reshape(-1).astype("f4")


@pytest.mark.parametrize("copy", [None, False])
@pytest.mark.parametrize("is_side", [False, True])
def test_the_consumer_waits_for_an_export(peer: Peer, is_side: bool, copy: bool | None) -> None:
    with peer.stream(is_side):
        for value in range(1, 5):
            theirs = given(peer, slow_ones() * value, copy)
            assert float(theirs.min()) == float(theirs.max()) == value
            del theirs


@pytest.mark.parametrize("copy", [None, False])
def test_exported_memory_outlives_the_consumers_kernels(peer: Peer, copy: bool | None) -> None:
    ramp = fusor.asarray(numpy.arange(LEN, dtype="f4"))
    with peer.stream(True):
        for value in range(1, 4):
            theirs = given(peer, ramp + value, copy)
            peer.keep_busy()
            read = theirs + 0
            del theirs
            fusor.eval(*[ramp * -factor for factor in range(1, 5)])
            assert float(read.min()) == value


def test_imported_memory_outlives_fusors_kernels(peer: Peer) -> None:
    for _ in range(3):
        theirs = peer.of(numpy.ones(LEN, "f4"))
        result = slow_ones() + fusor.from_dlpack(theirs, copy=False)
        del theirs
        fusor.eval(result)
        # The peer's allocator gives the same memory out again, if fusor has let go.
        other = peer.of(numpy.zeros(LEN, "f4"))
        assert result.min() == 2 and float(other.max()) == 0


def test_each_side_keeps_memory_until_the_other_lets_go(peer: Peer) -> None:
    gc.collect()
    before = peer.bytes_used()
    ours = fusor.from_dlpack(peer.of(numpy.ones(LEN, "f4")), copy=False)
    assert peer.bytes_used() >= before + 4 * LEN
    result = ours + 1
    del ours
    assert result.sum() == 2 * LEN
    fusor.eval(result)
    live = CUDA[0].stats()["bytes_live"]
    assert peer.bytes_used() == before

    theirs = given(peer, result, False)
    result += 1
    fusor.eval(result)
    del result
    assert CUDA[0].stats()["bytes_live"] == live
    assert float(theirs.sum()) == 2 * LEN
    del theirs
    gc.collect()
    assert CUDA[0].stats()["bytes_live"] == live - 4 * LEN


def test_the_protocols_arguments() -> None:
    ours = fusor.arange(5, dtype="f4", device=CUDA[0])
    assert ours.__dlpack_device__() == (2, 0)
    for stream in None, 1, 2:
        assert fusor.from_dlpack(ours.__dlpack__(stream=stream)).tolist() == [0, 1, 2, 3, 4]
    assert "versioned" in repr(ours.__dlpack__(stream=-1, max_version=(1, 0)))
    for stream in 0, -2:
        with pytest.raises(ValueError, match="stream"):
            ours.__dlpack__(stream=stream)
    with pytest.raises(BufferError, match="only as a copy"):
        ours.__dlpack__(dl_device=(1, 0), copy=False)
    moved = fusor.from_dlpack(ours.to_device("cpu").__dlpack__(dl_device=(2, 0)))
    assert moved.device == CUDA[0] and moved.tolist() == [0, 1, 2, 3, 4]
