"""Parquet from other tools gives its own rows, whatever its footer suggests."""

import datetime as dt
import math
from pathlib import Path

import duckdb
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

NAN = math.nan


def write(path, columns, **options):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table(columns), path, **options)


def shown(values):
    return " ".join(map(str, values))


@pytest.mark.parametrize("width", [pa.float16(), pa.float32(), pa.float64()])
def test_equal_bounds_hide_no_nan(either_sql, width):
    write("in.parquet", {"k": [3, 1, 2], "v": pa.array([5, NAN, 5]).cast(width)})
    assert shown(pq.read_table(either_sql.rewrite())["v"].to_pylist()) == "nan 5.0 5.0"


@pytest.mark.parametrize("page_index", [False, True])
def test_no_query_prunes_a_nan(sql, page_index):
    write("in.parquet", {"k": [5, 6, 1, NAN]}, row_group_size=2, write_page_index=page_index)
    for query in [
        "SELECT k FROM 'in.parquet' ORDER BY k DESC LIMIT 1",
        "SELECT k FROM 'in.parquet' WHERE k > 100",
        "SELECT max(k) FROM 'in.parquet'",
    ]:
        assert shown(sql.column(query)) == "nan", query


def test_our_own_floats_still_prune(sql):
    sql("""COPY (SELECT CASE value WHEN 7 THEN 'NaN' ELSE value END::DOUBLE AS k FROM range(8)
        ORDER BY k) TO 'k.parquet' OPTIONS (max_row_group_size 2)""")
    assert shown(sql.column("SELECT k FROM 'k.parquet' WHERE k > 100")) == "nan"
    plan = sql("EXPLAIN ANALYZE SELECT k FROM 'k.parquet' WHERE k > 100")["plan"][0].as_py()
    assert "row_groups_pruned_statistics=4 total → 1 matched" in plan


def test_a_row_group_without_bounds_counts(sql):
    # A value this long is left out of the statistics.
    write("in.parquet", {"k": ["a", "a", "z" * 5000, "a"]}, row_group_size=2)
    assert sql.column("SELECT length(k) FROM 'in.parquet' ORDER BY 1") == [1, 1, 1, 5000]
    assert sql.column("SELECT length(max(k)) FROM 'in.parquet'") == [5000]


@pytest.mark.parametrize(
    ("rows", "is_sorted"),
    [
        ([(2, 0), (4, 0), (1, 0), (3, 0)], False),
        ([(1, 0), (2, 9), (2, 0), (3, 0)], False),
        ([(1, 0), (None, 0), (2, 0), (3, 0)], False),
        ([(1, 0), (2, 0), (3, 0), (None, 0)], True),
    ],
)
def test_sorted_row_groups_need_not_follow_each_other(sql, rows, is_sorted):
    columns = dict(zip("kv", map(list, zip(*rows, strict=True)), strict=True))
    sorting = [pq.SortingColumn(0), pq.SortingColumn(1)]
    write("in.parquet", columns, row_group_size=2, sorting_columns=sorting)
    expected = pa.table(columns).sort_by([("k", "ascending"), ("v", "ascending")])
    assert pq.read_table(sql.rewrite(by="k, v")).equals(expected)
    plan = str(sql("EXPLAIN SELECT * FROM 'in.parquet' ORDER BY k, v")["plan"].to_pylist())
    assert ("SortExec" not in plan) == is_sorted


def test_a_key_inside_a_struct_says_nothing_of_its_namesake(sql):
    columns = {"s": [{"k": 1}, {"k": 2}], "k": [2, 1]}
    write("in.parquet", columns, sorting_columns=[pq.SortingColumn(0), pq.SortingColumn(1)])
    assert sql.column("SELECT k FROM 'in.parquet' ORDER BY k") == [1, 2]


def test_nulls_break_a_chain_of_sorted_files(sql):
    write("d/a.parquet", {"k": [1, None]}, sorting_columns=[pq.SortingColumn(0)])
    write("d/b.parquet", {"k": [2, 3]}, sorting_columns=[pq.SortingColumn(0)])
    sql("SET datafusion.execution.target_partitions = 1")
    assert sql.column("SELECT k FROM 'd/' ORDER BY k") == [1, 2, 3, None]


def write_int96(times, **options):
    columns = {"k": range(len(times), 0, -1), "at": times}
    columns["all"] = pa.ListArray.from_arrays(list(range(len(times) + 1)), times)
    write("in.parquet", columns, use_deprecated_int96_timestamps=True, **options)
    return pa.table(columns).sort_by("k")


