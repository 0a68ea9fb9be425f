"""The data that the package takes."""

import sys
from importlib import import_module
from typing import Any, Protocol, TypeAlias

from ._results import Column

# The name of an array that has none.
_VALUES = "values"


class ArrowData(Protocol):
    """A table that exports Arrow's C stream."""

    def __arrow_c_stream__(self, requested_schema: Any = None) -> object: ...


# Lazy frames, datasets and arrays are classes of libraries that may not be installed.
Data: TypeAlias = ArrowData | Any


def stream_of(data: Any) -> ArrowData:
    """Returns an object that exports the rows of the table `data` where they lie."""
    if _is(data, "polars", "LazyFrame"):
        data = data.collect()
    if _is(data, "pyarrow.dataset", "Dataset"):
        data = data.scanner()
    if _is(data, "pyarrow.dataset", "Scanner"):
        data = data.to_reader()
    if not hasattr(data, "__arrow_c_stream__"):
        raise TypeError(
            f"data must have __arrow_c_stream__, which {type(data).__name__} lacks: "
            "convert it with pyarrow.table(data), or to sort one column pyarrow.array(data)"
        )
    if _is(data, "polars", "DataFrame"):
        return _stream_of_polars(sys.modules["polars"], data)
    stream: ArrowData = data
    return stream


def table_of_array(data: Any, has_keys: bool) -> tuple[str, Data] | None:
    """Returns a name and a table with that one column, or `None` if `data` is not an array.

    Structs are how Arrow exports a table's rows. So with keys, they are a table.
    """
    if _is(data, "polars", "Series"):
        if has_keys and isinstance(data.dtype, sys.modules["polars"].Struct):
            return None
        return data.name, data.to_frame()
    if _is(data, "pandas", "Series"):
        name = _VALUES if data.name is None else str(data.name)
        return name, data.to_frame(name)
    if isinstance(data, Column):
        return data.column_names[0], data
    if _is(data, "numpy", "ndarray") and data.dtype.kind in "SU":
        # pyarrow would cut each of these at its first NUL.
        data = data.astype(object)
    if _is(data, "pyarrow", "ChunkedArray"):
        if has_keys and sys.modules["pyarrow"].types.is_struct(data.type):
            return None
    elif not (
        _is(data, "pyarrow", "Array")
        or _is(data, "numpy", "ndarray")
        or _is(data, "pandas", "Index")
    ):
        return None
    return _VALUES, import_module("pyarrow").table({_VALUES: data})


def _is(data: object, module: str, name: str) -> bool:
    """Imports nothing: no object can be of a library that has not been imported."""
    return isinstance(data, getattr(sys.modules.get(module), name, ()))


def _stream_of_polars(polars: Any, frame: Any) -> ArrowData:
    def holds_null(dtype: Any) -> bool:
        if isinstance(dtype, polars.Struct):
            return any(holds_null(field.dtype) for field in dtype.fields)
        if isinstance(dtype, polars.List | polars.Array):
            return holds_null(dtype.inner)
        return isinstance(dtype, polars.Null)

    for name, dtype in frame.schema.items():
        if isinstance(dtype, polars.Object):
            # Polars exports their addresses, as binary.
            raise TypeError(f"column {name!r} holds Python objects, which Arrow cannot")
    stream: ArrowData = frame
    if any(map(holds_null, frame.dtypes)):
        # Polars gives the Null type a buffer, which Rust's Arrow refuses and pyarrow drops.
        stream = frame.to_arrow(compat_level=polars.CompatLevel.newest())
    elif frame.width and frame.n_chunks() > 1:
        # A frame copies its chunks into one as it exports them. A struct series does not.
        stream = frame.to_struct()
    return stream
