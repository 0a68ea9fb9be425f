"""Times the peers on a billion rows of an i64 key and payload, for comparison with large.rs.

Polars starts from a frame in memory. DuckDB makes its input as it goes and streams its output.
Needs: pip install duckdb numpy polars pyarrow
"""

import argparse
import tempfile
import time

import duckdb
import numpy as np
import polars as pl


def polars_seconds(rows: int) -> float:
    payload = pl.Series(np.arange(rows))
    frame = pl.DataFrame({"v": payload}).with_columns(k=pl.col("v").hash().reinterpret(signed=True))
    start = time.perf_counter()
    result = frame.sort("k")
    elapsed = time.perf_counter() - start
    assert result.height == rows
    return elapsed


def duckdb_seconds(rows: int, memory_limit: str) -> float:
    # One range is scanned by one thread, so there is one for each core.
    ranges = " UNION ALL ".join(f"FROM range({part}, {rows}, 16)" for part in range(16))
    sql = f"SELECT hash(range) AS k, range AS v FROM ({ranges}) ORDER BY k"
    with tempfile.TemporaryDirectory() as directory:
        connection = duckdb.connect(
            config={"memory_limit": memory_limit, "temp_directory": directory}
        )
        start = time.perf_counter()
        received = sum(batch.num_rows for batch in connection.sql(sql).to_arrow_reader())
        elapsed = time.perf_counter() - start
        connection.close()
    assert received == rows
    return elapsed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=1.0, help="shrinks the table")
    rows = int(1e9 * parser.parse_args().scale)
    print(f"polars: {polars_seconds(rows):.2f} s", flush=True)
    for limit in ["100GiB", "4GiB"]:
        print(f"duckdb within {limit}: {duckdb_seconds(rows, limit):.2f} s", flush=True)


if __name__ == "__main__":
    main()
