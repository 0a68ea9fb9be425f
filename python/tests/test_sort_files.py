"""`sort_files`: sources, targets, layouts and memory."""

import functools
import http.server
import os
import subprocess
import sys
import threading
from itertools import pairwise
from pathlib import Path

import datafusion_gpu_sort as gpu
import duckdb
import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from datasets import column, contents, shuffled, write


def test_a_file_is_sorted_and_summarized(sort_files, mode):
    write("in.parquet", {"a": [1, None, 1, 0], "K k.": [5, 6, 7, 8]})
    by = [("a", "ascending", "at_start"), ("K k.", "descending")]
    result = sort_files(Path("in.parquet"), Path("new/out.parquet"), by)
    assert column("new/out.parquet", "K k.") == [6, 8, 7, 5]
    assert (result.rows, result.files) == (4, [os.path.abspath("new/out.parquet")])
    assert result.bytes == os.path.getsize("new/out.parquet")
    assert ("on the GPU" in str(result)) == bool(result.devices) == (mode == "require")
    assert str(result).startswith("Sorted 4 rows into 1 file (")
    assert os.listdir("new") == ["out.parquet"]
    sorting = pq.read_metadata("new/out.parquet").row_group(0).sorting_columns
    assert sorting == (pq.SortingColumn(0, nulls_first=True), pq.SortingColumn(1, descending=True))


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("d", [1, 2, 3, 4]),
        ("d/*.parquet", [3]),
        ("d/**/*.parquet", [2, 3]),
        (["d/a.parquet", "d/2024", "./d/a.parquet"], [1, 2, 3]),
        (["d/a.parquet", "link.parquet"], [3]),
        ("a:[1].parquet", [9]),
    ],
)
def test_sources(sort_files, source, expected):
    names = ["d/2024/000000_0", "d/2024/01/b.parquet", "d/a.parquet", "d/c.PARQ"]
    for k, name in enumerate([*names, "d/_temporary/e.parquet", "d/.f.parquet"], 1):
        write(name, {"k": [k]})
    write(Path.cwd() / "a:[1].parquet", {"k": [9]})
    Path("d/README.md").write_text("not data")
    Path("link.parquet").symlink_to("d/a.parquet")
    assert column(sort_files(source, "out", "k").files) == expected


def test_a_source_on_a_web_server(sort_files):
    write("in.parquet", shuffled(100))

    class Ranges(http.server.SimpleHTTPRequestHandler):
        def do_GET(self):
            whole = Path("in.parquet").read_bytes()
            first, last = map(int, self.headers["Range"].removeprefix("bytes=").split("-"))
            self.send_response(206)
            self.send_header("Content-Range", f"bytes {first}-{last}/{len(whole)}")
            self.send_header("Content-Length", str(last + 1 - first))
            self.end_headers()
            self.wfile.write(whole[first : last + 1])

    handler = functools.partial(Ranges, directory=".")
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            sort_files(f"http://127.0.0.1:{server.server_port}/in.parquet", "out.parquet", "k")
        finally:
            server.shutdown()
    assert column("out.parquet") == list(range(100))


@pytest.mark.parametrize("row_group_rows", [None, 1000])
def test_files_have_about_their_size_and_share_no_key(sort_files, row_group_rows):
    random = np.random.default_rng(0)
    k = random.integers(0, 3000, 60_000)
    # The source is many times the size of the target.
    columns = {"k": k, "noise": random.random(len(k)), "text": [f"{n:0100}" for n in k]}
    write("in.parquet", columns, compression="none", use_dictionary=False)
    options = {"file_size": "64k", "row_group_rows": row_group_rows, "compression": "zstd"}
    files = sort_files("in.parquet", "out", "k", **options).files
    assert files == sorted(str(file.absolute()) for file in Path("out").iterdir())
    assert len(files) > 5
    assert all(0.7 < os.path.getsize(file) / 2**16 < 1.4 for file in files[:-1])
    assert all(column(a)[-1] < column(b)[0] for a, b in pairwise(files))
    assert column(files) == sorted(k)


