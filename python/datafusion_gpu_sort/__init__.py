"""Sorts Arrow data, and runs DataFusion's SQL, with AMD and NVIDIA GPUs."""

from collections.abc import Mapping, Sequence
from importlib.util import find_spec

from . import _libraries, _native
from ._data import ArrowData, Data, stream_of, table_of_array
from ._files import sort_files
from ._native import SortedFiles, __version__, show_progress
from ._request import By, Mode, keys_of_array, request
from ._results import Column, Indices, Table

__all__ = [
    "ArrowData",
    "By",
    "Column",
    "Data",
    "Indices",
    "Mode",
    "Session",
    "SortedFiles",
    "Table",
    "__version__",
    "show_progress",
    "sort",
    "sort_files",
    "sort_indices",
]

for _folder in _libraries.installed_folders():
    _native.add_library_folder(_folder)


def sort(
    data: Data,
    by: By | None = None,
    *,
    descending: bool | Sequence[bool] = False,
    limit: int | None = None,
    mode: Mode = "auto",
    device: str = "auto",
) -> Table:
    """Returns the rows of `data` in order. Rows that tie keep their order.

    Args:
        data: A table of pyarrow, Polars, pandas, DuckDB, DataFusion or another Arrow library,
            a Polars LazyFrame or a pyarrow Dataset. An array or a Series gives a `Column`.
        by: A column's name, or a list of keys. A key is a name, `(name, order)` or
            `(name, order, nulls)`, where `order` is "ascending" (the default) or "descending"
            and `nulls` is "at_end" (the default) or "at_start". An array needs no key.
        descending: The order of the keys that are only a name: one flag, or one for each key.
        limit: The most rows to return.
        mode: "auto" uses the GPU where it wins, "require" uses it or raises, "off" never does.
        device: "auto", a GPU such as "hip:0" or "cuda:1", or several with commas between.
    """
    table, keys, is_array = _table_and_keys(data, by)
    checked = request(keys, descending, limit, mode, device)
    rows = _native.sort(stream_of(table), checked)
    return Column(rows) if is_array else Table(rows)


def sort_indices(
    data: Data,
    by: By | None = None,
    *,
    descending: bool | Sequence[bool] = False,
    limit: int | None = None,
    mode: Mode = "auto",
    device: str = "auto",
) -> Indices:
    """Returns the place in `data` of each row that `sort` would return."""
    table, keys, _ = _table_and_keys(data, by)
    checked = request(keys, descending, limit, mode, device)
    rows = _native.sort_indices(stream_of(table), checked)
    if find_spec("numpy") is None:
        return Indices(rows)
    from ._numpy_indices import numpy_indices

    return numpy_indices(rows)


def _table_and_keys(data: Data, by: By | None) -> tuple[Data, object, bool]:
    """The last value says whether `data` is an array."""
    match table_of_array(data, has_keys=by is not None):
        case name, table:
            return table, keys_of_array(name, by), True
    return stream_of(data), by, False


class Session:
    """Runs DataFusion's SQL, with its sorts on the GPU. Threads may share one.

    Args:
        settings: Anything that `SET` takes, as in `{"gpu_sort.mode": "require"}`.
    """

    def __init__(self, settings: Mapping[str, str | int | float | bool] | None = None) -> None:
        texts = [(name, str(value)) for name, value in (settings or {}).items()]
        self._session = _native.Session(texts)

    def register(self, name: str, data: Data) -> None:
        """Makes `data` the table `name`, in place of any other. A stream is read to its end."""
        self._session.register(name, stream_of(data))

    def sql(self, query: str) -> Table:
        """Runs one statement to its end, and returns its rows."""
        return Table(self._session.sql(query))
