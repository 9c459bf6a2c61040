"""Finds, sorts and numbers equal items, for `unique` and for every family that has keys.

Values become unsigned keys that sort as they do (``keys.pxd``). `choose` picks a table or a
sort from a sample of them. `arrays` and `objects` bring arrays of any type to that point, and
`columns` the columns of frames. Text and Python objects have no keys, so `labels` numbers them.
`radix` sorts keys within segments, and `ranks` turns values and coordinates into small keys.
"""
