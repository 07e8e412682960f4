import numpy as np
import pytest
from scipy import stats

from carecurve.analyses.outcomes.interactions import compute_interaction_tests
from carecurve.data.panel import Variable
from carecurve.results.estimates import Estimate


def test_two_subgroups_match_welch_t_test():
    rng = np.random.default_rng(1)
    samples = {"a": rng.normal(0, 1, 6), "b": rng.normal(2, 3, 9)}
    estimates = [
        Estimate.from_t(
            "initial_effect", values.mean(), stats.sem(values), len(values) - 1, subgroup=label
        )
        for label, values in samples.items()
    ]
    expected = stats.ttest_ind(*samples.values(), equal_var=False)
    (actual,) = compute_interaction_tests(estimates, {"group": Variable(np.arange(2), ("a", "b"))})
    assert (actual.statistic, actual.p_value) == pytest.approx(
        (expected.statistic**2, expected.pvalue)
    )
