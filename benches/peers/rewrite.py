"""A peer's process that sorts Parquet files, and prints each time as our shell does.

Usage: python -m benches.peers.rewrite ENGINE KEY,KEY CODEC SOURCE TARGET [SOURCE TARGET]...
"""

import sys
import time
from pathlib import Path

from . import engines


def main() -> None:
    name, keys, codec, *paths = sys.argv[1:]
    engine = engines.start(name)
    print(f"Engine {engine.describe()}")
    for source, target in zip(paths[::2], paths[1::2], strict=True):
        start = time.perf_counter()
        engine.rewrite(Path(source), Path(target), keys.split(","), codec)
        print(f"Elapsed {time.perf_counter() - start:.4f} seconds.", flush=True)


if __name__ == "__main__":
    main()
