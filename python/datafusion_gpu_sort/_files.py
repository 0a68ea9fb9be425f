"""Sorts Parquet files."""

import operator
import os
from collections.abc import Iterable, Sequence
from typing import NamedTuple, TypeAlias

from . import _native
from ._request import By, Mode, Request, request

Name: TypeAlias = str | os.PathLike[str]


class FilesRequest(NamedTuple):
    source: list[str]
    target: str
    order: Request
    cluster: bool
    partition_by: list[str] | None
    replace: bool
    file_size: str | None
    row_group_rows: int | None
    compression: str | None
    memory_limit: str | None
    drop_metadata: list[str]


def sort_files(
    source: Name | Iterable[Name],
    target: Name,
    by: By,
    *,
    cluster: bool = False,
    partition_by: str | Sequence[str] | None = None,
    replace: bool = False,
    file_size: int | str | None = None,
    row_group_rows: int | None = None,
    compression: str | None = None,
    memory_limit: int | str | None = None,
    drop_metadata: str | Sequence[str] = (),
    mode: Mode = "auto",
    device: str = "auto",
) -> _native.SortedFiles:
    """Rewrites Parquet files in order, and changes nothing else about them.

    Args:
        source: A file, a folder, a pattern or a URL, or a list of those.
        target: One file if it ends in `.parquet`, and otherwise a folder.
        by: A column's name, or a list of keys as for `sort`.
        cluster: Order by a Hilbert curve over two to four keys, so that each of them prunes.
        partition_by: The columns of the target's Hive folders. By default, the source's.
        replace: Replace the target's data in one step. The target may be the source.
        file_size: About the size of each file in a folder: bytes, or such as "512m", the default.
        row_group_rows: The most rows in a row group. By default 1,048,576, or fewer to cluster.
        compression: A codec such as "snappy" or "zstd(9)". By default, the source's.
        memory_limit: Bytes, or such as "4g". By default, half of what the machine allows.
        drop_metadata: Keys to leave out of the footers' metadata.
        mode: "auto" uses the GPU where it wins, "require" uses it or raises, "off" never does.
        device: "auto", a GPU such as "hip:0" or "cuda:1", or several with commas between.
    """
    sources = [source] if isinstance(source, str | bytes | os.PathLike) else source
    if row_group_rows is not None:
        row_group_rows = max(operator.index(row_group_rows), 0)
    checked = FilesRequest(
        source=[_name(name) for name in sources],
        target=_name(target),
        order=request(by, False, None, mode, device),
        cluster=cluster,
        partition_by=None if partition_by is None else _listed(partition_by),
        replace=replace,
        file_size=None if file_size is None else str(file_size),
        row_group_rows=row_group_rows,
        compression=compression,
        memory_limit=None if memory_limit is None else str(memory_limit),
        drop_metadata=_listed(drop_metadata),
    )
    return _native.sort_files(checked)


def _name(name: Name) -> str:
    return os.path.expanduser(os.fsdecode(name))


def _listed(names: str | Sequence[str]) -> list[str]:
    return [names] if isinstance(names, str) else list(names)
