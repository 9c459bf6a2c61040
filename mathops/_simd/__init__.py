"""The innermost vector loops, in C++, and the ``.pxd`` files that declare them to Cython.

Nothing here knows of Python, starts a thread or allocates. Each source is compiled once for
each CPU target (``targets.h``), and offers a table of functions that its ``_api.h`` describes.
``vector.hpp`` lets a loop be written once for every vector width.
"""
