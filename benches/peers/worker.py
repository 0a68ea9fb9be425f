"""One engine in a process of its own, where it has its own allocator and can be stopped."""

import multiprocessing
import time
import traceback
from collections.abc import Callable, Sequence
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import pyarrow as pa

from . import engines, verify
from .sets import SETS

SAMPLE_DIVISOR = 100
"""The warm-up has this part of the rows."""


class Failed(Exception):
    """The engine raised an error, gave a wrong answer or crashed."""


class Runner:
    """What the process does. The harness calls these methods through a `Worker`."""

    def __init__(self, engine: str, package: Path | None, set_name: str) -> None:
        self.engine = engines.start(engine, package)
        self.cases = {case.name: case for case in SETS[set_name].cases}
        self.answer: Any = None

    def load(self, path: Path, cases: Sequence[str]) -> str:
        # Read and not mapped: the engine gets ordinary memory, as from any other producer.
        with pa.OSFile(str(path)) as file:
            table = pa.ipc.open_file(file).read_all()
        self.columns = table.column_names
        sample = table.slice(0, max(len(table) // SAMPLE_DIVISOR, 1000))
        self.engine.warm_up(sample, [self.cases[name] for name in cases])
        self.engine.load(table)
        return self.engine.describe()

    def idioms(self, case: str) -> list[str]:
        return list(self.engine.idioms(self.cases[case]))

    def run(self, case: str, idiom: str) -> float:
        work = self.engine.idioms(self.cases[case])[idiom]
        start = time.perf_counter()
        self.answer = work()
        return time.perf_counter() - start

    def check(self, case: str, expected: verify.Digest) -> str:
        answer = self.engine.to_arrow(self.answer)
        verify.check_answer(answer, self.cases[case], self.columns, expected)
        return self.engine.note()

    def drop_answer(self) -> None:
        self.answer = None


def serve(pipe: Connection, engine: str, package: Path | None, set_name: str) -> None:
    try:
        runner = Runner(engine, package, set_name)
        while True:
            method, arguments = pipe.recv()
            pipe.send(method(runner, *arguments))
    except EOFError:
        pass
    except Exception as error:  # noqa: BLE001 (each engine has its own, and all are reported)
        traceback.print_exc()
        pipe.send(Failed(f"{type(error).__name__}: {error}"))


class Worker:
    """A handle on the process. After a failure or a timeout, the next call starts a new one."""

    def __init__(self, engine: str, package: Path | None, set_name: str) -> None:
        self.name = engine
        self.arguments = (engine, package, set_name)
        self.process: multiprocessing.process.BaseProcess | None = None

    def call(self, method: Callable[..., Any], *arguments: Any, limit: float | None = None) -> Any:
        """Calls a method of `Runner`. Raises `Failed`, or `TimeoutError` after `limit` seconds."""
        if not self.process:
            context = multiprocessing.get_context("spawn")
            self.pipe, theirs = context.Pipe()
            self.process = context.Process(target=serve, args=(theirs, *self.arguments))
            self.process.start()
            theirs.close()
        try:
            self.pipe.send((method, arguments))
            reply = self.pipe.recv() if self.pipe.poll(limit) else TimeoutError()
        except (EOFError, ConnectionError):
            reply = Failed("its process ended")
        if isinstance(reply, Exception):
            self.stop()
            raise reply
        return reply

    def stop(self) -> None:
        if self.process:
            self.process.kill()
            self.process.join()
            self.process = None
