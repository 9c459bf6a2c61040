"""The extras can be installed beside PyTorch. uv resolves them from the index's metadata alone."""

import os
import re
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

SETTINGS = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())
EXTRAS = SETTINGS["project"]["optional-dependencies"]


def resolve(*requirements):
    """Map each package that would be installed on Linux to its major and minor version."""
    if not os.environ.get("MATHOPS_TEST_EXTRAS"):
        pytest.skip("needs a package index; run `make test-extras`")
    command = [sys.executable, "-m", "uv", "pip", "compile", "-", "--only-binary=:all:"]
    command += ["--python-platform=x86_64-manylinux_2_28", "--python-version=3.12"]
    wanted = "\n".join([*SETTINGS["project"]["dependencies"], *requirements])
    done = subprocess.run(command, input=wanted, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    pins = re.findall(r"(?m)^([\w-]+?)(?:-cu12)?==(\d+)\.(\d+)", done.stdout)
    return {name: (int(major), int(minor)) for name, major, minor in pins}


def test_the_tests_run_on_the_extra():
    assert set(SETTINGS["dependency-groups"]["cuda-test"]) >= set(EXTRAS["cuda"])


@pytest.mark.parametrize(
    ("extra", "torch"), [("cuda", "2.11"), ("cuda", "2.16"), ("cuda12", "2.8"), ("cuda12", "2.10")]
)
def test_beside_torch(extra, torch):
    found = resolve(*EXTRAS[extra], f"torch=={torch}.*")
    compiler = found["nvidia-nvvm" if extra == "cuda" else "nvidia-cuda-nvcc"]
    assert found["nvidia-nvjitlink"] >= compiler


@pytest.mark.parametrize(("extra", "bindings"), [("cuda", "13.0.3"), ("cuda12", "12.9.4")])
def test_alone_with_old_bindings(extra, bindings):
    found = resolve(*EXTRAS[extra], f"cuda-bindings=={bindings}")
    assert found["cuda-core"] < (1, 3)  # which cannot be imported with them
    assert "nvidia-cusparse" in found
