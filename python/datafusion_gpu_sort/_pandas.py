"""Reads the description that pandas leaves in a table's metadata."""

import itertools
import json
from typing import NamedTuple


class Labels(NamedTuple):
    """A column to append, which counts from `start`."""

    name: str
    start: int
    step: int


def expand_range(metadata: str, columns: list[str], rows: int) -> tuple[str, Labels | None]:
    """Returns the metadata with a column in place of a range index, and what that column holds.

    The default index, an unnamed 0, 1, 2 and so on, only numbers the rows and gets no column.
    """
    try:
        description = json.loads(metadata)
        (index,) = description["index_columns"]
        name, labels = index["name"], range(index["start"], index["stop"], index["step"])
        described = list(description["columns"])
    except (KeyError, TypeError, ValueError):
        return metadata, None
    if name is None and (labels.start, labels.step) == (0, 1):
        return metadata, None
    if len(labels) != rows:
        # The range is that of another table, and might fit the result by chance.
        return json.dumps(description | {"index_columns": []}), None

    generated = (f"__index_level_{level}__" for level in itertools.count())
    names = itertools.chain([name] if isinstance(name, str) else [], generated)
    field = next(free for free in names if free not in columns)
    column = {
        "name": name,
        "field_name": field,
        "pandas_type": "int64",
        "numpy_type": "int64",
        "metadata": None,
    }
    description |= {"index_columns": [field], "columns": [*described, column]}
    return json.dumps(description), Labels(field, labels.start, labels.step)
