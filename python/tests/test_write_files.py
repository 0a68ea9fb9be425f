"""A write of any format names its folders as Hive does, and spoils no file."""

from pathlib import Path

import pytest

pytestmark = [
    pytest.mark.parametrize("kind", ["parquet", "csv", "json", "arrow"]),
    pytest.mark.parametrize("order", ["", "ORDER BY k"]),
]


def test_each_partition_value_has_its_own_folder(sql, kind, order):
    rows = "(VALUES (1, 0, 'a=b'), (2, NULL, ''), (3, 0, NULL)) AS t(k, n, s)"
    sql(f"COPY (SELECT * FROM {rows} {order}) TO 'd/' STORED AS {kind} PARTITIONED BY (n, s)")
    null = "__HIVE_DEFAULT_PARTITION__"
    folders = {str(file.parent) for file in Path("d").rglob(f"*.{kind}")}
    assert folders == {"d/n=0/s=a%3Db", f"d/n={null}/s=", f"d/n=0/s={null}"}
    assert sql.column("SELECT k FROM 'd/' ORDER BY k") == [1, 2, 3]


def test_a_failure_leaves_the_files_as_they_were(sql, kind, order):
    sql(f"COPY (SELECT value AS k FROM range(100000)) TO 't.{kind}'")
    before = Path(f"t.{kind}").read_bytes()
    failing = f"SELECT k, 1 / (90000 - k) AS v FROM 't.{kind}' {order}"
    for target in [f"t.{kind}", f"new.{kind}", "d/"]:
        with pytest.raises(RuntimeError, match="Divide by zero"):
            sql(f"COPY ({failing}) TO '{target}' STORED AS {kind}")
    with pytest.raises(RuntimeError, match="no columns"):
        sql(f"COPY (FROM 't.{kind}' {order}) TO 't.{kind}'")
    assert [path.name for path in Path().glob(f"*.{kind}")] == [f"t.{kind}"]
    assert Path(f"t.{kind}").read_bytes() == before
    assert not Path("d").exists()


def test_a_file_keeps_its_mode(sql, kind, order):
    sql(f"COPY (SELECT 1 AS k) TO 't.{kind}'")
    Path(f"t.{kind}").chmod(0o600)
    sql(f"COPY (SELECT k + 1 AS k FROM 't.{kind}' {order}) TO 't.{kind}'")
    assert Path(f"t.{kind}").stat().st_mode & 0o777 == 0o600
    assert sql.column(f"SELECT k FROM 't.{kind}'") == [2]
