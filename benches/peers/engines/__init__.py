"""The engines. A process imports only the one that it times."""

from __future__ import annotations

import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from ..cases import Case

if TYPE_CHECKING:
    import pyarrow as pa

NAMES = {
    "datafusion": "DataFusion",
    "duckdb": "DuckDB",
    "polars": "Polars",
    "cudf": "cuDF",
    "baseline": "Baseline",
    "ours": "Ours",
    "ours-sort": "Our `sort`",
}
CPU_PEERS = ["datafusion", "duckdb", "polars"]
MODES: dict[str, Literal["off", "auto"]] = {"datafusion": "off", "baseline": "auto", "ours": "auto"}
"""The engines that are a build of ours. Stock DataFusion is one, so that it has our allocator."""

Idiom = Callable[[], Any]
"""Gives the whole answer, in host memory."""


class Engine(ABC):
    @abstractmethod
    def describe(self) -> str:
        """Its version, and its GPU."""

    @abstractmethod
    def load(self, table: pa.Table) -> None:
        """Takes the table in the engine's best form, in place of any other."""

    @abstractmethod
    def idioms(self, case: Case) -> dict[str, Idiom]:
        """The ways to answer, by name. There are none if the engine cannot."""

    def warm_up(self, sample: pa.Table, cases: Sequence[Case]) -> None:
        """Starts threads and the GPU, and loads or compiles what the cases need."""
        self.load(sample)
        for case in cases:
            for idiom in self.idioms(case).values():
                idiom()

    def to_arrow(self, answer: Any) -> pa.Table:
        """The answer as it is verified. This is not timed."""
        return answer

    def note(self) -> str:
        """What there is to say of the last answer."""
        return ""

    def rewrite(self, source: Path, target: Path, keys: Sequence[str], codec: str) -> None:
        """Sorts a Parquet file. Only peers have this, since we use the shell."""
        raise NotImplementedError


def start(name: str, package: Path | None = None) -> Engine:
    if name == "duckdb":
        from .duckdb import DuckDB

        return DuckDB()
    if name == "polars":
        from .polars import Polars

        return Polars()
    if name == "cudf":
        from .cudf import Cudf

        return Cudf()
    if package:
        sys.path.insert(0, str(package))
    from .ours import OurSort, OurSql

    return OurSql(MODES[name]) if name in MODES else OurSort("auto")


def copy_statement(source: Path, target: Path, keys: Sequence[str]) -> str:
    """The SQL of a rewrite, up to its options."""
    order = ", ".join(f'"{key}"' for key in keys)
    return f"COPY (SELECT * FROM '{source}' ORDER BY {order}) TO '{target}'"
