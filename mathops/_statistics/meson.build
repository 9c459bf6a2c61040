cython_sources = [
  'cpu/binning.pyx',
  'cpu/picking.pyx',
  'cpu/summing.pyx',
  'cpu/tree_picking.pyx',
]
