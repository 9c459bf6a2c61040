cython_sources = [
  'cpu/binning.pyx',
]
