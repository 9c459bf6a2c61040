from typing import Any, Literal, TypeAlias, TypedDict, TypeVar, Unpack, overload

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

_Scalar = TypeVar("_Scalar", bound=np.generic)
_Values: TypeAlias = NDArray[Any]
_Indices: TypeAlias = NDArray[np.signedinteger[Any]]
_No: TypeAlias = Literal[False]
_Yes: TypeAlias = Literal[True]

class _Options(TypedDict, total=False):
    equal_nan: bool
    sorted: bool
    index_dtype: DTypeLike
    workers: int | None
    device: str | None

@overload
def unique(
    ar: NDArray[_Scalar],
    return_index: _No = False,
    return_inverse: _No = False,
    return_counts: _No = False,
    axis: int | None = None,
    **options: Unpack[_Options],
) -> NDArray[_Scalar]: ...
@overload
def unique(
    ar: ArrayLike,
    return_index: _No = False,
    return_inverse: _No = False,
    return_counts: _No = False,
    axis: int | None = None,
    **options: Unpack[_Options],
) -> _Values: ...
@overload
def unique(
    ar: NDArray[_Scalar],
    return_index: _Yes,
    return_inverse: _No = False,
    return_counts: _No = False,
    axis: int | None = None,
    **options: Unpack[_Options],
) -> tuple[NDArray[_Scalar], _Indices]: ...
@overload
def unique(
    ar: ArrayLike,
    return_index: _Yes,
    return_inverse: _No = False,
    return_counts: _No = False,
    axis: int | None = None,
    **options: Unpack[_Options],
) -> tuple[_Values, _Indices]: ...
@overload
def unique(
    ar: NDArray[_Scalar],
    return_index: _No = False,
    *,
    return_inverse: _Yes,
    return_counts: _No = False,
    axis: int | None = None,
    **options: Unpack[_Options],
) -> tuple[NDArray[_Scalar], _Indices]: ...
@overload
def unique(
    ar: ArrayLike,
    return_index: _No = False,
    *,
    return_inverse: _Yes,
    return_counts: _No = False,
    axis: int | None = None,
    **options: Unpack[_Options],
) -> tuple[_Values, _Indices]: ...
@overload
def unique(
    ar: NDArray[_Scalar],
    return_index: _No = False,
    return_inverse: _No = False,
    *,
    return_counts: _Yes,
    axis: int | None = None,
    **options: Unpack[_Options],
) -> tuple[NDArray[_Scalar], _Indices]: ...
@overload
def unique(
    ar: ArrayLike,
    return_index: _No = False,
    return_inverse: _No = False,
    *,
    return_counts: _Yes,
    axis: int | None = None,
    **options: Unpack[_Options],
) -> tuple[_Values, _Indices]: ...
@overload
def unique(
    ar: NDArray[_Scalar],
    return_index: _Yes,
    return_inverse: _Yes,
    return_counts: _No = False,
    axis: int | None = None,
    **options: Unpack[_Options],
) -> tuple[NDArray[_Scalar], _Indices, _Indices]: ...
@overload
def unique(
    ar: ArrayLike,
    return_index: _Yes,
    return_inverse: _Yes,
    return_counts: _No = False,
    axis: int | None = None,
    **options: Unpack[_Options],
) -> tuple[_Values, _Indices, _Indices]: ...
@overload
def unique(
    ar: NDArray[_Scalar],
    return_index: _Yes,
    return_inverse: _No = False,
    *,
    return_counts: _Yes,
    axis: int | None = None,
    **options: Unpack[_Options],
) -> tuple[NDArray[_Scalar], _Indices, _Indices]: ...
@overload
def unique(
    ar: ArrayLike,
    return_index: _Yes,
    return_inverse: _No = False,
    *,
    return_counts: _Yes,
    axis: int | None = None,
    **options: Unpack[_Options],
) -> tuple[_Values, _Indices, _Indices]: ...
@overload
def unique(
    ar: NDArray[_Scalar],
    return_index: _No = False,
    *,
    return_inverse: _Yes,
    return_counts: _Yes,
    axis: int | None = None,
    **options: Unpack[_Options],
) -> tuple[NDArray[_Scalar], _Indices, _Indices]: ...
@overload
def unique(
    ar: ArrayLike,
    return_index: _No = False,
    *,
    return_inverse: _Yes,
    return_counts: _Yes,
    axis: int | None = None,
    **options: Unpack[_Options],
) -> tuple[_Values, _Indices, _Indices]: ...
@overload
def unique(
    ar: NDArray[_Scalar],
    return_index: _Yes,
    return_inverse: _Yes,
    return_counts: _Yes,
    axis: int | None = None,
    **options: Unpack[_Options],
) -> tuple[NDArray[_Scalar], _Indices, _Indices, _Indices]: ...
@overload
def unique(
    ar: ArrayLike,
    return_index: _Yes,
    return_inverse: _Yes,
    return_counts: _Yes,
    axis: int | None = None,
    **options: Unpack[_Options],
) -> tuple[_Values, _Indices, _Indices, _Indices]: ...
@overload
def unique(
    ar: ArrayLike,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: int | None = None,
    **options: Unpack[_Options],
) -> Any: ...
