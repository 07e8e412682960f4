"""Resolve the options for one panel, and build its regression problem."""

from dataclasses import replace

import numpy as np

from carecurve.analyses.outcomes.design import Design, build_design, build_design_blocks
from carecurve.analyses.outcomes.fitted_model import Regression
from carecurve.analyses.outcomes.options import OutcomeOptions
from carecurve.analyses.outcomes.responses import (
    BASELINE_COVARIATE,
    build_response,
    omit_uninformative_baseline,
)
from carecurve.analyses.outcomes.specification import (
    BaselineHandling,
    MeanSpecification,
    ObservationPattern,
    resolve_mean_specification,
    resolve_specification,
)
from carecurve.analyses.outcomes.trajectories import Trajectory
from carecurve.core.errors import InputError, format_option
from carecurve.data.covariates import Covariates, build_covariate_design
from carecurve.data.limits import validate_limit
from carecurve.data.panel import Panel
from carecurve.data.visits import Schedule, infer_schedule
from carecurve.numerics.arrays import Bools, Floats, Ints

# With irregular times, an effect is reported only for windows with this many rows in each arm.
MIN_WINDOW_ROWS = 5


def build_regression(
    panel: Panel, trajectory: Trajectory, options: OutcomeOptions, is_subgroup: bool
) -> Regression:
    """Return the regression problem. In a subgroup, redundant covariates are dropped."""
    mean = resolve_mean_specification(
        options,
        options.outcome_type,
        trajectory,
        is_clustered=panel.cluster is not None,
        has_shared_clusters=has_shared_clusters(panel),
    )
    panel, mean = omit_uninformative_baseline(panel, mean)
    response = build_response(panel, mean)
    rows = response.rows
    rows.validate_unit_counts()
    schedule = infer_schedule(rows)
    if trajectory.is_saturated:
        _validate_shared_times(schedule)
    row_counts = _count_rows_by_visit(rows, schedule)
    is_observed = _find_observed_times(row_counts, schedule)
    _validate_time_counts(rows.arms, trajectory, schedule, row_counts, is_observed)
    arms = rows.arms
    if options.adherence:
        design = _build_adherence_design(rows, schedule, mean, options.adherence)
        arms = ("score 0", options.adherence)
        is_observed = np.repeat(is_observed, 2, axis=0)
    else:
        design = _build_panel_design(rows, schedule, mean, np.eye(len(arms)), is_observed)
    covariates = build_covariate_design(rows, should_drop_redundant=is_subgroup)
    if options.baseline_by_visit:
        covariates = _add_baseline_interactions(covariates, rows, schedule)
    return Regression(
        specification=resolve_specification(options, mean, _summarize_pattern(rows, schedule)),
        response=response,
        schedule=schedule,
        arms=arms,
        design=design,
        is_observed=is_observed,
        covariates=covariates,
        moderator_indices=tuple(
            index
            for index, name in enumerate(covariates.source_columns)
            if name in options.moderators
        ),
        alpha=options.alpha,
    )


def _add_baseline_interactions(
    covariates: Covariates, rows: Panel, schedule: Schedule
) -> Covariates:
    """Give the baseline score a coefficient for each visit or, at irregular times, a trend."""
    if BASELINE_COVARIATE not in covariates.names or len(schedule.times) == 1:
        return covariates
    names = [f"{BASELINE_COVARIATE} * time"]
    time_columns = (rows.time - rows.time.mean())[:, None]
    if schedule.is_regular:
        names = [f"{BASELINE_COVARIATE} * time {time:g}" for time in schedule.times[1:]]
        time_columns = np.eye(len(schedule.times))[schedule.visit_indices, 1:]
    index = covariates.names.index(BASELINE_COVARIATE)
    # The products are not centered again, so that arm means stay those of the mean baseline.
    return Covariates(
        names=(*covariates.names, *names),
        source_columns=(*covariates.source_columns, *[BASELINE_COVARIATE] * len(names)),
        values=np.hstack([covariates.values, covariates.values[:, [index]] * time_columns]),
        means=np.append(covariates.means, np.zeros(len(names))),
        scales=np.append(covariates.scales, np.full(len(names), covariates.scales[index])),
    )


def has_shared_clusters(panel: Panel) -> bool:
    """Return whether the arm, or the adherence score that replaces it, varies within a cluster."""
    if panel.cluster is None:
        return False
    adherence = panel.auxiliary_variables.get("adherence")
    treatments = panel.arm if adherence is None else adherence.values
    cluster_treatments = np.zeros(panel.cluster.max() + 1)
    cluster_treatments[panel.cluster] = treatments
    return bool((cluster_treatments[panel.cluster] != treatments).any())


