cython_sources = [
  'byte_passes.pyx',
  'runtime.pyx',
]

# What this build lacks, and the cure. It is said here and by show_config().
if openmp_dep.found()
  thread_shortfall = ''
elif get_option('openmp').disabled()
  thread_shortfall = 'This build runs on one thread. Build without -Dopenmp=disabled.'
elif host_machine.system() == 'darwin'
  thread_shortfall = 'This build runs on one thread. Run `brew install libomp` and build again.'
else
  thread_shortfall = 'This build runs on one thread. Build with GCC, or install libomp for Clang.'
endif

if not get_option('simd')
  vector_shortfall = 'This build has no vector loops. Build without -Dsimd=false.'
elif not has_vectors
  vector_shortfall = 'This build has no vector loops. Build with GCC or Clang; on Windows, with MinGW-w64.'
elif is_x86 and not has_x86_targets
  vector_shortfall = 'This build has no AVX2 or AVX-512 loops. Build with a newer compiler and assembler.'
else
  vector_shortfall = ''
endif

foreach shortfall : [thread_shortfall, vector_shortfall]
  if shortfall != ''
    warning(shortfall)
  endif
endforeach
shortfalls = configuration_data()
shortfalls.set_quoted('MATHOPS_THREAD_SHORTFALL', thread_shortfall)
shortfalls.set_quoted('MATHOPS_VECTOR_SHORTFALL', vector_shortfall)
configure_file(output: 'shortfalls.h', configuration: shortfalls)
