cython_sources = [
  'runtime.pyx',
]
