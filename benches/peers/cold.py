"""Times a sorted COPY as a whole process: from an empty kernel cache, and after `check`."""

import argparse
import os
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

import pyarrow.parquet as pq

from . import verify
from .engines import copy_statement
from .sets import data

KEYS = ["l_shipdate", "l_partkey"]
ROWS_AT_SCALE_1 = 6_000_000
RUNS = 3


class Sorts:
    """The processes that sort one file."""

    def __init__(self, shell: str, source: Path) -> None:
        self.shell, self.source, self.target = shell, source, source.with_name("sorted.parquet")

    def by_shell(self, mode: str, cache: Path) -> float:
        copy = f"{copy_statement(self.source, self.target, KEYS)} OPTIONS (compression 'snappy')"
        return self.timed([self.shell, "-c", f"SET gpu_sort.mode = '{mode}'", copy], cache)

    def by_duckdb(self, cache: Path) -> float:
        module = [sys.executable, "-m", f"{__package__}.rewrite", "duckdb", ",".join(KEYS)]
        return self.timed([*module, "snappy", str(self.source), str(self.target)], cache)

    def timed(self, command: Sequence[str], cache: Path) -> float:
        self.target.unlink(missing_ok=True)
        return seconds_of(command, cache)

    def verify(self) -> None:
        verify.check_file(self.target, KEYS, verify.expected_file(self.source))


def seconds_of(command: Sequence[str], cache: Path) -> float:
    # NVIDIA's compiler has a cache of its own.
    variables = {**os.environ, "XDG_CACHE_HOME": str(cache), "CUDA_CACHE_PATH": str(cache)}
    start = time.perf_counter()
    subprocess.run(command, env=variables, check=True, capture_output=True)
    return time.perf_counter() - start


def write_source(path: Path, rows: int) -> None:
    data.write_lineitem(path, max(rows / ROWS_AT_SCALE_1, 0.01))
    if rows < ROWS_AT_SCALE_1 / 100:
        pq.write_table(pq.read_table(path)[:rows], path)


def main() -> None:
    parser = argparse.ArgumentParser("python -m benches.peers.cold", description=__doc__)
    parser.add_argument("rows", type=int, nargs="+", help="about this many of TPC-H's lineitem")
    parser.add_argument("--shell", default="datafusion-gpu-cli")
    args = parser.parse_args()
    with TemporaryDirectory(dir="/dev/shm") as temporary:
        folder = Path(temporary)
        filled = folder / "filled"
        print(f"`check` took {seconds_of([args.shell, 'check'], filled):.1f} s.\n")
        print("| Rows, in ms | The mode `off` | From an empty cache | After `check` | DuckDB |")
        print("|---|--:|--:|--:|--:|")
        for rows in args.rows:
            source, empty = folder / "lineitem.parquet", folder / f"empty-{rows}"
            write_source(source, rows)
            sorts, runs = Sorts(args.shell, source), []
            for _ in range(RUNS):
                stock, duckdb = sorts.by_shell("off", empty), sorts.by_duckdb(empty)
                cold, warm = sorts.by_shell("auto", empty), sorts.by_shell("auto", filled)
                runs.append((stock, cold, warm, duckdb))
            sorts.verify()
            source.unlink()
            cells = (
                " / ".join(f"{each * 1e3:,.0f}" for each in side)
                for side in zip(*runs, strict=True)
            )
            print(f"| {rows:,} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
