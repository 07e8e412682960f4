"""Tests that an effect is equal in all subgroups."""

from collections.abc import Mapping, Sequence

import numpy as np

from carecurve.data.panel import Variable
from carecurve.inference.heterogeneity import compute_welch_test
from carecurve.results.diagnostics.outcomes import InteractionTest
from carecurve.results.estimates import Estimate

TESTED_TERMS = ("initial_effect", "growth_effect", "average_effect", "tau_difference")


def compute_interaction_tests(
    estimates: Sequence[Estimate],
    variables: Mapping[str, Variable],
    primary_time: float | str | None = None,
) -> list[InteractionTest]:
    """Return Welch's test for each effect and each of the subgroup `variables`.

    The levels of one variable are fitted separately, so they are independent.
    """
    names_by_level = {
        level: name for name, variable in variables.items() for level in variable.levels or ()
    }
    groups: dict[tuple[str, str, str | None, str | None], list[Estimate]] = {}
    for row in estimates:
        is_tested = row.term in TESTED_TERMS or (row.term, row.time) == ("effect", primary_time)
        if row.subgroup is not None and is_tested and row.std_error:
            key = (names_by_level[row.subgroup], row.term, row.arm, row.method)
            groups.setdefault(key, []).append(row)
    return [_test_interaction(group, key[0]) for key, group in groups.items() if len(group) > 1]


def _test_interaction(estimates: Sequence[Estimate], variable: str) -> InteractionTest:
    values, std_errors, dfs = np.array(
        [(row.estimate, row.std_error, row.df or np.inf) for row in estimates], float
    ).T
    statistic, p_value = compute_welch_test(values, std_errors, dfs)
    first = estimates[0]
    return InteractionTest(
        term=first.term,
        arm=first.arm,
        method=first.method,
        statistic=statistic,
        p_value=p_value,
        variable=variable,
    )
