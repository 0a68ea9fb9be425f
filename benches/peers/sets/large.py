"""A billion rows, from memory to memory. benches/large.rs streams them, under limits."""

from ..cases import MILLION, Set, Sort, Table
from .data import integer_pairs

SET = Set(
    "large",
    [Sort("i64_1B", Table("i64_1B", 1000 * MILLION, integer_pairs))],
    limit=40,
    fills_memory=True,
)
