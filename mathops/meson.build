# Every Python file and stub is installed. What only the build needs is left out.
list_paths = '''
import pathlib, sys
for path in pathlib.Path(sys.argv[1]).rglob("*"):
    name = path.relative_to(sys.argv[1]).as_posix()
    if path.name == "pch":
        print(name)
    elif path.name == "__init__.py":
        print(name.replace("__init__.py", "__pycache__"))
    elif path.suffix in (".build", ".cpp", ".h", ".hpp", ".pxd", ".pyx"):
        print(name)
'''
left_out = run_command(py, '-c', list_paths, meson.current_source_dir(), check: true).stdout().split()
install_subdir(
  meson.current_source_dir(),
  install_dir: py.get_install_dir(),
  exclude_files: left_out,
  exclude_directories: left_out,
  install_tag: 'python-runtime',
)

subdir('_simd')
if is_mingw
  simd_libraries += static_library('sincos', '_base/mingw_sincos.cpp', cpp_args: '-fno-builtin')
endif

is_free_threaded = py.get_variable('Py_GIL_DISABLED', 0) == 1
# Cython runs on the machine that builds.
build_python = meson.is_cross_build() ? find_program('python3', native: true) : py
cython_args = (is_free_threaded ? ['-Xfreethreading_compatible=True'] : []) + [
  '-3',
  '--cplus',
  '--fast-fail',
  '-Xboundscheck=' + get_option('boundscheck').to_string('True', 'False'),
  '-Xwraparound=False',
  '-Xcdivision=True',
  '-Xinitializedcheck=False',
  '-Xauto_pickle=False',
  # These only shorten the build. Functions become plain built-ins, with signatures for stubtest.
  '-Xemit_code_comments=False',
  '-Xbinding=False',
  '-Xembedsignature=True',
  '-Xembedsignature.format=clinic',
  '--shared=mathops._base.cython_shared',
]

# Cython's support for memoryviews, which each module would otherwise compile for itself.
cython_shared = custom_target(
  output: 'cython_shared.cpp',
  command: [build_python, '-m', 'cython', '--cplus', '--generate-shared=@OUTPUT@'],
)
translated = {'_base/cython_shared': cython_shared}

# Each folder's own file lists its Cython modules, whose names must differ across the package.
# A module adds some seconds to the build however short it is, so inline code belongs in a .pxd.
folders = [
  '_base',
  '_grouping',
  '_sparse_input',
  '_distance',
  '_close',
  '_ranking',
  '_sparse_ops',
  '_pairs',
  '_neighbors',
  '_cluster',
  '_statistics',
]
translate = [build_python, files('../tools/translate_cython.py')]
foreach folder : folders
  subdir(folder)
  inputs = []
  outputs = []
  foreach source : cython_sources
    inputs += folder / source
    outputs += fs.stem(source) + '.cpp'
  endforeach
  translation = custom_target(
    input: inputs,
    output: outputs,
    depfile: folder + '.d',
    command: translate + ['--sources', '@INPUT@', '--depfile', '@DEPFILE@', '--'] + cython_args,
  )
  foreach i : range(inputs.length())
    translated += {inputs[i]: translation[i]}
  endforeach
endforeach

# One target compiles them all, so that they share a precompiled header.
module_sources = []
foreach _, source : translated
  module_sources += source
endforeach
modules = static_library(
  'modules',
  module_sources,
  build_by_default: false,
  cpp_args: target_args + [
    '-DCYTHON_CCOMPLEX=0',  # no kernel needs <complex>
    '-DNPY_NO_DEPRECATED_API=NPY_2_0_API_VERSION',
    '-DMATHOPS_VERSION="@0@"'.format(meson.project_version()),
    '-DMATHOPS_COMPILER="@0@ @1@"'.format(cpp.get_id(), cpp.version()),
  ],
  # Microsoft's compiler puts the header in an object of its own, which the modules would lack.
  cpp_pch: cpp.get_argument_syntax() == 'msvc' ? [] : 'pch/modules.h',
  dependencies: [py.dependency(), numpy_dep, threads_dep],
  gnu_symbol_visibility: 'inlineshidden',
)
foreach path, source : translated
  py.extension_module(
    fs.stem(path),
    objects: modules.extract_objects(source),
    dependencies: threads_dep,
    link_language: 'cpp',
    link_with: simd_libraries,
    subdir: fs.parent('mathops' / path),
    install: true,
  )
endforeach
