"""Results as Markdown tables."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import geometric_mean

from .engines import CPU_PEERS, NAMES
from .results import Result, Row

RIVALS = {"the best CPU engine": CPU_PEERS, "cuDF": ["cudf"], "the baseline": ["baseline"]}


@dataclass(frozen=True)
class Speed:
    """How many times as fast as a rival we are. It is only a bound if a side was stopped."""

    ratio: float
    is_least: bool = False
    is_most: bool = False

    def __str__(self) -> str:
        if self.is_least and self.is_most:
            return "unknown"
        bound = "over " if self.is_least else "under " if self.is_most else ""
        return f"{bound}{self.ratio:.{2 if self.ratio < 2 else 1}f}x"


def speed(row: Row, rivals: Sequence[str]) -> Speed | None:
    ours = row.results.get("ours")
    theirs = [row.results[name] for name in rivals if name in row.results]
    if not ours or not theirs or any(result.error for result in [ours, *theirs]):
        return None
    best = min(result.best or row.limit for result in theirs)
    return Speed(
        best / (ours.best or row.limit), all(each.stopped for each in theirs), ours.stopped
    )


def mean_speed(rows: Sequence[Row], rivals: Sequence[str]) -> Speed | None:
    speeds = [each for row in rows if (each := speed(row, rivals))]
    if not speeds:
        return None
    bounds = any(each.is_least for each in speeds), any(each.is_most for each in speeds)
    return Speed(geometric_mean(each.ratio for each in speeds), *bounds)


def milliseconds(seconds: float) -> str:
    value = seconds * 1000
    return f"{value:,.{(value < 100) + (value < 10)}f}"


def cell(result: Result | None, limit: float) -> str:
    if not result:
        return ""
    if result.best is None:
        return "FAILED" if result.error else f"over {limit:g} s"
    return milliseconds(result.best) + (f" ({result.note})" if result.note else "")


def progress(row: Row) -> str:
    """Every run of a case."""
    lines = [f"{row.case} ({row.table})"]
    for name, result in row.results.items():
        runs = "  ".join(map(milliseconds, result.seconds))
        end = result.error or (f"over {row.limit:g} s" if result.stopped else "verified")
        lines.append(f"  {name:12}{runs}  {end}")
    return "\n".join(lines)


def table(heading: str, rows: Sequence[Row]) -> str:
    engines = [name for name in NAMES if any(name in row.results for row in rows)]
    rivals = {label: names for label, names in RIVALS.items() if mean_speed(rows, names)}
    header = ["Case, in ms", *map(NAMES.__getitem__, engines), *(f"Over {r}" for r in rivals)]
    lines = [header, ["---"] + ["--:"] * (len(header) - 1)]
    for row in rows:
        times = [cell(row.results.get(name), row.limit) for name in engines]
        lines.append([row.case, *times, *(str(speed(row, r) or "") for r in rivals.values())])
    means = [str(mean_speed(rows, names)) for names in rivals.values()]
    lines.append(["Geometric mean", *[""] * len(engines), *means])

    versions = {
        name: result.engine for row in rows for name, result in row.results.items() if result.engine
    }
    described = "; ".join(f"{NAMES[name]} {version}" for name, version in versions.items())
    return "\n".join([f"\n{heading}", f"{described}\n", *(f"| {' | '.join(x)} |" for x in lines)])


def tables(rows: Sequence[Row]) -> str:
    headings = dict.fromkeys(row.table for row in rows)
    return "\n".join(table(each, [row for row in rows if row.table == each]) for each in headings)
