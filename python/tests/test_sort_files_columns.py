"""`sort_files` changes only the order, and unifies files where nothing is lost."""

import datetime as dt
import json
from decimal import Decimal
from pathlib import Path

import datafusion_gpu_sort as gpu
import duckdb
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from datasets import column, write
from polars.testing import assert_frame_equal

NOON = dt.datetime(2024, 1, 1, 12)


def ordered(values, categories):
    codes = pa.array([categories.index(value) for value in values], pa.int8())
    return pa.DictionaryArray.from_arrays(codes, categories, ordered=True)


@pytest.mark.parametrize("memory_limit", [None, "1m"])
def test_pyarrow_reads_the_same_schema(sort_files, memory_limit):
    noted = pa.field("noted", pa.int8(), False, {"PARQUET:field_id": "7", "unit": "m"})
    table = pa.table(
        {
            "k": [2, 1],
            "large": pa.array(["b", None], pa.large_string()),
            "view": pa.array(["b", "a"], pa.string_view()),
            "bytes": pa.array([b"b", b"a"], pa.large_binary()),
            "zoned": pa.array([NOON, None], pa.timestamp("ns", "+05:30")),
            "seconds": pa.array([[NOON], []], pa.list_(pa.timestamp("s", "Europe/Paris"))),
            "wait": pa.array([1, 2], pa.duration("s")),
            "level": ordered(["low", "high"], ["low", "unused", "high"]),
            "nested": pa.array([[{"s": "x"}], None], pa.large_list(pa.struct({"s": pa.string()}))),
            "map": pa.array([[("a", 1)], []], pa.map_(pa.string(), pa.uint8())),
            "id": pa.array([b"0" * 16, None], pa.uuid()),
            "nothing": pa.nulls(2),
        }
    ).append_column(noted, pa.array([1, 2], pa.int8()))
    write("in.parquet", table, {"owner": "me", "empty": ""})
    sort_files("in.parquet", "out.parquet", "k", memory_limit=memory_limit)
    before, after = pq.read_table("in.parquet"), pq.read_table("out.parquet")
    assert after.schema.equals(before.schema, check_metadata=True)
    assert after.to_pylist() == before.to_pylist()[::-1]
    assert after["level"].chunk(0).dictionary.to_pylist() == ["low", "unused", "high"]


def test_duckdb_reads_the_same_types_and_entries(sort_files):
    duckdb.sql("""
        COPY (SELECT k, uuid() AS u, '1'::JSON AS j, '10:00:00+00'::TIMETZ AS t,
            'POINT (1 2)'::GEOMETRY AS g, k::VARIANT AS v FROM (VALUES (2), (1)) t(k))
        TO 'in.parquet' (FIELD_IDS auto, KV_METADATA {owner: 'me'})""")
    sort_files("in.parquet", "out.parquet", "k")
    for query in [
        "SELECT COLUMNS(*)::TEXT FROM read_parquet(?) ORDER BY k",
        "SELECT typeof(COLUMNS(*)) FROM read_parquet(?)",
        "SELECT name, field_id FROM parquet_schema(?) WHERE field_id IS NOT NULL",
        "SELECT key, value FROM parquet_kv_metadata(?) WHERE key <> 'ARROW:schema' ORDER BY key",
    ]:
        before, after = (
            duckdb.execute(query, [f"{it}.parquet"]).fetchall() for it in ["in", "out"]
        )
        assert after == before


def test_pandas_and_polars_read_what_they_wrote(sort_files):
    levels = pd.Categorical(["low", "high", "low"], ["low", "unused", "high"], ordered=True)
    columns = {"k": [3, 1, 2], "level": levels, "big": pd.array([2**60 + 1, None, 0], "Int64")}
    frame = pd.DataFrame(columns, index=pd.RangeIndex(101, 104))
    frame.to_parquet("pandas.parquet")
    sort_files("pandas.parquet", "a.parquet", "k")
    pd.testing.assert_frame_equal(pd.read_parquet("a.parquet"), frame.sort_values("k"))

    enum = pl.Enum(["low", "unused", "high"])
    schema = {"k": pl.Int8, "level": enum, "levels": pl.List(enum), "tag": pl.Categorical}
    frame = pl.DataFrame([[2, 1], ["high", "low"], [["low"], None], ["a", "b"]], schema)
    frame.write_parquet("polars.parquet")
    sort_files("polars.parquet", "b.parquet", "k")
    assert_frame_equal(pl.read_parquet("b.parquet"), frame.sort("k"))


def test_pandas_keeps_many_unordered_categories(sort_files):
    names = pd.Categorical.from_codes([7, 3], [f"c{n}" for n in range(40_000, 0, -1)])
    frame = pd.DataFrame({"k": [2, 1], "name": names}, pd.Index([5, 9], name="id"))
    frame.to_parquet("in.parquet")
    sort_files("in.parquet", "out.parquet", "k")
    pd.testing.assert_frame_equal(pd.read_parquet("out.parquet"), frame.sort_values("k"))


