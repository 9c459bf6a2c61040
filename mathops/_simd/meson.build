# One set of static libraries per CPU target. dispatch.cpp chooses among them at import.
target_flags = {'baseline': []}
avx2_flags = ['-mavx2', '-mfma']
avx512_flags = avx2_flags + ['-mavx512f', '-mavx512dq', '-mavx512bw', '-mavx512vl']
popcnt_flags = avx512_flags + ['-mavx512vpopcntdq']
has_x86_targets = (
  get_option('simd')
  and host_machine.cpu_family() == 'x86_64'
  and cpp.get_argument_syntax() == 'gcc'
  and cpp.has_multi_arguments(popcnt_flags)
)
if has_x86_targets
  target_flags += {'avx2': avx2_flags, 'avx512': avx512_flags}
endif

# GCC 12's own AVX-512 headers trip the two warnings.
simd_args = cpp.get_supported_arguments('-Wno-uninitialized', '-Wno-maybe-uninitialized')
if not get_option('simd')
  simd_args += '-DMATHOPS_SCALAR'
endif

# Each entry: library name, target, sources, flags.
parts = [
  ['distance_long_double', 'baseline', ['distance/registry.cpp'], ['-DMATHOPS_REAL=long double']],
  ['dispatch', 'baseline', ['dispatch.cpp'], has_x86_targets ? ['-DMATHOPS_X86_TARGETS=1'] : []],
]
foreach target, flags : target_flags
  sources = ['target.cpp', 'activation.cpp', 'close.cpp', 'distance/popcount.cpp', 'ranking.cpp']
  parts += [['operators', target, sources, flags]]
  # These two leave their loops to the vectoriser.
  vectorise = cpp.get_supported_arguments('-ftree-vectorize')
  parts += [['plain', target, ['convert.cpp', 'keys.cpp'], flags + vectorise]]
  foreach real : ['float', 'double']
    parts += [['distance_' + real, target, ['distance/registry.cpp'], flags + ['-DMATHOPS_REAL=' + real]]]
  endforeach
endforeach
if has_x86_targets
  parts += [['popcount', 'avx512_popcnt', ['distance/popcount.cpp'], popcnt_flags]]
endif

simd_libraries = []
foreach part : parts
  simd_libraries += static_library(
    part[0] + '_' + part[1],
    part[2],
    cpp_args: simd_args + part[3] + ['-DMATHOPS_TARGET=' + part[1]],
    gnu_symbol_visibility: 'hidden',
    # The loops are unrolled by hand, and -O3 would only double the time to build.
    override_options: get_option('optimization') == '3' ? ['optimization=2'] : [],
  )
endforeach
