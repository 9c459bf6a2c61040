"""Finds, sorts and numbers equal items, for `unique` and for every family that has labels or ids.

Each value becomes a *key*: an unsigned integer that sorts as the value does (``keys.pxd``).
`choose` looks at a sample of the keys, and picks a table or a sort. `arrays` and `objects` reduce
arrays of any type to keys, and `columns` does so for the columns of data frames. Text and Python
objects have no keys, so `labels` numbers them. `radix` sorts keys within segments, and `ranks`
turns values and coordinates into small keys.
"""
