"""Rewrite the README's ranges, and the manual's tables and charts, from saved runs."""

import argparse
import json
import re
import statistics
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

ROOT = Path(__file__).parents[1]
Run = dict[str, Any]  # as run.py saves it
Figures = dict[str, Any]  # one of its rows

PLAIN = "gridwave"  # the plain call's name among a row's ways
DEVICES = {"cuda": "GPU", "cpu": "CPU"}
PLAN_GAIN = 1.15  # a plan's rate is shown from here on; less may be noise

# The tables of the functions under SciPy's names.
HEADLINE, EVERY_FUNCTION, SMALL_CALLS = "ndimage", "every function", "small calls"
NATIVE_CALL = "native call"

# The README and the chart give a range for each of these, over all the rows that it matches.
GROUPS = {
    "Histogram, 256 bins": r"histogram .* 256 bins",
    "Histogram, 4,096 or 65,536 bins": r"histogram .* (4096|65536) bins",
    "Percentile stretch": r"stretch",
    "CLAHE": r"clahe",
    "Convolution, 3x3 to 7x7": r"convolve .*, \dx\d$",
    "Convolution, 31x31 and larger": r"convolve .*, \d\d+(x\d+)+$",
    "Gaussian blur": r"convolve .*Gaussian|gaussian",
    "Box mean": r"box_mean",
    "Deconvolution": r"deconvolve",
    "Warps and resizing": r"rotate|sample|zoom|shift|deskew|halve|double",
    "Registration": r"register",
    "Combining frames": r"combine",
    "Median": r"median",
    "Morphology": r"erode|dilate|top.hat|minimum",
    "Labels, holes and distances": r"label|fill holes|distance",
    "Stencil": r"stencil",
    "Wave steps": r"wave steps",
    "Batches of shots, and their gradients": r"wave .*batch",
    "Training steps in PyTorch": r"autograd",
}


def times(ratio: float) -> str:
    return f"{ratio:.{0 if ratio >= 9.95 else 1 if ratio >= 0.995 else 2}f}x"


def rate_text(rate: float) -> str:
    return f"{float(f'{rate / 1e9:.3g}'):,g}"


def table(header: Sequence[str], lines: Iterable[Sequence[str]]) -> str:
    rows = header, ["---"] * len(header), *lines
    return "\n".join(f"| {' | '.join(cells)} |" for cells in rows)


def rows_of(run: Run, name: str) -> list[Figures]:
    return [row for row in run["rows"] if row["table"] == name and row.get("rate")]


def case_of(row: Figures) -> str:
    return str(row["name"].removeprefix(f"{row['table']}, "))


def leads(row: Figures) -> list[tuple[float, str]]:
    """How many times as fast we are as each peer, the fastest peer first."""
    return sorted((row["rate"] / rate, name) for name, rate in row["peers"].items())


def leads_text(row: Figures) -> str:
    return ", ".join(f"{times(ratio)} {name}" for ratio, name in leads(row))


def group_leads(run: Run, group: str) -> list[tuple[float, str]]:
    """Over the fastest peer, for each row of a group."""
    rows = [row for row in rows_of(run, "rates") if re.match(GROUPS[group], row["name"])]
    return sorted(leads(row)[0] for row in rows if row["peers"])


def range_text(found: list[tuple[float, str]]) -> str:
    ends = dict.fromkeys(times(ratio) for ratio, _ in found[:1] + found[-1:])
    return " to ".join(ends)


def ranges(runs: dict[str, Run]) -> str:
    def cell(run: Run, group: str) -> str:
        found = group_leads(run, group)
        peers = {re.sub(r"^(CuPy|OpenCV|SciPy) .*", r"\1", name) for _, name in found}
        return f"{range_text(found)} ({', '.join(sorted(peers))})" if found else ""

    header = ["Times as fast as the fastest peer", *(run["hardware"] for run in runs.values())]
    return table(header, ([name, *(cell(run, name) for run in runs.values())] for name in GROUPS))


def rates(run: Run) -> str:
    def line(row: Figures) -> list[str]:
        rate, plan = row["rate"], row["others"].get("plan", 0)
        planned = f" ({rate_text(plan)} with a plan)" if plan > PLAN_GAIN * rate else ""
        share = f"{rate / row['roofline']:.0%}" if row["roofline"] else ""
        return [row["name"], rate_text(rate) + planned, share, leads_text(row)]

    speeds = f"copies at {run['copy'] / 1e9:,.0f} GB/s and reads at {run['read'] / 1e9:,.0f} GB/s"
    header = ["Case", "Billion points a second", "Of roofline", "Times as fast as"]
    return f"{run['hardware']}: it {speeds}.\n\n{table(header, map(line, rows_of(run, 'rates')))}"


def variants(rows: Iterable[Figures]) -> list[str]:
    return list(dict.fromkeys(name for row in rows for name in row["others"]))


def layout_header(names: list[str]) -> list[str]:
    return ["Billion values a second", *(n.replace("int32", "int32, of float64") for n in names)]


