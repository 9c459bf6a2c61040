"""The cache of compiled kernels on disk. test_cuda_compile.py has it serve a second process."""

from unittest import mock

import pytest

PTX = ".version 7.8\n.target sm_75\n.address_size 64\n.visible .entry idle() { ret; }"


@pytest.fixture
def binaries():
    from mathops._cuda import binaries

    return binaries


@pytest.fixture
def home(tmp_path, monkeypatch):
    for variable in "XDG_CACHE_HOME", "LOCALAPPDATA":
        monkeypatch.setenv(variable, str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def compiles(binaries, home):
    """Return a function that asks for a kernel, and tells whether it had to be compiled."""

    def ask(description="idle", capability=90):
        make_ptx = mock.Mock(return_value=PTX)
        binary = binaries.binary_of(description, capability, make_ptx)
        assert binary == ("idle", binaries.assemble(PTX, capability)[0])
        return make_ptx.called

    return ask


def test_each_kernel_is_compiled_once_for_each_gpu(compiles):
    for expected in True, False:
        assert [compiles(), compiles("other"), compiles(capability=75)] == [expected] * 3


@pytest.mark.parametrize(
    "damage",
    [lambda x: b"", lambda x: x[:-1], lambda x: x[:200] + bytes([x[200] ^ 1]) + x[201:]],
    ids=["empty", "cut short", "one bit"],
)
def test_a_damaged_entry_is_replaced(compiles, home, damage):
    assert compiles()
    (entry,) = [path for path in home.rglob("*") if path.is_file()]
    entry.write_bytes(damage(entry.read_bytes()))
    assert [compiles(), compiles()] == [True, False]


def test_a_cache_that_cannot_be_written_only_costs_time(compiles, home):
    home.touch()  # unlike a permission, a file in the folder's place stops root too
    assert [compiles(), compiles()] == [True, True]


def test_a_change_to_a_source_or_a_tool_is_noticed(binaries, compiles, tmp_path, monkeypatch):
    source = tmp_path / "package" / "family" / "cores.py"
    source.parent.mkdir(parents=True)
    source.write_text("SLAB = 32")
    monkeypatch.setattr(binaries, "PACKAGE", source.parents[1])
    monkeypatch.setattr(binaries, "_origin", binaries._origin.__wrapped__)  # as in a new process
    assert [compiles(), compiles()] == [True, False]
    source.write_text("SLAB = 64")
    assert [compiles(), compiles()] == [True, False]
    monkeypatch.setattr(binaries, "nvjitlink", mock.Mock(version=lambda: (99, 0)))
    assert [compiles(), compiles()] == [True, False]
    nvvm = tmp_path / "libnvvm.so"
    monkeypatch.setattr(binaries, "load_nvidia_dynamic_lib", lambda _: mock.Mock(abs_path=nvvm))
    for release in "13.5", "13.10":
        nvvm.write_text(release)
        assert [compiles(), compiles()] == [True, False]


def test_a_python_that_numba_cuda_cannot_read_is_named(monkeypatch):
    from mathops._cuda import compiler

    monkeypatch.setattr(compiler, "NEWEST_PYTHON", (3, 10))
    with pytest.raises(ImportError, match=r"Python 3\.10 or older"):
        compiler._load_numba()
