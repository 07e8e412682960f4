"""The response of an outcome model: raw scores, change scores or rank correlations."""

from dataclasses import dataclass, replace

import numpy as np

from carecurve.analyses.outcomes.families import POISSON
from carecurve.analyses.outcomes.kendall import compute_patient_taus
from carecurve.analyses.outcomes.specification import BaselineHandling, MeanSpecification
from carecurve.core.errors import InputError, format_option
from carecurve.data.panel import Panel, Variable
from carecurve.numerics.arrays import Floats

# The largest proportion of patients who are excluded so that a categorical baseline is constant.
MAX_ATYPICAL_BASELINE_PROPORTION = 0.05
BASELINE_COVARIATE = "baseline score"
# Events added to a baseline count of average exposure, so that a count of 0 has a finite log rate.
BASELINE_PSEUDOCOUNT = 0.5


@dataclass(frozen=True)
class Response:
    """The regression rows of a model, and the observations that they derive from."""

    included_panel: Panel
    """Every row that contributes, including baselines."""
    rows: Panel
    """The regression rows, whose `value` is the response."""
    is_change: bool = False


def build_response(panel: Panel, specification: MeanSpecification) -> Response:
    """Return the response that `specification` models."""
    if not (panel.time > 0).any():
        raise InputError("There is no follow-up: every row is at time 0. Add later visits.")
    if specification.trajectory.is_rank_summary:
        return _build_tau_response(convert_to_rates(panel))
    if specification.baseline is BaselineHandling.OMITTED:
        follow_ups = panel.filter_rows(panel.time > 0, "baseline, which is constant")
        return Response(follow_ups, follow_ups)
    if specification.baseline is BaselineHandling.COVARIATE:
        return _build_adjusted_count_response(panel)
    if not specification.baseline.has_levels:
        is_covariate = specification.baseline is BaselineHandling.CHANGE_WITH_COVARIATE
        return _build_change_response(panel, is_covariate)
    if specification.family is POISSON and (panel.time == 0).any():
        # A marginal model would mistake a change of patients for a change of rate.
        panel = _select_patients_with_follow_up(select_patients_with_baseline(panel))
    return Response(panel, panel)


def convert_to_rates(panel: Panel) -> Panel:
    """Return `panel` with its values divided by their exposures, if it has any."""
    return replace(panel, value=panel.value / panel.get_auxiliary_values("exposure"))


def compute_log_rates(panel: Panel) -> Floats:
    """Return each row's log rate, shrunk toward the mean rate so that it is finite."""
    exposures = panel.get_auxiliary_values("exposure")
    prior_exposure = BASELINE_PSEUDOCOUNT * exposures.sum() / panel.value.sum()
    return np.asarray(np.log((panel.value + BASELINE_PSEUDOCOUNT) / (exposures + prior_exposure)))


def omit_uninformative_baseline(
    panel: Panel, specification: MeanSpecification
) -> tuple[Panel, MeanSpecification]:
    """Select a model of the follow-ups if a categorical baseline is absent or constant.

    A baseline that is constant in one arm only has no finite log odds there either. If few patients
    differ from that value, they are excluded, so that the arms are compared at equal baselines.
    """
    if specification.family.is_linear or specification.trajectory.is_polynomial:
        return panel, specification
    follow_up_model = replace(specification, baseline=BaselineHandling.OMITTED)
    is_baseline = panel.time == 0
    scores = panel.value[is_baseline]
    levels, counts = np.unique(scores, return_counts=True)
    if len(levels) <= 1:
        return panel, follow_up_model
    is_atypical = scores != levels[counts.argmax()]
    has_constant_arm = not np.bincount(panel.arm[is_baseline], is_atypical).all()
    if (
        specification.baseline is BaselineHandling.SEPARATE_LEVELS
        and has_constant_arm
        and is_atypical.mean() <= MAX_ATYPICAL_BASELINE_PROPORTION
    ):
        is_included = ~np.isin(panel.patient, panel.patient[is_baseline][is_atypical])
        reason = "patient's baseline differs from that of nearly all others"
        return panel.filter_rows(is_included, reason), follow_up_model
    return panel, specification