def layout_cells(row: Figures, names: list[str]) -> list[str]:
    """Each variant's rate over float32's; int32, which is computed in float64, over float64's."""

    def share(name: str) -> str:
        base = row["others"].get("float64") if name == "int32" else row["rate"]
        return f"{row['others'][name] / base:.0%}" if base and name in row["others"] else ""

    return [rate_text(row["rate"]), *map(share, names)]


def layouts(run: Run) -> str:
    rows = rows_of(run, "layouts")
    names = variants(rows)
    lines = ([case_of(row), *layout_cells(row, names)] for row in rows)
    return table([DEVICES[run["device"]], *layout_header(names)], lines)


def overhead(runs: dict[str, Run]) -> str:
    columns: dict[str, dict[str, str]] = {}
    for row in (row for run in runs.values() for row in rows_of(run, "overhead")):
        operation, library = case_of(row).split(", ")
        column = columns.setdefault(library, {"`a + a`": f"{1e6 / row['others']['a + a']:.1f}"})
        column[f"`{operation}`"] = f"{1e6 / row['rate']:.1f}"
    calls = dict.fromkeys(call for column in columns.values() for call in column)
    lines = ([call, *(column.get(call, "") for column in columns.values())] for call in calls)
    return table(["Microseconds a call", *columns], lines)


def host(run: Run) -> str:
    lines = ([case_of(r), rate_text(r["rate"]), leads_text(r)] for r in rows_of(run, "host"))
    return table(["Case", "Billion points a second", "Times as fast as"], lines)


def peer_leads(run: Run, name: str) -> dict[str, float]:
    """For each case of a table whose rows have one peer."""
    return {case_of(row): leads(row)[0][0] for row in rows_of(run, name) if row["peers"]}


def peer_of(run: Run) -> str:
    return "CuPy" if run["device"] == "cuda" else "SciPy"


def ndimage(runs: dict[str, Run]) -> str:
    cases = {
        HEADLINE: "The functions of the chart",
        EVERY_FUNCTION: "Every other function, on one image",
        SMALL_CALLS: "Every function, on 32x32 cells",
    }

    def line(run: Run, name: str) -> list[str]:
        found = peer_leads(run, name)
        least = min(found, key=found.__getitem__)
        mean, slower = statistics.geometric_mean(found.values()), sum(x < 1 for x in found.values())
        against = f"{peer_of(run)}, {run['hardware']}"
        return [
            cases[name],
            against,
            times(mean),
            f"{times(found[least])}, `{least}`",
            f"{slower} of {len(found)}",
        ]

    header = ["Calls", "Against", "Geometric mean", "Least", "Slower"]
    pairs = ((run, name) for run in runs.values() for name in cases)
    return table(header, (line(run, name) for run, name in pairs if peer_leads(run, name)))


def ndimage_rates(runs: dict[str, Run]) -> str:
    def line(row: Figures) -> list[str]:
        own = row["others"][NATIVE_CALL] / row["rate"]
        return [case_of(row), rate_text(row["rate"]), leads_text(row), f"{own:.2f}"]

    def part(run: Run) -> str:
        header = DEVICES[run["device"]], "Billion points a second", "Times as fast as"
        return table([*header, "Time over the native call's"], map(line, rows_of(run, HEADLINE)))

    return "\n\n".join(map(part, runs.values()))


def make_panels(count: int, height: float = 5) -> tuple[Any, Any]:
    import matplotlib.pyplot as plt  # here, so that the other scripts run without it

    plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "gridwave"})
    size = 6 + 2 * count, height
    figure, panels = plt.subplots(
        1, count, figsize=size, sharey=True, squeeze=False, layout="constrained"
    )
    return figure, panels[0]


def mark_ratios(panel: Any) -> None:
    ticks = [tick for tick in (1, 3, 10, 30, 100, 300) if tick < panel.get_xlim()[1]]
    panel.set_xticks(ticks, map(str, ticks))
    panel.minorticks_off()


def draw_ndimage(runs: dict[str, Run], path: Path) -> None:
    figure, panels = make_panels(len(runs), 5.2)
    sizes = {"2048^2": ("2048 x 2048", "#2a6f97"), "256^3": ("256 x 256 x 256", "#89c2d9")}
    cases = (case for run in runs.values() for case in peer_leads(run, HEADLINE))
    names = list(dict.fromkeys(case.split()[0] for case in cases))
    for panel, run in zip(panels, runs.values(), strict=True):
        found = peer_leads(run, HEADLINE)
        for nth, (size, (label, colour)) in enumerate(sizes.items()):
            ratios = {
                i: found[case] for i, n in enumerate(names) if (case := f"{n} {size}") in found
            }
            places, lengths = (
                [i + 0.42 * (nth - 0.5) for i in ratios],
                [x - 1 for x in ratios.values()],
            )
            bars = panel.barh(places, lengths, 0.4, 1, color=colour, label=label)
            panel.bar_label(bars, list(map(times, ratios.values())), padding=3, fontsize=8)
        mean = times(statistics.geometric_mean(found.values()))
        panel.set(xscale="log", xlim=(min(1, *found.values()), max(found.values()) ** 1.15))
        mark_ratios(panel)
        panel.set_title(f"{mean} as fast as {peer_of(run)} (geometric mean)")
        panel.set_xlabel(f"Times as fast as the same call to {peer_of(run)}\n{run['hardware']}")
        panel.spines[["top", "right"]].set_visible(False)
    figure.suptitle("from gridwave import ndimage", family="monospace")
    panels[0].set_yticks(range(len(names)), names)
    panels[0].invert_yaxis()
    figure.legend(
        *panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=2, frameon=False
    )
    figure.savefig(path, metadata={"Date": None, "Creator": None})


