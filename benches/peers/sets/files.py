"""Sorts from Parquet to Parquet."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from ..cases import MILLION, File, Rewrite, Set
from . import data

EVENT_GROUPS = 20


def events(rng: np.random.Generator, first: int, rows: int) -> pa.Table:
    """Part of a web log, in time order."""
    offsets = data.list_offsets(rng, rows)

    def popular(skew: float, values: int) -> pa.Array:
        return data.text(rng.zipf(skew, rows) % values)

    micros = 1.79e15 + (first + np.arange(rows)) * 4000 + rng.integers(0, 4000, rows)
    return pa.table(
        {
            "at": pa.array(micros.astype(np.int64), pa.timestamp("us", "UTC")),
            "user_id": rng.integers(0, 2 * rows, rows),
            "url": data.with_slashes(
                "https://shop.example/c", popular(1.3, 5000), "item", popular(1.1, 10**7)
            ),
            "agent": data.with_slashes("Mozilla/5.0 (X11; Linux x86_64) Build", popular(1.5, 300)),
            "status": rng.choice(np.array([200, 200, 200, 304, 404, 500], np.int16), rows),
            "seconds": pa.array(rng.lognormal(size=rows).round(3), mask=rng.random(rows) < 0.1),
            "tags": pa.ListArray.from_arrays(offsets, data.text(rng.integers(0, 200, offsets[-1]))),
            "place": pa.StructArray.from_arrays(
                [rng.normal(*shape, rows).astype(np.float32) for shape in [(48, 5), (9, 9)]],
                ["lat", "lon"],
            ),
        }
    )


def write_events(path: Path, scale: float) -> None:
    rng, rows = data.random(), int(MILLION * scale)
    group = events(rng, 0, rows)
    with pq.ParquetWriter(path, group.schema, compression="zstd") as writer:
        writer.write_table(group)
        for index in range(1, EVENT_GROUPS):
            writer.write_table(events(rng, index * rows, rows))


def write_lineitem(path: Path, scale: float) -> None:
    data.write_lineitem(path, 5 * scale)


FILES = [
    File("lineitem", ["l_shipdate", "l_partkey"], write_lineitem),
    File("events", ["user_id", "at"], write_events),
]

SET = Set(
    "files",
    rewrites=[Rewrite(file, codec) for file in FILES for codec in ("snappy", "zstd")],
    limit=12,
)
