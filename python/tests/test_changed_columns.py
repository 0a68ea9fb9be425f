"""What a file says of a column is dropped when a query makes it false, and only then."""

import duckdb
import pandas as pd
import polars as pl
import pyarrow.parquet as pq
import pytest

UNION = "SELECT * FROM 'a.parquet' UNION ALL SELECT * FROM 'b.parquet' ORDER BY k"
LAG = "SELECT k, lag(e, 1, 'new') OVER (ORDER BY k) AS e FROM 'a.parquet' ORDER BY k"


def write_enum(path, first_key, values):
    keys = range(first_key, first_key + len(values))
    pl.DataFrame({"k": keys, "e": pl.Series(values, dtype=pl.Enum(values))}).write_parquet(path)


@pytest.mark.parametrize(
    ("query", "values"), [(UNION, ["low", "high", "y", "x"]), (LAG, ["new", "low"])]
)
def test_an_enum_that_gains_values_keeps_them(sql, query, values):
    write_enum("a.parquet", 0, ["low", "high"])
    write_enum("b.parquet", 2, ["y", "x"])
    assert pl.DataFrame(sql.session.sql(query))["e"].to_list() == values
    for options in ["", "OPTIONS (allow_single_file_parallelism false)"]:
        sql(f"COPY ({query}) TO 'out.parquet' {options}")
        assert pl.read_parquet("out.parquet")["e"].to_list() == values


def test_an_insert_can_bring_a_new_value(sql, tmp_path):
    (tmp_path / "d").mkdir()
    write_enum("d/a.parquet", 0, ["low"])
    sql("CREATE EXTERNAL TABLE t STORED AS PARQUET LOCATION 'd/'")
    sql("INSERT INTO t VALUES (1, 'new')")
    files = (pl.read_parquet(file)["e"].item() for file in (tmp_path / "d").iterdir())
    assert sorted(files) == ["low", "new"]
    assert pl.DataFrame(sql.session.sql("SELECT e FROM t ORDER BY k"))["e"].to_list() == [
        "low",
        "new",
    ]


@pytest.mark.parametrize(
    "query",
    [
        "SELECT DISTINCT ON (k) k, e FROM 'a.parquet' ORDER BY k",
        "SELECT k, lag(e) OVER (ORDER BY k) AS e FROM 'a.parquet' ORDER BY k",
        "SELECT a.e FROM 'a.parquet' a JOIN 'a.parquet' b ON a.k = b.k ORDER BY 1",
        UNION.replace("b.parquet", "a.parquet"),
    ],
)
def test_an_enum_whose_values_only_move_stays_one(sql, query):
    write_enum("a.parquet", 0, ["low", "high"])
    sql(f"COPY ({query}) TO 'out.parquet'")
    assert pl.read_parquet("out.parquet")["e"].dtype == pl.Enum(["low", "high"])


@pytest.mark.parametrize(
    "query",
    [
        "SELECT u FROM 'a.parquet' UNION ALL SELECT x'01'",
        "SELECT j FROM 'a.parquet' UNION ALL SELECT 'not json'",
        "SELECT lag(j, 1, 'not json') OVER () AS j FROM 'a.parquet'",
        "SELECT substr(j, 2) AS j FROM 'a.parquet'",
    ],
)
def test_a_logical_type_does_not_label_other_values(sql, query):
    duckdb.sql("COPY (SELECT uuid() AS u, '[1]'::JSON AS j) TO 'a.parquet'")
    (rows,) = sql.column(f"COPY ({query} ORDER BY 1) TO 'out.parquet'")
    assert len(duckdb.read_parquet("out.parquet").fetchall()) == rows
    assert pq.read_table("out.parquet").num_rows == rows


def test_pandas_describes_only_the_columns_that_are_unchanged(sql):
    big = pd.array([2**60 + 1, None], dtype="Int64")
    months = pd.period_range("2024-01", periods=2, freq="M")
    part = pd.array([1, 2], dtype="Int64")
    frame = pd.DataFrame({"k": [5, 6], "big": big, "month": months, "part": part})
    frame.to_parquet("a.parquet")
    sql.session.register("t", frame)
    for table in ["'a.parquet'", "t"]:
        query = f"SELECT k::DOUBLE AS k, big, k AS month FROM {table} ORDER BY 1"
        sql(f"COPY ({query}) TO 'out.parquet'")
        for found in [pd.read_parquet("out.parquet"), sql(query).to_pandas()]:
            assert found["month"].to_list() == [5, 6]
            assert found["big"].array.equals(big)
    sql(
        "COPY (SELECT * FROM 'a.parquet' ORDER BY k) TO 'd/' STORED AS PARQUET PARTITIONED BY (part)"
    )
    assert pd.read_parquet("d")["big"].array.equals(big)


def test_strings_stay_of_a_type_that_pyarrow_can_filter(either_sql):
    pd.DataFrame({"k": [2, 1], "s": ["b", "a"], "b": [b"y", b"x"]}).to_parquet("in.parquet")
    found = pq.read_table(either_sql.rewrite(), filters=[("k", "=", 1)])
    assert found.to_pylist() == [{"k": 1, "s": "a", "b": b"x"}]


BOTH = "SELECT c FROM 'a.parquet' UNION ALL SELECT c FROM 'b.parquet'"


@pytest.mark.parametrize(
    ("query", "rows"),
    [
        (BOTH, 5),
        ("SELECT a.k, count(*) FROM 'a.parquet' a, 'b.parquet' b GROUP BY 1", 2),
        (
            """WITH RECURSIVE r AS (SELECT k, c FROM 'a.parquet' UNION ALL
            SELECT r.k + 1, b.c FROM r JOIN 'b.parquet' b ON r.k = b.k) SELECT * FROM r""",
            7,
        ),
    ],
)
def test_files_whose_metadata_differs_can_be_combined(sql, query, rows):
    pd.DataFrame({"k": [1, 2], "c": pd.Categorical(["a", "b"])}).to_parquet("a.parquet")
    pd.DataFrame({"k": [1, 2, 3], "c": pd.Categorical(["x", "y", "z"])}).to_parquet("b.parquet")
    sql(f"CREATE TABLE t AS {query}")
    assert sql.column("COPY t TO 'out.parquet'") == [rows]


def test_an_insert_keeps_the_logical_types_of_its_table(sql, tmp_path):
    (tmp_path / "d").mkdir()
    duckdb.sql("COPY (SELECT uuid() AS u) TO 'd/a.parquet'")
    sql("CREATE EXTERNAL TABLE t STORED AS PARQUET LOCATION 'd/'")
    sql("INSERT INTO t SELECT * FROM t")
    types = [str(duckdb.read_parquet(str(file)).types[0]) for file in (tmp_path / "d").iterdir()]
    assert types == ["UUID", "UUID"]
