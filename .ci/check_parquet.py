"""Checks the files that the commands of docs/parquet.md wrote here, and the progress line."""

import os
import pty
import subprocess
from contextlib import suppress
from itertools import pairwise
from pathlib import Path

import duckdb
import pyarrow.parquet as pq

KEYS = ["l_shipdate", "l_partkey"]


def check_order(files: list[Path]) -> None:
    """Each file is in order for both readers, says so, and lies wholly after the one before."""
    ranges = []
    for path in files:
        file = pq.ParquetFile(path)
        keys = [tuple(row.values()) for row in file.read(columns=KEYS).to_pylist()]
        assert keys == sorted(keys), path
        assert duckdb.read_parquet(str(path)).select(*KEYS).fetchall() == keys, path
        for group in range(file.num_row_groups):
            sorting = file.metadata.row_group(group).sorting_columns
            assert [file.schema.column(key.column_index).name for key in sorting] == KEYS, path
        ranges.append((keys[0], keys[-1]))
    assert all(earlier[1] < later[0] for earlier, later in pairwise(ranges)), ranges


def check_rows(pattern: str) -> None:
    source = duckdb.read_parquet("lineitem.parquet")
    written = duckdb.read_parquet(pattern, hive_partitioning=True).select(*source.columns)
    by_row = "l_orderkey, l_linenumber"
    assert written.order(by_row).fetchall() == source.order(by_row).fetchall(), pattern


def check_files() -> None:
    check_order([Path("sorted.parquet")])
    check_rows("sorted.parquet")

    ranges = sorted(Path("ranges").iterdir())
    assert len(ranges) == 4, ranges
    check_order(ranges)
    check_rows("ranges/*.parquet")

    modes = list(Path("by_mode").iterdir())
    assert len(modes) == 7, modes
    for mode in modes:
        check_order(sorted(mode.iterdir()))
    check_rows("by_mode/*/*.parquet")
    assert pq.read_table("by_mode").num_rows == pq.read_metadata("lineitem.parquet").num_rows


def slow_sort(stderr: int) -> subprocess.Popen[bytes]:
    """A sort that the emulated link stretches to seconds."""
    query = "SELECT l_orderkey, l_comment FROM 'lineitem.parquet' ORDER BY l_comment"
    command = ["datafusion-gpu-cli", "--format=csv", "-c", "SET gpu_sort.mode = 'require'", query]
    env = os.environ | {"EMULATOR_LINK": "4000000", "TERM": "xterm"}
    with Path("printed").open("wb") as stdout:
        return subprocess.Popen(command, stdout=stdout, stderr=stderr, env=env)


def check_progress() -> None:
    screen, terminal = pty.openpty()
    shell = slow_sort(terminal)
    os.close(terminal)
    shown = b""
    with suppress(OSError):  # The end of a terminal's output.
        while more := os.read(screen, 4096):
            shown += more
    assert shell.wait() == 0, shown
    assert b"60,175 rows" in shown, shown
    assert b"\x1b[2K60175 row(s)" in shown, "the line is erased before the count"
    assert b"\x1b" not in Path("printed").read_bytes()

    shell = slow_sort(subprocess.PIPE)
    assert b"\x1b" not in shell.communicate()[1]
    assert shell.returncode == 0


if __name__ == "__main__":
    check_files()
    check_progress()
