"""The CPU back end.

The Python modules here choose an algorithm, the Cython modules run it in
blocks on several threads, and ``simd/`` holds their innermost loops. Arguments
arrive already checked. ``doc/contributing.rst`` describes the design.
"""
