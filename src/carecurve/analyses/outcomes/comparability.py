"""Checks that nonrandomized arms are comparable: overlap, and trends before the baseline."""

from dataclasses import replace

import numpy as np

from carecurve.analyses.outcomes.comparisons import Comparison
from carecurve.analyses.outcomes.families import POISSON
from carecurve.data.panel import Panel, renumber_codes
from carecurve.inference.heterogeneity import compute_welch_test
from carecurve.numerics.arrays import Floats, Ints
from carecurve.results.checks import Finding, create_check
from carecurve.results.estimates import ALPHA
from carecurve.results.formatting import format_number, format_p_value

MAX_UNMATCHED_PROPORTION = 0.25
# On average, 2 / (n + 1) of a population lies outside the range of n of its members. The check
# allows four times that proportion.
CHANCE_ALLOWANCE = 8
MAX_TAU_DIFFERENCE = 2


def check_overlap(panel: Panel, comparison: Comparison) -> Finding | None:
    """Report the baseline score and covariates on which the control does not cover the arm."""
    first_rows = panel.first_row_indices
    labels = [
        f"'{name}'"
        for name, variable in panel.covariates.items()
        if _lacks_overlap(panel, variable.values, first_rows, comparison.arm, bool(variable.levels))
    ]
    if _lacks_overlap(panel, panel.value, np.flatnonzero(panel.time == 0), comparison.arm, False):
        labels.insert(0, "the baseline score")
    if not labels:
        return None
    arm_name = panel.arms[comparison.arm]
    text = (
        f"Much of {arm_name} has values of {' and '.join(labels)} outside those of "
        f"{panel.arms[0]}, so the comparison rests on extrapolation. Restrict both arms to the "
        "values that they share."
    )
    return Finding(create_check("overlap", arm_name, True, text), bool(comparison.claim_sign))


def _lacks_overlap(
    panel: Panel, values: Floats, row_indices: Ints, arm: int, is_categorical: bool
) -> bool:
    control_rows = row_indices[panel.arm[row_indices] == 0]
    control_values = values[control_rows]
    program_values = values[row_indices[panel.arm[row_indices] == arm]]
    if not (len(control_values) and len(program_values)):
        return False
    if is_categorical:
        is_unmatched = ~np.isin(program_values, control_values)
    else:
        is_unmatched = program_values != program_values.clip(
            control_values.min(), control_values.max()
        )
    if is_unmatched.mean() <= MAX_UNMATCHED_PROPORTION:
        return False
    # A cluster-level covariate has one independent value per cluster.
    unit_values = np.column_stack([panel.unit_indices[control_rows], control_values])
    chance_proportion = CHANCE_ALLOWANCE / (len(np.unique(unit_values, axis=0)) + 1)
    return bool(is_unmatched.mean() > MAX_UNMATCHED_PROPORTION + chance_proportion)


def check_pre_trend(history: Panel, comparison: Comparison) -> Finding | None:
    """Test whether the arms' scores were diverging up to the baseline, in the rows of `history`."""
    is_count = comparison.fit.specification.family is POISSON
    if is_count:
        history = _convert_to_relative_rates(history)
    control_slopes, program_slopes = (
        _compute_unit_slopes(history, arm) for arm in (0, comparison.arm)
    )
    if min(len(control_slopes), len(program_slopes)) < 2:
        return None
    arm_name = history.arms[comparison.arm]
    means, std_errors, dfs = np.array(
        [
            (slopes.mean(), slopes.std(ddof=1) / np.sqrt(len(slopes)), len(slopes) - 1)
            for slopes in (control_slopes, program_slopes)
        ]
    ).T
    if not std_errors.all():
        text = "The trends before baseline do not vary within an arm, so they cannot be tested."
        return Finding(create_check("pre_trend", arm_name, None, text))
    _, p_value = compute_welch_test(means, std_errors, dfs)
    drift = float(means[1] - means[0])
    unit = f" {POISSON.unit_label}" if is_count else ""
    text = (
        f"Before baseline, {arm_name} changed by {format_number(drift)}{unit} per unit of time "
        f"relative to {history.arms[0]} (p = {format_p_value(p_value)})."
    ).replace("= <", "< ")
    is_diverging = bool(p_value < ALPHA)
    is_decisive = is_diverging and _can_drift_explain_claim(history, comparison, drift)
    if is_decisive:
        text += (
            " If that continued, it would explain the difference. Use a comparison group with the "
            "same earlier trend."
        )
    check = create_check("pre_trend", arm_name, is_diverging, text, estimate=drift, p_value=p_value)
    return Finding(check, is_decisive)


def _convert_to_relative_rates(history: Panel) -> Panel:
    """Return each rate over its arm's rate up to baseline, so that slopes are proportional."""
    exposures = history.get_auxiliary_values("exposure")
    is_early = history.time <= 0
    events = np.bincount(history.arm, history.value * is_early)
    inverse_rates = np.bincount(history.arm, exposures * is_early) / events.clip(min=1)
    return replace(history, value=history.value / exposures * inverse_rates[history.arm])


def _can_drift_explain_claim(history: Panel, comparison: Comparison, drift: float) -> bool:
    specification = comparison.fit.specification
    if specification.trajectory.is_rank_summary:
        # Tau has no unit, so any drift may explain a difference of the same sign.
        drift = np.sign(drift) * MAX_TAU_DIFFERENCE
    elif specification.family.has_thresholds and (latent_sd := specification.family.latent_sd):
        drift *= latent_sd / history.value.std()
    return comparison.is_claim_explained(drift * comparison.times)


def _compute_unit_slopes(history: Panel, arm: int) -> Floats:
    """Return the mean of the patients' least-squares slopes in each independent unit of `arm`."""
    is_included = (history.arm == arm) & (history.time <= 0)
    if not is_included.any():
        return np.empty(0)
    patients = renumber_codes(history.patient[is_included])
    times = history.time[is_included]
    centered_times = times - (np.bincount(patients, times) / np.bincount(patients))[patients]
    time_variations = np.bincount(patients, centered_times**2)
    has_slope = time_variations > 0
    cross_products = np.bincount(patients, centered_times * history.value[is_included])
    slopes = cross_products[has_slope] / time_variations[has_slope]
    patient_units = history.unit_indices[is_included][np.diff(patients, prepend=-1) > 0]
    _, units = np.unique(patient_units[has_slope], return_inverse=True)
    return np.asarray(np.bincount(units, slopes) / np.bincount(units))
