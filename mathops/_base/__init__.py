"""What every family runs on: reading arguments, choosing a device, and threads.

A parallel kernel is a subclass of `runtime.Job`, which holds the package's one ``prange`` loop.
`threads` decides how many threads a job gets, from an estimate of its work.
"""
