cython_sources = [
  'cpu/block_sink.pyx',
  'cpu/nearest_selector.pyx',
  'cpu/selector.pyx',
  'cpu/within_selector.pyx',
  'tree/kd_tree.pyx',
  'tree/ruler.pyx',
  'tree/tree_build.pyx',
  'tree/tree_nearest.pyx',
  'tree/tree_search.pyx',
  'tree/tree_split.pyx',
  'tree/tree_within.pyx',
]
