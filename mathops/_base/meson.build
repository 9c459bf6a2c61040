cython_sources = [
  'byte_passes.pyx',
  'runtime.pyx',
]

# What this build lacks, and the cure. It is said here and by show_config().
if not get_option('simd')
  vector_shortfall = 'This build has no vector loops. Build without -Dsimd=false.'
elif not has_vectors
  vector_shortfall = 'This build has no vector loops. Build with GCC or Clang; on Windows, with MinGW-w64.'
elif is_x86 and not has_x86_targets
  vector_shortfall = 'This build has no AVX2 or AVX-512 loops. Build with a newer compiler and assembler.'
else
  vector_shortfall = ''
endif

if vector_shortfall != ''
  warning(vector_shortfall)
endif
shortfalls = configuration_data()
shortfalls.set_quoted('MATHOPS_VECTOR_SHORTFALL', vector_shortfall)
shortfalls.set_quoted('MATHOPS_NATIVE_TARGET', native_target)
configure_file(output: 'shortfalls.h', configuration: shortfalls)
