"""Time gridwave's plain calls beside the roofline and its peers, and check every result."""

import argparse
import importlib
import json
import multiprocessing
import os
import platform
import re
import sys
import time
import traceback
from collections.abc import Callable, Iterator
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from pathlib import Path

from harness import LINKED, Bench, Row, UnavailableError, Way, building
from report import PLAIN, Figures, Run

import gridwave as gw

LEFT_OUT = "--no-peers was given"
SLOW_SECONDS = 2  # on the CPU, a call this long is timed twice: the first may include a start-up
HUNG_SECONDS = {"cpu": 900, "cuda": 60}  # for one row, with the building of its peers
EXIT_SECONDS = 20  # for a child to finish building peers and clear up


def describe(bench: Bench) -> str:
    if bench.gpu:
        return str(bench.xp.cuda.runtime.getDeviceProperties(0)["name"].decode())
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return f"{model[1] if model else platform.machine()}, {len(os.sched_getaffinity(0))} cores"


def race(bench: Bench, makers: dict[str, Callable[[], Way]], row: Figures) -> dict[str, float]:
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
        if first > SLOW_SECONDS and not bench.gpu:
            seconds[name] = min(first, bench.batch(way.call))
    results.clear()
    repeated = [name for name in ways if name not in seconds]
    seconds |= zip(repeated, bench.time(*(ways[name].call for name in repeated)), strict=True)
    return {name: seconds[name] / way.share for name, way in ways.items()}


def empty_row(case: Row) -> Figures:
    return {"name": case.name, "table": case.table, "errors": {}, "wrong": {}, "missing": {}}


def measure(bench: Bench, case: Row, with_peers: bool) -> Figures:
    """Rates are in points per second."""
    row, start = empty_row(case), time.perf_counter()
    try:
        job = case.make()
        peers = job.peers if with_peers and case.table else {}
        seconds = race(bench, {PLAIN: lambda: job.plain, **job.others, **peers}, row)
        rates = {name: job.points / taken for name, taken in seconds.items()}
        row |= {"rate": rates.get(PLAIN), "roofline": job.roofline}
        for kind, names in ("others", job.others), ("peers", peers):
            row[kind] = {name: rates[name] for name in names if name in rates}
        if case.table and not with_peers:
            row["missing"] |= dict.fromkeys(job.peers, LEFT_OUT)
    except UnavailableError as reason:
        row["missing"][PLAIN] = str(reason)
    except Exception:  # the other rows still count
        row["wrong"][PLAIN] = traceback.format_exc(-2)
    return row | {"took": round(time.perf_counter() - start, 2)}


def row_text(row: Figures) -> str:
    text = f"{row['name']:<56}"
    if rate := row.get("rate"):
        text += f"{1e6 / rate:8.1f} us " if row["table"] == "overhead" else f"{rate / 1e9:8.4g} G/s"
        text += f" {rate / row['roofline']:4.0%}" if row["roofline"] else ""
        for name, other in (row["others"] | row["peers"]).items():
            text += f" | {rate / other:.2f}x {name}"
    text += "".join(f"\n    WRONG: {name}: {why}" for name, why in row["wrong"].items())
    missing = (f"\n    not run: {n}: {why}" for n, why in row["missing"].items() if why != LEFT_OUT)
    return text + "".join(missing)


def all_rows(bench: Bench) -> Iterator[Row]:
    for path in sorted(Path(__file__).parent.glob("*_rows.py")):
        yield from importlib.import_module(path.stem).rows(bench)


def work(pipe: Connection, device: str, names: list[str], options: argparse.Namespace) -> None:
    """Sends the memory's rates, then each row. Ends early if a row leaves the GPU unusable."""
    bench = Bench(device, options.rounds)
    pipe.send({"hardware": describe(bench), "copy": bench.copy_rate, "read": bench.read_rate})
    for source in LINKED if bench.gpu and not options.no_peers else ():
        building(source)  # in the background, all at once
    for case in (case for case in all_rows(bench) if case.name in names):
        row = measure(bench, case, not options.no_peers)
        try:
            bench.wait()
            gw.clear_cache()
            bench.free_memory()
        except Exception:  # after a kernel's fault, every CUDA call of the process fails
            pipe.send(row | {"last": True})
            return
        pipe.send(row)


def supervised(saved: Run, cases: list[Row], options: argparse.Namespace) -> Iterator[Figures]:
    """Measures in a child process, and starts another after a row that crashes or hangs it."""
    context, left = multiprocessing.get_context("spawn"), list(cases)
    while left:
        pipe, far_end = context.Pipe(duplex=False)
        arguments = far_end, saved["device"], [case.name for case in left], options
        child = context.Process(target=work, args=arguments)
        child.start()
        far_end.close()
        try:
            machine = pipe.recv()
            if "hardware" not in saved:
                saved |= machine
                print(f"{saved['hardware']} copies {saved['copy'] / 1e9:.0f} GB/s.")
            yield from rows_from(child, pipe, left, HUNG_SECONDS[saved["device"]])
        except EOFError:
            sys.exit(f"could not measure the memory's rates on {saved['device']}")
        finally:
            pipe.close()
            child.join(EXIT_SECONDS)
            child.kill()


def rows_from(
    child: BaseProcess, pipe: Connection, left: list[Row], patience: float
) -> Iterator[Figures]:
    """Takes cases off `left` for as long as the child lasts."""
    while left:
        case = left.pop(0)
        ended = empty_row(case) | {"last": True}
        try:
            hung = ended | {"wrong": {PLAIN: f"the row had not ended after {patience} s"}}
            row = pipe.recv() if pipe.poll(patience) else hung
        except EOFError:
            child.join()
            row = ended | {"wrong": {PLAIN: f"the row's process ended with {child.exitcode}"}}
        yield row
        if row.get("last"):
            return


def run_device(device: str, options: argparse.Namespace) -> list[Figures]:
    """Saves after each row, so that a run cut short keeps its figures."""
    every = list(all_rows(Bench(device, options.rounds)))
    cases = [case for case in every if re.search(options.pattern, case.name)]
    saved: Run = {"device": device, "all": [case.name for case in every], "rows": []}
    for row in supervised(saved, cases, options):
        saved["rows"].append(row)
        print(row_text(row), flush=True)
        if options.json:
            options.json.write_text(json.dumps(saved, default=float) + "\n")
    return saved["rows"]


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
    devices = [arguments.device] if arguments.device else ["cpu", "cuda"][: len(gw.devices())]
    try:
        rows = [row for device in devices for row in run_device(device, arguments)]
    except UnavailableError as error:
        parser.error(f"the GPU rows need CuPy: {error}")
    if not rows:
        parser.error(f"no row's name matches {arguments.pattern!r}")
    wrong = sum(bool(row["wrong"]) for row in rows)
    print(f"{wrong} of {len(rows)} rows are wrong. Percentages are of the roofline.")
    return 1 if wrong else 0


if __name__ == "__main__":
    sys.exit(main())
