import numba
import numpy as np
import pytest
from scipy import stats
from scipy.special import ndtr, ndtri

from carecurve.numerics import special


@pytest.mark.parametrize(
    ("function", "reference_function", "arguments", "tolerances"),
    [
        (special.exp, np.exp, np.linspace(-699, 699, 2001), {"rtol": 1e-12}),
        (special.log, np.log, np.logspace(-300, 300, 2001), {"atol": 1e-12}),
        (special.normal_cdf, ndtr, np.linspace(-36, 9, 2001), {"rtol": 1e-9}),
        (special.normal_quantile, ndtri, np.logspace(-299, -1e-4, 4001), {"atol": 2e-8}),
        (special.normal_cdf_float32, ndtr, np.linspace(-12.5, 6, 2001), {"rtol": 2e-5}),
        (
            special.normal_quantile_float32,
            lambda probabilities: ndtri(probabilities.astype(float)),
            np.logspace(-37, -1e-4, 4001, dtype=np.float32),
            {"atol": 1e-5},
        ),
    ],
)
def test_approximation_meets_error_bound(function, reference_function, arguments, tolerances):
    actual = [function(argument) for argument in arguments]
    np.testing.assert_allclose(actual, reference_function(arguments), **{"rtol": 0} | tolerances)


def test_normal_variates_are_uncorrelated_and_normal():
    draws = np.zeros(200_000, np.float32)
    numba.njit(lambda variates: special.fill_standard_normals(20270104, variates))(draws)
    assert stats.kstest(draws, "norm").pvalue > 0.001
    assert abs(np.corrcoef(draws[1:], draws[:-1])[0, 1]) < 4 / np.sqrt(len(draws))