@pytest.mark.parametrize("order", ["ascending", "descending"])
def test_files_have_about_their_size_where_the_rows_change(sort_files, order):
    k = np.arange(200_000)
    noise = np.random.default_rng(0).random((4, len(k))) * (k >= len(k) // 2)
    write("in.parquet", {"k": k // 10, **{f"c{n}": values for n, values in enumerate(noise)}})
    files = sort_files("in.parquet", "out", [("k", order)], file_size="512k").files
    assert len(files) > 5
    assert all(0.6 < os.path.getsize(file) / 2**19 < 1.5 for file in files[:-1])


@pytest.mark.parametrize("name", ["Année", "a=b", "a/b"])
def test_the_name_of_a_partition_column_survives_its_folder(sort_files, name):
    write("in.parquet", {"k": [2, 1], name: ["..", "x"]})
    sort_files("in.parquet", "d", "k", partition_by=name)
    sort_files("d", "d", "k", partition_by=name, replace=True)
    sort_files("d", "out.parquet", "k")
    assert pq.read_table("out.parquet").to_pydict() == {"k": [1, 2], name: ["x", ".."]}


def test_the_gpu_sorts_more_than_the_memory_limit(sql):
    write("in.parquet", shuffled(100_000), row_group_size=20_000)
    result = gpu.sort_files("in.parquet", "out", "k", memory_limit="1m", mode="require")
    assert (result.gpu_rows, column(result.files)) == (100_000, list(range(100_000)))


def test_a_large_dictionary_is_not_spilled_with_every_batch(sql):
    codes = np.random.default_rng(0).integers(0, 30_000, 100_000).astype("int32")
    names = pa.DictionaryArray.from_arrays(codes, [f"customer {n:030}" for n in range(30_000)])
    write("in.parquet", {"k": shuffled(len(codes))["k"], "name": names})
    result = gpu.sort_files("in.parquet", "out.parquet", "k", memory_limit="8m", mode="off")
    assert 0 < result.spilled_bytes < 20e6
    assert pq.read_schema("out.parquet").field("name").type == names.type


def test_row_groups_have_the_rows_asked_for(sort_files):
    write("in.parquet", shuffled(2500))
    footer = pq.read_metadata(sort_files("in.parquet", "out", "k", row_group_rows=1000).files[0])
    assert [footer.row_group(n).num_rows for n in range(3)] == [1000, 1000, 500]


FOLDERS = ["y=10/t=a%3Ab c", "y=9/t=__HIVE_DEFAULT_PARTITION__", "y=9/t=%c3%a9"]


def write_hive():
    for number, folder in enumerate(FOLDERS):
        write(f"d/{folder}/a.parquet", {"k": [number + 20, number]})
        write(f"d/{folder}/b.parquet", {"k": [number + 10]})


@pytest.mark.parametrize("source", ["d", "d/*/*/*.parquet", "a list"])
def test_a_hive_layout_keeps_its_exact_names(sort_files, source):
    write_hive()
    sort_files(
        list(Path("d").rglob("*.parquet")) if source == "a list" else source, "o", ["y", "k"]
    )
    for number, folder in enumerate(FOLDERS):
        (file,) = Path("o", folder).iterdir()
        assert pq.ParquetFile(file).read().to_pydict() == {"k": [number, number + 10, number + 20]}


def test_folder_names_become_typed_columns_when_the_layout_changes(sort_files):
    write_hive()
    sort_files("d", "one.parquet", ["y", "k"])
    one = pq.read_table("one.parquet")
    assert one["y"].to_pylist() == [9] * 6 + [10] * 3
    assert one["t"].to_pylist() == [None, "é"] * 3 + ["a:b c"] * 3
    assert len(sort_files("d", "flat", "k", partition_by=[]).files) == 1
    sort_files("d", "by_year", [("k", "descending")], partition_by="y")
    (nine,) = Path("by_year/y=9").iterdir()
    assert pq.read_schema(nine).names == ["k", "t"]
    assert column(nine) == [22, 21, 12, 11, 2, 1]


def test_each_of_many_partitions_gets_one_file(sort_files):
    write("in.parquet", {**shuffled(3000), "p": np.arange(3000) % 150})
    assert len(sort_files("in.parquet", "out", "k", partition_by="p").files) == 150
    query = "SELECT k, p FROM read_parquet(?) ORDER BY k"
    before, after = (duckdb.execute(query, [it]).fetchall() for it in ["in.parquet", "out/*/*"])
    assert after == before


def test_partition_columns_that_polars_stores_stay_in_the_files(sort_files):
    frame = pl.DataFrame({"p": [2, 1, 2], "k": [3, 2, 1]}, schema={"p": pl.Int8, "k": pl.Int64})
    frame.write_parquet("d", partition_by="p")
    sort_files("d", "out", "k")
    assert pl.read_parquet("out").equals(frame.sort("p", "k"))
    assert pl.read_parquet(sort_files("d", "one.parquet", "k").files).equals(frame.sort("k"))


@pytest.mark.parametrize("target", ["out.parquet", "out"])
def test_no_rows_give_a_file_with_the_schema(sort_files, target):
    schema = pa.schema({"k": pa.int16(), "s": pa.large_string()})
    write("in.parquet", schema.empty_table())
    (file,) = sort_files("in.parquet", target, ["k", "s"], cluster=True).files
    assert pq.read_table(file) == schema.empty_table()


def test_a_footer_that_claims_an_order_is_not_believed(sort_files):
    write("in.parquet", {"k": [2, 3, 1]}, sorting_columns=[pq.SortingColumn(0)])
    assert column(sort_files("in.parquet", "out", "k").files) == [1, 2, 3]


def test_a_small_memory_limit_spills_and_leaves_nothing_behind(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    write("in.parquet", shuffled(150_000), row_group_size=20_000)
    result = gpu.sort_files(
        "in.parquet", "out.parquet", ["k", "text"], memory_limit="1m", mode="off"
    )
    assert result.spilled_bytes > 0
    assert column("out.parquet") == list(range(150_000))
    assert sorted(os.listdir()) == ["in.parquet", "out.parquet"]


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"source": "none"}, FileNotFoundError, "no Parquet file matches 'none'"),
        ({"source": []}, ValueError, "at least one file"),
        ({"source": "t.csv"}, RuntimeError, "'t.csv' is not a Parquet file"),
        ({"source": "cut.parquet"}, RuntimeError, "cannot read .*cut.parquet"),
        ({"source": "copies"}, RuntimeError, "a.parquet.bak both hold Parquet"),
        ({"source": "ftp://127.0.0.1/a"}, ValueError, "not ftp://"),
        ({"target": "d"}, FileExistsError, "already exists"),
        ({"target": "d/a.parquet"}, FileExistsError, "already exists"),
        ({"target": "d/sorted"}, ValueError, "each row twice"),
        ({"source": "d/**/*.parquet", "target": "d/sorted"}, ValueError, "each row twice"),
        ({"by": "k:desc"}, ValueError, "Write keys as"),
        ({"target": "out.csv"}, ValueError, "cannot be 'out.csv'"),
        ({"target": "out.parquet", "file_size": "1m"}, ValueError, "needs a folder"),
        ({"by": "K"}, ValueError, 'by names "K", and there is no such column'),
        ({"by": ["k", "k"]}, ValueError, "twice"),
        ({"partition_by": ["k", "text"]}, ValueError, "needs a column"),
        ({"partition_by": "p"}, ValueError, 'partition_by names "p"'),
        ({"cluster": True}, ValueError, "two to four"),
        ({"compression": "zip"}, ValueError, "compression takes"),
        ({"memory_limit": 4}, ValueError, "in bytes"),
        ({"file_size": "big"}, ValueError, "not 'big'"),
        ({"row_group_rows": -1}, ValueError, "at least 1"),
    ],
)
def test_a_mistake_is_named_before_anything_is_written(sql, arguments, error, message):
    for name in ["d/a.parquet", "copies/a.parquet", "copies/a.parquet.bak"]:
        write(name, shuffled(3))
    Path("t.csv").write_text("k\n1\n2\n3\n")
    Path("cut.parquet").write_bytes(Path("d/a.parquet").read_bytes()[:-20])
    before = contents()
    with pytest.raises(error, match=message):
        gpu.sort_files(**{"source": "d", "target": "new/out", "by": "k", **arguments})
    assert contents() == before


def test_the_command(sql):
    write("in.parquet", shuffled(10))
    command = [sys.executable, "-m", "datafusion_gpu_sort", "sort", "in.parquet", "out.parquet"]
    command += ["--by", "k:desc", "--mode", "require"]
    run = functools.partial(subprocess.run, command, check=False, capture_output=True, text=True)
    first, second = run(), run()
    assert (first.returncode, second.returncode) == (0, 1)
    assert "Sorted 10 rows" in first.stdout
    assert "on the GPU" in first.stdout
    assert second.stderr.startswith("Error: ")
    assert column("out.parquet") == list(range(9, -1, -1))
