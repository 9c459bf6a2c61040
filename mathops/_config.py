"""Reports how mathops was built and what it runs on."""

from ._base import runtime
from ._base.threads import available_threads


def show_config() -> None:
    """Print the compiler, OpenMP, the CPU target in use and the state of CUDA.

    A build without vectors ends with a warning that gives the cure.

    Examples
    --------
    >>> import mathops
    >>> mathops.show_config()
    mathops ...
    Compiler: ...
    OpenMP: ...
    CPU target: ...
    CUDA: ...
    """
    openmp = f"version {runtime.OPENMP}" if runtime.OPENMP else "none, it has its own threads"
    supported = ", ".join(runtime.supported_targets())
    print(f"mathops {runtime.VERSION}")
    print(f"Compiler: {runtime.COMPILER}")
    print(f"OpenMP: {openmp}; threads available: {available_threads()}")
    print(f"CPU target: {runtime.target_name()} (supported: {supported})")
    print(f"CUDA: {_describe_cuda()}")
    if runtime.VECTOR_SHORTFALL:
        print(f"Warning: {runtime.VECTOR_SHORTFALL}")


def _describe_cuda() -> str:
    """Say which GPU a call would use, or why none."""
    try:
        from ._cuda.driver import describe_gpu

        return describe_gpu()
    except (ImportError, RuntimeError) as error:
        return f"not available: {error}"
