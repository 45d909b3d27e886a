"""List what is over 5% slower, wrong or absent in the second of two saved runs on one device."""

import argparse
import json
import re
import sys
from collections.abc import Iterator
from pathlib import Path

import report
from report import PLAIN, Figures, Run, rate_text

ALLOWED_SLOWDOWN = 1.05  # in time


def own_rates(row: Figures) -> dict[str, float | None]:
    """Of gridwave's own calls in a row."""
    found = {PLAIN: row.get("rate")} | row.get("others", {})
    return {way: rate for way, rate in found.items() if way != "a + a"}


def figure(row: Figures, rate: float) -> str:
    return f"{1e6 / rate:.1f} us" if row["table"] == "overhead" else f"{rate_text(rate)} G/s"


def changes(old: Figures, new: Figures) -> Iterator[tuple[str, str]]:
    """A line and its fault, if any, for each call. A wrong result's rate is no standard."""
    before, after = own_rates(old), own_rates(new)
    for way in before | after:
        was, now = before.get(way), after.get(way)
        line = f"{new['name'] if way == PLAIN else new['name'] + ', ' + way:<60}"
        fault = "WRONG" if way in new["wrong"] else "" if now else "ABSENT"
        if was and now:
            line += f"{figure(old, was):>12} to {figure(new, now):<12}{now / was:6.2f}x"
            if way in old["wrong"]:
                line += " (was wrong)"
            elif was / now > ALLOWED_SLOWDOWN:
                fault = fault or "SLOWER"
        yield line, fault


def summary(row: Figures) -> str:
    text = figure(row, row["rate"])
    if added := row["others"].get("a + a"):
        text += f", {report.times(added / row['rate'])} `a + a`"
    if row["roofline"]:
        text += f", {row['rate'] / row['roofline']:.0%} of roofline"
    return text + (", wrong" if PLAIN in row["wrong"] else "")


def tables(pairs: list[tuple[Figures, Figures]]) -> str:
    """The types and layouts, then the other rows, in Markdown."""
    timed = [pair for pair in pairs if all(row.get("rate") for row in pair)]
    layouts = [pair for pair in timed if pair[0]["table"] == "layouts"]
    names = report.variants(row for pair in layouts for row in pair)

    def line(old: Figures, new: Figures) -> list[str]:
        cells = zip(report.layout_cells(old, names), report.layout_cells(new, names), strict=True)
        return [report.case_of(new), *(" to ".join(cell) if any(cell) else "" for cell in cells)]

    rest = ([pair[0]["name"], *map(summary, pair)] for pair in timed if pair not in layouts)
    first = report.table(["Case", *report.layout_header(names)], (line(*p) for p in layouts))
    return f"{first}\n\n{report.table(['Case', 'Before', 'After'], rest)}\n"


def rows_by_name(run: Run, pattern: str) -> dict[str, Figures]:
    return {row["name"]: row for row in run["rows"] if re.search(pattern, row["name"])}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("before", type=Path)
    parser.add_argument("after", type=Path)
    parser.add_argument("pattern", nargs="?", default="", help="only the rows whose name matches")
    parser.add_argument("--tables", action="store_true", help="first print both runs side by side")
    arguments = parser.parse_args()
    runs = [json.loads(path.read_text()) for path in (arguments.before, arguments.after)]
    if runs[0]["hardware"] != runs[1]["hardware"]:
        parser.error(f"the runs are on {runs[0]['hardware']} and {runs[1]['hardware']}")
    old, new = (rows_by_name(run, arguments.pattern) for run in runs)
    if not (pairs := [(old[name], new[name]) for name in old if name in new]):
        parser.error("the runs have no such row in common")
    if arguments.tables:
        print(tables(pairs))
    found = [change for pair in pairs for change in changes(*pair)]
    found += [(f"{name:<60}", "ABSENT") for name in old if name not in new]
    faults = [f"{line} {fault}" for line, fault in found if fault]
    print(*faults, f"{len(faults)} of {len(found)} calls are slower, wrong or absent.", sep="\n")
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