def build_regression_blocks(regression: Regression) -> list[Floats]:
    """Return the column blocks of the design matrix."""
    rows = regression.response.rows
    design = regression.design
    schedule = regression.schedule
    if "adherence" in rows.auxiliary_variables:
        adherence = rows.get_auxiliary_values("adherence")
        memberships = np.column_stack([np.ones(len(rows.time)), adherence])
        curve_columns = design.build_matrix(memberships, rows.time)
    elif schedule.is_regular:
        cell_indices = compute_cell_indices(rows, schedule)
        curve_columns = design.build_cell_matrix(schedule.times).take(cell_indices, axis=0)
    else:
        curve_columns = design.build_matrix(design.group_weights[rows.arm], rows.time)
    return build_design_blocks(
        regression.specification,
        curve_columns,
        rows.time,
        regression.covariates.values,
        regression.moderator_indices,
    )


def compute_cell_indices(panel: Panel, schedule: Schedule) -> Ints:
    """Return each row's index in a flattened (n_arms, n_visits) array."""
    return np.asarray(panel.arm * len(schedule.times) + schedule.visit_indices)


def _count_rows_by_visit(rows: Panel, schedule: Schedule) -> Ints:
    cell_count = len(rows.arms) * len(schedule.times)
    row_counts = np.bincount(compute_cell_indices(rows, schedule), minlength=cell_count)
    return row_counts.reshape(len(rows.arms), -1)


def _find_observed_times(row_counts: Ints, schedule: Schedule) -> Bools:
    follow_up_counts = row_counts[:, schedule.times > 0]
    has_min_rows = follow_up_counts >= MIN_WINDOW_ROWS
    if not schedule.is_regular and has_min_rows.all(axis=0).any():
        return has_min_rows
    return follow_up_counts > 0


def _validate_shared_times(schedule: Schedule) -> None:
    if not schedule.is_regular:
        raise InputError(
            f"{format_option('model', 'visits')} needs shared times. Round times to the "
            "scheduled visit."
        )
    validate_limit("visits", len(schedule.times), "The data", "Use a model with a curve over time.")


def _validate_time_counts(
    arms: tuple[str, ...],
    trajectory: Trajectory,
    schedule: Schedule,
    row_counts: Ints,
    is_observed: Bools,
) -> None:
    is_usable = schedule.times > 0 if trajectory.has_initial_change else schedule.times >= 0
    for arm, arm_name in enumerate(arms):
        time_count = np.count_nonzero(row_counts[arm, is_usable])
        if time_count < trajectory.min_time_count:
            description = f"{time_count} usable times"
            if is_observed[arm].sum() == 1:
                description = "a single follow-up time"
            raise InputError(
                f"Arm '{arm_name}' has {description}, too few for the {trajectory.name} model's "
                "change over time. The effect at each visit can still be estimated, with "
                f"{format_option('model', 'visits')}."
            )
        if not (is_observed[arm] & is_observed[0]).any():
            raise InputError(
                f"Arms '{arm_name}' and '{arms[0]}' share no follow-up time to compare."
            )


def _build_panel_design(
    rows: Panel,
    schedule: Schedule,
    mean: MeanSpecification,
    group_weights: Floats,
    is_observed: Bools | None,
) -> Design:
    initial_period = mean.initial_period or _compute_median_first_follow_up(rows)
    if mean.trajectory.has_initial_change and initial_period > rows.time.max():
        raise InputError(
            f"{format_option('initial_period', initial_period)} is after the last visit, "
            f"{rows.time.max():g}."
        )
    follow_up_times = schedule.times[schedule.times > 0]
    return build_design(mean, group_weights, follow_up_times, initial_period, is_observed)


def _build_adherence_design(
    rows: Panel, schedule: Schedule, mean: MeanSpecification, column_name: str
) -> Design:
    """Return a design whose two arms are adherence scores of 0 and 1."""
    if np.ptp(rows.get_auxiliary_values("adherence")) == 0:
        raise InputError(f"Column '{column_name}' is constant, so its effect is not estimable.")
    if mean.baseline is BaselineHandling.COMMON_LEVEL:
        # Adherence is not randomized, even if the arms are.
        mean = replace(mean, baseline=BaselineHandling.SEPARATE_LEVELS)
    return _build_panel_design(rows, schedule, mean, np.tri(2), None)


def _compute_median_first_follow_up(rows: Panel) -> float:
    row_indices = rows.first_row_indices + (rows.time[rows.first_row_indices] == 0)
    has_follow_up = row_indices < rows.patient_offsets[1:]
    return float(np.median(rows.time[row_indices[has_follow_up]]))


def _summarize_pattern(rows: Panel, schedule: Schedule) -> ObservationPattern:
    max_rows_per_patient = int(np.diff(rows.patient_offsets).max())
    if not schedule.is_regular:
        return ObservationPattern(max_rows_per_patient, visit_count=0, min_pair_count=0)
    attendance = np.zeros((rows.n_patients, len(schedule.times)), np.float32)
    attendance[rows.patient, schedule.visit_indices] = 1
    min_pair_count = int((attendance.T @ attendance).min())
    return ObservationPattern(max_rows_per_patient, len(schedule.times), min_pair_count)
