"""The scorer of a search: it gives a pair the distance that `rowdist` does."""

from mathops._distance.cpu.scorer import Scorer
from mathops._distance.cpu.store import make_source
from mathops._distance.guards import TOLERANCES as TOLERANCES

from .search import Search


def make_scorer(search: Search, threads: int) -> Scorer:
    source = make_source(search.pairs._replace(layout="paired"), search.workers)
    return Scorer(source, search.pairs.result_type, threads)
