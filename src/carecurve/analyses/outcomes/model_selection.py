"""Select the model that determines the verdict: a straight line, unless it does not fit."""

from dataclasses import dataclass, replace

import numpy as np

from carecurve.analyses.outcomes.fitted_model import FittedModel
from carecurve.analyses.outcomes.models import fit_model
from carecurve.analyses.outcomes.options import OutcomeOptions
from carecurve.analyses.outcomes.regression import MIN_WINDOW_ROWS, compute_cell_indices
from carecurve.analyses.outcomes.trajectories import (
    DECLINING,
    TRAJECTORIES,
    VISIT_MEANS,
    Trajectory,
)
from carecurve.core.errors import ConvergenceError, InputError
from carecurve.data.panel import Panel, renumber_codes
from carecurve.data.visits import infer_schedule
from carecurve.numerics.arrays import Floats
from carecurve.results.checks import Check, FTest, create_check
from carecurve.results.formatting import format_p_value

EFFECT_LACK_OF_FIT_ALPHA = 0.01
# Curvature that the arms share biases the effect only through missed visits, so it must be clearer.
ARM_LACK_OF_FIT_ALPHA = 0.001
# After a false rejection of the line, up to half of the per-visit verdicts are false too. The
# line's verdict leaves that part of its level unspent, up to half of it.
PRETEST_ALPHA = EFFECT_LACK_OF_FIT_ALPHA / 2
PER_VISIT_NOTE = (
    "A straight line does not fit the follow-up visits, so the verdict and the effects come from "
    "the per-visit model."
)


@dataclass(frozen=True)
class ModelSelection:
    """The primary model, and the evidence on which it was selected."""

    panel: Panel
    """The panel that `fit` was fitted to."""
    fit: FittedModel
    lack_of_fit: Check | None = None
    is_pretested: bool = False
    """Whether `fit` is the straight line because a test did not reject it."""
    has_replaced_line: bool = False
    """Whether `fit` is the per-visit model in place of the straight line."""
    preferred_fit: FittedModel | None = None
    """The per-visit model, if the straight line was rejected but is still `fit`."""

    @property
    def family_alpha(self) -> float:
        """The probability of any false claim that the verdicts on `fit` may spend."""
        alpha = self.fit.alpha
        return max(alpha - PRETEST_ALPHA, alpha / 2) if self.is_pretested else alpha


def select_primary_model(panel: Panel, options: OutcomeOptions) -> ModelSelection:
    """Fit the model that `options.model` names or, by default, the one that the data support."""
    if options.model not in ("auto", "all"):
        return fit_trajectory(panel, TRAJECTORIES[options.model], options)
    visit_panel = round_to_visits(panel)
    if _has_single_follow_up(visit_panel):
        return fit_trajectory(visit_panel, VISIT_MEANS, options)
    if options.primary_time is not None:
        return _fit_primary_visits(panel, visit_panel, options)
    selection = fit_trajectory(panel, DECLINING, options)
    # A model with a named covariance is fitted as specified.
    if options.covariance != "auto" or selection.lack_of_fit is None:
        return selection
    if selection.preferred_fit is None:
        return replace(selection, is_pretested=True)
    check = selection.lack_of_fit
    return ModelSelection(
        visit_panel.add_note(PER_VISIT_NOTE),
        selection.preferred_fit,
        check.model_copy(update={"text": f"{check.text} The per-visit model is used instead."}),
        has_replaced_line=True,
    )


def _fit_primary_visits(
    panel: Panel, visit_panel: Panel, options: OutcomeOptions
) -> ModelSelection:
    """Fit the per-visit model, so that a prespecified estimand depends on no test of a line."""
    try:
        return ModelSelection(
            visit_panel, fit_model(visit_panel, VISIT_MEANS, options), has_replaced_line=True
        )
    except (InputError, ConvergenceError) as error:
        if options.primary_time != "average":
            raise
        note = (
            "The average is that of a straight line, because the per-visit model could not be "
            f"fitted. {error.command_line_message}"
        )
        return ModelSelection(panel.add_note(note), fit_model(panel, DECLINING, options))


