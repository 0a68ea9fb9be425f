"""Times us beside stock DataFusion, DuckDB, Polars and cuDF, and verifies every answer."""

import argparse
import sys
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

from . import disk, memory, report
from .engines import NAMES
from .results import Row
from .sets import SETS
from .settings import Build, Settings


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m benches.peers", description=__doc__)
    add = parser.add_argument

    def words(text: str) -> list[str]:
        return text.split(",")

    def path(text: str) -> Path:
        return Path(text).resolve(strict=True)

    add("sets", nargs="+", choices=SETS)
    add("--cases", type=words, default=[""], help="those whose names hold one of these: A,B")
    add("--engines", type=words, help=f"some of {','.join(NAMES)} (default: the set's)")
    add("--scale", type=float, default=1.0, help="multiplies the rows")
    add("--runs", type=int, help="runs in an engine's turn (default: the set's)")
    add("--rounds", type=int, default=1, help="turns for each engine")
    add("--limit", type=float, help="seconds after which a run is stopped (default: the set's)")
    add("--package", type=path, help="the folder of datafusion_gpu_sort (default: as installed)")
    add("--shell", type=path, help="datafusion-gpu-cli (default: on the PATH)")
    add("--baseline-package", type=path, help="the same of another build, the engine `baseline`")
    add("--baseline-shell", type=path)
    add("--folder", type=Path, help="keeps the data for later runs (default: none, in /dev/shm)")
    add("--save", type=Path, help="a file to add the results to, for benches.peers.summary")
    args = parser.parse_args()
    if unknown := set(args.engines or []) - set(NAMES):
        parser.error(f"there is no engine {', '.join(unknown)}")
    return args


def run_set(name: str, args: argparse.Namespace, folder: Path) -> Iterator[Row]:
    chosen = SETS[name]
    on_disk = bool(chosen.rewrites)
    has_baseline = args.baseline_shell if on_disk else args.baseline_package
    engines = args.engines or [*chosen.engines, *(["baseline"] if has_baseline else [])]
    if on_disk:
        engines = [engine for engine in engines if engine != "ours-sort"]
    if "baseline" in engines and not has_baseline:
        sys.exit(f"`baseline` needs --baseline-{'shell' if on_disk else 'package'} for {name}")
    settings = Settings(
        engines=engines,
        scale=args.scale,
        runs=args.runs or chosen.runs,
        rounds=args.rounds,
        limit=args.limit or chosen.limit,
        ours=Build(args.package, args.shell),
        baseline=Build(args.baseline_package, args.baseline_shell),
        folder=folder,
    )
    return (disk.run if on_disk else memory.run)(chosen.only(args.cases), settings)


def main() -> None:
    args = parse()
    rows: list[Row] = []
    with TemporaryDirectory(dir="/dev/shm") as temporary:
        folder = (args.folder or Path(temporary)).resolve() / f"scale-{args.scale:g}"
        folder.mkdir(parents=True, exist_ok=True)
        for name in args.sets:
            for row in run_set(name, args, folder):
                # At once, so that a run that is cut short keeps what it has.
                print(report.progress(row), file=sys.stderr)
                if args.save:
                    row.append_to(args.save)
                rows.append(row)
    if not rows:
        sys.exit("no case has such a name")
    print(report.tables(rows))
    if any(result.error for row in rows for result in row.results.values()):
        sys.exit("an engine failed, or gave a wrong answer")


if __name__ == "__main__":
    main()
