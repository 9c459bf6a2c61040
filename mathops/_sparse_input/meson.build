cython_sources = [
  'check_indices.pyx',
  'transposition.pyx',
]