def fit_trajectory(
    panel: Panel, trajectory: Trajectory, options: OutcomeOptions, is_subgroup: bool = False
) -> ModelSelection:
    """Fit `trajectory`, and test it against the per-visit model if it is a straight line."""
    fit = fit_model(panel, trajectory, options, is_subgroup)
    if trajectory.is_saturated:
        return ModelSelection(panel, fit, check_lack_of_fit(fit, is_line_used=False))
    has_testable_line = trajectory.has_initial_change and len(fit.design.curve.follow_up_times) > 2
    if options.published or not has_testable_line:
        return ModelSelection(panel, fit)
    visit_panel = round_to_visits(panel)
    try:
        visits_fit = fit_model(visit_panel, VISIT_MEANS, options, is_subgroup)
    except (InputError, ConvergenceError):
        text = "The straight line is untested, because the per-visit model could not be fitted."
        return ModelSelection(panel, fit, create_check("lack_of_fit", None, None, text))
    # Rounding distorts the arms' curves, but distorts them alike.
    check = check_lack_of_fit(visits_fit, is_line_used=True, should_test_arms=visit_panel is panel)
    is_rejected = check is not None and check.status == "warning"
    return ModelSelection(panel, fit, check, preferred_fit=visits_fit if is_rejected else None)


def _has_single_follow_up(panel: Panel) -> bool:
    is_follow_up = panel.time > 0
    return any(
        len(np.unique(panel.time[is_follow_up & (panel.arm == arm)])) == 1
        for arm in range(len(panel.arms))
    )


def round_to_visits(panel: Panel) -> Panel:
    """Return `panel` with irregular follow-up times replaced by the mean time of their window."""
    schedule = infer_schedule(panel)
    is_follow_up = panel.time > 0
    if schedule.is_regular or not is_follow_up.any():
        return panel
    window_indices = renumber_codes(np.where(is_follow_up, schedule.visit_indices + 1, 0))
    window_times = np.bincount(window_indices, panel.time) / np.bincount(window_indices)
    schedule = schedule._replace(times=window_times, visit_indices=window_indices)
    cell_count = len(panel.arms) * len(window_times)
    row_counts = np.bincount(compute_cell_indices(panel, schedule), minlength=cell_count)
    has_min_rows = row_counts.reshape(len(panel.arms), -1).min(axis=0) >= MIN_WINDOW_ROWS
    if not has_min_rows[window_times > 0].any():
        return panel
    rounded = replace(panel, time=window_times[window_indices]).filter_rows(
        has_min_rows[window_indices] | ~is_follow_up, "visit window has too few rows"
    )
    is_first_in_window = (np.diff(rounded.time, prepend=-1) != 0) | (
        np.diff(rounded.patient, prepend=-1) != 0
    )
    return rounded.filter_rows(is_first_in_window, "repeat within a visit window").add_note(
        "Irregular follow-up times are rounded to the mean time of their visit window."
    )


def check_lack_of_fit(
    visits_fit: FittedModel, is_line_used: bool, should_test_arms: bool = True
) -> Check | None:
    """Test the per-visit means of the arms, and separately their differences, for linearity."""
    design = visits_fit.design
    arm_contrasts = [
        design.build_arm_contrast(arm, weights)
        for arm in range(len(visits_fit.arms))
        for weights in design.curve.build_nonlinearity_weights(visits_fit.get_observed_times(arm))
    ]
    effect_contrasts = [
        design.build_effect_contrast(arm, weights)
        for arm in range(1, len(visits_fit.arms))
        for weights in design.curve.build_nonlinearity_weights(visits_fit.get_compared_times(arm))
    ]
    if not effect_contrasts:
        return None
    arm_test = _compute_f_test(visits_fit, arm_contrasts)
    effect_test = _compute_f_test(visits_fit, effect_contrasts)
    if np.isnan(effect_test["p_value"]):
        return create_check("lack_of_fit", None, None, "The test of a straight line is undefined.")
    text = (
        "Against a straight line from the first follow-up on: "
        f"p = {format_p_value(arm_test['p_value'])} for the arms' curves, and "
        f"p = {format_p_value(effect_test['p_value'])} for the effect."
    ).replace("= <", "< ")
    is_nonlinear = effect_test["p_value"] < EFFECT_LACK_OF_FIT_ALPHA or (
        is_line_used and should_test_arms and arm_test["p_value"] < ARM_LACK_OF_FIT_ALPHA
    )
    return create_check(
        "lack_of_fit", None, is_nonlinear, text, **arm_test, effect_test=FTest(**effect_test)
    )


def _compute_f_test(fit: FittedModel, contrasts: list[Floats | None]) -> dict[str, float]:
    """Return the fields of `FTest` for the hypothesis that all `contrasts` are 0."""
    contrast_matrix = np.array([fit.pad_contrast(contrast) for contrast in contrasts])
    test = fit.coefficients.test_joint_contrasts(contrast_matrix)
    return {name: float(values[0]) for name, values in test.items()}
