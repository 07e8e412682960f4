"""A stepped-wedge fit, in the form that the summaries and the verdict take."""

from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from carecurve.analyses.rollout.contrasts import Contrasts
from carecurve.analyses.rollout.effects import Effects
from carecurve.analyses.rollout.preparation import ARM_NAME
from carecurve.results.estimates import Estimate

if TYPE_CHECKING:
    from carecurve.analyses.rollout.stepped_wedge import WedgeFit


def summarize_wedge_effects(fit: "WedgeFit", period_length: float = 1.0) -> Effects:
    """Return the summaries of `fit` as differences, with the first treated period at time 0."""
    contrasts = Contrasts(
        ((fit.exposure_times - 1) * period_length).round(9)[None], fit.shares[None]
    )
    values = fit.effects.values[0]
    derivatives = np.ones(len(values))
    expected_values = None
    if fit.has_log_link:
        expected_values = fit.treated_means.clip(1e-300) * np.exp(-values)
        values = fit.treated_means - expected_values
    contrasts.add_event_study()
    contrasts.add_trends(expected_values)
    weights = contrasts.stack_weights()[:, 0]
    if expected_values is not None:
        # The logarithmic mean of observed and expected keeps the test that of the log ratio.
        log_ratios = fit.effects.values[0]
        is_null = np.abs(log_ratios) < 1e-9
        derivatives = np.where(is_null, expected_values, values / np.where(is_null, 1, log_ratios))
    gradients = weights * derivatives
    return Effects(
        list(contrasts.weights_by_key),
        weights @ values,
        gradients @ fit.effects.covariance[0] @ gradients.T,
        np.array([fit.effects.test_contrast(gradient).df[0] for gradient in gradients]),
        None if expected_values is None else weights @ expected_values,
    )


def iterate_secondary_estimates(fit: "WedgeFit") -> Iterator[Estimate]:
    """Yield the estimates of the simpler models. Those on a log scale become ratios."""
    for method, tests in (("robust", fit.secondary), ("mixed_model", fit.model_based)):
        for term, test in tests.items():
            estimate, std_error, df = (float(values[0]) for values in test)
            row = Estimate.from_t(term, estimate, std_error, df, arm=ARM_NAME, method=method)
            if term == "log_odds_ratio":
                yield replace(row.exponentiate_values(), term="odds_ratio", method="mixed_model")
            elif fit.has_log_link:
                yield replace(
                    row.exponentiate_values(), term=f"{term.removesuffix('_effect')}_ratio"
                )
            else:
                yield row
