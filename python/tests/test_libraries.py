"""Each library's data goes in and comes back."""

import datafusion
import datafusion_gpu_sort as gpu
import duckdb
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from polars.testing import assert_frame_equal

SOURCES = {
    "batch": lambda table: table.combine_chunks().to_batches()[0],
    "reader": lambda table: table.to_reader(),
    "polars": pl.from_arrow,
    "pandas": lambda table: table.to_pandas(),
    "duckdb": duckdb.from_arrow,
    "datafusion": lambda table: datafusion.SessionContext().from_arrow(table.combine_chunks()),
    "result": lambda table: gpu.sort(table, "id"),
}


def addresses(table, column):
    return [
        chunk.buffers()[1].address + 8 * chunk.offset for chunk in table[column].chunks if chunk
    ]


@pytest.mark.parametrize("source", SOURCES)
def test_sources(table, mode, source):
    by = [("s", "descending"), ("id", "ascending")]
    found = pa.table(gpu.sort(SOURCES[source](table), by, mode=mode))
    assert found["id"].equals(table.sort_by(by)["id"])


def test_every_library_reads_one_result(table):
    result, expected = gpu.sort(table, "k", mode="require"), table.sort_by("k")["id"].to_pylist()
    assert pl.DataFrame(result)["id"].to_list() == expected
    assert pd.DataFrame.from_arrow(result)["id"].to_list() == expected
    assert [row for (row,) in duckdb.sql("SELECT id FROM result").fetchall()] == expected
    one_partition = datafusion.SessionConfig().with_target_partitions(1)
    assert datafusion.SessionContext(one_partition).from_arrow(result).to_pydict()["id"] == expected


@pytest.mark.parametrize("chunks", [1, 3])
@pytest.mark.parametrize("more", [1, None, [None], {"a": None}])
def test_polars_keeps_its_types(mode, chunks, more):
    frame = pl.DataFrame(
        {
            "k": [2, None, 1],
            "text": ["longer than twelve bytes", None, ""],
            "category": pl.Series(["x", "y", None], dtype=pl.Categorical),
            "enum": pl.Series(["low", "high", "low"], dtype=pl.Enum(["low", "high"])),
            "list": [[1], None, []],
            "struct": [{"a": 1}, {"a": None}, None],
            "more": [more] * 3,
        }
    )
    frame = pl.concat([frame] * chunks, rechunk=False)
    expected = frame.sort("k", nulls_last=True, maintain_order=True)
    assert_frame_equal(pl.DataFrame(gpu.sort(frame, "k", mode=mode)), expected)


def test_python_objects_in_polars_are_refused():
    frame = pl.DataFrame({"k": [1], "thing": pl.Series([object()], dtype=pl.Object)})
    with pytest.raises(TypeError, match="'thing' holds Python objects"):
        gpu.sort(frame, "k")


def test_pandas_keeps_its_index_and_categories(mode):
    size = pd.Categorical(["small", "large", "small"], ["small", "large"], ordered=True)
    frame = pd.DataFrame({"k": [2.0, None, 1.0], "size": size}, index=["a", "b", "c"])
    found = pd.DataFrame.from_arrow(gpu.sort(frame, "k", mode=mode))
    pd.testing.assert_frame_equal(found, frame.sort_values("k"))


@pytest.mark.parametrize("source", [pa.table, lambda table: pl.from_arrow(table, rechunk=False)])
def test_nothing_is_copied_on_the_way_in_or_out(source):
    table = pa.table({"k": pa.chunked_array([range(1000), range(500)])})
    session = gpu.Session({"datafusion.execution.target_partitions": 1})
    session.register("t", source(table))
    result = session.sql("SELECT * FROM t")
    assert addresses(pa.table(result), "k") == addresses(table, "k")
    assert addresses(pl.DataFrame(result).to_arrow(), "k") == addresses(table, "k")
