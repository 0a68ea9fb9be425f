"""DuckDB, from a table of its own to Arrow."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import duckdb

from ..cases import Case
from . import Engine, Idiom, copy_statement

if TYPE_CHECKING:
    import pyarrow as pa


def connect() -> duckdb.DuckDBPyConnection:
    connection = duckdb.connect()
    connection.execute("SET enable_progress_bar = false")
    return connection


class DuckDB(Engine):
    def __init__(self) -> None:
        # It advises against `execute`, which is sometimes the faster.
        warnings.filterwarnings("ignore", "Arrow output on a DB-API result")
        self.connection = connect()

    def describe(self) -> str:
        return duckdb.__version__

    def load(self, table: pa.Table) -> None:
        self.connection.close()
        self.connection = connect()
        self.connection.from_arrow(table).create("t")

    def idioms(self, case: Case) -> dict[str, Idiom]:
        return {
            "sql": lambda: self.connection.sql(case.sql).to_arrow_table(),
            "execute": lambda: self.connection.execute(case.sql).to_arrow_table(),
        }

    def rewrite(self, source: Path, target: Path, keys: Sequence[str], codec: str) -> None:
        self.connection.execute(f"{copy_statement(source, target, keys)} (COMPRESSION {codec})")
