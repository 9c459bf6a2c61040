"""Counts the instructions of the dot tile's loops, in the disassembly of a kernel."""

import re
import subprocess
import tempfile
from pathlib import Path

from cuda.pathfinder import find_nvidia_binary_utility

DISASSEMBLER = find_nvidia_binary_utility("nvdisasm")


def loops_of(cubin):
    """Return the operations of each loop, the shortest loop first."""
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "kernel.cubin")).write_bytes(cubin)
        listing = subprocess.check_output([DISASSEMBLER, "--print-code", path], text=True)
    operations, labels, loops = [], {}, []
    for line in listing.splitlines():
        if label := re.match(r"(\.L\w+):", line):
            labels[label[1]] = len(operations)
        elif instruction := re.match(r"\s+/\*\w+\*/\s+(?:@\S+ )?(\w+)", line):
            operations.append(instruction[1])
            target = re.search(r"\.L\w+", line)
            if instruction[1] == "BRA" and target and target[0] in labels:
                loops.append(operations[labels[target[0]] :])
    return sorted(loops, key=len)


def per_pair_and_column(cubin, results, slab, run):
    """Count all that a thread executes for a run of columns: loads, barriers and compensation too.

    The loop over a run holds that over a slab, which has a barrier. That one holds the loop over
    the columns, unless this is unrolled.
    """
    loops = [loop for loop in loops_of(cubin) if "LDS" in loop]
    by_column, (by_slab, by_run, *_) = loops[0], [loop for loop in loops if "BAR" in loop]
    products = by_column.count("FFMA")
    assert products == by_run.count("FFMA") >= results
    executed = len(by_column) * results * run / products
    executed += (len(by_slab) - len(by_column)) * run / slab + len(by_run) - len(by_slab)
    return executed / (results * run)
