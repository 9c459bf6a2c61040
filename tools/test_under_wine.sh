#!/usr/bin/env bash
# Builds a Windows wheel with MinGW-w64, and runs the tests on it under Wine.
# For an x86-64 Linux host with wine and micromamba. Arguments go to pytest.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
work=$root/build/windows
target=x86_64-w64-mingw32
site=$work/python/Lib/site-packages
export PATH=$work/tools/bin:$PATH WINEPREFIX=$work/wine WINEDEBUG=-all
export WINEDLLOVERRIDES="ucrtbase=n,b"  # Microsoft's C library, which comes with this Python

create() {
    micromamba create --quiet --yes --override-channels --channel conda-forge --prefix "$work/$1" "${@:2}"
}

# Under Wine, Python cannot start with its output going straight to a file.
windows_python() {
    env -u PYTHONPATH wine "$work/python/python.exe" "$@" < /dev/null 2>&1 | cat
}

if [ ! "$work/ready.stamp" -nt "$root/pyproject.toml" ]; then
    rm -rf "$work"/{tools,runtime,python,wine}
    create tools python=3.12 pip gxx_impl_win-64=15
    # The compiler's libraries stand apart from Python, which must find them in the wheel.
    create runtime --platform win-64 libgomp=15 libstdcxx=15
    create python --platform win-64 python=3.12
    pip install --quiet --group "$root/pyproject.toml:build" build delvewheel
    # pip leaves out what only Windows needs, whatever platform it is given.
    pip install --quiet --target "$site" --platform win_amd64 --only-binary :all: --no-compile \
        --group "$root/pyproject.toml:test" numpy scipy narwhals pytest-xdist colorama tzdata
    rm "$work/python/DLLs/_wmi.pyd"  # it does not work under Wine 8
    wine winecfg -v win10
    # Rust's libraries, such as Polars, take random bytes from a function that Wine 8 lacks.
    echo "EXPORTS ProcessPrng = advapi32.SystemFunction036" > "$work/random.def"
    $target-gcc -shared -o "$work/python/bcryptprimitives.dll" "$work/random.def"
    touch "$work/ready.stamp"
fi

cat > "$work/python.json" <<END
{
  "schema_version": "1.0",
  "base_prefix": "python",
  "platform": "win-amd64",
  "language": {"version": "3.12"},
  "implementation": {"name": "cpython"},
  "abi": {"flags": [], "extension_suffix": ".cp312-win_amd64.pyd", "stable_abi_suffix": ".pyd"},
  "libpython": {"dynamic": "python312.dll", "link_extensions": true},
  "c_api": {"headers": "include"}
}
END
cat > "$work/numpy-config" <<END
#!/bin/sh
if [ "\$1" = --cflags ]; then echo "-I$site/numpy/_core/include"; else exec numpy-config "\$@"; fi
END
chmod +x "$work/numpy-config"
cat > "$work/cross.ini" <<END
[binaries]
strip = '$target-strip'
numpy-config = '$work/numpy-config'

[host_machine]
system = 'windows'
cpu_family = 'x86_64'
cpu = 'x86_64'
endian = 'little'
END

rm -rf "$work"/{bare,dist} "$site"/mathops*
launcher=$(command -v ccache || true)
CC="$launcher $target-gcc" CXX="$launcher $target-g++" AR=$target-ar _PYTHON_HOST_PLATFORM=win-amd64 \
    python -m build --wheel --no-isolation --skip-dependency-check \
    --outdir "$work/bare" -Cbuild-dir="$work/build" \
    -Csetup-args={--cross-file="$work/cross.ini",-Dpython.build_config="$work/python.json"} \
    -Csetup-args={-Dopenmp=enabled,-Dstatic_runtime=false} "$root"
delvewheel repair --add-path "$work/runtime/Library/bin" --wheel-dir "$work/dist" "$work"/bare/*.whl
python -m zipfile --extract "$work"/dist/*.whl "$site"

cd "$root/tests"
windows_python -c 'import mathops; mathops.show_config()'
# A Dask cluster of processes hangs under Wine 8.
windows_python -m pytest --ignore=cuda --deselect=tests/dask_arrays/test_dask.py::TestCluster \
    --numprocesses=logical "$@"
