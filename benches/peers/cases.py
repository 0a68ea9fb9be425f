"""What a set is made of. This imports no engine, so a timed process loads only its own."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import polars as pl
    import pyarrow as pa

MILLION = 1_000_000


@dataclass(frozen=True)
class Table:
    name: str
    rows: int
    """At full scale."""
    generate: Callable[[int], pa.Table]


@dataclass(frozen=True)
class Sort:
    """A plain sort, ascending with nulls last. Every engine can run one."""

    name: str
    table: Table
    keys: Sequence[str] = ("k",)
    columns: Sequence[str] = ()
    """All of them if there are none."""
    limit: int | None = None

    @property
    def sql(self) -> str:
        limit = f" LIMIT {self.limit}" if self.limit else ""
        columns = ", ".join(self.columns) or "*"
        return f"SELECT {columns} FROM t ORDER BY {', '.join(self.keys)}{limit}"


@dataclass(frozen=True)
class Query:
    """Any other query, whose rows may come in any order."""

    name: str
    table: Table
    sql: str
    polars: Callable[[pl.LazyFrame], pl.LazyFrame]
    """The same query, with the same columns in the same places."""
    rounded: bool = False
    """Whether the last column is a float that each engine rounds in its own way."""


Case = Sort | Query


@dataclass(frozen=True)
class File:
    name: str
    keys: Sequence[str]
    write: Callable[[Path, float], None]
    """Writes the file at a scale."""


@dataclass(frozen=True)
class Rewrite:
    """A sort from Parquet to Parquet."""

    file: File
    codec: str

    @property
    def name(self) -> str:
        return f"{self.file.name}_{self.codec}"


@dataclass(frozen=True)
class Set:
    """Cases or rewrites, with the defaults for timing them."""

    name: str
    cases: Sequence[Case] = ()
    rewrites: Sequence[Rewrite] = ()
    engines: Sequence[str] = ("datafusion", "duckdb", "polars", "cudf", "ours")
    runs: int = 2
    limit: float = 5
    fills_memory: bool = False
    """Whether only one engine at a time can hold a table."""

    def only(self, words: Sequence[str]) -> Set:
        def is_chosen(case: Case | Rewrite) -> bool:
            return any(word in case.name for word in words)

        cases, rewrites = filter(is_chosen, self.cases), filter(is_chosen, self.rewrites)
        return replace(self, cases=list(cases), rewrites=list(rewrites))
