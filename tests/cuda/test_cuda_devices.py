"""Devices, streams and torch."""

import os
import subprocess
import sys
import types
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import numpy as np
import pytest
import reference
from numpy.testing import assert_allclose, assert_array_equal

import mathops


@pytest.fixture
def torch(real_gpu):
    torch = pytest.importorskip("torch")
    if not torch.cuda.is_available():
        pytest.skip("needs torch with CUDA")
    return torch


def test_no_gpu_is_an_error():
    code = "import mathops; mathops.show_config(); mathops.pdist([[0], [1]], device='cuda')"
    hidden = {**os.environ, "NUMBA_ENABLE_CUDASIM": "0", "CUDA_VISIBLE_DEVICES": ""}
    done = subprocess.run([sys.executable, "-P", "-c", code], env=hidden, capture_output=True)
    assert b"CUDA: not available: no usable CUDA GPU" in done.stdout
    assert b"RuntimeError: no usable CUDA GPU" in done.stderr


def test_calls_from_several_threads(rng):
    sets = rng.standard_normal((3, 5, 3))
    with ThreadPoolExecutor(3) as pool:
        found = list(pool.map(lambda X: mathops.pdist(X, device="cuda"), sets))
    assert_allclose(found, mathops.pdist(sets), rtol=1e-14)


def test_a_tile_of_full_size_on_the_simulator(simulated, monkeypatch, rng):
    if not simulated:
        pytest.skip("every tile has its full size on a GPU")
    from mathops._cuda import compiler
    from mathops._distance.cuda import tile

    monkeypatch.setattr(compiler, "THREADS", 256)
    monkeypatch.setattr(tile, "SLAB", 32)
    monkeypatch.setattr(tile, "MOST_RESULTS_PER_SIDE", 4)
    monkeypatch.setattr(tile, "all_pairs", tile.all_pairs.__wrapped__)  # past the cache
    X = np.float32(rng.standard_normal((61, 33)))
    found = mathops.pdist(X, "cityblock", device="cuda")
    reference.assert_accurate(found, reference.pdist(X, "cityblock"))


def test_cupy_stream(real_gpu, cupy):
    """The input is still being written, on a stream that waits for no other, at the call."""
    mathops.rowdist(cupy.zeros((2, 4)), cupy.zeros(4))  # compiling would outlast the writing
    with cupy.cuda.Stream(non_blocking=True):
        X = cupy.zeros((5_000_000, 4))
        for _ in range(100):
            X += 1
        assert bool((mathops.rowdist(X, cupy.zeros(4)) == 200).all())


def test_torch_stream(torch):
    origin = torch.zeros(4, device="cuda")
    mathops.rowdist(origin, origin)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        X = torch.zeros((5_000_000, 4), device="cuda")
        for _ in range(100):
            X += 1
        assert bool((mathops.rowdist(X, origin) == 200).all())


def test_results_own_their_memory():
    """On the host, where the two libraries keep their books as they do on a GPU."""
    torch, cupy = pytest.importorskip("torch"), pytest.importorskip("cupy")
    from mathops._cuda import tensors

    array = cupy.ndarray((4, 3), np.int32, tensors.allocate(torch.device("cpu"), 48))
    whole, part = tensors.to_tensor(array), tensors.to_tensor(array[1:, ::2].T)
    assert (whole.data_ptr(), whole.dtype) == (array.data.ptr, torch.int32)
    del array
    whole.copy_(torch.arange(12).reshape(4, 3))
    assert part.tolist() == [[3, 6, 9], [5, 8, 11]]
    assert whole.resize_(1000)[:12].tolist() == list(range(12))
    empty = cupy.ndarray((5, 0), np.bool_, tensors.allocate(torch.device("cpu"), 0))
    assert tensors.to_tensor(empty).shape == (5, 0)


def test_host_input_is_not_staged_in_pinned_memory(monkeypatch):
    """`cupy.asarray` would do that. This mock has no such function."""
    from mathops._cuda import arrays

    xp = types.SimpleNamespace(ndarray=mock.Mock, empty=mock.Mock())
    monkeypatch.setattr(arrays, "xp", xp)
    monkeypatch.setattr(arrays, "SIMULATED", False)
    copy = arrays.to_gpu(np.arange(6, dtype=">f4").reshape(2, 3).T)
    xp.empty.assert_called_once_with((3, 2), np.float32)
    assert_array_equal(*copy.set.call_args.args, np.float32([[0, 3], [1, 4], [2, 5]]), strict=True)


def test_no_pinned_memory_is_left(real_gpu, cupy):
    pool = cupy.get_default_pinned_memory_pool()
    pool.free_all_blocks()
    mathops.kneighbors(np.ones((5000, 300)), k=2, device="cuda")
    assert pool.n_free_blocks() == 0


def test_torch_gets_tensors_back(torch):
    X = torch.randn(70, 100, device="cuda", requires_grad=True).T
    torch.testing.assert_close(mathops.pdist(X), torch.pdist(X.detach().contiguous()))
    assert mathops.pdist(X[:1]).is_cuda
    out = torch.empty(100, 100, dtype=torch.float64, device="cuda")
    assert mathops.cdist(X, X, p=1, out=out) is out
    torch.testing.assert_close(out, torch.cdist(X.double(), X.double(), p=1).detach())
    distances, indices = mathops.kneighbors(X, X, k=3, p=1)
    torch.testing.assert_close(distances, out.topk(3, largest=False).values.float())
    assert indices.resize_(1000)[:300:3].tolist() == list(range(100))
    assert mathops.allclose(X, X.clone()) is True
    assert torch.equal(mathops.isclose(X, X.round(), atol=0.1), X.isclose(X.round(), atol=0.1))
    labels = (3 * X).long()
    found, expected = mathops.unique(labels, return_counts=True), labels.unique(return_counts=True)
    assert all(map(torch.equal, found, expected))
    rows = X[:, 0].detach(), labels[:, 1]
    on_host = [row.cpu() for row in rows]
    assert mathops.positive_negative_pair(*rows) == mathops.positive_negative_pair(*on_host)


def test_what_torch_may_not_pass(torch, cupy):
    X = torch.eye(3, device="cuda")
    with pytest.raises(TypeError, match="bfloat16"):
        mathops.pdist(X.bfloat16())
    with pytest.raises(TypeError, match="dense"):
        mathops.pdist(X.to_sparse())
    for other in X.cpu(), cupy.eye(3):
        with pytest.raises(ValueError, match="one device"):
            mathops.cdist(X, other)


def test_a_second_gpu(real_gpu, cupy):
    if cupy.cuda.runtime.getDeviceCount() < 2:
        pytest.skip("needs two GPUs")
    with cupy.cuda.Device(1):
        X = cupy.asarray([[0.0], [2.0]])
    found = mathops.pdist(X)
    assert (found.device.id, found.get().tolist()) == (1, [2])
    with pytest.raises(ValueError, match="one device"):
        mathops.cdist(X, cupy.zeros((1, 1)))
