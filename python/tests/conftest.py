"""These tests need a GPU, or `emulator/run`."""

import os
import subprocess
import sys
import textwrap

import datafusion_gpu_sort as gpu
import numpy as np
import pyarrow as pa
import pytest

PRELUDE = """
import os, sys, time
import numpy as np
import pyarrow as pa
import datafusion_gpu_sort as gpu

def numbers(rows):
    return pa.table({"k": np.random.default_rng(1).permutation(rows)})

def is_sorted(result):
    return np.array_equal(pa.table(result)["k"], np.arange(len(result)))
"""


@pytest.fixture(params=["require", "off"])
def mode(request):
    return request.param


@pytest.fixture(scope="session")
def table():
    """Many ties and some nulls, in uneven chunks of which one is empty."""
    rows, random = 20_011, np.random.default_rng(0)

    def nulls():
        return random.random(rows) < 0.1

    whole = pa.table(
        {
            "id": np.arange(rows),
            "k": pa.array(random.integers(-20, 20, rows), mask=nulls()),
            "x": pa.array(random.normal(size=rows).round(1) + 0.05, mask=nulls()),
            "s": pa.array(
                [f"a shared prefix {n}" for n in random.integers(0, 300, rows)], mask=nulls()
            ),
        }
    )
    return pa.concat_tables([whole[:3], whole[3:3], whole[3:12_001], whole[12_001:]])


@pytest.fixture
def python():
    """Runs a script in a new process, with more variables. One that is `None` is unset."""

    def run(script, **variables):
        merged = {**os.environ, **variables}
        environment = {name: str(value) for name, value in merged.items() if value is not None}
        command = [sys.executable, "-c", PRELUDE + textwrap.dedent(script)]
        subprocess.run(command, env=environment, check=True, timeout=300)

    return run


class Sql:
    """Runs statements in an empty working directory. Under `require`, sorts must use the GPU."""

    def __init__(self, mode):
        self.mode = mode
        self.session = gpu.Session({"gpu_sort.mode": mode})

    def __call__(self, query):
        return pa.table(self.session.sql(query))

    def column(self, query):
        return self(query).column(0).to_pylist()

    def rewrite(self, source="in.parquet", target="out.parquet", by="k"):
        result = self.session.sql(f"COPY (SELECT * FROM '{source}' ORDER BY {by}) TO '{target}'")
        assert (result.gpu_rows > 0) == (self.mode == "require")
        return target


@pytest.fixture
def sql(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Sql("auto")


@pytest.fixture
def sort_files(mode, tmp_path, monkeypatch):
    """`gpu.sort_files` in an empty working directory, with proof of where it sorted."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments, **options):
        result = gpu.sort_files(*arguments, mode=mode, **options)
        assert result.gpu_rows == (result.rows if mode == "require" else 0)
        return result

    return run


@pytest.fixture(params=["auto", "require"])
def either_sql(request, tmp_path, monkeypatch):
    """Small inputs stay on the CPU in `auto`."""
    monkeypatch.chdir(tmp_path)
    return Sql(request.param)
