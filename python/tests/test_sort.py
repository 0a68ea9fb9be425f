import datetime
import decimal
import itertools
import struct

import datafusion_gpu_sort as gpu
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest

DIRECTIONS = list(itertools.product(["ascending", "descending"], ["at_start", "at_end"]))


def sort(data, by, mode, **arguments):
    result = gpu.sort(data, by, mode=mode, **arguments)
    assert result.gpu_rows == (len(data) if mode == "require" else 0)
    table = pa.table(result)
    table.validate(full=True)
    return table


def indices(data, by, mode, **arguments):
    result = gpu.sort_indices(data, by, mode=mode, **arguments)
    assert result.gpu_rows == (len(data) if mode == "require" else 0)
    return pa.array(result)


@pytest.mark.parametrize("column", ["k", "x", "s"])
@pytest.mark.parametrize("direction", DIRECTIONS)
def test_one_key_is_stable(table, mode, column, direction):
    by = [(column, *direction)]
    assert sort(table, by, mode).equals(table.sort_by(by))


def test_each_key_places_its_own_nulls(table, mode):
    by = [("k", "descending", "at_start"), ("s", "ascending"), ("x", "descending", "at_end")]
    assert sort(table, by, mode).equals(table.sort_by(by))
    assert indices(table, by, mode).equals(pc.sort_indices(table, by))


def test_a_name_alone_is_ascending(table, mode):
    assert sort(table, "k", mode).equals(table.sort_by("k"))
    by = [("s", "ascending"), ("k", "ascending")]
    assert sort(table, ["s", "k", "s"], mode).equals(table.sort_by(by))


@pytest.mark.parametrize("limit", [0, 1, 700, 20_011, 10**30])
@pytest.mark.parametrize("column", ["k", "s"])
def test_a_limit_keeps_the_first_of_ties(table, mode, column, limit):
    expected = pc.sort_indices(table, [(column, "ascending")])[: min(limit, len(table))]
    assert indices(table, column, mode, limit=limit).equals(expected)
    assert sort(table, column, mode, limit=limit).equals(table.take(expected))


def test_floats_are_in_total_order_whatever_the_limit(mode):
    in_order = [-float("nan"), -float("inf"), -0.0, 0.0, 1.0, float("nan")]
    table = pa.table({"x": pa.chunked_array([[x, x] for x in reversed(in_order)])})
    expected = [struct.pack("d", x) for x in in_order for _ in range(2)]
    for limit in range(1, 13):
        found = sort(table, "x", mode, limit=limit)["x"].to_pylist()
        assert [struct.pack("d", x) for x in found] == expected[:limit]


ASCENDING = [
    pa.array([False, True]),
    pa.array([0, 2**64 - 1], pa.uint64()),
    pa.array(np.array([-1, 0.5], np.float16)),
    pa.array([decimal.Decimal("-1.5"), decimal.Decimal("0.1")]),
    pa.array([datetime.date(1969, 1, 1), datetime.date(2020, 1, 1)]),
    pa.array([-5, 5], pa.timestamp("us", "Europe/Oslo")),
    pa.array([b"a", b"a\0", b"\xff"], pa.large_binary()),
    pa.array(["", "longer than twelve bytes", "é"], pa.string_view()),
    pa.array([[], [4], [4, 1], [4, None]]),
    pa.array([{"a": 1, "b": "z"}, {"a": 2, "b": "a"}]),
    pa.DictionaryArray.from_arrays([1, 0], ["z", "a"]),
    pc.run_end_encode(pa.array([1, 2])),
    pa.array([b"a" * 16, b"b" * 16], pa.uuid()),
    pa.nulls(1),
]


@pytest.mark.parametrize("values", ASCENDING, ids=lambda values: str(values.type))
@pytest.mark.parametrize("limit", [None, 1])
def test_types_sort_and_come_back(mode, values, limit):
    backwards = pa.chunked_array([values[i : i + 1] for i in reversed(range(len(values)))])
    table = pa.table({"k": backwards}, metadata={"owner": "me"})
    found = sort(table, "k", mode, limit=limit)
    assert found.schema.equals(table.schema, check_metadata=True)
    assert found["k"].to_pylist() == values.to_pylist()[:limit]


def nested_columns(rows):
    plain = pa.array([{"a": n} if n % 5 else None for n in range(2 * rows)])
    inner = pa.StructArray.from_arrays([plain[rows:]], ["inner"])
    return {
        "struct": inner,
        "fixed": pa.FixedSizeListArray.from_arrays(plain, 2),
        "list": pa.ListArray.from_arrays(range(rows), inner[1:]),
        "union": pa.UnionArray.from_sparse(pa.array([0] * rows, pa.int8()), [plain[:rows]]),
    }


