cython_sources = [
  'cpu/graph_merge.pyx',
  'cpu/insertion_sink.pyx',
  'cpu/mirror.pyx',
  'cpu/nearest_consumer.pyx',
  'cpu/one_query.pyx',
  'cpu/result_rows.pyx',
  'cpu/tree_nearest.pyx',
  'cpu/tree_within.pyx',
  'cpu/within_consumer.pyx',
  'small_searches.pyx',
]
