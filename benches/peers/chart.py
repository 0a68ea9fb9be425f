"""The headline set as a picture."""

from collections.abc import Sequence

from .engines import CPU_PEERS
from .report import speed
from .results import Row

WIDTH, LEFT, LONGEST_BAR = 700, 190, 430
TOP, STEP = 36, 24


def chart(rows: Sequence[Row]) -> str:
    """A bar for our speed over the fastest CPU engine in each case, in SVG."""
    bars = {row.case: each for row in rows if (each := speed(row, CPU_PEERS))}
    scale = LONGEST_BAR / max(each.ratio for each in bars.values())
    device = rows[0].results["ours"].engine.partition(" on ")[2]
    size = f"width='{WIDTH}' height='{TOP + STEP * len(bars) + 8}'"
    title = f"Speed over the fastest CPU engine, on a warm {device}"
    lines = [
        f"<svg xmlns='http://www.w3.org/2000/svg' {size} font-family='sans-serif' font-size='13'>",
        f"<rect {size} fill='white'/>",
        f"<text x='10' y='22' font-weight='bold'>{title}</text>",
    ]
    for place, (name, each) in enumerate(bars.items()):
        top, width = TOP + STEP * place, round(each.ratio * scale)
        lines.append(
            f"<text x='10' y='{top + 14}'>{name}</text>"
            f"<rect x='{LEFT}' y='{top}' width='{width}' height='18' fill='#2b6cb0'/>"
            f"<text x='{LEFT + width + 6}' y='{top + 14}'>{each}</text>"
        )
    return "\n".join([*lines, "</svg>\n"])
