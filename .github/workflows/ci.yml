name: Tests and wheels

on:
  pull_request:
  push:
    branches: [main]
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  # What a user gets from `pip install .`
  test:
    name: ${{ matrix.os }}, ${{ matrix.cxx }}, Python ${{ matrix.python }}
    runs-on: ${{ matrix.os }}
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        include:
          - { os: ubuntu-24.04, cc: gcc, cxx: g++, python: "3.11" }
          - { os: ubuntu-24.04-arm, cc: gcc, cxx: g++, python: "3.14" }
          - { os: macos-15, cc: clang, cxx: clang++, python: "3.13" }
          - { os: windows-2025, cc: gcc, cxx: g++, python: "3.12" }
          - { os: windows-2025, cc: cl, cxx: cl, python: "3.13" }
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: ${{ matrix.python }}
      - run: python -m pip install --upgrade "pip>=25.1"
      - if: matrix.cxx != 'cl'
        run: python -m pip install --verbose --group test .
        env:
          CC: ${{ matrix.cc }}
          CXX: ${{ matrix.cxx }}
      - if: matrix.cxx == 'cl'
        run: python -m pip install --verbose --group test . -Csetup-args=--vsenv
      - run: python -m pytest --ignore=cuda
        working-directory: tests

  checks:
    name: Lint, manual, sanitizer and the simulated GPU
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - run: make lint doc test-sanitize-quick test-cuda

  # The wheel is built from the sdist, and meets the newest Python, NumPy and SciPy.
  sdist:
    name: The sdist, on the newest releases
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.x"
          check-latest: true
      - run: make test-wheel PYTHON=python
      - uses: actions/upload-artifact@v4
        with:
          name: sdist
          path: dist/*.tar.gz

  free-threaded:
    name: Free-threaded Python
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.14t"
      - run: make test-free-threaded FREE_THREADED_PYTHON=python

  # pyproject.toml says what is built, and how the OpenMP runtime is bundled.
  wheels:
    name: Wheels on ${{ matrix.os }}
    if: github.event_name == 'workflow_dispatch' || github.ref_type == 'tag'
    runs-on: ${{ matrix.os }}
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-24.04, ubuntu-24.04-arm, macos-15, windows-2025]
    steps:
      - uses: actions/checkout@v5
      - uses: pypa/cibuildwheel@v4.4.0
      - uses: actions/upload-artifact@v4
        with:
          name: wheels-${{ matrix.os }}
          path: wheelhouse/*.whl
