"""Time gridwave's plain calls beside the roofline and its peers, and check every result."""

import argparse
import importlib
import json
import os
import platform
import re
import sys
import time
import traceback
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from harness import LINKED, Bench, Row, UnavailableError, Way, building

import gridwave as gw

PLAIN = "gridwave"
UNREPEATED_SECONDS = 2  # on the CPU, a first call this long is its own timing


def describe(bench: Bench) -> str:
    if bench.gpu:
        return str(bench.xp.cuda.runtime.getDeviceProperties(0)["name"].decode())
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return f"{model[1] if model else platform.machine()}, {len(os.sched_getaffinity(0))} cores"


def race(
    bench: Bench, makers: dict[str, Callable[[], Way]], row: dict[str, Any]
) -> dict[str, float]:
    """Seconds for the whole job in each way that runs. Notes in `row` what is wrong or missing."""
    ways, seconds = {}, {}
    results = []  # kept, so that no way is handed memory that already holds the answer
    for name, make in makers.items():
        try:
            way = make()
            first = bench.batch(lambda way=way: results.append(way.call()))
            row["errors"][name] = error = way.error(results[-1])
        except UnavailableError as reason:
            row["missing"][name] = str(reason)
            continue
        except Exception:  # the other ways still count
            row["wrong"][name] = traceback.format_exc(-2)
            continue
        if not error <= way.tolerance:
            row["wrong"][name] = f"its error is {error:.1e}, and {way.tolerance:.0e} is allowed"
        ways[name] = way
        if first > UNREPEATED_SECONDS and not bench.gpu:
            seconds[name] = first
    results.clear()
    repeated = [name for name in ways if name not in seconds]
    seconds |= zip(repeated, bench.time(*(ways[name].call for name in repeated)), strict=True)
    return {name: seconds[name] / way.share for name, way in ways.items()}


def measure(bench: Bench, case: Row, with_peers: bool) -> dict[str, Any]:
    """Rates are in points per second."""
    row = {"name": case.name, "table": case.table, "errors": {}, "wrong": {}, "missing": {}}
    start = time.perf_counter()
    try:
        job = case.make()
        peers = job.peers if with_peers and case.table else {}
        seconds = race(bench, {PLAIN: lambda: job.plain, **job.others, **peers}, row)
        rates = {name: job.points / taken for name, taken in seconds.items()}
        row |= {"rate": rates.get(PLAIN), "roofline": job.roofline}
        for kind, names in ("others", job.others), ("peers", peers):
            row[kind] = {name: rates[name] for name in names if name in rates}
    except UnavailableError as reason:
        row["missing"][PLAIN] = str(reason)
    except Exception:  # the other rows still count
        row["wrong"][PLAIN] = traceback.format_exc(-2)
    return row | {"took": round(time.perf_counter() - start, 2)}


def row_text(row: dict[str, Any]) -> str:
    text = f"{row['name']:<56}"
    if rate := row.get("rate"):
        text += f"{1e6 / rate:8.1f} us " if row["table"] == "overhead" else f"{rate / 1e9:8.3f} G/s"
        text += f" {rate / row['roofline']:4.0%}" if row["roofline"] else ""
        for name, other in (row["others"] | row["peers"]).items():
            text += f" | {rate / other:.2f}x {name}"
    text += "".join(f"\n    WRONG: {name}: {why}" for name, why in row["wrong"].items())
    return text + "".join(f"\n    not run: {name}: {why}" for name, why in row["missing"].items())


def chosen_rows(bench: Bench, pattern: str) -> Iterator[Row]:
    for path in sorted(Path(__file__).parent.glob("*_rows.py")):
        for case in importlib.import_module(path.stem).rows(bench):
            if re.search(pattern, case.name, re.IGNORECASE):
                yield case


def run_device(bench: Bench, cases: list[Row], with_peers: bool, file: Path | None) -> bool:
    """Saves after each row, so that a run cut short keeps its figures. True if all were right."""
    for source in LINKED if bench.gpu and with_peers else ():
        building(source)  # in the background, all at once
    rows: list[dict[str, Any]] = []
    saved = {"device": bench.device, "hardware": describe(bench), "rows": rows}
    saved |= {"copy": bench.copy_rate, "read": bench.read_rate}
    print(f"{describe(bench)} copies {bench.copy_rate / 1e9:.0f} GB/s. Shares are of the roofline.")
    for case in cases:
        rows.append(measure(bench, case, with_peers))
        print(row_text(rows[-1]), flush=True)
        if file:
            file.write_text(json.dumps(saved | {"finished": len(rows) == len(cases)}) + "\n")
        gw.clear_cache()
    return not any(row["wrong"] for row in rows)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="only the rows whose name matches")
    parser.add_argument("--device", choices=["cpu", "cuda"], help="default: each that there is")
    parser.add_argument("--no-peers", action="store_true", help="time gridwave alone")
    parser.add_argument("--rounds", type=int, default=5, help="timings to take the median of")
    parser.add_argument("--json", type=Path, help="save one device's figures in this file")
    arguments = parser.parse_args()
    if arguments.json and not arguments.device:
        parser.error("--json needs --device")
    os.environ["GRIDWAVE_DEVICE"] = "cpu"  # host arrays stay there unless a row says otherwise
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # or JAX takes the memory
    devices = ["cpu", "cuda"][: len(gw.devices())]
    verdicts = []
    for device in [arguments.device] if arguments.device else devices:
        try:
            bench = Bench(device, arguments.rounds)
        except UnavailableError as error:
            parser.error(f"the GPU rows need CuPy: {error}")
        if cases := list(chosen_rows(bench, arguments.pattern)):
            verdicts.append(run_device(bench, cases, not arguments.no_peers, arguments.json))
    if not verdicts:
        parser.error(f"no row's name matches {arguments.pattern!r}")
    return 0 if all(verdicts) else 1


if __name__ == "__main__":
    sys.exit(main())
