"""Seeded random columns of every Arrow type, written to Parquet and read by the other libraries."""

import datetime as dt
import decimal
import math
import os
import random

import duckdb
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

ROWS = 120
SEED = os.environ.get("PROPERTY_SEED", "0")

FLAT = [
    pa.null(),
    pa.bool_(),
    *(pa.type_for_alias(f"{sign}int{bits}") for sign in ["", "u"] for bits in [8, 16, 32, 64]),
    pa.float16(),
    pa.float32(),
    pa.float64(),
    pa.decimal32(9, 2),
    pa.decimal64(18, 2),
    pa.decimal128(38, 4),
    pa.decimal256(30, 1),
    pa.date32(),
    pa.date64(),
    *(pa.time32(unit) for unit in ["s", "ms"]),
    *(pa.time64(unit) for unit in ["us", "ns"]),
    *(pa.timestamp(unit) for unit in ["s", "ms", "us", "ns"]),
    pa.timestamp("s", "Europe/Oslo"),
    pa.timestamp("us", "+05:30"),
    *(pa.duration(unit) for unit in ["s", "ms", "us", "ns"]),
    pa.string(),
    pa.large_string(),
    pa.string_view(),
    pa.binary(),
    pa.large_binary(),
    pa.binary_view(),
    pa.binary(3),
]


class Column:
    """An array, and the values that a reader should find in it."""

    def __init__(self, array, values):
        self.array, self.values = array, values


def value_of(kind, rng):
    types = pa.types
    if types.is_null(kind) or rng.random() < 0.15:
        return None
    if types.is_boolean(kind):
        return rng.random() < 0.5
    if types.is_integer(kind):
        least = -(2 ** (kind.bit_width - 1)) if types.is_signed_integer(kind) else 0
        return least + rng.choice([0, 2**kind.bit_width - 1, rng.getrandbits(kind.bit_width)])
    if types.is_floating(kind):
        return rng.choice([math.nan, -math.inf, 0.0, rng.randint(-99, 99) / 4])
    if types.is_decimal(kind):
        digits = rng.randint(1 - 10**kind.precision, 10**kind.precision - 1)
        return decimal.Decimal(f"{digits}e-{kind.scale}")
    moment = dt.datetime(2000, 1, 1) + dt.timedelta(seconds=rng.randint(-(10**9), 10**9))
    if types.is_date(kind):
        return moment.date()
    if types.is_time(kind):
        return moment.time()
    if types.is_timestamp(kind):
        return moment.replace(tzinfo=dt.UTC) if kind.tz else moment
    if types.is_duration(kind):
        return dt.timedelta(seconds=rng.randint(-(10**6), 10**6))
    if types.is_fixed_size_binary(kind):
        return rng.randbytes(kind.byte_width)
    text = "".join(rng.choices("abé", k=rng.choice([0, 3, 30])))
    return text if "string" in str(kind) else text.encode()


def flat(kind):
    def make(rows, rng):
        values = [value_of(kind, rng) for _ in range(rows)]
        return Column(pa.array(values, kind), values)

    return make


def dictionary(inner):
    def make(rows, rng):
        values = inner(100, rng)
        keys = [rng.choice([None, *range(100)]) for _ in range(rows)]
        array = pa.DictionaryArray.from_arrays(pa.array(keys, pa.int8()), values.array)
        return Column(array, [None if key is None else values.values[key] for key in keys])

    return make


