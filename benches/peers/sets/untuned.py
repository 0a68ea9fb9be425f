"""Tables of the kinds that break sorts which were tuned on random numbers."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.random import Generator

from ..cases import MILLION, Set, Sort, Table
from . import data

ROWS = 10 * MILLION
EIGHT_KEYS = ["k", *(f"c{column}" for column in range(1, 8))]


def by_key(name: str, keys: Callable[[Generator, int], Any], rows: int = ROWS) -> Sort:
    """A sort of these keys, with an i64 payload."""
    return Sort(name, Table(name, rows, lambda rows: data.numbered(keys(data.random(), rows))))


def nearly_sorted(rng: Generator, rows: int) -> Any:
    return np.where(rng.random(rows) < 0.01, rng.integers(0, rows, rows), np.arange(rows))


def mostly_null(rng: Generator, rows: int) -> pa.Array:
    return pa.array(data.random_i64(rng, rows), mask=rng.random(rows) < 0.95)


def uuids(rng: Generator, rows: int) -> pa.Array:
    digits = np.frombuffer(b"0123456789abcdef", np.uint8)
    letters = digits[rng.integers(0, 16, (rows, 36), np.uint8)]
    letters[:, [8, 13, 18, 23]] = ord("-")
    fixed = pa.Array.from_buffers(pa.binary(36), rows, [None, pa.py_buffer(letters)])
    return fixed.cast(pa.binary()).cast(pa.string())


def long_prefix(rng: Generator, rows: int) -> pa.Array:
    return data.with_slashes("prefix" * 1707, uuids(rng, rows))


def dictionary(rng: Generator, rows: int) -> pa.Array:
    names = [f"name {number:x}" for number in rng.integers(0, 2**63, 10_000)]
    return pa.DictionaryArray.from_arrays(rng.integers(0, len(names), rows, np.int32), names)


def i32_columns(count: int, end: int) -> Callable[[int], pa.Table]:
    def generate(rows: int) -> pa.Table:
        rng, names = data.random(), ["k", *(f"c{column}" for column in range(1, count))]
        return pa.table({name: rng.integers(0, end, rows, np.int32) for name in names})

    return generate


def list_payload(rows: int) -> pa.Table:
    rng = data.random()
    offsets = data.list_offsets(rng, rows)
    lists = pa.ListArray.from_arrays(offsets, np.arange(offsets[-1], dtype=np.int32))
    return pa.table({"k": rng.integers(0, 2**31, rows, np.int32), "v": lists})


SET = Set(
    "untuned",
    [
        by_key("sorted", lambda _, rows: np.arange(rows)),
        by_key("reversed", lambda _, rows: -np.arange(rows)),
        by_key("nearly_sorted", nearly_sorted),
        by_key("16_values", lambda rng, rows: rng.integers(0, 16, rows) * 0x0123_4567_89AB_CDEF),
        by_key("zipf", lambda rng, rows: (rows ** rng.random(rows)).astype(np.int64)),
        by_key("mostly_null", mostly_null),
        by_key("uuids", uuids),
        by_key("1kB_strings_1M", lambda rng, rows: pc.binary_repeat(uuids(rng, rows), 28), MILLION),
        by_key("equal_strings_1M", lambda _, rows: pa.repeat("equal" * 20, rows), MILLION),
        by_key("10kB_prefix_100K", long_prefix, 100_000),
        by_key("dictionary_keys", dictionary),
        Sort("eight_keys", Table("eight_keys", ROWS, i32_columns(8, 10)), EIGHT_KEYS),
        Sort("100_columns_2M", Table("100_columns", 2 * MILLION, i32_columns(100, 2**31))),
        Sort("list_payload", Table("list_payload", ROWS, list_payload)),
    ],
    engines=[*Set.engines, "ours-sort"],
)
