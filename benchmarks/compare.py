"""Time mathops beside its peers, check that they agree, and write the manual's tables and charts.

    make compare                      # every case
    make compare CASES="tree text"    # the cases whose names start so; the rest are kept

Run it with nothing else running. Each figure is the best of several runs, unless one takes seconds.
"""

import argparse
import sys
from pathlib import Path

from benchmarks.comparison import kernels, reductions, report, searches
from benchmarks.comparison.case import measure

TABLES = {"jobs": searches.CASES | reductions.CASES, "kernels": kernels.CASES}
CASES = searches.GRAPHS | TABLES["jobs"] | TABLES["kernels"]
HEADLINES = [  # for the README
    *("tree/uniform", "graph/cells", "tfidf/join", "fingerprints/nearest", "index/embeddings"),
    *("linkage/average", "linkage/ward", "density/dbscan", "text/arrow", "pdist/euclidean"),
]
FEWEST_ROWS = 1000  # below this, a periodic box would be narrower than twice its radius


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("prefixes", nargs="*", metavar="CASE", help=", ".join(CASES))
    parser.add_argument("--scale", type=float, default=1, help="a factor for the numbers of rows")
    parser.add_argument("--without", action="append", default=[], metavar="PEER")
    parser.add_argument("--output", type=Path, default=report.MANUAL, metavar="FOLDER")
    arguments = parser.parse_args()
    for prefix in arguments.prefixes:
        if not any(name.startswith(prefix) for name in CASES):
            parser.error(f"no case starts with {prefix!r}; the cases are {', '.join(CASES)}")
    return arguments


def main() -> None:
    arguments = parse_arguments()
    folder, machine = arguments.output, report.describe_machine()
    rows: dict[str, report.Row] = {}
    if arguments.prefixes and (folder / "timings.csv").exists():
        if (folder / "machine.txt").read_text() != machine:
            sys.exit(
                f"{folder} is from another machine or release: run all cases, or give --output"
            )
        rows = report.read_timings(folder / "timings.csv")
    folder.mkdir(parents=True, exist_ok=True)

    disagreements = []
    for name, (build, count) in CASES.items():
        if not name.startswith(tuple(arguments.prefixes) or ""):
            continue
        case = build(max(round(count * arguments.scale), min(count, FEWEST_ROWS)))
        rows.pop(name, None)
        if case.peers.keys() <= set(arguments.without):
            continue
        try:
            rows[name] = report.Row(case.title, measure(case, arguments.without))
            print(name, *rows[name].cells(), sep=" | ", flush=True)
        except AssertionError as error:
            print(f"{name}: {error}", file=sys.stderr)
            disagreements.append(name)
        del case  # its data would crowd the next one's
        # After each case, so that an interrupted run can be completed by name.
        rows = {known: rows[known] for known in CASES if known in rows}
        report.write_timings(folder / "timings.csv", rows)
        (folder / "machine.txt").write_text(machine)

    for table, cases in TABLES.items():
        if shown := [row for name, row in rows.items() if name in cases]:
            report.write_table(folder / f"{table}.csv", shown)
            report.draw(folder / f"{table}.png", shown)
    if graphs := [row for name, row in rows.items() if name in searches.GRAPHS]:
        report.write_all_peers(folder / "graphs.csv", graphs)
    if folder == report.MANUAL:
        headlines = [rows[name] for name in HEADLINES if name in rows]
        report.write_headlines(report.MANUAL.parents[1] / "README.md", headlines)
    if disagreements:
        sys.exit(f"left out, since the answers differ: {', '.join(disagreements)}")


if __name__ == "__main__":
    main()
