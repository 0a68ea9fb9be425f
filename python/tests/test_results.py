"""What a user does with a result."""

import gc
import pickle

import datafusion_gpu_sort as gpu
import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest


def test_conversions(table, mode):
    result, expected = gpu.sort(table, "k", mode=mode), table.sort_by("k")
    assert result.schema == table.schema
    assert result.to_arrow().equals(expected)
    assert result.to_polars().equals(pl.from_arrow(expected))
    pd.testing.assert_frame_equal(result.to_pandas(), expected.to_pandas())


def test_polars_types_reach_pandas():
    size = pl.Series(["large", "small"], dtype=pl.Enum(["small", "large"]))
    found = gpu.sort(pl.DataFrame({"size": size, "s": ["a", None]}), "size").to_pandas()
    assert found["size"].to_list() == found["size"].cat.categories.to_list() == ["small", "large"]
    assert found["s"].isna().to_list() == [True, False]


def test_repr():
    result = gpu.sort(pa.table({"k": [2, None, 1], "s": ["a\nb", "", "x" * 40]}), "k")
    assert repr(result).splitlines() == [
        "rows: 3, columns: 2",
        "+-------+-----------------------------------+",
        "| k     | s                                 |",
        "| Int64 | Utf8                              |",
        "+-------+-----------------------------------+",
        "| 1     | xxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxx… |",
        "| 2     | a\\nb                              |",
        "| null  |                                   |",
        "+-------+-----------------------------------+",
    ]


def test_repr_of_any_shape(sql):
    wide = repr(gpu.sort(pa.table({f"c{n}": range(1000) for n in range(10)}), "c0"))
    assert len(wide.splitlines()) < 20
    assert wide.endswith("Not shown: c8: Int64, c9: Int64")
    assert "Int64" in repr(sql.session.sql("SELECT * FROM range(0)"))
    assert repr(sql.session.sql("SET gpu_sort.mode = 'off'")) == "rows: 0, columns: 0"
    assert "| ? " in repr(gpu.sort(pa.array([2**62], pa.timestamp("s"))))


@pytest.mark.parametrize("explain", ["EXPLAIN", "EXPLAIN ANALYZE", "EXPLAIN FORMAT tree"])
def test_explain_prints_whole_plans(explain):
    session = gpu.Session({"gpu_sort.mode": "require"})
    result = session.sql(f"{explain} SELECT * FROM range(9) ORDER BY -value")
    plans = result.to_arrow()["plan"].to_pylist()
    assert "GpuSortExec" in plans[-1]
    assert all(plan.rstrip() in str(result) for plan in plans)


@pytest.mark.parametrize("limit", [None, 0])
def test_every_library_takes_indices(table, mode, limit):
    indices = gpu.sort_indices(table, "k", mode=mode, limit=limit)
    expected = table.sort_by("k")["id"].to_pylist()[:limit]
    frame = table.to_pandas()
    assert isinstance(indices, gpu.Indices)
    assert np.asarray(indices).tolist() == list(indices) == expected
    assert np.take(table["id"].to_numpy(), indices).tolist() == expected
    assert frame.take(indices)["id"].to_list() == frame.iloc[indices]["id"].to_list() == expected
    assert table.take(indices)["id"].to_pylist() == expected
    assert pl.from_arrow(table)[indices]["id"].to_list() == expected
    assert indices.to_polars()["index"].to_list() == expected
    assert pd.DataFrame.from_arrow(indices)["index"].to_list() == expected
    assert [index for (index,) in duckdb.sql("FROM indices").fetchall()] == expected


def test_arrays_made_from_indices_have_their_own_values():
    indices = gpu.sort_indices(pa.array([30, 10, 20]))
    assert pa.array(indices[::-1]).to_pylist() == [0, 2, 1]
    assert pa.array(indices + 1).to_pylist() == [2, 3, 1]
    assert pa.array(pickle.loads(pickle.dumps(indices))).to_pylist() == [1, 2, 0]
    assert type(indices.max()) is np.int64
    with pytest.raises(ValueError, match="read-only"):
        indices[0] = 0
    rest = indices[1:]
    del indices
    gc.collect()
    assert rest.tolist() == [2, 0]


def test_indices_without_numpy(python):
    python("""
        numbers = gpu.Session().sql("SELECT -value AS k FROM range(3)")
        sys.modules["numpy"] = None
        indices = gpu.sort_indices(numbers, "k")
        sys.modules["numpy"] = np
        assert type(indices) is gpu.Indices and pa.array(indices).to_pylist() == [2, 1, 0]
    """)


def test_a_sorted_column_is_a_sequence_of_values():
    frame = pd.DataFrame({"k": [3, 1, 2]})
    column = gpu.sort(frame["k"])
    frame["sorted"] = column
    assert frame["sorted"].to_list() == pd.Series(column).to_list() == list(column) == [1, 2, 3]
    assert np.array(column).flags.writeable
    assert pa.array(column, pa.float64()).equals(pa.array([1.0, 2.0, 3.0]))


@pytest.mark.parametrize("values", [[b"\1\0\7", b"\1\0\2"], ["a\0c", "a\0b"]])
def test_numpy_strings_keep_their_nuls(values):
    assert list(gpu.sort(np.array(values))) == sorted(values)


def test_data_of_no_known_kind_is_named_before_its_keys():
    with pytest.raises(TypeError, match="list lacks"):
        gpu.sort([3, 1])
