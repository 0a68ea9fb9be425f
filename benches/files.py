"""Times a sort of TPC-H lineitem from Parquet to Snappy Parquet, in the shell and in DuckDB.

Each engine runs in one process, reads the file anew each time, and writes a new file.
Needs: pip install duckdb pyarrow tpchgen-cli
"""

import argparse
import re
import subprocess
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import duckdb
import pyarrow.compute as pc
import pyarrow.parquet as pq

KEYS = ["l_shipdate", "l_partkey"]
COPY = f"COPY (SELECT * FROM 'lineitem.parquet' ORDER BY {', '.join(KEYS)}) TO"
RUNS = 3


def generate(folder: Path, scale: float) -> None:
    command = ["tpchgen-cli", "parquet", "--tables=lineitem", f"--scale-factor={scale}"]
    subprocess.run(command, cwd=folder, check=True, stdout=subprocess.DEVNULL)


def time_shell(shell: Path, folder: Path) -> list[float]:
    """The times that the shell prints, after a small sort that starts the card."""
    copies = [f"{COPY} 'ours{run}.parquet' OPTIONS (compression 'snappy')" for run in range(RUNS)]
    start = ["SET gpu_sort.mode = 'require'", "SELECT * FROM range(2) ORDER BY 1 DESC"]
    command = [str(shell), "-c", *start, *copies]
    printed = subprocess.check_output(command, cwd=folder, text=True)
    times = re.findall(r"Elapsed ([\d.]+) seconds", printed)[len(start) :]
    return [float(seconds) for seconds in times]


def time_duckdb(folder: Path) -> list[float]:
    connection = duckdb.connect(config={"file_search_path": str(folder)})
    times = []
    for run in range(RUNS):
        output = str(folder / f"duckdb{run}.parquet")
        started = time.perf_counter()
        connection.execute(f"{COPY} ? (FORMAT parquet, COMPRESSION snappy)", [output])
        times.append(time.perf_counter() - started)
    return times


def verify(source: Path, output: Path) -> None:
    """Checks that the output has the rows of the source, in order."""
    digest = "SELECT count(*), sum(hash(t)) FROM read_parquet(?) t"
    expected, actual = (duckdb.execute(digest, [str(path)]).fetchone() for path in (source, output))
    if actual != expected:
        raise SystemExit("the output does not have the rows of the input")
    date, part = pq.read_table(output, columns=KEYS).columns
    falls_on_a_date = pc.and_(pc.equal(date[1:], date[:-1]), pc.less(part[1:], part[:-1]))
    if pc.any(pc.or_(pc.less(date[1:], date[:-1]), falls_on_a_date)).as_py():
        raise SystemExit("the output is out of order")


def report(engine: str, times: list[float], output: Path) -> None:
    runs = ", ".join(f"{seconds:.2f}" for seconds in times)
    print(f"{engine:<20}{min(times):5.2f} s  (runs: {runs}; {output.stat().st_size / 1e6:.0f} MB)")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shell", type=Path, help="a release build of datafusion-gpu-cli")
    parser.add_argument("folder", type=Path, help="where to work: 5 GB at scale 5, best in tmpfs")
    parser.add_argument("--scale", type=float, default=5, help="TPC-H scale factor (default 5)")
    args = parser.parse_args()

    args.folder.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=args.folder) as name:
        folder = Path(name).resolve()
        generate(folder, args.scale)
        ours = time_shell(args.shell.resolve(), folder)
        report("datafusion-gpu-cli", ours, folder / "ours0.parquet")
        verify(folder / "lineitem.parquet", folder / "ours0.parquet")
        for output in folder.glob("ours*"):
            output.unlink()
        theirs = time_duckdb(folder)
        report(f"DuckDB {duckdb.__version__}", theirs, folder / "duckdb0.parquet")
        print(f"{min(theirs) / min(ours):.2f} times DuckDB's speed")


if __name__ == "__main__":
    main()
