# Every Python file and stub is installed. What only the build needs is left out.
list_paths = '''
import pathlib, sys
for path in pathlib.Path(sys.argv[1]).rglob("*"):
    name = path.relative_to(sys.argv[1]).as_posix()
    if path.name == "__init__.py":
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

extension_options = {
  'cython_args': [
    '-Xboundscheck=' + get_option('boundscheck').to_string('True', 'False'),
    '-Xwraparound=False',
    '-Xcdivision=True',
    '-Xinitializedcheck=False',
    '-Xauto_pickle=False',
  ],
  'cpp_args': [
    '-DNPY_NO_DEPRECATED_API=NPY_2_0_API_VERSION',
    '-DMATHOPS_VERSION="@0@"'.format(meson.project_version()),
    '-DMATHOPS_COMPILER="@0@ @1@"'.format(cpp.get_id(), cpp.version()),
  ],
  'dependencies': [numpy_dep, openmp_dep],
  'include_directories': include_directories('.'),
  'override_options': ['cython_language=cpp'],
  'install': true,
}

# Each folder's own file lists its Cython modules, whose names must differ across the package.
folders = [
  '_base',
  '_grouping',
  '_sparse_input',
  '_distance',
  '_close',
  '_ranking',
  '_sparse_ops',
  '_neighbors',
]
foreach folder : folders
  subdir(folder)
  foreach source : cython_sources
    py.extension_module(
      fs.stem(source),
      folder / source,
      # The other modules reach the vector loops through the runtime's table.
      link_with: source == 'runtime.pyx' ? simd_libraries : [],
      subdir: fs.parent('mathops' / folder / source),
      kwargs: extension_options,
    )
  endforeach
endforeach