def select_patients_with_baseline(panel: Panel) -> Panel:
    """Return the patients who have a row at time 0."""
    has_baseline = panel.time[panel.first_row_indices] == 0
    if not has_baseline.any():
        raise InputError(
            "No patient has a baseline row (time 0), so change from baseline is unknown. Measure "
            "time from each patient's baseline. If arms were assigned at random, "
            f"{format_option('randomized', True)} compares the follow-up scores without one."
        )
    return panel.filter_rows(has_baseline[panel.patient], "patient has no baseline")


def _build_change_response(panel: Panel, is_baseline_covariate: bool) -> Response:
    if is_baseline_covariate and not (panel.time == 0).any():
        return Response(panel, panel)  # Randomized arms are comparable without a baseline.
    if not is_baseline_covariate:
        panel = select_patients_with_baseline(panel)
    panel = _select_patients_with_follow_up(panel)
    baseline_scores = broadcast_baseline(panel, panel.value)
    changes = replace(panel, value=panel.value - baseline_scores)
    if is_baseline_covariate:
        changes = _add_baseline_covariate(changes, baseline_scores)
    return Response(panel, changes.filter_rows(panel.time > 0, None), is_change=True)


def _build_adjusted_count_response(panel: Panel) -> Response:
    panel = _select_patients_with_follow_up(panel)
    adjusted = _add_baseline_covariate(panel, broadcast_baseline(panel, compute_log_rates(panel)))
    return Response(panel, adjusted.filter_rows(panel.time > 0, None))


def _select_patients_with_follow_up(panel: Panel) -> Panel:
    has_follow_up = panel.time[panel.patient_offsets[1:] - 1] > 0
    return panel.filter_rows(has_follow_up[panel.patient], "patient has no follow-up")


def broadcast_baseline(panel: Panel, values: Floats) -> Floats:
    """Return each row's baseline entry of `values`, or the mean baseline if its patient has none.

    The mean is that of all arms, so it cannot bias a randomized comparison (White and Thompson
    2005).
    """
    has_baseline = panel.time[panel.first_row_indices] == 0
    first_values = values[panel.first_row_indices]
    if not has_baseline.any():
        return np.zeros(len(values))
    baseline_counts = np.bincount(panel.arm[panel.first_row_indices], has_baseline)
    if not baseline_counts.all():
        # Adjusting one arm and not another would understate the standard errors.
        raise InputError(
            f"No patient of arm '{panel.arms[baseline_counts.argmin()]}' has a baseline row (time "
            "0). Add those rows, or remove the baseline rows of the other arms."
        )
    # Clipping removes the rounding error that would make a constant baseline vary.
    baseline_values = first_values[has_baseline]
    mean = np.clip(baseline_values.mean(), baseline_values.min(), baseline_values.max())
    return np.asarray(np.where(has_baseline, first_values, mean)[panel.patient])


def _add_baseline_covariate(panel: Panel, baseline_scores: Floats) -> Panel:
    if np.ptp(baseline_scores) == 0:
        return panel
    covariates = {**panel.covariates, BASELINE_COVARIATE: Variable(baseline_scores)}
    return replace(panel, covariates=covariates)


def _build_tau_response(panel: Panel) -> Response:
    """Return one row per patient, whose value is Kendall's tau."""
    panel = panel.filter_rows(panel.time > 0, "baseline, which tau does not use")
    has_multiple_visits = np.diff(panel.patient_offsets) > 1
    if not has_multiple_visits.any():
        raise InputError(
            "Kendall's tau needs two follow-up visits. With one, use "
            f"{format_option('model', 'visits')}."
        )
    panel = panel.filter_rows(has_multiple_visits[panel.patient], "patient has one follow-up")
    taus = replace(
        panel,
        value=compute_patient_taus(panel.value, panel.patient_offsets)[panel.patient],
        time=np.ones(len(panel.time)),
        covariates={
            name: _average_by_patient(panel, variable)
            for name, variable in panel.covariates.items()
        },
        auxiliary_variables={
            role: _average_by_patient(panel, variable)
            for role, variable in panel.auxiliary_variables.items()
        },
    )
    is_first_row = np.diff(panel.patient, prepend=-1) > 0
    return Response(panel, taus.filter_rows(is_first_row, None))


def _average_by_patient(panel: Panel, variable: Variable) -> Variable:
    if variable.levels:
        return variable
    return Variable(panel.compute_patient_means(variable.values[:, None])[panel.patient, 0])
