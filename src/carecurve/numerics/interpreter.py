"""Run a kernel's own Python source when that is faster than compiling it.

Compiling takes seconds, and a small problem takes milliseconds once compiled. A process's first
analysis therefore interprets the kernels that have no cached machine code, while that stays cheap.
A second analysis suggests that more will follow, so it compiles.
"""

import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from types import FunctionType
from typing import Any

import numpy as np

# The limits on the estimated time of one interpreted call, and of all calls in a process.
MAX_CALL_SECONDS = 2.5
MAX_TOTAL_SECONDS = 6.0

# Not thread-local, because a worker thread may run part of the analysis.
_remaining_seconds = 0.0
_is_first_analysis = True


@contextmanager
def allow_interpretation() -> Iterator[None]:
    """Let `run_kernel` interpret in this block, if it is the first such block of the process."""
    global _remaining_seconds, _is_first_analysis
    if not _is_first_analysis:
        yield  # A nested block shares the remaining time of the outer one.
        return
    _is_first_analysis = False
    _remaining_seconds = MAX_TOTAL_SECONDS
    try:
        yield
    finally:
        _remaining_seconds = 0.0


def run_kernel(
    kernel: Any,
    *arguments: Any,
    estimate_seconds: Callable[[], float],
    equivalents: Mapping[Any, Callable[..., Any]],
) -> None:
    """Call `kernel`, or interpret it if that is allowed and `estimate_seconds` is small enough."""
    global _remaining_seconds
    if _remaining_seconds > 0 and not _has_machine_code(kernel):
        seconds = estimate_seconds()
        if seconds < min(MAX_CALL_SECONDS, _remaining_seconds):
            _remaining_seconds -= seconds
            with np.errstate(all="ignore"):
                build_interpreted(kernel, dict(equivalents))(*arguments)
            return
    kernel(*arguments)


def _has_machine_code(kernel: Any) -> bool:
    """Return whether `kernel` is compiled, or has an index in the cache directory."""
    if not hasattr(kernel, "py_func") or kernel.signatures:  # NUMBA_DISABLE_JIT has no py_func.
        return True
    if kernel.stats.cache_path is None:
        return False
    return any(Path(kernel.stats.cache_path).glob(f"*.{kernel.__name__}-*.nbi"))


def build_interpreted(kernel: Any, functions: dict[Any, Callable[..., Any]]) -> Callable[..., Any]:
    """Return the Python function of `kernel`, with its callees replaced by their own.

    `functions` maps a callee to the function that replaces it, and is extended with each result.
    """
    if kernel not in functions:
        source = kernel.py_func
        namespace = dict(source.__globals__)
        for name in source.__code__.co_names:
            if hasattr(namespace.get(name), "py_func"):
                namespace[name] = build_interpreted(namespace[name], functions)
            elif namespace.get(name) is math:
                namespace[name] = np  # Like Numba's, its functions return NaN instead of raising.
        functions[kernel] = FunctionType(source.__code__, namespace)
    return functions[kernel]
