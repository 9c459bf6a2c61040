"""The innermost vector loops, in C++, and the ``.pxd`` files that declare them to Cython.

Nothing here knows of Python, starts a thread or allocates. Each source is compiled once for
each CPU target, and ``dispatch.cpp`` collects a target's functions in the table of ``api.h``.
``vector.hpp`` lets a loop be written once for every vector width.
"""