def report_ndimage(runs: dict[str, Run]) -> None:
    if measured := {device: run for device, run in runs.items() if peer_leads(run, HEADLINE)}:
        parts = {"ndimage": ndimage(measured), "ndimage rates": ndimage_rates(measured)}
        fill(ROOT / "docs/performance.md", parts)
        draw_ndimage(measured, ROOT / "docs/ndimage.svg")


def draw(runs: dict[str, Run], path: Path) -> None:
    figure, panels = make_panels(len(runs))
    for panel, run in zip(panels, runs.values(), strict=True):
        for place, group in enumerate(GROUPS):
            if not (found := group_leads(run, group)):
                continue
            ratios = [ratio for ratio, _ in found]
            colours = ["#2a6f97" if ratio >= 1 else "#c1440e" for ratio in ratios]
            panel.hlines(place, ratios[0], ratios[-1], "#b9d3e3", linewidth=6)
            panel.scatter(ratios, [place] * len(ratios), 24, colours, zorder=2)
            panel.text(max(ratios[-1], 1) * 1.15, place, range_text(found), va="center")
        panel.axvline(1, color="0.4", linewidth=0.8, zorder=1)
        panel.set(xscale="log", xlim=(min(panel.dataLim.x0 * 0.8, 0.7), panel.dataLim.x1 * 4))
        mark_ratios(panel)
        panel.set(title=run["hardware"], xlabel="Times as fast as the fastest peer, for each case")
        panel.spines[["top", "right"]].set_visible(False)
    panels[0].set_yticks(range(len(GROUPS)), GROUPS)
    panels[0].invert_yaxis()
    figure.savefig(path, metadata={"Date": None, "Creator": None})


def fill(path: Path, parts: dict[str, str]) -> None:
    """Replaces what lies between each pair of markers."""
    page = path.read_text()
    for name, text in parts.items():
        before, _, after = page.split(marker := f"<!-- {name} -->")
        page = f"{before}{marker}\n{text}\n{marker}{after}"
    path.write_text(page)


def merged(paths: Iterable[Path]) -> dict[str, Run]:
    """A run for each device. A later file's rows replace those of an earlier one."""
    runs: dict[str, Run] = {}
    for run in (json.loads(path.read_text()) for path in paths):
        first = runs.setdefault(run["device"], run)
        first["rows"] = list({row["name"]: row for row in first["rows"] + run["rows"]}.values())
    return runs


def gaps(run: Run) -> list[str]:
    """What a run lacks. Takes out the rates of the peers that were wrong."""
    rows = {row["name"]: row for row in run["rows"]}
    found = [f"{name} was not run" for name in run["all"] if name not in rows]
    for name, row in rows.items():
        found += [f"{name}: {way} was wrong" for way in row["wrong"]]
        for way in row["wrong"]:
            row.get("peers", {}).pop(way, None)
        found += [f"{name}: {way} was not run: {why}" for way, why in row["missing"].items()]
    return [f"{run['device']}: {fault}" for fault in found]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", type=Path, help="a later file's rows replace earlier")
    parser.add_argument("--incomplete", action="store_true", help="do without some rows or peers")
    parser.add_argument("--ndimage", action="store_true", help="only the figures of SciPy's names")
    arguments = parser.parse_args()
    found = merged(arguments.files)
    if set(found) != set(DEVICES) and not arguments.ndimage:
        parser.error(f"a file for each of {', '.join(DEVICES)} is needed")
    runs = {device: found[device] for device in DEVICES if device in found}
    for row in (row for run in runs.values() for row in run["rows"]):
        if row["wrong"].keys() & {PLAIN, *row.get("others", ())}:
            parser.error(f"gridwave's own result is wrong in the row {row['name']!r}")
    for run in runs.values() if arguments.ndimage else ():
        run["all"] = [
            n for n in run["all"] if n.startswith((HEADLINE, EVERY_FUNCTION, SMALL_CALLS))
        ]
    if lacking := [gap for run in runs.values() for gap in gaps(run)]:
        print("\n".join(lacking))
        if not arguments.incomplete:
            parser.error("the runs lack what is listed above; --incomplete leaves it out")
    report_ndimage(runs)
    if arguments.ndimage:
        return
    parts = {f"{device} rates": rates(run) for device, run in runs.items()}
    parts["layouts"] = "\n\n".join(map(layouts, runs.values()))
    parts |= {"overhead": overhead(runs), "host": host(runs["cuda"])}
    fill(ROOT / "docs/performance.md", parts)
    fill(ROOT / "README.md", {"ranges": ranges(runs)})
    draw(runs, ROOT / "docs/performance.svg")


if __name__ == "__main__":
    main()
