"""The scorer of a search, which gives each pair its one value."""

from mathops._distance.cpu.scorer import Scorer
from mathops._distance.cpu.store import make_source

from .search import Search

# The accuracy page's `tol`, by the type's size. Every producer's bounds rest on it.
TOLERANCES = {4: 1e-5, 8: 1e-13}


def make_scorer(search: Search, threads: int) -> Scorer:
    source = make_source(search.pairs._replace(layout="paired"), search.workers)
    return Scorer(source, search.pairs.result_type, threads)