def test_a_long_list_of_categories_is_not_repeated_for_a_few_rows(sort_files, sql):
    names = pd.Categorical.from_codes(range(5000), [f"c{n}" for n in range(40_000)])
    pd.DataFrame({"k": range(5000), "name": names}).to_parquet("in.parquet")
    assert len(sort_files("in.parquet", "out", "k", file_size="10k").files) == 1
    sql("COPY (SELECT * FROM 'in.parquet' ORDER BY k LIMIT 3) TO 'few.parquet'")
    assert Path("few.parquet").stat().st_size < 10_000


def test_nullable_integers_stay_exact_and_can_name_folders(sort_files):
    Path("d").mkdir()
    folder = pd.array([1], "Int64")
    pd.DataFrame({"k": [1], "p": folder, "v": [2**53 + 1]}).to_parquet("d/a.parquet")
    pd.DataFrame({"k": [2], "p": folder, "v": pd.array([None], "Int32")}).to_parquet("d/b.parquet")
    sort_files("d", "out", "k", partition_by="p")
    assert pd.read_parquet("out")["v"].tolist() == [2**53 + 1, pd.NA]


def test_attributes_that_are_not_json_do_not_hide_an_index(sort_files, sql):
    frame = pd.DataFrame({"k": [2, 1]}, pd.RangeIndex(10, 12, name="id"))
    frame.attrs = {"NaN": 'a \\ " NaN', "fill": float("nan"), "least": -float("inf")}
    frame.to_parquet("in.parquet")
    for file in [sort_files("in.parquet", "a.parquet", "k").files[0], sql.rewrite()]:
        assert list(pd.read_parquet(file).index) == [11, 10]
        assert str(sorted(pd.read_parquet(file).attrs.items())) == str(sorted(frame.attrs.items()))


@pytest.mark.parametrize(
    "indexes",
    [
        [pd.RangeIndex(2), pd.Index([7, 5])],
        [pd.Index([7, 5]), pd.RangeIndex(2, 4)],
        [pd.Index([1, -1], "int32", name="id"), pd.Index([7, 5], "uint32", name="id")],
    ],
)
def test_indexes_of_different_kinds_become_one(sort_files, indexes):
    Path("d").mkdir()
    for number, index in enumerate(indexes):
        pd.DataFrame({"k": [number + 2, number]}, index).to_parquet(f"d/{number}.parquet")
    sort_files("d", "out", "k")
    (a, b), (c, d) = indexes
    assert pd.read_parquet("out").to_dict() == {"k": {b: 0, d: 1, a: 2, c: 3}}


def test_an_index_that_is_in_folder_names_stays_the_index(sort_files):
    frame = pd.DataFrame({"k": [2, 1, 3]}, pd.Index([7, 7, 8], name="y"))
    frame.to_parquet("d", partition_cols=["y"])
    sort_files("d", "d", "k", replace=True)
    sort_files("d", "out.parquet", "k")
    for path in ["d", "out.parquet"]:
        assert list(pd.read_parquet(path)["k"].items()) == [(7, 1), (7, 2), (8, 3)]


def test_sparks_far_dates_do_not_wrap_beside_nanoseconds(sql):
    options = {"use_deprecated_int96_timestamps": True, "store_schema": False}
    far = pa.table({"t": [NOON.replace(9999)]})
    Path("d").mkdir()
    with pq.ParquetWriter("d/a.parquet", far.schema, **options) as spark:
        spark.write_table(far)
        spark.add_key_value_metadata({"org.apache.spark.version": "3"})
    write("d/b.parquet", {"t": pa.array([1], pa.timestamp("ns"))}, **options)
    with pytest.raises(RuntimeError, match="beyond the range of nanoseconds"):
        gpu.sort_files("d", "out", "t")


def test_a_named_range_index_survives_across_files(sort_files):
    Path("d").mkdir()
    indexes = [pd.RangeIndex(0, 2), pd.RangeIndex(10, 30, 10), pd.Index([7, 3])]
    frames = [
        pd.DataFrame({"k": [n + 3, n]}, index.rename("id")) for n, index in enumerate(indexes)
    ]
    for number, frame in enumerate(frames):
        frame.to_parquet(f"d/{number}.parquet")
    sort_files("d", "out", "k")
    pd.testing.assert_frame_equal(pd.read_parquet("out"), pd.concat(frames).sort_values("k"))


