"""The estimates of a count outcome on the scale of rates."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from carecurve.analyses.outcomes.count_dropout import (
    VisitCells,
    adjust_for_count_dropout,
    fit_dropout_adjusted_poisson,
)
from carecurve.analyses.outcomes.fitted_model import FittedModel
from carecurve.analyses.outcomes.scales import RATIO_TERMS, ROBUST_METHOD, convert_to_rate_ratio
from carecurve.data.panel import renumber_codes
from carecurve.data.visits import infer_schedule
from carecurve.models.cluster_sandwich import CLUSTER_SANDWICH
from carecurve.models.poisson import CountRows, fit_poisson, fit_uncorrected_poisson
from carecurve.numerics.arrays import Bools, Ints
from carecurve.results.estimates import Estimate


def build_rate_ratios(effects: Sequence[Estimate]) -> list[Estimate]:
    """Return the rate ratios of the effects by time, and of the average effects, in `effects`."""
    return [
        convert_to_rate_ratio(effect)
        for effect in effects
        if effect.term.partition("[")[0] in RATIO_TERMS
    ]


def build_rate_estimates(fit: FittedModel) -> list[Estimate]:
    """Return the events per unit of exposure by arm and visit, without covariate adjustment."""
    panel = fit.response.included_panel
    schedule = infer_schedule(panel)
    estimates = []
    for arm, arm_name in enumerate(panel.arms):
        is_arm = panel.arm == arm
        rates = _estimate_arm_rates(fit, is_arm, schedule.visit_indices)
        zero_rate = Estimate("rate", method=ROBUST_METHOD, estimate=0.0)
        estimates += [
            replace(rates.get(index, zero_rate), arm=arm_name, time=schedule.times[index])
            for index in map(int, np.unique(schedule.visit_indices[is_arm]))
        ]
    return estimates


def _estimate_arm_rates(
    fit: FittedModel, is_arm: Bools, visit_indices: Ints
) -> dict[int, Estimate]:
    """Return one arm's rate by visit index, at the visits that have events."""
    panel = fit.response.included_panel
    event_visits = np.unique(visit_indices[is_arm & (panel.value > 0)])
    is_included = is_arm & np.isin(visit_indices, event_visits)
    rows = CountRows(
        panel.value[is_included],
        panel.get_auxiliary_values("exposure")[is_included],
        (visit_indices[is_included, None] == event_visits).astype(float),
        renumber_codes(panel.patient[is_included]),
        None if panel.cluster is None else renumber_codes(panel.cluster[is_included]),
    )
    contrasts = np.eye(len(event_visits))
    if fit.specification.df_method != CLUSTER_SANDWICH:
        coefficients = fit_uncorrected_poisson(rows)
    elif fit.diagnostics.has_dropout_adjustment:
        coefficients = fit_dropout_adjusted_poisson(rows)
    else:
        # Dropout can bias both arms' rates without biasing their ratio.
        coefficients = fit_poisson(rows)
        cells = VisitCells(panel.arm[is_included], visit_indices[is_included])
        coefficients = (
            adjust_for_count_dropout(rows, cells, coefficients, contrasts) or coefficients
        )
    rates = {}
    for index, contrast in zip(event_visits, contrasts):
        test = (float(values[0]) for values in coefficients.test_contrast(contrast))
        log_rate = Estimate.from_t("rate", *test, alpha=fit.alpha, method=ROBUST_METHOD)
        rates[index] = replace(log_rate.exponentiate_values(), p_value=None)
    return rates
