"""Our Python package."""

from collections.abc import Sequence
from typing import Any

import datafusion_gpu_sort as gpu
import polars as pl
import pyarrow as pa

from ..cases import Case, Sort
from . import Engine, Idiom
from .polars import frame_of, table_of


class Ours(Engine):
    def __init__(self, mode: gpu.Mode) -> None:
        self.mode = mode
        self.gpu_rows = 0

    def describe(self) -> str:
        def ask(sql: str) -> str:
            return str(pa.table(gpu.Session().sql(sql))[0][0])

        if self.mode == "off":
            return ask("SELECT split_part(split_part(version(), ',', 1), ' ', 3)")
        return f"{gpu.__version__} on {ask('SELECT name FROM gpu_devices()')}"

    def warm_up(self, sample: pa.Table, cases: Sequence[Case]) -> None:
        # `auto` would leave the sample to the CPU, and the GPU cold.
        mode = self.mode
        self.mode = "off" if mode == "off" else "require"
        super().warm_up(sample, cases)
        self.mode = mode

    def note(self) -> str:
        return "" if self.mode == "off" or self.gpu_rows else "on the CPU"

    def counted(self, result: gpu.Table) -> gpu.Table:
        self.gpu_rows = result.gpu_rows
        return result


class OurSql(Ours):
    """A session, which cuts the table into DataFusion's batches and a partition for each core."""

    def load(self, table: pa.Table) -> None:
        self.session = gpu.Session({"gpu_sort.mode": self.mode})
        self.session.register("t", table)

    def idioms(self, case: Case) -> dict[str, Idiom]:
        return {"sql": lambda: pa.table(self.counted(self.session.sql(case.sql)))}


class OurSort(Ours):
    """`sort`, from a Polars frame to a Polars frame."""

    def load(self, table: pa.Table) -> None:
        self.frame = frame_of(table)

    def idioms(self, case: Case) -> dict[str, Idiom]:
        if not isinstance(case, Sort):
            return {}
        frame = self.frame.select(case.columns or "*")

        def sort() -> pl.DataFrame:
            result = gpu.sort(frame, case.keys, limit=case.limit, mode=self.mode)
            return pl.DataFrame(self.counted(result))

        return {"sort": sort}

    def to_arrow(self, answer: Any) -> pa.Table:
        return table_of(answer)
