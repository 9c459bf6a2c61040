cython_sources = [
  'key_buckets.pyx',
  'key_common.pyx',
  'key_few.pyx',
  'key_rows.pyx',
  'key_tables.pyx',
  'object_hashes.pyx',
  'permute.pyx',
  'radix.pyx',
  'string_cache.pyx',
  'string_chunks.pyx',
  'string_copies.pyx',
  'string_sort.pyx',
]
