"""The large sorts whose geometric mean is the headline."""

from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from ..cases import MILLION, Query, Set, Sort, Table
from . import data


def floats(rows: int) -> pa.Table:
    rng = data.random()
    return data.numbered(pa.array(rng.normal(size=rows), mask=rng.random(rows) < 0.05))


def urls(rows: int) -> pa.Table:
    rng = data.random()
    section, item = (data.text(rng.integers(0, end, rows)) for end in (1000, 10**12))
    return data.numbered(
        data.with_slashes("https://www.example.com/catalog", section, "item", item)
    )


def groups(rows: int) -> pa.Table:
    rng = data.random()
    return pa.table(
        {"g": rng.integers(0, rows // 100, rows).astype(np.int32), "k": rng.random(rows)}
    )


def lineitem(rows: int) -> pa.Table:
    with TemporaryDirectory() as folder:
        path = Path(folder, "lineitem.parquet")
        data.write_lineitem(path, rows / data.LINEITEM_ROWS)
        return pq.read_table(path)


PAIRS = Table("i64_100M", 100 * MILLION, data.integer_pairs)
GROUPS = Table("groups", 50 * MILLION, groups)
LINEITEM = Table("lineitem", 5 * data.LINEITEM_ROWS, lineitem)
FOUR_KEYS = ["l_linenumber", "l_partkey", "l_suppkey", "l_orderkey"]

SET = Set(
    "headline",
    [
        Sort("i64_1M", Table("i64_1M", MILLION, data.integer_pairs)),
        Sort("i64_10M", Table("i64_10M", 10 * MILLION, data.integer_pairs)),
        Sort("i64_100M", PAIRS),
        Sort("limit_1M_of_100M", PAIRS, limit=MILLION),
        Sort("f64_nulls_100M", Table("floats", 100 * MILLION, floats)),
        Sort("url_20M", Table("urls", 20 * MILLION, urls)),
        Sort("two_keys_50M", GROUPS, ["g", "k"]),
        Query(
            "window_50M",
            GROUPS,
            "SELECT g, k, row_number() OVER (PARTITION BY g ORDER BY k) FROM t",
            lambda t: t.with_columns(number=pl.col("k").rank("ordinal").over("g")),
        ),
        Sort("lineitem_four_keys", LINEITEM, FOUR_KEYS, FOUR_KEYS),
        Sort("lineitem_comment", LINEITEM, ["l_comment"], ["l_comment", "l_orderkey"]),
        Sort("lineitem_all_columns", LINEITEM, ["l_shipdate", "l_partkey"]),
    ],
    runs=3,
)
