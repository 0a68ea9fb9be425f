"""Clustered files prune on each of their keys."""

import numpy as np
import pyarrow.parquet as pq
import pytest
from datasets import column, write


def shares_read(file, name, values):
    """For each range of 1% of the rows, the share of the row groups whose bounds it meets."""
    footer, ordered = pq.read_metadata(file), np.sort(values)
    place = footer.schema.names.index(name)
    groups = [footer.row_group(n).column(place).statistics for n in range(footer.num_row_groups)]
    least, most = (np.array([getattr(it, end) for it in groups]) for end in ["min", "max"])
    width = len(ordered) // 100
    starts = range(0, len(ordered) - width, width // 4)
    return [np.mean((most >= ordered[at]) & (least <= ordered[at + width])) for at in starts]


@pytest.mark.parametrize("prefix", ["https://example.com/", "a long prefix " * 10])
def test_a_narrow_range_of_either_key_reads_few_row_groups(sort_files, prefix):
    rows, random = 256 * 200, np.random.default_rng(0)
    number = random.lognormal(0, 3, rows)
    text = np.array([f"{prefix}{n:x}" for n in random.integers(0, 2**40, rows)])
    write("in.parquet", {"number": number, "position": text})
    by = ["number", "position"]
    sort_files("in.parquet", "out.parquet", by, cluster=True, row_group_rows=200)
    footer = pq.read_metadata("out.parquet")
    assert (footer.num_row_groups, footer.schema.names) == (256, by)
    assert footer.row_group(0).sorting_columns == ()
    assert max(shares_read("out.parquet", "number", number)) <= 0.15
    assert max(shares_read("out.parquet", "position", text)) <= 0.15
    pairs = zip(column("out.parquet", "number"), column("out.parquet", "position"), strict=True)
    assert sorted(pairs) == sorted(zip(number, text, strict=True))


def test_four_keys_with_nulls_and_few_values(sort_files):
    rows, random = 256 * 50, np.random.default_rng(1)
    columns = {
        "flag": random.random(rows) < 0.3,
        "day": random.integers(0, 1000, rows).astype("datetime64[D]"),
        "heavy": np.minimum(random.zipf(1.2, rows), 10**9),
        "sparse": [None if n % 3 else int(n) for n in random.integers(0, 10**6, rows)],
    }
    write("in.parquet", columns)
    sort_files("in.parquet", "out.parquet", list(columns), cluster=True, row_group_rows=50)
    assert np.mean(shares_read("out.parquet", "day", columns["day"])) < 0.45
    assert np.mean(shares_read("out.parquet", "heavy", columns["heavy"])) < 0.45
    flags = np.array(column("out.parquet", "flag")).reshape(256, 50)
    assert np.mean(flags.any(axis=1) != flags.all(axis=1)) < 0.05
