project(
  'mathops',
  'c', 'cpp', 'cython',
  version: '0.2.0',
  license: 'BSD-3-Clause',
  meson_version: '>=1.4.0',
  default_options: ['buildtype=release', 'cpp_std=c++17'],
)

fs = import('fs')
py = import('python').find_installation(pure: false)
cpp = meson.get_compiler('cpp')
numpy_dep = dependency('numpy')
openmp_dep = dependency('openmp', required: get_option('openmp'))

# Contraction would make results depend on the compiler, and on the order of two rows.
add_project_arguments(
  cpp.get_supported_arguments('-ffp-contract=off', '-fno-math-errno'),
  language: 'cpp',
)

subdir('mathops')
