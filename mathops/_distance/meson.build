cython_sources = [
  'cpu/column_moments.pyx',
  'cpu/converting_source.pyx',
  'cpu/dense_source.pyx',
  'cpu/engine.pyx',
  'cpu/prepare.pyx',
  'cpu/sparse_source.pyx',
  'cpu/squareform.pyx',
  'cpu/store_sink.pyx',
  'small_calls.pyx',
]
