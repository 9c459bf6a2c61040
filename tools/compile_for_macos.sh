#!/usr/bin/env bash
# Compiles every source for macOS on arm64, with NEON, by the Clang and the system
# headers that come with Zig. It does not optimise, link or run. For a Linux host with micromamba.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
work=$root/build/macos
export PATH=$work/tools/bin:$PATH ZIG_GLOBAL_CACHE_DIR=$work/zig-cache

create() {
    micromamba create --quiet --yes --override-channels --channel conda-forge --prefix "$work/$1" "${@:2}"
}

if [ ! "$work/ready.stamp" -nt "$root/pyproject.toml" ]; then
    rm -rf "$work"/{tools,target,site}
    create tools python=3.14 pip
    CONDA_OVERRIDE_OSX=11 create target --platform osx-arm64 python=3.14
    pip install --quiet --group "$root/pyproject.toml:build" ziglang
    pip install --quiet --target "$work/site" --platform macosx_14_0_arm64 --only-binary :all: numpy
    touch "$work/ready.stamp"
fi

# The target's headers are part of the compiler's command, so that they come before the host's.
cat > "$work/cross.ini" <<END
[constants]
zig = ['$work/tools/bin/python', '-m', 'ziglang']
target = ['-target', 'aarch64-macos.11.0', '-g0', '-fno-sanitize=undefined',
          '-I$work/target/include', '-I$work/target/include/python3.14',
          '-I$work/site/numpy/_core/include']

[binaries]
c = zig + ['cc'] + target
cpp = zig + ['c++'] + target
ar = zig + ['ar']
numpy-config = '$work/tools/bin/numpy-config'

[host_machine]
system = 'darwin'
cpu_family = 'aarch64'
cpu = 'aarch64'
endian = 'little'
END
meson setup --reconfigure "$work/build" "$root" --cross-file "$work/cross.ini" -Doptimization=0
mapfile -t objects < <(ninja -C "$work/build" -t targets rule cpp_COMPILER)
ninja -C "$work/build" "${objects[@]}"
echo "${#objects[@]} objects are compiled for macOS on arm64"
