cython_sources = [
  'cpu/sinks.pyx',
]
