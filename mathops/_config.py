"""Reports how mathops was built and what it runs on."""

from ._base import runtime
from ._base.threads import available_threads


def show_config() -> None:
    """Print how mathops was built and what hardware it is using.

    The report names the compiler, the OpenMP version, the number of available threads, the
    CPU instruction set in use, and the GPU, if there is one. If mathops was built without
    SIMD instructions, the report ends with a warning that says how to get them.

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
