"""CSV and JSON keep every value, wherever in the file it is."""

import gzip
import json
from decimal import Decimal
from pathlib import Path

import pytest

# Enough rows for several blocks of the survey, and for a scan on several threads.
MANY = 40_000
PADDING = "x" * 300


def write(path, lines):
    Path(path).parent.mkdir(exist_ok=True)
    Path(path).write_text("".join(f"{line}\n" for line in lines))


def test_a_late_value_is_kept(sql):
    early = (f"{k},,1,{PADDING}" for k in range(MANY))
    write("t.csv", ["k,note,n,pad", *early, "-1,refund,1.5,"])
    first = sql("SELECT k, note, n FROM 't.csv' ORDER BY k LIMIT 1").to_pylist()
    assert first == [{"k": -1, "note": "refund", "n": 1.5}]


def test_a_quoted_line_break_tears_no_row(sql):
    broken = "\n".join(f"{k},{PADDING}" for k in range(MANY))
    write("t.csv", ["k,v", *(f"{k},a" for k in range(MANY)), f'-1,"{broken}"'])
    sql("CREATE EXTERNAL TABLE t (k INT, v TEXT) STORED AS CSV LOCATION 't.csv'")
    for table in ["'t.csv'", "t"]:
        assert sql.column(f"SELECT count(*) FROM {table}") == [MANY + 1]
        assert sql.column(f"SELECT v FROM {table} ORDER BY k LIMIT 1") == [broken]


def test_a_file_of_single_lines_is_still_read_on_several_threads(sql):
    write("t.csv", ["k,v", *(f"{k},{PADDING}" for k in range(MANY))])
    sql("SET datafusion.execution.target_partitions = 4")
    assert "4 groups" in str(sql("EXPLAIN SELECT * FROM 't.csv'")["plan"].to_pylist())


def test_numbers_stay_as_written(sql):
    write("t.csv", ["zip,sum,id,x", "00501,12345678901234567.89,18446744073709551615,0.1"])
    assert sql("SELECT * FROM 't.csv'").to_pylist() == [
        {"zip": "00501", "sum": Decimal("12345678901234567.89"), "id": 2**64 - 1, "x": 0.1}
    ]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("t.csv", 'k;v, w\r\n2;"a;b"\r\n1;c,d\r\n'),
        ("t.csv", "k\tv, w\n2\ta;b\n1\tc,d\n"),
        ("t.tsv", "k\tv, w\n2\ta;b\n1\tc,d"),
        ("T.CSV", '\ufeffk,"v, w"\n2,a;b\n\n1,"c,d"\n'),
        ("t.ndjson", '{"k": 2, "v, w": "a;b"}\n{"k": 1, "v, w": "c,d"}\n'),
        ("t.jsonl", '{"k": 2, "v, w": "a;b"}\r\n{"k": 1, "v, w": "c,d"}'),
    ],
)
def test_each_way_of_saving_gives_the_same_rows(sql, name, text):
    Path(name).write_bytes(text.encode())
    Path(f"{name}.gz").write_bytes(gzip.compress(text.encode()))
    for path in [name, f"{name}.gz"]:
        rows = sql(f"SELECT * FROM '{path}' ORDER BY k").to_pydict()
        assert rows == {"k": [1, 2], "v, w": ["c,d", "a;b"]}


def test_a_given_delimiter_stands(sql):
    write("t.csv", ["a;b", "1;2"])
    sql("CREATE EXTERNAL TABLE t STORED AS CSV LOCATION 't.csv' OPTIONS (delimiter ',')")
    assert sql("SELECT * FROM t").to_pydict() == {"a;b": ["1;2"]}


@pytest.mark.parametrize(
    ("name", "data", "cause"),
    [
        ("t.csv", b"Sales\nk,v\n1,2\n", "no title above"),
        ("t.csv", b'k,v\n1,"a\n2,b\n', "never closed"),
        ("t.csv", "k,v\n1,é\n".encode("latin-1"), "not UTF-8"),
        ("t.csv", "k,v\n1,a\n".encode("utf-16"), "not UTF-8"),
        ("t.csv", b"", "is empty"),
        ("t.json", b'[{"k": 1}]', "newline_delimited false"),
        ("t.json", b'{"k": 12345678901234567.89}\n{"k": 1e50}', "numbers of 'k'"),
    ],
)
def test_a_file_that_cannot_be_read_names_the_cause(sql, name, data, cause):
    Path(name).write_bytes(data)
    with pytest.raises(RuntimeError, match=cause):
        sql(f"SELECT * FROM '{name}'")


