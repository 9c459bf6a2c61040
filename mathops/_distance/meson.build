cython_sources = [
  'cpu/callback_source.pyx',
  'cpu/column_moments.pyx',
  'cpu/converting_source.pyx',
  'cpu/dense_source.pyx',
  'cpu/engine.pyx',
  'cpu/prepare.pyx',
  'cpu/scheduler.pyx',
  'cpu/scorer.pyx',
  'cpu/sparse_source.pyx',
  'cpu/squareform.pyx',
  'cpu/store_sink.pyx',
  'small_calls.pyx',
]
