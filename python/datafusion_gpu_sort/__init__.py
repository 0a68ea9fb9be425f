"""Sorts Arrow data, and runs DataFusion's SQL, with AMD and NVIDIA GPUs."""

from collections.abc import Mapping

from . import _libraries, _native
from ._data import ArrowData, stream_of
from ._native import Indices, Table, __version__
from ._request import By, Mode, request

__all__ = [
    "ArrowData",
    "By",
    "Indices",
    "Mode",
    "Session",
    "Table",
    "__version__",
    "sort",
    "sort_indices",
]

for _folder in _libraries.installed_folders():
    _native.add_library_folder(_folder)


def sort(
    data: ArrowData,
    by: By,
    *,
    limit: int | None = None,
    mode: Mode = "auto",
    device: str = "auto",
) -> Table:
    """Returns the rows of `data` in order. Rows that tie keep their order.

    Args:
        data: A table of pyarrow, Polars, pandas, DuckDB, DataFusion or another Arrow library.
        by: A column's name, or a list of keys. A key is a name, `(name, order)` or
            `(name, order, nulls)`, where `order` is "ascending" (the default) or "descending"
            and `nulls` is "at_end" (the default) or "at_start".
        limit: The most rows to return.
        mode: "auto" uses the GPU where it wins, "require" uses it or raises, "off" never does.
        device: "auto", a GPU such as "hip:0" or "cuda:1", or several with commas between.
    """
    checked = request(by, limit, mode, device)
    return _native.sort(stream_of(data), checked)


def sort_indices(
    data: ArrowData,
    by: By,
    *,
    limit: int | None = None,
    mode: Mode = "auto",
    device: str = "auto",
) -> Indices:
    """Returns the place in `data` of each row that `sort` would return."""
    checked = request(by, limit, mode, device)
    return _native.sort_indices(stream_of(data), checked)


class Session:
    """Runs DataFusion's SQL, with its sorts on the GPU. Threads may share one.

    Args:
        settings: Anything that `SET` takes, as in `{"gpu_sort.mode": "require"}`.
    """

    def __init__(self, settings: Mapping[str, str | int | float | bool] | None = None) -> None:
        texts = [(name, str(value)) for name, value in (settings or {}).items()]
        self._session = _native.Session(texts)

    def register(self, name: str, data: ArrowData) -> None:
        """Makes `data` the table `name`, in place of any other. A stream is read to its end."""
        self._session.register(name, stream_of(data))

    def sql(self, query: str) -> Table:
        """Runs one statement to its end, and returns its rows."""
        return self._session.sql(query)
