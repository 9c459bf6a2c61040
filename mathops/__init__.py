"""Fast, accurate array kernels for NumPy and SciPy."""

try:
    from ._cpu.runtime import VERSION as __version__
except ModuleNotFoundError as error:
    if error.name != "mathops._cpu.runtime":
        raise
    raise ImportError(
        f"mathops was imported from its source folder, {__path__[0]}, which has no compiled "
        "modules and shadows any installed copy. Run Python from another folder or with -P, "
        "or use the editable install that `make` creates in .venv."
    ) from None

__all__ = ["__version__"]
