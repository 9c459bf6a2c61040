"""A ``scipy.LowLevelCallable`` as a metric."""

import struct
from typing import Any, NoReturn

from mathops._base.imports import loaded

SIGNATURE = "double (double *, double *, intptr_t, void *)"
# ctypes has no intptr_t, and spells it as the basic type of its size.
LENGTH_TYPES = ["intptr_t", "npy_intp"] + [
    name
    for name, code in [("int", "i"), ("long", "l"), ("longlong", "q"), ("long long", "q")]
    if struct.calcsize(code) == struct.calcsize("P")
]


def is_low_level(metric: object) -> bool:
    return isinstance(metric, loaded("scipy", "LowLevelCallable"))


class CompiledFunction:
    """A `LowLevelCallable` of the right signature. Its capsule holds the two addresses."""

    def __init__(self, function: Any) -> None:
        accepted = (SIGNATURE.replace("intptr_t", name).replace(" ", "") for name in LENGTH_TYPES)
        if function.signature.replace(" ", "") not in accepted:
            raise TypeError(
                f"a LowLevelCallable metric must have the signature {SIGNATURE!r}, for two rows, "
                f"their length and the user data; got {function.signature!r}"
            )
        self.function = function  # keeps the code and the user data alive
        self.capsule = tuple.__getitem__(function, 0)

    def __repr__(self) -> str:
        return repr(self.function)

    def __reduce__(self) -> NoReturn:
        raise TypeError(
            "a LowLevelCallable metric cannot be pickled, because its function pointer is not "
            "valid in another process; for an index, store the rows and build it again, and for "
            "Dask, use the threaded scheduler"
        )
