"""The choice of device, and the errors that need neither a GPU nor the extra."""

import re
import subprocess
import sys
import types
from functools import partial

import numpy as np
import pytest
import scipy.sparse as sp

import mathops

X = np.eye(3)
SPARSE = sp.csr_array(X)
CALLS = {
    "pdist": lambda x, **options: mathops.pdist(x, **options),
    "cdist": lambda x, **options: mathops.cdist(x, x, **options),
    "rowdist": lambda x, **options: mathops.rowdist(x, x, **options),
    "pairwise_distance": lambda x, **options: mathops.pairwise_distance(x, x, **options),
    "kneighbors": lambda x, **options: mathops.kneighbors(x, k=1, **options),
    "allclose": lambda x, **options: mathops.allclose(x, x, **options),
    "isclose": lambda x, **options: mathops.isclose(x, x, **options),
    "mismatch": lambda x, **options: mathops.mismatch(x, x, **options),
    "unique": lambda x, **options: mathops.unique(x, **options),
    "pairs": lambda x, **options: mathops.positive_negative_pair(x, x[0], column=0, **options),
    "relu": lambda x, **options: mathops.sparse.relu(SPARSE, **options),
    "softmax": lambda x, **options: mathops.sparse.softmax(SPARSE, **options),
}


class OnGpu:
    """Passes for a CuPy array, as far as choosing a device goes."""

    shape, ndim = (3, 3), 2

    def __init__(self, index=0):
        self.device = types.SimpleNamespace(id=index)

    def __getitem__(self, index):
        return self


@pytest.fixture
def no_extra(monkeypatch):
    """Make Numba fail to import, and forget the back end if it was loaded."""
    modules = dict(sys.modules)
    for name in modules:
        parent, _, child = name.rpartition(".")
        if re.fullmatch(r"mathops\.(_|\w+\.)cuda.*", name):
            monkeypatch.delitem(sys.modules, name)
            monkeypatch.delattr(modules[parent], child, raising=False)
    monkeypatch.setitem(sys.modules, "numba", None)
    if sys.version_info >= (3, 15):  # where the error would be about Python
        monkeypatch.setattr(sys, "version_info", (3, 14, 0))
    monkeypatch.setitem(sys.modules, "cupy", types.SimpleNamespace(ndarray=OnGpu))


def test_import_loads_no_gpu_library():
    code = "import sys, mathops; mathops.pdist([[0], [1]], device='cpu'); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-P", "-c", code], text=True).split()
    assert "mathops._base.device" in loaded
    assert not {"numba", "cupy", "torch", "mathops._cuda"} & set(loaded)


@pytest.mark.parametrize("name", CALLS)
def test_a_missing_extra_is_an_error(no_extra, name):
    with pytest.raises(ImportError, match=r"needs numba-cuda.*numba halted.*extra 'cuda'"):
        CALLS[name](X, device="cuda")


@pytest.mark.parametrize("name", sorted(set(CALLS) - {"relu", "softmax"}))
def test_an_array_on_a_gpu_never_runs_on_the_cpu(no_extra, name):
    with pytest.raises(ImportError, match="extra 'cuda'"):
        CALLS[name](OnGpu())
    with pytest.raises(ValueError, match="device is 'cpu', but got a cupy array on cuda:0"):
        CALLS[name](OnGpu(), device="cpu")


def test_plain_numba_is_not_the_extra(no_extra, monkeypatch):
    monkeypatch.setitem(sys.modules, "numba", types.SimpleNamespace(cuda=object()))
    with pytest.raises(ImportError, match=r"needs numba-cuda.*plain Numba"):
        mathops.pdist(X, device="cuda")


def test_show_config_names_the_missing_extra(no_extra, capsys):
    mathops.show_config()
    assert "CUDA: not available: the GPU path needs numba-cuda" in capsys.readouterr().out


@pytest.mark.parametrize("name", CALLS)
@pytest.mark.parametrize("device", ["gpu", 0])
def test_unknown_device(name, device):
    with pytest.raises(ValueError, match="device must be None, 'cpu' or 'cuda'"):
        CALLS[name](X, device=device)


@pytest.mark.parametrize("other", [X, X.tolist(), OnGpu(1)])
def test_mixed_devices(no_extra, other):
    for function in mathops.cdist, mathops.allclose, mathops.positive_negative_pair:
        with pytest.raises(ValueError, match=r"one device.*got a cupy array on cuda:0 and"):
            function(OnGpu(), other)


def test_an_array_of_another_gpu_library():
    with pytest.raises(TypeError, match=r"cupy\.asarray"):
        mathops.pdist(types.SimpleNamespace(__cuda_array_interface__={}))


# Each takes a matrix and a vector.
CPU_ONLY = {
    "radius_neighbors": lambda x, v, **options: mathops.radius_neighbors(x, radius=v, **options),
    "linkage": lambda x, v, **options: mathops.linkage(x, **options),
    "dbscan": lambda x, v, **options: mathops.dbscan(x, 1, sample_weight=v, **options),
    "hdbscan": lambda x, v, **options: mathops.hdbscan(x, **options),
    "silhouette_samples": lambda x, v, **options: mathops.silhouette_samples(x, v, **options),
    "distance_histogram": lambda x, v, **options: mathops.distance_histogram(x, bins=v, **options),
    "farthest_points": lambda x, v, **options: mathops.farthest_points(x, 2, **options),
    "kernel_sums": lambda x, v, **options: mathops.kernel_sums(x, weights=v, **options),
    "masked_matmul": lambda x, v, **options: mathops.sparse.masked_matmul(x, x, SPARSE, **options),
    "topk": lambda x, v, **options: mathops.sparse.topk(x, 1, **options),
    "event": lambda x, v, **options: mathops.positive_negative_pair(x, v, event=v, **options),
}


@pytest.mark.parametrize("name", CPU_ONLY)
def test_functions_with_no_gpu_path(no_extra, name):
    """They say so first, rather than ask for the other arrays to be moved there too."""
    vector = np.array([0, 1, 1])
    for x, v, device in (X, vector, "cuda"), (OnGpu(), vector, None), (OnGpu(), OnGpu(), None):
        with pytest.raises(ValueError, match="no GPU path"):
            CPU_ONLY[name](x, v, device=device)


def test_an_index_has_no_gpu_path(no_extra):
    index = mathops.NeighborIndex(X)
    for call in mathops.NeighborIndex, partial(index.kneighbors, k=1):
        with pytest.raises(ValueError, match="no GPU path"):
            call(OnGpu())
    with pytest.raises(ValueError, match="no GPU path"):
        index.radius_neighbors(OnGpu(), radius=1)