@pytest.mark.parametrize("store_schema", [False, True])
@pytest.mark.parametrize(
    "times",
    [
        pa.array([dt.datetime(9999, 12, 31), dt.datetime(1, 1, 1)], pa.timestamp("us")),
        pa.array([1_700_000_000_123_456_789, 1], pa.timestamp("ns")),
    ],
    ids=["far", "fine"],
)
def test_int96_keeps_its_value(sql, times, store_schema):
    expected = write_int96(times, store_schema=store_schema)
    assert pq.read_table(sql.rewrite()).equals(expected)


def test_declared_columns_keep_their_times_too(sql):
    times = pa.array([1_700_000_000_123_456_789], pa.timestamp("ns"))
    write_int96(times)
    sql("CREATE EXTERNAL TABLE t (at TIMESTAMP) STORED AS PARQUET LOCATION 'in.parquet'")
    assert sql("SELECT at FROM t")["at"].chunk(0) == times
    duckdb.sql("COPY (SELECT INTERVAL 14 MONTHS AS term) TO 'terms.parquet'")
    sql("CREATE EXTERNAL TABLE u (term INTERVAL) STORED AS PARQUET LOCATION 'terms.parquet'")
    with pytest.raises(RuntimeError, match="intervals of months"):
        sql("SELECT * FROM u")


def test_the_months_of_an_interval_are_not_dropped(sql):
    duckdb.sql("COPY (SELECT 1 AS k, INTERVAL 14 MONTHS AS term) TO 'in.parquet'")
    with pytest.raises(RuntimeError, match="column 'term' has intervals of months"):
        sql.rewrite()
    assert sql.column("SELECT k FROM 'in.parquet'") == [1]


def test_128_bit_integers_are_refused_by_name(sql):
    pl.DataFrame({"k": [1], "big": pl.Series([1], dtype=pl.Int128)}).write_parquet("in.parquet")
    with pytest.raises(RuntimeError, match="column 'big' has 128-bit integers"):
        sql.rewrite()


def test_128_bit_integers_in_an_arrow_file_are_refused_too(sql):
    pl.DataFrame({"big": pl.Series([1], dtype=pl.Int128)}).write_ipc("in.arrow")
    with pytest.raises(RuntimeError, match="column 'big' has 128-bit integers"):
        sql("SELECT * FROM 'in.arrow'")


def test_a_footer_that_counts_no_rows_hides_none(sql):
    write("in.parquet", {"k": range(21)})
    # In Thrift, the file's count of 21 is the one before the list of row groups.
    count, zero = b"\x16\x2a\x19\x1c", b"\x16\x00\x19\x1c"
    Path("in.parquet").write_bytes(Path("in.parquet").read_bytes().replace(count, zero))
    assert pq.read_metadata("in.parquet").num_rows == 0
    assert sql.column("SELECT k FROM 'in.parquet' ORDER BY k") == list(range(21))


@pytest.mark.parametrize("pattern", ["d/*/*.parquet", "d/y=*/*.parquet", "d/**/*.parquet"])
def test_a_pattern_matches_names_with_an_equals_sign(sql, pattern):
    write("d/y=1/a.parquet", {"k": [1]})
    write("d/y=2/day=3.parquet", {"k": [2]})
    assert sql.column(f"SELECT k FROM '{pattern}' ORDER BY k") == [1, 2]


def test_a_name_that_looks_like_a_pattern_is_that_file(sql):
    write("in[1].parquet", {"k": [2, 1]})
    sql.rewrite("in[1].parquet", "a/../b/out[1].parquet")
    assert pq.read_table("b/out[1].parquet")["k"].to_pylist() == [1, 2]


def test_data_with_no_extension_is_not_skipped(sql):
    write("d/a.parquet", {"k": [1]})
    write("d/000000_0", {"k": [2]})
    with pytest.raises(RuntimeError, match="000000_0 has no extension"):
        sql("SELECT * FROM 'd/'")
    sql("CREATE EXTERNAL TABLE t STORED AS PARQUET LOCATION 'd/'")
    assert sql.column("SELECT k FROM t ORDER BY k") == [1, 2]


def test_rows_can_be_added_to_a_folder_of_sparks(sql):
    write("d/y=1/a.parquet", {"k": [1]})
    Path("d/_SUCCESS").touch()
    sql("CREATE EXTERNAL TABLE t STORED AS PARQUET LOCATION 'd/'")
    sql("INSERT INTO t VALUES (2, '2')")
    assert sql.column("SELECT k FROM t ORDER BY y") == [1, 2]


def test_the_data_folder_of_an_iceberg_table_is_refused(sql):
    write("ice/data/a.parquet", {"k": [1]})
    Path("ice/metadata").mkdir()
    Path("ice/metadata/v1.metadata.json").write_text("{}")
    for name in ["ice/data/", "ice/data/*.parquet", "ice"]:
        with pytest.raises(RuntimeError, match="Iceberg"):
            sql(f"SELECT * FROM '{name}'")


