cython_sources = [
  'key_buckets.pyx',
  'key_few.pyx',
  'key_rows.pyx',
  'key_tables.pyx',
  'keyed_items.pyx',
  'permute.pyx',
  'radix.pyx',
]
