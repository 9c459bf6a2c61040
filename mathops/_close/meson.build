cython_sources = [
  'cpu/compare.pyx',
  'cpu/merge_entries.pyx',
]
