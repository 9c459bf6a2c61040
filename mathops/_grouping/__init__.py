"""Finds, sorts and numbers equal items, for `unique` and for every family that has keys.

Values become unsigned keys that sort as they do (``keys.pxd``). `choose` picks a table or a
sort from a sample of them. `arrays` and `objects` bring arrays of any type to that point.
`radix` sorts keys within segments, and `ranks` turns values and coordinates into small keys.
"""
