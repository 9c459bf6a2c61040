cython_sources = [
  'cpu/activation.pyx',
]
