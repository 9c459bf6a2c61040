cython_sources = [
  'cpu/activation.pyx',
  'cpu/masked_product.pyx',
  'cpu/top_entries.pyx',
]
