"""Times factorisations and sparse products against PyTorch, and SciPy or CuPy: algebra.py BACKEND[,BACKEND] [ROW...]

With `cpu` the peers run on the CPU, and otherwise on CUDA.
"""

import importlib
import operator
import sys
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse
import torch

import fusor

Work = Callable[[], Any]
# The peers' works, and a maker of fusor's for the active backend.
Row = tuple[list[Work], Callable[[], Work]]
BACKENDS = sys.argv[1].split(",")
DEVICE = "cpu" if BACKENDS == ["cpu"] else "cuda"
arrays, scientific = ("numpy", "scipy") if DEVICE == "cpu" else ("cupy", "cupyx.scipy")
peer, peer_sparse = importlib.import_module(arrays), importlib.import_module(f"{scientific}.sparse")
rng = np.random.default_rng(0)


def first(result: Any) -> Any:
    return result[0] if isinstance(result, tuple) else result


def milliseconds(work: Work) -> float:
    """The least of several runs. A rest before them lets other libraries' threads stop spinning."""
    time.sleep(0.3 if DEVICE == "cpu" else 0)
    times: list[float] = []
    while len(times) < 2 or (len(times) < 20 and sum(times) < 0.5):
        start, result = time.perf_counter(), first(work())
        if isinstance(result, fusor.ndarray):
            fusor.eval(result)
            fusor.sync()
        elif DEVICE == "cuda":
            torch.cuda.synchronize()
        times.append(time.perf_counter() - start)
    return min(times) * 1e3


def dense(name: str, *operands: Any) -> Row:
    torchs, others = [torch.from_numpy(own).to(DEVICE) for own in operands], list(map(peer.asarray, operands))
    # NumPy widens to f64, which SciPy does not, but SciPy walks a batch in Python.
    linalg = importlib.import_module("scipy.linalg") if DEVICE == "cpu" and operands[0].ndim == 2 else peer.linalg
    peers: list[Work] = [partial(getattr(torch.linalg, name), *torchs), partial(getattr(linalg, name), *others)]
    return peers, lambda: partial(getattr(fusor.linalg, name), *map(fusor.asarray, operands))


def small_eigh() -> Row:
    """On CUDA the peers' scratch for the whole batch would not fit, so PyTorch takes it in parts."""
    a = positive(10**6, 3, 3)
    peers, make = dense("eigh", a)
    parts = torch.from_numpy(a).to(DEVICE).split(2**14)
    return peers if DEVICE == "cpu" else [lambda: torch.cat([torch.linalg.eigh(part)[0] for part in parts])], make


def positive(*shape: int) -> Any:
    a = rng.standard_normal(shape, np.float32)
    return a @ a.mT / shape[-1] + np.eye(shape[-1], dtype=np.float32)


def product(matrix: Any) -> Row:
    x = rng.standard_normal(matrix.shape[1], np.float32)
    torchs = torch.sparse_csr_tensor(matrix.indptr, matrix.indices, matrix.data).to(DEVICE)
    peers: list[Work] = [
        partial(operator.matmul, torchs, torch.from_numpy(x).to(DEVICE)),
        partial(operator.matmul, peer_sparse.csr_matrix(scipy.sparse.csr_matrix(matrix)), peer.asarray(x)),
    ]
    return peers, lambda: partial(operator.matmul, fusor.sparse.csr_array(matrix), fusor.asarray(x))


def mesh(side: int) -> Any:
    line = scipy.sparse.diags_array([-1.0, 2, -1], offsets=[-1, 0, 1], shape=(side, side))
    return scipy.sparse.kronsum(line, line, "csr").astype(np.float32)


def power_law(nodes: int, links: int) -> Any:
    ends = (rng.random((2, links)) ** 3 * nodes).astype(np.int32)
    return scipy.sparse.csr_array((np.ones(links, np.float32), tuple(ends)), (nodes, nodes))


def solve(n: int) -> Row:
    return dense("solve", positive(n, n), np.ones(n, np.float32))


ROWS: dict[str, Callable[[], Row]] = {
    "solve 2048": lambda: solve(2048),
    "solve 8192": lambda: solve(8192),
    "cholesky 2048": lambda: dense("cholesky", positive(2048, 2048)),
    "cholesky 8192": lambda: dense("cholesky", positive(8192, 8192)),
    "eigh 1024": lambda: dense("eigh", positive(1024, 1024)),
    "svd 1024": lambda: dense("svd", rng.standard_normal((1024, 1024), np.float32)),
    "small inv": lambda: dense("inv", positive(10**6, 3, 3)),
    "small eigh": small_eigh,
    "mesh": lambda: product(mesh(2000)),
    "power law": lambda: product(power_law(10**6, 2 * 10**7)),
}


def main(*names: str) -> None:
    print(f"| Task | PyTorch / {scientific}, ms | {' | '.join(BACKENDS)} |\n|---|--:|{'--:|' * len(BACKENDS)}")
    for name, set_up in ROWS.items():
        if names and not any(part in name for part in names):
            continue
        peers, make = set_up()
        expected, theirs, cells = first(peers[0]()).abs().cpu().numpy(), list(map(milliseconds, peers)), []
        for backend in BACKENDS:
            fusor.set_backend(backend)
            work = make()
            found = np.abs(np.asarray(first(work())))
            if "svd" not in name and not np.allclose(found, expected, atol=1e-3 * expected.max()):
                sys.exit(f"{name}: the answer on {backend} is not PyTorch's")
            ours = milliseconds(work)
            cells.append(f"{ours:.3g} ({min(theirs) / ours:.2f}×)")
        print(f"| {name} | {' / '.join(f'{own:.3g}' for own in theirs)} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main(*sys.argv[2:])
