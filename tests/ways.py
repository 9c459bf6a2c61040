"""The ways in which the engine can run a job, for the fixture `only`."""

import contextlib

from mathops._cluster.single import AllPairs
from mathops._neighbors.cpu.by_tree import NearestByTree, WithinByTree
from mathops._neighbors.cpu.insertion import Insertion
from mathops._pairs.bits.producer import BitSlices
from mathops._pairs.brute.producer import BruteForce
from mathops._pairs.inverted.producer import InvertedIndex
from mathops._pairs.screen.columns import ColumnScreen
from mathops._pairs.screen.producer import Screen
from mathops._pairs.screen.products import ProductScreen
from mathops._pairs.tree.producer import KdTree


class FineScreen(Screen):
    """Gives a few rows many cells."""

    rows_per_cell, queries_per_cell, joined_per_cell = 30, 1, 4


class FinestScreen(FineScreen):
    rows_per_cell = 6


class ScanningScreen(FinestScreen):
    """Takes the queries of a second set through the cells one band at a time, however many."""

    joined_per_cell = 2**40


class CoarseScreen(FineScreen):
    rows_per_cell = 400


class OneCellScreen(FineScreen):
    rows_per_cell = 2**40


PRODUCERS = {
    "brute force": BruteForce,
    "tree": KdTree,
    "screen": FineScreen,
    "inverted index": InvertedIndex,
    "bit slices": BitSlices,
}
JOBS = "nearest", "within", "histogram", "single", "prepare"

# Each way's producer for each job.
WAYS = {name: dict.fromkeys(JOBS, producer) for name, producer in PRODUCERS.items()}
WAYS["finest screen"] = dict.fromkeys(JOBS, FinestScreen)
WAYS["scanning screen"] = dict.fromkeys(JOBS, ScanningScreen)
WAYS["coarse screen"] = dict.fromkeys(JOBS, CoarseScreen)
WAYS["one cell"] = dict.fromkeys(JOBS, OneCellScreen)
WAYS["column screen"] = dict.fromkeys(JOBS, ColumnScreen)
WAYS["product screen"] = dict.fromkeys(JOBS, ProductScreen)
WAYS["fused tree"] = WAYS["tree"] | {"nearest": NearestByTree, "within": WithinByTree}
WAYS["insertion"] = WAYS["brute force"] | {"nearest": Insertion}
WAYS["all pairs"] = WAYS["brute force"] | {"single": AllPairs}

DOES_NOT_APPLY = "can run this search"  # in the engine's error


@contextlib.contextmanager
def unless_inapplicable():
    """End the block quietly if the way that was named cannot run its job."""
    try:
        yield
    except ValueError as error:
        if DOES_NOT_APPLY not in str(error):
            raise
