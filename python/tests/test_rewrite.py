"""A sorted copy of a file means to each library what the file did."""

import datetime as dt
import gzip
import json
from pathlib import Path

import duckdb
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from polars.testing import assert_frame_equal

LEVELS = ["low", "mid", "unused", "high"]


def test_logical_types_and_field_ids_are_kept(either_sql):
    duckdb.sql("""
        COPY (SELECT k, uuid() AS u, '{"a": 1}'::JSON AS j, '10:00:00+00'::TIMETZ AS t,
            'POINT (1 2)'::GEOMETRY AS g, [uuid()] AS us, {'t': '11:00:00+00'::TIMETZ} AS s,
            k::VARIANT AS v, INTERVAL '3 days 5 seconds' AS i
            FROM (VALUES (2), (1)) t(k))
        TO 'in.parquet' (FIELD_IDS auto)""")
    before, after = (
        duckdb.sql("FROM 'in.parquet' ORDER BY k"),
        duckdb.read_parquet(either_sql.rewrite()),
    )
    assert after.types == before.types
    assert (
        after.select("COLUMNS(*)::TEXT").fetchall() == before.select("COLUMNS(*)::TEXT").fetchall()
    )
    ids = "SELECT name, field_id FROM parquet_schema(?) WHERE field_id IS NOT NULL"
    assert (
        duckdb.execute(ids, ["out.parquet"]).fetchall()
        == duckdb.execute(ids, ["in.parquet"]).fetchall()
    )


def pandas_frame(index):
    return pd.DataFrame(
        {
            "k": [3, 1, 2],
            "n": pd.array([2**60 + 1, None, 5], dtype="Int64"),
            "month": pd.period_range("2024-01", periods=3, freq="M"),
            "level": pd.Categorical(["low", "high", "mid"], LEVELS, ordered=True),
            "kind": pd.Categorical(["b", None, "a"], ["b", "c", "a"]),
            "at": pd.date_range("2024-01-01", periods=3, tz="Europe/Oslo").to_numpy(),
        },
        index=index,
    )


@pytest.mark.parametrize(
    "index",
    [pd.Index(["x", "y", "z"], name="id"), pd.RangeIndex(101, 107, 2), pd.RangeIndex(3, name="id")],
    ids=["labels", "range", "named"],
)
def test_pandas_reads_back_what_it_wrote(either_sql, index):
    frame = pandas_frame(index)
    frame.to_parquet("in.parquet", row_group_size=2)
    pd.testing.assert_frame_equal(pd.read_parquet(either_sql.rewrite()), frame.sort_values("k"))
    some = either_sql("SELECT * FROM 'in.parquet' WHERE k > 1 ORDER BY k LIMIT 5").to_pandas()
    pd.testing.assert_frame_equal(some, frame.sort_values("k")[1:])


def test_a_registered_frame_keeps_its_categories(either_sql):
    frame = pandas_frame(None)[["k", "level"]]
    either_sql.session.register("t", pa.concat_tables([pa.table(frame[:1]), pa.table(frame[1:])]))
    either_sql("COPY (SELECT * FROM t ORDER BY k) TO 'out.parquet'")
    expected = frame.sort_values("k", ignore_index=True)
    pd.testing.assert_frame_equal(pd.read_parquet("out.parquet"), expected)
    pd.testing.assert_frame_equal(either_sql("SELECT * FROM t ORDER BY k").to_pandas(), expected)


def test_categories_survive_many_pages_and_row_groups(sql):
    names = [f"c{n:03}" for n in range(100)][::-1]
    rows = range(50_000)
    level = pd.Categorical([names[k * 7 % 99] for k in rows], names, ordered=True)
    frame = pd.DataFrame({"k": [-k for k in rows], "level": level})
    frame.to_parquet("in.parquet", row_group_size=3000)
    sql("""COPY (SELECT * FROM 'in.parquet' ORDER BY k) TO 'out.parquet'
        OPTIONS (max_row_group_size 30000, data_page_row_count_limit 2000)""")
    expected = frame.sort_values("k", ignore_index=True)
    pd.testing.assert_frame_equal(pd.read_parquet("out.parquet"), expected)
    assert pl.read_parquet("out.parquet")["level"].to_list() == list(expected["level"])
    assert duckdb.sql("SELECT max(level) FROM 'out.parquet'").fetchall() == [("c099",)]
    assert sql.column("SELECT level FROM 'out.parquet' WHERE k = -7000") == [names[49_000 % 99]]


def test_files_that_disagree_on_an_order_have_none(sql):
    Path("d").mkdir()
    for k, levels in enumerate([LEVELS, LEVELS[::-1]]):
        level = pd.Categorical(["low"], levels, ordered=True)
        pd.DataFrame({"k": [k], "level": level}).to_parquet(f"d/{k}.parquet")
    assert not pq.read_schema(sql.rewrite("d/")).field("level").type.ordered


def test_two_files_of_100_categories_each_stay_readable(either_sql):
    Path("d").mkdir()
    for start in [0, 100]:
        keys = range(start, start + 100)
        frame = pd.DataFrame({"k": keys, "c": pd.Categorical([f"c{k}" for k in keys])})
        frame.to_parquet(f"d/{start}.parquet")
    out, expected = either_sql.rewrite("d/", by="k DESC"), [f"c{k}" for k in range(199, -1, -1)]
    assert list(pd.read_parquet(out)["c"]) == pl.read_parquet(out)["c"].to_list() == expected
    assert either_sql.column(f"SELECT c FROM '{out}'") == expected


