"""Writes and reads the files of the tests of `sort_files`."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq


def write(path, columns, metadata=None, **options):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    table = pa.table(columns)
    if metadata:
        table = table.replace_schema_metadata(metadata)
    pq.write_table(table, path, **options)


def shuffled(rows, seed=0):
    k = np.random.default_rng(seed).permutation(rows)
    return {"k": k, "text": [f"the row numbered {n}" for n in k]}


def column(files, name="k"):
    """The values of one file, or of several in turn."""
    files = [files] if isinstance(files, str | Path) else files
    return [value for file in files for value in pq.ParquetFile(file).read()[name].to_pylist()]


def contents(folder="."):
    """Every file below `folder`, hidden ones too, and every folder as `None`."""
    paths = sorted(Path(folder).rglob("*"))
    return {str(path): path.read_bytes() if path.is_file() else None for path in paths}
