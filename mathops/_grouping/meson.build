cython_sources = [
  'key_buckets.pyx',
  'key_few.pyx',
  'key_rows.pyx',
  'key_tables.pyx',
  'permute.pyx',
  'radix.pyx',
]
