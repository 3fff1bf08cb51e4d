"""Times factorisations, sparse products and attention against SciPy and PyTorch on the CPU: algebra.py [ROW...]"""

import sys
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.linalg
import scipy.sparse
import torch

import fusor

Work = Callable[[], Any]
rng = np.random.default_rng(0)


def first(result: Any) -> Any:
    return result[0] if isinstance(result, tuple) else result


def milliseconds(work: Work) -> float:
    """The least of several runs. A rest before them lets other libraries' threads stop spinning."""
    time.sleep(0.3)
    times: list[float] = []
    while len(times) < 2 or (len(times) < 20 and sum(times) < 1):
        start, result = time.perf_counter(), first(work())
        if isinstance(result, fusor.ndarray):
            fusor.eval(result)
        times.append(time.perf_counter() - start)
    return min(times) * 1e3


def dense(name: str, *operands: Any, scipys: Callable[..., Any] | None = None) -> list[Work]:
    ours, theirs = [fusor.asarray(own) for own in operands], [torch.from_numpy(own) for own in operands]
    return [
        lambda: getattr(fusor.linalg, name)(*ours),
        lambda: getattr(torch.linalg, name)(*theirs),
        lambda: (scipys or getattr(np.linalg, name))(*operands),
    ]


def positive(*shape: int) -> Any:
    a = rng.standard_normal(shape, np.float32)
    return a @ a.mT / shape[-1] + np.eye(shape[-1], dtype=np.float32)


def product(matrix: Any) -> list[Work]:
    x, ours = rng.standard_normal(matrix.shape[1], np.float32), fusor.sparse.csr_array(matrix)
    theirs, vectors = (
        torch.sparse_csr_tensor(matrix.indptr, matrix.indices, matrix.data),
        (fusor.asarray(x), torch.from_numpy(x)),
    )
    return [lambda: ours @ vectors[0], lambda: theirs @ vectors[1], lambda: matrix @ x]


def mesh(side: int) -> Any:
    line = scipy.sparse.diags_array([-1.0, 2, -1], offsets=[-1, 0, 1], shape=(side, side))
    return scipy.sparse.kronsum(line, line, "csr").astype(np.float32)


def power_law(nodes: int, links: int) -> Any:
    ends = (rng.random((2, links)) ** 3 * nodes).astype(np.int32)
    return scipy.sparse.csr_array((np.ones(links, np.float32), tuple(ends)), (nodes, nodes))


def solve(n: int) -> list[Work]:
    return dense("solve", positive(n, n), np.ones(n, np.float32))


def cholesky(n: int) -> list[Work]:
    return dense("cholesky", positive(n, n), scipys=lambda a: scipy.linalg.cholesky(a, True))


def attention(heads: int, tokens: int, causal: bool) -> list[Work]:
    x = rng.standard_normal((1, heads, tokens, 64), np.float32)
    ours, theirs = [fusor.asarray(x)] * 3, [torch.from_numpy(x)] * 3
    return [
        lambda: fusor.nn.attention(ours[0], ours[1], ours[2], causal=causal),
        lambda: torch.nn.functional.scaled_dot_product_attention(*theirs, is_causal=causal),
    ]


ROWS: dict[str, Callable[[], list[Work]]] = {
    "solve 2048": lambda: solve(2048),
    "solve 8192": lambda: solve(8192),
    "cholesky 2048": lambda: cholesky(2048),
    "cholesky 8192": lambda: cholesky(8192),
    "eigh 1024": lambda: dense("eigh", positive(1024, 1024), scipys=scipy.linalg.eigh),
    "svd 1024": lambda: dense("svd", rng.standard_normal((1024, 1024), np.float32), scipys=scipy.linalg.svd),
    "small inv": lambda: dense("inv", positive(10**6, 3, 3)),
    "small eigh": lambda: dense("eigh", positive(10**6, 3, 3)),
    "mesh": lambda: product(mesh(2000)),
    "power law": lambda: product(power_law(10**6, 2 * 10**7)),
    "attention": lambda: attention(96, 512, causal=False),
    "causal attention": lambda: attention(8, 4096, causal=True),
}


def main(*names: str) -> None:
    fusor.set_backend("cpu")
    print("| Task | PyTorch / SciPy, ms | fusor, ms | Ratio |\n|---|--:|--:|--:|")
    for name, set_up in ROWS.items():
        if names and not any(part in name for part in names):
            continue
        works = set_up()
        found, expected = (np.abs(np.asarray(first(work()))) for work in works[:2])
        if "svd" not in name and not np.allclose(found, expected, atol=1e-3 * expected.max()):
            sys.exit(f"{name}: fusor's answer is not PyTorch's")
        ours, *peers = map(milliseconds, works)
        others = " / ".join(f"{own:.1f}" for own in peers)
        print(f"| {name} | {others} | {ours:.1f} | {min(peers) / ours:.2f}× |", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
