"""What was measured, and its form in a file."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path


@dataclass
class Result:
    """One engine's runs of one case."""

    engine: str = ""
    """Its version, and the GPU if it has started one."""
    seconds: list[float] = field(default_factory=list)
    stopped: bool = False
    """Whether a run passed the time limit."""
    error: str = ""
    note: str = ""

    @property
    def is_open(self) -> bool:
        return not self.stopped and not self.error

    @property
    def best(self) -> float | None:
        return min(self.seconds, default=None) if self.is_open else None


@dataclass
class Row:
    """One case."""

    table: str
    """The heading of the table that it belongs to: the set, and how it was timed."""
    case: str
    limit: float
    results: dict[str, Result]

    def append_to(self, path: Path) -> None:
        with path.open("a") as file:
            print(json.dumps(asdict(self)), file=file)


def read_rows(path: Path) -> list[Row]:
    def parse(line: str) -> Row:
        row = json.loads(line)
        results = {name: Result(**result) for name, result in row.pop("results").items()}
        return Row(**row, results=results)

    return [parse(line) for line in path.read_text().splitlines()]
