"""Checks an answer without sorting again: a digest of its rows, and their order."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import duckdb
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from .cases import Case, Query, Sort
from .engines.duckdb import connect
from .engines.polars import frame_of, table_of

TOLERANCE = 1e-6
"""For the sum of the differences in a rounded column, over all its rows."""
SLICE_ROWS = 1 << 18


class WrongAnswer(Exception):
    pass


@dataclass(frozen=True)
class Digest:
    """It does not depend on the order of the rows, and changes if a value leaves its row."""

    types: list[str]
    """What the columns were cast to, since engines choose different widths."""
    rows: int
    hash: int
    rounded_sum: float | None
    """The sum of a rounded column, with each value weighted by the hash of the rest of its row."""


def digest(rows: duckdb.DuckDBPyRelation, rounded: bool, types: list[str] | None = None) -> Digest:
    types = types or [str(each) for each in rows.types]
    if len(rows.types) != len(types):
        raise WrongAnswer(f"it has {len(rows.types)} columns, not {len(types)}")
    columns = [f"#{place}::{each}" for place, each in enumerate(types, 1)]
    last = columns.pop() if rounded else "NULL::DOUBLE"
    hashed = rows.select(f"hash({', '.join(columns)}) AS h, {last} AS x")
    totals = hashed.aggregate("count(*), sum(h), fsum(x * (h / 2 ** 63 - 1))")
    return Digest(types, *totals.fetchall()[0])


def compare(rows: duckdb.DuckDBPyRelation, expected: Digest) -> None:
    actual = digest(rows, expected.rounded_sum is not None, expected.types)
    if actual.rows != expected.rows:
        raise WrongAnswer(f"it has {actual.rows} rows, not {expected.rows}")
    error = abs((actual.rounded_sum or 0) - (expected.rounded_sum or 0))
    if actual.hash != expected.hash or not error <= TOLERANCE:
        raise WrongAnswer("its rows differ")


def scan(table: pa.Table) -> duckdb.DuckDBPyRelation:
    """The table with names by place, since engines name columns and struct fields differently."""
    table = table.flatten()
    table = table.rename_columns([f"c{place}" for place in range(table.num_columns)])
    return connect().from_arrow(table.to_reader(SLICE_ROWS))


def check_order(keys: pa.Table) -> None:
    """Checks that the rows ascend, with nulls last."""

    def ascends(start: int) -> bool:
        in_order = pa.scalar(True)
        for key in reversed(keys.slice(start, SLICE_ROWS + 1).columns):
            if pa.types.is_dictionary(key.type):
                chunks = [
                    each.dictionary.cast(pa.string()).take(each.indices) for each in key.chunks
                ]
                key = pa.chunked_array(chunks)
            elif key.type == pa.string_view():
                key = key.cast(pa.large_string())
            a, b = key[:-1], key[1:]
            less = pc.coalesce(pc.less(a, b), a.is_valid())
            equal = pc.coalesce(pc.equal(a, b), pc.and_(a.is_null(), b.is_null()))
            in_order = pc.or_(less, pc.and_(equal, in_order))
        return bool(pc.all(in_order).as_py())

    with ThreadPoolExecutor() as threads:
        if not all(threads.map(ascends, range(0, len(keys) - 1, SLICE_ROWS))):
            raise WrongAnswer("its rows are out of order")


def expected_answer(case: Case, table: pa.Table) -> Digest:
    """A full sort has the rows of its input. Any other answer must be the one that Polars gives."""
    if isinstance(case, Query):
        answer = table_of(case.polars(frame_of(table).lazy()).collect())
        return digest(scan(answer), case.rounded)
    rows = table.select(case.columns or table.column_names)
    if case.limit:
        # These cases have no ties.
        rows = table_of(frame_of(rows).sort(case.keys, nulls_last=True).head(case.limit))
    return digest(scan(rows), rounded=False)


def check_answer(answer: pa.Table, case: Case, names: Sequence[str], expected: Digest) -> None:
    """Raises `WrongAnswer` unless this answers the case, over a table with these column names."""
    compare(scan(answer), expected)
    if isinstance(case, Sort):
        check_order(answer.select([(case.columns or names).index(key) for key in case.keys]))


def expected_file(source: Path) -> Digest:
    return digest(connect().read_parquet(str(source)), rounded=False)


def check_file(path: Path, keys: Sequence[str], expected: Digest) -> None:
    compare(connect().read_parquet(str(path)), expected)
    check_order(pq.read_table(path, columns=keys))
