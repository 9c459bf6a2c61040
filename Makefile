# Every target builds what it needs, given Python 3.11 or newer, make and a C++ compiler.
PYTHON ?= python3
VENV := $(CURDIR)/.venv
# A second environment, without the editable install, for the checks of other builds.
CHECK := $(CURDIR)/.venv-check
# A third, with the oldest releases of the dependencies that pyproject.toml allows.
OLDEST := $(CURDIR)/.venv-oldest
export PATH := $(VENV)/bin:$(PATH)

PYTEST_ARGS ?=
SEEDS ?= 100
CPU_TESTS := $(CURDIR)/tests --ignore=$(CURDIR)/tests/cuda

.PHONY: demo test test-cuda test-extras test-large test-stress test-wheel test-sanitize \
	test-sanitize-quick test-portable test-qemu test-windows test-free-threaded compile-macos \
	lint doc bench bench-quick compare clean

# What the demo imports is installed while the compiler runs.
demo: $(VENV)/compile.stamp
	$(MAKE) --no-print-directory --jobs=2 $(VENV)/native.stamp $(VENV)/demo.stamp
	$(VENV)/bin/python examples/quickstart.py

test: $(VENV)/test.stamp $(VENV)/mathops.stamp
	$(VENV)/bin/pytest $(CPU_TESTS) $(PYTEST_ARGS)

test-cuda: $(VENV)/test.stamp $(VENV)/cuda-test.stamp $(VENV)/mathops.stamp
	$(VENV)/bin/pytest tests/cuda $(PYTEST_ARGS)

test-extras: $(VENV)/extras-test.stamp
	MATHOPS_TEST_EXTRAS=1 $(VENV)/bin/pytest --noconftest tests/cuda/test_cuda_extras.py $(PYTEST_ARGS)

test-large: $(VENV)/test.stamp $(VENV)/mathops.stamp
	MATHOPS_TEST_LARGE=1 $(VENV)/bin/pytest tests/package/test_large.py $(PYTEST_ARGS)

test-stress: $(VENV)/test.stamp $(VENV)/mathops.stamp
	$(VENV)/bin/pytest tests/stress --seeds $(SEEDS) $(PYTEST_ARGS)

lint: $(VENV)/test.stamp $(VENV)/lint.stamp $(VENV)/mathops.stamp
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/cython-lint $$(find mathops -name '*.pyx' -o -name '*.pxd')
	$(VENV)/bin/mypy
	$(VENV)/bin/stubtest --mypy-config-file pyproject.toml --ignore-missing-stub --ignore-disjoint-bases \
		$$(find mathops -name '*.pyi' | sed 's/\.pyi$$//; s,/,.,g')

doc: $(VENV)/doc.stamp $(VENV)/test.stamp $(VENV)/mathops.stamp
	$(VENV)/bin/sphinx-build --fail-on-warning --quiet --builder html doc build/html

bench: $(VENV)/bench.stamp $(VENV)/mathops.stamp
	$(VENV)/bin/asv machine --yes > /dev/null
	$(VENV)/bin/asv run --python=same --show-stderr

# Forking spares each of a thousand cases its imports, but adds all of them to its peak memory.
bench-quick: $(VENV)/bench.stamp $(VENV)/mathops.stamp
	$(VENV)/bin/asv machine --yes > /dev/null
	$(VENV)/bin/asv run --python=same --show-stderr --quick --launch-method=forkserver

compare: $(VENV)/peers.stamp $(VENV)/mathops.stamp
	$(VENV)/bin/python -m benchmarks.compare $(CASES)

