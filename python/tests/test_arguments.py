"""The forms that `data` and `by` may take."""

import datafusion_gpu_sort as gpu
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq
import pytest

ARRAYS = {
    "pyarrow": pa.array,
    "chunked": lambda values: pa.chunked_array([values[:1], values[1:]]),
    "polars": pl.Series,
    "pandas": pd.Series,
    "index": pd.Index,
    "numpy": np.array,
}


@pytest.mark.parametrize("kind", ARRAYS)
def test_an_array(mode, kind):
    values = ARRAYS[kind]([30, 10, 20])
    result = gpu.sort(values, mode=mode)
    assert result.gpu_rows == (3 if mode == "require" else 0)
    assert pa.array(result).to_pylist() == np.asarray(result).tolist() == [10, 20, 30]
    assert pl.Series(result).to_list() == result.to_polars().to_series().to_list() == [10, 20, 30]
    assert list(gpu.sort_indices(values, descending=True, mode=mode)) == [0, 2, 1]
    assert list(gpu.sort_indices(result, descending=True, mode=mode)) == [2, 1, 0]


@pytest.mark.parametrize(
    ("by", "expected"),
    [
        ("k", [1, 2, None]),
        ("descending", [2, 1, None]),
        (("desc", "at_start"), [None, 2, 1]),
        ([("k", "descending")], [2, 1, None]),
    ],
)
def test_the_order_of_an_array(by, expected):
    assert pa.array(gpu.sort(pl.Series("k", [1, None, 2]), by)).to_pylist() == expected


def test_a_series_keeps_its_name_labels_and_type():
    series = pd.Series([3, 1, 2], index=["a", "b", "c"], name="k")
    pd.testing.assert_series_equal(gpu.sort(series).to_pandas()["k"], series.sort_values())
    sizes = pl.Series("size", ["large", "small"], pl.Enum(["small", "large"]))
    assert pl.Series(gpu.sort(sizes)).equals(sizes.sort(), check_dtypes=True, check_names=True)


def test_structs_are_an_array_without_keys_and_a_table_with_them():
    structs = pa.chunked_array([[{"a": 2, "b": 1}, {"a": 1, "b": 2}]])
    assert list(gpu.sort_indices(structs)) == [1, 0]
    assert gpu.sort(structs, "b").column_names == ["a", "b"]


@pytest.mark.parametrize(
    "source",
    [
        lambda folder: pl.scan_parquet(folder / "*.parquet"),
        ds.dataset,
        lambda folder: ds.dataset(folder).scanner(),
    ],
    ids=["lazy frame", "dataset", "scanner"],
)
def test_lazy_sources_keep_ties_in_order(table, mode, source, tmp_path):
    pq.write_table(table[:9000], tmp_path / "a.parquet", row_group_size=1000)
    pq.write_table(table[9000:], tmp_path / "b.parquet")
    found = gpu.sort(source(tmp_path), "k", mode=mode).to_arrow()
    assert found["id"].equals(table.sort_by("k")["id"])
    session = gpu.Session()
    session.register("t", source(tmp_path))
    assert len(session.sql("SELECT * FROM t")) == len(table)


@pytest.mark.parametrize(
    "arguments",
    [
        {"by": [("k", "desc"), ("id", "ASC")]},
        {"by": ["k", "id"], "descending": [True, False]},
        {"by": "k", "descending": True},
    ],
)
def test_ways_to_say_descending(table, arguments):
    assert gpu.sort(table, **arguments).to_arrow().equals(table.sort_by([("k", "descending")]))


@pytest.mark.parametrize(
    "by",
    [
        ("k", "descending"),
        ["k", "desc"],
        "k DESC",
        "k:desc",
        "-k",
        {"k": "desc"},
        pl.col("k"),
        None,
    ],
    ids=str,
)
def test_a_mistaken_key_says_what_to_write(table, by):
    with pytest.raises((TypeError, ValueError), match=r'by=\["a", \("b", "descending"\)\]'):
        gpu.sort(table, by)


def test_a_column_may_be_named_like_an_order():
    table = pa.table({"k": [1, 1, 0], "desc": ["b", "a", "c"]})
    assert list(gpu.sort_indices(table, ("k", "desc"))) == [2, 1, 0]
    assert list(gpu.sort_indices(pl.Series("desc", [1, 2]), "desc")) == [0, 1]
