"""Translates Cython modules to C++ for the build, all in one run of Cython.

Cython takes longer to start than to translate a usual module, and meson would start it for each.
"""

import argparse
import gc
import runpy
import sys
from pathlib import Path

# Nearly all of Cython's objects live as long as a module's translation, so Python's frequent
# searches for garbage find little, and would take half of the time.
ALLOCATIONS_BETWEEN_COLLECTIONS = 1_000_000


def dependencies_of(output: Path) -> list[Path]:
    """Read the list that Cython writes beside its output: the target, then a file on each line."""
    lines = Path(f"{output}.dep").read_text().splitlines()[1:]
    return [Path(line.strip(" \\").replace("\\ ", " ")) for line in lines]


def is_current(output: Path) -> bool:
    try:
        made_at = output.stat().st_mtime
        return all(path.stat().st_mtime <= made_at for path in dependencies_of(output))
    except FileNotFoundError:
        return False


def run_cython(arguments: list[str]) -> None:
    """Run Cython in this process, which it ends if there is an error."""
    gc.set_threshold(ALLOCATIONS_BETWEEN_COLLECTIONS)
    sys.argv[1:] = arguments
    runpy.run_module("cython", run_name="__main__")


def translate(options: list[str], sources: list[Path], depfile: Path) -> None:
    """Write the outputs beside `depfile`. Current ones stay, and so are not compiled again."""
    folder, record = depfile.parent, depfile.with_suffix(".options")
    outputs = {source: folder / f"{source.stem}.cpp" for source in sources}
    has_same_options = record.exists() and record.read_text() == repr(options)
    stale = [source for source in sources if not (has_same_options and is_current(outputs[source]))]
    if stale:
        record.unlink(missing_ok=True)  # a failed run may leave broken outputs that look current
        run_cython([*options, "--depfile", "--output-file", str(folder), *map(str, stale)])
        record.write_text(repr(options))
    paths = {path for output in outputs.values() for path in dependencies_of(output)}
    names = [path.as_posix().replace(" ", "\\ ") for path in [outputs[sources[0]], *sorted(paths)]]
    depfile.write_text(f"{names[0]}: {' '.join(names[1:])}\n")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sources", nargs="+", type=Path, required=True)
    parser.add_argument("--depfile", type=Path, required=True)
    parser.add_argument("options", nargs="+", help="Cython's options, after --")
    translate(**vars(parser.parse_args()))
