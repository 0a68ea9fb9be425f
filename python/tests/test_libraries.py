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


def test_categories_sort_as_in_their_library(mode):
    words, order = ["high", "low", None, "mid"], ["low", "mid", "high"]
    frame = pl.DataFrame({"k": pl.Series(words, dtype=pl.Enum(order))})
    found = pl.DataFrame(gpu.sort(frame, "k", mode=mode))
    assert_frame_equal(found, frame.sort("k", nulls_last=True))
    frame = pd.DataFrame({"k": pd.Categorical(words, order, ordered=True)})
    found = pd.DataFrame.from_arrow(gpu.sort(frame, "k", mode=mode))
    pd.testing.assert_frame_equal(found, frame.sort_values("k", ignore_index=True))


@pytest.mark.parametrize(
    "index",
    [
        pd.RangeIndex(101, 104),
        pd.RangeIndex(4, -2, -2),
        pd.RangeIndex(3, name="row"),
        pd.RangeIndex(3, name="k"),
    ],
    ids=str,
)
@pytest.mark.parametrize("source", [lambda frame: frame, pa.Table.from_pandas])
def test_the_labels_of_a_range_index_move_with_their_rows(mode, index, source):
    frame = pd.DataFrame({"k": [3, 1, 2]}, index=index)
    expected = frame.iloc[[1, 2, 0]]
    for limit in [None, 2]:
        found = pd.DataFrame.from_arrow(gpu.sort(source(frame), "k", mode=mode, limit=limit))
        pd.testing.assert_frame_equal(found, expected[:limit])
    session = gpu.Session({"gpu_sort.mode": mode})
    session.register("t", source(frame))
    found = pd.DataFrame.from_arrow(session.sql("SELECT * FROM t ORDER BY k"))
    pd.testing.assert_frame_equal(found, expected)


def test_a_range_that_labels_nothing_adds_no_column():
    assert gpu.sort(pd.DataFrame({"k": [2, 1]}), "k").column_names == ["k"]
    labelled = pa.Table.from_pandas(pd.DataFrame({"k": [2, 1]}, index=pd.RangeIndex(7, 9)))
    found = gpu.sort(pa.concat_tables([labelled] * 2), "k", limit=2)
    assert pd.DataFrame.from_arrow(found).index.to_list() == [0, 1]


@pytest.mark.parametrize("source", [pa.table, lambda table: pl.from_arrow(table, rechunk=False)])
def test_nothing_is_copied_on_the_way_in_or_out(source):
    table = pa.table({"k": pa.chunked_array([range(1000), range(500)])})
    session = gpu.Session({"datafusion.execution.target_partitions": 1})
    session.register("t", source(table))
    result = session.sql("SELECT * FROM t")
    assert addresses(pa.table(result), "k") == addresses(table, "k")
    assert addresses(pl.DataFrame(result).to_arrow(), "k") == addresses(table, "k")
