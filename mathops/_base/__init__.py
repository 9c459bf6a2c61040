"""What every family runs on: reading arguments, choosing a device, and threads.

`reader` is the one place where a caller's object becomes an array.

A parallel kernel is a subclass of `runtime.Job`, which holds the package's one ``prange`` loop.
`threads` decides how many threads a job gets, from an estimate of its work.
"""
