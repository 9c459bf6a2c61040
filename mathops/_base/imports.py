"""Tells the objects of optional libraries, without importing those."""

import sys
from typing import Any


def loaded(module: str, name: str) -> Any:
    """Return a class or function of a module that is imported already, or else ``()``.

    That is false, and nothing is an instance of it. A module is listed before it has run, so while
    another thread imports it the name may be missing. No caller has one of its objects then.
    """
    return getattr(sys.modules.get(module), name, ())
