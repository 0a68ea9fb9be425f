"""Indices that are a numpy array, since pyarrow's `take` accepts no other foreign class.

This is imported on first use, as importing numpy starts threads.
"""

from types import SimpleNamespace
from typing import Any, cast

import numpy as np

from . import _native
from ._results import Indices


class _Array(np.ndarray[Any, Any]):
    """Behaves as a plain array. Python cannot change an object's class to `ndarray` itself."""

    def __array_finalize__(self, source: Any) -> None:
        # A slice or a copy has other values than the Arrow column, and so must not export that.
        self.__class__ = _Array

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        return array[()] if array.ndim == 0 else array


class _NumpyIndices(_Array, Indices):  # type: ignore[misc]
    __repr__ = Indices.__repr__


def numpy_indices(rows: _native.Table) -> Indices:
    """Shares the buffer of `rows`, as the signed integers that `numpy.argsort` returns."""
    is_read_only = True
    data = (rows.indices_address(), is_read_only)
    interface = {"version": 3, "typestr": "<i8", "shape": (len(rows),), "data": data}
    array = np.asarray(SimpleNamespace(__array_interface__=interface, owner=rows)).view(_Array)
    array.__class__ = _NumpyIndices
    indices = cast(Indices, array)
    Indices.__init__(indices, rows)
    return indices
