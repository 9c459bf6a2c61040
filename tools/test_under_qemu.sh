#!/usr/bin/env bash
# Runs the kernels' tests on an emulated x86 CPU without AVX, and on aarch64 with and without
# its dot products.
# For an x86-64 Debian host with the packages qemu-user and g++-aarch64-linux-gnu.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
work=$root/build/aarch64
sysroot=$work/sysroot
cd "$root/tests"
tests=(distance/test_accuracy.py close grouping sparse_ops ranking "$@")

# Polars' usual build needs AVX2, and so may a kernel that OpenBLAS is told to use.
unset OPENBLAS_CORETYPE
pip install --quiet --upgrade --target "$root/build/nehalem" "polars[rtcompat]"
PYTHONPATH=$root/build/nehalem qemu-x86_64 -cpu Nehalem "$(command -v python)" -m pytest "${tests[@]}"

# Unpack Debian's Python for aarch64, with package lists kept apart from the system's.
if [ ! -d "$sysroot" ]; then
    mkdir -p "$work"/apt/{lists,archives}/partial
    touch "$work/apt/status"
    apt=(apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64
         -o Dir::State="$work/apt" -o Dir::State::status="$work/apt/status" -o Dir::Cache="$work/apt")
    "${apt[@]}" update
    "${apt[@]}" install --download-only --no-install-recommends python3 libpython3-dev libgomp1 libstdc++6
    for package in "$work"/apt/archives/*.deb; do dpkg-deb --extract "$package" "$sysroot"; done
fi
cat > "$work/python" <<END
#!/bin/sh
PYTHONPATH="$work/site" exec qemu-aarch64 -L "$sysroot" "$sysroot/usr/bin/python3" "\$@"
END
chmod +x "$work/python"
version=$("$work/python" -c 'import sys; print(*sys.version_info[:2], sep=".")')
if [ ! "$work/site/numpy" -nt "$root/pyproject.toml" ]; then
    pip install --quiet --upgrade --target "$work/site" --only-binary :all: --python-version "$version" \
        --platform manylinux_2_28_aarch64 --platform manylinux2014_aarch64 \
        --group "$root/pyproject.toml:test" numpy scipy narwhals
fi

cat > "$work/cross.ini" <<END
[binaries]
c = 'aarch64-linux-gnu-gcc'
cpp = 'aarch64-linux-gnu-g++'
ar = 'aarch64-linux-gnu-ar'
python = '$work/python'
numpy-config = '$(command -v numpy-config)'

[built-in options]
cpp_args = ['-I$work/site/numpy/_core/include', '-idirafter', '$sysroot/usr/include']

[host_machine]
system = 'linux'
cpu_family = 'aarch64'
cpu = 'aarch64'
endian = 'little'
END
meson setup --reconfigure "$work/build" "$root" --cross-file "$work/cross.ini" \
    -Dpython.platlibdir="$work/site" -Dpython.purelibdir="$work/site"
meson install -C "$work/build" --quiet
"$work/python" -m pytest "${tests[@]}"
for cpu in cortex-a72 neoverse-n1; do
    QEMU_CPU=$cpu "$work/python" -c 'import mathops; mathops.show_config()'
    QEMU_CPU=$cpu "$work/python" -m pytest --quick pairs neighbors cluster "$@"
done
