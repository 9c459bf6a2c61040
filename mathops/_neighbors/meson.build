cython_sources = [
  'cpu/sinks.pyx',
  'tree/kd_tree.pyx',
  'tree/tree_build.pyx',
  'tree/tree_split.pyx',
]
