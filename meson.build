project(
  'mathops',
  'c', 'cpp', 'cython',
  version: '0.3.0',
  license: 'BSD-3-Clause',
  meson_version: '>=1.4.0',
  default_options: ['buildtype=release', 'b_ndebug=if-release', 'cpp_std=c++17'],
)

fs = import('fs')
py = import('python').find_installation(pure: false)
cpp = meson.get_compiler('cpp')
numpy_dep = dependency('numpy')
# On macOS, torch brings its own OpenMP runtime, and a second one would abort the process.
openmp = get_option('openmp').disable_auto_if(host_machine.system() == 'darwin')
threads_dep = dependency('openmp', required: openmp)
if not threads_dep.found()
  threads_dep = dependency('threads')
endif

# Contraction would make results depend on the compiler, and on the order of two rows.
add_project_arguments(
  cpp.get_supported_arguments('-ffp-contract=off', '-fno-math-errno'),
  language: 'cpp',
)

is_mingw = host_machine.system() == 'windows' and cpp.get_define('__MINGW32__') != ''
if is_mingw
  # Python and NumPy are built by Microsoft's compiler, whose long double has 8 bytes.
  long_double_header = meson.current_source_dir() / 'mathops/_base/mingw_long_double.h'
  add_project_arguments('-mlong-double-64', '-include', long_double_header, language: 'cpp')
  # Python does not search PATH for the compiler's DLLs.
  if get_option('static_runtime')
    add_project_link_arguments('-static', language: 'cpp')
  endif
endif

subdir('mathops')
