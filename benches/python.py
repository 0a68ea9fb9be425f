"""Times `sort` against Polars, from a Polars frame to a Polars frame.

Needs: pip install ./python numpy polars
"""

import argparse
import time
from collections.abc import Callable

import datafusion_gpu_sort as gpu
import numpy as np
import polars as pl


def best_of(runs: int, work: Callable[[], object]) -> float:
    """The shortest time in milliseconds, not counting that of freeing the result."""
    times = []
    for _ in range(runs):
        start = time.perf_counter()
        result = work()
        times.append(time.perf_counter() - start)
        del result
    return 1000 * min(times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=100_000_000)
    parser.add_argument("--runs", type=int, default=5)
    args = parser.parse_args()

    keys = np.random.default_rng(0).integers(-(2**63), 2**63 - 1, args.rows)
    frame = pl.DataFrame({"k": keys, "v": np.arange(args.rows)})
    result = gpu.sort(frame, "k", mode="require")
    if not pl.DataFrame(result).equals(frame.sort("k", maintain_order=True)):
        raise SystemExit("the two sorts disagree")

    def sort() -> pl.DataFrame:
        return pl.DataFrame(gpu.sort(frame, "k", mode="require"))

    theirs, ours = best_of(args.runs, lambda: frame.sort("k")), best_of(args.runs, sort)
    way_back = best_of(args.runs, lambda: pl.DataFrame(result))
    arg_sort = best_of(args.runs, frame["k"].arg_sort)
    indices = best_of(args.runs, lambda: gpu.sort_indices(frame, "k", mode="require"))
    print(f"{args.rows:,} rows of a random i64 key and an i64 payload, Polars {pl.__version__}")
    print(f"DataFrame.sort   {theirs:8.1f} ms")
    print(f"sort             {ours:8.1f} ms, {theirs / ours:.1f} times as fast")
    print(f"  the way back   {way_back:8.1f} ms, in {pl.DataFrame(result).n_chunks()} chunks")
    print(f"Series.arg_sort  {arg_sort:8.1f} ms")
    print(f"sort_indices     {indices:8.1f} ms, {arg_sort / indices:.1f} times as fast")


if __name__ == "__main__":
    main()
