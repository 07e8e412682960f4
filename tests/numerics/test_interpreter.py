"""The choice between interpreting and compiling a kernel."""

import math

import numpy as np
import pytest

from carecurve.numerics import interpreter
from carecurve.numerics.interpreter import allow_interpretation, run_kernel
from carecurve.numerics.jit import compile_callee


@pytest.fixture
def kernel(monkeypatch):
    """An uncached kernel with a callee that Python cannot call, in a process's initial state."""
    from numba import njit

    monkeypatch.setattr(interpreter, "_is_first_analysis", True)
    return njit(fill_root)


@compile_callee
def compute_root(value):
    return math.sqrt(value)


def fill_root(values):
    values[0] = compute_root(values[0])


def run_root(kernel, value, seconds=0.1):
    values = np.array([value])
    run_kernel(kernel, values, estimate_seconds=lambda: seconds, equivalents={})
    return values[0]


def test_only_the_first_analysis_is_interpreted(kernel):
    with allow_interpretation():
        with allow_interpretation():
            assert run_root(kernel, 9.0) == 3
        assert np.isnan(run_root(kernel, -1.0))
    assert not kernel.signatures
    with allow_interpretation():
        assert run_root(kernel, 4.0) == 2
    assert kernel.signatures


@pytest.mark.parametrize("durations", [[3.0], [1.4] * 5])
def test_slow_work_is_compiled(kernel, durations):
    with allow_interpretation():
        for seconds in durations:
            assert not kernel.signatures
            run_root(kernel, 1.0, seconds)
    assert kernel.signatures
