"""Decorators that compile numerical kernels with Numba."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

from carecurve.core.progress import report_compilation

Function = TypeVar("Function", bound=Callable[..., Any])
# Reductions vectorize only with reassociation. NaN and infinity keep their IEEE 754 semantics.
_DEFAULT_FLAGS = {"error_model": "numpy", "fastmath": {"reassoc", "contract", "nsz"}, "nogil": True}
_NO_WRAPPER_FLAGS = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}


def _report_call_site(*_arguments: Any) -> bool:
    """Serve as an `inline` cost model that never inlines. Numba calls it only while compiling."""
    report_compilation()
    return False


def _compile_function(function: Function, **flags: Any) -> Function:
    from numba import njit

    options = _DEFAULT_FLAGS | {"inline": _report_call_site} | flags
    return cast(Function, njit(**options)(function))


def compile_kernel(function: Function) -> Function:
    """Compile a function that Python calls, and cache it on disk if a directory is writable."""
    try:
        return _compile_function(function, cache=True, no_cfunc_wrapper=True)
    except RuntimeError:  # Numba found no writable cache directory.
        return _compile_function(function, no_cfunc_wrapper=True)


def compile_inline(function: Function) -> Function:
    """Compile a function that only kernels call, by inlining its Numba IR into each caller.

    That reduces compile time, because LLVM optimizes a callee again at each call level.
    """
    return _compile_function(function, inline="always")


def compile_callee(function: Function) -> Function:
    """Compile a function that only kernels call, and let LLVM decide whether to inline it.

    A call that is not inlined links to the callee's own machine code in the compiling process, and
    to the kernel's reoptimized copy when loaded from the cache. The two can round differently.
    """
    return _compile_function(function, **_NO_WRAPPER_FLAGS)


def compile_reproducible(function: Function) -> Function:
    """Compile a function that only kernels call, and force LLVM to inline it.

    The compiling process and the cache then run the same machine code. A Markov chain needs that,
    because it amplifies any rounding difference. It increases compile time.
    """
    return _compile_function(function, forceinline=True, **_NO_WRAPPER_FLAGS)


def compile_scalar(function: Function) -> Function:
    """Compile a scalar function for inlining into loops, without reassociating its arithmetic."""
    return _compile_function(
        function, fastmath={"contract"}, forceinline=True, no_cfunc_wrapper=True
    )
