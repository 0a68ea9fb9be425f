"""Times the `sort` command as a whole process, and measures its peak resident memory."""

import argparse
import os
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from concurrent.futures import Executor, ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from . import verify
from .cold import KEYS
from .engines import copy_statement
from .sets import data

WIDE_ROWS = 50_000_000
ROWS_IN_A_FILE = 1_000_000
DUCKDB = "import duckdb, sys; duckdb.connect().execute(sys.argv[1])"


def write_wide_file(path: Path, rows: int, seed: int) -> None:
    """A random key and 99 columns of 8 bytes a row: integers, floats and strings of four letters."""
    random = np.random.default_rng(seed)
    words = pa.array([f"{number:04}" for number in range(1000)])
    columns = {"key": pa.array(random.integers(0, 2**62, rows))}
    for number in range(99):
        codes = random.integers(0, 10 ** (1 + number // 3 % 3), rows)
        columns[f"c{number}"] = [pa.array(codes), pa.array(codes / 8), words.take(codes)][
            number % 3
        ]
    pq.write_table(pa.table(columns), path)


def measure(command: Sequence[str]) -> tuple[float, float]:
    """The seconds and the peak resident gigabytes."""
    start = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise ChildProcessError(f"{command} ended with wait status {status}")
    return time.perf_counter() - start, usage.ru_maxrss * 1024 / 1e9


def compare(
    commands: Mapping[str, Sequence[str]],
    source: Path,
    target: Path,
    keys: Sequence[str],
    runs: int,
    workers: Executor,
) -> None:
    expected = workers.submit(verify.expected_file, source).result()
    for name, command in commands.items():
        measured = []
        for _ in range(runs):
            target.unlink(missing_ok=True)
            measured.append(measure(command))
        workers.submit(verify.check_file, target, keys, expected).result()
        seconds, resident = zip(*measured, strict=True)
        print(f"| {name} | {min(seconds):.2f} | {max(resident):.2f} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser("python -m benches.peers.dataset", description=__doc__)
    parser.add_argument("case", choices=["wide", "lineitem"])
    parser.add_argument("--scale", type=float, default=1.0)
    parser.add_argument("--limit", default="4GiB", help="the memory limit for `wide`")
    parser.add_argument("--runs", type=int, default=1)
    parser.add_argument("--folder", default=".", help="on a disk, for the files and the spills")
    parser.add_argument("--shell", default="datafusion-gpu-cli")
    args = parser.parse_args()
    # A child starts with its parent's peak, so all that needs memory runs in processes of its own.
    workers = ProcessPoolExecutor(mp_context=get_context("spawn"), max_tasks_per_child=1)
    with workers, TemporaryDirectory(dir=args.folder) as temporary:
        folder = Path(temporary).absolute()
        source, target = folder / "part-*.parquet", folder / "sorted.parquet"
        keys = ["key"] if args.case == "wide" else KEYS
        sort = [args.shell, "sort", str(source), str(target), "--by", ",".join(keys)]
        copy = copy_statement(source, target, keys)
        if args.case == "wide":
            rows = int(WIDE_ROWS * args.scale)
            starts = range(0, rows, ROWS_IN_A_FILE)
            paths = [folder / f"part-{start}.parquet" for start in starts]
            counts = [min(ROWS_IN_A_FILE, rows - start) for start in starts]
            list(workers.map(write_wide_file, paths, counts, starts))
            settings = f"SET memory_limit = '{args.limit}'; SET temp_directory = '{folder}/spills'"
            commands = {
                "`sort`": [*sort, "--memory-limit", args.limit],
                "DuckDB": [sys.executable, "-c", DUCKDB, f"{settings}; {copy}"],
            }
        else:
            workers.submit(data.write_lineitem, folder / "part-0.parquet", 5 * args.scale).result()
            commands = {
                "`sort`": [*sort, "--compression", "snappy"],
                "`COPY`": [args.shell, "-qc", f"{copy} OPTIONS (compression 'snappy')"],
            }
        print("| Process | Seconds | Resident GB |\n|---|--:|--:|")
        compare(commands, source, target, keys, args.runs, workers)


if __name__ == "__main__":
    main()