@pytest.mark.parametrize(
    ("unit", "late"), [("ns", 1_700_000_000_123_456_789), ("us", 253_402_214_400_000_001)]
)
def test_int96_stays_int96(sort_files, unit, late):
    times = pa.array([late, -1, None], pa.timestamp(unit))
    nested = pa.ListArray.from_arrays([0, 2, 2, 3], times)
    columns = {"k": [3, 2, 1], "t": times, "nested": nested}
    write("in.parquet", columns, use_deprecated_int96_timestamps=True, store_schema=False)
    sort_files("in.parquet", "out.parquet", "k")
    stored = pq.read_metadata("out.parquet").schema
    assert [stored.column(n).physical_type for n in [1, 2]] == ["INT96", "INT96"]
    after = pq.read_table("out.parquet", coerce_int96_timestamp_unit=unit)
    assert after["t"].cast(pa.int64()).to_pylist() == [None, -1, late]
    assert after["nested"].cast(pa.list_(pa.int64())).to_pylist() == [[None], [], [late, -1]]


def test_each_column_keeps_its_codec_and_its_bloom_filter(sort_files):
    codecs = {"k": "GZIP", "a.b": "ZSTD", "c": "NONE", "d": "SNAPPY", "e": "BROTLI", "f": "LZ4"}
    columns = {name: [2, 1] for name in codecs}
    write("in.parquet", columns, compression=codecs, bloom_filter_options={"c": {"ndv": 10}})

    def stored(file):
        query = "SELECT compression, bloom_filter_offset IS NOT NULL FROM parquet_metadata(?)"
        return duckdb.execute(query, [file]).fetchall()

    assert stored(sort_files("in.parquet", "a.parquet", "k").files[0]) == stored("in.parquet")
    chosen = stored(sort_files("in.parquet", "b.parquet", "k", compression="ZSTD(9)").files[0])
    assert {codec for codec, _ in chosen} == {"ZSTD"}


def test_geoparquet_loses_only_what_a_merge_or_a_split_makes_false(sort_files):
    def geo(types, **more):
        shape = {"encoding": "WKB", "crs": None, "geometry_types": types, **more}
        return {"version": "1.1.0", "primary_column": "g", "columns": {"g": shape}}

    def entry(*arguments):
        return json.loads(pq.read_schema(sort_files(*arguments, "k").files[0]).metadata[b"geo"])

    points, lines = geo(["Point"], bbox=[0, 0, 1, 1]), geo(["LineString"], bbox=[5, 5, 6, 6])
    write("d/a.parquet", {"k": [2, 1], "g": [b"", b""]}, {"geo": json.dumps(points)})
    write("d/b.parquet", {"k": [0], "g": [b""]}, {"geo": json.dumps(lines)})
    assert entry("d/a.parquet", "same.parquet") == points
    assert entry("d/a.parquet", "split") == geo(["Point"])
    assert entry("d", "merged.parquet") == geo(["LineString", "Point"])
    assert entry("d", "both") == geo([])


def test_entries_that_differ_are_refused_unless_they_describe_the_writer(sort_files):
    spark = {"org.apache.spark.sql.parquet.row.metadata": "k", "org.apache.spark.version": "3"}
    write("d/a.parquet", {"k": [2]}, {"batch": "1", "licence": "CC0", **spark})
    write("d/b.parquet", {"k": [1], "v": [0]}, {"batch": "2"})
    with pytest.raises(RuntimeError, match="'batch' differs between .*a.parquet and .*b.parquet"):
        sort_files("d", "out.parquet", "k")
    sort_files("d", "out.parquet", "k", drop_metadata="batch")
    assert pq.read_schema("out.parquet").metadata == {b"licence": b"CC0"}


AB, BA = (pa.struct(dict.fromkeys(names, pa.int8())) for names in ["ab", "ba"])
UNIFIED = [
    (pa.int8(), pa.int64(), pa.int64(), [-1, 2**40]),
    (pa.uint32(), pa.int16(), pa.int64(), [2**32 - 1, -1]),
    (pa.float32(), pa.float64(), pa.float64(), [0.5, 0.1]),
    (pa.string(), pa.large_string(), pa.large_string(), ["a", "b"]),
    (pa.dictionary(pa.int8(), pa.string()), pa.string_view(), pa.string(), ["a", "b"]),
    (pa.null(), pa.string(), pa.string(), [None, "b"]),
    (pa.timestamp("ms"), pa.timestamp("ns"), pa.timestamp("ns"), [NOON, NOON.replace(2025)]),
    (pa.time32("ms"), pa.time64("us"), pa.time64("us"), [dt.time(1), dt.time(2, 0, 0, 1)]),
    (pa.decimal128(3, 1), pa.decimal128(20, 1), pa.decimal128(20, 1), [Decimal(1), Decimal(999)]),
    (pa.list_(pa.int8()), pa.large_list(pa.int32()), pa.large_list(pa.int32()), [[1], [999]]),
    (
        pa.map_(pa.string(), pa.int8()),
        pa.map_(pa.string(), pa.int32()),
        pa.map_(pa.string(), pa.int32()),
        [[("a", 1)], [("b", 999)]],
    ),
    (
        pa.list_(pa.struct({"a": pa.int8()})),
        pa.list_(pa.struct({"b": pa.string(), "a": pa.int32()})),
        pa.list_(pa.struct({"a": pa.int32(), "b": pa.string()})),
        [[{"a": 1, "b": None}], [{"a": 2, "b": "x"}]],
    ),
    (pa.large_list(AB), pa.list_(BA), pa.large_list(AB), [[{"a": 1, "b": 2}], [{"a": 3, "b": 4}]]),
    (
        pa.map_(pa.int8(), AB),
        pa.map_(pa.int8(), BA),
        pa.map_(pa.int8(), AB),
        [[(0, {"a": 1, "b": 2})], [(0, {"a": 3, "b": 4})]],
    ),
]


