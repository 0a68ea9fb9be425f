from concurrent.futures import ThreadPoolExecutor

import datafusion_gpu_sort as gpu
import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

BY = [("s", "ascending"), ("id", "descending")]
ORDER_BY = "SELECT * FROM t ORDER BY s, id DESC"


@pytest.fixture
def session(table):
    session = gpu.Session({"gpu_sort.mode": "require"})
    session.register("t", table)
    return session


def test_a_query_sorts_on_the_gpu(session, table):
    result = session.sql(ORDER_BY)
    assert (result.gpu_rows, result.fallback_reasons) == (len(table), [])
    assert pa.table(result).equals(table.sort_by(BY))


def test_a_sorted_result_has_large_batches_unless_a_size_is_set():
    session, rows = gpu.Session({"gpu_sort.mode": "require"}), 100_000
    session.register("t", pa.table({"k": pa.array(range(rows), pa.int32())}))

    def longest_batch():
        result = pa.table(session.sql("SELECT k AS renamed FROM t ORDER BY k DESC"))
        assert result["renamed"].to_pylist() == list(range(rows))[::-1]
        return max(len(batch) for batch in result.to_batches())

    assert longest_batch() > 8192
    session.sql("SET datafusion.execution.batch_size = 10000")
    assert longest_batch() == 10_000


def test_a_window(session, table):
    query = "SELECT id, rank() OVER (PARTITION BY k ORDER BY s) AS r FROM {} ORDER BY id"
    result = session.sql(query.format("t"))
    assert result.gpu_rows == len(table)
    expected = duckdb.from_arrow(table).query("rows", query.format("rows")).fetchall()
    assert [tuple(row.values()) for row in pa.table(result).to_pylist()] == expected


def test_set_changes_the_mode(session):
    session.sql("SET gpu_sort.mode = 'auto'")
    result = session.sql(ORDER_BY)
    assert result.gpu_rows == 0
    assert "fewer than" in result.fallback_reasons[0]


def test_file_to_file(session, table, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pq.write_table(table, "in.parquet")
    copied = session.sql("COPY (SELECT * FROM 'in.parquet' ORDER BY s, id DESC) TO 'out.parquet'")
    assert copied.gpu_rows == len(table)
    assert pq.read_table("out.parquet").cast(table.schema).equals(table.sort_by(BY))


def test_a_query_sees_files_as_they_are_now(tmp_path):
    session = gpu.Session({"datafusion.runtime.memory_limit": "1G"})
    pq.write_table(pa.table({"k": [1]}), tmp_path / "a.parquet")
    session.sql(f"CREATE EXTERNAL TABLE t STORED AS PARQUET LOCATION '{tmp_path}/'")

    def rows():
        return [len(session.sql(f"SELECT * FROM {name}")) for name in ("t", f"'{tmp_path}/'")]

    assert rows() == [1, 1]
    session.sql(f"COPY (SELECT value AS k FROM range(5)) TO '{tmp_path}/' STORED AS PARQUET")
    assert rows() == [6, 6]
    pq.write_table(pa.table({"k": range(300)}), tmp_path / "a.parquet")
    assert rows() == [305, 305]


@pytest.mark.parametrize("text", [pa.string(), pa.string_view()])
def test_one_batch_larger_than_the_memory_limit(mode, text):
    rows = 200_000
    words = pa.array([f"{n:040}" for n in range(rows)], text)
    session = gpu.Session(
        {
            "gpu_sort.mode": mode,
            "datafusion.runtime.memory_limit": "8M",
            "datafusion.execution.sort_spill_reservation_bytes": 1 << 20,
            "datafusion.execution.batch_size": 1024,
            "datafusion.execution.target_partitions": 1,
        }
    )
    session.register("t", pa.table({"k": range(rows, 0, -1), "s": words}))
    result = session.sql("SELECT s FROM t ORDER BY k")
    assert result.gpu_rows == (rows if mode == "require" else 0)
    assert pa.table(result)["s"].to_pylist() == words.to_pylist()[::-1]


def test_a_table_is_read_again_and_replaced(session, table):
    session.register("t", table.to_reader())
    assert [len(session.sql("SELECT * FROM t")) for _ in range(2)] == [len(table)] * 2
    session.register("t", pa.table({"other": [1]}).schema.empty_table())
    result = session.sql("SELECT * FROM t ORDER BY other")
    assert (len(result), result.column_names) == (0, ["other"])


def test_threads_share_a_session(session, table):
    with ThreadPoolExecutor(4) as threads:
        results = list(threads.map(session.sql, [ORDER_BY] * 4))
    assert all(pa.table(result).equals(table.sort_by(BY)) for result in results)


def test_errors_name_their_cause(session, tmp_path):
    with pytest.raises(RuntimeError, match="No field named nope"):
        session.sql("SELECT * FROM t ORDER BY nope")
    with pytest.raises(ValueError, match="mode takes"):
        gpu.Session({"gpu_sort.mode": "fast"})
    (tmp_path / "file").touch()
    with pytest.raises(OSError, match="file"):
        session.sql(f"COPY t TO '{tmp_path}/file/out.parquet'")


def test_a_memory_limit_is_a_memory_error(table):
    session = gpu.Session({"datafusion.runtime.memory_limit": "1K", "gpu_sort.mode": "off"})
    session.register("t", table)
    with pytest.raises(MemoryError):
        session.sql(ORDER_BY)
