"""What a run of one set was asked for. It is the same for every engine."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

T = TypeVar("T")


@dataclass(frozen=True)
class Build:
    """A build of ours. None stands for what is installed."""

    package: Path | None = None
    shell: Path | None = None


@dataclass(frozen=True)
class Settings:
    engines: list[str]
    scale: float
    runs: int
    """The runs in one turn, back to back."""
    rounds: int
    limit: float
    """The seconds after which a run is stopped."""
    ours: Build
    baseline: Build
    folder: Path

    def build(self, engine: str) -> Build:
        return self.baseline if engine == "baseline" else self.ours

    def turns(self, players: Sequence[T]) -> Iterator[T]:
        """Each player once a round, with another one leading each round."""
        for lead in range(self.rounds):
            yield from (players[(lead + turn) % len(players)] for turn in range(len(players)))

    def method(self, runs: int) -> str:
        scale = f", at scale {self.scale:g}" if self.scale != 1 else ""
        return f"best of {runs * self.rounds}{scale}"
