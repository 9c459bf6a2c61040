"""Devices, streams and torch."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import reference
from numpy.testing import assert_allclose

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


def test_torch_gets_tensors_back(torch):
    X = torch.randn(70, 100, device="cuda", requires_grad=True).T
    torch.testing.assert_close(mathops.pdist(X), torch.pdist(X.detach().contiguous()))
    assert mathops.pdist(X[:1]).is_cuda
    out = torch.empty(100, 100, dtype=torch.float64, device="cuda")
    assert mathops.cdist(X, X, p=1, out=out) is out
    torch.testing.assert_close(out, torch.cdist(X.double(), X.double(), p=1).detach())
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
