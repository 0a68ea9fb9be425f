"""Checks the arguments of a sort."""

import operator
import sys
from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple, TypeAlias

Mode: TypeAlias = Literal["auto", "require", "off"]
By: TypeAlias = str | Sequence[str | tuple[str, str] | tuple[str, str, str]]

_ORDERS = ("ascending", "descending")
_PLACEMENTS = ("at_end", "at_start")


class Key(NamedTuple):
    name: str
    descending: bool
    nulls_first: bool


class Request(NamedTuple):
    keys: list[Key]
    limit: int | None
    mode: str
    device: str


def request(by: By, limit: int | None, mode: Mode, device: str) -> Request:
    if isinstance(by, Mapping | set | frozenset):
        raise TypeError(f"by must be a name or a list of keys, not a {type(by).__name__}")
    keys = [_key(key) for key in ([by] if isinstance(by, str) else by)]
    if not keys:
        raise ValueError("by must name at least one column")
    if limit is not None:
        limit = min(operator.index(limit), sys.maxsize)
        if limit < 0:
            raise ValueError(f"limit must not be negative, but is {limit}")
    return Request(keys, limit, str(mode), str(device))


def _key(key: object) -> Key:
    match key:
        case str(name):
            order, nulls = _ORDERS[0], _PLACEMENTS[0]
        case (str(name), order):
            nulls = _PLACEMENTS[0]
        case (str(name), order, nulls):
            pass
        case _:
            raise TypeError(f"a key is a name, (name, order) or (name, order, nulls), not {key!r}")
    return Key(name, _is_second(order, _ORDERS, name), _is_second(nulls, _PLACEMENTS, name))


def _is_second(word: object, choices: tuple[str, str], column: str) -> bool:
    if word not in choices:
        raise ValueError(f"key {column!r} takes {choices[0]!r} or {choices[1]!r}, not {word!r}")
    return word == choices[1]
