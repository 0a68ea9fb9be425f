"""`sort_files` over a target that exists. The shell's tests stop it at each step."""

import os
import re
from pathlib import Path

import datafusion_gpu_sort as gpu
import pyarrow as pa
import pytest
from datasets import column, contents, shuffled, write
from deltalake import DeltaTable, write_deltalake


def mode_of(path):
    return os.stat(path).st_mode & 0o777


def test_in_place_keeps_other_files_and_all_modes(sort_files):
    write("d/p=1/a.parquet", {"k": [3, 1]})
    write("d/p=1/b.parquet", {"k": [2]})
    write("d/_temporary/c.parquet", {"k": [9]})
    Path("d/empty").mkdir()
    Path("d/p=1/notes.txt").write_text("mine")
    Path("d/link").symlink_to("p=1/notes.txt")
    for path, mode in [("d", 0o750), ("d/p=1", 0o710), ("d/p=1/b.parquet", 0o600)]:
        os.chmod(path, mode)
    kept = {name: it for name, it in contents().items() if not re.match(r"d/p=1/.\.par", name)}
    (file,) = sort_files("d", "d", "k", replace=True).files
    assert column(file) == [1, 2, 3]
    assert contents() == {**kept, os.path.relpath(file): Path(file).read_bytes()}
    assert Path("d/link").is_symlink()
    assert [mode_of(path) for path in ["d", "d/p=1", file]] == [0o750, 0o710, 0o600]


@pytest.mark.parametrize("source", ["d/p=1", "d/p=1/a.parquet", "d/**/a.parquet"])
@pytest.mark.parametrize("target", ["d", "link"])
def test_files_that_were_not_read_stay(sort_files, source, target):
    write("d/p=1/a.parquet", {"k": [2, 1]})
    write("d/p=2/b.parquet", {"k": [4, 3]})
    Path("link").symlink_to("d")
    sort_files(source, target, "k", replace=True)
    assert column(Path("d/p=1").iterdir()) == [1, 2]
    assert column(Path("d/p=2").iterdir()) == [4, 3]
    assert sorted(os.listdir("d")) == ["p=1", "p=2"]


def test_a_source_that_is_a_link_is_in_place(sort_files):
    write("blobs/a.parquet", {"k": [2, 1]})
    write("d/b.parquet", {"k": [9]})
    Path("d/a.parquet").symlink_to("../blobs/a.parquet")
    (file,) = sort_files("d/a.parquet", "d", "k", replace=True).files
    assert sorted(os.listdir("d")) == sorted([Path(file).name, "b.parquet"])
    assert column("blobs/a.parquet") == [2, 1]


@pytest.mark.parametrize("target", ["run=1/d", "latest/..", "alias/run=1/d"])
def test_links_to_folders_change_no_partition(sort_files, target):
    write("run=1/d/y=2/a.parquet", {"k": [2, 1]})
    Path("latest").symlink_to("run=1/d/y=2")
    Path("alias").symlink_to(".")
    (file,) = sort_files("latest", target, "k", replace=True).files
    assert list(Path("run=1").rglob("*.parquet")) == [Path("run=1/d/y=2", Path(file).name)]


def test_another_writers_version_is_replaced_only_if_it_is_alike(sort_files):
    write("new/y=1/a.parquet", {"k": [2, 1], "v": [0, 0]})
    unlike = [
        ("y=2", {"k": [1], "v": [0]}, "no such partition"),
        ("y=1", {"k": [1]}, "a column 'v'"),
        ("y=1", {"k": ["1"], "v": [0]}, "the column 'k' has"),
        ("y=1/more", {"k": [1], "v": [0]}, "in a subfolder"),
    ]
    for folder, columns, message in unlike:
        write(f"old/{folder}/b.parquet", columns)
        with pytest.raises(RuntimeError, match=f"(?s)may be other data.*{message}"):
            sort_files("new", "old", "k", replace=True)
        os.remove(f"old/{folder}/b.parquet")
    write("old/y=1/b.parquet", {"k": [9], "v": [0]})
    sort_files("new", "old", "k", replace=True)
    assert column(Path("old").rglob("*.parquet")) == [1, 2]


def test_a_partition_that_the_new_rows_do_not_fill_is_not_deleted(sort_files):
    write("all.parquet", {"k": [2, 1], "y": [1, 2]})
    write("some.parquet", {"k": [3], "y": [2]})
    sort_files("all.parquet", "d", "k", partition_by="y")
    before = contents()
    with pytest.raises(RuntimeError, match="no such partition"):
        sort_files("some.parquet", "d", "k", partition_by="y", replace=True)
    assert contents() == before


