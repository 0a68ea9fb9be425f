"""Checks the arguments of a sort."""

import operator
import re
import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import Literal, NamedTuple, TypeAlias

Mode: TypeAlias = Literal["auto", "require", "off"]
By: TypeAlias = str | Sequence[str | tuple[str, str] | tuple[str, str, str]]

_IS_DESCENDING = {"ascending": False, "descending": True, "asc": False, "desc": True}
_IS_NULLS_FIRST = {"at_end": False, "at_start": True}
_EXAMPLE = 'by=["a", ("b", "descending")]'


class Key(NamedTuple):
    name: str
    descending: bool
    nulls_first: bool
    hint: str


class Request(NamedTuple):
    keys: list[Key]
    limit: int | None
    mode: str
    device: str


def request(
    by: object, descending: bool | Sequence[bool], limit: int | None, mode: Mode, device: str
) -> Request:
    if isinstance(by, Mapping | set | frozenset) or not isinstance(by, Iterable):
        given = "None" if by is None else f"a {type(by).__name__}"
        raise TypeError(f"by must be a name or a list of keys, not {given}. Write {_EXAMPLE}")
    keys = [by] if isinstance(by, str) else list(by)
    if not keys:
        raise ValueError("by must name at least one column")
    flags = list(descending) if isinstance(descending, Iterable) else [descending] * len(keys)
    if len(flags) != len(keys) or any(flag not in (False, True) for flag in flags):
        raise ValueError(f"descending takes a bool, or one for each key, not {descending!r}")
    if limit is not None:
        limit = min(operator.index(limit), sys.maxsize)
        if limit < 0:
            raise ValueError(f"limit must not be negative, but is {limit}")
    checked = [_key(key, bool(flag)) for key, flag in zip(keys, flags, strict=True)]
    return Request(checked, limit, str(mode), str(device))


def keys_of_array(name: str, by: object) -> object:
    """An array needs no name in `by`, so that may be only an order, or an order and nulls."""
    match by:
        case None:
            return name
        case str(order) if order != name and order.lower() in _IS_DESCENDING:
            return [(name, order)]
        case (str(order), *nulls) if order != name and order.lower() in _IS_DESCENDING:
            return [(name, order, *nulls)]
    return by


def _key(key: object, descending: bool) -> Key:
    match key:
        case str(name):
            return Key(name, descending, False, _hint(name))
        case (str(name), order):
            nulls = "at_end"
        case (str(name), order, nulls):
            pass
        case _:
            raise TypeError(
                f"a key is a name, (name, order) or (name, order, nulls), not {key!r}. "
                f"Write {_EXAMPLE}"
            )
    if descending:
        raise ValueError(f"key {name!r} has an order of its own, so leave out descending")
    return Key(
        name, _look_up(order, _IS_DESCENDING, name), _look_up(nulls, _IS_NULLS_FIRST, name), ""
    )


def _hint(name: str) -> str:
    """For a name that looks like an order. It may yet be a column's, as `desc` often is."""
    if re.search(r"^-|\b(asc|desc)(ending)?\b", name, re.IGNORECASE):
        return f". A key with an order is a pair inside a list, as in {_EXAMPLE}"
    return ""


def _look_up(word: object, meanings: dict[str, bool], column: str) -> bool:
    if isinstance(word, str) and word.lower() in meanings:
        return meanings[word.lower()]
    first, second, *_ = meanings
    raise ValueError(f"key {column!r} takes {first!r} or {second!r}, not {word!r}")
