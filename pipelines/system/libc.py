"""The C functions that this process has loaded, where they can be reached by name."""

import ctypes
from typing import Any


def c_function(name: str, result: Any, *parameters: Any) -> Any:
    """None if there is no such function, or no way to look it up, as on Windows."""
    try:
        function = getattr(ctypes.CDLL(None, use_errno=True), name)
    except (OSError, TypeError, AttributeError):
        return None
    function.restype, function.argtypes = result, parameters
    return function


def limit_openmp_to_this_thread() -> None:
    """Does nothing where OpenMP is absent or out of reach."""
    if set_threads := c_function("omp_set_num_threads", None, ctypes.c_int):
        set_threads(1)
