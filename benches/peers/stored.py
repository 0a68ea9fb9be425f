"""Generates each input once, into the data folder."""

from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path


def write_missing(writers: Mapping[Path, Callable[[Path], None]]) -> None:
    """Writes the files side by side. This comes before any timing, which it would disturb."""

    def write(path: Path) -> None:
        if not path.exists():
            partial = path.with_suffix(".partial")
            writers[path](partial)
            partial.rename(path)

    with ThreadPoolExecutor() as threads:
        list(threads.map(write, writers))
