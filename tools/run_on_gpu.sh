#!/usr/bin/env bash
# Builds, tests and times mathops on a machine with a GPU, which need have no network.
#
#   tools/run_on_gpu.sh STEP [ARGUMENTS]
#
#   fetch    Download the wheels. Only this step needs a network. Run it with the same Python on
#            the same platform, and copy build/gpu/wheels to the other machine. Arguments are more
#            packages, such as torch, which the tests and the benchmark use if it is there.
#   install  Make an environment from those wheels, and the packages that the arguments name.
#   build    Compile and install mathops. Run again, it goes on where it stopped. Arguments go to pip.
#   test     Run tests/cuda: without a GPU, on the simulator. Arguments go to pytest.
#   bench    Run benchmarks/gpu.py.
#   scaling  Run benchmarks/scaling.py, on the CPU's cores. Arguments name its jobs.
#
# Each step keeps its output in build/gpu/STEP.log. PYTHON names the interpreter.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
work=$root/build/gpu
python=$work/venv/bin/python
groups=(--group build --group test --group cuda-test)
offline=(--no-index --find-links "$work/wheels")

make_environment() { [ -x "$python" ] || "${PYTHON:-python3}" -m venv "$work/venv"; }

step_fetch() {
    make_environment
    "$python" -m pip install --quiet "pip>=25.1"  # for --group
    "$python" -m pip download --only-binary :all: --dest "$work/wheels" "pip>=25.1" "${groups[@]}" "$@"
}

step_install() {
    make_environment
    "$python" -m pip install "${offline[@]}" "pip>=25.1"
    "$python" -m pip install "${offline[@]}" "${groups[@]}" "$@"
}

step_build() {
    PATH="$work/venv/bin:$PATH" "$python" -m pip install --verbose --no-index --no-build-isolation \
        --no-deps --force-reinstall . -Cbuild-dir="$work/objects" "$@"
}

# From another folder, so that the installed package is imported and not the sources.
step_test() { cd "$work" && "$python" -m pytest "$root/tests/cuda" "$@"; }
step_bench() { cd "$work" && "$python" "$root/benchmarks/gpu.py"; }
step_scaling() {
    cd "$work" && ln -sfn "$root/benchmarks" benchmarks && "$python" -m benchmarks.scaling "$@"
}

step=${1:-}
if ! declare -F "step_$step" > /dev/null; then
    sed -n '2,/^set /s/^# \{0,1\}//p' "$0" >&2
    exit 2
fi
shift
mkdir -p "$work"
cd "$root"
"step_$step" "$@" 2>&1 | tee "$work/$step.log"
