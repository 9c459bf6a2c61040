# Each source is compiled once for each CPU target; see targets.h.
sources = [
  'activation.cpp',
  'bits.cpp',
  'close.cpp',
  'cluster.cpp',
  'convert.cpp',
  'distance/popcount.cpp',
  'dots.cpp',
  'keys.cpp',
  'min_plus.cpp',
  'postings.cpp',
  'ranking.cpp',
  'screen.cpp',
  'select.cpp',
  'statistics.cpp',
  'tree_build.cpp',
  'tree_walk.cpp',
]

target_flags = {'baseline': []}
avx2_flags = ['-mavx2', '-mfma']
if is_mingw and cpp.get_id() == 'gcc'
  # Windows aligns the stack to 16 bytes, yet GCC spills wider vectors by aligned moves.
  avx2_flags += '-Wa,-muse-unaligned-vector-move'
endif
avx512_flags = avx2_flags + ['-mavx512f', '-mavx512dq', '-mavx512bw', '-mavx512vl']
popcnt_flags = avx512_flags + ['-mavx512vpopcntdq']
vnni_flags = avx512_flags + ['-mavx512vnni']
has_vectors = get_option('simd') and cpp.get_define('__GNUC__') != ''  # as in vector.hpp
is_x86 = host_machine.cpu_family() == 'x86_64'
has_x86_targets = has_vectors and is_x86 and cpp.has_multi_arguments(popcnt_flags + vnni_flags)
target_args = []
# The targets that add one instruction to another, each with its one source and its flags.
instruction_targets = {}
if has_x86_targets
  instruction_targets += {
    'avx512_vnni': ['screen.cpp', vnni_flags],
    'avx512_popcnt': ['distance/popcount.cpp', popcnt_flags],
  }
  target_flags += {'avx2': avx2_flags, 'avx512': avx512_flags}
  target_args += '-DMATHOPS_X86_TARGETS=1'
  vex_dot = 'void dot() { __asm__("{vex} vpdpbusd %ymm0, %ymm1, %ymm2"); }'
  if cpp.compiles(vex_dot, args: '-mavxvnni', name: 'AVX-VNNI')
    instruction_targets += {'avx2_vnni': ['screen.cpp', avx2_flags + ['-mavxvnni']]}
    target_args += '-DMATHOPS_AVX2_VNNI_TARGET=1'
  endif
endif
# On Apple's CPUs the baseline has these instructions.
dotprod_flags = ['-march=armv8.2-a+dotprod']
if (
  has_vectors
  and host_machine.cpu_family() == 'aarch64'
  and cpp.has_header_symbol('sys/auxv.h', 'HWCAP_ASIMDDP')
  and cpp.has_multi_arguments(dotprod_flags)
)
  instruction_targets += {'dotprod': ['screen.cpp', dotprod_flags]}
  target_args += '-DMATHOPS_DOTPROD_TARGET=1'
endif

# A native build has only the targets whose names start so. It halves the time for these loops.
native_target = ''
if get_option('native') and has_x86_targets
  widest = cpp.run(
    '''#include <stdio.h>
    #include "targets.h"
    using namespace mathops;
    int main() { puts(is_supported(AVX512) ? "avx512" : is_supported(AVX2) ? "avx2" : "baseline"); }''',
    args: target_args,
    include_directories: include_directories('.'),
    name: 'the widest vectors of this CPU',
  )
  native_target = widest.stdout().strip()
endif

# GCC 12's own AVX-512 headers trip the two warnings.
simd_args = target_args + cpp.get_supported_arguments('-Wno-uninitialized', '-Wno-maybe-uninitialized')
if not get_option('simd')
  simd_args += '-DMATHOPS_SCALAR'
endif
# convert.cpp and keys.cpp leave their loops to the vectoriser.
vectorise = cpp.get_supported_arguments('-ftree-vectorize')

# The loops are unrolled by hand, so -O3 would only double the time to build. The distance loops
# take longest by far, and those for long double and for x86 before AVX2 gain little even from -O2.
is_release = get_option('optimization') == '3'
usual = is_release ? ['optimization=2'] : []
brief = is_release ? ['optimization=1'] : []

# Each entry: library name, target, sources, flags, options.
parts = [[
  'long_double_distance_loops',
  'baseline',
  ['distance/registry.cpp'],
  ['-DMATHOPS_REAL=long double', '-DMATHOPS_TABLE=long_double_distance_loops'],
  brief,
]]
foreach target : target_flags.keys() + instruction_targets.keys()
  if not target.startswith(native_target)
    parts += [['left_out', target, ['../../tools/left_out_loops.cpp'], [], []]]
  elif target in instruction_targets
    part = instruction_targets[target]
    parts += [['loops', target, [part[0]], part[1], usual]]
  else
    flags = target_flags[target]
    parts += [['loops', target, sources, flags + vectorise, usual]]
    is_rare = target == 'baseline' and has_x86_targets
    foreach real : ['float', 'double']
      table = real + '_distance_loops'
      defines = ['-DMATHOPS_REAL=' + real, '-DMATHOPS_TABLE=' + table]
      parts += [[table, target, ['distance/registry.cpp'], flags + defines, is_rare ? brief : usual]]
    endforeach
  endif
endforeach

# The linker takes from these only the loops that a module calls.
simd_libraries = []
foreach part : parts
  simd_libraries += static_library(
    part[0] + '_' + part[1],
    part[2],
    cpp_args: simd_args + part[3] + ['-DMATHOPS_TARGET=' + part[1]],
    cpp_pch: part[2].contains(sources[0]) ? 'pch/loops.h' : [],
    gnu_symbol_visibility: 'hidden',
    override_options: part[4],
  )
endforeach
