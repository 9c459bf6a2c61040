subdir('simd')

cython_args = [
  '-Xboundscheck=' + get_option('boundscheck').to_string('True', 'False'),
  '-Xwraparound=False',
  '-Xcdivision=True',
  '-Xinitializedcheck=False',
  '-Xauto_pickle=False',
]
cpp_args = [
  '-DNPY_NO_DEPRECATED_API=NPY_2_0_API_VERSION',
  '-DMATHOPS_VERSION="@0@"'.format(meson.project_version()),
  '-DMATHOPS_COMPILER="@0@ @1@"'.format(cpp.get_id(), cpp.version()),
]

extensions = [
  'activation',
  'columns',
  'compare',
  'converting_source',
  'dense_source',
  'engine',
  'items',
  'key_buckets',
  'key_few',
  'key_rows',
  'key_tables',
  'pairs',
  'passes',
  'patterns',
  'permute',
  'radix',
  'runtime',
  'search',
  'small',
  'sparse_source',
  'square',
  'store',
  'structure',
]
foreach name : extensions
  py.extension_module(
    name,
    name + '.pyx',
    cython_args: cython_args,
    cpp_args: cpp_args,
    dependencies: [numpy_dep, openmp_dep],
    # The other modules reach the vector loops through the runtime's table.
    link_with: name == 'runtime' ? simd_libraries : [],
    override_options: ['cython_language=cpp'],
    subdir: 'mathops/_cpu',
    install: true,
  )
  py.install_sources(name + '.pyi', subdir: 'mathops/_cpu')
endforeach

py.install_sources(
  '__init__.py',
  'close.py',
  'close_sparse.py',
  'dense_plan.py',
  'dense_rows.py',
  'distance.py',
  'groups.py',
  'kernels.py',
  'neighbors.py',
  'products.py',
  'ranking.py',
  'segments.py',
  'sparse_plan.py',
  'tree.py',
  'unique.py',
  'unique_rare.py',
  subdir: 'mathops/_cpu',
)