@pytest.mark.parametrize(("first", "second", "unified", "values"), UNIFIED, ids=str)
def test_types_are_unified(sort_files, sql, first, second, unified, values):
    write("d/a.parquet", {"k": [1], "v": pa.array(values[:1], first)})
    write("d/b.parquet", {"more": [5], "v": pa.array(values[1:], second), "k": [2]})
    sort_files("d", "out.parquet", "k")
    assert pq.read_schema("out.parquet").field("v").type == unified
    assert column("out.parquet", "v") == values == sql.column("SELECT v FROM 'd/' ORDER BY k")
    assert column("out.parquet", "more") == [None, 5]


def test_a_query_reads_the_bounds_of_each_file_in_its_own_unit(sql):
    early = NOON.replace(2020)
    write("d/a.parquet", {"t": pa.array([NOON], pa.timestamp("ms"))})
    write("d/b.parquet", {"t": pa.array([early], pa.timestamp("ns"))})
    assert sql("SELECT min(t) AS a, max(t) AS b FROM 'd/'").to_pylist() == [{"a": early, "b": NOON}]
    assert sql.column("SELECT t FROM 'd/' WHERE t > '2023-01-01'") == [NOON]


def test_files_of_four_writers_become_one(sort_files):
    Path("d").mkdir()
    rows = [{"k": k, "s": str(k), "t": NOON} for k in range(4)]
    pd.DataFrame(rows[3:]).to_parquet("d/a.parquet")
    pl.DataFrame(rows[2:3]).cast({"s": pl.Categorical, "k": pl.UInt8}).write_parquet("d/b.parquet")
    duckdb.sql(f"SELECT 1 AS k, '1' AS s, '{NOON}'::TIMESTAMP_NS AS t").to_parquet("d/c.parquet")
    write("d/d.parquet", pa.Table.from_pylist(rows[:1]))
    sort_files("d", "out.parquet", "k")
    assert pl.read_parquet("out.parquet").to_dicts() == rows
    assert pd.read_parquet("out.parquet").to_dict("records") == rows


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (pa.array([1]), pa.array(["1"])),
        (pa.array([1]), pa.array([1.0])),
        (pa.array([1], pa.uint64()), pa.array([1], pa.int8())),
        (pa.array([{"a": 1}]), pa.array([{"a": "1"}])),
        (pa.array([[{"c": 1}]]), pa.array([[{"a": 1, "b": 2}]], pa.large_list(AB))),
        (pa.array([NOON]), pa.array([NOON], pa.timestamp("us", "UTC"))),
        (pa.array([NOON.replace(9999)]), pa.array([NOON], pa.timestamp("ns"))),
        (pa.array(["1"], pa.json_()), pa.array(["x"])),
        (ordered(["a"], ["a", "b"]), pa.array(["a"])),
        (ordered(["a"], ["a", "b"]), ordered(["a"], ["b", "a"])),
    ],
)
def test_a_conflict_names_the_column_and_both_files(sql, first, second):
    write("d/0.parquet", {"k": [0]})
    write("d/a.parquet", {"k": [1], "v": first})
    write("d/b.parquet", {"k": [2], "v": second})
    with pytest.raises(RuntimeError, match="'v' .*/a.parquet.*/b.parquet"):
        gpu.sort_files("d", "out", "k")
    assert list(Path().iterdir()) == [Path("d")]


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (pa.StructArray.from_arrays([ordered(["a"], ["b", "a"])], ["s"]), "'v' .* ordered categ"),
        (pa.array([1]), "two columns named 'v'"),
    ],
)
def test_what_cannot_be_kept_is_refused(sql, values, message):
    names = ["v", "v"] if "two" in message else ["k", "v"]
    write("in.parquet", pa.table([[1], values], names))
    with pytest.raises(RuntimeError, match=message):
        gpu.sort_files("in.parquet", "out", names[0])
