"""The estimator of Callaway and Sant'Anna (2021), as R's did computes it.

Each effect is the gap between a cohort and its comparison units, minus the gap in the cohort's last
untreated period. In an unbalanced panel, each gap uses the units observed in its own period.
"""

import numpy as np

from carecurve.analyses.rollout.contrasts import Contrasts, Key
from carecurve.analyses.rollout.doubly_robust import WeightingFactory
from carecurve.analyses.rollout.effects import CellEffects, Effects
from carecurve.analyses.rollout.units import UnitPanel, add_product
from carecurve.numerics.arrays import Bools, Floats


def fit_callaway_santanna(
    factory: WeightingFactory, is_estimable: Bools | bool = True
) -> tuple[Effects, CellEffects] | None:
    """Return the summaries and the cells, or None if no treated cell has an estimate."""
    units = factory.units
    cohort_count = units.treated_cohort_count
    cohort_sizes = np.add.reduceat(units.unit_weights, units.cohort_offsets[:-1])[:cohort_count]
    sizes = cohort_sizes[:, None] * np.ones(len(units.times)) * is_estimable
    contrasts = Contrasts(units.event_times, sizes)
    if not contrasts.is_treated.any():
        return None
    contrasts.add_event_study()
    contrasts.add_margins(units.starts, units.times)
    treated_period_counts = contrasts.is_treated.sum(axis=1, keepdims=True).clip(1)
    contrasts.add_mean(Key("cohort_average"), contrasts.is_treated / treated_period_counts)
    weights = contrasts.stack_weights()
    cell_values = np.full(sizes.shape, np.nan)
    cell_variances = np.zeros(sizes.shape)
    scores = np.zeros((len(weights) + 1, units.cluster_count))
    for cohort in range(cohort_count):
        cell_values[cohort], unit_scores = _compare_cohort(factory, cohort)
        cell_scores = units.sum_by_cluster(unit_scores)
        cell_variances[cohort] = np.einsum("tc,tc->t", cell_scores, cell_scores)
        add_product(scores[:-1], weights[:, cohort], cell_scores)
    if np.isnan(cell_values[sizes > 0]).any():
        return fit_callaway_santanna(factory, ~np.isnan(cell_values))
    values = np.tensordot(weights, np.nan_to_num(cell_values), 2)
    _add_share_scores(units, scores[:-1], weights, np.nan_to_num(cell_values), values)
    keys = list(contrasts.weights_by_key)
    indices = [i for i, key in enumerate(keys) if key.term == "effect" and (key.time or 0) >= 0]
    scores[-1] = scores[indices].mean(axis=0)
    df = units.cluster_count - 1
    correction = units.cluster_count / df
    effects = Effects(
        [*keys, Key("event_time_average")],
        np.append(values, values[indices].mean()),
        correction * (scores @ scores.T),
        np.full(len(scores), df),
    )
    return effects, CellEffects(cell_values, correction * cell_variances, df)


def _compare_cohort(factory: WeightingFactory, cohort: int) -> tuple[Floats, Floats]:
    """Return the effect in each period, and each unit's influence on it."""
    units = factory.units
    treated = units.get_cohort_slice(cohort)
    base_period = units.onsets[cohort] - 1
    effects = np.full(len(units.times), np.nan)
    scores = np.zeros(units.values.shape)
    for periods, controls in units.iterate_comparisons(cohort):
        treated_values = units.values[periods, treated]
        control_values = units.values[periods, controls]
        base_values = units.values[base_period, None]
        if units.has_constant_weights:
            changes = (
                treated_values - base_values[:, treated],
                control_values - base_values[:, controls],
            )
            parts = [(periods.start, changes)]
        else:
            parts = [
                (periods.start, (treated_values, control_values)),
                (base_period, (-base_values[:, treated], -base_values[:, controls])),
            ]
        weightings = [
            factory.build_weighting(cohort, controls, units.weights[period]) for period, _ in parts
        ]
        if None in weightings:
            continue
        effects[periods] = 0
        for weighting, (_, (treated_part, control_part)) in zip(filter(None, weightings), parts):
            effects[periods] += treated_part @ weighting.treated_weights
            effects[periods] -= control_part @ weighting.control_weights
            treated_scores, control_scores = weighting.compute_scores(treated_part, control_part)
            scores[periods, treated] += treated_scores
            scores[periods, controls] += control_scores
    return effects, scores


def _add_share_scores(
    units: UnitPanel, scores: Floats, weights: Floats, cell_values: Floats, values: Floats
) -> None:
    """Add the influence of the estimated cohort shares on each weighted mean."""
    cohort_weights = weights.sum(axis=2)
    is_mean = cohort_weights.sum(axis=1) > 0.5
    deviations = (weights * cell_values).sum(axis=2) - cohort_weights * values[:, None]
    shares = np.zeros((weights.shape[1], len(units.unit_weights)))
    for cohort, cohort_shares in enumerate(shares):
        members = units.get_cohort_slice(cohort)
        cohort_shares[members] = units.unit_weights[members] / units.unit_weights[members].sum()
    add_product(scores, deviations * is_mean[:, None], units.sum_by_cluster(shares))