def polars_frame():
    level = pl.Enum(LEVELS)
    return pl.DataFrame(
        {
            "k": [3, 1, 2],
            "level": pl.Series(["low", "high", None], dtype=level),
            "levels": pl.Series([["mid"], ["high", "low"], []], dtype=pl.List(level)),
            "kind": pl.Series(["b", "a", "a long category name"], dtype=pl.Categorical),
        }
    )


def test_polars_reads_back_what_it_wrote(either_sql):
    polars_frame().write_parquet("in.parquet")
    assert_frame_equal(pl.read_parquet(either_sql.rewrite()), polars_frame().sort("k"))


@pytest.mark.parametrize("order", ["ORDER BY k", ""])
def test_a_polars_frame_is_written(either_sql, order):
    either_sql.session.register("t", polars_frame())
    either_sql(f"COPY (SELECT * FROM t {order}) TO 'out.parquet'")
    assert_frame_equal(pl.read_parquet("out.parquet").sort("k"), polars_frame().sort("k"))


def test_footer_entries_stay_only_while_they_are_true(sql):
    entries = {"owner": "us", "geo": json.dumps({"columns": {"v": {}}})}
    pq.write_table(pa.table({"k": [2, 1], "v": [1, 2]}, metadata=entries), "in.parquet")
    for columns, kept in [("*", {b"owner", b"geo"}), ("k", {b"geo"}), ("k, 'a' AS v", set())]:
        sql(f"COPY (SELECT {columns} FROM 'in.parquet' ORDER BY k) TO 'out.parquet'")
        assert set(pq.read_metadata("out.parquet").metadata) == {b"ARROW:schema", *kept}
        assert set(pq.read_schema("out.parquet").metadata or {}) == kept


def test_metadata_gets_in_no_operator_s_way(sql):
    pandas_frame(None).to_parquet("a.parquet")
    polars_frame().write_parquet("b.parquet")
    for query, rows in [
        ("SELECT level, count(*) FROM 'a.parquet' GROUP BY level ORDER BY 2", 3),
        ("SELECT k, count(*) FROM 'a.parquet' JOIN 'b.parquet' USING (k) GROUP BY k", 3),
        (
            "SELECT DISTINCT level FROM (SELECT level FROM 'a.parquet' UNION ALL SELECT level FROM 'b.parquet')",
            4,
        ),
        ("SELECT lag(level) OVER (ORDER BY k), max(kind) OVER () FROM 'a.parquet'", 3),
        ("SELECT a.level, b.n FROM 'a.parquet' a LEFT JOIN 'a.parquet' b ON a.k = b.k + 1", 3),
        ("SELECT min(level), first_value(kind ORDER BY k) FROM 'a.parquet'", 1),
        ("SELECT coalesce(kind, 'none') AS kind, level::TEXT AS level FROM 'a.parquet'", 3),
        ("SELECT unnest(levels) AS level FROM 'b.parquet' ORDER BY 1", 3),
    ]:
        assert len(sql(query)) == rows, query
        sql(f"COPY ({query}) TO 'out.parquet'")
        assert pq.read_table("out.parquet").num_rows == rows, query


def test_a_value_outside_the_categories_ends_their_order(sql):
    pandas_frame(None).to_parquet("in.parquet")
    earlier = sql("SELECT lag(level, 1, 'none') OVER (ORDER BY k) FROM 'in.parquet'").column(0)
    assert earlier.to_pylist() == ["none", "high", "mid"]
    assert not earlier.type.ordered


def test_seconds_from_csv_are_a_time_to_other_readers(sql):
    Path("in.csv").write_text("k\n2024-01-02 10:00:00\n")
    rows = duckdb.read_parquet(sql.rewrite("in.csv")).fetchall()
    assert rows == [(dt.datetime(2024, 1, 2, 10),)]


@pytest.mark.parametrize("stored_as", ["PARQUET", "CSV", "JSON"])
def test_a_second_sorted_copy_to_a_directory_is_refused(sql, stored_as):
    copy = f"COPY (SELECT value AS k FROM range(3) ORDER BY -value) TO 'd/' STORED AS {stored_as}"
    sql(copy)
    with pytest.raises(RuntimeError, match="To append.*To replace"):
        sql(copy)
    sql(f"CREATE EXTERNAL TABLE t STORED AS {stored_as} LOCATION 'd/'")
    sql("INSERT INTO t VALUES (9)")
    assert sql.column("SELECT k FROM 'd/' ORDER BY k") == [0, 1, 2, 9]


def test_an_option_that_would_be_ignored_is_refused(sql):
    with pytest.raises(ValueError, match=r"no option 'execution\.overwrite'"):
        sql("COPY (SELECT 1) TO 'd/' STORED AS PARQUET OPTIONS ('execution.overwrite' true)")


def test_a_name_in_gz_is_compressed(sql):
    sql("COPY (SELECT 1 AS k) TO 'o.csv.gz' STORED AS CSV")
    assert gzip.decompress(Path("o.csv.gz").read_bytes()) == b"k\n1\n"


@pytest.mark.parametrize("stored_as", ["PARQUET", "CSV"])
def test_a_partition_value_may_hold_an_equals_sign(sql, stored_as):
    sql(f"""COPY (SELECT * FROM (VALUES (2, 'a=b'), (1, '%3D')) t(k, p) ORDER BY k)
        TO 'd/' STORED AS {stored_as} PARTITIONED BY (p)""")
    assert sorted(path.name for path in Path("d").iterdir()) == ["p=%253D", "p=a%3Db"]
    pattern = f"d/*/*.{stored_as.lower()}"
    assert duckdb.sql(f"SELECT p FROM '{pattern}' ORDER BY k").fetchall() == [("%3D",), ("a=b",)]
    assert sql.column("SELECT k FROM 'd/' WHERE p = 'a=b'") == [2]
