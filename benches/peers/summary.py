"""Prints the tables of runs that were saved with --save, and draws the headline chart."""

import argparse
from pathlib import Path

from .chart import chart
from .report import tables
from .results import read_rows


def main() -> None:
    parser = argparse.ArgumentParser("python -m benches.peers.summary", description=__doc__)
    parser.add_argument("files", nargs="+", type=Path)
    parser.add_argument("--chart", type=Path, help="the SVG file to write")
    args = parser.parse_args()
    # A case that was run again stands in place of the earlier run.
    latest = {(row.table, row.case): row for path in args.files for row in read_rows(path)}
    rows = list(latest.values())
    print(tables(rows))
    if args.chart:
        headline = [row for row in rows if row.table.startswith("headline")]
        if not headline:
            parser.error("the chart needs the headline set")
        args.chart.write_text(chart(headline))


if __name__ == "__main__":
    main()