def runs(inner):
    def make(rows, rng):
        values = inner((rows + 1) // 2, rng)
        ends = pa.array([min(rows, end) for end in range(2, rows + 2, 2)], pa.int32())
        array = pa.RunEndEncodedArray.from_arrays(ends, values.array)
        return Column(array, [values.values[row // 2] for row in range(rows)])

    return make


def nested(build, shape, width=2):
    """`build` makes the array from `width` items a row, and `shape` a row's value from its items."""

    def around(inner):
        def make(rows, rng):
            items = inner(width * rows, rng)
            nulls = [rng.random() < 0.15 for _ in range(rows)]
            offsets = list(range(0, width * rows + 1, width))
            values = [shape(items.values[at : at + width]) for at in offsets[:-1]]
            array = build(offsets, items.array, pa.array(nulls, pa.bool_()))
            return Column(
                array, [None if null else v for null, v in zip(nulls, values, strict=True)]
            )

        return make

    return around


def views(kind):
    return lambda at, items, mask: kind.from_arrays(at[:-1], [2] * len(mask), items, mask=mask)


def map_of(at, items, mask):
    return pa.MapArray.from_arrays(
        at, pa.array(["a", "b"] * len(mask), pa.string()), items, mask=mask
    )


WRAPPERS = {
    "plain": lambda inner: inner,
    "dictionary": dictionary,
    "runs": runs,
    "list": nested(lambda at, items, mask: pa.ListArray.from_arrays(at, items, mask=mask), list),
    "large": nested(
        lambda at, items, mask: pa.LargeListArray.from_arrays(at, items, mask=mask), list
    ),
    "view": nested(views(pa.ListViewArray), list),
    "large_view": nested(views(pa.LargeListViewArray), list),
    "fixed": nested(
        lambda _, items, mask: pa.FixedSizeListArray.from_arrays(items, 2, mask=mask), list
    ),
    "struct": nested(
        lambda _, items, mask: pa.StructArray.from_arrays([items], ["a"], mask=mask),
        lambda items: {"a": items[0]},
        width=1,
    ),
    "map": nested(map_of, lambda items: dict(zip("ab", items, strict=True))),
}


def comparable(value):
    """Irons out how the libraries show NaN, maps and fixed lists in Python."""
    match value:
        case float() if math.isnan(value):
            return "NaN"
        case [("a", _), ("b", _)]:
            return comparable(dict(value))
        case [{"key": _}, *_]:
            return comparable({entry["key"]: entry["value"] for entry in value})
        case list() | tuple():
            return [comparable(item) for item in value]
        case dict():
            return {key: comparable(item) for key, item in value.items()}
    return value


def check(sql, makers, rng, options=""):
    chunks = [{name: make(ROWS // 2, rng) for name, make in makers.items()} for _ in range(2)]
    keys = [range(ROWS - 1, ROWS // 2 - 1, -1), range(ROWS // 2 - 1, -1, -1)]
    batches = [
        pa.record_batch({"k": list(k)} | {name: column.array for name, column in chunk.items()})
        for k, chunk in zip(keys, chunks, strict=True)
    ]
    sql.session.register("t", pa.Table.from_batches(batches))
    copy = f"COPY (SELECT * FROM t ORDER BY k) TO 'out.parquet' OPTIONS (max_row_group_size 80{options})"
    assert sql.session.sql(copy).gpu_rows == ROWS
    readers = {
        "pyarrow": pq.read_table("out.parquet").to_pydict(),
        "Polars": pl.read_parquet("out.parquet").to_dict(as_series=False),
        "DuckDB": duckdb.sql("FROM 'out.parquet'").to_arrow_table().to_pydict(),
        "ours": sql("SELECT * FROM 'out.parquet'").to_pydict(),
    }
    wrong = [
        (reader, name)
        for name in makers
        for reader, columns in readers.items()
        # Parquet has no type for a duration, so DuckDB shows its count.
        if not (reader == "DuckDB" and "duration" in name)
        and comparable(columns[name])
        != comparable((chunks[0][name].values + chunks[1][name].values)[::-1])
    ]
    assert not wrong


@pytest.fixture
def gpu_sql(sql):
    sql("SET gpu_sort.mode = 'require'")
    return sql


@pytest.mark.parametrize("wrapper", WRAPPERS)
def test_every_type_in_every_wrapper(gpu_sql, wrapper):
    makers = {str(kind): WRAPPERS[wrapper](flat(kind)) for kind in FLAT}
    check(gpu_sql, makers, random.Random(SEED + wrapper))


@pytest.mark.parametrize("options", ["", ", allow_single_file_parallelism false"])
def test_wrappers_in_each_other(gpu_sql, options):
    rng = random.Random(SEED)
    makers = {}
    for outer, wrap_outer in WRAPPERS.items():
        for inner, wrap_inner in WRAPPERS.items():
            # Arrow has no dictionary right in a dictionary, nor runs in runs.
            if outer != inner or outer not in ["dictionary", "runs"]:
                kind = rng.choice(FLAT)
                makers[f"{outer} {inner} {kind}"] = wrap_outer(wrap_inner(flat(kind)))
    check(gpu_sql, makers, rng, options)


@pytest.mark.parametrize(
    "array",
    [
        pa.UnionArray.from_sparse(pa.array([0], pa.int8()), [pa.array([1])]),
        pa.array([{}], pa.struct([])),
        pa.array([100], pa.decimal128(5, -2)),
        pa.array([1], pa.int64()).view(pa.date64()),
        pa.array([2**62], pa.timestamp("s")),
        pa.array([(0, 0, 1)], pa.month_day_nano_interval()),
        pa.array([10**45], pa.decimal256(50, 0)),
    ],
    ids=lambda array: str(array.type),
)
def test_what_parquet_cannot_hold_is_refused_by_name(sql, array):
    sql.session.register("t", pa.table({"k": [1], "odd": array}))
    with pytest.raises(RuntimeError, match="column 'odd'"):
        sql("COPY (SELECT * FROM t ORDER BY k) TO 'out.parquet'")
    assert not os.listdir()


@pytest.mark.parametrize("inner", [flat(pa.int64()), flat(pa.string()), runs(flat(pa.int64()))])
def test_short_chunks_with_full_dictionaries(either_sql, inner):
    rng = random.Random(SEED)
    chunks = [dictionary(inner)(90, rng) for _ in range(4)]
    columns = {"k": range(360), "c": pa.chunked_array([chunk.array for chunk in chunks])}
    either_sql.session.register("t", pa.table(columns))
    either_sql("SET datafusion.execution.batch_size = 64")
    either_sql("COPY (SELECT * FROM t ORDER BY k) TO 'out.parquet'")
    expected = [value for chunk in chunks for value in chunk.values]
    assert pq.read_table("out.parquet")["c"].to_pylist() == expected
