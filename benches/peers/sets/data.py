"""Data that several sets use."""

import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

LINEITEM_ROWS = 6_000_000
"""At scale factor 1, roughly."""


def random() -> np.random.Generator:
    """A generator for one table, so that its rows do not depend on which cases were chosen."""
    return np.random.default_rng(1)


def numbered(keys: Any) -> pa.Table:
    """The keys as `k`, and the number of each row as `v`."""
    return pa.table({"k": keys, "v": np.arange(len(keys))})


def random_i64(rng: np.random.Generator, rows: int) -> NDArray[np.int64]:
    return rng.integers(-(2**63), 2**63 - 1, rows)


def integer_pairs(rows: int) -> pa.Table:
    return numbered(random_i64(random(), rows))


def text(numbers: Any) -> pa.Array:
    return pa.array(numbers).cast(pa.string())


def with_slashes(*parts: str | pa.Array) -> pa.Array:
    return pc.binary_join_element_wise(*parts, "/")


def list_offsets(rng: np.random.Generator, rows: int) -> NDArray[np.int32]:
    """Those of lists with up to four items."""
    return np.concatenate([[0], rng.integers(0, 5, rows).cumsum()]).astype(np.int32)


def write_lineitem(path: Path, scale_factor: float) -> None:
    with TemporaryDirectory(dir=path.parent) as folder:
        command = ["tpchgen-cli", "parquet", "--tables=lineitem", f"--scale-factor={scale_factor}"]
        subprocess.run(command, cwd=folder, check=True, capture_output=True)
        Path(folder, "lineitem.parquet").rename(path)
