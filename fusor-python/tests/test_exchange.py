"""Other libraries, files and pickles."""

import array
import copy
import pickle
import weakref

import numpy
import pytest
from comparing import assert_same

import fusor

DTYPES = [own.name for own in fusor._native.dtypes if own != "bfloat16"]


@pytest.fixture(autouse=True)
def on_the_cpu():
    """NumPy shares no GPU's memory. A test that names a device then moves on to that."""
    before = fusor.get_active_device()
    fusor.set_backend("cpu")
    yield
    fusor.set_device(before)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("pick", [lambda a: a, lambda a: a.T[::-1, 1:], lambda a: a[1, 1, ...], lambda a: a[:0]])
def test_round_trips(dtype, pick):
    whole = numpy.arange(120).reshape(10, 12).astype(dtype)
    expected, own = pick(whole), pick(fusor.asarray(whole))
    for made in fusor.asarray(expected), fusor.from_dlpack(expected), fusor.from_dlpack(expected, copy=False):
        assert_same(made, expected)
    for made in numpy.asarray(own), numpy.from_dlpack(own), numpy.from_dlpack(own, copy=False):
        numpy.testing.assert_array_equal(made, expected, strict=True)
    assert_same(pickle.loads(pickle.dumps(own)), expected)


@pytest.mark.parametrize("taken", [fusor.asarray, fusor.from_dlpack])
@pytest.mark.parametrize("given", [numpy.asarray, numpy.from_dlpack])
def test_a_later_write_by_numpy_changes_nothing(taken, given):
    source = numpy.ones(1000)
    own = taken(source)
    recorded = own * 2
    source[:] = 7
    given(own)[:] = 9
    assert (recorded.sum(), own.sum()) == (2000, 1000)


def test_memory_is_shared_on_request():
    source = numpy.ones(1000)
    shared = fusor.from_dlpack(source, copy=False)
    source[0] = 2
    assert shared.sum() == 1001
    with pytest.raises(ValueError, match="read-only"):
        shared[0] = 3
    own = fusor.arange(1000.0) * 2
    first, second = (numpy.from_dlpack(own, copy=False) for _ in range(2))
    assert numpy.shares_memory(first, second)
    own += 1
    fusor.eval(own)
    del own
    assert first[5] == 10


def test_shared_memory_is_released_and_stays_read_only():
    source = numpy.ones(1000)
    alive = weakref.ref(source)
    shared = fusor.from_dlpack(source, copy=False)
    del source
    assert not numpy.from_dlpack(shared, copy=False).flags.writeable
    result = shared + 1
    del shared
    assert alive() is not None
    fusor.eval(result)
    assert result.sum() == 2000 and alive() is None


def test_producers_from_before_dlpack_1():
    class Old:
        def __dlpack__(self, stream=None):
            return fusor.arange(3).__dlpack__(stream=stream)

        def __dlpack_device__(self):
            return 1, 0

    for made in fusor.from_dlpack(Old()), fusor.asarray(Old()), fusor.from_dlpack(Old().__dlpack__()):
        assert made.tolist() == [0, 1, 2]


def test_what_dlpack_cannot_do_is_refused(device):
    class OnMetal:
        def __dlpack__(self, **options):
            raise AssertionError("it is refused before this")

        def __dlpack_device__(self):
            return 8, 0

    own = fusor.arange(5, dtype="f4")
    with pytest.raises(BufferError, match="CPU and CUDA"):
        fusor.from_dlpack(OnMetal())
    for asked in (8, 0), (3, 0):
        with pytest.raises(BufferError):
            own.__dlpack__(dl_device=asked)
    with pytest.raises(ValueError, match="no streams"):
        own.__dlpack__(dl_device=(1, 0), stream=1)
    if device.backend != "cpu":
        with pytest.raises(BufferError, match="only as a copy"):
            own.__dlpack__(dl_device=(1, 0), copy=False)
    if device.backend in ("wgpu", "opencl"):
        with pytest.raises(BufferError, match="CPU and CUDA"):
            own.__dlpack__()


