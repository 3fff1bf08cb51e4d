"""Laziness, threads, interruption and the manual."""

import inspect
import pathlib
import re
import signal
import subprocess
import sys
import threading

import pytest

import fusor as np

ROOT = pathlib.Path(__file__).parents[2]


def launched(work):
    before = np.get_active_device().stats()["kernels_launched"]
    work()
    return np.get_active_device().stats()["kernels_launched"] - before


def test_an_expression_is_one_kernel(device):
    x = np.asarray([float(own) for own in range(5000)], "f4")
    assert launched(lambda: np.sin(x) * 2 + x) == 0
    assert launched(lambda: np.eval(np.where(x > 1, np.sin(x) * 2, x) ** 2)) == 1
    assert "sin" in np.explain(np.sin(x))
    total, table = np.profile(lambda: (x * 2).max().item())
    assert total == 9998 and "max" in table


def test_printing():
    assert str(np.array([[1.5, 2], [3, 4]])) == "[[1.5 2. ]\n [3.  4. ]]"
    assert repr(np.asarray([[1], [2]], "u1", device="cpu")) == "array([[1]\n       [2]], dtype=uint8)"
    assert f"{np.ones(4).sum():.2f} {np.arange(3).max()}" == "4.00 2"


def test_threads_lose_no_writes():
    table = np.zeros((4, 1000))

    def count(row):
        for _ in range(200):
            table[row] += 1
            table[row, 0].item()

    threads = [threading.Thread(target=count, args=(row,)) for row in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert (table == 200).all()


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no SIGINT to send")
@pytest.mark.parametrize("loop", ["np.iterate(2**31, x, lambda x, _: np.sin(x)).tolist()", "while True: x = np.sin(x)"])
def test_ctrl_c_stops_a_long_loop(loop):
    code = f"import fusor as np, threading\nx = np.ones(100_000)\nthreading.Timer(0.3, print, ['busy'], dict(flush=True)).start()\n{loop}"
    with subprocess.Popen(
        [sys.executable, "-c", code], stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as child:
        watchdog = threading.Timer(60, child.kill)
        watchdog.start()
        # Only a released GIL lets the child's timer speak.
        said = child.stdout.readline()
        child.send_signal(signal.SIGINT)
        errors = child.stderr.read()
        watchdog.cancel()
    assert said == "busy\n" and "KeyboardInterrupt" in errors


def test_what_is_too_large_is_refused():
    with pytest.raises((MemoryError, ValueError)):
        np.ones((10**6, 10**6)).tolist()
    with pytest.raises(ValueError):
        np.ones((1,) * 40)
    endless = []
    endless.append(endless)
    with pytest.raises(ValueError):
        np.array(endless)


def test_numpy_is_not_needed():
    code = "import sys, fusor\nassert fusor.arange(4).sum() == 6 and 'numpy' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_every_public_function_has_a_docstring():
    modules = (
        np,
        np.fft,
        np.linalg,
        np.ndimage,
        np.nn,
        np.random,
        np.signal,
        np.sparse,
        np.sparse.linalg,
        np.special,
        np.tree,
    )
    public = [getattr(module, name) for module in modules for name in getattr(module, "__all__", dir(module))]
    assert not [own for own in public if inspect.isroutine(own) and not own.__doc__]


@pytest.mark.parametrize("page", ["README.md", "docs/python.md"])
def test_the_manuals_examples(page):
    examples = re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(encoding="utf-8"), re.DOTALL)
    assert examples
    exec("\n".join(examples), {})  # noqa: S102 (the project's own text)