def test_files_of_a_folder_share_their_types_and_their_header(sql):
    write("d/a.csv", ["k,v", *(f"{k},1" for k in range(2000))])
    write("d/b.csv", ["k,v", "-1,007"])
    assert sql.column("SELECT v FROM 'd/' ORDER BY k LIMIT 2") == ["007", "1"]
    write("d/c.csv", ["v,k", "1,2"])
    with pytest.raises(RuntimeError, match=r"c\.csv has the columns"):
        sql("SELECT * FROM 'd/'")


def test_a_late_key_and_long_numbers_of_json_are_kept(sql):
    early = (json.dumps({"k": k, "s": {"n": 1}, "pad": PADDING}) for k in range(MANY // 4))
    late = '{"k": -1, "s": {"n": 12345678901234567.89, "m": [18446744073709551615]}, "new": "a"}'
    write("t.json", [*early, late])
    assert sql("SELECT s, new FROM 't.json' ORDER BY k LIMIT 1").to_pylist() == [
        {"s": {"n": Decimal("12345678901234567.89"), "m": [2**64 - 1]}, "new": "a"}
    ]


def test_decimal_commas_do_not_hide_the_semicolon(sql):
    write("t.csv", ["id;Price, EUR", "10;1,5", "2;2,5"])
    assert sql("SELECT * FROM 't.csv'").to_pydict() == {"id": [10, 2], "Price, EUR": ["1,5", "2,5"]}


def test_one_column_can_have_a_delimiter_in_its_name(sql):
    write("t.csv", ["a|b", "1", "2"])
    assert sql("SELECT * FROM 't.csv'").to_pydict() == {"a|b": [1, 2]}


@pytest.mark.parametrize(
    ("lines", "cause"),
    [
        (["k", "3", "", "1"], "blank lines, which may be nulls"),
        (["k,v", '1,"Big" Al'], "after its closing quote"),
        (["Sales,,", "k,v,w", "1,2,3"], "no title"),
    ],
)
def test_what_could_be_misread_is_refused(sql, lines, cause):
    write("t.csv", lines)
    with pytest.raises(RuntimeError, match=cause):
        sql("SELECT * FROM 't.csv'")


def test_files_of_no_rows_are_read(sql):
    write("d/a.csv", [""])
    write("d/b.csv", ["k;v", "1;2"])
    assert sql.column("SELECT v FROM 'd/'") == [2]
    sql("COPY (SELECT * FROM 'd/' WHERE k < 0) TO 'none.json'")
    assert sql.column("SELECT count(*) FROM 'none.json'") == [0]


def test_an_insert_keeps_the_tables_delimiter(sql):
    write("d/a.csv", ["k;v", "1;x"])
    sql("CREATE EXTERNAL TABLE t (k INT, v TEXT) STORED AS CSV LOCATION 'd/'")
    sql("INSERT INTO t VALUES (2, 'y')")
    assert sql.column("SELECT v FROM t ORDER BY k") == ["x", "y"]


@pytest.mark.parametrize(
    ("lines", "columns"),
    [
        (["id,lat;lon", "1,1;2"], {"id": [1], "lat;lon": ["1;2"]}),
        (['a,"b;c"', '1,"x;y"'], {"a": [1], "b;c": ["x;y"]}),
        (['\ufeff"a,",b', '1,"x"'], {"a,": [1], "b": ["x"]}),
        (["", "a", "1", ""], {"a": [1]}),
    ],
)
def test_odd_names_are_read(sql, lines, columns):
    write("t.csv", lines)
    assert sql("SELECT * FROM 't.csv'").to_pydict() == columns


def test_an_external_table_has_just_its_data(sql):
    for name in ["d/a.csv", "e/p=1/a.csv", "e/p=1/k=v.csv", "d/old.bak", "d/MD5SUMS"]:
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        write(name, ["k", "1"])
    for folder, rows in [("d", 1), ("e", 2)]:
        sql(f"CREATE EXTERNAL TABLE {folder} STORED AS CSV LOCATION '{folder}/'")
        assert sql.column(f"SELECT k FROM {folder}") == [1] * rows


def test_an_insert_is_compressed_as_its_table(sql):
    options = "STORED AS CSV OPTIONS (compression 'gzip')"
    sql(f"COPY (SELECT 1 AS k) TO 'd/' {options}")
    sql(f"CREATE EXTERNAL TABLE t {options} LOCATION 'd/'")
    sql("INSERT INTO t VALUES (2)")
    assert sql.column("SELECT k FROM t ORDER BY k") == [1, 2]
