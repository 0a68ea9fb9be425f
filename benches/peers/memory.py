"""Times queries from a table in host memory to the whole answer in host memory."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import groupby
from pathlib import Path

import pyarrow as pa

from . import verify
from .cases import Case, Set, Table
from .results import Result, Row
from .settings import Settings
from .stored import write_missing
from .worker import Failed, Runner, Worker

MIN_ROWS = 1000


def run(chosen: Set, settings: Settings) -> Iterator[Row]:
    def path(table: Table) -> Path:
        return settings.folder / f"{table.name}.arrow"

    write_missing({path(c.table): partial(write, c.table, settings.scale) for c in chosen.cases})
    heading = f"{chosen.name}: memory to memory, GPU warm, {settings.method(settings.runs)}"
    workers = [Worker(name, settings.build(name).package, chosen.name) for name in settings.engines]
    groups = [[worker] for worker in workers] if chosen.fills_memory else [workers]
    try:
        for table, same_table in groupby(chosen.cases, lambda case: case.table):
            trial = Trial(path(table), list(same_table), settings)
            rows = {case.name: Row(heading, case.name, settings.limit, {}) for case in trial.cases}
            for group in groups:
                trial.load_all(group)
                for case in trial.cases:
                    rows[case.name].results |= trial.time(case, group)
                    if group is groups[-1]:
                        yield rows[case.name]
                if chosen.fills_memory:
                    group[0].stop()
    finally:
        for worker in workers:
            worker.stop()


def write(table: Table, scale: float, path: Path) -> None:
    rows = table.generate(max(int(table.rows * scale), MIN_ROWS))
    with pa.ipc.new_file(path, rows.schema) as writer:
        writer.write_table(rows)


class Trial:
    """The cases of one table."""

    def __init__(self, path: Path, cases: list[Case], settings: Settings) -> None:
        self.path, self.cases, self.settings = path, cases, settings
        table = pa.ipc.open_file(pa.memory_map(str(path))).read_all()
        self.expected = {case.name: verify.expected_answer(case, table) for case in cases}
        self.descriptions: dict[str, str] = {}
        self.load_errors: dict[str, str] = {}

    def load(self, worker: Worker, first_case: int = 0) -> None:
        names = [case.name for case in self.cases[first_case:]]
        try:
            self.descriptions[worker.name] = worker.call(Runner.load, self.path, names)
        except Failed as error:
            self.load_errors[worker.name] = str(error)

    def load_all(self, workers: Sequence[Worker]) -> None:
        with ThreadPoolExecutor(len(workers)) as threads:
            list(threads.map(self.load, workers))

    def is_ready(self, worker: Worker, case: Case) -> bool:
        """Loads the table again if the worker was stopped."""
        if not worker.process and worker.name not in self.load_errors:
            self.load(worker, self.cases.index(case))
        return worker.name not in self.load_errors

    def time(self, case: Case, workers: Sequence[Worker]) -> dict[str, Result]:
        """The result of each engine that can run the case, in the faster of its idioms."""
        results: dict[str, dict[str, Result]] = {worker.name: {} for worker in workers}
        for worker in self.settings.turns(workers):
            if not self.is_ready(worker, case):
                results[worker.name] = {"": Result(error=self.load_errors[worker.name])}
                continue
            for idiom in worker.call(Runner.idioms, case.name):
                fresh = Result(self.descriptions[worker.name])
                result = results[worker.name].setdefault(idiom, fresh)
                if result.is_open and self.is_ready(worker, case):
                    self.take_turn(worker, case, idiom, result)
        return {name: fastest(idioms) for name, idioms in results.items() if idioms}

    def take_turn(self, worker: Worker, case: Case, idiom: str, result: Result) -> None:
        runs, limit = self.settings.runs, self.settings.limit
        try:
            for done in range(1, runs + 1):
                result.seconds.append(worker.call(Runner.run, case.name, idiom, limit=limit))
                # The last one, so that no check comes between runs and cools the engine.
                if done == runs:
                    result.note = worker.call(Runner.check, case.name, self.expected[case.name])
                worker.call(Runner.drop_answer)
        except TimeoutError:
            result.stopped = True
        except Failed as error:
            result.error = str(error)


def fastest(idioms: dict[str, Result]) -> Result:
    """The fastest idiom's result. A failure comes first, so that none is hidden."""
    name = min(idioms, key=lambda name: (not idioms[name].error, idioms[name].best or float("inf")))
    if len(idioms) > 1:
        idioms[name].note = name
    return idioms[name]
