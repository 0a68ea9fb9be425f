"""What a sort or a query returns."""

from collections.abc import Iterator
from importlib import import_module
from typing import Any

from . import _native


class Table:
    """Rows in memory. Any Arrow library takes them with no copy, as often as it likes."""

    def __init__(self, rows: _native.Table) -> None:
        self._rows = rows

    @property
    def column_names(self) -> list[str]:
        return self._rows.column_names

    @property
    def schema(self) -> Any:
        """The names and types of the columns, as a `pyarrow.Schema`."""
        return import_module("pyarrow").RecordBatchReader.from_stream(self._rows).schema

    @property
    def gpu_rows(self) -> int:
        """The input rows that the GPU sorted."""
        return self._rows.gpu_rows

    @property
    def fallback_reasons(self) -> list[str]:
        """A reason for each sort that the CPU did."""
        return self._rows.fallback_reasons

    def to_arrow(self) -> Any:
        """Returns a `pyarrow.Table`, with no copy."""
        return import_module("pyarrow").table(self._rows)

    def to_pandas(self) -> Any:
        """Returns a `pandas.DataFrame`. It needs pyarrow."""
        return self.to_arrow().to_pandas()

    def to_polars(self) -> Any:
        """Returns a `polars.DataFrame`."""
        return import_module("polars").DataFrame(self._rows)

    def __arrow_c_stream__(self, requested_schema: Any = None) -> object:
        return self._rows.__arrow_c_stream__(requested_schema)

    def __len__(self) -> int:
        return len(self._rows)

    def __repr__(self) -> str:
        is_explain = self.column_names == ["plan_type", "plan"]
        return self._rows.plans() if is_explain else self._rows.first_rows()


class Column(Table):
    """A table that is also an array, of the values in its first column."""

    def __arrow_c_array__(self, requested_schema: Any = None) -> tuple[object, object]:
        if requested_schema is None:
            return self._rows.first_column()
        whole = self.to_arrow().column(0).combine_chunks()
        capsules: tuple[object, object] = whole.__arrow_c_array__(requested_schema)
        return capsules

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        values = self.to_arrow().column(0).to_numpy()
        return import_module("numpy").asarray(values.copy() if copy else values, dtype)

    def __iter__(self) -> Iterator[Any]:
        """Without this, pandas would take the column for one value."""
        return (value.as_py() for value in self.to_arrow().column(0))


class Indices(Column):
    """The one column `index`. Where numpy is installed, it is also a read-only numpy array."""
