cython_sources = [
  'cpu/count_pairs.pyx',
]