@pytest.mark.parametrize("kind", nested_columns(2))
def test_a_slice_of_nested_structs(mode, kind):
    column = nested_columns(30)[kind][7:21]
    table = pa.table({"k": range(len(column), 0, -1), "c": column})
    assert sort(table, "k", mode)["c"].to_pylist() == column.to_pylist()[::-1]


def test_a_null_in_a_dictionary_ties_with_a_null_key(mode):
    table = pa.table({"k": pa.DictionaryArray.from_arrays([1, None, 0, 2, 1], ["z", None, "a"])})
    assert indices(table, "k", mode).to_pylist() == [3, 2, 0, 1, 4]


def test_dictionaries_that_overflow_together(mode):
    keys = pa.array(range(100), pa.int8())
    words = [[f"{n:03}" for n in range(start, 200, 2)] for start in (0, 1)]
    table = pa.table(
        {"k": pa.chunked_array(pa.DictionaryArray.from_arrays(keys, w) for w in words)}
    )
    assert sort(table, "k", mode)["k"].to_pylist() == [f"{n:03}" for n in range(200)]


def test_no_rows(table, mode):
    empty = table.schema.empty_table()
    assert sort(empty, "s", mode).equals(empty)
    assert indices(empty, "s", mode).equals(pa.array([], pa.uint64()))


def test_any_name_is_a_column(mode):
    names = ['a"; DROP', "index", "key0", "A.b", ""]
    table = pa.table({name: [2, 1] for name in names})
    assert indices(table, names, mode).to_pylist() == [1, 0]
    assert sort(table, names, mode).column_names == names


def test_indices_are_a_table_and_an_array(table):
    found = gpu.sort_indices(table, "k")
    assert pa.table(found).column_names == found.column_names == ["index"]
    assert table.take(pa.array(found)).equals(table.sort_by("k"))


def test_auto_says_why_it_used_the_cpu(table):
    assert "fewer than" in gpu.sort(table, "k").fallback_reasons[0]
    assert "TopK" in gpu.sort(table, "k", limit=5).fallback_reasons[0]


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"by": "nope"}, ValueError, 'no column "nope"'),
        ({"by": []}, ValueError, "at least one column"),
        ({"by": [("k", "up")]}, ValueError, "'k' takes 'ascending' or 'descending', not 'up'"),
        ({"by": [("k", "ascending", "first")]}, ValueError, "'at_start', not 'first'"),
        ({"by": {"k": "descending"}}, TypeError, "list of keys, not a dict"),
        ({"by": {"k", "s"}}, TypeError, "list of keys, not a set"),
        ({"by": [3]}, TypeError, "a key is a name"),
        ({"by": "k", "limit": -1}, ValueError, "limit"),
        ({"by": "k", "limit": 1.5}, TypeError, "integer"),
        ({"by": "k", "mode": "fast"}, ValueError, "mode takes"),
        ({"by": "k", "device": "tpu"}, ValueError, "device takes"),
    ],
)
def test_bad_arguments_leave_a_stream_unread(table, arguments, error, message):
    reader = table.to_reader()
    with pytest.raises(error, match=message):
        gpu.sort(reader, **arguments)
    assert len(reader.read_all()) == len(table)


def test_bad_data():
    with pytest.raises(TypeError, match="__arrow_c_stream__, which dict lacks"):
        gpu.sort({"k": [1]}, "k")
    with pytest.raises(ValueError, match='more than one column "k"'):
        gpu.sort(pa.table([[1], [2]], names=["k", "k"]), "k")
    with pytest.raises(ValueError, match="data is not a table"):
        gpu.sort(pa.chunked_array([[1]]), "k")
    with pytest.raises(RuntimeError, match="a whole row of data is null"):
        gpu.sort(pa.chunked_array([[{"k": 1}, None]]), "k")


def test_a_failing_stream_gives_its_cause(table):
    def batches():
        yield from table.to_batches()
        raise ValueError("the tape ran out")

    with pytest.raises(RuntimeError, match="the tape ran out"):
        gpu.sort(pa.RecordBatchReader.from_batches(table.schema, batches()), "k")


def test_a_key_that_the_gpu_refuses_is_named():
    union = pa.UnionArray.from_sparse(pa.array([0, 0], pa.int8()), [pa.array([2, 1])])
    table = pa.table({"choice": union})
    with pytest.raises(RuntimeError, match=r"column 'choice'.*Union"):
        gpu.sort(table, "choice", mode="require")
    assert sort(table, "choice", "off")["choice"].to_pylist() == [1, 2]
