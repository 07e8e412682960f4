"""The interpreted REML kernels, against the compiled ones."""

import numpy as np
import pytest

from carecurve.numerics import interpreter
from tests.analyses.outcomes.trials import fit_trial, simulate_trial


@pytest.mark.parametrize(
    ("design", "options"),
    [
        ({"clinics": 6}, {"published": True}),
        ({"clinics": 6}, {}),
        ({"clinics": 5, "shared_clinics": True}, {}),
        ({"time_jitter": 0.3, "autocorrelation": 0.5, "patients": 30}, {"covariance": "ar1"}),
    ],
)
def test_interpreted_fit_equals_compiled_fit(design, options, monkeypatch):
    data = simulate_trial(**{"patients": 90, "times": "0,1,2"} | design)

    def list_statistics():
        estimates = fit_trial(data, randomized=True, **options).find("effect")
        return np.array([(row.estimate, row.std_error, row.df) for row in estimates])

    monkeypatch.setattr(interpreter, "_is_first_analysis", False)
    expected = list_statistics()
    monkeypatch.setattr(interpreter, "_has_machine_code", lambda kernel: False)
    monkeypatch.setattr(interpreter, "_remaining_seconds", 100.0)
    # Both take the same steps. Finite differences amplify rounding errors by up to 1e6.
    assert list_statistics() == pytest.approx(expected, rel=1e-6)
    assert interpreter._remaining_seconds < 100
