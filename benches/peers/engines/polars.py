"""Polars, from a frame in one chunk to a frame."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import polars as pl

from ..cases import Case, Sort
from . import Engine, Idiom

if TYPE_CHECKING:
    import pyarrow as pa


def frame_of(table: pa.Table) -> pl.DataFrame:
    return pl.DataFrame(table).rechunk()


def table_of(frame: pl.DataFrame) -> pa.Table:
    return frame.to_arrow(compat_level=pl.CompatLevel.newest())


def in_both_engines(query: pl.LazyFrame) -> dict[str, Idiom]:
    return {"default": query.collect, "in-memory": lambda: query.collect(engine="in-memory")}


class Polars(Engine):
    def describe(self) -> str:
        return pl.__version__

    def load(self, table: pa.Table) -> None:
        self.frame = frame_of(table)

    def idioms(self, case: Case) -> dict[str, Idiom]:
        t = self.frame.lazy()
        if not isinstance(case, Sort):
            return in_both_engines(case.polars(t))
        # Where there are no nulls their place is free, so it keeps its default.
        nulls_last = any(self.frame[key].has_nulls() for key in case.keys)
        ordered = t.select(case.columns or "*").sort(case.keys, nulls_last=nulls_last)
        if limit := case.limit:
            top_k = ordered.head(limit)
            return {"top-k": top_k.collect, "sort": lambda: ordered.collect().head(limit)}
        # By one key, the in-memory engine is the slower by far.
        return in_both_engines(ordered) if len(case.keys) > 1 else {"default": ordered.collect}

    def to_arrow(self, answer: Any) -> pa.Table:
        return table_of(answer)

    def rewrite(self, source: Path, target: Path, keys: Sequence[str], codec: Any) -> None:
        pl.scan_parquet(source).sort(keys).sink_parquet(target, compression=codec)
