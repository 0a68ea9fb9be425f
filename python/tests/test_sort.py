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


def floats(dtype):
    """Each row's rank, and the rows. Values of one rank differ in their bits."""
    nan_with_payload = (np.array([np.nan], dtype).view(f"u{np.dtype(dtype).itemsize}") + 1).view(
        dtype
    )
    values = np.array([-np.nan, 0.0, 1, np.inf, -0.0, np.nan, -np.inf, 0.0, -1, -np.nan], dtype)
    return [5, 5, 2, 3, 4, 2, 5, 0, 2, 1, 5], pa.array(np.concatenate([nan_with_payload, values]))


def one_each(values):
    return pa.array(range(len(values) + 1), pa.int32())


# Each puts an array inside another, whose rows have the same order.
WRAPPERS = {
    "plain": lambda values: values,
    "list": lambda values: pa.ListArray.from_arrays(one_each(values), values),
    "fixed": lambda values: pa.FixedSizeListArray.from_arrays(values, 1),
    "struct": lambda values: pa.StructArray.from_arrays([values], ["inner"]),
    "map": lambda values: pa.MapArray.from_arrays(one_each(values), [0] * len(values), values),
    "runs": lambda values: pa.RunEndEncodedArray.from_arrays(one_each(values)[1:], values),
    "dictionary": lambda values: pa.DictionaryArray.from_arrays(one_each(values)[:-1], values),
}


def stable_order(ranks, order):
    return sorted(range(len(ranks)), key=ranks.__getitem__, reverse=order == "descending")


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
@pytest.mark.parametrize("wrapper", WRAPPERS)
@pytest.mark.parametrize("order", ["ascending", "descending"])
def test_every_nan_is_the_greatest_and_the_zeros_tie(mode, dtype, wrapper, order):
    ranks, values = floats(dtype)
    table = pa.table({"k": WRAPPERS[wrapper](values), "same": values})
    table, by = pa.concat_tables([table[:4], table[4:]]), [("k", order)]
    for limit in [None, 3]:
        expected = stable_order(ranks, order)[:limit]
        assert indices(table, by, mode, limit=limit).to_pylist() == expected
        found = sort(table, by, mode, limit=limit)
        assert found.schema == table.schema
        assert found["same"].to_numpy().tobytes() == values.to_numpy()[expected].tobytes()


def test_a_float_key_keeps_its_bits_and_a_later_key_breaks_its_ties(mode):
    table = pa.table({"x": [-np.nan, np.nan, -0.0, 0.0], "n": [4, 3, 2, 1]})
    found = sort(table, ["x", "n"], mode)["x"].to_numpy()
    assert found.tobytes() == table["x"].to_numpy()[::-1].tobytes()


def levels(words, categories=("low", "mid", "high", "unused"), ordered=True):
    codes = [None if word is None else categories.index(word) for word in words]
    return pa.DictionaryArray.from_arrays(pa.array(codes, pa.int8()), categories, ordered=ordered)


@pytest.mark.parametrize("wrapper", ["plain", "list", "fixed", "struct", "map"])
@pytest.mark.parametrize("first", [("low", "mid", "high"), ("low", "high")])
def test_an_ordered_dictionary_sorts_by_its_categories(mode, wrapper, first):
    chunks = [levels(["high", None, "low"], first), levels(["mid", "low", "high"])]
    table = pa.table({"k": pa.chunked_array(map(WRAPPERS[wrapper], chunks))})
    assert indices(table, "k", mode).to_pylist() == [2, 4, 3, 0, 5, 1]
    expected = [table["k"][row].as_py() for row in [1, 0, 5, 3]]
    found = sort(table, [("k", "descending", "at_start")], mode, limit=4)
    assert found.schema == table.schema
    assert found["k"].to_pylist() == expected


def test_chunks_that_disagree_on_the_order_of_categories_are_no_key(mode):
    chunks = [levels(["a"], ("a", "b")), levels(["b"], ("b", "a"))]
    table = pa.table({"size": pa.chunked_array(chunks), "n": [2, 1]})
    with pytest.raises(RuntimeError, match=r"(?s)column 'size'.*disagree on the order"):
        gpu.sort(table, "size", mode=mode)
    assert sort(table, "n", mode)["size"].to_pylist() == ["b", "a"]


@pytest.mark.parametrize("how", ["sort", "require", "auto"])
@pytest.mark.parametrize("nested", [False, True])
@pytest.mark.parametrize("first", [("low", "mid", "high", "unused"), ("low", "high")])
def test_an_ordered_payload_keeps_its_categories(mode, how, nested, first):
    chunks = [levels(["low", "high"], first), levels(["mid", "high"])]
    wrap = WRAPPERS["struct" if nested else "plain"]
    table = pa.table({"k": [4, 3, 2, 1], "c": pa.chunked_array(map(wrap, chunks))})
    if how == "sort":
        found = sort(table, "k", mode)
    else:
        session = gpu.Session({"gpu_sort.mode": how})
        session.register("t", table)
        result = session.sql("SELECT * FROM t ORDER BY k")
        assert result.gpu_rows == (4 if how == "require" else 0)
        found = pa.table(result)
    assert found.schema == table.schema
    assert found["c"].to_pylist() == table["c"].to_pylist()[::-1]
    for chunk in found["c"].chunks:
        inner = chunk.field(0) if nested else chunk
        assert inner.dictionary.to_pylist() == ["low", "mid", "high", "unused"]


