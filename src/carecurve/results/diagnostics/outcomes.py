"""Diagnostics of the `outcomes` analysis."""

from typing import Annotated

from carecurve.results.checks import Check
from carecurve.results.diagnostics.descriptives import Descriptives
from carecurve.results.diagnostics.missing_data import MissingDataDiagnostics
from carecurve.results.schema import Schema, map_stored_key


class VarianceComponents(Schema):
    """Variance parameters in the units of the data. Only those of the fitted structure are set."""

    patient_intercept: float | None = None
    patient_slope: float | None = None
    patient_intercept_slope_covariance: float | None = None
    cluster_intercept: float | None = None
    cluster_slope: float | None = None
    cluster_intercept_slope_covariance: float | None = None
    cluster_change_intercept: float | None = None
    cluster_change_slope: float | None = None
    cluster_change_intercept_slope_covariance: float | None = None
    residual: float | None = None
    residual_by_time: list[float] | None = None
    residual_covariance: list[list[float]] | None = None
    correlation_at_unit_lag: float | None = None


class MixedModelDiagnostics(Schema):
    """The structure and convergence of one fitted mixed model."""

    converged: bool
    observation_count: Annotated[int, map_stored_key("observations")]
    covariance: str
    cluster_effects: str | None
    df_method: Annotated[str, map_stored_key("df")]
    log_likelihood: float | None
    variances: VarianceComponents
    boundary_components: Annotated[list[str], map_stored_key("boundary")]
    initial_covariance: Annotated[str | None, map_stored_key("first_choice")] = None
    """The first structure tried. It differs from `covariance` if that fit did not converge."""
    has_dropout_adjustment: Annotated[bool, map_stored_key("dropout_on_baseline")] = False
    has_robust_errors: Annotated[bool, map_stored_key("robust_errors")] = False
    thresholds: list[float] | None = None


class CountModelDiagnostics(Schema):
    """One mixed model of a count outcome."""

    patient_variance: float
    """Of the log rate."""
    overdispersion: float
    """Given a patient's mean m, the variance of a count is m + overdispersion * m^2."""
    log_likelihood: float


class InteractionTest(Schema):
    """A test that the effect `term` is equal in all subgroups."""

    term: str
    arm: str | None
    method: str | None
    statistic: float | None
    p_value: float | None
    variable: str | None = None
    """The subgroup column. None in results saved without this field."""


class OutcomeDiagnostics(MixedModelDiagnostics):
    """The diagnostics of `outcomes`: those of its primary model, and the checks."""

    checks: list[Check]
    primary_model: str | None = None
    """The model behind the verdicts. None in results saved without this field."""
    observed_means: dict[str, list[float | None]]
    """By arm, at the times of `patients_by_time`."""
    event_label: Annotated[str | None, map_stored_key("probability_of")] = None
    """For a categorical outcome, the event whose probability is reported."""
    event_row_counts: dict[str, list[int]] = {}
    """For counts: the rows with any event, arranged as `observed_means`."""
    subgroup_event_counts: dict[str, dict[str, list[int]]] = {}
    """`event_row_counts` by subgroup. For categories, the rows without the event if fewer."""
    models: dict[str, MixedModelDiagnostics] = {}
    count_models: dict[str, CountModelDiagnostics] = {}
    descriptives: Descriptives | None = None
    """None in results saved without this field."""
    missing_data: MissingDataDiagnostics | None = None
    interaction_tests: Annotated[list[InteractionTest] | None, map_stored_key("subgroup_tests")] = (
        None
    )