# The wheel is built from the sdist, and tested from outside the source folder.
test-wheel: $(CHECK)/ready.stamp
	rm -rf dist
	$(CHECK)/bin/python -m build
	$(CHECK)/bin/pip install --quiet --force-reinstall --no-deps dist/*.whl
	$(CHECK_TESTS)

CHECK_TESTS = cd $(CHECK) && $(1) bin/pytest $(CPU_TESTS) $(PYTEST_ARGS)
CHECK_INSTALL = PATH="$(CHECK)/bin:$$PATH" $(CHECK)/bin/pip install --quiet --force-reinstall \
	--no-deps --no-build-isolation . $(addprefix -Csetup-args=,$(1))

# Python itself is not instrumented, so the runtimes are preloaded and leak checks are off.
SANITIZERS = LD_PRELOAD="$$(g++ -print-file-name=libasan.so) $$(g++ -print-file-name=libstdc++.so)" \
	ASAN_OPTIONS=detect_leaks=0:allocator_may_return_null=1 PYTHONMALLOC=malloc \
	UBSAN_OPTIONS=halt_on_error=1:print_stacktrace=1
SANITIZED = -Db_sanitize=address,undefined -Doptimization=1 -Dboundscheck=true
test-sanitize: $(CHECK)/ready.stamp
	CXX=g++ $(call CHECK_INSTALL,$(SANITIZED))
	$(call CHECK_TESTS,$(SANITIZERS)) --capture=sys

# One build and one run serve four checks: the sdist and its wheel, memory errors, old dependencies
# and threads without OpenMP. The vector targets and UBSan would more than double the time to build.
QUICKLY_SANITIZED = -Db_sanitize=address -Doptimization=1 -Dboundscheck=true -Dsimd=false \
	-Dopenmp=disabled
test-sanitize-quick: $(OLDEST)/ready.stamp
	rm -rf build/sanitized
	PATH="$(OLDEST)/bin:$$PATH" CXX=g++ $(OLDEST)/bin/python -m build --outdir build/sanitized \
		$(addprefix -Csetup-args=,$(QUICKLY_SANITIZED))
	$(OLDEST)/bin/pip install --quiet --force-reinstall --no-deps build/sanitized/*.whl
	cd $(OLDEST) && $(SANITIZERS) bin/pytest $(CPU_TESTS) --quick --capture=sys $(PYTEST_ARGS)

test-portable: $(CHECK)/ready.stamp
	$(call CHECK_INSTALL,-Dopenmp=disabled -Dsimd=false)
	$(CHECK_TESTS)
	CXX=clang++ $(call CHECK_INSTALL)
	$(CHECK_TESTS)

test-qemu: $(VENV)/test.stamp $(VENV)/mathops.stamp
	tools/test_under_qemu.sh $(PYTEST_ARGS)

test-windows:
	tools/test_under_wine.sh $(PYTEST_ARGS)

compile-macos:
	tools/compile_for_macos.sh

# Races do not depend on vectors, so this takes the quickest build.
FREE_THREADED_PYTHON ?= python3.14t
FREE_THREADED := $(CURDIR)/.venv-free-threaded
test-free-threaded:
	$(FREE_THREADED_PYTHON) -m venv $(FREE_THREADED)
	$(FREE_THREADED)/bin/pip install --quiet --group build pytest hypothesis threadpoolctl
	PATH="$(FREE_THREADED)/bin:$$PATH" $(FREE_THREADED)/bin/pip install --quiet --no-build-isolation . \
		-Cbuild-dir=build/free-threaded -Csetup-args=-Doptimization=1 -Csetup-args=-Dsimd=false
	cd tests && $(FREE_THREADED)/bin/pytest -k thread package/test_process.py neighbors/test_index.py \
		distance/test_compiled_metric.py sparse_ops/test_sparse.py $(PYTEST_ARGS)

clean:
	rm -rf $(VENV) $(CHECK) $(OLDEST) $(FREE_THREADED) .asv build dist doc/generated

# The editable install compiles again on import whenever a source has changed.
EDITABLE = $(VENV)/bin/pip install --quiet --no-build-isolation --no-deps --editable .
$(VENV)/mathops.stamp: $(VENV)/build.stamp
	$(EDITABLE) -Csetup-args=-Dnative=false
	touch $@ $(VENV)/native.stamp

# The demo waits only for this CPU's vector loops. The rule above adds the rest to the same build.
$(VENV)/native.stamp: $(VENV)/compile.stamp
	$(EDITABLE) -Csetup-args=-Dnative=true
	touch $@

$(VENV)/%.stamp: pyproject.toml | $(VENV)/pyvenv.cfg
	$(VENV)/bin/pip install --quiet --group $*
	touch $@

$(CHECK)/ready.stamp: pyproject.toml | $(CHECK)/pyvenv.cfg
	$(CHECK)/bin/pip install --quiet --group build --group test build
	touch $@

$(OLDEST)/ready.stamp: pyproject.toml | $(OLDEST)/pyvenv.cfg
	$(OLDEST)/bin/pip install --quiet --group test build $$($(PYTHON) -c 'import tomllib; \
		toml = tomllib.load(open("pyproject.toml", "rb")); \
		print(*toml["project"]["dependencies"], *toml["dependency-groups"]["frames"])' | sed 's/>=/==/g')
	touch $@

$(VENV)/pyvenv.cfg $(CHECK)/pyvenv.cfg $(OLDEST)/pyvenv.cfg:
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/python -m pip install --quiet "pip>=25.1"