def test_empty_lists_keep_the_categories_of_their_items(mode):
    lists = pa.ListArray.from_arrays([0, 0, 1], levels(["mid"]))
    (found,) = sort(pa.table({"k": [1, 2], "c": lists}), "k", mode, limit=1)["c"].chunks
    assert found.to_pylist() == [[]]
    assert found.values.dictionary == lists.values.dictionary


def junk_under_a_null():
    views = b"".join(
        [
            struct.pack("<i4sii", 13, b"long", 0, 0),
            struct.pack("<i4sii", 2**31 - 1, b"junk", 77, 2**30),
            struct.pack("<i12s", 1, b"a"),
        ]
    )
    buffers = [pa.py_buffer(data) for data in [b"\5", views, b"long long long"]]
    return pa.Array.from_buffers(pa.string_view(), 3, buffers)


def lists_over_an_empty_slice():
    return pa.ListArray.from_arrays([0] * 4, pa.array(["ab", "cd", "ef"]).slice(2, 0))


def no_items(item):
    return pa.array([[], [], []], pa.list_(item, 0))


# Valid Arrow on which Rust's kernels stumble.
AWKWARD = {
    "junk": junk_under_a_null(),
    "nested junk": WRAPPERS["list"](junk_under_a_null()),
    "empty slice": lists_over_an_empty_slice(),
    "nested empty slice": WRAPPERS["dictionary"](lists_over_an_empty_slice()),
    "empty dictionary": pa.DictionaryArray.from_arrays(
        pa.nulls(3, pa.int8()), pa.array([b"ab", b"cd"], pa.large_binary())[1:1]
    ),
    "no items": no_items(pa.int64()),
    "no items or null": pa.array([[], None, []], pa.list_(pa.string(), 0)),
    "nested no items": WRAPPERS["struct"](no_items(pa.float64())),
    "no bytes": pa.array([b"", None, b""], pa.binary(0)),
    "no fields": pa.array([{}, None, {}], pa.struct([])),
    "sorted keys": pa.array([[(1, 2)], [], None], pa.map_(pa.int8(), pa.int8(), keys_sorted=True)),
    "nested sorted keys": pa.array(
        [[[(1, 2)]], [], None], pa.list_(pa.map_(pa.int8(), pa.int8(), keys_sorted=True))
    ),
}


@pytest.mark.parametrize("kind", AWKWARD)
@pytest.mark.parametrize("by", ["k", ["k", "c"]], ids=["payload", "key"])
def test_awkward_arrays_sort_and_come_back(mode, kind, by):
    table = pa.table({"k": [3, 2, 1], "c": AWKWARD[kind]})
    found = sort(table, by, mode)
    assert found.schema == table.schema
    assert found["c"].to_pylist() == table["c"].to_pylist()[::-1]


@pytest.mark.parametrize("kind", ["junk", "nested junk", "empty slice", "sorted keys"])
def test_awkward_arrays_go_through_sql(mode, kind):
    table = pa.table({"k": [3, 2, 1], "c": AWKWARD[kind]})
    session = gpu.Session({"gpu_sort.mode": mode})
    session.register("t", pa.concat_tables([table] * 2))
    found = pa.table(session.sql("SELECT * FROM t ORDER BY k"))
    assert found.schema == table.schema
    assert found["c"].to_pylist()[::-2] == table["c"].to_pylist()


def test_metadata_that_is_not_utf8_is_located():
    odd = pa.field("odd", pa.int8(), metadata={b"raw": b"\xff"})
    for field in [odd, pa.field("odd", pa.list_(odd.with_name("item")))]:
        with pytest.raises(ValueError, match=r"column 'odd'.*UTF-8"):
            gpu.sort(pa.schema([("k", pa.int8()), field]).empty_table(), "k")
    with pytest.raises(ValueError, match=r"table's metadata.*UTF-8"):
        gpu.sort(pa.table({"k": [1]}, metadata={b"raw": b"\xff"}), "k")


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
    assert "a LIMIT of 5" in gpu.sort(table, "k", limit=5).fallback_reasons[0]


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
        ({"by": "k", "descending": [True, False]}, ValueError, "one for each key"),
        ({"by": "k", "descending": "no"}, ValueError, "takes a bool"),
        ({"by": [("k", "asc")], "descending": True}, ValueError, "an order of its own"),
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
        gpu.Session().register("t", pa.chunked_array([[1]]))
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