def test_pytorch_on_the_cpu():
    torch = pytest.importorskip("torch")
    theirs = torch.arange(12, dtype=torch.bfloat16).reshape(3, 4).T
    copied, shared = fusor.from_dlpack(theirs), fusor.from_dlpack(theirs, copy=False)
    assert torch.equal(torch.from_dlpack(copied), theirs)
    theirs += 1
    assert (copied.sum(), shared.sum()) == (66, 78)
    with pytest.raises(BufferError, match="conjugate"):
        fusor.from_dlpack(torch.tensor([1j]).conj())


def test_buffers_and_numpys_scalars():
    assert_same(fusor.asarray(array.array("h", [1, 2])), numpy.array([1, 2], "i2"))
    assert_same(fusor.asarray(numpy.array([1.5, 2], ">f4")), numpy.array([1.5, 2], "f4"))
    assert_same(fusor.asarray([numpy.float32(1), numpy.int8(2)]), numpy.array([1, 2], "f4"))
    assert_same(fusor.ones(2, numpy.float32) * numpy.float64(2), numpy.array([2.0, 2.0]))
    assert numpy.zeros(1, fusor.int16).dtype == "int16"
    with pytest.raises(TypeError):
        fusor.asarray(numpy.array(["text"]))


def test_numpys_functions_take_our_arrays():
    ours, theirs = fusor.arange(3.0), numpy.arange(3.0)
    assert_same(theirs + ours, theirs * 2)
    assert_same(numpy.sin(ours), numpy.sin(theirs))
    assert_same(numpy.sum(ours), theirs.sum())
    assert numpy.spacing(ours).tolist() == numpy.spacing(theirs).tolist()
    assert not numpy.iscomplexobj(ours) and numpy.iscomplexobj(ours * 1j)
    theirs += ours
    assert theirs.tolist() == [0, 2, 4]


def test_each_backend_gives_its_elements_to_the_host(device):
    own = fusor.arange(5, dtype="f4") * 2
    assert own.device == device and fusor.get_active_backend() == device.backend
    assert numpy.asarray(own).tolist() == numpy.from_dlpack(own, device="cpu").tolist() == [0, 2, 4, 6, 8]
    assert own.to_device("cpu").device == fusor.Device("cpu")
    assert fusor.from_dlpack(numpy.ones(2, "f4"), device=device).device == device


def test_files_are_numpys(tmp_path):
    a, b = numpy.arange(6, dtype="i2").reshape(2, 3), numpy.array([1j])
    fusor.save(tmp_path / "a", fusor.asarray(a).T)
    numpy.testing.assert_array_equal(numpy.load(tmp_path / "a.npy"), a.T, strict=True)
    assert_same(fusor.load(tmp_path / "a.npy"), a.T)
    fusor.savez_compressed(tmp_path / "ours", a, b=b)
    assert {name: own.tolist() for name, own in numpy.load(tmp_path / "ours.npz").items()} == {
        "arr_0": a.tolist(),
        "b": [1j],
    }
    numpy.savez(tmp_path / "theirs", a=a)
    with fusor.load(tmp_path / "theirs.npz") as archive:
        assert archive.files == ["a"]
        assert_same(archive["a"], a)
    fusor.save_safetensors(tmp_path / "model", {"a": fusor.asarray(a, fusor.bfloat16)})
    assert fusor.load(tmp_path / "model.safetensors")["a"].tolist() == a.tolist()
    with pytest.raises(ValueError, match="arr_0"):
        fusor.savez(tmp_path / "twice", a, arr_0=b)


def test_copies_and_pickles_are_their_own():
    a, rng = fusor.zeros(2), fusor.random.default_rng(1)
    rng.random()
    for twin in copy.copy(a), copy.deepcopy(a), pickle.loads(pickle.dumps(a)):
        twin += 1
    assert a.tolist() == [0, 0]
    assert pickle.loads(pickle.dumps(rng)).random() == rng.random()
    assert pickle.loads(pickle.dumps(fusor.float32)) is fusor.float32


def test_a_stored_pickle_opens():
    stored = b"cfusor._methods\nrestored\n(C\x04\x01\x00\x02\x00Vint16\n(I2\ntI00\ntR."
    assert_same(pickle.loads(stored), numpy.array([1, 2], "i2"))