def test_a_link_that_hides_a_partition_is_refused(sort_files):
    write("d/y=1/a.parquet", {"k": [2, 1]})
    Path("latest.parquet").symlink_to("d/y=1/a.parquet")
    with pytest.raises(RuntimeError, match="in other partition folders"):
        sort_files("latest.parquet", "d", "k", replace=True)


def test_a_file_that_is_not_parquet_is_not_replaced(sort_files):
    write("in.parquet", {"k": [1]})
    Path("notes.txt").write_text("mine, all mine")
    with pytest.raises(ValueError, match="not a Parquet file"):
        sort_files("in.parquet", "notes.txt", "k", replace=True)


def test_new_files_are_merged_into_the_target(sort_files):
    write("d/a.parquet", {"k": [3, 1]})
    write("new.parquet", {"k": [2]})
    sort_files(["d", "new.parquet"], "d", "k", replace=True)
    assert column(Path("d").iterdir()) == [1, 2, 3]
    assert column("new.parquet") == [2]


def test_an_earlier_result_is_replaced(sort_files):
    write("in.parquet", {"k": [1, 2], "p": [0, 0]})
    Path("out").mkdir(0o700)
    sort_files("in.parquet", "out", "k", partition_by="p")
    Path("out/README").write_text("mine")
    (file,) = sort_files("in.parquet", "out", [("k", "descending")], replace=True).files
    assert sorted(os.listdir("out")) == sorted([Path(file).name, "README"])
    assert (column(file), mode_of("out")) == ([2, 1], 0o700)


def test_a_file_in_place_keeps_its_mode(sort_files):
    write("a.parquet", shuffled(10))
    os.chmod("a.parquet", 0o640)
    Path(".a.parquet.crc").write_text("of the old file")
    sort_files("a.parquet", "a.parquet", "k", replace=True)
    assert (column("a.parquet"), mode_of("a.parquet")) == (list(range(10)), 0o640)
    assert os.listdir() == ["a.parquet"]


def test_the_working_directory_in_place(sort_files):
    write("d/a.parquet", {"k": [2, 1]})
    os.chdir("d")
    sort_files(".", ".", "k", replace=True)
    assert column(os.listdir()) == [1, 2]


@pytest.mark.parametrize(
    ("other", "arguments", "message"),
    [
        ("out/other.parquet", {"target": "out"}, "may be other data"),
        ("d/_metadata", {}, "_metadata lists the old files"),
        ("d/b.parquet", {"source": "d/a*", "partition_by": "text"}, "would not fit"),
        ("d/all.parquet", {"source": "d/*.parquet", "target": "d/all.parquet"}, "each row twice"),
        ("d/_delta_log/0.json", {}, "Delta"),
        ("d/.hoodie/hoodie.properties", {"source": "d/a.parquet", "target": "out"}, "Hudi"),
        ("t/metadata/v1.metadata.json", {"target": "t/data"}, "Iceberg"),
        ("lake/t/_delta_log/0.parquet", {"target": "lake"}, "Delta"),
    ],
)
def test_a_replace_that_could_lose_data_is_refused(sql, other, arguments, message):
    write("d/a.parquet", shuffled(3))
    write(other, {"other": [1]})
    write("lake/t/a.parquet", shuffled(3))
    before = contents()
    with pytest.raises((RuntimeError, ValueError), match=message):
        gpu.sort_files(**{"source": "d", "target": "d", "by": "k", "replace": True, **arguments})
    assert contents() == before


def test_the_manuals_recipe_for_delta(sql, python):
    for part in range(3):
        k = shuffled(100_000, part)["k"] * 3 + part
        write_deltalake("events", pa.table({"visitor": k}), mode="append")
    DeltaTable("events").delete("visitor < 10")
    page = (Path(__file__).parents[2] / "docs/datasets.md").read_text()
    python(re.search(r"## Delta.*?```python\n(.*?)```", page, re.DOTALL)[1])
    table = DeltaTable("events")
    files = sorted((column(file, "visitor") for file in table.file_uris()), key=min)
    assert [value for file in files for value in file] == list(range(10, 300_000))
    assert table.version() == 4
    assert pa.table(table.get_add_actions(flatten=True))["min.visitor"].to_pylist() == [10]
