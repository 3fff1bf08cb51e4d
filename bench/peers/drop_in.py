"""Runs the NumPy programs with only the import changed: drop_in.py RESULTS.json DEVICE [PROGRAM...]

The sizes are those in a results.json of `cargo xtask bench programs`. The peer is NumPy on the CPU, and else CuPy.
"""

import json
import math
import pathlib
import statistics
import sys
import timeit
from typing import Any

import fusor
from libraries import CuPy, Library
from peers import Peer


class Fusor(Library):
    def __init__(self, device: str) -> None:
        fusor.set_device(device)
        self.xp, self.erf, self.version = fusor, fusor.special.erf, fusor.__version__

    def wait(self, result: Any) -> None:
        fusor.eval(*(own for own in fusor.tree.leaves(result) if isinstance(own, fusor.ndarray)))
        fusor.sync()


def host_microseconds() -> float:
    """The time of an operation on a few elements, with its share of planning and running."""
    setup = "x = fusor.ones(16)"
    loop = "x = x + 0.001 * x * (1.0 - x) * (x - 0.3)"
    return min(timeit.repeat(loop, setup, number=50_000, repeat=5, globals=globals())) / 50_000 / 6 * 1e6


def main(results: str, device: str, *names: str) -> None:
    races = json.loads(pathlib.Path(results).read_text(encoding="utf-8"))["races"]
    size = "cpu" if device == "cpu" else "gpu"
    jobs = [row["job"] for race in races if race["size"] == size for row in race["programs"]["rows"]]
    peers = Peer(Library(False) if device == "cpu" else CuPy(True)), Peer(Fusor(device))
    ratios = {}
    print("| Program | Peer, ms | fusor, ms | Ratio |\n|---|--:|--:|--:|")
    for job in jobs:
        if job["is_differentiated"] or (names and job["name"] not in names):
            continue
        theirs, ours = (peer.time_program(job) for peer in peers)
        if not math.isclose(ours["checksum"], theirs["checksum"], rel_tol=1e-10 if job["is_f64"] else 1e-4):
            sys.exit(f"{job['name']}: the checksum is {ours['checksum']}, and the peer's is {theirs['checksum']}")
        ratios[job["name"]] = theirs["ms"] / ours["ms"]
        print(f"| {job['name']} | {theirs['ms']:.1f} | {ours['ms']:.1f} | {ratios[job['name']]:.2f}× |", flush=True)
    worst = min(ratios, key=ratios.__getitem__)
    print(
        f"\nGeometric mean {statistics.geometric_mean(ratios.values()):.2f}×; the worst is {worst} at {ratios[worst]:.2f}×."
    )
    print(f"An operation takes {host_microseconds():.2f} µs.")


if __name__ == "__main__":
    main(*sys.argv[1:])