def test_a_table_can_have_the_name_of_a_folder(sql):
    write("data/2024/a.parquet", {"k": [1]})
    sql("CREATE TABLE data AS SELECT 2 AS k")
    assert sql.column("SELECT k FROM data") == [2]


@pytest.mark.parametrize(
    "query",
    [
        "SELECT DISTINCT v FROM 'in.parquet' ORDER BY v",
        "SELECT max(v) AS m FROM 'in.parquet' GROUP BY g ORDER BY m DESC NULLS LAST",
        "SELECT min(v) AS m FROM 'in.parquet' GROUP BY g ORDER BY m",
    ],
)
@pytest.mark.parametrize("values", [[NAN, 5, 3, 2, 1], [0, -0.0, NAN, 1, None]])
def test_a_limit_of_groups_gives_the_rows_of_the_full_sort(sql, query, values):
    write("in.parquet", {"g": range(5), "v": values})
    assert shown(sql.column(f"{query} LIMIT 1")) == shown(sql.column(query)[:1])


def test_a_folder_is_all_of_its_data_and_nothing_else(sql):
    for k, path in enumerate(["a", "2024/01/b", "_temporary/c", ".1.partial/d", "._e"]):
        write(f"nest/{path}.parquet", {"k": [k]})
    Path("nest/README.md").write_text("notes")
    Path("nest/_SUCCESS").write_text("{}")
    sql("CREATE EXTERNAL TABLE t STORED AS PARQUET LOCATION 'nest/'")
    for table in ["'nest/'", "'nest'", "'nest/**/*.parquet'", "t"]:
        assert sql.column(f"SELECT k FROM {table} ORDER BY k") == [0, 1], table
        assert sql.column(f"SELECT count(*) FROM {table}") == [2], table
    assert sql.column("SELECT k FROM 'nest/*.parquet'") == [0]


def test_partition_folders_drop_no_file(sql):
    for part in range(12):
        write(f"d/p={part}/f.parquet", {"k": [part]})
    assert sql.column("SELECT k FROM 'd/' WHERE p = '11'") == [11]
    write("d/stray.parquet", {"k": [99]})
    with pytest.raises(RuntimeError, match=r"stray\.parquet"):
        sql("SELECT * FROM 'd/'")
    with pytest.raises(RuntimeError, match=r"stray\.parquet|mixed partition"):
        sql(
            "CREATE EXTERNAL TABLE t (k BIGINT) PARTITIONED BY (p INT) STORED AS PARQUET LOCATION 'd/'"
        )


def test_partition_columns_may_be_in_the_files_too(sql):
    pl.DataFrame({"k": [2, 1], "p": ["a", "b"]}).write_parquet("d", partition_by="p")
    assert sql("SELECT * FROM 'd/' ORDER BY k").to_pydict() == {"k": [1, 2], "p": ["b", "a"]}


@pytest.mark.parametrize(
    ("log", "name"),
    [
        ("_delta_log/00000000000000000000.json", "Delta"),
        ("metadata/v1.metadata.json", "Iceberg"),
        (".hoodie/hoodie.properties", "Hudi"),
    ],
)
def test_a_table_format_is_refused(sql, log, name):
    write("lake/t/p=1/a.parquet", {"k": [1]})
    Path("lake/t", log).parent.mkdir()
    Path("lake/t", log).write_text("{}")
    for query in [
        "SELECT * FROM 'lake/t/'",
        "SELECT * FROM 'lake/'",
        "SELECT * FROM 'lake/t/**/*.parquet'",
        "CREATE EXTERNAL TABLE t STORED AS PARQUET LOCATION 'lake/t/'",
    ]:
        with pytest.raises(RuntimeError, match=name):
            sql(query)
    assert sql.column("SELECT k FROM 'lake/t/p=1/a.parquet'") == [1]


def test_a_file_that_cannot_be_opened_says_why(sql):
    with pytest.raises(OSError, match=r"no file matches 'gone\.parquet'"):
        sql("SELECT * FROM 'gone.parquet'")
    Path("book.xlsx").write_text("PK")
    with pytest.raises(RuntimeError, match=r"'book\.xlsx' has an unknown extension"):
        sql("SELECT * FROM 'book.xlsx'")
    Path("words").mkdir()
    Path("words/README").write_text("notes")
    sql("CREATE TABLE words AS VALUES (1)")
    with pytest.raises(RuntimeError, match=r"table '\S*other' not found"):
        sql("SELECT * FROM other")
