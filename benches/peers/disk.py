"""Times sorts from file to file: in a warm process, and as a whole process from start to exit."""

import re
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Timer

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq

from . import verify
from .cases import File, Rewrite, Set
from .engines import MODES, copy_statement
from .results import Result, Row
from .settings import Settings
from .stored import write_missing

SAMPLE_ROWS = 10_000
WARM_UP_SECONDS = 300
"""Ends a process that hangs before its first timed run."""
DESCRIBE = {
    "off": "SELECT 'Engine ' || split_part(split_part(version(), ',', 1), ' ', 3)",
    "auto": "SELECT 'Engine on ' || name FROM gpu_devices() LIMIT 1",
}

Copy = tuple[Path, Path]
"""A source and a target."""


def run(chosen: Set, settings: Settings) -> Iterator[Row]:
    def path(file: File) -> Path:
        return settings.folder / f"{file.name}.parquet"

    def write(file: File, path: Path) -> None:
        file.write(path, settings.scale)

    write_missing({path(each.file): partial(write, each.file) for each in chosen.rewrites})
    warm_heading = f"{chosen.name}: in a warm process, GPU warm, {settings.method(settings.runs)}"
    whole_heading = f"{chosen.name}: a whole process, GPU cold, {settings.method(1)}"
    for case in chosen.rewrites:
        warm, whole = ({name: Result() for name in settings.engines} for _ in range(2))
        with TemporaryDirectory(dir=settings.folder) as folder:
            trial = Trial(case, path(case.file), Path(folder), settings)
            for engine in settings.turns(settings.engines):
                # The warm process goes first, and so fills every cache on disk for the other.
                if warm[engine].is_open:
                    trial.take_turn(engine, warm[engine], is_warm=True)
                if not warm[engine].is_open:
                    whole[engine] = warm[engine]
                elif whole[engine].is_open:
                    whole[engine].engine = warm[engine].engine
                    trial.take_turn(engine, whole[engine], is_warm=False)
        yield Row(warm_heading, case.name, settings.limit, warm)
        yield Row(whole_heading, case.name, settings.limit, whole)


class Trial:
    """One rewrite."""

    def __init__(self, case: Rewrite, source: Path, folder: Path, settings: Settings) -> None:
        self.case, self.source, self.folder, self.settings = case, source, folder, settings
        self.expected = verify.expected_file(source)
        self.sample = folder / "sample.parquet"
        rows = next(pq.ParquetFile(source).iter_batches(SAMPLE_ROWS))
        pq.write_table(pa.table(rows), self.sample)

    def take_turn(self, engine: str, result: Result, is_warm: bool) -> None:
        with TemporaryDirectory(dir=self.folder) as folder:
            # A new file each time, since to replace one is also to free it.
            runs = self.settings.runs if is_warm else 1
            copies = [(self.source, Path(folder, f"{run}.parquet")) for run in range(runs)]
            warm_up = [(self.sample, Path(folder, "sample.parquet"))] if is_warm else []
            command, untimed = self.command(engine, warm_up, copies)
            try:
                printed, seconds = watch(command, untimed, self.settings.limit, is_warm)
                last = copies[-1][1]
                verify.check_file(last, self.case.file.keys, self.expected)
            except TimeoutError:
                result.stopped = True
            except (OSError, verify.WrongAnswer, duckdb.Error, pa.ArrowException) as error:
                result.error = f"{type(error).__name__}: {error}"
            else:
                elapsed = re.findall(r"^Elapsed ([\d.]+)", printed, re.MULTILINE)[untimed:]
                result.seconds += map(float, elapsed) if is_warm else [seconds]
                result.note = f"{last.stat().st_size / 1e6:,.0f} MB"
                result.engine = (
                    result.engine or re.findall(r"^Engine (.*)", printed, re.MULTILINE)[0]
                )

    def command(
        self, engine: str, warm_up: list[Copy], copies: list[Copy]
    ) -> tuple[list[str], int]:
        """The command, and how many times it prints before those of `copies`."""
        keys, codec = self.case.file.keys, self.case.codec
        if engine not in MODES:
            paths = [str(path) for copy in warm_up + copies for path in copy]
            module = [sys.executable, "-m", f"{__package__}.rewrite"]
            return [*module, engine, ",".join(keys), codec, *paths], len(warm_up)

        def sql(copies: list[Copy]) -> list[str]:
            # Level 3 is the peers' default.
            options = f"OPTIONS (compression '{'zstd(3)' if codec == 'zstd' else codec}')"
            return [f"{copy_statement(*copy, keys)} {options}" for copy in copies]

        mode = MODES[engine]
        before = [f"SET gpu_sort.mode = '{mode}'"]
        if warm_up:
            # `auto` would leave the sample to the CPU, and the GPU cold.
            forced = f"SET gpu_sort.mode = '{'off' if mode == 'off' else 'require'}'"
            before = [forced, *sql(warm_up), DESCRIBE[mode], *before]
        shell = self.settings.build(engine).shell or "datafusion-gpu-cli"
        return [str(shell), "--format=csv", "--command", *before, *sql(copies)], len(before)


def watch(command: Sequence[str], untimed: int, limit: float, is_warm: bool) -> tuple[str, float]:
    """Returns what a process printed, and its seconds from start to exit.

    The limit is on each timed run of a warm process, and on the whole of any other.
    """
    start, printed = time.perf_counter(), ""
    # The shell prints its times on standard error.
    both = subprocess.STDOUT
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=both, text=True) as process:
        assert process.stdout
        stopped = False

        def stop() -> None:
            nonlocal stopped
            stopped = True
            process.kill()

        def stop_after(seconds: float) -> Timer:
            timer = Timer(seconds, stop)
            timer.daemon = True
            timer.start()
            return timer

        timer = stop_after(WARM_UP_SECONDS if is_warm else limit)
        for line in process.stdout:
            printed += line
            if is_warm and line.startswith("Elapsed") and printed.count("Elapsed") >= untimed:
                timer.cancel()
                timer = stop_after(limit)
    seconds = time.perf_counter() - start
    timer.cancel()
    if stopped:
        raise TimeoutError
    if process.returncode:
        raise ChildProcessError(f"it ended with status {process.returncode}: {printed[-500:]}")
    return printed, seconds
