"""The data that the package takes."""

import sys
from typing import Any, Protocol


class ArrowData(Protocol):
    """A table that exports Arrow's C stream."""

    def __arrow_c_stream__(self, requested_schema: Any = None) -> object: ...


def stream_of(data: ArrowData) -> ArrowData:
    """Returns an object that exports the rows of `data` where they lie."""
    if not hasattr(data, "__arrow_c_stream__"):
        raise TypeError(f"data must have __arrow_c_stream__, which {type(data).__name__} lacks")
    polars = sys.modules.get("polars")
    return (
        _stream_of_polars(polars, data) if polars and isinstance(data, polars.DataFrame) else data
    )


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
