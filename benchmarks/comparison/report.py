"""Stores the timings, and writes the manual's tables and charts from them."""

import csv
import importlib.metadata
import platform
import re
from pathlib import Path
from typing import Any, NamedTuple

import mathops
from mathops._base.runtime import COMPILER, target_name

from .case import THREADS, Timing

MANUAL = Path(__file__).parents[2] / "doc" / "performance"
PACKAGES = [
    *("numpy", "scipy", "scikit-learn", "pandas", "polars", "pyarrow", "torch", "faiss-cpu"),
    *("fastcluster", "lifelines", "numkong", "pykdtree", "pynndescent", "quitefastmst", "rdkit"),
    *("sparse-dot-topn", "vesin"),
]


class Row(NamedTuple):
    title: str
    timings: list[Timing]  # ours, the usual choice's, and the other peers'

    @property
    def usual(self) -> Timing:
        return self.timings[1]

    @property
    def fastest(self) -> Timing:
        return min(self.timings[1:], key=lambda timing: timing.seconds)

    def lead_over(self, peer: Timing) -> float:
        return peer.seconds / self.timings[0].seconds

    def cells(self) -> list[str]:
        cells = [self.title, rounded(1e3 * self.timings[0].seconds)]
        for peer in self.usual, self.fastest:
            recall = "" if peer.recall is None else f" ({peer.recall:.1%} recall)"
            cells += [peer.library + recall, f"{rounded(self.lead_over(peer))}x"]
        return cells


def rounded(value: float) -> str:
    return f"{float(f'{value:.2g}'):,g}"


def describe_machine() -> str:
    cpu_info = Path("/proc/cpuinfo")
    name = re.search(r"model name\s*: (.*)", cpu_info.read_text() if cpu_info.exists() else "")
    versions = ", ".join(f"{package} {importlib.metadata.version(package)}" for package in PACKAGES)
    return (
        f"{name[1] if name else platform.machine()}, {THREADS} threads, "
        f"CPU target ``{target_name()}``, {platform.system()}, {COMPILER}, "
        f"Python {platform.python_version()}; mathops {mathops.__version__}, {versions}.\n"
    )


def read_timings(path: Path) -> dict[str, Row]:
    rows: dict[str, Row] = {}
    with path.open(newline="") as file:
        for line in csv.DictReader(file):
            recall = float(line["recall"]) if line["recall"] else None
            row = rows.setdefault(line["name"], Row(line["title"], []))
            row.timings.append(Timing(line["library"], float(line["seconds"]), recall))
    return rows


def write_timings(path: Path, rows: dict[str, Row]) -> None:
    lines = [
        [name, row.title, library, f"{seconds:.4g}", "" if recall is None else f"{recall:.4f}"]
        for name, row in rows.items()
        for library, seconds, recall in row.timings
    ]
    write_csv(path, ["name", "title", "library", "seconds", "recall"], lines)


def write_table(path: Path, rows: list[Row]) -> None:
    header = ["Case", "mathops, ms", "Usual choice", "Speed-up", "Fastest peer", "Speed-up"]
    write_csv(path, header, [row.cells() for row in rows])


def write_all_peers(path: Path, rows: list[Row]) -> None:
    lines = []
    for row in rows:
        for timing in row.timings:
            is_ours = timing is row.timings[0]
            recall = "exact" if timing.recall is None else f"{timing.recall:.1%}"
            lead = "" if is_ours else f"{rounded(row.lead_over(timing))}x"
            lines.append(
                [row.title * is_ours, timing.library, rounded(timing.seconds), recall, lead]
            )
    write_csv(path, ["Case", "Library", "Seconds", "Recall", "Speed-up"], lines)


def write_headlines(readme: Path, rows: list[Row]) -> None:
    """Replace the table that opens the README's section on speed."""
    lines = ["| Job | Over the usual choice | Over the fastest peer |", "|---|---|---|"]
    for row in rows:
        title, _, usual, over_usual, fastest, over_fastest = row.cells()
        best = "" if fastest == usual else f"{over_fastest}, {fastest}"
        lines.append(f"| {title} | {over_usual}, {usual} | {best} |")
    before, heading, rest = readme.read_text().partition("## Speed\n\n")
    readme.write_text(before + heading + "\n".join(lines) + rest[rest.index("\n\n") :])


def write_csv(path: Path, header: list[str], lines: list[Any]) -> None:
    with path.open("w", newline="") as file:
        csv.writer(file, lineterminator="\n").writerows([header, *lines])


def draw(path: Path, rows: list[Row]) -> None:
    from matplotlib.figure import Figure

    titles = [row.title for row in rows]
    over_usual = [row.lead_over(row.usual) for row in rows]
    over_fastest = [row.lead_over(row.fastest) for row in rows]
    figure = Figure(figsize=(10, 1.2 + 0.26 * len(rows)), layout="constrained")
    axes, places = figure.subplots(), range(len(rows))
    axes.hlines(places, over_fastest, over_usual, color="lightgrey", zorder=1)
    axes.scatter(over_usual, places, s=70, color="#e69f00", label="over the usual choice")
    axes.scatter(over_fastest, places, s=25, color="#0072b2", label="over the fastest peer")
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set(xscale="log", xlabel="speed-up of mathops (left of 1 is a loss)")
    axes.set(yticks=places, yticklabels=titles, ylim=(len(rows) - 0.3, -0.7))
    axes.xaxis.set_major_formatter("{x:g}x")
    axes.xaxis.set_minor_formatter("")
    axes.grid(alpha=0.25)
    peers = axes.secondary_yaxis("right")
    peers.set_yticks(places, [row.fastest.library for row in rows], color="#0072b2")
    figure.legend(loc="outside upper right", ncols=2, frameon=False)
    figure.savefig(path, dpi=100)
